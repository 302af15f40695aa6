// Every rule by which the CPU kernels choose a path or divide their work. None affects the bits.
#pragma once

#include <cstdint>
#include <vector>

#include "csrc/core/combine.h"
#include "jaxext/types.h"

namespace jaxext::cpu {

inline constexpr int kCacheLine = 64;
inline constexpr int64_t kCacheBytes = 512 << 10;      // What a core can count on keeping near.
inline constexpr int64_t kHugePageBytes = 4 << 20;     // Arrays from this size get huge pages.
inline constexpr int64_t kTaskBytes = 64 << 10;        // The least traffic worth a task.
inline constexpr int64_t kSerialBytes = 1 << 20;       // Less than this does not wake the pool.
inline constexpr int kTermsAtOnce = 2048;              // Indices resolved at a time.
inline constexpr int64_t kStagingBytes = 8 << 10;      // Updates rearranged at a time.
inline constexpr int64_t kQuickAllocationBytes = 896;  // malloc keeps such blocks at hand.
inline constexpr int64_t kPrefetchRowBytes = 1024;
inline constexpr int64_t kStreamAheadBytes = 2048;
inline constexpr int64_t kRowsAheadBytes = 4096;  // For loops that prefetch a line at a time.
inline constexpr int kLongStretch = 12;  // Equal indices in a row that are summed in registers.
inline constexpr int kMaxGroup = 16;
inline constexpr int64_t kSlotsForEachPosition = 4;  // In the hash table.
inline constexpr int64_t kBitsForEachTerm = 64;      // To tell which bins have only one.

// How many rows ahead to prefetch, when rows are picked at random from beyond the cache.
constexpr int PrefetchDistance(int64_t row_bytes) {
  return row_bytes <= 64 ? 32 : row_bytes <= 256 ? 12 : 4;
}

inline constexpr int64_t kGroupAheadBytes = 512;
inline constexpr int kTermsSampledForStretches = 129;
// With fewer, it is not worth finding out whether the hardware's prefetcher would follow them.
inline constexpr int kFewestTermsToForesee = 64;
// A group of cells this wide is added where it lies. Packing it first takes up to 1.5 times as
// long.
inline constexpr int kUnpackedCellBytes = 16;
// The last chunk is not counted, so the others are counted in halves to occupy every thread.
inline constexpr int kPiecesPerChunk = 2;
// With this many evenly spread updates for each bin, hardly any bin is missed.
inline constexpr int64_t kCoveringUpdates = 16;

constexpr bool IsBeyondCache(int64_t bytes) { return bytes > 2 * kCacheBytes; }

// Whether a thread sums its share of a result in memory of its own. In the result, the cache lines
// at the ends of a small share would pass between threads all the time.
constexpr bool SumsApart(int64_t share_bytes, int64_t term_bytes) {
  return share_bytes <= kCacheBytes / 8 && term_bytes >= 8 * share_bytes;
}

// Whether so many one-byte counters need prefetching, beside the runs that they count.
constexpr bool CountersAreFar(int64_t counters) { return counters > kCacheBytes / 4; }

constexpr int RowsToStage(int64_t row_bytes) { return (kStagingBytes + row_bytes - 1) / row_bytes; }

// A winner costs a mispredicted branch, which 16 spared stores make up for.
constexpr bool AreWinnersRare(int64_t winners, int64_t terms) { return winners <= 4 + terms / 16; }

// Whether converting all the rows among which some terms lie costs less than picking those out.
constexpr bool WidensEveryRow(int64_t terms, int64_t bytes) {
  return bytes <= 32 * terms && bytes <= 2 * kStagingBytes;
}

// A power of two. Sharing counters is 1.6 to 4 times as fast as renumbering the bins.
constexpr int64_t SharedCounters(int64_t m) {
  int64_t counters = 1;
  while (counters <= m / 8) counters *= 2;
  return counters;
}

// Whether `min` and `max` leave reals as they are. Converting such rows to keys takes 1.2 to 2.1
// times as long.
constexpr bool ComparesRealsDirectly(int64_t row_bytes) { return row_bytes >= kCacheLine; }

// A reduction to a minimum or maximum keeps this many bytes of its best values so far.
inline constexpr int64_t kFoldedBytes = 8 << 10;
inline constexpr int64_t kLeastFoldedBytes = 1 << 10;  // Narrower rows are taken several at a time.

struct ExtremeSplit {
  int64_t column_tiles, chunks, tasks;
};
ExtremeSplit SplitExtreme(const ReduceArgs& args, int64_t threads);

// The least that a call reads and writes.
int64_t BytesMoved(const GatherArgs& args);
int64_t BytesMoved(const ScatterArgs& args);

// What a call costs, as the bytes that could be moved in that time.
int64_t Traffic(const GatherArgs& args);
int64_t Traffic(const ScatterArgs& args);
int64_t Traffic(const ReduceArgs& args);
int64_t Traffic(const SparseMatmulArgs& args);
int64_t Traffic(const SampledDotArgs& args);
int64_t Traffic(const BilinearFormsArgs& args);
int64_t Traffic(const ReadWindowsArgs& args);
int64_t Traffic(const AddWindowsArgs& args);
int64_t Traffic(const WeightGradientArgs& args);
int64_t Traffic(const SplineFilterArgs& args);

int64_t TasksOverRows(int64_t rows, int64_t bytes_moved, int64_t threads);

enum class GatherPath {
  kFewRows,  // Each row of outer has few positions, which are followed one by one.
  kPlain,
  kPrefetching,  // The table is beyond the cache.
  kStreaming,    // The result would leave the cache before anything reads it, so it passes it by.
};
GatherPath ChooseGatherPath(const GatherArgs& args);

// Rows of outer take turns on some indices only as far as their tables fit in the cache together.
constexpr int64_t TablesTogether(int64_t table_bytes) {
  return table_bytes < kCacheBytes ? kCacheBytes / (table_bytes + 1) : 1;
}

// A gather's tasks are tiles of rows (batch * outer), positions (m) and bytes of a row.
struct GatherSplit {
  int64_t row_tiles, position_tiles, byte_tiles;
};
GatherSplit SplitGather(const GatherArgs& args, int64_t threads);

// A part is a range of bins. Its updates are taken in `chunks` consecutive stretches of m.
struct Part {
  int64_t first_bin, bins, chunks;
};

// A lane is `group` rows of outer by `column_bytes` of inner, in one batch. A scatter has a task
// for each part and each of `lane_tiles` sets of lanes, or for each chunk and lane.
struct ScatterSplit {
  int64_t group, groups;
  int64_t column_bytes, column_tiles;
  int64_t lane_tiles;
  std::vector<Part> parts;
};
ScatterSplit SplitScatter(const ScatterArgs& args, int64_t threads, int64_t index_stride = 1);

enum class ScatterPath {
  kFewTerms,    // The terms are so few that they are combined one by one, with no setting up.
  kEveryBin,    // Each bin has an open run and a counter.
  kSparse,      // No work is spent on the bins that the terms miss.
  kByBin,       // The positions are sorted, and each row of the result is written once.
  kFromTheEnd,  // A `set` finds the last update of each bin, and reads no other.
  kChunks,      // As kEveryBin, with the positions shared between threads.
};
// Whether the path is kFewTerms, which needs no split. It may look at the indices.
bool HasFewTerms(const ScatterArgs& args);
// Whether that path has a counter for each bin. Otherwise no run of it may fill.
inline constexpr int64_t kMostCountedBins = 2048;
inline bool CountsFewTerms(const ScatterArgs& args) {
  return args.op == Op::kAdd && args.dtype >= DType::kFloat32 && args.shape.m >= kRun &&
         args.shape.n <= kMostCountedBins;
}
// Whether zeroing and adding all bins costs less than finding those that have several terms.
inline bool AddsEveryBin(const Shape& shape, int64_t element_bytes) {
  const int64_t bin_bytes = shape.outer * shape.inner * element_bytes;
  return shape.n * bin_bytes <= shape.m * (bin_bytes + 40);
}
// For a sum in place, once it is known that no run fills.
inline bool PrefersPlainLoop(const ScatterArgs& args) {
  return !IsHalf(args.dtype) && args.shape.inner * ElementBytes(args.dtype) <= 32;
}
// Chooses among the others. `can_sum_by_bin` says whether there is such a loop for the operation
// and dtype.
ScatterPath ChooseScatterPath(const ScatterArgs& args, const ScatterSplit& split, const Part& part,
                              bool can_sum_by_bin);

inline constexpr int kRowsAhead = 12;  // How far a product prefetches the rows that it multiplies.

inline constexpr int kWeightsAhead = 48;  // And weights that lie in another order.

// How many of a product's outer rows are multiplied side by side. It is a power of two.
constexpr int64_t OuterGroup(int64_t outer, int64_t row_bytes) {
  int64_t group = 1;
  while (group < outer && group < kMaxGroup && group * row_bytes < 2 * kCacheLine) group *= 2;
  return group;
}

// Narrow rows need no help: the processor has many of their loads in flight by itself.
constexpr bool PrefetchesFactors(int64_t n, int64_t row_bytes) {
  return row_bytes >= kCacheLine && n * row_bytes > kCacheBytes / 2;
}

// A product's block of entries, whose indices stay in the first-level cache and rows in the second.
constexpr int EntriesAtOnce(int64_t row_bytes) {
  return row_bytes <= 128 ? 1024 : kCacheBytes / 4 / row_bytes + 1;
}

// For work that can be cut anywhere.
int64_t EvenTasks(int64_t bytes_moved, int64_t threads);

// For entries that do not lie row by row.
enum class UnsortedPath {
  kScattering,  // Each product is added to its row in memory.
  kSorting,     // Rows are wide enough to repay a sort, after which they are summed in registers.
};
// Then a scatter into zeros costs less than visiting each row.
inline bool HasMostlyEmptyRows(const ProductShape& shape) { return shape.rows / 4 > shape.m; }
UnsortedPath ChooseUnsortedPath(const SparseMatmulArgs& args);
int64_t EntrySortTiles(const ProductShape& shape, int64_t threads);

inline constexpr int kPointsAhead = 16;              // How far windows prefetch.
inline constexpr int64_t kSmallPatchBytes = 256;     // Up to this, a patch is prefetched whole.
inline constexpr int64_t kLeastCellsToSurvey = 128;  // In a window, to try to do without counters.

inline constexpr int kMostBlockPoints = 256;

// How many points are worked through together, so that what is kept for them stays in the cache.
int BlockPoints(const Windows& windows, DType dtype);

// How many windows ahead to prefetch, or 0.
constexpr int WindowsAhead(int64_t window_bytes, int64_t grid_bytes) {
  // The processor has many of a large window's loads in flight by itself.
  if (!IsBeyondCache(window_bytes <= 128 ? grid_bytes : grid_bytes / 6)) return 0;
  return window_bytes <= 128 ? kPointsAhead : window_bytes <= 1024 ? kPointsAhead / 4 : 1;
}

constexpr bool PrefetchesCells(int64_t slab_bytes) { return slab_bytes > kCacheBytes / 2; }

// Whether a block's points seem to follow each other along the last axis, which the hardware
// foresees. `step` is the distance between adjacent cells.
template <class Offset>
bool MovesAlongLines(const Offset* offsets, int count, int64_t step) {
  return count > 4 && offsets[count / 2 + 2] - offsets[count / 2] - 1 < Offset(2 * step);
}

// Whether windows are taken cell by cell, and not a line at a time. A short line fills little of a
// vector, and one that overlaps the line just stored would wait for that store.
inline constexpr int kMostCellsByCell = 9, kMostRealsByCell = 4;
inline constexpr uint32_t kMostGridCellsByCell = 1 << 30;
bool SpreadsByCell(const Windows& windows, DType dtype, int64_t cells);
bool ReadsByCell(const Windows& windows, DType dtype, int64_t cells);

inline constexpr int kRunsWaiting = 32;

// A window's lines compete for the same places in the cache if they are a multiple of a large power
// of two apart. So a slab with many terms for each cell is summed in a copy with longer `sides`.
// Returns whether any is longer.
bool PadSides(const Windows& windows, int64_t cell_bytes, int64_t slab_bytes, int64_t term_bytes,
              int64_t* sides);

// Whether a periodic grid is first copied with its first cells again at the end, so that no window
// goes round. That has the same cure for its lines.
bool UnwrapsGrid(const Windows& windows);

inline constexpr int kMostScannedSlabs = 4;

// Each row of outer has `slabs` along the first axis, which are shared between `tasks`. If the
// points are sorted, that is in `point_ranges` for each batch, and a slab has 2^height_bits cells.
struct SlabSplit {
  bool is_sorted;
  int height_bits;
  int64_t slabs, point_ranges, tasks;
};
SlabSplit SplitSlabs(const AddWindowsArgs& args, int64_t threads);

// The bounds of the i-th of `tiles` even tiles of [0, size) are TileStart(i) and TileStart(i + 1).
constexpr int64_t TileStart(int64_t size, int64_t tiles, int64_t i) {
  return size / tiles * i + size % tiles * i / tiles;
}

}  // namespace jaxext::cpu
