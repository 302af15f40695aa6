"""`SparseMatrix`, and the function that makes one."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxext import _compat
from jaxext._arguments.arrays import as_array, on_whole_arrays
from jaxext._lookup.plans import is_readable
from jaxext._matrices.compress import compress, permuted, unpermuted
from jaxext._matrices.formats import as_triplets
from jaxext._matrices.operator import Operator
from jaxext._matrices.split import SplitMatrix, split_rows
from jaxext._product.api import multiply
from jaxext._product.places import Compressed, Pattern, Side
from jaxext._translate.at import at
from jaxext._types import ArrayLike


def sparse_matrix(
    a: object, shape: tuple[int, int] | None = None, *, padded: bool = False
) -> "SparseMatrix":
    """Sorts a matrix's entries once, so that no product or gradient has to.

    Args:
        a: a SciPy sparse matrix in any format, a BCOO, a BCSR, or `(data, (rows, cols))`, each
            `(m,)`. Duplicates add up.
        shape: `(rows, columns)`, which only triplets need.
        padded: whether triplets that are out of range, or negative, are to be left out. Otherwise
            they are an error, unless they are traced and so cannot be checked.

    >>> a = jaxext.sparse_matrix(([2.0, 3.0], ([1, 0], [0, 1])), (2, 2))
    >>> (a @ jnp.array([1.0, 10.0])).tolist()
    [30.0, 2.0]
    """
    data, rows, cols, shape = as_triplets(a, shape, padded)
    if not (is_readable(rows) and is_readable(cols) and all(isinstance(n, int) for n in shape)):
        in_program = functools.partial(compress, shape=shape, xp=jnp)
        pattern, sources = on_whole_arrays(in_program, rows, cols)
        return SparseMatrix(permuted(data, sources), pattern, shape, sources, True)
    pattern, sources = compress(np.asarray(rows), np.asarray(cols), shape, np)
    is_reordered = bool((sources[1:] < sources[:-1]).any())
    with jax.ensure_compile_time_eval():
        values = permuted(data, sources) if is_reordered else data
        kept = values, pattern, sources if is_reordered else None
        values, pattern, sources = jax.tree.map(jnp.asarray, kept)
    return SparseMatrix(values, pattern, shape, sources, is_reordered)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SparseMatrix(Operator):
    """What `sparse_matrix` returns: a pytree that multiplies dense arrays with `@`, on either side.

    `data`, `rows` and `cols` are its `(m,)` entries, in the order in which they were given. To
    differentiate by `data`, use `with_data`.

    >>> a = jaxext.sparse_matrix(([2.0, 3.0], ([1, 0], [0, 1])), (2, 2))
    >>> jax.grad(lambda data: (a.with_data(data) @ jnp.array([1.0, 10.0])).sum())(a.data).tolist()
    [1.0, 10.0]
    """

    __module__ = "jaxext"

    # These two are sorted by row. A transpose shares both, so there they are sorted by column.
    _values: jax.Array
    _pattern: Pattern
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    _sources: jax.Array | None = None  # Which given entry each is, if that is another order.
    # A gradient has lost its integer arrays, so only this tells it that its order is another.
    _is_reordered: bool = dataclasses.field(default=False, metadata={"static": True})

    def __getstate__(self) -> dict[str, Any]:
        """Plain containers only, so that a pickle names no private module."""
        sides = [
            (s.indices, tuple(s.compressed or ()), s.sorted)
            for s in (self._pattern.rows, self._pattern.cols)
        ]
        order = {"sources": self._sources, "is_reordered": self._is_reordered}
        return {"version": 2, "values": self._values, "sides": sides, "shape": self.shape, **order}

    def __setstate__(self, state: dict[str, Any]) -> None:
        rows, cols = (Side(x, None, Compressed(*kept), hint) for x, kept, hint in state["sides"])
        order = state["sources"], state["is_reordered"]
        SparseMatrix.__init__(self, state["values"], Pattern(rows, cols), state["shape"], *order)

    @property
    def dtype(self) -> np.dtype:
        return self._values.dtype

    @property
    def data(self) -> jax.Array:
        return self._as_given(self._values)

    @property
    def rows(self) -> jax.Array:
        return self._as_given(self._pattern.rows.indices)

    @property
    def cols(self) -> jax.Array:
        return self._as_given(self._pattern.cols.indices)

    @property
    def T(self) -> "SparseMatrix":
        return dataclasses.replace(self, _pattern=self._pattern.transposed, shape=self.shape[::-1])

    def with_data(self, data: ArrayLike) -> "SparseMatrix":
        """The same entries with other values, `(m,)`, in the order of `data`."""
        data = jnp.asarray(as_array(data, "data"))
        if data.shape != self._values.shape:
            raise ValueError(f"data must have shape {self._values.shape}, but has {data.shape}")
        values = permuted(data, self._checked_sources()) if self._is_reordered else data
        return dataclasses.replace(self, _values=values)

    def conj(self) -> "SparseMatrix":
        return dataclasses.replace(self, _values=self._values.conj())

    def todense(self) -> jax.Array:
        cells = self._pattern.rows.indices, self._pattern.cols.indices
        selection = at(jnp.zeros(self.shape, self.dtype))[cells]
        return selection.max(self._values) if self.dtype == bool else selection.add(self._values)

    def split_rows(self, sharding: jax.NamedSharding) -> SplitMatrix:
        """Gives each device a block of rows, and only their entries.

        `sharding` is that of a product's first axis, such as `NamedSharding(mesh, P("d"))`. With
        several processes, each passes the whole matrix.
        """
        entries = self._values, self._pattern.rows.indices, self._pattern.cols.indices
        return split_rows(entries, self._positions, self.shape, sharding)

    @property
    def _positions(self) -> jax.Array | None:
        assert self._pattern.rows.compressed
        return self._pattern.rows.compressed.positions

    def _as_given(self, x: jax.Array) -> jax.Array:
        return unpermuted(x, self._checked_sources()) if self._is_reordered else x

    def _checked_sources(self) -> jax.Array:
        if not jnp.issubdtype(getattr(self._sources, "dtype", bool), jnp.integer):
            raise TypeError(
                "this SparseMatrix has lost its indices, as a gradient does, and so the order of "
                "its entries. Differentiate through with_data: "
                "jax.grad(lambda data: f(a.with_data(data)))(a.data)"
            )
        return self._sources

    @functools.partial(jax.jit, inline=_compat.tracing.INLINE)
    def _times(self, x: jax.Array) -> jax.Array:
        return multiply(self._values, self._pattern, x, self.shape[0])
