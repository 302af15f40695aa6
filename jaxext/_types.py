"""Names for the types that several folders use."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

Array: TypeAlias = jax.Array | np.ndarray  # NumPy's arrays stay on the host until a call.
Scalar: TypeAlias = complex | np.generic | Array
ArrayLike: TypeAlias = Scalar | Sequence["ArrayLike"]  # As users write one.
Shape: TypeAlias = tuple[int, ...]  # Under `jax.export`, a size may be symbolic.
ModeLike: TypeAlias = str | jax.lax.GatherScatterMode | None
OutSharding: TypeAlias = jax.NamedSharding | jax.sharding.PartitionSpec | None
ArrayFunction: TypeAlias = Callable[..., jax.Array]
Params: TypeAlias = dict[str, Any]  # The static arguments of a primitive.
