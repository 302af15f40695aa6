"""Times jobs on `sparse_terms`, and other uses of a matrix."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import lax
from padded_rows import PaddedRows
from race import HEADER, Call, compiled, random, report, scaled

import jaxext
from jaxext._tools.workloads import matrices

jax.config.update("jax_enable_x64", True)
SITES = scaled(18)
OUR_MATRIX = "`SparseMatrix`"  # It is timed beside the peers, but is none.


def unit_vector(n: int) -> np.ndarray:
    x = random.normal(size=2 * n).view(complex)
    return x / np.linalg.norm(x)


def ring(sites: int, is_disordered: bool) -> Any:
    """With disorder, no value on the diagonal repeats."""
    h = matrices.spin_ring(sites, 0.3)
    return h + scipy.sparse.diags(random.uniform(-1, 1, 2**sites)) if is_disordered else h


def moments(is_disordered: bool = False, count: int = 50) -> dict[str, Call]:
    """The Chebyshev recurrence of the kernel polynomial method."""
    csr = ring(SITES, is_disordered)
    start = unit_vector(csr.shape[0])

    def recur(h: Any, start: jax.Array) -> jax.Array:
        def step(last_two: Any, _: None) -> tuple[Any, jax.Array]:
            new = h.multiply_add(last_two[1], last_two[0], 0.2, -1.0)
            return (last_two[1], new), jnp.vdot(start, new)

        return lax.scan(step, (start, h.multiply_add(start, start, 0.1, 0.0)), length=count)[1]

    def with_scipy() -> np.ndarray:
        older, newer, found = start, 0.1 * (csr @ start), []
        for _ in range(count):
            older, newer = newer, 0.2 * (csr @ newer) - older
            found.append(np.vdot(start, newer))
        return np.array(found)

    return {
        "jaxext": compiled(recur, jaxext.sparse_terms([csr])([1.0]), start),
        OUR_MATRIX: compiled(recur, jaxext.sparse_matrix(csr), start),
        "padded rows": compiled(recur, PaddedRows.of(csr), start),
        "SciPy": with_scipy,
    }


def control_terms(sites: int, is_disordered: bool) -> list[Any]:
    h, states = ring(sites, is_disordered), np.arange(2**sites)
    diagonal = scipy.sparse.diags(h.diagonal().real, format="csr")
    flipped = (states[:, None] ^ 1 << np.arange(sites)).ravel()
    field = scipy.sparse.csr_matrix((np.full(flipped.size, 0.5), (states.repeat(sites), flipped)))
    return [h - diagonal, diagonal, field]


def control(
    is_disordered: bool = False, sites: int = scaled(16), steps: int = 6
) -> dict[str, Call]:
    """The gradient, by three pulses, of a state's overlap with itself after time evolution."""
    terms, start = control_terms(sites, is_disordered), unit_vector(2**sites)

    def gradient(times: Callable[..., jax.Array], pulses: jax.Array, h: Any) -> jax.Array:
        def step(state: jax.Array, c: jax.Array) -> tuple[jax.Array, None]:
            def one_order(sums: Any, order: jax.Array) -> tuple[Any, None]:
                term = -0.02j / order * times(h, c, sums[1])
                return (sums[0] + term, term), None

            return lax.scan(one_order, (state, state), jnp.arange(1.0, 5))[0][0], None

        return jax.grad(lambda p: abs(jnp.vdot(start, lax.scan(step, start, p)[0])) ** 2)(pulses)

    def one_by_one(h: Any, c: jax.Array, x: jax.Array) -> Any:
        return sum(c[k] * (term @ x) for k, term in enumerate(h))

    pulses = np.linspace(0.5, 1.5, 3 * steps).reshape(steps, 3)
    return {
        name: compiled(partial(gradient, times), pulses, h)
        for name, times, h in [
            ("jaxext", lambda h, c, x: h(c) @ x, jaxext.sparse_terms(terms)),
            (OUR_MATRIX, one_by_one, list(map(jaxext.sparse_matrix, terms))),
            ("padded rows", one_by_one, list(map(PaddedRows.of, terms))),
        ]
    }


def related_work() -> Iterator[tuple[str, Call, str, Call]]:
    """Our call, and another that it should not take much longer than."""
    csr, terms = ring(SITES, True), jaxext.sparse_terms(control_terms(scaled(16), False))
    distinct = scipy.sparse.csr_array((random.normal(size=csr.nnz) + 1j, csr.indices, csr.indptr))
    band = scipy.sparse.diags([1j, 1j], [1, 7], csr.shape, "csr")
    a, b, same = map(jaxext.sparse_matrix, (csr, band, distinct))
    c, x = np.ones((8, 3)), np.stack([unit_vector(terms.shape[0]) for _ in range(8)])

    def step(terms: Any, c: jax.Array, x: jax.Array) -> jax.Array:
        return terms(c).multiply_add(x, x, 0.3j)

    def pullback(terms: Any, c: jax.Array, x: jax.Array) -> Any:
        return jax.vjp(lambda c, z: terms(c).multiply_add(z, x, 0.3j), c, x)[1](x)

    one, mapped = (terms, c[0], x[0]), jax.vmap(step, (None, 0, 0))
    eight = compiled(lambda t, c, x: list(map(partial(step, t), c, x)), terms, c, x)
    yield "the pullback by `c` and `x`", compiled(pullback, *one), "forward", compiled(step, *one)
    yield "`vmap` over 8 pairs", compiled(mapped, terms, c, x), "8 calls", eight
    matrix = partial(jaxext.sparse_matrix, distinct)
    yield "`sparse_matrix`", matrix, "SciPy's `tocsc`", distinct.tocsc
    yield "`sparse_terms`", lambda: jaxext.sparse_terms([distinct]), "`sparse_matrix`", matrix
    yield "`a + b`", lambda: a + b, "SciPy", lambda: csr + band
    yield "`a + b`, one pattern", lambda: a + same, "SciPy", lambda: csr + distinct
    yield "`diagonal()`", lambda: a.diagonal().block_until_ready(), "SciPy", csr.diagonal


if __name__ == "__main__":
    print(HEADER)
    for job in (moments, control):
        report(f"{job.__name__}, disordered", job(True), seconds=2)
    for name, ours, other, theirs in related_work():
        report(name, {"jaxext": ours}, {other: theirs})
