"""What holds for every operation: values, derivatives, `vmap`, export and JAX's strict settings."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import sparse
from operations import (
    EXACT_ON_INTEGERS,
    FORMS,
    NOT_OPERATIONS,
    OPERATIONS,
    READ_BY_ROW,
    WITHOUT_CALLS_IN_A_LOOP,
    Indices,
    dtype_of,
    of_values,
    sample,
    widest_dtype,
    with_gradient,
    with_second_derivative,
)
from support import INDEX_DTYPES, ON_CPU_KERNELS, assert_bits, assert_close, calls_in, only_kernels

import jaxext

every_operation = pytest.mark.parametrize("name", OPERATIONS)
both_forms = pytest.mark.parametrize(("name", "form"), FORMS)


def test_every_public_name_has_a_row():
    covered = " ".join(row.covers for row in OPERATIONS.values()).split()
    assert {*covered, *NOT_OPERATIONS.split()} == set(jaxext.__all__)
    assert {name for name in vars(jaxext) if name[0] != "_"} == set(jaxext.__all__)


@every_operation
def test_eager_equals_jit_equals_jax(name, either_precision):
    row = OPERATIONS[name]
    arguments = sample(row)
    eager = row.ours(*arguments)
    assert_bits(eager, jax.jit(row.ours)(*arguments))
    assert_close(eager, jax.jit(row.plain)(*arguments), 1e-11 if jax.enable_x64.value else 1e-5)


@every_operation
@pytest.mark.parametrize("scale", [1, 1e-38], ids=["normal", "subnormal"])
def test_in_a_small_loop_it_has_the_kernels_bits(name, scale):
    """XLA runs some of it there, and would flush subnormals, or contract a product into a sum."""
    row = OPERATIONS[name]
    arguments = sample(
        row, "complex64" if row.takes_complex and scale == 1 else "float32", count=12
    )
    arguments[0] = arguments[0] * np.float32(scale)

    def in_a_loop():
        function = with_gradient(row.ours) if scale == 1 else row.ours
        stacked = [np.stack([x, x[::-1] if x.ndim else x]) for x in arguments]
        return jax.jit(lambda *a: lax.map(lambda each: function(*each), a)).lower(*stacked), stacked

    with only_kernels():
        by_kernels, stacked = in_a_loop()
    chosen, _ = in_a_loop()
    assert calls_in(by_kernels.as_text()) or name == "prefix"
    assert (
        not ON_CPU_KERNELS or name not in WITHOUT_CALLS_IN_A_LOOP or not calls_in(chosen.as_text())
    )
    found, expected = (jax.tree.leaves(f.compile()(*stacked)) for f in (chosen, by_kernels))
    for pair in zip(found, expected, strict=True):
        assert_bits(*pair) if name in WITHOUT_CALLS_IN_A_LOOP else assert_close(*pair, 1e-4)


@functools.cache
def second_derivatives_by_jax(name):
    return jax.jit(with_second_derivative(OPERATIONS[name].plain))(*sample(OPERATIONS[name]))


@both_forms
def test_derivatives_to_second_order(name, form):
    row, expected = OPERATIONS[name], second_derivatives_by_jax(name)
    with row.form(form) as function:
        assert_close(jax.jit(with_second_derivative(function))(*sample(row)), expected, 1e-9)


# JAX's own warp overflows its indices at 1e30, and a prefilter carries a huge value everywhere.
NO_ORACLE = {("warp", 1e30), ("spline", 1e30), ("spline", np.inf), ("spline", -np.inf)}
ODD_CASES = itertools.product(OPERATIONS, [0.0, np.inf, -np.inf, 1e30, 1e-30])


@pytest.mark.parametrize(("name", "odd"), [case for case in ODD_CASES if case not in NO_ORACLE])
def test_derivatives_at_odd_values(name, odd):
    """Plain JAX has room to spare in float64. What it finds there, we must find in float32."""
    row = OPERATIONS[name]
    arguments = sample(row, "float32", count=12)
    for x in of_values(None, arguments)[1]:
        if x.ndim or np.isfinite(odd):  # An infinite scalar would leave nothing to compare.
            x.flat[::7] = odd
    wide = [x.astype(float) if x.dtype.kind == "f" else x for x in arguments]
    ours, plain = (
        jax.jit(with_gradient(f))(*a) for f, a in [(row.ours, arguments), (row.plain, wide)]
    )
    compared = 0
    for found, wanted in zip(*map(jax.tree.leaves, (ours, plain)), strict=True):
        found, wanted = np.asarray(found), np.asarray(wanted)
        is_defined = abs(wanted) < 1e37
        np.testing.assert_allclose(found[is_defined], wanted[is_defined], 2e-4, 1e-5)
        compared += is_defined.sum()
    assert compared


@every_operation
@pytest.mark.parametrize("is_staged", [False, True])
def test_numpy_arguments_may_be_changed_after_the_call(name, is_staged):
    row = OPERATIONS[name]

    def pulled_back(number, changes):
        """By one argument, so that the others reach the call as NumPy arrays."""
        arguments = sample(row)
        x = jnp.array(arguments[number])

        def function(x):
            result = row.ours(*arguments[:number], x, *arguments[number + 1 :])
            for each in arguments * changes:
                each[...] = 0
            return result

        result, pullback = jax.vjp(jax.jit(function) if is_staged else function, x)
        return result, *pullback(result)

    for number in (i for i, x in enumerate(sample(row)) if x.dtype.kind != "i"):
        for pair in zip(pulled_back(number, True), pulled_back(number, False), strict=True):
            assert_bits(*pair)


@every_operation
def test_a_sparse_array_is_refused_as_any_argument(name):
    row = OPERATIONS[name]
    arguments = sample(row)
    matrix = sparse.BCOO((np.ones(1), np.zeros((1, 2), int)), shape=(200, 200))
    for number in range(len(arguments)):
        with pytest.raises((TypeError, IndexError), match="BCOO"):
            row.ours(*arguments[:number], matrix, *arguments[number + 1 :])


class Column:
    """Offers NumPy its values, as the types of pandas, xarray and h5py do."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


