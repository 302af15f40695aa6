// Every rule by which the CUDA back end chooses a path or divides its work. None affects the bits.
// They are tuned with tools/gpu-model, and have not been timed on a GPU.
#pragma once

#include <algorithm>

#include "csrc/core/bin.h"
#include "csrc/core/workspace_bytes.h"
#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

inline constexpr int kSectorBytes = 32;        // The least that a GPU reads from memory.
inline constexpr int64_t kEnoughBlocks = 256;  // To occupy a large card.
inline constexpr int kGatherThreads = 256;
inline constexpr int kTableBytes = 32 << 10;  // Of shared memory, for a staged gather.
inline constexpr int kStagedThreads = 512;    // In a block of a staged first level.
inline constexpr int64_t kMostRankedDirectly = 128;

enum class GatherPath {
  kDirect,
  kStaged,         // Small tables of narrow rows are first copied to shared memory.
  kStagedVectors,  // And a thread stores StagedVector values at once.
};

struct GatherChoice {
  GatherPath path;
  int unit_bytes;               // Of one access.
  int64_t group = 0, span = 0;  // If staged, a block's rows of outer and its positions.
};

constexpr int StagedVector(int unit_bytes) { return Min(16 / unit_bytes, 4); }

inline GatherChoice ChooseGather(const GatherArgs& args) {
  const Shape& shape = args.shape;
  const int64_t row_bytes = shape.inner * args.element_bytes;
  const int unit = WidestAccess(args.operand, args.result, row_bytes);
  if (row_bytes != unit || shape.n == 0 || shape.n * unit > kTableBytes ||
      shape.m < Max<int64_t>(2 * shape.n, 128)) {
    return {GatherPath::kDirect, unit};
  }
  const bool vectors = WidestAccess(args.result, shape.m * unit) >= StagedVector(unit) * unit;
  // Spans are long enough that copying the tables is a small part of the work.
  const int64_t step = kGatherThreads * (vectors ? StagedVector(unit) : 1);
  const int64_t span = CeilDiv(Max<int64_t>(8 * shape.n, 1024), step) * step;
  const int64_t spare = Rows(shape) * CeilDiv(shape.m, span) / kEnoughBlocks;
  const int64_t group = Min(Min<int64_t>(Max<int64_t>(spare, 4), 16), kTableBytes / unit / shape.n);
  return {vectors ? GatherPath::kStagedVectors : GatherPath::kStaged, unit, group, span};
}

enum class ScatterPath {
  kNoTerms,   // The result is the operand.
  kDistinct,  // No two indices can meet, so each writes its own bin.
  kClaims,    // The updates claim their bins in a hash table.
  kAtomics,   // No order can change the bits.
  // The rest order the indices, and then differ in how threads find the first level's runs.
  kRunsBySlot,      // A thread for each place in the order.
  kRunsByBin,       // Threads for each bin.
  kRunsTransposed,  // The same, but the lanes of a warp load each other's terms.
  kRunsStaged,      // The same, but a block streams the updates through shared memory.
};

enum class OrderPath {
  kNone,
  kPlanned,
  kMerged,  // The indices are sorted already.
  kRanked,  // They are few, and each counts those that come before it.
  kSorted,
};

struct ScatterChoice {
  ScatterPath path;
  OrderPath order = OrderPath::kNone;
  int64_t even_runs = 1;  // The runs that each bin would have if the indices were evenly spread.
  int group = 0;          // If staged, a block's rows of outer.
  bool carries = false;   // The sort moves the terms themselves, and not their positions.
  int bucket_bits = 0;    // If not 0, the sort gets only what buckets of 2^bits bins leave.
};

// With this many updates for each bin, work may be spent on every bin.
inline bool HasFewBins(const Shape& shape) { return shape.m / 8 >= shape.n; }

inline constexpr int kSortThreads = 256, kMostSortRounds = 16;  // A round is a key for each thread.
inline constexpr int kMostDigits = 1536;                        // As many as shared memory holds.

struct SortDigits {
  int passes, bits, most_digits, rounds;
};

inline SortDigits ChooseDigits(const Shape& shape) {
  // Dropped indices have key n. With two passes, wider digits' counts would outgrow the workspace.
  const int key_bits = 64 - __builtin_clzll(shape.n);
  const int passes = shape.n < kMostDigits ? 1 : CeilDiv(key_bits, 10);
  const int bits = CeilDiv(key_bits, passes), digits = Min<int64_t>(shape.n + 1, 1 << bits);
  // One block sorts all if it can. Otherwise small tiles occupy more of the card.
  const int64_t for_all = CeilDiv(shape.m, kSortThreads);
  if (for_all <= kMostSortRounds) return {passes, bits, digits, static_cast<int>(for_all)};
  const int64_t least = Max<int64_t>(CeilDiv(3 * digits, kSortThreads), 4);
  const int rounds = Min<int64_t>(Max(least, shape.batch * for_all / 96), kMostSortRounds);
  return {passes, bits, digits, rounds};
}

// Whether a sort's counts are too many for each block that places keys to add them up by itself.
inline bool ScansCountsApart(int64_t tiles, int digits) {
  return tiles > 256 || tiles * digits > 32 << 10;
}

// A warp's search takes under half the steps of a thread's, and ten times the loads in each.
inline bool SearchesByWarps(int64_t searches) { return searches <= 4400; }

// Most threads of an upper level look for work and find none. If there would be many, each takes
// several of the columns. This is how many threads then share those.
inline int64_t ColumnSharers(int64_t columns, int64_t threads_for_one) {
  return CeilDiv(columns, Min<int64_t>((columns * threads_for_one >> 16) + 1, 8));
}

