from collections.abc import Mapping
from typing import SupportsInt, TypeAlias

_Attributes: TypeAlias = Mapping[str, SupportsInt]

gather: object
first_positions: object
scatter: object
scatter_slices: object
add_sums: object
merge: object
reduce: object
sparse_matmul: object
sampled_dot: object
bilinear_forms: object
read_windows: object
add_windows: object
weight_gradient: object
spline_filter: object

def isa() -> str: ...

# The bytes of scratch memory that each call needs on CUDA. Sizes may be symbolic.
def scatter_workspace(
    attributes: _Attributes, planned: bool, value_bytes: int, batch: int, m: int, row: int, /
) -> int: ...
def sparse_matmul_workspace(
    attributes: _Attributes,
    col_bytes: int,
    value_bytes: int,
    batch: int,
    m: int,
    row: int,
    coded_weights: int,
    /,
) -> int: ...
def bilinear_forms_workspace(value_bytes: int, results: int, m: int, width: int, /) -> int: ...
def add_windows_workspace(
    attributes: _Attributes, batch: int, points: int, cells: tuple[int, ...], /
) -> int: ...
def first_positions_workspace(indices: int, /) -> int: ...
def reduce_workspace(value_bytes: int, m: int, results: int, /) -> int: ...
