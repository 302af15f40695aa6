"""Loads the kernels and registers them with XLA. This starts no back end and no driver."""

import ctypes
import os
from pathlib import Path

import jax

from jaxext._native.linking import get_library_dir

try:
    from jaxext import _cpu as kernels
except ImportError as error:
    raise ImportError(
        f"jaxext's kernels did not load from {Path(__file__).parent.parent}. If that is a source "
        "checkout, run `pip install .` and start Python from another folder."
    ) from error

CUDA_LIBRARY = Path(get_library_dir(), "libjaxext_cuda.so")
_NEWEST_VERSIONS = {name: version for name, version, _, _ in kernels.calls}
_CALLS_OF = {
    "cpu": list(_NEWEST_VERSIONS),
    "cuda": [name for name, _, has_cuda, _ in kernels.calls if has_cuda],
}


def _targets(backend: str, call: str) -> list[str]:
    """A custom call's names, oldest first. Exports store them, so none changes its meaning."""
    return [f"jaxext_{backend}_{call}_v{i + 1}" for i in range(_NEWEST_VERSIONS[call])]


def target(backend: str, call: str) -> str:
    return _targets(backend, call)[-1]


def every_target() -> list[str]:
    pairs = [(backend, call) for backend, calls in _CALLS_OF.items() for call in calls]
    return [name for pair in pairs for name in _targets(*pair)]


def export_checks() -> list["jax.export.DisabledSafetyCheck"]:
    """The `disabled_checks` that let `jax.export.export` accept jaxext's custom calls.

    >>> export = jax.export.export(jax.jit(jaxext.take), disabled_checks=jaxext.export_checks())
    >>> x, indices = jnp.array([5, 6]), jnp.array([1])
    >>> export(x, indices).call(x, indices).tolist()
    [6]
    """
    return [jax.export.DisabledSafetyCheck.custom_call(name) for name in every_target()]


def _register_cuda_handlers(path: Path, platform: str) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    for call in _CALLS_OF["cuda"]:
        stages = {
            stage: jax.ffi.pycapsule(getattr(library, f"jaxext_{stage}_{call}"))
            for stage in ("initialize", "execute")
        }
        for name in _targets("cuda", call):
            jax.ffi.register_ffi_target(name, stages, platform=platform)
    return library


def _load_cuda() -> tuple[ctypes.CDLL | None, str | None]:
    if not CUDA_LIBRARY.exists():
        return None, (
            "this is a CPU-only build of jaxext. Reinstall it from source with JAXEXT_CUDA=1, "
            "which says why if nvcc cannot be had"
        )
    try:
        # The plugin's name is in capitals. JAX holds the handlers until it loads, if it ever does.
        return _register_cuda_handlers(CUDA_LIBRARY, "CUDA"), None
    except (OSError, AttributeError, RuntimeError) as error:
        return None, f"the CUDA library did not load ({error}). Reinstall jaxext on this machine"


for _call, _, _, _handler in kernels.calls:
    for _name in _targets("cpu", _call):
        jax.ffi.register_ffi_target(_name, _handler, platform="cpu")

cuda_library, cuda_problem = _load_cuda()

# Tests name a library that runs the CUDA back end with no GPU. It then serves the CPU platform.
_path = os.environ.get("JAXEXT_HOST_LAUNCHER")
emulator = _register_cuda_handlers(Path(_path).absolute(), "cpu") if _path else None


def backend_for(platform: str) -> str:
    """Which kernels serve "cpu" or "cuda"."""
    return "cuda" if emulator else platform


def has_kernels(device: jax.Device) -> bool:
    return device.platform == "cpu" or "cuda" in device.client.platform_version.lower()


def backend(device: jax.Device | None = None) -> str:
    """In words, what runs jaxext's operations.

    Args:
        device: one of `jax.devices()`. None is the default one.

    >>> jaxext.backend(jax.devices()[0])
    '... kernels ...'
    """
    device = device or jax.local_devices()[0]
    if not has_kernels(device):
        return f"JAX's own operations, as there are no kernels for {device.device_kind}"
    if device.platform != "cpu":
        return f"CUDA kernels on {device.device_kind}"
    if hasattr(emulator, "JaxextPtxUnlaunched"):
        return "CUDA kernels under the PTX runner (no GPU)"
    if emulator:
        return "CUDA kernels under the host launcher (no GPU)"
    return f"CPU kernels ({kernels.isa()})"
