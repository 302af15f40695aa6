"""The libraries that are timed. Each turns a case into a call."""

import contextlib
import importlib
import importlib.util
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental import sparse

from jaxext._tools.device_clock import Call, Queue
from jaxext._tools.timing import cores
from jaxext._tools.workloads import OPERATIONS, Lookup, Points, Product, Workload
from jaxext._tools.workloads.windows import by_slices, weighted

Peer = Callable[..., Call | None]  # Of a workload and its arrays.
HOLD_SIDE = 4096  # The long kernel squares a complex matrix, with 550 billion operations.


@cache
def _hold_matrix(xp: Any, **where: str) -> Any:
    return xp.zeros((HOLD_SIDE, HOLD_SIDE), dtype=xp.complex64, **where)


JAX_QUEUE = Queue(
    lambda result: result.block_until_ready,
    lambda: jnp.matmul(_hold_matrix(jnp), _hold_matrix(jnp), precision="highest"),
)
_NO_QUEUE = Queue(lambda _: lambda: None, lambda: None)


def _jax_style(ours: bool, options: dict[str, bool] | None, case: Workload, *arrays: Any) -> Call:
    donated = 0 if case.donate else ()
    compiled = jax.jit(case.program(ours), donate_argnums=donated, compiler_options=options)
    inputs = jax.tree.map(jnp.array, list(case.prepared(*arrays) if ours else arrays))

    def call() -> jax.Array:
        result = compiled(*inputs)
        if case.donate:
            inputs[0] = result
        return result

    return Call(call, JAX_QUEUE)


def _by_slices(case: Workload, *arrays: Any) -> Call | None:
    """JAX's other way to write windows."""
    if type(case) is not Points:
        return None
    program = jax.jit(weighted(by_slices(case.mode == "wrap"))[case.operation])
    return Call(partial(program, *jax.tree.map(jnp.array, arrays)), JAX_QUEUE)


def _csr(library: str, case: Workload, *arrays: np.ndarray) -> Call | None:
    if not isinstance(case, Product) or case.operation != "matmul":
        return None
    weights, rows, cols, x = arrays
    csr = scipy.sparse.csr_matrix((weights, (rows, cols)), (case.side, case.side))
    if library == "scipy":
        return Call(lambda: csr @ x, _NO_QUEUE)
    jax.config.update("jax_bcoo_cusparse_lowering", library == "cusparse")
    product, inputs = jax.jit(operator.matmul), (sparse.BCSR.from_scipy_sparse(csr), jnp.array(x))
    return Call(lambda: product(*inputs), JAX_QUEUE)


def _is_plain(case: Workload) -> TypeGuard[Lookup]:
    return isinstance(case, Lookup) and case.operation in OPERATIONS and not case.batch


def _numpy_style(xp: Any, queue: Queue, case: Workload, *arrays: np.ndarray) -> Call | None:
    if not _is_plain(case):
        return None
    operand, indices, updates = map(xp.asarray, arrays)

    def call() -> object:
        if case.operation == "gather":
            result = xp.take(operand, indices, case.axis)
        else:
            result = xp.zeros_like(operand) if case.operation == "vjp" else operand.copy()
            xp.add.at(result, (slice(None), indices) if case.axis else indices, updates)
        return result

    return Call(call, queue)


def _cupy(case: Workload, *arrays: np.ndarray) -> Call | None:
    cupy = importlib.import_module("cupy")
    queue = Queue(
        lambda _: cupy.cuda.get_current_stream().record().synchronize,
        lambda: _hold_matrix(cupy) @ _hold_matrix(cupy),
    )
    return _numpy_style(cupy, queue, case, *arrays)


def _torch(device: str, deterministic: bool, case: Workload, *arrays: np.ndarray) -> Call | None:
    if not _is_plain(case):
        return None
    torch = importlib.import_module("torch")
    operand, indices, updates = (torch.from_numpy(array).to(device) for array in arrays)
    indices = indices.long()  # Its fastest paths need these.

    def call() -> object:
        if device == "cuda":
            torch.use_deterministic_algorithms(deterministic)
        if case.operation == "gather":
            result = operand.index_select(case.axis, indices)
        else:
            result = torch.zeros_like(operand) if case.operation == "vjp" else operand.clone()
            result.index_add_(case.axis, indices, updates)
        return result

    def hold() -> object:
        torch.use_deterministic_algorithms(False)  # That mode refuses cuBLAS.
        return _hold_matrix(torch, device=device) @ _hold_matrix(torch, device=device)

    queue = Queue(lambda _: torch.cuda.current_stream().record_event().synchronize, hold)
    return Call(call, queue if device == "cuda" else _NO_QUEUE)


def plain_copy(bytes_moved: int, on_gpu: bool, threads: ThreadPoolExecutor) -> Call:
    """Reads half of the bytes and writes half. On a CPU, on all cores, to pages already mapped."""
    if on_gpu:
        copy, array = jax.jit(jnp.copy), jnp.ones(bytes_moved // 8 + 1, np.float32)
        return Call(lambda: copy(array), JAX_QUEUE)
    source = np.array_split(np.ones(bytes_moved // 2, np.uint8), cores())
    target = [piece.copy() for piece in source]
    return Call(lambda: list(threads.map(np.copyto, target, source)), _NO_QUEUE)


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
        peers |= {"numpy": partial(_numpy_style, np, _NO_QUEUE), "jax-slices": _by_slices}
        peers |= {name: partial(_csr, name) for name in ("bcsr", "scipy")}
        return peers | ({"torch": partial(_torch, "cpu", False)} if has_torch else {})
    peers["cusparse"] = partial(_csr, "cusparse")
    for name, flag in [
        ("jax-deterministic", "xla_gpu_deterministic_ops"),
        ("jax-expander", "xla_gpu_enable_scatter_determinism_expander"),
    ]:
        peers[name] = partial(_jax_style, False, {flag: True})
    if has_torch:
        peers["torch"] = partial(_torch, "cuda", False)
        peers["torch-deterministic"] = partial(_torch, "cuda", True)
    return peers | ({"cupy": _cupy} if importlib.util.find_spec("cupy") else {})
