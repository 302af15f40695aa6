// How a scatter is divided, and which paths pay for it.
#pragma once

#include "csrc/cpu/base/cuts.h"
#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

inline constexpr int64_t kMostRangeBins = INT32_MAX;  // A range numbers its bins in 31 bits.

// A tile is `group` rows of outer by `column_bytes` of inner, in one batch. There is a task for
// each range of bins and each of `tile_sets`. A range with several shares has one for each share
// and tile.
struct ScatterSplit {
  int64_t group, groups, column_bytes, column_tiles, tiles, tile_sets;
  Cuts cuts;
  int64_t pages = 0;  // If the terms are partitioned, in so many pieces for each batch.
};
ScatterSplit SplitScatter(const ScatterArgs& args, int64_t threads, int64_t index_stride);

constexpr bool IsSparse(int64_t bins, int64_t m) { return bins / kPolicy.sparse_bins > m; }

bool PaysToCombineFew(const ScatterArgs& args);
bool PaysToSumFewHalves(const ScatterArgs& args);
bool PaysToSumByBin(const ScatterArgs& args, int64_t tile_bytes);

// Whether zeroing and adding all bins costs less than finding those that have several terms.
inline bool PaysToSumEveryBinApart(const ScatterArgs& args) {
  const int64_t bin_bytes = args.shape.outer * RowBytes(args);
  return args.shape.n * bin_bytes <= args.shape.m * (bin_bytes + 40);
}

}  // namespace jaxext::cpu
