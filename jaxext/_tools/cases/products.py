"""Cases of sparse products. CUDA has a kernel for each dtype, weight and width of access."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._tools import reference
from jaxext._tools.cases.case import (
    Case,
    random_values,
    random_words,
)

_N, _M, _STORED, _MATRICES = 150, 5000, 3000, 3


def product(
    form: str, dtype: str, row: tuple[int, int], real_weights: bool = False, special: bool = False
) -> Case:
    """The form is "triplets", "sorted", "plan", "matrix", "transpose" or "dot"."""
    notes = ", real weights" * real_weights + ", special values" * special
    name = f"product of {form} {dtype}: rows of {row}{notes}"

    def inputs() -> tuple[np.ndarray, ...]:
        """One row has most of the entries, and both sides have padding."""
        words = random_words(f"{name} indices", 2 * _M).reshape(2, _M)
        rows, cols = (words % (_N + 2)).astype(np.int64 if special else np.int32) - 1
        rows[words[0] >> 32 & 15 > 1] = 7
        weights_dtype = np.finfo(dtype).dtype if real_weights else dtype
        weights = random_values(f"{name} weights", (_M, row[0]), weights_dtype)
        x = random_values(f"{name} x", (_N, *row), dtype, special)
        return weights, np.sort(rows) if form == "sorted" else rows, cols, x

    def compute(weights: jax.Array, rows: jax.Array, cols: jax.Array, x: jax.Array) -> jax.Array:
        if form == "dot":
            return jaxext.sampled_dot(x[::-1], rows, x, cols, keep=1)
        if form in ("matrix", "transpose"):
            matrix = jaxext.sparse_matrix((weights[:, 0], (rows, cols)), (_N, _N), padded=True)
            return (matrix if form == "matrix" else matrix.T) @ x[:, 0]
        rows = jaxext.plan(rows, _N) if form == "plan" else rows
        is_sorted = form == "sorted"
        return jaxext.sparse_matmul(weights, rows, cols, x, _N, indices_are_sorted=is_sorted)

    def expected(
        weights: np.ndarray, rows: np.ndarray, cols: np.ndarray, x: np.ndarray
    ) -> np.ndarray:
        if form == "dot":
            return reference.sampled_dot(x[::-1], rows, x, cols, keep=1)
        if form == "transpose":
            order = np.argsort(rows, kind="stable")
            weights, rows, cols = weights[order], cols[order], rows[order]
        return reference.sparse_matmul(weights, rows, cols, x, _N)

    return Case(name, inputs, compute, expected)


def operator(form: str, dtype: str, width: int, real_weights: bool = False) -> Case:
    """The form is "terms", "gradient", "multiply_add", "x @ a", "stack" or "single"."""
    name = f"{form} {dtype}: rows of {width}{', real' * real_weights}"

    def random(role: str, *shape: int) -> np.ndarray:
        is_real = real_weights and role in ("values", "factors")
        return random_values(f"{name} {role}", shape, np.finfo(dtype).dtype if is_real else dtype)

    def entries() -> tuple[np.ndarray, ...]:
        """Values, rows, columns and matrices, in the order of a `SparseTerms`. One row is long."""
        words = random_words(f"{name} indices", 4 * _STORED).reshape(4, _STORED).astype(np.uint32)
        codes, rows, cols, owners = words % np.array([[120], [2 * _N], [_N], [_MATRICES]])
        rows[rows >= _N] = 7
        values = random("values", 120)
        if form == "single":
            values = values.astype(f"{values.dtype.kind}{values.itemsize // 2}")
        order = np.lexsort((owners, cols, rows))
        if form in ("x @ a", "stack"):  # So few, that a GPU too does without transposes.
            order = order[::5]
        return values[codes[order]], rows[order], cols[order], owners[order]

    def inputs() -> tuple[np.ndarray, ...]:
        dense = (random(role, _N, width) for role in "xy")
        return random("factors", _MATRICES), *dense

    def compute(c: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        values, rows, cols, owners = entries()
        if form in ("terms", "gradient"):
            masks = (owners == k for k in range(_MATRICES))
            terms = jaxext.sparse_terms([(values[i], (rows[i], cols[i])) for i in masks], (_N, _N))
            if form == "terms":
                return terms(c).multiply_add(x, y, c[0], c[1])
            return jax.vjp(lambda c: terms(c) @ x, c)[1](y)[0]
        if form == "x @ a":
            return x.reshape(-1, _N) @ jaxext.sparse_matrix((values, (cols, rows)), (_N, _N))
        a = jaxext.sparse_matrix((values, (rows, cols)), (_N, _N))
        if form == "stack":
            return a @ jnp.stack([x, y])
        return a @ x if form == "single" else a.multiply_add(x, y, c[0], c[1].real)

    def expected(c: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        values, rows, cols, owners = given = entries()
        if form == "gradient":
            forms = reference.bilinear_forms(y, x, given, _MATRICES)
            return forms.real if real_weights else forms
        if form == "x @ a":
            return reference.sparse_matmul(values, rows, cols, x.reshape(-1, _N).T, _N).T
        if form == "stack":
            return np.stack([reference.sparse_matmul(values, rows, cols, z, _N) for z in (x, y)])
        weights = reference.times(values, c[owners]) if form == "terms" else values
        product = reference.sparse_matmul(weights, rows, cols, x, _N)
        if form == "single":
            return product
        return reference.multiply_add(product, y, c[0], c[1] if form == "terms" else c[1].real)

    return Case(name, inputs, compute, expected)


def digested() -> Iterator[Case]:
    for dtype in ("complex128", "complex64", "float64", "float32", "float16", "bfloat16"):
        yield product("triplets", dtype, (1, 1))
        yield product("sorted", dtype, (2, 16), special=True)
        yield product("dot", dtype, (2, 37 if dtype.endswith("6") else 8), special=True)
    yield product("plan", "complex64", (3, 1), real_weights=True)
    yield product("matrix", "complex128", (1, 1), real_weights=True)
    yield product("transpose", "float32", (1, 70))
    yield product("dot", "complex128", (1, 70))


def others() -> Iterator[Case]:
    for width, dtypes in [
        (2, "complex64 float32"),
        (3, "complex64 float64 float32 float16 bfloat16"),
        (4, "float32"),
        (8, "float16 bfloat16"),
    ]:
        yield from (product("triplets", dtype, (1, width)) for dtype in dtypes.split())
    for dtype in ("complex128", "complex64", "float64", "float32"):
        yield operator("gradient", dtype, 1 + 2 * dtype.startswith("float"))
        yield operator("multiply_add", dtype, 4)
        yield operator("x @ a", dtype, 19)
        yield from (operator("terms", dtype, width) for width in (1, 2, 3, 4, 8))
    yield operator("terms", "float32", 6)
    for dtype, widths in [("complex64", (2, 3, 4)), ("float32", (2, 3, 4, 6, 8))]:
        yield from (operator("stack", dtype, width) for width in widths)
    yield operator("gradient", "complex128", 2, real_weights=True)
    for dtype in ("complex128", "float64"):
        yield from (operator("single", dtype, width) for width in (1, 2, 3, 4))
