"""What a matrix can tell from its entries alone."""

import abc
import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxext import _compat
from jaxext._arguments.arrays import as_axis
from jaxext._lookup.plans import is_readable
from jaxext._matrices.arithmetic import summed
from jaxext._matrices.formats import Triplets
from jaxext._matrices.operator import Operator
from jaxext._translate.at import at

_jit = functools.partial(jax.jit, static_argnums=(1, 2), inline=_compat.tracing.INLINE)


class WithEntries(Operator):
    @property
    @abc.abstractmethod
    def _entries(self) -> Triplets:
        """In the order in which they are stored. Padding lies at `shape`."""

    def diagonal(self, k: int = 0) -> jax.Array:
        """The diagonal that lies `k` above the main one, as a dense array."""
        return _diagonal(self._entries[:3], self.shape, operator.index(k))

    def trace(self, offset: int = 0) -> jax.Array:
        """The sum of the diagonal that lies `offset` above the main one."""
        values, rows, cols, shape = self._entries
        is_on_it = (cols - rows == operator.index(offset)) & (rows < shape[0])
        return _total(values, jnp.where(is_on_it, 0, -1), 1)[0]

    def sum(self, axis: int | None = None) -> jax.Array:
        """The sum of each column (axis 0), of each row (axis 1), or of all entries."""
        values, rows, cols, shape = self._entries
        if axis is None:
            return _total(values, jnp.where(rows < shape[0], 0, -1), 1)[0]
        kept = 1 - as_axis(axis, 2)
        return _total(values, (rows, cols)[kept], shape[kept])

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_array` of its own, with duplicates summed and no padding."""
        import scipy.sparse  # This takes a while, so it waits until it is needed.

        if not all(map(is_readable, entries := self._entries[:3])):
            raise TypeError("to_scipy needs the whole matrix, outside jit and grad")
        if self.dtype.name in ("float16", "bfloat16"):
            raise TypeError(f"SciPy has no matrices of {self.dtype}: use .astype('float32') first")
        values, rows, cols = map(np.asarray, entries)
        kept = rows < self.shape[0]
        return scipy.sparse.csr_array((values[kept], (rows[kept], cols[kept])), self.shape)

    def todense(self) -> jax.Array:
        """The matrix as an array, with duplicates summed."""
        values, rows, cols, _ = self._entries
        selection = at(jnp.zeros(self.shape, self.dtype))[rows, cols]
        return selection.max(values) if self.dtype == bool else selection.add(values)


@_jit
def _diagonal(entries: tuple[jax.Array, ...], shape: tuple[int, int], k: int) -> jax.Array:
    (values, rows, cols), most, least = entries, jax.core.max_dim, jax.core.min_dim
    length = most(least(shape[0] + min(k, 0), shape[1] - max(k, 0)), 0)
    return summed(values, jnp.where(cols - rows == k, jnp.minimum(rows, cols), -1), length)


def _total(values: jax.Array, ids: jax.Array, n: int) -> jax.Array:
    """As in NumPy, narrow integers and bools are widened."""
    return summed(values.astype(jax.eval_shape(jnp.sum, values).dtype), ids, n)
