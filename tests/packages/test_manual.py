"""Runs the examples, and every code block in the README and docs/."""

import os
import re

import pytest
from conftest import CUDA, README_INSTALL, ROOT, blocks, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [path.stem for path in sorted(ROOT.glob("examples/*.py")) if path.stem != "timing"]
EXAMPLES += [f"{path.parent.name}/{path.stem}" for path in sorted(ROOT.glob("examples/[st]*/*.py"))]
EXAMPLES.remove("solvers/spins")
SMALLER = {"lanczos": ["16"], "netket_heisenberg": ["energy.png", "20"]}

# Blocks that CI runs by itself, and that would recurse here.
RUN_BY_CI = {"tools/test\n"}
LANGUAGES = {"python", "sh", "text", "mermaid", "pycon"}  # The last are docstrings' own examples.


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, request):
    """Each asserts on its own results."""
    needs_more = "netket" in name or "solvers" in name
    environment = request.getfixturevalue("with_libraries" if needs_more else "newest")
    assert environment.run(ROOT / f"examples/{name}.py", *SMALLER.get(name, []))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_blocks(page, newest):
    newest.run("-c", "\n".join(blocks(page, "python")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_shell_blocks_and_links(page, newest, snapshot):
    assert set(re.findall(r"^```(\w+)", page.read_text(), re.MULTILINE)) <= LANGUAGES
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
    settings = {
        "PATH": f"{newest.python.parent}:{CUDA}/bin:{os.environ['PATH']}",
        "LIBRARY_PATH": f"{CUDA}/lib",
        "PYTHONSAFEPATH": "1",
    }
    for block in set(blocks(page, "sh")) - RUN_BY_CI - {README_INSTALL}:  # That has its own test.
        run("bash", "-euc", block, cwd=snapshot, **settings)


def test_every_block_that_is_left_to_ci_is_in_it():
    words = re.findall(r"[\w/.-]+", (ROOT / ".ci/run").read_text())
    assert all(block.strip() in words for block in RUN_BY_CI)


def test_the_reference_is_current_and_has_every_name(newest, snapshot):
    run("tools/reference", cwd=snapshot, PATH=f"{newest.python.parent}:{os.environ['PATH']}")
    page = (snapshot / "docs/reference.md").read_text()
    assert page == (ROOT / "docs/reference.md").read_text(), "Run tools/reference."
    names = newest.run("-c", "import jaxext; print(*jaxext.__all__)", JAX_PLATFORMS="cpu").split()
    assert set(re.findall(r"^### .*?jaxext\.(\w+)", page, re.MULTILINE)) == set(names)


def test_the_changelog_begins_with_this_version(newest):
    version = newest.wheel.name.split("-")[1]
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == version
