"""Whole jobs, for whole_jobs.py. Each gives a call for jaxext, and one for each peer."""

import contextlib
import itertools
import math
from functools import partial
from typing import Any

import complex_take
import cryo_em
import jax
import jax.numpy as jnp
import lanczos
import lindblad
import numpy as np
import ptychography
import scipy.linalg
from jax import lax
from jax.experimental import sparse
from jax.scipy.ndimage import map_coordinates
from jax.scipy.spatial.transform import Rotation
from padded_rows import PaddedRows
from race import Call, compiled, floats, random, scaled

import jaxext
from jaxext._tools.workloads import matrices

READERS: dict[str, Any] = {"jaxext": jaxext.map_coordinates, "JAX": map_coordinates}


def per_sample_gradients(samples: int = scaled(128), features: int = 8) -> dict[str, Call]:
    """Of a symmetric layer on a 6 x 6 lattice, as stochastic reconfiguration needs them."""
    symmetries = complex_take.lattice_symmetries(6)

    def by_take(take: Any, kernel: jax.Array, sigma: jax.Array) -> jax.Array:
        return take(kernel, symmetries, 1) @ sigma

    def by_moving_spins(kernel: jax.Array, sigma: jax.Array) -> jax.Array:
        """Permutations can act on the sample in place of the kernel, which leaves no scatter."""
        return kernel @ sigma[np.argsort(symmetries)].T

    def gradients(layer: Any, kernel: jax.Array, spins: jax.Array) -> jax.Array:
        slope = jax.grad(
            lambda k, sigma: jnp.log(jnp.cosh(layer(k, sigma))).sum(), holomorphic=True
        )
        return jax.vmap(slope, (None, 0))(kernel, spins)

    kernel = random.normal(0, 0.05, (features, 72)).view(complex)
    spins = random.choice([-1.0, 1.0], (samples, 36))
    layers: dict[str, Any] = {
        "jaxext": partial(by_take, jaxext.take),
        "JAX": partial(by_take, jnp.take),
        "no `take`": by_moving_spins,
    }
    return {name: compiled(partial(gradients, f), kernel, spins) for name, f in layers.items()}


def group_convolution() -> dict[str, Call]:
    given, step = complex_take.network(scaled(16, 4)), complex_take.training_step
    return {
        name: compiled(partial(step, take), *given) for name, take in complex_take.TAKES.items()
    }


def open_system() -> dict[str, Call]:
    """The peer keeps each operator as its diagonals, and applies them to the density matrix."""
    n = lindblad.N
    ours: Any = [*lindblad.HAMILTONIANS, sum(j.H @ j for j in lindblad.JUMPS), *lindblad.JUMPS]
    offsets = [np.unique(a.cols - a.rows).tolist() for a in ours]
    bands = [[a.diagonal(k) for k in own] for a, own in zip(ours, offsets, strict=True)]

    def by_diagonals(bands: Any, c: jax.Array, flat: jax.Array) -> jax.Array:
        def times(number: int, x: jax.Array, axis: int = 0) -> Any:
            """From the left, or for axis 1 by the adjoint from the right."""
            total = 0
            for k, band in zip(offsets[number], bands[number], strict=True):
                part = lax.slice_in_dim(x, max(k, 0), n + min(k, 0), axis=axis)
                ends = [(max(-k, 0), max(k, 0)) if a == axis else (0, 0) for a in (0, 1)]
                total += jnp.pad(part * (band.conj() if axis else band[:, None]), ends)
            return total

        rho = flat.reshape(n, n)
        half = -1j * (c[0] * times(0, rho) + c[1] * times(1, rho)) - c[2] / 2 * times(2, rho)
        jumps = sum(times(j, times(j, rho), 1) for j in range(3, len(bands)))
        return (half + half.conj().T + c[2] * jumps).ravel()

    slope, c = jax.grad(lindblad.survival), np.array([1.0, 0.7, 0.2])
    return {
        "jaxext": compiled(slope, c, lindblad.superoperator()),
        "shifted diagonals": compiled(partial(slope, times=by_diagonals), c, bands),
    }


