"""`map_coordinates`, `deposit` and `spline_filter`."""

import functools
import pickle

import jax
import numpy as np
import pytest
import scipy.ndimage
from jax.sharding import PartitionSpec as P
from jax.test_util import check_grads
from support import (
    assert_bits,
    assert_close,
    assert_same,
    calls_in,
    collectives_in,
    lowered,
    normal,
    on_fallbacks,
    uses_xla_indexing,
)
from test_sharding import KINDS, mesh_of

import jaxext

MODES = ["constant", "nearest", "wrap", "mirror", "reflect"]
IN_SCIPY = {"constant": "grid-constant", "wrap": "grid-wrap", "cut": "constant"}
SHAPES = [(1,), (2, 1), (37,), (5, 70), (4, 1, 6), (3, 2, 4, 3)]
random = np.random.default_rng(0)
GRID, WHERE = normal(random, (16, 6, 2), "complex128"), random.uniform(-3, 19, (2, 24))
VALUES = normal(random, (24, 2), "complex128")
every_mode = pytest.mark.parametrize("mode", MODES)


def scattered(random, shape, count=60):
    """Inside, near the edges, on cells, half way between them, and many periods away."""
    where = random.uniform(-3, np.array(shape)[:, None] + 2, (len(shape), count))
    where[:, ::4] = np.round(2 * where[:, ::4]) / 2
    where[:, ::7] *= 99
    return where


def by_scipy(x, where, order, mode, **options):
    return scipy.ndimage.map_coordinates(x, where, None, order, IN_SCIPY.get(mode, mode), **options)


@every_mode
@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("dtype", ["float32", "complex128", "int32", "uint8", "bool"])
def test_the_low_orders_are_jaxs(order, mode, dtype):
    random = np.random.default_rng(order)
    for shape in SHAPES[:5]:
        x = (
            normal(random, shape, dtype)
            if dtype[0] in "fc"
            else random.integers(99, size=shape).astype(dtype)
        )
        where = scattered(random, shape)
        expected = jax.scipy.ndimage.map_coordinates(x, where, order, mode, x.dtype.type(3))
        found = jaxext.map_coordinates(x, where, order, mode, 3)
        assert_close(found, expected, 1e-6 if dtype == "float32" else 1e-12)


@every_mode
@pytest.mark.parametrize("order", [2, 3, 4, 5])
@pytest.mark.parametrize("prefilter", [False, True])
def test_the_high_orders_are_scipys(order, mode, prefilter):
    random = np.random.default_rng(order)
    # SciPy's "reflect" filter is not exact on short axes. The next test has those.
    shapes = (
        [(37,), (30, 70)] if prefilter and mode == "reflect" else SHAPES[: 5 if prefilter else 6]
    )
    for shape in shapes:
        x, where = normal(random, shape, "complex128"), scattered(random, shape)
        options = {"cval": 2 - 1j, "prefilter": prefilter}
        expected = by_scipy(x, where, order, mode, **options)
        assert_close(jaxext.map_coordinates(x, where, order, mode, **options), expected)


@every_mode
@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_the_spline_passes_through_its_samples(order, mode):
    for shape in [(1,), (2, 3), (130,)]:
        x = normal(random, shape)
        assert_close(jaxext.map_coordinates(x, np.indices(shape), order, mode), x, 1e-9)


@every_mode
@pytest.mark.parametrize(
    ("order", "dtype"), [(2, "float32"), (3, "complex128"), (4, "int16"), (5, "float64")]
)
def test_spline_filter_is_scipys(order, dtype, mode):
    x = (9 * normal(random, (40, 131, 3), "complex128" if "c" in dtype else "float64")).astype(
        dtype
    )
    found = jaxext.spline_filter(x, order, (mode, mode))
    for axis in (0, 1):
        x = scipy.ndimage.spline_filter1d(x, order, axis, found.dtype, IN_SCIPY.get(mode, mode))
    assert_close(found, x, 1e-4 if dtype == "float32" else 1e-11)


def test_each_axis_has_its_own_mode():
    down, across = normal(random, (2, 40))
    where = scattered(random, (40, 40))
    expected = by_scipy(down, where[:1], 3, "wrap") * by_scipy(across, where[1:], 3, "constant")
    assert_close(
        jaxext.map_coordinates(np.outer(down, across), where, 3, ("wrap", "constant")), expected
    )


