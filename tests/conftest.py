import collections
import gc
import os
from hashlib import sha256

import jax
import pytest

# Tests start processes of their own, which must find room on a GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Compiling is most of the suite's time. XLA still fuses; only its final code is less tuned.
# JAXEXT_TEST_OPTIMISED=1 compiles as users do.
if os.environ.get("JAX_PLATFORMS") == "cpu" and not os.environ.get("JAXEXT_TEST_OPTIMISED"):
    flags = [os.environ.get("XLA_FLAGS", ""), "--xla_backend_optimization_level=0"]
    if jax.__version__ == "0.10.2":  # Its older emitters are quicker, and later versions lack them.
        flags.append("--xla_cpu_use_fusion_emitters=false")
    os.environ["XLA_FLAGS"] = " ".join(flags)
gc.set_threshold(100_000)  # Tracing makes many objects, and few of them form cycles.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_default_matmul_precision", "highest")


@pytest.fixture(params=[True, False], ids=["x64", "x32"])
def either_precision(request):
    with jax.enable_x64(request.param):
        yield


@pytest.fixture(autouse=True, scope="module")
def free_compiled_programs():
    """Thousands of them would exhaust the process's memory maps."""
    yield
    jax.clear_caches()


def pytest_addoption(parser):
    parser.addoption(
        "--sample",
        type=int,
        default=1,
        metavar="K",
        help="run one in K cases of each test, and at least one",
    )
    parser.addoption(
        "--sample-seed",
        default=os.environ.get("JAXEXT_SAMPLE_SEED", "0"),
        metavar="TEXT",
        help="decides which cases those are (default: $JAXEXT_SAMPLE_SEED)",
    )


def pytest_terminal_summary(terminalreporter, config):
    if config.option.sample > 1:
        terminalreporter.write_line(
            f"one case in {config.option.sample}, JAXEXT_SAMPLE_SEED={config.option.sample_seed}"
        )


def pytest_collection_modifyitems(config, items):
    """A hash picks them, because every K-th would fall in step with lists of dtypes."""
    cases = collections.defaultdict(list)
    seed = config.option.sample_seed
    for item in sorted(items, key=lambda item: sha256(f"{seed} {item.name}".encode()).digest()):
        cases[item.function].append(item)
    kept, step = set(), config.option.sample
    for ranked in cases.values():
        # The contract has thousands of cases, of which one run takes all.
        is_contract = step > 1 and ranked[0].path.name.startswith("test_contract")
        kept.update(ranked[:: 3 * step if is_contract else step])
    items[:] = [item for item in items if item in kept]