def rotation(side: int = scaled(512)) -> dict[str, Call]:
    """As in an optical model: the gradient, by a wavefront and an angle, of its turned image."""

    def sharpness(read: Any, phase: jax.Array, angle: jax.Array) -> jax.Array:
        turned = jnp.exp(1j * angle) * (lax.complex(*jnp.indices((side, side), "f4") - side / 2))
        field = read(jnp.exp(1j * phase), jnp.stack([turned.real, turned.imag]) + side / 2, 1)
        return (abs(jnp.fft.fft2(field) / side**2) ** 4).sum()

    slopes = {name: jax.grad(partial(sharpness, read), (0, 1)) for name, read in READERS.items()}
    given = floats(side, side), np.float32(0.3)
    return {name: compiled(slope, *given) for name, slope in slopes.items()}


def ground_state() -> dict[str, Call]:
    flips, diagonal = lanczos.hamiltonian(scaled(20, 12))
    csr = flips + diagonal
    start = random.normal(size=csr.shape[0])

    def energy(h: Any, start: jax.Array) -> jax.Array:
        return lanczos.ground_state(h, start)[0]

    def step_by_step(h: Any, start: Any) -> Any:
        previous, v, alphas, betas = 0 * start, start / (start**2).sum() ** 0.5, [], [0.0]
        for _ in range(lanczos.STEPS):
            w = h @ v - betas[-1] * previous
            alphas.append(float((v * w).sum()))
            w -= alphas[-1] * v
            betas.append(float((w * w).sum()) ** 0.5)
            previous, v = v, w / betas[-1]
        return scipy.linalg.eigvalsh_tridiagonal(alphas, betas[1:-1])[0]

    calls: dict[str, Call] = {
        "jaxext": compiled(energy, jaxext.sparse_terms([csr])([1.0]), start),
        "padded rows": compiled(energy, PaddedRows.of(csr), start),
        "BCSR": compiled(energy, sparse.BCSR.from_scipy_sparse(csr), start),
        "SciPy": partial(step_by_step, csr, start),
    }
    with contextlib.suppress(ImportError):
        import torch

        indices = csr.indptr.astype(np.int32), csr.indices.astype(np.int32)
        matrix = torch.sparse_csr_tensor(*indices, csr.data, csr.shape)
        calls["PyTorch"] = partial(step_by_step, matrix, torch.from_numpy(start))
    return calls


def attention() -> dict[str, Call]:
    n, heads, width = matrices.NODES, 4, 16

    def with_jaxext(queries: Any, keys: Any, values: Any, rows: Any, cols: Any) -> jax.Array:
        shares = jaxext.segment_softmax(
            jaxext.sampled_dot(queries, rows, keys, cols, keep=1), rows, n
        )
        return jaxext.sparse_matmul(shares, rows, cols, values, n)

    def with_jax(queries: Any, keys: Any, values: Any, rows: Any, cols: Any) -> jax.Array:
        scores = (queries[rows] * keys[cols]).sum(-1)
        powers = jnp.exp(scores - jax.ops.segment_max(lax.stop_gradient(scores), rows, n)[rows])
        shares = powers / jax.ops.segment_sum(powers, rows, n)[rows]
        return jax.ops.segment_sum(shares[..., None] * values[cols], rows, n)

    def loss(attend: Any, weights: jax.Array, nodes: jax.Array, *edges: jax.Array) -> jax.Array:
        return (attend(*(nodes @ weights).reshape(3, n, heads, width), *edges) ** 2).mean()

    weights = random.normal(0, 0.1, (3, 64, heads * width)).astype("f4")
    arguments = (
        weights,
        random.normal(size=(n, 64)).astype("f4"),
        *matrices.edges(False, scaled(matrices.EDGES)),
    )
    return {
        name: compiled(jax.value_and_grad(partial(loss, attend)), *arguments)
        for name, attend in {"jaxext": with_jaxext, "JAX": with_jax}.items()
    }


