"""Reductions over axes, and over segments as in `jax.ops`."""

import functools
from collections.abc import Callable

import jax

from jaxext import _compat
from jaxext._arguments.arrays import as_array, as_size, with_out_sharding
from jaxext._arguments.updates import fit_updates
from jaxext._core.ops import Op
from jaxext._lookup.arguments import Packed, pack_for_jit, unpack_lookup
from jaxext._lookup.modes import at_mode
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.plans import IndicesLike
from jaxext._reduce import segments
from jaxext._reduce.arguments import Axes, as_axes, count_segments
from jaxext._reduce.extrema import extremum
from jaxext._types import ArrayFunction, ArrayLike, ModeLike, OutSharding


def max(
    x: ArrayLike, axis: Axes = None, *, keepdims: bool = False, ties: str = "split"
) -> jax.Array:
    """As `jnp.max`. The gradient's weights are finite and sum to 1, however XLA fuses `x`.

    Args:
        x: an array of any shape. Complex values compare by real part, then by imaginary part.
        axis: the axis or axes that the result lacks. None is all of them.
        keepdims: keeps those axes, with size 1.
        ties: equal winners share the gradient if "split"; "first" gives it to the first.

    >>> jax.grad(jaxext.max)(jnp.array([3.0, 1.0, 3.0])).tolist()
    [0.5, 0.0, 0.5]
    """
    return _extremum(Op.MAX, x, axis, keepdims, ties)


def min(
    x: ArrayLike, axis: Axes = None, *, keepdims: bool = False, ties: str = "split"
) -> jax.Array:
    """As `jnp.min`. The gradient's weights are finite and sum to 1, however XLA fuses `x`.

    Args:
        x: an array of any shape. Complex values compare by real part, then by imaginary part.
        axis: the axis or axes that the result lacks. None is all of them.
        keepdims: keeps those axes, with size 1.
        ties: equal winners share the gradient if "split"; "first" gives it to the first.

    >>> jaxext.min([[3, 1], [2, 5]], axis=1).tolist()
    [1, 2]
    """
    return _extremum(Op.MIN, x, axis, keepdims, ties)


def _extremum(op: Op, x: ArrayLike, axis: Axes, keepdims: bool, ties: str) -> jax.Array:
    x = as_array(x, "x")
    if ties not in ("split", "first"):
        raise ValueError(f"ties must be 'split' or 'first', but got {ties!r}")
    axes = as_axes(axis, x.ndim)
    if any(x.shape[each] == 0 for each in axes):
        raise ValueError(
            f"there is no {op.name.lower()} over an empty axis: the shape is {x.shape}"
        )
    return extremum(x, op, axes, bool(keepdims), ties)


# Of the data, its lookup and the number of segments.
Reduction = Callable[[jax.Array, Lookup, int], jax.Array]


@functools.lru_cache(maxsize=1024)
def _compiled(
    reduction: Reduction, n: int, indexing: Indexing, out_sharding: OutSharding
) -> ArrayFunction:
    def reduce_segments(data: jax.Array, segment_ids: Packed) -> jax.Array:
        lookup = unpack_lookup(segment_ids, indexing, "segment_ids")
        shape = indexing.values_of((n, *data.shape[1:]), lookup.indices.shape)
        return reduction(fit_updates(data, shape, "data"), lookup, n)

    return jax.jit(with_out_sharding(reduce_segments, out_sharding), inline=_compat.tracing.INLINE)


def _reduce_segments(
    reduction: Reduction,
    data: ArrayLike,
    segment_ids: IndicesLike,
    num_segments: int | None,
    is_sorted: bool,
    is_unique: bool,
    mode: ModeLike,
    out_sharding: OutSharding,
) -> jax.Array:
    n = count_segments(segment_ids, num_segments)
    indexing = Indexing(0, at_mode(mode, wrap_negative=False), 0, bool(is_sorted), bool(is_unique))
    segment_ids = pack_for_jit(segment_ids, n, indexing.mode.write, "segment_ids")
    return _compiled(reduction, n, indexing, out_sharding)(as_array(data, "data"), segment_ids)


_DOCSTRING = """{summary}

Args:
    data: `(m, ...)`. The result is `{shape}`.
    segment_ids: `(m,)` integers, or a plan. One that is out of range, or negative, is padding.
    num_segments: static. By default it is one more than the largest id.
    indices_are_sorted, unique_indices: promises about the ids, which save a GPU its sort.
    bucket_size: has no effect, as the order is fixed.
    mode: "clip" or "wrap" to give padding a segment after all.
    out_sharding: the result's, on an explicit mesh.

>>> jaxext.{name}({data}, [0, 0, 2]).tolist()
{printed}
"""


