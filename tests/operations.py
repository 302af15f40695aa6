"""One row for each public operation: sample arguments, and the same thing in plain JAX.

test_contract*.py hold every row to the same properties. A sample is made for a `table`, the length
of the axis that is indexed, and a `count` of indices, entries or points. Either may be symbolic.
benchmarks/sweep.py times every row, and sets WIDTH and HEIGHT too.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import sparse
from jax.scipy.ndimage import map_coordinates

import jaxext
from jaxext._rewrite import table as rule_table

WIDTH = 4  # Of a row.
HEIGHT = 4  # The number of segments, or of a matrix's rows.


class Values(NamedTuple):
    shape: tuple
    is_real: bool = False
    cells: tuple = ()  # If they are coordinates, the grid's.


class Indices(NamedTuple):
    shape: tuple
    below: int


class Operation(NamedTuple):
    covers: str  # The public names, with spaces between.
    arguments: Callable  # From `table` and `count` to Values and Indices.
    ours: Callable
    plain: Callable
    takes_complex: bool = True
    reads_little: bool = False  # Whether its work is the same however long the table is.
    rerouted: Callable | None = None  # What to run under `enable()`, if not the plain form.
    needs_out_sharding: bool = False  # Where JAX finds an explicit sharding ambiguous.
    # With which `enable()` sends the sample to our kernels. None if JAX writes it with no scatter.
    gathers: str | None = "auto"
    # The rest is for timing.
    peer: Callable | None = None  # The fastest way in JAX, if that is not the plain form.
    modes: tuple = ()  # That ours and the peer both take as `mode`.

    @property
    def prepares(self):
        """Whether it makes a plan or a matrix, which a program does only once."""
        return any(kind in self.covers for kind in ("Plan", "Matrix", "Terms", "kron"))

    @contextlib.contextmanager
    def form(self, name, runner="jaxext"):
        """Gives "ours", or "enabled": plain JAX, of which `enable()` must give `runner` a part."""
        if name == "ours":
            yield self.ours
            return
        spy = mock.patch.object(rule_table, "carry_out", wraps=rule_table.carry_out)
        with jaxext.enabled(gathers=self.gathers), spy as carry_out:
            yield self.rerouted or self.plain
        rules = [call.args[1].rule for call in carry_out.call_args_list]
        assert any(rule and runner in (rule.runner, "anyone") for rule in rules)


def _table_and_indices(n, m):
    return Values((n, WIDTH)), Indices((m,), n)


def _with_updates(n, m):
    return *_table_and_indices(n, m), Values((m, WIDTH))


def _cells(n, m):
    return Values((n, WIDTH)), Indices((m,), n), Indices((m,), WIDTH)


def _segments(n, m):
    return Values((m, WIDTH)), Indices((m,), HEIGHT)


def _entries(n, m):
    return Values((m,)), Indices((m,), HEIGHT), Indices((m,), n), Values((n, WIDTH))


def _points(n, m):
    return Values((n, WIDTH)), Indices((m, 1), n), Values((m, 2), is_real=True)


def _coordinates(n, m):
    return Values((n, WIDTH)), Values((1, m), is_real=True, cells=(n,))


def _linear_taps(x, where):
    """The two cells around each point of a grid, and their weights, which are 0 outside it."""
    below = jnp.floor(where.T)
    cells = below + jnp.arange(2, dtype=where.dtype)[None]
    weights = jnp.concatenate([1 - (where.T - below), where.T - below], 1)
    is_inside = (cells >= 0) & (cells < jnp.asarray(x.shape[0], where.dtype))
    return jnp.where(is_inside, cells, 0).astype(np.int32), jnp.where(is_inside, weights, 0)


def _plain_map(x, where):
    cells, weights = _linear_taps(x, where)
    return _weighed(weights, x[cells]).sum(1)


def _plain_deposit(x, where, values):
    cells, weights = _linear_taps(x, where)
    return x.at[cells].add(_weighed(weights, values[:, None]))


def _cubic_filter(x):
    """Along a periodic first axis."""
    same = jnp.eye(x.shape[0], dtype=x.dtype)
    return jnp.linalg.inv((4 * same + jnp.roll(same, 1, 0) + jnp.roll(same, -1, 0)) / 6) @ x


def _filter_by_fft(x):
    response = (4 + 2 * jnp.cos(2 * np.pi * jnp.fft.fftfreq(len(x), dtype=x.real.dtype))) / 6
    found = jnp.fft.ifft(jnp.fft.fft(x, axis=0) / response[:, None], axis=0)
    return found if x.dtype.kind == "c" else found.real


def _cubic_map(x, where):
    """Along a periodic first axis."""
    below = jnp.floor(where.T)
    t, cells = where.T - below, (below % x.shape[0]).astype(np.int32)
    weights = [(1 - t) ** 3, 3 * t**3 - 6 * t**2 + 4, 3 * (t + t**2 - t**3) + 1, t**3]
    cells = (cells + jnp.arange(-1, 3, dtype=np.int32)[None]) % x.shape[0]
    return _weighed(jnp.concatenate(weights, 1) / 6, x[cells]).sum(1)


def _by_segment(combine, start):
    """JAX's own has no derivative for a product, and this one has no scatter."""

    def function(x, ids):
        is_own = (ids[None] == jnp.arange(HEIGHT, dtype=ids.dtype)[:, None])[..., None]
        return combine(jnp.where(is_own, x[None], start), 1)

    return function


