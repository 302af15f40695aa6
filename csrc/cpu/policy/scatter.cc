#include "csrc/cpu/policy/scatter.h"

#include <algorithm>
#include <numeric>

#include "csrc/cpu/base/tile_view.h"

namespace jaxext::cpu {
namespace {

// How many narrow rows that share their indices it pays to pack side by side.
int64_t GroupSize(const Shape& shape, int64_t row_bytes) {
  if (row_bytes > 16 || row_bytes & (row_bytes - 1) || shape.outer == 1) return 1;
  if (!Takes("groups", shape.m >= shape.n && !IsBeyondCache(shape.n * kCacheLine))) return 1;
  int64_t group = Min<int64_t>(kMostInGroup, 2 * kCacheLine / row_bytes);
  while (group > shape.outer) group /= 2;
  return group;
}

// With more, joining them would take longer than summing them.
int64_t MostChunks(const ScatterArgs& args, int64_t terms, int64_t bins) {
  const auto each = IsOrdered(args.op, args.dtype) ? kPolicy.ordered_join : kPolicy.unordered_join;
  return AtLeastOne(terms / bins / each, terms);
}

// The bins of some terms, and evenly spaced ones in proportion to the cost of copying the operand.
std::vector<uint64_t> SampleOfWork(const ScatterArgs& args, int64_t index_stride, int64_t count) {
  const auto [batch, outer, n, m, inner] = args.shape;
  const double copy = CostOfCopy(args), terms = Cost(args) - copy;
  if (count == 1 || terms <= copy / 4) return {};
  const std::vector<uint32_t> picked = SamplePositions(batch * m, count);
  const int size = picked.size(), evenly = size * copy / terms;
  std::vector<uint64_t> bins(size + evenly);
  ReadBins(args.indices, index_stride, n, {0, size, picked.data()}, {0, n}, bins.data());
  for (int i = 0; i < evenly; ++i) bins[size + i] = n / evenly * i;
  return bins;
}

// Shares each tile between so many threads: by positions, by bins, or both.
void ShareOut(const ScatterArgs& args, int64_t shares, int64_t index_stride, ScatterSplit& split) {
  const int64_t n = args.shape.n, m = args.shape.m, most_chunks = MostChunks(args, m, n);
  const bool is_shared = shares > 1 && m > 0 && n <= kMostRangeBins;
  const int64_t too_few = std::clamp<int64_t>(shares / kPolicy.scans, 2, kPolicy.enough_chunks);
  if (is_shared && Takes("chunks", most_chunks > too_few)) {
    split.cuts.ranges = {{0, n, Min(shares, Max<int64_t>(most_chunks, 2))}};
    return;
  }
  // A scan also fetches others' terms, which costs little if they are single, stored values.
  const bool is_light = args.updates && split.column_bytes <= 8;
  const int64_t scans = Max(kPolicy.scans + is_light, split.column_bytes / kPolicy.scan_cost);
  const bool partitions = is_shared && m <= UINT32_MAX && Takes("partition", shares > scans);
  // With terms that cost nothing to find, spare ranges make up for a poor sample.
  const int64_t count = partitions ? 2 * shares : shares;
  split.cuts = Cuts(n, count, 1, kMostRangeBins, SampleOfWork(args, index_stride, count));
  for (Range& range : split.cuts.ranges)
    range.shares = Min(range.shares, MostChunks(args, m / count * range.shares, range.size));
  const int64_t term_bytes = 4 + (split.column_bytes < kCacheLine ? split.column_bytes : 4);
  if (partitions) split.pages = Min(m, Max(shares, m * term_bytes / kPolicy.page));
}

bool IsSparseAndSmall(const ScatterArgs& args) {
  return BytesMoved(args) < kPolicy.serial_cost && RowBytes(args) <= 16 &&
         IsSparse(args.shape.n, args.shape.m) && args.shape.m <= kPolicy.few_sparse_terms;
}

}  // namespace

ScatterSplit SplitScatter(const ScatterArgs& args, int64_t threads, int64_t index_stride) {
  const auto [batch, outer, n, m, inner] = args.shape;
  const int64_t row_bytes = RowBytes(args);
  ScatterSplit split;
  split.group = GroupSize(args.shape, row_bytes);
  // Smaller groups are a cheaper way to more tasks than ranges are.
  while (split.group > 1 && batch * CeilDiv(outer, split.group) < threads) split.group /= 2;
  split.groups = CeilDiv(outer, split.group);
  const int64_t for_threads =
      AtLeastOne(CeilDiv(threads, batch * split.groups), row_bytes / kPolicy.narrowest_tile);
  const int64_t columns =
      Max(CeilDiv(row_bytes, kPolicy.widest_tile), n < 4 * threads ? for_threads : 1);
  split.column_bytes = Min(row_bytes, CeilDiv(row_bytes, columns * kCacheLine) * kCacheLine);
  split.column_tiles = CeilDiv(row_bytes, split.column_bytes);
  const int64_t tiles = split.tiles = batch * split.groups * split.column_tiles;
  split.tile_sets = threads == 1 ? 1 : Min(tiles, kPolicy.tasks_for_each_thread * threads);
  if (threads == 1 && n <= kMostRangeBins) return split.cuts.ranges = {{0, n}}, split;
  // With few tiles, each is shared out so that the tasks fill a whole number of rounds.
  const int64_t rounded = Min(threads / std::gcd(tiles, threads), kPolicy.scans);
  ShareOut(args, tiles >= 2 * threads ? 1 : Max(rounded, CeilDiv(threads, tiles)), index_stride,
           split);
  return split;
}

bool PaysToCombineFew(const ScatterArgs& args) {
  const Shape& shape = args.shape;
  const int64_t bytes = BytesMoved(args), row_bytes = RowBytes(args);
  const bool is_serial = bytes < kPolicy.serial_cost;
  // The other paths would convert every bin to a key and back.
  const bool is_extreme = args.op == Op::kMin || args.op == Op::kMax;
  if (is_extreme && is_serial && row_bytes <= 16 && shape.m <= shape.n / 2) return true;
  // Terms that meet in a bin wait for each other, unless rows of outer are added side by side.
  if (shape.m >= Max<int64_t>(kRun / 2, 8 * shape.n) &&
      (shape.m >= kRun || bytes > kPolicy.small_call) && GroupSize(shape, row_bytes) >= 8) {
    return false;
  }
  if (shape.m < kRun)
    return bytes <= Max(kPolicy.small_call, kPolicy.few_for_each_row * Rows(shape));
  if (is_serial && Rows(shape) * shape.m <= kPolicy.few_terms && row_bytes <= 32) return true;
  return IsSparseAndSmall(args) && !IsBeyondCache(shape.n * row_bytes);  // Or prefetching pays.
}

bool PaysToSumFewHalves(const ScatterArgs& args) {
  const int64_t values = Rows(args.shape) * (args.shape.m + 16) * args.shape.inner;
  return IsSparseAndSmall(args) ||
         (BytesMoved(args) < kPolicy.serial_cost && values <= kPolicy.few_halves);
}

// It saves the result's trips to and from memory, so it needs a large result that is new. Bins must
// mostly have less than a run of terms.
bool PaysToSumByBin(const ScatterArgs& args, int64_t tile_bytes) {
  const Shape& shape = args.shape;
  const int64_t rows = Rows(shape) * (shape.m + (args.operand ? 2 : 1) * shape.n);
  return args.operand != args.result && tile_bytes >= kPolicy.by_bin_row &&
         rows * RowBytes(args) > kPolicy.shared_cache && IsBeyondCache(shape.n * tile_bytes) &&
         !IsSparse(shape.n, shape.m) && shape.m / (kRun / 2) < shape.n;
}

}  // namespace jaxext::cpu