def _segment_function(
    reduction: Reduction,
    name: str,
    summary: str,
    data: str,
    printed: str,
    shape: str = "(num_segments, ...)",
) -> Callable[..., jax.Array]:
    """`data` and `printed` are for the docstring's example."""

    def function(
        data: ArrayLike,
        segment_ids: IndicesLike,
        num_segments: int | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        bucket_size: int | None = None,
        mode: ModeLike = None,
        out_sharding: OutSharding = None,
    ) -> jax.Array:
        options = indices_are_sorted, unique_indices, mode, out_sharding
        return _reduce_segments(reduction, data, segment_ids, num_segments, *options)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = _DOCSTRING.format(
        summary=summary, shape=shape, name=name, data=data, printed=printed
    )
    return function


segment_sum = _segment_function(
    segments.total,
    "segment_sum",
    "As `jax.ops.segment_sum`, in the fixed order.",
    "[3, 4, 5]",
    "[7, 0, 5]",
)
segment_prod = _segment_function(
    functools.partial(segments.combined, Op.MULTIPLY),
    "segment_prod",
    "As `jax.ops.segment_prod`, in the fixed order, and with derivatives of every order.",
    "[3, 4, 5]",
    "[12, 1, 5]",
)
segment_min = _segment_function(
    functools.partial(segments.combined, Op.MIN),
    "segment_min",
    "As `jax.ops.segment_min`.",
    "[3.0, 4.0, 5.0]",
    "[3.0, inf, 5.0]",
)
segment_max = _segment_function(
    functools.partial(segments.combined, Op.MAX),
    "segment_max",
    "As `jax.ops.segment_max`.",
    "[3.0, 4.0, 5.0]",
    "[4.0, -inf, 5.0]",
)
segment_argmin = _segment_function(
    functools.partial(segments.first_winner, Op.MIN),
    "segment_argmin",
    "The first position of each segment's minimum, or -1 if it is empty. A NaN wins.",
    "[4.0, 3.0, 5.0]",
    "[1, -1, 2]",
)
segment_argmax = _segment_function(
    functools.partial(segments.first_winner, Op.MAX),
    "segment_argmax",
    "The first position of each segment's maximum, or -1 if it is empty. A NaN wins.",
    "[4.0, 4.0, 5.0]",
    "[0, -1, 2]",
)
segment_mean = _segment_function(
    segments.mean,
    "segment_mean",
    "The mean of each segment, or 0 if it is empty.",
    "[3, 4, 5]",
    "[3.5, 0.0, 5.0]",
)
segment_logsumexp = _segment_function(
    segments.logsumexp,
    "segment_logsumexp",
    "`log(segment_sum(exp(data)))` with no overflow, for real or complex data.",
    "[900.0, -jnp.inf, 5.0]",
    "[900.0, -inf, 5.0]",
)
segment_softmax = _segment_function(
    segments.softmax,
    "segment_softmax",
    "The softmax within each segment. Padding, and a segment that is all -inf, get 0.",
    "[900.0, 900.0, -jnp.inf]",
    "[0.5, 0.5, 0.0]",
    "(m, ...)",
)
segment_log_softmax = _segment_function(
    segments.log_softmax,
    "segment_log_softmax",
    "The logarithm of `segment_softmax`, with no underflow.",
    "[900.0, 0.0, -jnp.inf]",
    "[0.0, -900.0, -inf]",
    "(m, ...)",
)


def segment_var(
    data: ArrayLike,
    segment_ids: IndicesLike,
    num_segments: int | None = None,
    ddof: int = 0,
    *,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    mode: ModeLike = None,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The variance of each segment, which is real, or 0 if it is empty.

    Args:
        data, segment_ids, num_segments: as for `segment_mean`.
        ddof: static. The sum of squares is divided by the count less this, or by 1 if that is more.
        indices_are_sorted, unique_indices, mode, out_sharding: as for `segment_mean`.

    >>> jaxext.segment_var([3, 5, 5], [0, 0, 2]).tolist()
    [1.0, 0.0, 0.0]
    """
    options = indices_are_sorted, unique_indices, mode, out_sharding
    variance = _variance(as_size(ddof, "ddof"))
    return _reduce_segments(variance, data, segment_ids, num_segments, *options)


@functools.cache  # So that it is compiled once.
def _variance(ddof: int) -> Reduction:
    return functools.partial(segments.variance, ddof)
