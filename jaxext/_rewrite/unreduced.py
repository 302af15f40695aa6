"""Gives a sum back to XLA when it turns out that each device is to keep its own share.

Before 0.12, JAX gives `segment_sum(..., out_sharding=P(unreduced=...))` its sharding in a later
step, by leaving out the all-reduce of XLA's scatter. Ours would already have made it.
"""

import jax
from jax.extend.core import Primitive

from jaxext import _compat, _version
from jaxext._lowering.values import CONSTRAINT, origin
from jaxext._rewrite.site import Results, Site, lowered_sites


def primitives() -> list[Primitive]:
    return [_compat.rewriting.reshard_p] * (_version.release(jax.__version__) < (0, 12))


def match(site: Site) -> Site | None:
    """The scatter whose result is being made unreduced."""
    (before,), (after,) = site.ctx.avals_in, site.ctx.avals_out
    if site.gathers and after.sharding.spec.unreduced and not before.sharding.mesh.explicit_axes:
        return lowered_sites(site.ctx).get(origin(site.values[0], [CONSTRAINT]))
    return None


def lower(site: Site, scatter: Site) -> Results:
    return site.by_xla(*scatter.by_xla())
