// Every rule by which the CPU kernels choose a path or divide their work. None affects the bits.
#pragma once

#include <cstdint>
#include <vector>

#include "jaxext/types.h"

namespace jaxext::cpu {

inline constexpr int kCacheLine = 64;
inline constexpr int64_t kCacheBytes = 512 << 10;   // What a core can count on keeping near.
inline constexpr int64_t kHugePageBytes = 4 << 20;  // Arrays from this size get huge pages.
inline constexpr int64_t kTaskBytes = 64 << 10;     // The least traffic worth a task.
inline constexpr int64_t kSerialBytes = 512 << 10;  // Less than this does not wake the pool.
inline constexpr int kBlock = 2048;                 // Indices resolved at a time.
inline constexpr int64_t kStagingBytes = 8 << 10;   // Updates rearranged at a time.
inline constexpr int64_t kPrefetchRowBytes = 1024;
inline constexpr int64_t kStreamAheadBytes = 2048;
inline constexpr int64_t kRowsAheadBytes = 4096;  // For loops that prefetch a line at a time.
inline constexpr int kLongStretch = 12;  // Equal indices in a row that are summed in registers.
inline constexpr int kMaxGroup = 16;

// How many rows ahead to prefetch, when rows are picked at random from beyond the cache.
constexpr int PrefetchDistance(int64_t row_bytes) {
  return row_bytes <= 64 ? 32 : row_bytes <= 256 ? 12 : 4;
}

// So few updates that no work may be spent on the bins that they miss.
constexpr bool IsSparse(int64_t bins, int64_t m) { return bins / 16 > m; }

// With this many evenly spread updates for each bin, hardly any bin is missed.
inline constexpr int64_t kCoveringUpdates = 16;

// Whether nearly all of a set's updates are overwritten by later ones.
constexpr bool SetsFromTheEnd(const ScatterArgs& args) {
  return args.op == Op::kSet && args.shape.m / (4 * kCoveringUpdates) >= args.shape.n;
}

// Whether to sort the indices and sum one bin after another, in lanes of this width.
bool SumsByBin(const ScatterArgs& args, int64_t lane_bytes);

// Whether a gather's result would leave the cache before anything reads it, and so may pass it by.
bool StreamsResult(const GatherArgs& args);

// A gather's tasks are tiles of rows (batch * outer), positions (m) and bytes of a row.
struct GatherSplit {
  int64_t row_tiles, position_tiles, byte_tiles;
};
GatherSplit SplitGather(const Shape& shape, int64_t row_bytes, int64_t threads);

// A part is a range of bins. Its updates are taken in `chunks` consecutive stretches of m.
struct Part {
  int64_t first_bin, bins, chunks;
};

// A lane is `group` rows of outer by `columns` bytes of inner, in one batch: it shares no cell
// with another. A scatter's tasks are the chunks of the parts of each of `lane_tiles` sets of
// lanes.
struct ScatterSplit {
  int64_t group, groups;
  int64_t column_bytes, column_tiles;
  int64_t lane_tiles;
  std::vector<Part> parts;
};
ScatterSplit SplitScatter(const ScatterArgs& args, int64_t threads);

// The bounds of the i-th of `tiles` even tiles of [0, size) are TileStart(i) and TileStart(i + 1).
constexpr int64_t TileStart(int64_t size, int64_t tiles, int64_t i) {
  return size / tiles * i + size % tiles * i / tiles;
}

}  // namespace jaxext::cpu
