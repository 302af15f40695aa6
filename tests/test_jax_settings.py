"""jaxext under the rest of JAX's machinery."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, run_script

import jaxext

X, IDX = np.arange(1, 17, dtype=np.float32).reshape(4, 4) / 16, np.array([3, 1, 3], np.int16)


def everything(x, i):
    parts = [
        jaxext.take(x, i, 1),
        jaxext.take_along_axis(x, i[None], 1),
        jaxext.scatter_add(x, i, x[0]),
        jaxext.at(x)[i, 1:3].set(2),
        jaxext.at(x)[i, i].max(x[1, 1]),
        jaxext.at(x)[jaxext.plan(i, 4)].subtract(1),
        jaxext.segment_sum(x[1:], i, 4),
        jaxext.segment_min(x[1:], i, 4)[1],
        jaxext.max(x, 0, ties="first"),
        jaxext.prefix(x, i[0]),
        jaxext.window(x, i[0], 2, length=i[1]),
        jaxext.trace(x, i[1]),
        jaxext.partial_trace(x, (2, 2), 0),
        x.at[i, i].add(x[0, 0]),
    ]
    return sum((part * part).sum() for part in parts)


SETTINGS = {
    "disable_jit": lambda: [jax.disable_jit(), jax.debug_nans(True)],
    "checks": lambda: [jax.checking_leaks(), jax.enable_checks(True), jax.enable_x64(False)],
}


@pytest.fixture(scope="module")
def expected():
    return jax.jit(jax.value_and_grad(everything))(X, IDX)


@pytest.mark.parametrize("name", SETTINGS)
def test_settings_change_nothing(name, expected):
    with contextlib.ExitStack() as stack:
        for setting in SETTINGS[name]():
            stack.enter_context(setting)
        assert_close(
            jax.jit(jax.value_and_grad(everything))(jnp.asarray(X), jnp.asarray(IDX)),
            expected,
            1e-5,
        )


def test_debug_nans_catches_a_filled_index():
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        jaxext.take(X, [99])


def test_strict_promotion_refuses_mixed_dtypes_as_jax_does():
    with jax.numpy_dtype_promotion("strict"), pytest.raises(ValueError, match="promotion"):
        jaxext.scatter_add(X, IDX, np.float16(1))


def test_eval_shape():
    huge = jax.ShapeDtypeStruct((10**6, 10**6), np.complex64)
    result = jax.eval_shape(lambda x: jaxext.take(x, [[1, 2]], 1), huge)
    assert (result.shape, result.dtype) == ((10**6, 1, 2), np.complex64)


def test_a_donated_operand_is_updated_in_place():
    x = jnp.zeros(1000) + 1
    address = x.unsafe_buffer_pointer()
    result = jax.jit(lambda x: jaxext.scatter_add(x, IDX, 1.0), donate_argnums=0)(x)
    assert x.is_deleted() and result.unsafe_buffer_pointer() == address
    assert result[:4].tolist() == [1, 2, 1, 3]


@pytest.mark.parametrize("ignore_callbacks", ["0", "1"])
def test_a_second_process_hits_the_persistent_cache_on_one_device_and_on_four(
    tmp_path, ignore_callbacks
):
    script = """
        import jax, numpy as np, jaxext
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
        mesh = jax.make_mesh((4,), ("d",), (jax.sharding.AxisType.Auto,))
        x = np.ones((4, 3), np.float32)
        for x in (x, jax.device_put(x, jax.NamedSharding(mesh, jax.P("d")))):
            for method, expected in [("add", 5), ("max", 2)]:
                result = jax.jit(lambda x: getattr(jaxext.at(x)[:, np.array([1, 1])], method)(2))(x)
                assert np.asarray(result)[3].tolist() == [1, expected, 1]
        print(sum(event.endswith("cache_hits") for event in events))
    """
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "4",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_REMOVE_CUSTOM_PARTITIONING_PTR_FROM_CACHE_KEY": ignore_callbacks,
    }
    assert [int(run_script(script, **settings).stdout) for _ in range(2)] == [0, 4]
