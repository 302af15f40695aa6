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

  // The keys of `count` positions, `stride` apart, and then zeros. All loads are in flight
  // together.
  template <int kMost>
  JAXEXT_HD void Keys(int64_t batch, int64_t position, int stride, int count,
                      uint32_t (&keys)[kMost]) const {
    WithIndexType(indices, [&](const auto* data) {
      using Index = std::decay_t<decltype(*data)>;
      using Unsigned = std::make_unsigned_t<Index>;
      Index loaded[kMost];
      JAXEXT_UNROLL
      for (int k = 0; k < kMost; ++k) {
        loaded[k] = LoadIf(k < count, data, batch * m + position + k * stride);
      }
      // Up to this an index is its own key, as most are.
      const Unsigned plain = Min<uint64_t>(n - (indices.out_of_range != OutOfRange::kDrop),
                                           ~Unsigned{0} >> std::is_signed_v<Index>);
      JAXEXT_UNROLL
      for (int k = 0; k < kMost; ++k) {
        keys[k] = loaded[k];
        if (static_cast<Unsigned>(loaded[k]) > plain)
          keys[k] = Min<uint64_t>(BinOf(loaded[k], n, indices), n);
      }
    });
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

}  // namespace jaxext::cuda