DISGUISES = {
    "the other byte order": swapped,
    "a column": lambda x: Column(swapped(x)),
    "a list of arrays": lambda x: list(swapped(x)) if x.ndim else swapped(x),
    "nested lists": np.ndarray.tolist,
    "a buffer": memoryview,
    "Fortran's order": lambda x: np.array(x, order="F"),
    "nothing masked": lambda x: np.ma.masked_array(x, False),
}


@every_operation
@pytest.mark.parametrize("disguise", DISGUISES)
def test_arrays_as_users_hold_them(name, disguise, either_precision):
    """JAX looks closely only at a first call's arguments, so these come after two plain calls."""
    row = OPERATIONS[name]
    arguments = sample(row)
    _, expected = row.ours(*arguments), row.ours(*arguments)
    is_numpy = isinstance(DISGUISES[disguise](np.ones(1)), np.ndarray)
    for number, x in enumerate(arguments):
        if is_numpy or number not in READ_BY_ROW.get(name, ()):
            disguised = [*arguments[:number], DISGUISES[disguise](x), *arguments[number + 1 :]]
            assert_bits(row.ours(*disguised), expected)


@every_operation
def test_a_masked_element_is_refused(name):
    row = OPERATIONS[name]
    arguments = sample(row)
    for number, x in enumerate(arguments):
        with pytest.raises(TypeError, match="masked"):
            row.ours(*arguments[:number], np.ma.masked_array(x, True), *arguments[number + 1 :])


def made_with_x64(x):
    with jax.enable_x64(True):
        return jnp.asarray(x)


@every_operation
@pytest.mark.parametrize("disguise", [np.asarray, made_with_x64, *DISGUISES.values()])
def test_an_integer_that_would_wrap_is_refused(name, disguise):
    row = OPERATIONS[name]
    arguments = sample(row)
    huge = np.full(arguments[0].shape, 3 * 10**9)
    has_shape = hasattr(disguise(huge), "dtype")
    arguments[0] = disguise(huge) if has_shape or 0 not in READ_BY_ROW.get(name, ()) else huge
    with jax.enable_x64(False), pytest.raises(ValueError, match=r"3000000000.*x64"):
        row.ours(*arguments)


@pytest.mark.parametrize("name", EXACT_ON_INTEGERS)
@pytest.mark.parametrize("dtype", INDEX_DTYPES)
def test_values_at_the_ends_of_an_integer_range(name, dtype):
    row, limits = OPERATIONS[name], np.iinfo(dtype)
    ends = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
    random = np.random.default_rng(0)
    arguments = [x if x.dtype.kind == "i" else random.choice(ends, x.shape) for x in sample(row)]
    with jax.enable_x64(limits.bits == 64):
        assert_bits(row.ours(*arguments), jax.jit(row.plain)(*arguments))