def _times(x, factors, ids):
    is_own = (ids[None] == jnp.arange(len(x), dtype=ids.dtype)[:, None])[..., None]
    return x * jnp.where(is_own, factors[None], 1).prod(1)


def _scattered_product(x, ids, factors):
    """JAX's own gives the value. It has no derivative, so that comes from a sum of logarithms."""
    value = lax.stop_gradient(x).at[ids].multiply(lax.stop_gradient(factors))
    logs = jnp.log(x).at[ids].add(jnp.log(factors))
    return value * jnp.exp(logs - lax.stop_gradient(logs))


def _mean(x, ids):
    counts = jax.ops.segment_sum(jnp.ones_like(x.real), ids, HEIGHT)
    return jax.ops.segment_sum(x, ids, HEIGHT) / jnp.maximum(counts, 1).astype(x.dtype)


def _variance(x, ids):
    gaps = x - _mean(x, ids)[ids]
    return _mean((gaps * gaps.conj()).real, ids)


def _logsumexp(x, ids):
    shift = lax.stop_gradient(jax.ops.segment_max(x.real, ids, HEIGHT)).astype(x.dtype)
    return jnp.log(jax.ops.segment_sum(jnp.exp(x - shift[ids]), ids, HEIGHT)) + shift


def _product(w, rows, cols, x, height=None):
    return jax.ops.segment_sum(w[:, None] * x[cols], rows, height or HEIGHT)


def _bcoo(w, rows, cols, n):
    return sparse.BCOO((w, jnp.stack([rows, cols], 1)), shape=(HEIGHT, n))


def _matrix(w, rows, cols, n):
    return jaxext.sparse_matrix((w, (rows, cols)), (HEIGHT, n))


def _constant_matrices():
    """Hermitian, not symmetric, and real. Real parts are positive, so huge terms do not cancel."""
    real, imaginary, lot = np.random.default_rng(0).integers(1, 5, (3, 3, 8, 8))
    made = (real + 1j * imaginary * np.array([1, 1, 0])[:, None, None]) * (lot == 1)
    made[0, 4:] = made[0, :, 4:] = 0  # Some rows stay finite when this one's coefficient is not.
    made[0] += made[0].T.conj()
    return made


def _matrices_like(c):
    matrices, dtype = _constant_matrices(), np.dtype(c.dtype).newbyteorder("=")
    return (matrices if dtype.kind == "c" else matrices.real).astype(
        jax.dtypes.canonicalize_dtype(dtype)
    )


def _swap_like(w):
    return np.array(
        [[0, 2], [1, 0]], jax.dtypes.canonicalize_dtype(np.zeros(0, w.dtype).real.dtype.name)
    )


def _sum_of_terms(c):
    return jaxext.sparse_terms(_matrices_like(c))(c)


