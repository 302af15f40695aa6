#pragma once

#include "csrc/core/bin.h"
#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

// Reads indices of any type as bins. The type is the same for all threads, so no warp diverges.
struct IndexView {
  Indices indices;
  int64_t n, m;

  // As BinOf: -1 or n for a dropped index.
  JAXEXT_HD int64_t Bin(int64_t batch, int64_t position) const {
    const int64_t at = batch * m + position;
    const bool wide = indices.dtype == DType::kInt64 || indices.dtype == DType::kUint64;
    if (indices.dtype == DType::kUint64) return BinOf(Read<uint64_t>(at), n, indices);
    const int64_t index = wide ? Read<int64_t>(at) : Narrow(at);
    return BinOf(index, n, indices);
  }

  // Every dropped index gives n.
  JAXEXT_HD int64_t Key(int64_t batch, int64_t position) const {
    const int64_t bin = Bin(batch, position);
    return bin < 0 ? n : bin;
  }

  JAXEXT_HD bool IsNegative(int64_t batch, int64_t position) const {
    const int64_t at = batch * m + position;
    if (!IsSignedIndex(indices.dtype)) return false;
    return (indices.dtype == DType::kInt64 ? Read<int64_t>(at) : Narrow(at)) < 0;
  }

 private:
  template <class Index>
  JAXEXT_HD Index Read(int64_t at) const {
    return Load(static_cast<const Index*>(indices.data) + at);
  }

  JAXEXT_HD int64_t Narrow(int64_t at) const {
    const uint32_t bits = Read<uint32_t>(at);
    return indices.dtype == DType::kInt32 ? int64_t{static_cast<int32_t>(bits)} : int64_t{bits};
  }
};

// The first i in [low, high) for which `reached(i)` holds, or `high`. It holds from there on.
template <class Reached>
JAXEXT_HD int64_t FirstWhere(int64_t low, int64_t high, Reached reached) {
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (reached(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

}  // namespace jaxext::cuda
