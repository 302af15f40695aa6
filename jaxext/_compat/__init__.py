"""All use of JAX's private API, by purpose.

Each part loads by itself, most on first use, so a JAX that breaks one leaves the others working.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from jaxext._version import naming_versions

if TYPE_CHECKING:
    from jaxext._compat import (
        checkify,
        indexing,
        lowering,
        promotion,
        rewriting,
        sharding,
        sources,
        totals,
        tracing,
    )

__all__ = [
    "checkify",
    "indexing",
    "lowering",
    "promotion",
    "rewriting",
    "sharding",
    "sources",
    "totals",
    "tracing",
]

# What stops working without each part.
USERS = {
    "tracing": "jaxext",
    "lowering": "jaxext",
    "totals": "jaxext",
    "promotion": "jaxext's type promotion",
    "indexing": "jaxext.at with several indices",
    "sharding": "jaxext on several devices",
    "rewriting": "jaxext.enable",
    "checkify": "checkify of jaxext's functions",
    "sources": "jaxext.explain",
}


def __getattr__(name: str) -> ModuleType:
    if name not in USERS:
        raise AttributeError(name)
    with naming_versions(USERS[name]):
        return importlib.import_module(f"{__name__}.{name}")
