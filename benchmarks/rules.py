"""Times each rule of `enable()` that is there for speed, against the same program without it."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
from jax.experimental import sparse
from race import HEADER, compiled, floats, indices, looped, report, scaled

import jaxext
from jaxext._rewrite import few_bins, products, small_scatters, sparse_arrays, table
from jaxext._tools.workloads.products import by_hand
from jaxext._translate.equation import Equation

STEPS, BINS = scaled(500), scaled(10**6, 10**5)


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
few, some = ((indices(BINS, STEPS, m), floats(STEPS, m)) for m in (4, 100))
table_of_bins, running = floats(BINS), looped(lambda x, i, u: x + summed(i, u, x))
read = looped(lambda x, i: x + 1e-4 * x[i].sum())
compare("gathered by XLA", without("gathered by XLA"), read, floats(8), few[0] % 8)
added = looped(lambda x, i, u: x.at[i].add(u))
compare("left to XLA", without(small_scatters.lower), added, table_of_bins, *few)
compare("summed by XLA", without(few_bins.match_few_terms), running, table_of_bins, *few)
in_few_bins = floats(BINS // 100), some[0] // 100, some[1]
compare("added in place", without(few_bins.add_sums), running, *in_few_bins)
hidden = looped(lambda x, i, u: x + jax.jit(summed)(i, u, x))
compare("merged", without(few_bins.merge_then_place), hidden, table_of_bins, *some)
for count in (100, 1000, 30000):
    by_bins = mock.patch.object(Equation, "prefers_slices", lambda _: False)
    cells = floats(100, 100), *indices(100, 2, scaled(100), count), floats(scaled(100), count)
    added = looped(lambda x, i, j, u: x.at[i, j].add(u))
    compare(f"scatter_slices, {count} updates", by_bins, added, *cells)
edges, x = scaled(400_000, 2000), floats(1000, 64)
weights, (rows, cols) = floats(edges), indices(1000, 2, edges)
compare("fused sum", without(products.lower), partial(by_hand, n=1000), weights, rows, cols, x)
matrix = sparse.BCOO((jnp.asarray(weights), jnp.stack([rows, cols], 1)), shape=(1000, 1000))
compressed = sparse.BCSR.from_bcoo(matrix.sum_duplicates())
for a, b in [(matrix, x), (matrix, x[:, 0]), (compressed, x[:, 0])]:
    name = f"sparse array, {type(a).__name__} times {b.shape}"
    compare(name, without(sparse_arrays.lower), lambda a, b: a @ b, a, b)
