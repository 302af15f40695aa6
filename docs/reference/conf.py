"""Sphinx's settings for the API reference, which it makes from the installed package."""

from typing import Any

from docutils import nodes

import jaxext

project, release = "jaxext", jaxext.__version__
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
nitpicky = True
# The docstrings give shapes and dtypes, which say more than the annotations do.
autodoc_typehints = "none"
# Only functions make instances, so the constructors' arguments are left out.
autodoc_class_signature = "separated"
autodoc_default_options = {"exclude-members": "__init__, __new__"}
html_show_copyright = False
html_sidebars = {"**": ["about.html", "searchfield.html", "localtoc.html"]}


def setup(app: Any) -> None:
    """The Markdown builder lacks the node that holds the `*` before keyword-only arguments."""
    app.add_node(nodes.abbreviation, override=True, markdown=2 * (lambda *_: None,))
