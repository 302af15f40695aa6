"""Which line of the user's code made an MLIR operation."""

import re

from jax._src.source_info_util import is_user_filename
from jax.extend.mlir import ir


def user_line(location: ir.Location) -> str:
    """The innermost "file:line" of a location that is in neither JAX nor jaxext, if any."""
    places = re.findall(r'"([^"]+)":(\d+)', str(location))
    return next((f"{file}:{line}" for file, line in places if is_user_filename(file)), "")
