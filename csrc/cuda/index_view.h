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
    auto bin = [&](auto* data) { return BinOf(Load(data + batch * m + position), n, indices); };
    return WithIndexType(indices, bin);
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
    auto read = [&](auto* data) -> int64_t { return Load(data + batch * m + position); };
    return IsSignedIndex(indices.dtype) && WithIndexType(indices, read) < 0;
  }
};

}  // namespace jaxext::cuda
