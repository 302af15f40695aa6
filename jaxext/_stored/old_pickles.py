"""Opens the pickles of release 0.1.0, which name modules that are gone.

Each of those names gets a stand-in module. Nothing else may use them.
"""

import sys
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxext._core.index_rules import IndexRule, OutOfRange
from jaxext._lookup.order import Order
from jaxext._lookup.plans import Plan
from jaxext._matrices.sparse import SparseMatrix
from jaxext._product.places import Compressed, Pattern, Side


class _OldPlan(Plan):
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        object.__setattr__(self, "__class__", Plan)


class _OldMatrix(SparseMatrix):
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _sources=None, _is_reordered=False)
        # The data of an old transpose was in the order of its own rows, and stays so.
        if self._positions is not None:
            sources = jnp.asarray(np.argsort(self._positions).astype(np.uint32))
            vars(self).update(_sources=sources, _is_reordered=True)
        object.__setattr__(self, "__class__", SparseMatrix)


_MODULES: dict[str, dict[str, type]] = {
    "jaxext._arguments.plans": {"Plan": _OldPlan},
    "jaxext._matrices.matrix": {"SparseMatrix": _OldMatrix},
    "jaxext._primitives": {},
    "jaxext._primitives.indexing": {"OutOfRange": OutOfRange, "Rule": IndexRule},
    "jaxext._primitives.order": {"Order": Order},
    "jaxext._primitives.pattern": {"Compressed": Compressed, "Pattern": Pattern, "Side": Side},
}


def register() -> None:
    for name, classes in _MODULES.items():
        sys.modules[name] = module = ModuleType(name)
        vars(module).update(classes, __path__=[])
