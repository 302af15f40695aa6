"""An operation that XLA partitions by calling back to Python.

This uses the callbacks behind JAX's `custom_partitioning`, but not that function. It needs real
devices while lowering, which a scatter inside another primitive's lowering is not given. It also
names each callback by its address, which defeats the compilation cache, and puts it in the
executable, which then cannot be serialised.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
from jax._src.config import eager_constant_folding
from jax._src.custom_partitioning import _CUSTOM_PARTITIONING_CALL_NAME, _sharding_callbacks
from jax._src.sharding_impls import parse_flatten_op_sharding
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec


class Sharded(NamedTuple):
    shape: tuple[int, ...]
    spec: PartitionSpec


# From a mesh and the inputs followed by the result, one device's function and each array's spec.
Partition = Callable[[AbstractMesh, list[Sharded]], tuple[Callable[..., Any], list[PartitionSpec]]]


def _orders_of_factors(count: int) -> Iterator[tuple[int, ...]]:
    if count == 1:
        yield ()
    for factor in range(2, count + 1):
        if count % factor == 0 and all(factor % smaller for smaller in range(2, factor)):
            yield from ((factor, *rest) for rest in _orders_of_factors(count // factor))


def _spec_on(mesh: AbstractMesh, sharding: Any) -> PartitionSpec | None:
    """None if no spec says it, as for the result of a callback, which is on one device."""
    # JAX has no one exception for that.
    with contextlib.suppress(AssertionError, LookupError, NotImplementedError, ValueError):
        if sharding is not None and (sharding.is_replicated() or sharding.is_tiled()):
            return parse_flatten_op_sharding(sharding, mesh)[0]
    return None


class _Callback:
    """What JAX's callbacks expect to find under a name."""

    static_args, mesh, propagate_user_sharding = (), None, None
    out_tree = jax.tree.structure(0)

    def __init__(self, partition: Partition, inputs: int, module: mlir.ModuleContext) -> None:
        self._partition = partition
        self.in_tree = jax.tree.structure((0,) * inputs)
        self.module_context = SimpleNamespace(platforms=module.platforms, backend=module.backend)
        context = module.axis_context
        self.partly_manual = isinstance(context, mlir.SPMDAxisContext)
        self.devices = context.mesh.size if self.partly_manual else context.num_devices

    def unflatten_arg_shape(self, shape: Any, sharding: Any) -> Any:
        return SimpleNamespace(shape=tuple(shape.dimensions()), sharding=sharding)

    def unflatten_arg_shapes(self, shapes: Sequence[Any], shardings: Sequence[Any]) -> Any:
        return list(map(self.unflatten_arg_shape, shapes, shardings))

    def partition(self, _: None, inputs: Sequence[Any], result: Any) -> tuple[Any, ...]:
        # XLA says only which device has which piece. Any mesh can be cut into axes of prime sizes.
        arrays, readings = [*inputs, result], []
        for sizes in _orders_of_factors(self.devices):
            mesh = AbstractMesh(sizes, tuple(f"p{i}" for i in range(len(sizes))))
            specs = [None if self.partly_manual else _spec_on(mesh, x.sharding) for x in arrays]
            readings.append((mesh, specs))
        mesh, specs = min(readings, key=lambda reading: sum(spec is None for spec in reading[1]))
        found = [Sharded(x.shape, s or PartitionSpec()) for x, s in zip(arrays, specs, strict=True)]
        function, chosen = self._partition(mesh, found)
        *shardings, of_result = (NamedSharding(mesh, spec) for spec in chosen)
        local = functools.partial(_without_mesh_p.bind, function=function)
        return mesh, local, of_result, tuple(shardings)

    def infer_sharding_from_operands(self, _: None, inputs: Sequence[Any], result: Any) -> Any:
        """Only the partitioner that came before Shardy asks this."""
        return self.partition(_, inputs, SimpleNamespace(shape=result.shape, sharding=None))[2]


_kept: dict[str, _Callback] = {}  # JAX's table holds them weakly.


def partitioned_call(
    ctx: mlir.LoweringRuleContext,
    values: Sequence[Any],
    partition: Partition,
    rule: str,
    description: str,
) -> Any:
    """`rule` is in Shardy's syntax. `description` must tell `partition` from any other."""
    callback = _Callback(partition, len(values), ctx.module_context)
    setting = callback.module_context.platforms, callback.devices, callback.partly_manual
    name = "jaxext_" + hashlib.sha256(repr((description, setting)).encode()).hexdigest()[:32]
    _sharding_callbacks[name.encode()] = _kept[name] = callback
    (aval,) = ctx.avals_out
    call = stablehlo.CustomCallOp(
        [ir.RankedTensorType.get(aval.shape, mlir.dtype_to_ir_type(aval.dtype))],
        list(values),
        call_target_name=ir.StringAttr.get(_CUSTOM_PARTITIONING_CALL_NAME),
        api_version=ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 2),
        backend_config=ir.StringAttr.get(name),
    )
    call.attributes["sdy.sharding_rule"] = ir.Attribute.parse(f"#sdy.op_sharding_rule<{rule}>")
    # JAX can be told to leave backend_config out of the cache key.
    call.attributes["jaxext.callback"] = ir.StringAttr.get(name)
    return call.result


# This primitive hides the mesh in force from one device's function, where its axes mean nothing.


def _plain(avals: Sequence[Any]) -> list[Any]:
    return [ShapedArray(aval.shape, aval.dtype) for aval in avals]


def _type_without_mesh(*avals: ShapedArray, function: Callable[..., jax.Array]) -> ShapedArray:
    with _no_mesh():
        return jax.make_jaxpr(function)(*_plain(avals)).out_avals[0]


def _lower_without_mesh(
    ctx: mlir.LoweringRuleContext, *values: ir.Value, function: Callable[..., Any]
) -> Any:
    with _no_mesh():
        ctx = ctx.replace(avals_in=_plain(ctx.avals_in), avals_out=_plain(ctx.avals_out))
        return mlir.lower_fun(function, multiple_results=False)(ctx, *values)


@contextlib.contextmanager
def _no_mesh() -> Iterator[None]:
    # Under `ensure_compile_time_eval`, JAX would ask for the device's number while tracing.
    with jax.sharding.use_abstract_mesh(AbstractMesh((), ())), eager_constant_folding(False):
        yield


_without_mesh_p = Primitive("jaxext_without_mesh")
_without_mesh_p.def_abstract_eval(_type_without_mesh)
mlir.register_lowering(_without_mesh_p, _lower_without_mesh, cacheable=False)
