"""`enable()` recognises patterns. What almost is one must still mean what it means in JAX.

Each program is a pattern with some of its choices changed. Values are small whole numbers, so
every order of a sum gives the same result.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import EMULATED, values

import jaxext

N, M = 6, 100


class Choices:
    """Gives the first option, which is the pattern's, but for the choices that it changes."""

    def __init__(self, changes):
        self.changes, self.counts = changes, []

    def __call__(self, *options):
        self.counts.append(len(options))
        return options[self.changes.get(len(self.counts) - 1, 0)]


def as_complex(real):
    return lax.complex(real, jnp.zeros_like(real))


def number(choose, value, dtype, like):
    """A constant, which a conversion on its way may change."""
    start = choose(value, value + 0.5, value + 256, value + 2**-20)
    steps = choose([], ["int32"], ["int32", "uint8"], ["bool"], ["bfloat16"])
    x = lax.full(like.shape, start, "float32")
    for step in [*steps, dtype]:
        x = lax.convert_element_type(x, step)
    return x


def real_weights(choose, x, w, z, i, j):
    g = x[i]

    def part(own, other):
        term = choose(own, other, -own, own + other)
        return choose(
            lambda: w * term,
            lambda: term * w,
            lambda: (z * as_complex(term)).real,
            lambda: (as_complex(term) * z).imag,
            lambda: (as_complex(w) * g).real,
            lambda: w[::-1] * term,
            lambda: w.astype("bool").astype(w.dtype) * term,
            lambda: w * (w * term),
            lambda: w[i] * term,
        )()

    real, imag = part(g.real, g.imag), part(g.imag, g.real)
    zero = number(choose, 0, w.dtype, w)
    join = choose(lax.complex, lambda a, b: lax.complex(a, zero) + lax.complex(zero, b))
    return jax.ops.segment_sum(join(real, imag), j, N)


def constant_weights(choose, x, w, z, i, j):
    g, first, second = x[i], *(number(choose, 2.5, w.dtype, w) for _ in range(2))
    return jax.ops.segment_sum(lax.complex(first * g.real, second * g.imag), j, N)


def spread_weights(choose, x, w, z, i, j):
    g = jnp.outer(x, jnp.arange(M))[i]
    w = choose(w, z, w.astype("uint8"), z.real.astype(z.dtype), (w / 3).astype("bfloat16") * 3 // 1)
    terms = choose(
        lambda: w[:, None] * g,
        lambda: w[None] * g,
        lambda: w[:, None] * g.T,
        lambda: w[:, None] * g.conj(),
        lambda: w[:, None] * g.real.astype(g.dtype),
        lambda: jnp.einsum("e,ed->ed", w, g),
        lambda: jnp.einsum("d,ed->ed", w, g),
        lambda: jnp.einsum("e,ed->de", w, g),
        lambda: jnp.outer(w, w + 1).T * g,
        lambda: g * g,
    )()
    return number(choose, 0, g.dtype, g[:N]).at[j].add(terms)


def wrapped_indices(choose, x, w, z, i, j):
    test = choose(lax.lt, lax.le, lax.gt)(choose(j, i), number(choose, 0, j.dtype, j))
    moved = choose(lax.add, lax.sub)(choose(j, i), number(choose, N, j.dtype, j))
    rows = lax.select(test, *choose((moved, j), (j, moved), (moved, i)))
    rows = choose(rows, rows.reshape(10, 10).T.ravel(), rows[::-1])
    return x.at[rows].add(z, wrap_negative_indices=False)


def constant_starts(choose, x, w, z, i, j):
    cols = number(choose, choose(0, 1, -1, -256), j.dtype, j)
    rows = jnp.stack([lax.select(j < 0, j + N, j), cols], 1)
    numbers = lax.ScatterDimensionNumbers((), (0, 1), (0, 1))
    return lax.scatter_add(jnp.outer(x, x), rows, z, numbers, mode="drop")


def running_total(choose, x, w, z, i, j):
    total = jnp.tile(x, 500)
    start = number(choose, 0, x.dtype, total)
    sums = choose(start.at[j].add, start.at[j].subtract, start.at[j].max)(z)
    return choose(lax.add, lax.sub)(*choose((total, sums), (sums, total), (sums, sums)))


def columns_of_pairs(choose, x, w, z, i, j):
    pairs = choose(jnp.stack([j, i], 1), jnp.stack([j, i]).reshape(M, 2), jnp.stack([i, j, i], 1))
    rows, cols = pairs[:, choose(0, 1)], choose(pairs, pairs[::-1])[:, choose(1, 0)]
    return jax.ops.segment_sum(w * x[cols], rows, N)


# Each with what its program holds if, and only if, it was recognised.
PATTERNS = {
    real_weights: "sparse_matmul",
    constant_weights: "sparse_matmul",
    spread_weights: "sparse_matmul",
    wrapped_indices: "wrap_negative = true",
    constant_starts: "indexed = 1 ",
    running_total: "add_sums",
    columns_of_pairs: "rows_column = 0",
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_is_recognised_and_its_near_misses_keep_their_meaning(pattern):
    if (EMULATED or jax.default_backend() != "cpu") and PATTERNS[pattern] != "sparse_matmul":
        pytest.skip("a pattern of the CPU's calls")
    random = np.random.default_rng(0)
    arrays = [
        values(random, *each) for each in [((N,), "complex64"), ((M,), "f"), ((M,), "complex64")]
    ]
    arrays += [*random.integers(-N, N, (2, M), np.int32)]
    counted = Choices({})
    jax.eval_shape(lambda *arrays: pattern(counted, *arrays), *arrays)
    counts = counted.counts
    # Every change alone; neighbours changed alike, as both parts of a product are; and a sample.
    variants = [{}, *({k: option} for k, count in enumerate(counts) for option in range(1, count))]
    variants += [
        {k: option, k + 2: option}
        for k, (count, next_alike) in enumerate(zip(counts, counts[2:], strict=False))
        for option in range(1, count * (count == next_alike))
    ]
    variants += [
        {k: random.integers(count) for k, count in enumerate(counts) if random.random() < 0.5}
        for _ in range(25)
    ]

    def compiled_each():
        for changes in variants:
            program = jax.jit(lambda *a, c=changes: pattern(Choices(c), *a)).lower(*arrays)
            yield program.as_text(), program.compile()(*arrays)

    expected = [result for _, result in compiled_each()]
    with jaxext.enabled():
        texts, found = zip(*compiled_each(), strict=True)
    for changes, result, wanted in zip(variants, found, expected, strict=True):
        np.testing.assert_allclose(result, wanted, 1e-5, 1e-3, err_msg=str(changes))
    recognised = [PATTERNS[pattern] in text for text in texts]
    assert recognised[0] and not all(recognised)
