"""Times whole jobs with jaxext, and in the best ways without it."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.extend(str(Path(__file__).parents[1] / x) for x in ("examples", "examples/solvers"))

import jobs
import matplotlib.pyplot as plt
import netket_models
import nufft_jobs
import operators
from race import HEADER, Call, chosen, report, rounded, scaled

JOBS: dict[str, Callable[[], dict[str, Call]]] = {
    "per-sample gradients of a complex take": jobs.per_sample_gradients,
    "training a complex group convolution": jobs.group_convolution,
    "gradient of a Lindblad equation": jobs.open_system,
    "Lanczos": jobs.ground_state,
    "Chebyshev moments": operators.moments,
    "gradient by control pulses": operators.control,
    "graph attention, with its gradient": jobs.attention,
    "cryo-EM refinement": jobs.refinement,
    "gradient of a rotation and FFT": jobs.rotation,
    "particle-mesh force": jobs.particle_mesh,
    "gradient of that force": partial(jobs.particle_mesh, scaled(64), with_gradient=True),
    "MRI, with gridding in each step": nufft_jobs.by_gridding,
    "MRI, by the Toeplitz embedding": nufft_jobs.by_embedding,
    "3-D non-uniform FFT": nufft_jobs.in_three_dimensions,
    "ptychography": jobs.phase_retrieval,
}
# The peers that run the same algorithm on JAX's own operations.
IN_JAX = ("JAX", "JAX by slices", "BCSR", "padded rows", "shifted diagonals")


def draw(results: dict[str, dict[str, float]], path: Path) -> None:
    """A bar against the fastest peer, and a grey one against JAX if that is not it."""
    figure, panel = plt.subplots(figsize=(8.5, 6.4), layout="constrained")
    for row, ratios in enumerate(results.values()):
        by_speed = sorted(ratios.keys() - {operators.OUR_MATRIX}, key=ratios.__getitem__)
        peers = list(dict.fromkeys([by_speed[0], *[p for p in by_speed if p in IN_JAX][:1]]))
        for i, peer in enumerate(peers):
            ratio, y = ratios[peer], row + (i - (len(peers) - 1) / 2) * 0.42
            colour = "silver" if i else "tab:blue" if ratio >= 1 else "tab:red"
            panel.barh(y, ratio - 1, 0.38, left=1, color=colour)
            label = f"{rounded(ratio)}x  {peer.replace('`', '')}"
            panel.text(max(ratio, 1) * 1.03, y, label, va="center", size="small")
    ticks = [0.125, 0.25, 0.5, 1, 2, 4, 8]
    panel.set(xscale="log", xlabel="the other's time over jaxext's")
    panel.set_xticks(ticks, [f"{tick:.2g}x" for tick in ticks])
    panel.set_xlim(right=16)
    panel.set_yticks(range(len(results)), list(results))
    panel.minorticks_off()
    panel.invert_yaxis()
    panel.axvline(1, color="black", linewidth=0.8)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the jobs' names")
    parser.add_argument("--chart", type=Path, help="draw the README's chart there")
    options = parser.parse_args()
    print(HEADER)
    results = {
        name: report(name, JOBS[name](), seconds=3, error=nufft_jobs.ERRORS.get(JOBS[name]))
        for name in chosen(JOBS, options.names)
    }
    for name in chosen(["NetKet step"], options.names):
        step = partial(netket_models.optimisation_step, "RBMSymm")
        results[name] = netket_models.report_off_and_on(name, step, 15)
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