@pytest.mark.parametrize("mode", [*MODES, "cut"])
@pytest.mark.parametrize("order", range(6))
def test_deposit_is_the_transpose_of_scipys_function(order, mode):
    cells = np.eye(16 * 6).reshape(-1, 16, 6)
    matrix = np.stack([by_scipy(cell, WHERE, order, mode, prefilter=False) for cell in cells])
    found = jaxext.deposit(GRID, WHERE, VALUES, order, mode)
    assert_close(found, GRID + (matrix @ VALUES).reshape(GRID.shape))

    read = functools.partial(
        jaxext.map_coordinates, coordinates=WHERE, order=order, mode=mode, prefilter=False
    )
    assert_bits(
        jax.linear_transpose(read, GRID)(VALUES)[0],
        jaxext.deposit(0 * GRID + 0, WHERE, VALUES, order, mode),
    )


@every_mode
def test_linear_gradients_are_jaxs(mode):
    where = scattered(random, (16, 6), 24)

    def pulled_back(read):
        return jax.vjp(lambda x, where: read(x, where, 1, mode, 2j), GRID[..., 0], where)[1](
            VALUES[:, 0]
        )

    assert_close(
        pulled_back(jaxext.map_coordinates), pulled_back(jax.scipy.ndimage.map_coordinates)
    )


@pytest.mark.parametrize(("order", "mode"), list(enumerate(MODES[::-1], 1)))
def test_derivatives_of_every_order(order, mode):
    def there_and_back(grid, where, values):
        grid = jaxext.deposit(grid, where, values, order, mode)
        return jaxext.map_coordinates(grid, where[::-1] / 2, order, mode, 1.5)

    arguments = GRID[:6], WHERE[:, :6] / 3, VALUES[:6]
    check_grads(jax.jit(there_and_back), arguments, 2, eps=1e-5)

    def line(x):
        return jaxext.map_coordinates(GRID[:, 0, 0].real, [x], order, mode, prefilter=False)

    for _ in range(order + 1):
        below, line = line, jax.grad(line)
        assert_close(line(7.3), (below(7.3 + 1e-5) - below(7.3 - 1e-5)) / 2e-5, 1e-7)
    assert line(7.3) == 0


@pytest.mark.parametrize("order", range(6))
@pytest.mark.parametrize(
    ("mode", "cval"), [("cut", 2.5), ("constant", np.nan), ("constant", -np.inf)]
)
def test_cut_is_scipys_default_and_so_is_a_cval_that_is_not_finite(order, mode, cval):
    random = np.random.default_rng(order)
    x, where = normal(random, (30, 40)), scattered(random, (30, 40), 200)
    where = np.c_[where + 0.01 * (order == 0), [29, 39], [0, 0], [29, 7.2]]
    in_scipy = mode if order == 0 else "cut"
    found = jaxext.map_coordinates(x, where, order, mode, cval)
    assert_close(found, by_scipy(x, where, order, in_scipy, cval=cval))
    assert np.isfinite(found[-3:]).all() and not np.allclose(found, 0)

    def total(x, where):
        found = jaxext.map_coordinates(x, where, order, mode, cval)
        return jax.numpy.where(jax.numpy.isfinite(found), found, 0).sum()

    assert all(np.isfinite(each).all() for each in jax.grad(total, (0, 1))(x, where))


@pytest.mark.parametrize("mode", ["grid-constant", "grid-wrap", "grid-mirror"])
def test_scipys_names_for_modes(mode):
    x, where = normal(random, (40,)), scattered(random, (40,))
    assert_close(jaxext.map_coordinates(x, where, 3, mode), by_scipy(x, where, 3, mode))


LONG = 2**24 + 9


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("mode", ["constant", "wrap", "cut"])
def test_integer_coordinates_name_their_cell_on_a_long_axis(order, dtype, mode):
    cells, x = np.array([2**24 + 1, LONG - 1, 3]), np.arange(LONG, dtype=np.int32)
    x = x if dtype == "int32" else (x % 1000).astype(dtype)
    with jax.enable_x64(False):
        assert_same(jaxext.map_coordinates(x, [cells], order, mode), x[cells])
        counts = jaxext.deposit(np.zeros_like(x), [cells], 1, order * (dtype != "int32"), mode)
        assert np.flatnonzero(counts).tolist() == sorted(cells)


