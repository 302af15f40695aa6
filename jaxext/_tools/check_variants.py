"""Cases for the kernels that the others miss: other widths of access, and the later functions.

These are compared with NumPy like the rest, but left out of the digest. So a new kernel does not
change it, and one digest means the same bits in different releases.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from jaxext._tools.check_cases import Case
from jaxext._tools.check_operators import operator_cases
from jaxext._tools.check_products import ProductCase
from jaxext._tools.check_splines import SplineCase, spline_cases
from jaxext._tools.check_windows import WindowCase


def variant_cases() -> Iterator[Any]:
    for path, dtypes in [
        ("one", "float64 float16"),
        ("four", "float32"),
        ("eight", "float16 bfloat16"),
    ]:
        yield from (Case(f"no outer, rows of {path}", "add", dtype) for dtype in dtypes.split())
    yield from (Case("light buckets", "add", dtype) for dtype in ("float32", "float64"))
    yield Case("light buckets, rows of four", "vjp", "float32")
    yield from (Case("heavy buckets", "add", dtype) for dtype in ("complex64", "complex128"))
    for width, dtypes in [
        (2, "complex64 float32"),
        (3, "complex64 float64 float32 float16 bfloat16"),
        (4, "float32"),
        (8, "float16 bfloat16"),
    ]:
        yield from (ProductCase("triplets", dtype, (1, width)) for dtype in dtypes.split())
    yield from (WindowCase("spread", dtype) for dtype in ("complex64", "float64"))
    yield WindowCase("interpolate", "float64", 4)
    yield from operator_cases()
    for mode in ("mirror", "reflect"):
        for operation in ("patches", "add_patches", "interpolate", "spread"):
            yield WindowCase(operation, "float32", 3 + (mode == "mirror"), mode)
    yield from spline_cases()
    for dtype, order, rank in itertools.product(("float32", "float64"), (0, 1, 3), (1, 2, 3)):
        yield SplineCase("map_coordinates", dtype, order, "constant", rank, rank - 1 or 3)
