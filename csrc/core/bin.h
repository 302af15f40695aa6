// From an index to the bin that it names.
#pragma once

#include <type_traits>

#include "csrc/core/portable.h"
#include "jaxext/types.h"

namespace jaxext {

// Returns the bin in [0, n), or for a dropped index, -1 below the range and n above it.
template <class Index>
JAXEXT_HD int64_t BinOf(Index index, int64_t n, const Indices& rule) {
  if (n == 0) return -1;
  int64_t bin;
  if constexpr (std::is_signed_v<Index>) {
    bin = index;
    if (rule.out_of_range == OutOfRange::kModulo) bin %= n;
    if (bin < 0 && (rule.wrap_negative || rule.out_of_range == OutOfRange::kModulo)) bin += n;
  } else {
    const uint64_t wide = index, size = static_cast<uint64_t>(n);
    bin = rule.out_of_range == OutOfRange::kModulo ? wide % size : Min(wide, size);
  }
  const int64_t margin = rule.out_of_range == OutOfRange::kDrop;
  return Max(-margin, Min(bin, n - 1 + margin));
}

JAXEXT_HD bool IsSignedIndex(DType dtype) {
  return dtype == DType::kInt32 || dtype == DType::kInt64;
}

// Calls `visit` with the indices as a typed pointer.
template <class Visit>
JAXEXT_HD auto WithIndexType(const Indices& indices, Visit visit) {
  switch (indices.dtype) {
    case DType::kInt32:
      return visit(static_cast<const int32_t*>(indices.data));
    case DType::kUint32:
      return visit(static_cast<const uint32_t*>(indices.data));
    case DType::kInt64:
      return visit(static_cast<const int64_t*>(indices.data));
    default:
      return visit(static_cast<const uint64_t*>(indices.data));
  }
}

}  // namespace jaxext