def test_derivatives_and_vmap_with_one_long_axis_of_integers():
    x = (np.arange(LONG, dtype=np.int32)[:, None] % 7 * np.arange(2, dtype=np.int32)).astype("f")
    cells, across = np.array([[2**24 + 1], [2**24 + 3]]), np.float32([[0.25], [0.5]])

    def total(x, across):
        return jax.vmap(lambda *where: jaxext.map_coordinates(x, where, 1))(cells, across).sum()

    with jax.enable_x64(False):
        by_grid, by_place = jax.grad(total, (0, 1))(x, across)
        assert_same(by_place, (cells % 7).astype("f"))
        assert_same(np.asarray(by_grid)[cells[:, 0]], np.c_[1 - across, across])
        assert jax.jit(jax.jacfwd(total, 1))(x, across).tolist() == (cells % 7).tolist()


def test_float_coordinates_wrap_exactly_on_a_long_axis_of_labels():
    where = np.float32([2**24, 2**24 + 8, 2**40, -(2**30)])
    with jax.enable_x64(False):
        found = jaxext.map_coordinates(np.arange(LONG), [where], 0, "wrap")
    assert found.tolist() == [int(each) % LONG for each in where]


@pytest.mark.parametrize(("mode", "period"), [("wrap", 7), ("mirror", 12), ("reflect", 14)])
def test_far_integers_wrap_exactly(mode, period, either_precision):
    x, far = (
        normal(random, (7,), "float32"),
        np.iinfo(jax.numpy.result_type(int)).max - np.arange(9),
    )
    for where in (far, -far):
        found = jaxext.map_coordinates(x, [where], 3, mode)
        assert_bits(found, jaxext.map_coordinates(x, [where % period], 3, mode))


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64", "uint64"])
def test_a_grid_of_integers_reads_cval_exactly_outside_and_at_nan(order, dtype):
    limits, where = np.iinfo(dtype), [[-99.0, np.nan, 2.0]]
    with jax.enable_x64(limits.bits == 64):
        for cval in (limits.min, limits.min + 1, limits.max - 1, limits.max):
            found = jaxext.map_coordinates(np.ones(4, dtype), where, order, cval=cval)
            assert found.tolist()[:2] == [cval, cval]
        for cval, wanted in [(np.inf, limits.max), (-1e30, limits.min), (np.nan, 0)]:
            assert jaxext.map_coordinates(np.ones(4, dtype), where, order, cval=cval)[
                0
            ] == found.dtype.type(wanted)


@every_mode
def test_on_a_grid_of_integers_a_nan_lies_outside(mode):
    where = [[np.nan, 2.0]]
    assert jaxext.deposit(np.zeros(4, int), where, 1, 0, mode).tolist() == [0, 0, 1, 0]
    for order in (0, 1, 3):
        assert jaxext.map_coordinates([5, 6, 7, 8], where, order, mode, -1).tolist() == [-1, 7]
    assert jaxext.map_coordinates(np.ones(4, bool), where, 0, mode).tolist() == [False, True]


@every_mode
@pytest.mark.parametrize("order", [0, 1, 4])
def test_a_nan_coordinate_reads_nan_and_an_infinite_one_stays_in_bounds(order, mode):
    where = np.array([[np.nan, np.nan, 2, np.inf, -np.inf, 1e300], [1, -99, np.nan, 1, 1, -1e19]])
    for grid in (np.ones((5, 4)), np.ones((5, 4, 9))):
        found = jaxext.map_coordinates(grid, where, order, mode, prefilter=False)
        assert np.isnan(found[:3]).all()
        np.testing.assert_allclose(found[3:], mode != "constant")
    assert np.isnan(jaxext.deposit(np.ones((5, 4)), where[:, :1], 1.0, order, mode)).any()


@pytest.mark.parametrize(("mode", "period"), [("wrap", 7), ("mirror", 12), ("reflect", 14)])
def test_far_coordinates_wrap_exactly(mode, period):
    x, where = normal(random, (7,), "float32"), np.arange(-20, 20)[None] / 4
    found = jaxext.map_coordinates(x, where + period * 2.0**40, 3, mode)
    assert_bits(found, jaxext.map_coordinates(x, where, 3, mode))


