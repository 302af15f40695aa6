"""Times each rule of `enable()` that is there for speed, against the same program without it."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import sparse
from race import HEADER, compiled, report, scaled

import jaxext
from jaxext._rewrite import few_bins, products, small_scatters, sparse_arrays, table
from jaxext._translate.equation import Equation

random = np.random.default_rng(0)
STEPS, BINS = scaled(500), scaled(10**6, 10**5)


def indices(n: int, *shape: int) -> np.ndarray:
    return random.integers(n, size=shape, dtype=np.int32)


def values(*shape: int) -> np.ndarray:
    return random.random(shape, np.float32)


def looped(step: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    return lambda x, *rows: lax.scan(lambda x, row: (step(x, *row), None), x, rows)[0]


def without(part: object) -> Any:
    """Leaves out the rule that has this part, or that has it as its name."""
    kept = [rule for rule in table.rules() if part not in rule]
    assert len(kept) == len(table.rules()) - 1
    return mock.patch.object(table, "rules", lambda: kept)


def compare(name: str, removal: Any, function: Callable[..., Any], *arguments: Any) -> None:
    calls, texts = {}, set()
    for label, patch in [("jaxext", mock.MagicMock()), ("without", removal)]:
        with patch, jaxext.enabled():
            texts.add(jax.jit(function).lower(*arguments).as_text())
            calls[label] = compiled(function, *arguments)
    assert len(texts) == 2, f"{name} did not apply"
    report(name, calls)


def summed(i: jax.Array, u: jax.Array, like: jax.Array) -> jax.Array:
    return jax.ops.segment_sum(u, i, len(like))


print(HEADER)
few, some = (
    (indices(BINS, STEPS, 4), values(STEPS, 4)),
    (indices(BINS, STEPS, 100), values(STEPS, 100)),
)
compare(
    "gathered by XLA",
    without("gathered by XLA"),
    looped(lambda x, i: x + 1e-4 * x[i].sum()),
    values(8),
    few[0] % 8,
)
compare(
    "left to XLA",
    without(small_scatters.lower),
    looped(lambda x, i, u: x.at[i].add(u)),
    values(BINS),
    *few,
)
compare(
    "summed by XLA",
    without(few_bins.match_few_terms),
    looped(lambda x, i, u: x + summed(i, u, x)),
    values(BINS),
    *few,
)
compare(
    "added in place",
    without(few_bins.add_sums),
    looped(lambda x, i, u: x + summed(i, u, x)),
    values(BINS // 100),
    some[0] // 100,
    some[1],
)
compare(
    "merged",
    without(few_bins.merge_then_place),
    looped(lambda x, i, u: x + jax.jit(summed)(i, u, x)),
    values(BINS),
    *some,
)
for count in (100, 1000, 30000):
    compare(
        f"scatter_slices, {count} updates",
        mock.patch.object(Equation, "prefers_slices", lambda _: False),
        looped(lambda x, i, j, u: x.at[i, j].add(u)),
        values(100, 100),
        *indices(100, 2, scaled(100), count),
        values(scaled(100), count),
    )
edges, x = scaled(400_000, 2000), values(1000, 64)
weights, (rows, cols) = values(edges), indices(1000, 2, edges)
compare(
    "fused sum",
    without(products.lower),
    lambda w, i, j, x: summed(i, w[:, None] * x[j], x),
    weights,
    rows,
    cols,
    x,
)
matrix = sparse.BCOO((jnp.asarray(weights), jnp.stack([rows, cols], 1)), shape=(1000, 1000))
for name, dense in [("matrix", x), ("vector", x[:, 0])]:
    compare(
        f"sparse array, {name}", without(sparse_arrays.lower), lambda a, x: a @ x, matrix, dense
    )
compressed = sparse.BCSR.from_bcoo(matrix.sum_duplicates())
compare("sparse array, BCSR", without(sparse_arrays.lower), lambda a, x: a @ x, compressed, x[:, 0])
