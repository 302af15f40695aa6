// What both back ends know about the sparse products.
#pragma once

#include "csrc/core/reduce.h"

namespace jaxext {

// A dot product has this many partial sums. It defines the result's bits.
inline constexpr int kDotPartials = 32;

// A bilinear form is summed in blocks of this many entries. That defines its bits too.
inline constexpr int kFormBlock = 1024;

// The number of partial sums that `width` terms reach, rounded up to a power of two.
constexpr int DotPartials(int64_t width) {
  int partials = 1;
  while (partials < Min<int64_t>(width, kDotPartials)) partials *= 2;
  return partials;
}

inline int64_t RowBytes(const ProductShape& shape, DType dtype) {
  return shape.heads * shape.width * ElementBytes(dtype);
}

inline bool HasComplexWeights(const SparseMatmulArgs& args) {
  return args.weights && IsComplex(args.dtype) && !args.real_weights;
}

// Of a value of this dtype, or of its real part.
inline int64_t FactorBytes(DType dtype, bool is_real) {
  return is_real ? ComponentBytes(dtype) : ElementBytes(dtype);
}

inline int64_t WeightBytes(const SparseMatmulArgs& args) {
  return FactorBytes(args.dtype, !HasComplexWeights(args));
}

inline int64_t StoredWeightBytes(const SparseMatmulArgs& args) {
  return WeightBytes(args) >> args.single_weights;
}

inline bool HasComplexValues(const Codes& codes, DType dtype) {
  return IsComplex(dtype) && !codes.real_values;
}

// Whether an entry can have a row in range and still be no term.
inline bool ColsCanPad(const SparseMatmulArgs& args) {
  return !args.starts && !args.dropped_cols_read_zeros &&
         args.entries.cols.out_of_range == OutOfRange::kDrop;
}

// The scatter that sums the products, which are not stored.
inline ScatterArgs AsScatter(const SparseMatmulArgs& args) {
  const ProductShape& shape = args.shape;
  const Shape canonical{shape.batch, args.outer, shape.rows, shape.m, shape.heads * shape.width};
  return {Op::kAdd, args.dtype, canonical, nullptr, args.entries.rows, nullptr, args.result};
}

inline Extent ResultExtent(const SparseMatmulArgs& args) {
  return ExtentsOf(AsScatter(args)).result;
}

inline Extent ResultExtent(const BilinearFormsArgs& args) {
  const int64_t results = args.shape.batch * args.codes.matrices * args.shape.heads;
  return {args.result, results * ElementBytes(args.dtype)};
}

// The last step of the forms, which adds up the sums of each block and column.
inline ReduceArgs SumOfBlocks(const BilinearFormsArgs& args, const void* sums) {
  const auto& [batch, rows, cols, m, heads, width] = args.shape;
  return {
      Op::kAdd, args.dtype, batch * args.codes.matrices * heads, CeilDiv(m, kFormBlock) * width, 1,
      sums,     args.result};
}

inline Extent ResultExtent(const SampledDotArgs& args) {
  const int64_t bytes = args.real_part ? ComponentBytes(args.dtype) : ElementBytes(args.dtype);
  return {args.result, args.shape.batch * args.shape.m * args.shape.heads * bytes};
}

inline Extent IndexExtent(const ProductShape& shape, const Indices& indices, int64_t stride) {
  const int64_t count = shape.batch * shape.m;
  return {indices.data, count ? ((count - 1) * stride + 1) * ElementBytes(indices.dtype) : 0};
}

// Calls visit(extent, whether it may be null) for each input.
template <class Visit>
void ForInputs(const Codes& codes, const ProductShape& shape, DType dtype, Visit visit) {
  if (!codes.bytes) return;
  const int64_t count = shape.batch * codes.count;
  visit(Extent{codes.data, shape.batch * shape.m * codes.bytes}, false);
  visit(Extent{codes.values, count * FactorBytes(dtype, codes.real_values)}, false);
  visit(Extent{codes.owners, count * 4}, false);
}

template <class Visit>
void ForInputs(const SparseMatmulArgs& args, Visit visit) {
  const auto& [batch, rows, cols, m, heads, width] = args.shape;
  const int64_t weights = args.codes.bytes ? args.codes.matrices : m;
  visit(Extent{args.x, batch * args.outer * cols * RowBytes(args.shape, args.dtype)}, false);
  visit(Extent{args.weights, batch * weights * heads * StoredWeightBytes(args)}, !args.codes.bytes);
  if (!args.starts) visit(IndexExtent(args.shape, args.entries.rows, args.entries.stride), false);
  visit(IndexExtent(args.shape, args.entries.cols, args.entries.stride), false);
  visit(Extent{args.starts, batch * (rows + 1) * 4}, true);
  visit(Extent{args.weight_positions, batch * m * 4}, true);
  ForInputs(args.codes, args.shape, args.dtype, visit);
  if (const Addend& addend = args.addend; addend.y) {
    if (addend.y != args.result) visit(Extent{addend.y, ResultExtent(args).bytes}, false);
    visit(Extent{addend.alpha, batch * heads * FactorBytes(args.dtype, addend.real_alpha)}, false);
    visit(Extent{addend.beta, batch * heads * FactorBytes(args.dtype, addend.real_beta)}, false);
  }
}

template <class Visit>
void ForInputs(const BilinearFormsArgs& args, Visit visit) {
  const auto& [batch, rows, cols, m, heads, width] = args.shape;
  visit(Extent{args.a, batch * rows * RowBytes(args.shape, args.dtype)}, false);
  visit(Extent{args.b, batch * cols * RowBytes(args.shape, args.dtype)}, false);
  visit(Extent{args.starts, batch * (rows + 1) * 4}, false);
  visit(Extent{args.cols, batch * m * 4}, false);
  ForInputs(args.codes, args.shape, args.dtype, visit);
}

template <class Visit>
void ForInputs(const SampledDotArgs& args, Visit visit) {
  const int64_t bytes = args.shape.batch * RowBytes(args.shape, args.dtype);
  visit(Extent{args.a, args.shape.rows * bytes}, false);
  visit(Extent{args.b, args.shape.cols * bytes}, false);
  visit(IndexExtent(args.shape, args.entries.rows, args.entries.stride), false);
  visit(IndexExtent(args.shape, args.entries.cols, args.entries.stride), false);
}

inline Status ValidateProduct(const ProductShape& shape, const Entries& entries, DType dtype) {
  const auto& [batch, rows, cols, m, heads, width] = shape;
  for (const bool of_rows : {true, false}) {
    Indices indices = of_rows ? entries.rows : entries.cols;
    indices.data = &shape;  // ForInputs knows which may be null.
    const Status status =
        ValidateIndexing({batch, heads, of_rows ? rows : cols, m, width}, indices);
    if (!status.ok()) return status;
  }
  if (Max(Max(rows, cols), Max(m, heads * width)) > kMaxProductSize) {
    return Invalid("a product takes at most 2^31 - 1 rows, columns, entries and values in a row");
  }
  if (entries.stride != 1 && entries.stride != 2) return Invalid("stride must be 1 or 2");
  if (dtype < DType::kFloat16 || dtype > DType::kComplex128) {
    return Invalid("a product takes real or complex floating-point values");
  }
  return {};
}

inline Status Validate(const Codes& codes, const ProductShape& shape) {
  if (codes.bytes != 1 && codes.bytes != 2 && codes.bytes != 4) {
    return Invalid("codes must have 1, 2 or 4 bytes");
  }
  if (codes.count < (shape.m > 0) || codes.matrices < 1 ||
      Max(codes.count, codes.matrices) > kMaxProductSize) {
    return Invalid("there must be from 1 to 2^31 - 1 codes and matrices");
  }
  return ValidateShape({shape.batch, shape.heads, codes.count, codes.matrices, shape.width});
}

inline Status Validate(const SparseMatmulArgs& args) {
  const auto& [batch, rows, cols, m, heads, width] = args.shape;
  Status status = ValidateProduct(args.shape, args.entries, args.dtype);
  if (status.ok()) status = ValidateShape({batch, args.outer, Max(rows, cols), m, heads * width});
  if (status.ok() && args.codes.bytes) status = Validate(args.codes, args.shape);
  if (!status.ok()) return status;
  if (args.single_weights && ComponentBytes(args.dtype) != 8) {
    return Invalid("single_weights needs a dtype with 64-bit parts");
  }
  if ((args.outer != 1 || args.codes.bytes || args.addend.y) &&
      (!args.starts || IsHalf(args.dtype))) {
    return Invalid("outer, codes and an addend need starts, and a dtype of float32 or wider");
  }
  if (args.codes.bytes && (args.weight_positions || args.single_weights ||
                           (HasComplexValues(args.codes, args.dtype) && args.real_weights))) {
    return Invalid("with codes, weights must be in order, and as wide as the values");
  }
  return ValidateArrays(args);
}

inline Status Validate(const SampledDotArgs& args) {
  const Status status = ValidateProduct(args.shape, args.entries, args.dtype);
  return status.ok() ? ValidateArrays(args) : status;
}

inline Status Validate(const BilinearFormsArgs& args) {
  Status status = ValidateProduct(args.shape, {}, args.dtype);
  if (status.ok()) status = Validate(args.codes, args.shape);
  if (status.ok()) status = ValidateShape(AsScatter(SumOfBlocks(args, nullptr)).shape);
  if (!status.ok()) return status;
  return IsHalf(args.dtype) ? Invalid("forms need float32 or wider") : ValidateArrays(args);
}

}  // namespace jaxext
