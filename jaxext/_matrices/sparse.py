"""`SparseMatrix`, and the function that makes one."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, overload

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._arguments.arrays import as_array, on_whole_arrays
from jaxext._arguments.intake import on_device
from jaxext._arguments.pickles import opened, stored
from jaxext._core.reduced import complete
from jaxext._lookup.plans import is_readable
from jaxext._matrices import arithmetic
from jaxext._matrices.compress import compress_in_program, compress_on_host, permuted, unpermuted
from jaxext._matrices.elementwise import added_on_host, matches, products, times_dense
from jaxext._matrices.entries import WithEntries
from jaxext._matrices.formats import Triplets, as_triplets
from jaxext._matrices.operator import refusal
from jaxext._matrices.product import Rows, matmul
from jaxext._matrices.split import SplitMatrix, split_rows
from jaxext._product.places import Addend, Compressed, Pattern, Side
from jaxext._types import ArrayLike


def sparse_matrix(
    a: object, shape: tuple[int, int] | None = None, *, padded: bool = False
) -> "SparseMatrix":
    """Sorts a matrix's entries once, so that no product or gradient has to.

    Args:
        a: any of SciPy's or JAX's sparse matrices, a dense array, `terms(c)`, triplets
            `(data, (rows, cols))`, or the tuple `(data, indices, indptr)` of a CSR matrix.
            Duplicates add up.
        shape: `(rows, columns)`, which only the last two need.
        padded: whether triplets that are out of range, or negative, are to be left out. Otherwise
            they are an error, unless they are traced and so cannot be checked.

    >>> a = jaxext.sparse_matrix(([2.0, 3.0], ([1, 0], [0, 1])), (2, 2))
    >>> (a @ jnp.array([1.0, 10.0])).tolist()
    [30.0, 2.0]
    """
    data, rows, cols, shape = as_triplets(a, shape, padded)
    if not (is_readable(rows) and is_readable(cols) and all(isinstance(n, int) for n in shape)):
        in_program = functools.partial(compress_in_program, shape=shape)
        pattern, sources = on_whole_arrays(in_program, rows, cols)
        return SparseMatrix(permuted(data, sources), pattern, shape, sources, True)
    pattern, sources = compress_on_host(np.asarray(rows), np.asarray(cols), shape)
    with jax.ensure_compile_time_eval():
        values = data if sources is None else permuted(data, sources)
    values, pattern, sources = on_device((values, pattern, sources))
    return SparseMatrix(values, pattern, shape, sources, sources is not None)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SparseMatrix(WithEntries):
    """What `sparse_matrix` returns: a pytree with a matrix's arithmetic.

    `data`, `rows` and `cols` are its `(m,)` entries, in the order in which they were given. To
    differentiate by `data`, use `with_data`.

    >>> a = jaxext.sparse_matrix(([2.0, 3.0], ([1, 0], [0, 1])), (2, 2))
    >>> jax.grad(lambda data: (a.with_data(data) @ jnp.array([1.0, 10.0])).sum())(a.data).tolist()
    [1.0, 10.0]
    """

    __module__ = "jaxext"

    # These two are sorted by row. A transpose shares both, so there they are sorted by column.
    _values: jax.Array
    _pattern: Pattern
    shape: tuple[int, int] = jax.tree.static()
    _sources: jax.Array | None = None  # Which given entry each is, if that is another order.
    # A gradient has lost its integer arrays, so only this tells it that its order is another.
    _is_reordered: bool = jax.tree.static(default=False)

    def __getstate__(self) -> dict[str, Any]:
        """Plain containers only, so that a pickle names no private module."""
        sides = [
            (s.indices, tuple(s.compressed or ()), s.sorted)
            for s in (self._pattern.rows, self._pattern.cols)
        ]
        order = {"sources": self._sources, "is_reordered": self._is_reordered}
        return {
            "version": 2,
            "values": stored(self._values),
            "sides": sides,
            "shape": self.shape,
            **order,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        rows, cols = (Side(x, None, Compressed(*kept), hint) for x, kept, hint in state["sides"])
        order = state["sources"], state["is_reordered"]
        SparseMatrix.__init__(
            self, opened(state["values"]), Pattern(rows, cols), state["shape"], *order
        )

    @property
    def dtype(self) -> np.dtype:
        return self._values.dtype

    @property
    def nnz(self) -> int:
        """How many entries are stored, with duplicates, zeros and padding."""
        return self._values.shape[0]

    @property
    def data(self) -> jax.Array:
        """The value of each entry. Duplicates stay apart."""
        return self._as_given(self._values)

    @property
    def rows(self) -> jax.Array:
        """The row of each entry. That of padding is `shape[0]`."""
        return self._as_given(self._entries.rows)

    @property
    def cols(self) -> jax.Array:
        """The column of each entry. That of padding is `shape[1]`."""
        return self._as_given(self._entries.cols)

    @property
    def T(self) -> "SparseMatrix":
        return dataclasses.replace(self, _pattern=self._pattern.transposed, shape=self.shape[::-1])

    def with_data(self, data: "ArrayLike | SparseMatrix") -> "SparseMatrix":
        """The same entries with other values, `(m,)`, in the order of `data`.

        It also takes this matrix's tangent or gradient, which has values but no indices.
        """
        self._check_has_indices()
        is_tangent = isinstance(data, SparseMatrix) and not data._has_indices
        values = jnp.asarray(as_array(data._values if is_tangent else data, "data"))  # type: ignore[union-attr]
        if values.shape != self._values.shape:
            raise ValueError(f"data must have shape {self._values.shape}, but has {values.shape}")
        if self._is_reordered and not is_tangent:
            values = permuted(values, self._sources)
        return dataclasses.replace(self, _values=values)

    def sum_duplicates(self) -> "SparseMatrix":
        """A new matrix with one entry for each place, sorted by row and column."""
        return _of(arithmetic.coalesced(self._entries))

    def __add__(self, other: "SparseMatrix | int") -> "SparseMatrix":
        if _is_zero(other):
            return self
        if self.shape != (other := _as_term(other)).shape:
            raise ValueError(f"matrices of shapes {self.shape} and {other.shape} cannot be added")
        terms = self._entries, other._entries
        is_on_host = arithmetic.is_known(*terms) and all(is_readable(x.data) for x in terms)
        if not (found := is_on_host and added_on_host(self._by_row, other._by_row)):
            return _of(arithmetic.coalesced(*terms))
        values, pattern = on_device(found)
        return SparseMatrix(values, pattern or self._pattern, self.shape)

    __radd__ = __add__

    def __sub__(self, other: "SparseMatrix") -> "SparseMatrix":
        if _is_zero(other):
            return self
        # An unsigned value must be widened before it is negated.
        return self + -_as_term(other).astype(jnp.result_type(self.dtype, other.dtype))

    def __rsub__(self, other: "SparseMatrix | int") -> "SparseMatrix":
        return -self if _is_zero(other) else _as_term(other) - self

    @overload
    def __matmul__(self, x: "SparseMatrix") -> "SparseMatrix": ...
    @overload
    def __matmul__(self, x: ArrayLike) -> jax.Array: ...
    def __matmul__(self, x: "SparseMatrix | ArrayLike") -> "SparseMatrix | jax.Array":
        if not isinstance(x, SparseMatrix):
            return super().__matmul__(x)
        if self.shape[1] != x.shape[0]:
            raise ValueError(f"the shapes {self.shape} @ {x.shape} do not fit")
        _check_is_known(self._entries, x._entries)
        product = matmul(self._by_row, x._by_row)
        values, pattern = on_device(product)
        return SparseMatrix(values, pattern, (self.shape[0], x.shape[1]))

    def multiply(self, b: object) -> "SparseMatrix":
        """The product element by element, with a matrix or with a dense array that broadcasts.

        A column `(rows, 1)` scales the rows, and a vector the columns. The entries stay the same,
        but for those that a sparse `b` lacks.
        """
        entries = values, rows, cols, shape = self._entries
        if not hasattr(b, "todense"):
            return dataclasses.replace(self, _values=times_dense(entries, as_array(b, "b")))
        if (other := as_matrix(b)).shape != shape:
            raise ValueError(f"multiply takes matrices of one shape, not {shape} and {other.shape}")
        _check_is_known(entries, other._entries)
        theirs = arithmetic.coalesced(other._entries)
        kept, partners = matches(entries, theirs)
        values = products(values, kept, theirs.data, partners)
        return _of(Triplets(values, np.asarray(rows)[kept], np.asarray(cols)[kept], shape))

    def split_rows(self, sharding: jax.NamedSharding) -> SplitMatrix:
        """Gives each device a block of rows, and only their entries.

        `sharding` is that of a product's first axis, such as `NamedSharding(mesh, P("d"))`. With
        several processes, each passes the whole matrix.
        """
        return split_rows(self._entries[:3], self._positions, self.shape, sharding)

    def __repr__(self) -> str:
        # A leaf may have been mapped to anything.
        dtype, shape = (getattr(self._values, name, None) for name in ("dtype", "shape"))
        return (
            f"SparseMatrix(shape={self.shape}, dtype={dtype}, nnz={shape[-1] if shape else None})"
        )

    __array__ = refusal("dense form until you ask", "Use .todense() or .to_scipy()")
    __pow__ = refusal(
        "**",
        "Write a @ a for the matrix's square. For each element's power, write "
        "b = a.sum_duplicates(), and then b.with_data(b.data ** p)",
    )
    __abs__ = refusal("abs", "Write b = a.sum_duplicates(), and then b.with_data(abs(b.data))")
    _for_a_tangent = (
        "For the tangent or gradient t of a matrix a, use a.with_data(t). Or differentiate by the "
        "data: jax.grad(lambda data: f(a.with_data(data)))(a.data)"
    )

    @property
    def _entries(self) -> Triplets:
        self._check_has_indices()
        arrays = self._values, self._pattern.rows.indices, self._pattern.cols.indices
        values, rows, cols = map(complete, arrays)
        return Triplets(values, rows, cols, self.shape)

    @property
    def _by_row(self) -> Rows:
        return Rows.of(self._entries.data, self._pattern, self.shape[1])

    def _map_values(self, function: Callable[[jax.Array], jax.Array]) -> "SparseMatrix":
        return dataclasses.replace(self, _values=function(complete(self._values)))

    def _scaled(self, function: Callable[[jax.Array], jax.Array]) -> "SparseMatrix":
        # Padding may hold NaN, which would reach the gradient of the scalar.
        is_entry = self._entries.rows < self.shape[0]
        return self._map_values(lambda x: function(jnp.where(is_entry, x, jnp.zeros_like(x))))

    @property
    def _positions(self) -> jax.Array | None:
        assert self._pattern.rows.compressed
        return self._pattern.rows.compressed.positions

    def _as_given(self, x: jax.Array) -> jax.Array:
        if not self._is_reordered:
            return x
        self._check_has_indices()
        return unpermuted(x, self._sources)

    def _times(self, x: jax.Array, addend: Addend | None = None) -> jax.Array:
        return arithmetic.times(self._values, self._pattern, x, self.shape[0], addend)


def as_matrix(a: object) -> SparseMatrix:
    return a if isinstance(a, SparseMatrix) else sparse_matrix(a)


def _of(entries: Triplets) -> SparseMatrix:
    return sparse_matrix((entries.data, (entries.rows, entries.cols)), entries.shape, padded=True)


def _check_is_known(a: Triplets, b: Triplets) -> None:
    if not arithmetic.is_known(a, b):
        raise TypeError(
            "the size of a product of two sparse matrices depends on their indices, and these "
            "are traced. Multiply outside jit; or close over the matrices, and trace only "
            "their data through with_data; or for @, apply them in turn, as a @ (b @ x)."
        )


def _is_zero(other: object) -> bool:
    """Python's `sum` starts there."""
    return isinstance(other, int | float | np.number) and other == 0


def _as_term(other: object) -> SparseMatrix:
    if not isinstance(other, SparseMatrix):
        raise TypeError(
            f"+ and - take two SparseMatrix, but one side is a {type(other).__name__}. Convert a "
            "matrix with jaxext.sparse_matrix, or use .todense() for a dense result."
        )
    return other
