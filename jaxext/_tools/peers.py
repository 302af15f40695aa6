"""The libraries that are timed. Each turns a case into a call that waits for its result."""

import contextlib
import importlib
import importlib.util
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._tools.workloads import OPERATIONS, Case

Call = Callable[[], Any]
Peer = Callable[[Case, np.ndarray, np.ndarray, np.ndarray], Call | None]


def _jax_style(
    ours: bool, options: dict[str, bool] | None, case: Case, *arrays: np.ndarray
) -> Call:
    take: Any = jaxext.take if ours else jnp.take
    at: Any = jaxext.at if ours else lambda x: x.at
    segment_max: Any = jaxext.segment_max if ours else jax.ops.segment_max
    leading, hints = (slice(None),) * case.axis, {"indices_are_sorted": case.spread == "sorted"}
    operand, indices, updates = arrays
    if case.operation == "add-2d":
        side = math.isqrt(case.shape.n)
        arrays = operand.reshape(side, side), np.stack(np.divmod(indices, side)), updates
    operations: dict[str, Callable[..., jax.Array]] = {
        "gather": lambda x, i, u: take(x, i, case.axis),
        "scatter-add": lambda x, i, u: at(x)[(*leading, i)].add(u, **hints),
        "vjp": lambda x, i, u: jax.vjp(lambda x: take(x, i, case.axis), x)[1](u)[0],
        "set": lambda x, i, u: at(x)[(*leading, i)].set(u),
        "segment_max": lambda x, i, u: segment_max(u, i, case.shape.n),
        "add-2d": lambda x, i, u: at(x)[i[0], i[1]].add(u),
    }
    function = jax.vmap(operations[case.operation]) if case.batch else operations[case.operation]
    compiled = jax.jit(function, donate_argnums=0 if case.donate else (), compiler_options=options)
    inputs = [jnp.array(array) for array in arrays]

    def call() -> jax.Array:
        result = compiled(*inputs).block_until_ready()
        if case.donate:
            inputs[0] = result
        return result

    return call


def _numpy_style(xp: Any, wait: Call, case: Case, *arrays: np.ndarray) -> Call | None:
    if case.operation not in OPERATIONS or case.batch:
        return None
    operand, indices, updates = map(xp.asarray, arrays)

    def call() -> Any:
        if case.operation == "gather":
            result = xp.take(operand, indices, case.axis)
        else:
            result = xp.zeros_like(operand) if case.operation == "vjp" else operand.copy()
            xp.add.at(result, (slice(None), indices) if case.axis else indices, updates)
        wait()
        return result

    return call


def _cupy(case: Case, *arrays: np.ndarray) -> Call | None:
    cupy = importlib.import_module("cupy")
    return _numpy_style(cupy, cupy.cuda.runtime.deviceSynchronize, case, *arrays)


def _torch(device: str, deterministic: bool, case: Case, *arrays: np.ndarray) -> Call | None:
    if case.operation not in OPERATIONS or case.batch:
        return None
    torch = importlib.import_module("torch")
    operand, indices, updates = (torch.from_numpy(array).to(device) for array in arrays)
    indices = indices.long()  # Its fastest paths need these.

    def call() -> Any:
        if device == "cuda":
            torch.use_deterministic_algorithms(deterministic)
        if case.operation == "gather":
            result = operand.index_select(case.axis, indices)
        else:
            result = torch.zeros_like(operand) if case.operation == "vjp" else operand.clone()
            result.index_add_(case.axis, indices, updates)
        if device == "cuda":
            torch.cuda.synchronize()
        return result

    return call


def to_numpy(result: Any) -> np.ndarray:
    for method in ("cpu", "get"):  # PyTorch's and CuPy's.
        with contextlib.suppress(AttributeError):
            return np.asarray(getattr(result, method)())
    return np.asarray(result)


def installed(on_gpu: bool) -> dict[str, Peer]:
    peers: dict[str, Peer] = {
        "jaxext": partial(_jax_style, True, None),
        "jax": partial(_jax_style, False, None),
    }
    has_torch = importlib.util.find_spec("torch") is not None
    if not on_gpu:
        peers["numpy"] = partial(_numpy_style, np, lambda: None)
        return peers | ({"torch": partial(_torch, "cpu", False)} if has_torch else {})
    for name, flag in [
        ("jax-deterministic", "xla_gpu_deterministic_ops"),
        ("jax-expander", "xla_gpu_enable_scatter_determinism_expander"),
    ]:
        peers[name] = partial(_jax_style, False, {flag: True})
    if has_torch:
        peers["torch"] = partial(_torch, "cuda", False)
        peers["torch-deterministic"] = partial(_torch, "cuda", True)
    return peers | ({"cupy": _cupy} if importlib.util.find_spec("cupy") else {})
