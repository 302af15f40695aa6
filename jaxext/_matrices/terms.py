"""`SparseTerms`, the operators that it gives, and the function that makes one."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxext import _compat
from jaxext._arguments.arrays import as_array, in_one_precision, on_whole_arrays
from jaxext._arguments.intake import on_device
from jaxext._arguments.pickles import PickledByFields
from jaxext._core.reduced import complete
from jaxext._lookup.plans import is_readable
from jaxext._matrices.codes import encode
from jaxext._matrices.entries import WithEntries
from jaxext._matrices.formats import Triplets, as_triplets, rows_from_starts
from jaxext._matrices.operator import refusal
from jaxext._product.coded import coded_matmul, plain_pattern, plain_weights
from jaxext._product.multiply_add import CODED_MULTIPLY_ADD
from jaxext._product.places import Addend, CodedPattern, CodedRows
from jaxext._types import ArrayLike


def sparse_terms(matrices: Iterable[object], shape: tuple[int, int] | None = None) -> "SparseTerms":
    """Stores constant matrices together, for fast products with any weighted sum of them.

    Args:
        matrices: of one shape, each in any form that `sparse_matrix` takes.
        shape: `(rows, columns)`, which only tuples of arrays need.

    >>> terms = jaxext.sparse_terms([jnp.eye(2), [[0, 1], [1, 0]]])
    >>> (terms([2.0, 3.0]) @ jnp.array([1.0, 10.0])).tolist()
    [32.0, 23.0]
    """
    if not isinstance(matrices, Iterable) or getattr(matrices, "ndim", 3) != 3:
        raise TypeError(
            f"sparse_terms takes a list of matrices, but got a {type(matrices).__name__}. For one "
            "matrix, write sparse_terms([a])."
        )
    with jax.ensure_compile_time_eval():
        entries = [as_triplets(each, shape, False) for each in matrices]
        if len(shapes := list(dict.fromkeys(each.shape for each in entries))) != 1:
            raise ValueError(
                f"sparse_terms takes one or more matrices of one shape, but got {shapes}"
            )
        if not all(is_readable(x) for each in entries for x in each[:3]):
            raise TypeError(
                "sparse_terms needs constant matrices, but these are traced. Call it outside jit "
                "and grad, and trace the coefficients; or use sparse_matrix."
            )
        rows, cols = (on_device(tuple(side)) for side in encode(entries))
    return SparseTerms(rows, cols, shapes[0], len(entries))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SparseTerms(PickledByFields):
    """What `sparse_terms` returns: a pytree. `terms(c)` is the sum of `c[k]` times matrix `k`.

    >>> terms, x = jaxext.sparse_terms([jnp.eye(2), [[0, 1], [1, 0]]]), jnp.array([1.0, 10.0])
    >>> jax.grad(lambda c: x @ terms(c) @ x)(jnp.zeros(2)).tolist()
    [101.0, 20.0]
    """

    __module__ = "jaxext"

    # The fields of a CodedRows, as a plain tuple, so that a pickle names no private module.
    _rows: tuple[Any, ...]
    _cols: tuple[Any, ...]  # The same for the transposes, with None where they share an array.
    shape: tuple[int, int] = jax.tree.static()
    _count: int = jax.tree.static()

    def __len__(self) -> int:
        return self._count

    @property
    def dtype(self) -> np.dtype:
        """That of the matrices' entries."""
        return self._pattern.rows.values.dtype

    @property
    def nnz(self) -> int:
        """How many entries all the matrices have."""
        return self._pattern.rows.cols.shape[-1]

    def __call__(self, c: ArrayLike) -> "WeightedTerms":
        if (c := as_array(c, "c")).shape != (len(self),):
            raise ValueError(
                f"c must have shape ({len(self)},), one for each matrix, but has {c.shape}. For "
                "several, use jax.vmap."
            )
        return WeightedTerms(self, jnp.asarray(c), self.shape)

    def __repr__(self) -> str:
        cols, values = self._pattern.rows.cols, self._pattern.rows.values
        # A leaf may have been mapped to anything.
        sizes = (
            f", dtype={values.dtype}, nnz={self.nnz}"
            if all(hasattr(x, "dtype") for x in (cols, values))
            else ""
        )
        return f"SparseTerms({len(self)} matrices, shape={self.shape}{sizes})"

    __matmul__ = __rmatmul__ = refusal("product until it has coefficients", "Write terms(c) @ x")
    __array_ufunc__ = None

    @property
    def _pattern(self) -> CodedPattern:
        pairs = zip(self._rows, self._cols, strict=True)
        return CodedPattern(
            CodedRows(*self._rows), CodedRows(*(x if y is None else y for x, y in pairs))
        )


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class WeightedTerms(WithEntries, PickledByFields):
    """What `terms(c)` returns: a pytree that multiplies as a `SparseMatrix` does.

    >>> h = jaxext.sparse_terms([jnp.eye(2), [[0, 1], [0, 0]]])([2, 3j])
    >>> h.H.todense().imag.astype(int).tolist()
    [[0, 0], [-3, 0]]
    """

    __module__ = "jaxext"

    _terms: SparseTerms
    _c: jax.Array
    shape: tuple[int, int] = jax.tree.static()
    _is_transposed: bool = jax.tree.static(default=False)
    _has_conjugate_values: bool = jax.tree.static(default=False)

    @property
    def dtype(self) -> np.dtype:
        with jax.numpy_dtype_promotion("standard"):
            return jnp.result_type(self._terms.dtype, self._c, float)

    @property
    def T(self) -> "WeightedTerms":
        flipped = not self._is_transposed
        return dataclasses.replace(self, shape=self.shape[::-1], _is_transposed=flipped)

    def conj(self) -> "WeightedTerms":
        return dataclasses.replace(
            super().conj(), _has_conjugate_values=not self._has_conjugate_values
        )

    @property
    def _entries(self) -> Triplets:
        """Those of all the matrices. Known indices stay known inside a `jit`."""
        c, pattern = self._in_precision_of(self.dtype)
        starts, cols = pattern.rows[:2]
        values = on_whole_arrays(plain_weights, c, pattern).astype(self.dtype)
        if is_readable(starts) and is_readable(cols):
            rows = rows_from_starts(starts, len(cols))
            return Triplets(values, rows, np.asarray(cols, np.int32), self.shape)
        rows = on_whole_arrays(lambda coded: plain_pattern(coded).rows.indices, pattern)
        return Triplets(values, rows.astype(np.int32), cols.astype(np.int32), self.shape)

    @jax.jit
    def todense(self) -> jax.Array:
        """The weighted sum as an array."""
        return on_whole_arrays(WithEntries.todense, self)

    def __repr__(self) -> str:
        return f"WeightedTerms({self._terms!r}{', transposed' * self._is_transposed})"

    _for_a_tangent = (
        "It has no with_data: differentiate by the coefficients c, and write terms(c) inside"
    )
    astype = refusal("astype", "Cast the matrices and the coefficients")
    __add__ = __radd__ = __sub__ = __rsub__ = refusal(
        "+ or -", "With the same terms, add the coefficients. Otherwise use multiply_add"
    )

    def _map_values(self, function: Callable[[jax.Array], jax.Array]) -> "WeightedTerms":
        """Only for a function that is linear, as it meets the coefficients alone."""
        # In a narrower dtype than the product's, they could overflow.
        c = complete(self._c)
        if jax.typeof(c).weak_type or not jnp.issubdtype(c.dtype, jnp.inexact):
            dtype = jnp.result_type(complex if c.dtype.kind == "c" else float)
            c = _compat.promotion.convert(c, dtype, weak_type=True)
        else:
            c = c.astype(self.dtype if c.dtype.kind == "c" else jnp.finfo(self.dtype).dtype)
        return dataclasses.replace(self, _c=function(c))

    def _in_precision_of(self, dtype: np.dtype) -> tuple[jax.Array, CodedPattern]:
        """The coefficients and the pattern, as the kernels take them."""
        self._check_has_indices()
        real = np.dtype(f"f{max(jnp.finfo(dtype).bits // 8, 4)}")

        def cast(x: jax.Array, is_complex: bool) -> jax.Array:
            return x.astype(np.result_type(real, np.complex64) if is_complex else real)

        def prepared(side: CodedRows) -> CodedRows:
            values = cast(side.values, side.values.dtype.kind == "c")
            return side._replace(values=values.conj() if self._has_conjugate_values else values)

        stored = self._terms._pattern
        pattern = CodedPattern(prepared(stored.rows), prepared(stored.cols))
        return cast(
            self._c, self.dtype.kind == "c"
        ), pattern.transposed if self._is_transposed else pattern

    def _times(self, x: jax.Array, addend: Addend | None = None) -> jax.Array:
        promoted = in_one_precision("product", matrix=jnp.zeros((), self.dtype), x=x)
        dtype = np.result_type(*(each.dtype for each in promoted))
        c, pattern = self._in_precision_of(dtype)
        x = x.astype(dtype if dtype.itemsize >= 4 else np.float32)
        if addend:
            return CODED_MULTIPLY_ADD.bind([x, c, *addend], pattern)
        return coded_matmul(c, pattern, x).astype(dtype)