def _terms_times(c, x):
    """Entry by entry, as an absent entry times infinity is not NaN."""
    matrices = _matrices_like(c)
    owners, rows, cols = (each.astype(np.int32) for each in matrices.nonzero())
    return _product(c[owners] * matrices[owners, rows, cols], rows, cols, x, matrices.shape[1])


def _around(x, starts):
    return (starts + jnp.arange(2, dtype=starts.dtype)[None]) % x.shape[0]


def _weighed(w, values):
    return w[..., None].astype(values.dtype) * values


def _first(x, count):
    return jnp.where(jnp.arange(x.shape[0], dtype=count.dtype)[:, None] < count, x, 0)


def _updating(method):
    return Operation(
        "at",
        _with_updates,
        lambda x, i, u, **options: getattr(jaxext.at(x)[i], method)(u, **options),
        jax_form := lambda x, i, u, **options: getattr(x.at[i], method)(u, **options),
        takes_complex=method not in ("min", "max"),
        peer=jax_form,
        modes=("drop", "clip"),
    )


def _segment(name, plain=None, **options):
    def by(library):
        return lambda x, ids, **mode: getattr(library, name)(x, ids, HEIGHT, **mode)

    if hasattr(jax.ops, name):
        options |= {"peer": by(jax.ops), "modes": ("drop", "clip")}
    return Operation(name, _segments, by(jaxext), plain or by(jax.ops), **options)


def _winners(name):
    """The positions scale the values, so that there is something to differentiate."""
    find, worst = {"argmax": (jnp.argmax, -np.inf), "argmin": (jnp.argmin, np.inf)}[name]

    def plain(x, ids):
        is_own = (ids[None] == jnp.arange(HEIGHT, dtype=ids.dtype)[:, None])[..., None]
        masked = jnp.where(is_own, x[None], worst)
        return jnp.where((masked == worst).all(1), is_own.argmax(1), find(masked, 1))

    def in_two_passes(x, ids):
        x, places = lax.stop_gradient(x), lax.broadcasted_iota(int, x.shape, 0)
        best = getattr(jax.ops, f"segment_{name[3:]}")(x, ids, HEIGHT)
        first = jax.ops.segment_min(jnp.where(x == best[ids], places, x.shape[0]), ids, HEIGHT)
        return jnp.where(first > x.shape[0], -1, first)

    def scaled(positions):
        def function(x, ids):
            places, x = (
                positions(x, ids),
                jaxext.prefix(x, x.shape[0]) if isinstance(x, np.ndarray) else x,
            )
            first = lax.slice_in_dim(x, 0, jax.core.min_dim(4, x.shape[0]))
            return first[:, None] * (1 + places[None].astype(x.dtype))

        return function

    ours = getattr(jaxext, f"segment_{name}")
    return Operation(
        f"segment_{name}", _segments, scaled(lambda *a: ours(*a, HEIGHT)), scaled(plain), False
    )._replace(rerouted=scaled(in_two_passes), peer=scaled(in_two_passes), gathers="all")


def _set_last(x, i, u):
    places = jnp.arange(i.shape[0], dtype=i.dtype)
    last = jnp.full(x.shape[0], -1, i.dtype).at[i].max(places)
    return jnp.where((last >= 0)[:, None], u[last], x)


