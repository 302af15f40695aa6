"""A sparse matrix whose rows are shared between devices."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._arguments.arrays import as_array, with_out_sharding
from jaxext._core.reduced import complete
from jaxext._core.shapes import mesh_axes_in
from jaxext._lookup.plans import is_readable
from jaxext._matrices.arithmetic import summed, times
from jaxext._matrices.compress import compress_on_host
from jaxext._matrices.operator import Operator
from jaxext._product.multiply_add import scaled
from jaxext._product.places import Addend, Pattern
from jaxext._types import ArrayLike


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SplitMatrix(Operator):
    """What `SparseMatrix.split_rows` returns. It can be scaled, transposed and used with `@`.

    `data` is `(blocks, most entries in a block)`: the matrix's own, sorted by row, cut and padded.
    """

    data: jax.Array
    _blocks: Pattern  # Stacked, with rows counted from each block's first.
    shape: tuple[int, int] = jax.tree.static()
    _sharding: jax.NamedSharding = jax.tree.static()
    _is_transposed: bool = jax.tree.static(default=False)

    _dense = "Use .todense() of the matrix from before split_rows"
    _for_a_tangent = "For the tangent or gradient t of a matrix a, use a.with_data(t.data)"

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def T(self) -> "SplitMatrix":
        flipped = not self._is_transposed
        return dataclasses.replace(self, shape=self.shape[::-1], _is_transposed=flipped)

    def with_data(self, data: ArrayLike) -> "SplitMatrix":
        if (data := as_array(data, "data")).shape != self.data.shape:
            raise ValueError(f"data must have shape {self.data.shape}, but has {data.shape}")
        return dataclasses.replace(self, data=data)

    def _map_values(self, function: Callable[[jax.Array], jax.Array]) -> "SplitMatrix":
        return self.with_data(function(complete(self.data)))

    def _times(self, x: jax.Array, addend: Addend | None = None) -> jax.Array:
        blocks, mesh = len(self.data), self._sharding.mesh
        rows, cols = self.shape[::-1] if self._is_transposed else self.shape
        height = -(-rows // blocks)

        def in_blocks(x: jax.Array) -> jax.Array:
            x = jnp.pad(x, [(0, blocks * height - rows), *[(0, 0)] * (x.ndim - 1)])
            return x.reshape(blocks, height, *x.shape[1:])

        def product(
            data: jax.Array, patterns: Pattern, x: jax.Array, addend: Addend | None
        ) -> jax.Array:
            def of_block(values: jax.Array, pattern: Pattern, y: jax.Array) -> jax.Array:
                return times(values, pattern, x, height, addend and addend._replace(y=y))

            each = jax.vmap(of_block)(data, patterns, addend and in_blocks(addend.y))
            return each.reshape(blocks * height, *x.shape[1:])[:rows]

        def transposed(
            data: jax.Array, patterns: Pattern, x: jax.Array, addend: Addend | None
        ) -> jax.Array:
            each = jax.vmap(functools.partial(times, n=cols))
            total = summed(
                each(data, patterns.transposed, in_blocks(x)), jnp.zeros(blocks, np.int32), 1
            )[0]
            return scaled(total, addend.alpha) + scaled(addend.y, addend.beta) if addend else total

        is_split = not self._is_transposed and rows % blocks == 0
        sharding = self._sharding if is_split else jax.NamedSharding(mesh, jax.P())
        function = with_out_sharding(transposed if self._is_transposed else product, sharding)
        return function(self.data, self._blocks, x, addend)


def split_rows(
    entries: Sequence[jax.Array],
    by_row: jax.Array | None,
    shape: tuple[int, int],
    sharding: jax.NamedSharding,
) -> SplitMatrix:
    """`entries` is data, rows and columns. `by_row` sorts them, or is None if they are sorted."""
    if not isinstance(sharding, jax.NamedSharding) or any(sharding.spec[1:]):
        raise TypeError(f"sharding must be a NamedSharding of the first axis alone, not {sharding}")
    if not all(map(is_readable, entries)):
        raise TypeError("split_rows needs the whole matrix in each process, outside jit and grad")
    data, rows, cols = (
        np.asarray(x)[... if by_row is None else np.asarray(by_row)] for x in entries
    )
    sharding = sharding.update(spec=jax.P(*sharding.spec[:1]))
    names = [name for entry in sharding.spec for name in mesh_axes_in(entry)]
    count = math.prod(sharding.mesh.shape[name] for name in names)
    height = -(-shape[0] // count)
    bounds = np.searchsorted(rows, np.minimum(np.arange(count + 1) * height, shape[0]))
    most = np.diff(bounds).max()

    def block(number: int) -> tuple[np.ndarray, Pattern]:
        own = slice(bounds[number], bounds[number + 1])
        padding = (0, most - len(data[own]))
        own_rows = np.pad(rows[own] - number * height, padding, constant_values=-1)
        pattern, _ = compress_on_host(own_rows, np.pad(cols[own], padding), (height, shape[1]))
        return np.pad(data[own], padding), pattern

    # Each process makes only the blocks of its own devices.
    places = sharding.addressable_devices_indices_map((count,)).values()
    made = {start: block(start) for start in {place[0].start or 0 for place in places}}

    def placed(*arrays: np.ndarray) -> jax.Array:
        by_start = dict(zip(made, arrays, strict=True))
        return jax.make_array_from_callback(
            (count, *arrays[0].shape), sharding, lambda place: by_start[place[0].start or 0][None]
        )

    values, patterns = jax.tree.map(placed, *made.values())
    return SplitMatrix(values, patterns, shape, sharding)
