from collections.abc import Mapping
from typing import SupportsInt, TypeAlias

from numpy import ndarray

_Attributes: TypeAlias = Mapping[str, SupportsInt]
_Pattern: TypeAlias = tuple[ndarray, ndarray, int]  # The rows' starts, the columns and the width.

# Each custom call's name, its newest version, whether CUDA has it too, and its handler for a CPU.
calls: list[tuple[str, int, bool, object]]

def isa() -> str: ...

# The two passes of a product of sparse matrices. They write the arrays that come last.
def count_product(a: _Pattern, b: _Pattern, most: int, starts: ndarray, /) -> bool: ...
def multiply_matrices(
    a: _Pattern,
    a_values: ndarray,
    b: _Pattern,
    b_values: ndarray,
    starts: ndarray,
    cols: ndarray,
    values: ndarray,
    /,
) -> None: ...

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
