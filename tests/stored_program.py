"""The programs in data/, which every later release must be able to run.

When a custom call gets a new version, store one more: stored_program.py FUNCTION FILE [PLATFORM].
"""

import functools
import sys
from pathlib import Path

import jax
import numpy as np
from jax.experimental import sparse

import jaxext

TABLE = np.arange(200) * 7 % 11 - 2


def program(x, indices, at=jaxext.at):
    """Uses every attribute, operation and optional argument of the custom calls."""
    taken, pullback = jax.vjp(lambda x: at(x)[:, indices].get(mode="fill", fill_value=2 - 1j), x)
    return (
        taken,
        pullback(taken)[0],
        at(x)[:, TABLE].add(taken, mode="clip"),
        at(x)[:, indices[:5]].set(taken[:, 5:10]),
        at(x.real)[:, np.sort(TABLE)].max(taken.imag, indices_are_sorted=True),
        at(x.real)[:, np.arange(3)].min(0.0, unique_indices=True, wrap_negative_indices=False),
        at(x.reshape(-1, 2, 4))[:, indices % 2, indices].add(taken),
        jax.vmap(lambda row, i: at(row)[i].get())(x, jax.numpy.argsort(x.real)),
    )


def running_total(total, indices):
    """Under `enable()`, this has used the calls `first_positions`, `merge` and `add_sums`."""
    return total + jax.ops.segment_sum(indices.astype(total.dtype), indices, len(total))


def slices(x, indices):
    """Under `enable()` on a CPU, this uses every attribute and argument of `scatter_slices`."""
    terms = indices.astype(x.dtype)
    return (
        x.at[indices, indices[::-1]].add(terms),
        jax.numpy.zeros_like(x).at[indices, :2].add(terms[:, None], mode="clip"),
        x.at[indices, 1:3].multiply(-1, wrap_negative_indices=False),
    )


def products(x, indices, matmul=jaxext.sparse_matmul):
    """Uses every attribute and optional argument of the products' calls, under `enable()`."""
    w, cols = indices.astype(np.float32), np.arange(200) % 9 - 1
    y, pullback = jax.vjp(lambda w, x: matmul(w, indices, cols, x, 5), w, x)
    matrix = jaxext.sparse_matrix((w, (TABLE, cols)), (5, 8), padded=True)
    pairs = jax.numpy.stack([indices % 5, indices], 1)
    return (
        y,
        *pullback(y),
        matmul(None, jax.numpy.sort(indices), cols, x, 5, indices_are_sorted=True),
        matrix.T @ (matrix @ x),
        sparse.BCOO((w, pairs), shape=(5, 8)) @ x,
        jax.numpy.zeros_like(x).at[indices].add(x[indices]),
    )


def windows(x, indices):
    """Uses every attribute and optional argument of the calls for windows."""
    starts = indices.reshape(-1, 2)
    weights = [
        jax.numpy.ones((100, 1), np.float32) * np.arange(n, dtype=np.float32) for n in (2, 3)
    ]
    blocks = jaxext.patches(x, starts, (2, 3), fill_value=2 - 1j)
    y, pullback = jax.vjp(lambda x, w: jaxext.interpolate(x, starts, w, mode="wrap"), x, weights)
    return (
        jaxext.add_patches(x, starts, blocks, mode="clip"),
        y,
        *jax.tree.leaves(pullback(y)),
        jax.vmap(lambda row, i: jaxext.window(row, i, 3))(x, indices[:8]),
        jaxext.at(x[None].real)[:, indices, 1:5].max(1),
    )


def splines(x, indices):
    """Uses what version 2 of the calls for windows added, bar parts, and `spline_filter`."""
    starts, modes = indices.reshape(-1, 2), ("mirror", "fill")
    planned = jaxext.plan_points(starts, x.shape, 2, mode=modes)
    read = functools.partial(jaxext.map_coordinates, order=3, mode=("reflect", "constant"), cval=1j)
    y, pullback = jax.vjp(read, x, starts.T.astype(np.float32) / 3)
    weighed = jaxext.interpolate(x, planned, [np.float32([1, 2])] * 2, mode=modes, fill_value=3)
    return y, *pullback(y), weighed


def reductions(x, indices, library=jaxext, at=jaxext.at):
    """Uses the call `reduce`, and multiplication."""
    return (
        library.max(x.real, 0),
        library.min(x.imag, (0, 1)),
        library.trace(x),
        at(x)[indices[:9]].multiply(x[0]),
        at(x)[indices[:9], 1:5].multiply(1j),
    )


def operators(x, indices, library=jaxext):
    """Uses what version 2 of the product's call added, and the call `bilinear_forms`."""
    dense = TABLE[:128].reshape(2, 8, 8).astype(np.float32)
    a, terms = library.sparse_matrix(dense[0]), library.sparse_terms([dense[0], 1j * dense[1]])
    c = indices[:2].astype(x.dtype)
    y, pullback = jax.vjp(lambda c, x: terms(c) @ x, c, x)
    return y, *pullback(y), a.multiply_add(x, y, 1j, 2.0), x.T @ a


def export_enabled(function, platforms, *arguments):
    checks = jaxext.export_checks()
    exporter = jax.export.export(jax.jit(function), platforms=platforms, disabled_checks=checks)
    with jaxext.enabled():
        return exporter(*arguments, np.zeros(200, np.int32)).serialize()


def export(platforms):
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 8"), np.complex64)
    exporter = jax.export.export(
        jax.jit(program), platforms=platforms, disabled_checks=jaxext.export_checks()
    )
    return exporter(x, jax.ShapeDtypeStruct((200,), np.int32)).serialize()


if __name__ == "__main__":
    jax.config.update("jax_traceback_in_locations_limit", 0)  # Keeps file names out of them.
    name, path, platforms = *sys.argv[1:3], sys.argv[3:] or ("cpu", "cuda")
    shapes = {
        "products": (8, 2),
        "windows": (8, 6),
        "reductions": (8, 6),
        "operators": (8, 2),
        "splines": (8, 6),
        "slices": (8, 6),
    }
    x = np.zeros(shapes[name], np.complex64) if name in shapes else np.zeros(20000, np.float32)
    stored = (
        export(platforms) if name == "program" else export_enabled(globals()[name], platforms, x)
    )
    Path(path).write_bytes(stored)
