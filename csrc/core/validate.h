// The checks that every entry point makes before it touches memory.
#pragma once

#include <initializer_list>

#include "csrc/core/extent.h"
#include "jaxext/types.h"

namespace jaxext {

inline Status Invalid(const char* message) { return {Status::kInvalidArgument, message}; }

// The kernels write the result while they are still reading. Inputs may overlap each other.
inline Status ValidateApart(const Extents& arrays, bool in_place) {
  if (!in_place && arrays.result.Overlaps(arrays.operand)) {
    return Invalid("the result overlaps the operand");
  }
  if (arrays.result.Overlaps(arrays.indices)) return Invalid("the result overlaps the indices");
  if (arrays.result.Overlaps(arrays.updates)) return Invalid("the result overlaps the updates");
  return {};
}

inline Status Misaligned() {
  return Invalid("an array is not aligned to the size of its elements");
}

inline Extent ResultExtent(const ScatterArgs& args) { return ExtentsOf(args).result; }

template <class Visit>
void ForInputs(const ScatterArgs& args, Visit visit) {
  const Extents arrays = ExtentsOf(args);
  visit(arrays.operand, true), visit(arrays.indices, false), visit(arrays.updates, false);
}

// For arguments that have a ResultExtent and a ForInputs.
template <class Args>
Status ValidateArrays(const Args& args) {
  const Extent result = ResultExtent(args);
  Status status = result.data || result.bytes == 0 ? Status{} : Invalid("result is null");
  ForInputs(args, [&](const Extent& input, bool may_be_null) {
    if (!input.data && input.bytes > 0 && !may_be_null) status = Invalid("an input is null");
    if (result.Overlaps(input)) status = Invalid("the result overlaps an input");
  });
  return status;
}

template <class Args>
bool OverlapsArrays(const Extent& extent, const Args& args) {
  bool overlaps = extent.Overlaps(ResultExtent(args));
  ForInputs(args, [&](const Extent& input, bool) { overlaps |= extent.Overlaps(input); });
  return overlaps;
}

inline Status ValidateShape(const Shape& shape) {
  // Leaves room for the largest element and for the workspace, so no later product overflows.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t elements = 1;
  if (shape.n < 0 || shape.m < 0) return Invalid("sizes must not be negative");
  for (int64_t size : {shape.batch, shape.outer, Max(shape.n, shape.m), shape.inner}) {
    if (size < 0) return Invalid("sizes must not be negative");
    if (__builtin_mul_overflow(elements, Max<int64_t>(size, 1), &elements) ||
        elements > kMaxElements) {
      return Invalid("an array has more than 2^56 elements");
    }
  }
  return {};
}

inline Status ValidateIndexing(const Shape& shape, const Indices& indices) {
  if (Status status = ValidateShape(shape); !status.ok()) return status;
  const DType dtype = indices.dtype;
  if (dtype != DType::kInt32 && dtype != DType::kInt64 && dtype != DType::kUint32 &&
      dtype != DType::kUint64) {
    return Invalid("indices must be int32, int64, uint32 or uint64");
  }
  if (indices.out_of_range < OutOfRange::kDrop || indices.out_of_range > OutOfRange::kModulo) {
    return Invalid("out_of_range must be drop (0), clip (1) or modulo (2)");
  }
  if (!indices.data && shape.batch * shape.m > 0) return Invalid("indices is null");
  return {};
}

inline Status Validate(const GatherArgs& args) {
  if (Status status = ValidateIndexing(args.shape, args.indices); !status.ok()) return status;
  const int64_t bytes = args.element_bytes, columns = Rows(args.shape) * args.shape.inner;
  if (bytes < 1 || bytes > 16 || (bytes & (bytes - 1))) {
    return Invalid("elements must be 1, 2, 4, 8 or 16 bytes wide");
  }
  if (!args.operand && columns * args.shape.n > 0) return Invalid("operand is null");
  if (!args.result && columns * args.shape.m > 0) return Invalid("result is null");
  return ValidateApart(ExtentsOf(args), false);
}

constexpr bool IsKnown(Op op) {
  switch (op) {
    case Op::kAdd:
    case Op::kSet:
    case Op::kMin:
    case Op::kMax:
    case Op::kMultiply:
      return true;
  }
  return false;
}

inline Status Validate(const ScatterArgs& args) {
  if (Status status = ValidateIndexing(args.shape, args.indices); !status.ok()) return status;
  if (!IsKnown(args.op)) {
    return Invalid("op must be add (0), set (1), min (2), max (3) or multiply (4)");
  }
  if (args.dtype < DType::kBool || args.dtype > DType::kComplex128) {
    return Invalid("the dtype of the values is not one that scatter supports");
  }
  const int64_t columns = Rows(args.shape) * args.shape.inner;
  if (!args.updates && columns * args.shape.m > 0) return Invalid("updates is null");
  if (!args.result && columns * args.shape.n > 0) return Invalid("result is null");
  return ValidateApart(ExtentsOf(args), args.operand == args.result);
}

}  // namespace jaxext