def refinement() -> dict[str, Call]:
    """As examples/cryo_em.py does it, for one round. More would magnify the roundings."""
    cryo_em.ROUNDS, cryo_em.PROJECTIONS = 1, scaled(cryo_em.PROJECTIONS)
    true = random.normal(size=(cryo_em.PROJECTIONS, 4))
    true, turns = (
        Rotation.from_quat(jnp.asarray(each, "f4")).as_matrix()
        for each in (true, true + random.normal(0, 0.1, true.shape))
    )
    measured = cryo_em.molecule(cryo_em.frequencies(true)).astype("c8")
    with jax.enable_x64(False):
        return {
            name: compiled(partial(cryo_em.reconstruct, read), measured, turns)
            for name, read in READERS.items()
        }


def particle_mesh(side: int = scaled(128), with_gradient: bool = False) -> dict[str, Call]:
    """Mass goes to the eight nearest cells, an FFT gives the field, and each particle reads it."""

    def by_corners(positions: jax.Array) -> Any:
        starts = jnp.floor(positions)
        weights = [(1 - f, f) for f in positions - starts]
        for corner in itertools.product([0, 1], repeat=3):
            i, j, k = (starts.astype(np.int32) + np.array(corner, np.int32)[:, None]) % side
            share = math.prod(w[step] for w, step in zip(weights, corner, strict=True))
            yield (i * side + j) * side + k, share  # JAX is fastest on one flat index.

    def deposit(grid: jax.Array, positions: jax.Array, masses: jax.Array) -> jax.Array:
        flat = grid.ravel()
        for cells, share in by_corners(positions):
            flat = flat.at[cells].add(share * masses, mode="promise_in_bounds")
        return flat.reshape(grid.shape)

    def read(grid: jax.Array, positions: jax.Array) -> Any:
        flat = grid.reshape(side**3, -1)
        return sum(flat[cells] * share[:, None] for cells, share in by_corners(positions))

    def force(deposit: Any, read: Any, positions: jax.Array) -> jax.Array:
        density = deposit(jnp.zeros([side] * 3, "f4"), positions, jnp.ones(side**3, "f4"))
        waves = jnp.fft.fftfreq(side, dtype="f4")
        k = jnp.stack(jnp.meshgrid(waves, waves, waves[: side // 2 + 1], indexing="ij"))
        potential = jnp.fft.rfftn(density) / (2 * np.pi * jnp.maximum((k**2).sum(0), 1e-9))
        field = jnp.fft.irfftn(1j * k * potential, axes=(1, 2, 3))
        return read(jnp.moveaxis(field, 0, -1), positions)

    # Particles start on the mesh and drift a few cells, as in a cosmological simulation.
    mesh = np.indices([side] * 3).reshape(3, -1)
    positions = ((mesh + random.normal(0, 2, mesh.shape)) % side).astype("f4") % side
    ours = (partial(f, order=1, mode="wrap") for f in (jaxext.deposit, jaxext.map_coordinates))
    forms = {"jaxext": ours, "JAX": (deposit, read)}
    program = jax.grad(lambda *a: (force(*a) ** 2).sum(), 2) if with_gradient else force
    return {name: compiled(partial(program, *form), positions) for name, form in forms.items()}


def phase_retrieval() -> dict[str, Call]:
    def lit_part(cut: Any, *arguments: Any) -> jax.Array:
        return ptychography.reconstruct(cut, *arguments)[ptychography.LIT]

    ptychography.STEPS = scaled(ptychography.STEPS, 2)
    cuts = {"jaxext": ptychography.with_jaxext, "JAX": ptychography.with_jax}
    _, *arguments = ptychography.experiment()
    return {name: compiled(partial(lit_part, cut), *arguments) for name, cut in cuts.items()}
