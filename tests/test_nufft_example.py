import jax
import numpy as np
from support import ROOT, assert_close


def test_the_gradient_by_a_samples_position_is_finite_and_right(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    import nufft

    def total(positions):
        return (nufft.windows(positions)[1][0] * np.arange(nufft.WIDTH)).sum()

    # The second has a weight on the very edge of the kernel.
    positions = np.array([[0.3, 0.1], [nufft.WIDTH / 4, 0.0]])
    gradient, step = jax.grad(total)(positions), np.array([[1e-6, 0], [0, 0]])
    assert np.isfinite(gradient).all()
    assert_close(gradient[0, 0], (total(positions + step) - total(positions - step)) / 2e-6, 1e-6)