@pytest.mark.parametrize(
    "name", [name for name, row in OPERATIONS.items() if Indices in map(type, row.arguments(1, 1))]
)
@pytest.mark.parametrize("dtype", INDEX_DTYPES)
def test_an_index_means_the_same_in_every_dtype_that_holds_it(name, dtype):
    row, limits = OPERATIONS[name], np.iinfo(dtype)
    arguments = sample(row, table=min(limits.max + 1, 300), count=300)
    narrow = [x.astype(dtype) if x.dtype.kind == "i" else x for x in arguments]
    fitted = [x.astype(np.int32) if x.dtype.kind in "iu" else x for x in narrow]
    assert_bits(jax.jit(row.ours)(*narrow), jax.jit(row.ours)(*fitted))


def subsets(row):
    """Each choice of `in_axes`."""
    count = len(row.arguments(1, 1))
    return [axes for axes in itertools.product([0, None], repeat=count) if 0 in axes]


@every_operation
@pytest.mark.parametrize(("table", "count"), [(8, 24), (40, 8)], ids=["small table", "large table"])
def test_vmap_gives_the_bits_of_stacked_calls(name, table, count):
    row = OPERATIONS[name]
    samples = [sample(row, table=table, count=count, seed=seed) for seed in range(2)]
    stacked, one = (
        [np.stack(each) for each in zip(*samples, strict=True)],
        jax.jit(with_gradient(row.ours)),
    )

    def mapped(axes, arrays):
        return [x if axis == 0 else x[0] for x, axis in zip(arrays, axes, strict=True)]

    @jax.jit
    def every_way(*arrays):
        return [
            with_gradient(jax.vmap(row.ours, axes))(*mapped(axes, arrays)) for axes in subsets(row)
        ]

    @jax.jit
    def by_jax(*arrays):
        return [
            with_gradient(jax.vmap(row.plain, axes))(*mapped(axes, arrays)) for axes in subsets(row)
        ]

    found = every_way(*stacked)
    assert_close(found, by_jax(*stacked), 1e-9)
    for axes, (result, _) in zip(subsets(row), found, strict=True):
        second = [x[int(axis == 0)] for x, axis in zip(stacked, axes, strict=True)]
        assert_bits(result[1], one(*second)[0])


@pytest.mark.parametrize(
    ("name", "form"),
    [each for each in FORMS if OPERATIONS[each[0]].reads_little or each[0] == "matrix @ x"],
)
def test_vmap_does_not_copy_a_large_table(name, form):
    with OPERATIONS[name].form(form, "anyone") as function:  # XLA keeps so few indices.
        # JAX's gradient of a BCOO product broadcasts the table.
        assert_no_copy(OPERATIONS[name], function, (name, form) != ("matrix @ x", "enabled"))


def assert_no_copy(row, function, has_gradient, batch=32, table=20000):
    arguments = row.arguments(table, 8)
    for axes in subsets(row):
        shapes = [
            jax.ShapeDtypeStruct((batch,) * (axis == 0) + each.shape, dtype_of(each, "float32"))
            for each, axis in zip(arguments, axes, strict=True)
        ]
        is_shared = all(
            table not in x.shape or axis is None for x, axis in zip(shapes, axes, strict=True)
        )
        # The gradient of a mapped table is as large as that.
        programs = [lambda f: f, *[with_gradient] * (is_shared and has_gradient)]

        def temporaries(f, shapes=shapes):
            return jax.jit(f).lower(*shapes).compile().memory_analysis().temp_size_in_bytes

        for program in programs:
            assert temporaries(program(jax.vmap(function, axes))) < 4 * batch * table, axes


@both_forms
def test_an_export_with_symbolic_sizes_can_be_stored(name, form):
    row = OPERATIONS[name]
    if (name, form) == ("matrix @ x", "enabled"):
        sizes = 8, 72  # A BCOO has no symbolic size.
    else:
        sizes = jax.export.symbolic_shape("n + 4, m + 4")
    dtype = widest_dtype(row)
    shapes = [
        jax.ShapeDtypeStruct(each.shape, dtype_of(each, dtype)) for each in row.arguments(*sizes)
    ]
    checks = jaxext.export_checks() if form == "ours" else []
    with row.form(form) as function:
        program = jax.jit(with_gradient(function))
        stored = jax.export.export(program, disabled_checks=checks)(*shapes).serialize()
        assert_close(jax.export.deserialize(stored).call(*sample(row)), program(*sample(row)))


@both_forms
def test_strict_promotion_changes_nothing(name, form):
    row = OPERATIONS[name]
    arguments = sample(row, "complex64" if row.takes_complex else "float32")
    with row.form(form) as function:
        expected = jax.jit(with_second_derivative(function)).lower(*arguments).out_info
        with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
            assert jax.jit(with_second_derivative(function)).lower(*arguments).out_info == expected
