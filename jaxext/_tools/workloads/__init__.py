"""What `bench` times and the cost model counts."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from jaxext._tools.workloads import matrices
from jaxext._tools.workloads.lookups import OPERATIONS, Lookup, Shape
from jaxext._tools.workloads.operators import Evolution
from jaxext._tools.workloads.products import Product
from jaxext._tools.workloads.splines import CubicFilter, Linear
from jaxext._tools.workloads.windows import Points
from jaxext._tools.workloads.workload import Workload

DTYPES = ("complex128", "complex64", "float32")

_MAIN = {
    "symm": Shape(16, 100, 80000, 1),
    "gcnn": Shape(16, 288, 82944, 1),
    "jac": Shape(2048, 36, 1296, 1),
    "rand1d": Shape(1, 2**22, 2**21, 1),
    "hist": Shape(1, 1024, 2**21, 1),
    "onebin": Shape(1, 1, 2**21, 1),
    "rows64": Shape(1, 20000, 30000, 64),
    "rows4": Shape(1, 200000, 400000, 4),
    "mid": Shape(32, 500, 2000, 16),
    "tiny": Shape(1, 64, 256, 1),
}
_NETKET = {"GCNN": Shape(4096, 288, 2304, 1), "RBMSymm": Shape(512, 36, 10368, 1)}
_BETWEEN = {
    "n30k": Shape(1, 30000, 2**21, 1),
    "inner3": Shape(1, 5000, 2**19, 3),
    "outer3": Shape(3, 700, 2**19, 1),
    "m20k": Shape(1, 1000, 20000, 1),
}


def every_operation(case: Lookup) -> Iterator[Lookup]:
    for operation in OPERATIONS:
        for dtype in DTYPES:
            yield replace(case, operation=operation, dtype=dtype)


def _main(table: str) -> Iterator[Workload]:
    for name, shape in _MAIN.items():
        spread = "permutations" if name in ("symm", "gcnn", "jac") else "uniform"
        case = Lookup(table=table, name=name, shape=shape, spread=spread)
        yield from every_operation(replace(case, planned=table == "planned"))


def _netket(table: str) -> Iterator[Workload]:
    for name, shape in _NETKET.items():
        yield from every_operation(
            Lookup(table=table, name=name, shape=shape, spread="permutations", index_dtype="int64")
        )


def _reported(table: str) -> Iterator[Workload]:
    """Cases that users have found slow in JAX on GPUs."""
    case = functools.partial(Lookup, table=table)
    sparse = case(name="sparse-set", shape=Shape(1, 10**7, 10**4, 1), operation="set")
    yield replace(sparse, dtype="complex128", donate=True)
    yield case(name="contended", shape=Shape(1, 1, 10**5, 1))
    yield case(name="few-rows", shape=Shape(1, 399, 40960, 128))
    yield case(name="batched", shape=Shape(1, 4096, 16384, 1), batch=64)
    half = case(name="sorted-half", shape=Shape(1, 10**5, 10**7, 1), spread="sorted")
    yield replace(half, dtype="float16")


def _family(table: str) -> Iterator[Workload]:
    for operation, names, dtypes in [
        ("set", ["rand1d", "hist", "rows64"], ["complex128", "float32"]),
        ("add-2d", ["rand1d", "hist"], ["complex128", "float32"]),
        ("segment_max", ["rand1d", "hist", "rows64"], ["float32"]),
    ]:
        for name in names:
            case = Lookup(table=table, name=name, shape=_MAIN[name], operation=operation)
            yield from (replace(case, dtype=dtype) for dtype in dtypes)


def _skewed(table: str) -> Iterator[Workload]:
    for dtype in ("complex128", "float32"):
        case = functools.partial(Lookup, table=table, dtype=dtype)
        for name in ("rand1d", "hist", "rows4"):
            for spread in ("zipf", "sorted"):
                yield case(name=f"{name}-{spread}", shape=_MAIN[name], spread=spread)
        for name, shape in _BETWEEN.items():
            yield case(name=name, shape=shape)


def _products(table: str) -> Iterator[Workload]:
    case = functools.partial(Product, table=table, dtype="complex128")
    spins = case(name="spins", side=2**18, entries=10 * 2**18, pattern="spins")
    yield spins
    yield replace(spins, name="spins-block", columns=8)
    for name, pattern in [("rows100", "equal-rows"), ("band100", "band")]:
        yield case(name=name, side=40000, entries=4 * 10**6, pattern=pattern)
    graph = case(name="graph", side=matrices.NODES, entries=matrices.EDGES, columns=64)
    for operation in ("matmul", "sampled_dot"):
        yield replace(graph, operation=operation, dtype="float32")
    for operation in ("multiply_add", "terms", "terms-gradient"):
        yield replace(Evolution(**vars(spins)), operation=operation)


def _windows(table: str) -> Iterator[Workload]:
    for operation in ("spread", "interpolate"):
        case = functools.partial(Points, table=table, operation=operation)
        gridding = case(name="gridding", grid=(1024, 1024), points=500000, width=6)
        yield replace(gridding, dtype="complex128")
        yield replace(gridding, dtype="complex128", name="gridding-centred", where="centred")
        yield case(name="particles", grid=(128,) * 3, points=128**3, width=2, mode="wrap")
    for operation in ("map_coordinates", "deposit", "coordinate-gradient"):
        linear = functools.partial(Linear, table=table, operation=operation)
        yield linear(name="warp", grid=(1024, 1024), points=1024**2, where="warp")
        yield linear(name="mesh", grid=(64,) * 3, points=64**3)
    yield replace(gridding, dtype="complex128", name="gridding-planned", is_planned=True)
    yield CubicFilter(
        table=table, name="image", operation="spline_filter", grid=(1024, 1024), points=1
    )


def _extremes(table: str) -> Iterator[Workload]:
    """Inputs on which a kernel could leave most of a GPU idle, or work for nothing."""
    for name, bins in [("sorted-sum", 1), ("sorted-hundreds", 10**5)]:
        yield Lookup(table=table, name=name, shape=Shape(1, bins, 10**7, 1), spread="sorted")
    yield Lookup(table=table, name="hot-bin", shape=_MAIN["rand1d"], spread="zipf")
    yield Product(table=table, name="long-row", side=10**5, entries=4 * 10**6, pattern="one-row")
    case = functools.partial(Points, table=table, width=6)
    crowd = case(name="hot-tile", grid=(1024, 1024), points=10**5, where="one-tile")
    yield replace(crowd, dtype="complex128")
    yield case(name="huge-grid", grid=(512,) * 3, points=1000, width=2, donate=True)


def _unordered(table: str) -> Iterator[Workload]:
    """Operations whose result does not depend on the order of their terms, or keeps only one."""
    for name in ("rand1d", "hist", "onebin"):
        case = functools.partial(Lookup, table=table, name=name, shape=_MAIN[name])
        yield from (case(dtype="int32"), case(operation="segment_max"), case(operation="set"))
    case = functools.partial(Lookup, table=table, name="hot-bin", shape=_MAIN["rand1d"])
    yield case(spread="zipf", dtype="int32")
    yield case(spread="zipf", operation="segment_max")


def _large(table: str) -> Iterator[Workload]:
    """Each moves about a gigabyte, which is far more than a GPU's cache holds."""
    for name, shape, spread, dtype in [
        ("symm", Shape(800, 100, 80000, 1), "permutations", "complex128"),
        ("rows64", Shape(1, 400000, 600000, 64), "uniform", "complex128"),
        ("rand1d", Shape(1, 2**26, 2**26, 1), "uniform", "float32"),
        ("hist", Shape(1, 1024, 2**27, 1), "uniform", "float32"),
    ]:
        case = Lookup(table=table, name=name, shape=shape, spread=spread, dtype=dtype)
        yield from (replace(case, operation=operation) for operation in ("gather", "vjp"))
    half = Lookup(table=table, name="sorted-half", shape=Shape(1, 10**6, 10**8, 1))
    yield replace(half, dtype="float16", spread="sorted")
    yield Product(table=table, name="graph", side=2 * 10**6, entries=8 * 10**6, columns=64)
    gridding = Points(table=table, name="gridding", grid=(4096, 4096), points=4 * 10**6, width=6)
    yield replace(gridding, dtype="complex128")


TABLES = {
    "main": _main,
    "planned": _main,
    "netket": _netket,
    "reported": _reported,
    "family": _family,
    "skewed": _skewed,
    "products": _products,
    "windows": _windows,
    "extremes": _extremes,
    "unordered": _unordered,
    "large": _large,
}


def in_tables(*tables: str) -> list[Workload]:
    return [case for table in tables for case in TABLES[table](table)]