def test_the_nearest_cell_is_exact():
    labels = np.array([2**62 + 1, -(2**62) - 3])
    where = [np.float32([-0.5, -0.49999997, 0.49999997, 0.5])]
    assert jaxext.map_coordinates(labels, where, 0, cval=7).tolist() == [7, *labels[[0, 0, 1]]]
    assert jaxext.map_coordinates([3.0, 4.0], where, 0).tolist() == [0, 3, 3, 4]
    assert_same(jaxext.deposit(np.zeros(2, int), where, 1, 0), np.array([2, 1]))


def test_no_weight_is_negative():
    where = np.arange(999, dtype=np.float32)[None] * np.float32(7.0001)
    assert all(
        jaxext.deposit(np.zeros(7000, "f"), where, 1.0, order).min() == 0 for order in (2, 3, 5)
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("points", [3, 300])
def test_half_precision_is_rounded_once(dtype, points):
    x, where = normal(random, (20, 30), dtype), random.uniform(-1, 21, (2, points)).astype("f")
    for order in (1, 3):
        expected = jaxext.map_coordinates(x.astype("f"), where, order, cval=2, prefilter=False)
        assert_bits(
            jaxext.map_coordinates(x, where, order, cval=2, prefilter=False), expected.astype(dtype)
        )


def test_coordinates_as_users_write_them():
    image = GRID[..., 0]
    assert_same(jaxext.map_coordinates(image, (np.arange(16)[:, None], range(6)), 1), image)
    assert_same(jaxext.map_coordinates(image, [2, 3], 1), image[2, 3])
    assert_same(jaxext.map_coordinates(image, np.int8([[2]]), np.int64(0)), image[2:3])
    assert jaxext.map_coordinates(GRID, WHERE[:, :0], 3).shape == (0, 2)
    assert_same(jaxext.deposit(GRID, WHERE[:, :0], 1, 3), GRID)
    assert (jaxext.map_coordinates(GRID[:0], WHERE, 1, "wrap") == 0).all()


def everything(mode, grid, where, values):
    def both(grid, where, values):
        read = jaxext.map_coordinates(grid, where, 3, mode, 1 + 2j)
        return read, jaxext.deposit(grid, where, values, 2, mode)

    out, pullback = jax.vjp(both, grid, where, values)
    return out, pullback(out), jax.jvp(both, *[(grid, where, values)] * 2)[1]


@every_mode
def test_other_platforms_agree(mode, monkeypatch):
    expected = jax.jit(everything, static_argnums=0)(mode, GRID, WHERE, VALUES)
    found = on_fallbacks(monkeypatch, functools.partial(everything, mode), GRID, WHERE, VALUES)
    assert_close(found, expected, 1e-10)


def test_cuda_gets_no_xla_indexing():
    module = lowered(functools.partial(everything, "nearest"), GRID, WHERE, VALUES)
    assert not uses_xla_indexing(module)
    assert set(calls_in(module)) > {
        "spline_filter",
        "read_windows",
        "add_windows",
        "weight_gradient",
    }


def test_no_weights_are_stored():
    def loss(grid, where):
        return jaxext.map_coordinates(grid, where, 5, prefilter=False).sum()

    points = 10**5
    program = jax.jit(jax.grad(loss, (0, 1))).lower(
        np.ones((9, 9, 9), "f"), np.ones((3, points), "f")
    )
    if not jaxext.backend().startswith("CPU"):
        pytest.skip("CUDA sorts the points in a workspace")
    assert program.compile().memory_analysis().temp_size_in_bytes < 2 * 4 * points


@every_mode
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spec", [P("d"), P("d", "e")])
def test_no_device_holds_more_than_its_share_of_the_grid(mode, kind, spec):
    """The points are sharded too, and outweigh the grid."""
    grid, where = normal(random, (52, 44)), random.uniform(-9, 60, (2, 2000))
    values = normal(random, (2000,))
    mesh = mesh_of(kind, *[((4,), ("d",)), ((2, 2), ("d", "e"))][len(spec) - 1])
    shardings = [jax.NamedSharding(mesh, each) for each in (spec, P(None, "d"), P("d"))]

    def gradients(*arguments):
        def loss(grid, where, values):
            grid = jaxext.deposit(grid, where, values, 2, mode)
            return (jaxext.map_coordinates(grid, where, 3, mode, 1.5) ** 2).sum()

        return jax.grad(loss, (0, 1, 2))(*arguments)

    placed = jax.device_put([grid, where, values], shardings)
    with jax.set_mesh(mesh):
        program = jax.jit(gradients, out_shardings=tuple(shardings)).lower(*placed).compile()
        found = program(*placed)
    assert_close(found, jax.jit(gradients)(grid, where, values), 1e-9)
    assert not any(
        whole in program.as_text() for whole in ("f64[52,44]", "f64[76,68]", "f64[76,44]")
    )


@every_mode
def test_a_deposit_on_sharded_cells_has_the_bits_of_one_device(mode):
    mesh = mesh_of("automatic")
    function = jax.jit(lambda grid: jaxext.deposit(grid, WHERE, VALUES, 5, mode))
    placed = jax.device_put(GRID, jax.NamedSharding(mesh, P("d")))
    assert_bits(function(placed), function(GRID))
    assert not collectives_in(function.lower(placed).compile().as_text())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jaxext.map_coordinates(GRID, WHERE, 6), ValueError, "from 0 to 5, but got 6"),
        (lambda: jaxext.map_coordinates(GRID, WHERE, 1.0), ValueError, "an integer"),
        (lambda: jax.jit(jaxext.map_coordinates)(GRID, WHERE, 1), TypeError, "static"),
        (lambda: jaxext.map_coordinates(GRID, WHERE.T, 1), ValueError, "positions.T"),
        (
            lambda: jaxext.map_coordinates(GRID, [WHERE[0], WHERE[0, 1:]], 1),
            ValueError,
            "broadcast",
        ),
        (lambda: jaxext.map_coordinates(GRID, 1j * WHERE, 1), TypeError, "must be real"),
        (lambda: jaxext.map_coordinates(GRID, WHERE, 1, "clip"), ValueError, "'nearest'"),
        (lambda: jaxext.map_coordinates(GRID, WHERE, 1, ["wrap"]), ValueError, "each of 2 axes"),
        (lambda: jaxext.map_coordinates(GRID, WHERE, 1, cval=[1, 2]), ValueError, "single number"),
        (
            lambda: jaxext.map_coordinates(GRID.real, WHERE, 1, cval=1j),
            TypeError,
            "cval is complex",
        ),
        (lambda: jaxext.deposit(GRID, WHERE, VALUES[1:], 1), ValueError, "values of shape"),
        (lambda: jaxext.deposit(np.zeros((4, 4), int), WHERE, 1, 1), TypeError, "Cast to one of"),
        (lambda: jaxext.spline_filter(GRID, 3, ["wrap"] * 4), ValueError, "each of 3 axes"),
    ],
)
def test_errors_come_while_tracing(call, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(call)


@pytest.mark.parametrize("mode", ["constant", "nearest", "wrap", "mirror", "reflect", "cut"])
@pytest.mark.parametrize(("dtype", "cval"), [("float32", 2), ("complex128", np.nan), ("int16", -3)])
@pytest.mark.parametrize("order", [1, 3])
def test_a_spline_has_the_bits_of_map_coordinates(mode, dtype, cval, order, either_precision):
    random = np.random.default_rng(order)
    image = (50 * random.random((9, 7, 3))).astype(dtype)
    spline = jaxext.spline(image, order, (mode, mode), cval)
    for where in (random.uniform(-2, 10, (2, 40)), random.integers(-2, 10, (2, 40))):
        expected = jaxext.map_coordinates(image, where, order, mode, cval)
        assert_bits(spline(where), expected)
    assert_bits(jax.jit(lambda s: s(where))(pickle.loads(pickle.dumps(spline))), expected)


def test_a_spline_filters_once_and_can_be_exported():
    spline, where = jaxext.spline(np.arange(20.0).reshape(4, 5), 3), np.ones((2, 3))
    read = jax.jit(lambda spline, where: spline(where))
    assert calls_in(read.lower(spline, where).as_text()) == ["read_windows"]
    stored = jax.export.export(read, disabled_checks=jaxext.export_checks())(spline, where)
    assert_bits(jax.export.deserialize(stored.serialize()).call(spline, where), spline(where))
    with pytest.raises(ValueError, match="tuple of 1 modes"):
        spline(where[:1])
