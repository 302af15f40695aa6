"""Programs that index, drawn from a seed, for random_programs.py."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import sparse
from jax.scipy.ndimage import map_coordinates

MOST_ELEMENTS = 2e6
DEVICES = 2

# Indices into an array of shape (outer, n, inner).
FORMS: dict[str, Callable[[jax.Array, tuple[int, ...]], tuple[jax.Array | slice, ...]]] = {
    "x[:, i]": lambda i, shape: (slice(None), i),
    "x[j, i]": lambda i, shape: (i % shape[0], i),
    "x[j, i, k]": lambda i, shape: (i % shape[0], i, i % shape[2]),
    "x[:, i, :half]": lambda i, shape: (slice(None), i, slice((shape[2] + 1) // 2)),
}
# How the program makes that array, its table, from its argument.
TABLES: dict[str, Callable[[jax.Array], jax.Array]] = {
    "argument": lambda x: x,
    "computed": lambda x: 1 - x,
    "transposed": lambda x: x.T,
}
UPDATES = ("alone", "loop", "vmap", "shard_map", "gradient", "running total", "windows")
# Gradients of loops that read a large array several times a step.
CHAINS = ("chained lookups", "map_coordinates")
# Sparse matrices of `m` entries times the table. They have `outer` rows, and a batch of `copies`.
PRODUCTS = ("product by hand", "BCOO", "BCSR")
# What becomes of gathered values `v`, given more of that shape and a way to scatter them.
READS: dict[str, Callable[..., jax.Array]] = {
    "read": lambda v, u, scatter: v,
    "read and scale": lambda v, u, scatter: v * u,
    "read and sum": lambda v, u, scatter: (v * u).sum(-1),
    "read, scale and scatter": lambda v, u, scatter: scatter(v * u),
}
SURROUNDINGS = (*UPDATES, *CHAINS, *PRODUCTS, *READS)


class Draw(NamedTuple):
    seed: int
    form: str
    method: str
    dtype: str
    table: str
    shape: tuple[int, int, int]
    m: int
    around: str
    copies: int  # The steps of a loop, the size of a batch, or the length of a window.


def draw(seed: int, surroundings: list[str]) -> Draw:
    """`n` and `m` are independent, so a table is often far larger than what is read of it."""
    random = np.random.default_rng(seed)
    method = str(random.choice(["add", "add", "add", "set", "max"]))
    dtype = str(random.choice(["float32", "float32", "complex128", "bfloat16", "int32"]))
    form, around = str(random.choice(list(FORMS))), str(random.choice(surroundings))
    table = str(random.choice(["argument", *TABLES]))
    if around not in ("alone", "loop", "vmap", "shard_map"):
        method, dtype = "add", dtype.replace("int", "float")
    if around in CHAINS:
        dtype = dtype.replace("bfloat16", "float32")  # Their sums of sums would be rounded.
    if around in ("windows", "map_coordinates", *PRODUCTS):
        form = "x[:, i]"
    while True:
        outer, inner = (
            int(2 ** random.uniform(0, 8)) if random.random() < 0.5 else 1 for _ in "oi"
        )
        n, m = (int(2 ** random.uniform(0, 20)) for _ in "nm")
        copies = DEVICES if around == "shard_map" else 1
        if around in ("loop", "vmap", "running total", "windows", *CHAINS):
            copies = int(2 ** random.uniform(1, 10))
        if around in PRODUCTS:
            outer, copies = int(2 ** random.uniform(0, 16)), int(2 ** random.uniform(0, 5))
            size: float = inner * max(n, copies * (m + outer))
        else:
            n += copies * (around == "windows")
            work = copies * (m + n / (1 if around in ("vmap", "shard_map") else 16))
            size = outer * inner * max(work * (8 if around in CHAINS else 1), n)
        if size <= MOST_ELEMENTS:
            return Draw(seed, form, method, dtype, table, (outer, n, inner), m, around, copies)


def arguments_of(case: Draw) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values are zeros and ones, with sums that are exact in any order."""
    random, dtype = np.random.default_rng(case.seed), jnp.dtype(case.dtype)
    x = random.random(case.shape[case.around in PRODUCTS :]) < 0.5
    i = random.integers(case.shape[1], size=(case.copies, case.m), dtype=np.int32)
    shape = (case.m,) if case.around in PRODUCTS else x[FORMS[case.form](i[0], case.shape)].shape
    share_of_ones = min(0.5, 100 / i.size) if dtype.itemsize < 4 else 0.5
    u = random.random((case.copies, *shape)) < share_of_ones
    x = x.T if case.table == "transposed" else x
    return x.astype(dtype, order="C"), i, u.astype(dtype)