// Whether reading a range of positions whole moves less than a sector for each term in it would.
JAXEXT_HD bool PaysToStage(int64_t range_bytes, int64_t terms) {
  return range_bytes <= terms * kSectorBytes;
}

inline OrderPath ChooseSort(int64_t m) {
  return m <= kMostRankedDirectly ? OrderPath::kRanked : OrderPath::kSorted;
}

// For an order that has been made, and in which each bin's start may be known. `is_narrow` says
// whether the terms are reals to sum, one packet to a row.
inline ScatterChoice ChooseRuns(const Shape& shape, bool has_offsets, bool is_narrow) {
  if (!has_offsets) return {ScatterPath::kRunsBySlot};
  const int64_t even_runs = shape.m / shape.n / kRun + 1;
  const bool transposes = is_narrow && shape.m >= 4 * shape.n && shape.n * even_runs >= kWarp / 2;
  return {transposes ? ScatterPath::kRunsTransposed : ScatterPath::kRunsByBin, OrderPath::kNone,
          even_runs};
}

inline constexpr int kBucketSize = 4096, kMostBuckets = 2048;  // As shared memory allows.

// Buckets pay for sums of reals that are too many for launches to be the cost, into about as many
// bins. On average a bucket is at most half full, and there are enough to occupy a card.
inline int ChooseBucketBits(const ScatterArgs& args) {
  const auto [batch, outer, n, m, inner] = args.shape;
  const bool is_dense = !HasFewBins(args.shape) && n <= 4 * m && outer == 1 && inner < 1 << 16;
  if (args.op != Op::kAdd || args.dtype < DType::kFloat32 || !is_dense || m < 1 << 17) return 0;
  int bits = 12;
  while (m << bits > n * kBucketSize / 2 || batch * (n >> bits) < kEnoughBlocks) --bits;
  return CeilDiv(n, 1 << bits) <= kMostBuckets ? bits : 0;
}

// A card has atomics for 32 and 64 bits.
inline bool SuitsAtomics(Op op, DType dtype) {
  const bool is_exact =
      op == Op::kMin || op == Op::kMax || (op == Op::kAdd && dtype < DType::kFloat16);
  return is_exact && !IsComplex(dtype) && ElementBytes(dtype) >= 4;
}

inline ScatterChoice ChooseScatter(const ScatterArgs& args, const Plan& plan, bool is_narrow) {
  const Shape& shape = args.shape;
  const Indices& indices = args.indices;
  if (Rows(shape) * shape.inner == 0 || shape.n == 0 || shape.m == 0)
    return {ScatterPath::kNoTerms};
  if (SuitsAtomics(args.op, args.dtype)) return {ScatterPath::kAtomics};
  if (NeedsNoOrder(args.op, indices, plan.bins)) {
    const bool wraps = indices.wrap_negative && IsSignedIndex(indices.dtype);
    return {StayUnique(indices) && !wraps ? ScatterPath::kDistinct : ScatterPath::kClaims};
  }
  ScatterChoice choice = ChooseRuns(shape, HasFewBins(shape), is_narrow);
  choice.order = plan.bins           ? OrderPath::kPlanned
                 : CanMerge(indices) ? OrderPath::kMerged
                                     : ChooseSort(shape.m);
  if (choice.order == OrderPath::kSorted) {
    choice.bucket_bits = ChooseBucketBits(args);
    choice.carries = shape.outer == 1 && shape.inner == 1 && ElementBytes(args.dtype) == 4;
  }
  // Staging must not leave too many of a block's threads idle.
  constexpr int64_t kLeastBusyThreads = 64, kMostRows = 32;
  const int64_t most = Min(Min(kStagedThreads / shape.n, shape.outer), kMostRows);
  const int64_t least = CeilDiv(kLeastBusyThreads, shape.n);
  if (HasFewBins(shape) && is_narrow && least <= most && !choice.carries) {
    choice.path = ScatterPath::kRunsStaged;
    choice.group = Min(most, Max(least, Rows(shape) * choice.even_runs / kEnoughBlocks));
  }
  return choice;
}

// How weighted windows are read.
enum class ReadPath { kGeneral, kNearest, kLinear, kLines, kLinesOfPairs };

inline ReadPath ChooseReadPath(const ReadWindowsArgs& args) {
  const Windows& w = args.windows;
  const int64_t cell_bytes = w.channels * ElementBytes(args.dtype),
                real = ComponentBytes(args.dtype);
  const auto [least, most] = std::minmax_element(w.size, w.size + w.rank);
  const int64_t cells = Geometry(w).cells,
                reals = Max(cells, w.points) * w.batch * cell_bytes / real;
  const auto& derivatives = w.coordinates.derivatives;
  if (real < 4 || w.part.lows || w.rank > 3 || !*least || !cells || !reals || reals > INT32_MAX)
    return ReadPath::kGeneral;
  if (*least == *most && *most <= 2 && !(derivatives[0] | derivatives[1] | derivatives[2]))
    return *most == 1 ? ReadPath::kNearest : ReadPath::kLinear;
  // With a sector in each cell, a thread for each real wastes nothing.
  const bool in_pairs = WidestAccess(args.grid, args.result, cell_bytes) >= 2 * real;
  if (w.rank == 1 || cell_bytes >= kSectorBytes || *most * cell_bytes > (real << (7 + in_pairs)) ||
      *most > 2 * w.size[w.rank - 1])
    return ReadPath::kGeneral;
  return in_pairs ? ReadPath::kLinesOfPairs : ReadPath::kLines;
}

// As many of `sampled_dot`'s results as a warp has lanes, unless that leaves too few warps.
inline int DotsForEachWarp(int64_t results, int partials) {
  int count = kWarp / partials;
  while (count < kWarp && results / count > 8192) count *= 2;
  return count;
}

}  // namespace jaxext::cuda
