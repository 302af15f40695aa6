"""Arrays that JAX marks as reduced or unreduced along mesh axes.

Each device holds only a share of an unreduced array's value, and the cotangent of a reduced array
is unreduced. Our operations take and give complete values, so they first remove both marks.
"""

import jax
from jax import lax


def is_marked(aval: jax.core.ShapedArray) -> bool:
    spec, manual = aval.sharding.spec, aval.manual_axis_type
    return bool(spec.reduced or spec.unreduced or manual.reduced or manual.unreduced)


def unmarked(sharding: jax.NamedSharding) -> jax.NamedSharding:
    return sharding.update(spec=jax.P(*sharding.spec.partitions))


def complete(x: jax.Array) -> jax.Array:
    """The same value with no mark. JAX's own transposes put it back on the cotangent."""
    aval = getattr(x, "aval", None)
    if not isinstance(aval, jax.core.ShapedArray) or not is_marked(aval):
        return x
    if shared := aval.manual_axis_type.unreduced:
        x = lax.psum(x, tuple(sorted(shared)))
    if copied := aval.manual_axis_type.reduced:
        x = lax.pcast(x, tuple(sorted(copied)), to="varying")
    if not is_marked(jax.typeof(x)):
        return x
    is_traced = isinstance(x, jax.core.Tracer)  # Otherwise there may be no mesh in force.
    return jax.sharding.reshard(x, unmarked(aval.sharding if is_traced else x.sharding))