def program(case: Draw, x: jax.Array, i: jax.Array, u: jax.Array) -> jax.Array:
    def index(i: jax.Array) -> tuple[jax.Array | slice, ...]:
        return FORMS[case.form](i, case.shape)

    def update(x: jax.Array, i: jax.Array, u: jax.Array) -> jax.Array:
        return getattr(x.at[index(i)], case.method)(u)

    x = TABLES[case.table](x)
    match case.around:
        case "alone":
            return update(x, i[0], u[0])
        case "vmap":
            return jax.vmap(update, (None, 0, 0))(x, i, u)
        case "shard_map":
            mesh = jax.sharding.Mesh(jax.devices()[:DEVICES], ("d",))
            specs = {"in_specs": (jax.P(), jax.P("d"), jax.P("d")), "out_specs": jax.P("d")}
            return jax.shard_map(lambda x, i, u: update(x, i[0], u[0]), mesh=mesh, **specs)(x, i, u)
        case "gradient":
            return jax.vjp(lambda x: x[index(i[0])], x)[1](u[0])[0]
        case "loop":
            return lax.scan(lambda x, each: (update(x, *each), None), x, (i, u))[0]
        case "windows":
            numbers = lax.ScatterDimensionNumbers((0, 1, 3), (), (1,))
            return lax.scatter_add(x, i[0, :, None], u.swapaxes(0, 1), numbers, mode="clip")
        case "running total":
            zeros = jnp.zeros_like
            return lax.scan(lambda x, each: (x + update(zeros(x), *each), None), x, (i, u))[0]
        case "chained lookups" | "map_coordinates":
            return jax.vjp(lambda x: lax.map(lambda i: _read_around(case, x, i), i), x)[1](u)[0]
        case "product by hand" | "BCOO" | "BCSR":
            return _product(case, x, i, u)
    return READS[case.around](
        x[index(i[0])], u[0], lambda v: update(jnp.zeros_like(x), i[0, ::-1], v)
    )


def _read_around(case: Draw, x: jax.Array, i: jax.Array) -> jax.Array:
    if case.around == "chained lookups":
        return sum(x[FORMS[case.form]((i + k) % case.shape[1], case.shape)] for k in range(3))
    outer, _, inner = jnp.indices((len(x), 1, x.shape[2]), np.int32, sparse=True)
    return map_coordinates(x, jnp.broadcast_arrays(outer, i[:, None] + 0.5, inner), 1, "wrap")


def _product(case: Draw, x: jax.Array, cols: jax.Array, weights: jax.Array) -> jax.Array:
    height, shape = case.shape[0], (case.copies, *case.shape[:2])
    rows = cols[:, ::-1] % height
    if case.around == "product by hand":
        return jax.ops.segment_sum(weights[0, :, None] * x[cols[0]], rows[0], height)
    if case.around == "BCOO":
        return sparse.BCOO((weights, jnp.stack([rows, cols], -1)), shape=shape) @ x
    starts = np.linspace(0, case.m, height + 1).astype(np.int32)
    starts = lax.optimization_barrier(np.tile(starts, (case.copies, 1)))  # As if an argument.
    return sparse.BCSR((weights, cols, starts), shape=shape) @ x