OPERATIONS = {
    "take": Operation(
        "take",
        _table_and_indices,
        lambda x, i, **options: jaxext.take(x, i, 0, **options),
        lambda x, i: x[i],
        peer=lambda x, i, **options: jnp.take(x, i, 0, **options) if options else x[i],
        modes=("fill", "clip", "wrap"),
        reads_little=True,
    ),
    "take_along_axis": Operation(
        "take_along_axis",
        lambda n, m: (Values((n, WIDTH)), Indices((m, WIDTH), n)),
        lambda x, i, **options: jaxext.take_along_axis(x, i, 0, **options),
        lambda x, i, **options: jnp.take_along_axis(x, i, 0, **options),
        modes=("fill", "clip"),
        needs_out_sharding=True,
        reads_little=True,
    ),
    "planned take": Operation(
        "plan Plan",
        _table_and_indices,
        lambda x, i: jaxext.take(x, jaxext.plan(i, x.shape[0]), 0),
        lambda x, i: jnp.take(x, i, 0),
        reads_little=True,
    ),
    "scatter_add": Operation(
        "scatter_add", _with_updates, jaxext.scatter_add, lambda x, i, u: x.at[i].add(u)
    ),
    "get": Operation(
        "at",
        _cells,
        lambda x, i, j, **options: jaxext.at(x)[i, j].get(**options),
        lambda x, i, j, **options: x.at[i, j].get(**options),
        modes=("fill", "clip"),
        reads_little=True,
        needs_out_sharding=True,
    ),
    "add to cells": Operation(
        "at",
        lambda n, m: (*_cells(n, m), Values((m,))),
        lambda x, i, j, u, **options: jaxext.at(x)[i, j].add(u, **options),
        lambda x, i, j, u, **options: x.at[i, j].add(u, **options),
        modes=("drop", "clip"),
        needs_out_sharding=True,
    ),
    **{f"at {method}": _updating(method) for method in ("subtract", "min", "max")},
    "set": _updating("set")._replace(plain=_set_last, gathers="all"),
    "multiply": _updating("multiply")._replace(
        plain=lambda x, i, u: _times(x, u, i), rerouted=_scattered_product
    ),
    "segment_sum": _segment("segment_sum"),
    "segment_prod": _segment(
        "segment_prod",
        _by_segment(jnp.prod, 1),
        rerouted=lambda x, ids: _scattered_product(jnp.ones((HEIGHT, WIDTH), x.dtype), ids, x),
    ),
    "segment_min": _segment("segment_min", takes_complex=False),
    "segment_max": _segment("segment_max", takes_complex=False),
    "segment_argmin": _winners("argmin"),
    "segment_argmax": _winners("argmax"),
    "segment_mean": _segment("segment_mean", _mean),
    "segment_logsumexp": _segment("segment_logsumexp", _logsumexp),
    "segment_softmax": _segment(
        "segment_softmax", lambda x, ids: jnp.exp(x - _logsumexp(x, ids)[ids])
    ),
    "segment_log_softmax": _segment(
        "segment_log_softmax", lambda x, ids: x - _logsumexp(x, ids)[ids]
    ),
    "segment_var": _segment("segment_var", _variance),
    "max": Operation(
        "max",
        lambda n, m: (Values((n, WIDTH)),),
        lambda x: jaxext.max(x, 0),
        lambda x: x.max(0),
        gathers=None,
    ),
    "min": Operation("min", lambda n, m: (Values((n, WIDTH)),), jaxext.min, jnp.min, gathers=None),
    "prefix": Operation(
        "prefix",
        lambda n, m: (Values((n, WIDTH)), Indices((), n)),
        jaxext.prefix,
        _first,
        gathers=None,
    ),
    "window": Operation(
        "window",
        lambda n, m: (Values((n, WIDTH)), Indices((), n)),
        lambda x, start: jaxext.window(x, start, 3),
        lambda x, start: x.at[start + jnp.arange(3, dtype=start.dtype)].get(
            mode="fill", fill_value=0
        ),
        reads_little=True,
        gathers="all",
    ),
    "trace": Operation(
        "trace",
        lambda n, m: (Values((n, WIDTH, m)),),
        lambda x: jaxext.trace(x, 1, 0, 2),
        lambda x: jnp.trace(x, 1, 0, 2),
        gathers=None,
        reads_little=True,
        peer=lambda x: jnp.diagonal(x, 1, 0, 2).sum(-1),
    ),
    "partial_trace": Operation(
        "partial_trace",
        lambda n, m: (Values((m, 4, 4)),),
        lambda x: jaxext.partial_trace(x, (2, 2), 1),
        lambda x: x[:, :2, :2] + x[:, 2:, 2:],
        gathers=None,
    ),
    "sparse_matmul": Operation(
        "sparse_matmul",
        _entries,
        lambda *a: jaxext.sparse_matmul(*a, HEIGHT),
        _product,
        reads_little=True,
    ),
    "sampled_dot": Operation(
        "sampled_dot",
        lambda n, m: 2 * _table_and_indices(n, m),
        jaxext.sampled_dot,
        lambda a, rows, b, cols: (a[rows] * b[cols]).sum(1),
        reads_little=True,
    ),
    "matrix @ x": Operation(
        "sparse_matrix SparseMatrix",
        _entries,
        lambda w, rows, cols, x: _matrix(w, rows, cols, x.shape[0]) @ x,
        _product,
        rerouted=lambda w, rows, cols, x: _bcoo(w, rows, cols, x.shape[0]) @ x,
    ),
    "transpose with other data": Operation(
        "SparseMatrix",
        _entries,
        lambda w, rows, cols, x: (
            (a := jaxext.sparse_matrix((w, (cols, rows)), (x.shape[0], HEIGHT)).T).with_data(
                2 * a.data
            )
            @ x
        ),
        lambda w, *rest: _product(2 * w, *rest),
    ),
    "matrix arithmetic": Operation(
        "SparseMatrix",
        _entries,
        lambda w, rows, cols, x: (
            ((a := _matrix(w, rows, cols, x.shape[0])) * 3 - a.with_data(w.conj())) @ x
        ),
        lambda w, *rest: _product(3 * w - w.conj(), *rest),
    ),
    "sum_duplicates": Operation(
        "SparseMatrix",
        lambda n, m: (Values((m,)), *2 * [Indices((m,), HEIGHT)]),
        lambda *a: (b := _matrix(*a, HEIGHT).sum_duplicates()).with_data(b.data**2).todense(),
        lambda w, rows, cols: jnp.zeros((HEIGHT, HEIGHT), w.dtype).at[rows, cols].add(w) ** 2,
    ),
    "multiply_add": Operation(
        "SparseMatrix",
        lambda n, m: (*_entries(n, m), Values((HEIGHT, WIDTH)), Values(())),
        lambda w, rows, cols, x, y, c: _matrix(w, rows, cols, x.shape[0]).multiply_add(x, y, c, c),
        lambda w, rows, cols, x, y, c: c * (_product(w, rows, cols, x) + y),
    ),
    "kron": Operation(
        "kron",
        lambda n, m: (*_entries(n, m)[:3], Values((2 * n, WIDTH))),
        lambda w, rows, cols, x: (
            jaxext.kron(_swap_like(w), _matrix(w, rows, cols, x.shape[0] // 2)) @ x
        ),
        lambda w, rows, cols, x: jnp.concatenate(
            [_product(2 * w, rows, cols + x.shape[0] // 2, x), _product(w, rows, cols, x)]
        ),
    ),
    "scaled sums of a matrix": Operation(
        "SparseMatrix",
        lambda n, m: (Values((m,)), *2 * [Indices((m,), HEIGHT)], Values((HEIGHT,))),
        lambda w, rows, cols, d: (
            (a := _matrix(w, rows, cols, HEIGHT)) @ d + a.multiply(d).sum(1) + a.trace()
        ),
        lambda w, rows, cols, d: (
            jax.ops.segment_sum(2 * w * d[cols], rows, HEIGHT) + jnp.where(rows == cols, w, 0).sum()
        ),
    ),
    "terms @ x": Operation(
        "sparse_terms SparseTerms WeightedTerms",
        lambda n, m: (Values((8, m)), Values((3,))),
        lambda x, c: _sum_of_terms(c) @ x,
        lambda x, c: _terms_times(c, x),
        gathers="all",
    ),
    "x @ terms.H": Operation(
        "WeightedTerms",
        lambda n, m: (Values((m, 8)), Values((3,))),
        lambda x, c: _sum_of_terms(c).H.__rmatmul__(x),
        lambda x, c: _terms_times(c, x.T.conj()).T.conj(),
        gathers="all",
    ),
    "multiply_add of terms": Operation(
        "WeightedTerms",
        lambda n, m: (Values((8, m)), Values((3,)), Values((8, m)), Values((), is_real=True)),
        lambda x, c, y, alpha: _sum_of_terms(c).multiply_add(x, y, alpha, -1),
        lambda x, c, y, alpha: alpha.astype(x.dtype) * _terms_times(c, x) - y,
        gathers="all",
    ),
    "terms.todense": Operation(
        "WeightedTerms",
        lambda n, m: (Values((3,)),),
        lambda c: _sum_of_terms(c).todense(),
        lambda c: jnp.tensordot(c, _matrices_like(c), 1),
        gathers=None,
    ),
    "terms as a matrix": Operation(
        "WeightedTerms",
        lambda n, m: (Values((3,)),),
        lambda c: jaxext.sparse_matrix(_sum_of_terms(c)).sum(0) + _sum_of_terms(c).diagonal(),
        lambda c: (a := jnp.tensordot(c, _matrices_like(c), 1)).sum(0) + a.diagonal(),
        gathers=None,
    ),
    "todense": Operation(
        "SparseMatrix",
        lambda n, m: (Values((m,)), *2 * [Indices((m,), HEIGHT)]),
        lambda *a: _matrix(*a, HEIGHT).todense(),
        lambda w, rows, cols: jnp.zeros((HEIGHT, HEIGHT), w.dtype).at[rows, cols].add(w),
    ),
    "patches": Operation(
        "patches",
        lambda n, m: _points(n, m)[:2],
        lambda x, starts: jaxext.patches(x, starts, 2, mode="wrap"),
        lambda x, starts: x[_around(x, starts)],
        reads_little=True,
    ),
    "add_patches": Operation(
        "add_patches",
        lambda n, m: (*_points(n, m)[:2], Values((m, 2, WIDTH))),
        jaxext.add_patches,
        lambda x, starts, u: x.at[starts + jnp.arange(2, dtype=starts.dtype)[None]].add(u),
    ),
    "interpolate": Operation(
        "interpolate",
        _points,
        lambda x, starts, w: jaxext.interpolate(x, starts, [w], mode="wrap"),
        lambda x, starts, w: _weighed(w, x[_around(x, starts)]).sum(1),
        reads_little=True,
    ),
    "spread": Operation(
        "spread",
        lambda n, m: (*_points(n, m), Values((m, WIDTH))),
        lambda x, starts, w, values: jaxext.spread(x, starts, [w], values, mode="wrap"),
        lambda x, starts, w, values: x.at[_around(x, starts)].add(_weighed(w, values[:, None])),
    ),
    "planned points": Operation(
        "plan_points PointPlan",
        _points,
        lambda x, starts, w: jaxext.interpolate(
            x, jaxext.plan_points(starts, x.shape, 2, mode="wrap"), [w], mode="wrap"
        ),
        lambda x, starts, w: _weighed(w, x[_around(x, starts)]).sum(1),
        reads_little=True,
    ),
    "map_coordinates": Operation(
        "map_coordinates",
        _coordinates,
        lambda x, where: jaxext.map_coordinates(x, where, 1),
        _plain_map,
        reads_little=True,
    ),
    "warp": Operation(
        "map_coordinates",
        lambda n, m: (Values((n, WIDTH)), Values((2, m), is_real=True, cells=(n, WIDTH))),
        lambda x, where, mode="nearest": jaxext.map_coordinates(x, where, 1, mode),
        lambda x, where, mode="nearest": map_coordinates(x, list(where), 1, mode),
        reads_little=True,
        gathers=None,
        modes=("constant", "wrap", "mirror", "reflect"),
    ),
    "spline": Operation(
        "spline Spline",
        _coordinates,
        lambda x, where: jaxext.spline(x, 3, ("wrap",))(where),
        lambda x, where: _cubic_map(_cubic_filter(x), where),
        peer=lambda x, where: _cubic_map(_filter_by_fft(x), where),
    ),
    "cut": Operation(
        "map_coordinates",
        lambda n, m: _coordinates(2, m),  # Half of the points lie beyond the last cell.
        lambda x, where: jaxext.map_coordinates(x, where, 1, "cut"),
        lambda x, where: jnp.where((where.T < 0) | (where.T > 1), 0, _plain_map(x, where)),
    ),
    "deposit": Operation(
        "deposit",
        lambda n, m: (*_coordinates(n, m), Values((m, WIDTH))),
        lambda x, where, values: jaxext.deposit(x, where, values, 1),
        _plain_deposit,
    ),
    "spline_filter": Operation(
        "spline_filter",
        lambda n, m: (Values((n, WIDTH)),),
        lambda x: jaxext.spline_filter(x, 3, ("wrap",)),
        _cubic_filter,
        peer=_filter_by_fft,
        gathers=None,
    ),
}

NOT_OPERATIONS = """backend disable enable enabled explain explain_on export_checks get_cmake_dir
    get_include get_library_dir"""
EXACT_ON_INTEGERS = [
    *"take take_along_axis scatter_add get set max min prefix window todense".split(),
    *"segment_sum segment_min segment_max patches add_patches".split(),
    *("planned take", "add to cells", "at subtract", "at min", "at max", "matrix @ x"),
]
SUMS = "scatter_add segment_sum add_patches todense trace partial_trace".split()
SUMS += ["add to cells", "at subtract"]
WITHOUT_CALLS_IN_A_LOOP = [
    *(name for name in EXACT_ON_INTEGERS if name != "matrix @ x"),
    *("trace", "partial_trace"),
]
# The arguments whose shape or dtype a row's own code reads, so that they must be arrays.
READ_BY_ROW = {
    **dict.fromkeys(["planned take", "planned points", "segment_argmin", "segment_argmax"], (0,)),
    **dict.fromkeys(["matrix @ x", "transpose with other data", "multiply_add"], (3,)),
    **dict.fromkeys(["terms @ x", "x @ terms.H", "multiply_add of terms"], (1,)),
    "matrix arithmetic": (0, 3),
    **dict.fromkeys(["terms.todense", "terms as a matrix"], (0,)),
    "kron": (0, 3),
}
FORMS = [(name, "ours") for name in OPERATIONS]
FORMS += [(name, "enabled") for name, row in OPERATIONS.items() if row.gathers]


def dtype_of(argument, dtype):
    if isinstance(argument, Indices):
        return np.dtype(np.int32)
    return np.finfo(dtype).dtype if argument.is_real else np.dtype(dtype)


def widest_dtype(operation):
    return "complex128" if operation.takes_complex else "float64"


def sample(operation, dtype=None, table=8, count=72, seed=0):
    """NumPy arrays. There are more indices than one run has terms, and each segment has some."""
    random, made = np.random.default_rng(seed), []
    for argument in operation.arguments(table, count):
        own = dtype_of(argument, dtype or widest_dtype(operation))
        if isinstance(argument, Indices):
            x = np.resize(random.permutation(argument.below), argument.shape)
            made.append(random.permutation(x.ravel()).reshape(x.shape).astype(own))
        else:
            real, imaginary = random.normal(size=(2, *argument.shape))
            made.append(
                np.array(1 + 0.2 * real + (0.2j * imaginary if own.kind == "c" else 0), own)
            )
    return made


def of_values(function, arguments):
    """The function of its real and complex arguments alone, and those."""
    places = [i for i, x in enumerate(arguments) if x.dtype.kind in "fc"]

    def partial(*values):
        return function(
            *(dict(enumerate(arguments)) | dict(zip(places, values, strict=True))).values()
        )

    return partial, tuple(arguments[i] for i in places)


def with_gradient(function):
    """Also gives the pullback of a cotangent whose elements all differ."""

    def both(*arguments):
        partial, values = of_values(function, arguments)
        result, pullback = jax.vjp(partial, *values)
        steps = [
            lax.broadcasted_iota(result.dtype, result.shape, axis) * 0.37**axis
            for axis in range(result.ndim)
        ]
        return result, pullback(sum(steps, jnp.ones_like(result)))

    return both


def with_second_derivative(function):
    """Forward over reverse, and reverse over reverse."""

    def derivatives(*arguments):
        partial, values = of_values(with_gradient(function), arguments)
        first, forward = jax.jvp(partial, values, values)
        return first, forward, jax.vjp(partial, *values)[1](jax.tree.map(jnp.ones_like, first))

    return derivatives
