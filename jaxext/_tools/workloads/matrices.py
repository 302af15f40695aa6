"""The sparse matrices that the benchmarks multiply."""

from typing import Any

import numpy as np
import scipy.sparse

NODES, EDGES = 20000, 400000


def spin_ring(sites: int, twist: float = 0) -> Any:
    """The Heisenberg ring as a CSR matrix. A twist in its bonds makes it complex."""
    states = np.arange(2**sites, dtype=np.int32)
    spins = [(states >> site & 1).astype(np.int8) * 2 - 1 for site in range(sites)]
    diagonal = sum(spins[site] * spins[site - 1] for site in range(sites)) / 4
    matrix = scipy.sparse.diags(diagonal, format="coo")
    parts = [(matrix.data, matrix.row, matrix.col)]
    for site in range(sites):
        rows = states[spins[site] != spins[site - 1]]
        phase = np.exp(1j * twist * spins[site][rows]) if twist else np.ones(len(rows))
        parts.append((phase / 2, rows, rows ^ (1 << site | 1 << (site - 1) % sites)))
    data, rows, cols = map(np.concatenate, zip(*parts, strict=True))
    return scipy.sparse.csr_matrix((data, (rows, cols)))


def edges(is_skewed: bool, count: int = EDGES) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns in no order. Skewed rows follow Zipf's law."""
    random = np.random.default_rng(0)
    rows, cols = random.integers(NODES, size=(2, count), dtype=np.int32)
    if is_skewed:
        rows = random.permutation(NODES).astype(np.int32)[(random.zipf(1.2, count) - 1) % NODES]
    return rows, cols
