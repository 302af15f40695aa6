#include "csrc/cpu/tuning.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "csrc/core/bin.h"
#include "csrc/core/reduce.h"
#include "csrc/core/window.h"

namespace jaxext::cpu {
namespace {

constexpr int64_t kMaxPartBins = int64_t{1} << 30;  // Bins within a part are 32-bit.
constexpr int64_t kMaxColumnBytes = 16 << 10;
constexpr int64_t kMinColumnBytes = 1 << 10;
constexpr int64_t kByBinRowBytes = 512;
constexpr int64_t kSharedCacheBytes = 32 << 20;
constexpr int64_t kLeastWindowShareBytes = 512;
constexpr int64_t kUsesToRepayCopy = 16;  // Of each cell of a grid.
constexpr int64_t kSamplesPerPart = 128;
// Below these, setting up a faster loop costs more than it saves.
constexpr int64_t kSmallCallBytes = 16 << 10;
constexpr int64_t kFewBytesForEachRow = 4 << 10;
constexpr int64_t kMostFewRows = 8, kMostFewTerms = 1024, kFewestTermsToGroup = 32;
constexpr int64_t kMostFewRepeats = 256, kMostFewHalves = 176;
constexpr int64_t kMostSparseFewTerms = 1 << 15;

int64_t Clamp(int64_t value, int64_t most) { return std::max<int64_t>(1, std::min(value, most)); }

int64_t UsefulThreads(int64_t bytes, int64_t threads) {
  return bytes < kSerialBytes ? 1 : Clamp(bytes / kTaskBytes, threads);
}

// An element costs at least as much as moving 8 bytes, and a miss costs a whole cache line.
int64_t CostOfRow(int64_t row_bytes, int64_t n) {
  return std::max<int64_t>(row_bytes, n * row_bytes > kCacheBytes ? kCacheLine : 8);
}

// Narrow rows that share their indices are interleaved to fill a vector.
int64_t GroupSize(const Shape& shape, int64_t row_bytes) {
  const bool narrow = row_bytes <= 16 && (row_bytes & (row_bytes - 1)) == 0;
  if (!narrow || shape.m < shape.n || IsBeyondCache(shape.n * kCacheLine)) return 1;
  int64_t group = std::min<int64_t>(kMaxGroup, 2 * kCacheLine / row_bytes);
  while (group > shape.outer) group /= 2;
  return group;
}

bool IsOrdered(const ScatterArgs& args) {
  return !KeepsLast(args.op) &&
         WithCombiner(args.op, args.dtype, [](auto combiner) { return combiner.kOrdered; });
}

// Joining chunks replays half a run for each bin and chunk, on one thread, or one term if the order
// does not matter. This keeps that below half of a chunk's own work, or an eighth where there are
// bins to share out instead.
int64_t MostChunks(const ScatterArgs& args, int64_t bins) {
  if (KeepsLast(args.op)) return 1;
  const int64_t joins = args.shape.m / (IsOrdered(args) ? kRun : 2) / (bins > 1 ? 4 * bins : 1);
  return Clamp(static_cast<int64_t>(std::sqrt(joins)), INT32_MAX);
}

std::vector<int64_t> SortedSample(const ScatterArgs& args, int64_t index_stride, int64_t size) {
  const int64_t total = args.shape.batch * args.shape.m, n = args.shape.n;
  std::vector<int64_t> sample;
  sample.reserve(size);
  for (int64_t i = 0; i < size; ++i) {
    // The jitter keeps the sample out of step with periodic tables.
    const int64_t at = (TileStart(total, size, i) + i * 2654435761 % (total / size + 1)) % total;
    const int64_t bin = WithIndexType(args.indices, [&](const auto* indices) {
      return BinOf(indices[at * index_stride], n, args.indices);
    });
    if (bin >= 0 && bin < n) sample.push_back(bin);
  }
  std::sort(sample.begin(), sample.end());
  return sample;
}

// Whether `count` equal ranges of bins have equal shares of the sample, give or take its noise.
bool LooksEven(int64_t n, int64_t count, const std::vector<int64_t>& sample) {
  const int64_t size = sample.size(), share = CeilDiv(size, count);
  auto begin = sample.begin();
  for (int64_t i = 1; i <= count; ++i) {
    const auto end = std::lower_bound(begin, sample.end(), TileStart(n, count, i));
    const int64_t excess = end - begin - share;
    if (excess > 0 && excess * excess > std::min(2 * size, 16 * share)) return false;
    begin = end;
  }
  return true;
}

// Cuts the bins into about `count` parts with equal shares of the updates. A bin with several
// shares becomes a part by itself, in more chunks.
std::vector<Part> CutBins(const ScatterArgs& args, int64_t count, int64_t chunks,
                          const std::vector<int64_t>& sample) {
  const int64_t n = args.shape.n;
  const int64_t size = sample.size();
  std::vector<Part> parts;
  int64_t next = 0;
  auto cut_at = [&](int64_t end, int64_t part_chunks) {
    while (next < end) {
      const int64_t bins = std::min(end - next, kMaxPartBins);
      parts.push_back({next, bins, Clamp(part_chunks, MostChunks(args, bins))});
      next += bins;
    }
  };
  // Even cuts are exact for even indices. Mixed with the sample's, they would leave large parts.
  const bool is_even = LooksEven(n, count, sample);
  for (int64_t i = 1; i < count; ++i) {
    if (is_even) {
      cut_at(TileStart(n, count, i), chunks);
      continue;
    }
    const auto [low, high] =
        std::equal_range(sample.begin(), sample.end(), sample[TileStart(size, count, i)]);
    cut_at(*low, chunks);
    const int64_t hot_chunks = ((high - low) * count * chunks + size / 2) / size;
    if (hot_chunks > chunks) cut_at(*low + 1, hot_chunks);
  }
  cut_at(n, chunks);
  return parts;
}

int64_t WindowTraffic(const Windows& windows, DType dtype) {
  const int64_t each = Geometry(windows).block * windows.channels * ElementBytes(dtype);
  return windows.batch * windows.outer * windows.points * Max<int64_t>(each, 2 * kCacheLine);
}

int64_t CostOfUpdates(const ScatterArgs& args) {
  return args.shape.m * CostOfRow(args.shape.inner * ElementBytes(args.dtype), args.shape.n);
}

int64_t CostOfCopy(const ScatterArgs& args) {
  return args.operand == args.result ? 0
                                     : args.shape.n * args.shape.inner * ElementBytes(args.dtype);
}

// Whether some bin may get a whole run of terms. Bins share the counters.
bool MayFillRun(const ScatterArgs& args) {
  const auto [batch, outer, n, m, inner] = args.shape;
  if (m > n * kRun * 3 / 4) return true;
  for (int64_t first = 0; first < batch * m; first += m) {
    uint8_t counts[2 * kMostSparseFewTerms / 8];
    const uint32_t mask = Max<int64_t>(SharedCounters(m), 256) - 1;
    std::memset(counts, 0, mask + 1);
    const int seen = WithIndexType(args.indices, [&, n = n, end = first + m](const auto* indices) {
      uint8_t seen = 0;
      for (int64_t j = first; j < end; ++j) {
        const uint64_t index = indices[j];
        const bool fits = __builtin_expect(index < static_cast<uint64_t>(n), 1);
        seen |= ++counts[(fits ? index : BinOf(indices[j], n, args.indices)) & mask];
      }
      return seen;
    });
    if (seen >= kRun) return true;
  }
  return false;
}

// Whether many indices seem to repeat the one before. The other paths sum those in registers.
bool RepeatsOften(const ScatterArgs& args) {
  if (args.shape.m <= kMostFewRepeats || args.shape.n == 1) return false;
  return WithIndexType(args.indices, [](const auto* indices) {
    return indices[0] == indices[3] && indices[8] == indices[11] && indices[40] == indices[43];
  });
}

bool IsSparse(int64_t bins, int64_t m) { return bins / 16 > m; }

// It pays by saving the result's trips to and from memory, so it needs a large result that is new.
// Bins must mostly have less than a run of terms.
bool PaysToSumByBin(const ScatterArgs& args, int64_t lane_bytes) {
  const Shape& shape = args.shape;
  const int64_t rows = Rows(shape) * (shape.m + (args.operand ? 2 : 1) * shape.n);
  return args.operand != args.result && lane_bytes >= kByBinRowBytes &&
         rows * shape.inner * ElementBytes(args.dtype) > kSharedCacheBytes &&
         IsBeyondCache(shape.n * lane_bytes) && !IsSparse(shape.n, shape.m) &&
         shape.m / (kRun / 2) < shape.n && shape.m <= UINT32_MAX;
}

}  // namespace

int64_t BytesMoved(const GatherArgs& args) { return 2 * ExtentsOf(args).result.bytes; }

int64_t BytesMoved(const ScatterArgs& args) {
  const Extents arrays = ExtentsOf(args);
  return 2 * arrays.updates.bytes + (args.operand == args.result ? 0 : arrays.result.bytes);
}

int64_t Traffic(const GatherArgs& args) {
  const Shape& shape = args.shape;
  return Rows(shape) * shape.m * CostOfRow(shape.inner * args.element_bytes, shape.n);
}

int64_t Traffic(const ScatterArgs& args) {
  return Rows(args.shape) * (CostOfUpdates(args) + CostOfCopy(args));
}

int64_t Traffic(const ReduceArgs& args) { return Traffic(AsScatter(args)); }

int64_t Traffic(const SparseMatmulArgs& args) {
  return Max(Traffic(AsScatter(args)), args.shape.batch * args.outer * args.shape.m * 16);
}

int64_t Traffic(const SampledDotArgs& args) {
  return args.shape.batch * args.shape.m * 2 * Max<int64_t>(RowBytes(args.shape, args.dtype), 8);
}

int64_t Traffic(const BilinearFormsArgs& args) {
  return args.shape.batch * args.shape.m * Max<int64_t>(RowBytes(args.shape, args.dtype), 16);
}

int64_t Traffic(const ReadWindowsArgs& args) { return WindowTraffic(args.windows, args.dtype); }

int64_t Traffic(const AddWindowsArgs& args) {
  const int64_t copied = args.grid == args.result ? 0 : ResultExtent(args).bytes;
  return WindowTraffic(args.windows, args.dtype) + copied;
}

int64_t Traffic(const WeightGradientArgs& args) { return WindowTraffic(args.windows, args.dtype); }

int64_t Traffic(const SplineFilterArgs& args) {
  return 8 * args.outer * args.n * args.inner * ElementBytes(args.dtype);
}

int64_t TasksOverRows(int64_t rows, int64_t bytes_moved, int64_t threads) {
  threads = UsefulThreads(bytes_moved, threads);
  return threads == 1 ? 1 : std::min(rows, 4 * threads);
}

int64_t EvenTasks(int64_t bytes_moved, int64_t threads) {
  threads = UsefulThreads(bytes_moved, threads);
  return threads == 1 ? 1 : Clamp(bytes_moved / kTaskBytes, 8 * threads);
}

ExtremeSplit SplitExtreme(const ReduceArgs& args, int64_t threads) {
  const int64_t bytes = ElementBytes(args.dtype);
  const int64_t tasks = EvenTasks(args.outer * args.m * args.inner * bytes, threads);
  const int64_t column_tiles = CeilDiv(args.inner * bytes, kFoldedBytes);
  const int64_t lanes = args.outer * column_tiles;
  return {column_tiles, Clamp(tasks / lanes, args.m / kRun), tasks};
}

UnsortedPath ChooseUnsortedPath(const SparseMatmulArgs& args) {
  const bool is_wide = RowBytes(args.shape, args.dtype) >= 2 * kCacheLine;
  return is_wide && !HasMostlyEmptyRows(args.shape) ? UnsortedPath::kSorting
                                                    : UnsortedPath::kScattering;
}

// Each tile has a counter for each row, so there are no more counters than entries.
int64_t EntrySortTiles(const ProductShape& shape, int64_t threads) {
  threads = UsefulThreads(shape.batch * shape.m * 16, threads);
  return Clamp(CeilDiv(threads, shape.batch), shape.m / shape.rows);
}

int BlockPoints(const Windows& windows, DType dtype) {
  const int64_t taps = std::accumulate(windows.size, windows.size + windows.rank, int64_t{0});
  const int64_t line = windows.size[windows.rank - 1] * windows.channels * ElementBytes(dtype);
  return std::clamp<int64_t>((16 << 10) / (line + taps * PartBytes(dtype) + 1), 16,
                             kMostBlockPoints) &
         ~15;
}

bool SpreadsByCell(const Windows& windows, DType dtype, int64_t cells) {
  const int64_t reals = windows.channels * (1 + IsComplex(dtype));
  return Geometry(windows).block <= kMostCellsByCell && reals <= kMostRealsByCell &&
         windows.size[windows.rank - 1] <= 3 && cells > 0 && cells <= kMostGridCellsByCell;
}

// There a dropped cell reads zero or the fill, which would be wrong for an infinite weight, or for
// a cell of another part.
bool ReadsByCell(const Windows& windows, DType dtype, int64_t cells) {
  const bool is_tiny = Geometry(windows).block * windows.channels * (1 + IsComplex(dtype)) <= 4;
  return windows.coordinates.data && !windows.part.lows && (is_tiny || IsHalf(dtype)) &&
         SpreadsByCell(windows, dtype, cells);
}

bool PadSides(const Windows& windows, int64_t cell_bytes, int64_t slab_bytes, int64_t term_bytes,
              int64_t* sides) {
  std::copy_n(windows.grid, windows.rank, sides);
  if (term_bytes < kUsesToRepayCopy * slab_bytes || windows.rank < 3) return false;
  bool is_padded = false;
  for (int64_t a = windows.rank - 1, stride = cell_bytes; a > 0; stride *= sides[a--]) {
    if (sides[a] < 32 || sides[a] * stride % 1024) continue;
    sides[a] += a + 1 == windows.rank ? CeilDiv(3 * kCacheLine, cell_bytes) | 1 : 3;
    is_padded = true;
  }
  return is_padded;
}

bool UnwrapsGrid(const Windows& windows) {
  int64_t cells = 1;
  for (int a = 0; a < windows.rank; ++a) {
    if (ModeOf(windows, a) != OutOfRange::kModulo || windows.grid[a] < windows.size[a])
      return false;
    cells *= windows.grid[a] + windows.size[a];
  }
  return !windows.part.lows && windows.points * Geometry(windows).block >= kUsesToRepayCopy * cells;
}

SlabSplit SplitSlabs(const AddWindowsArgs& args, int64_t threads) {
  const Windows& windows = args.windows;
  const int64_t n = windows.grid[0], rows = windows.batch * windows.outer;
  const int64_t grid_bytes = ResultExtent(args).bytes, traffic = WindowTraffic(windows, args.dtype);
  threads = UsefulThreads(Traffic(args), threads);
  // A few threads each look through all the points sooner than they would sort them.
  const int64_t shares = rows >= 4 * threads ? 1 : threads / std::gcd(rows, threads);
  const int64_t window_bytes =
      Geometry(windows).block * windows.channels * ElementBytes(args.dtype);
  // Small weighted windows gain less from slabs that fit the cache than the sort would cost them.
  const bool misses_much = IsBeyondCache(grid_bytes / rows / shares) && traffic > grid_bytes / 8 &&
                           (!windows.weighted || window_bytes > 2048);
  const bool needs_small_slabs = IsHalf(args.dtype) || misses_much;
  if (shares <= kMostScannedSlabs && !needs_small_slabs)
    return {false, 0, shares, 0, threads == 1 ? 1 : Min(rows * shares, 32 * threads)};
  // Crowded points should still fall in several slabs for each thread. But each slab reads its own
  // points from all over their arrays, which for small windows costs more than the grid's misses.
  const int64_t most_bytes = windows.weighted ? 8 * kCacheBytes : kCacheBytes;
  int64_t height =
      threads == 1 ? n : CeilDiv(n, CeilDiv(Min<int64_t>(2 * threads, 8) * threads, rows));
  if (traffic > grid_bytes / 8 || IsHalf(args.dtype))
    height = Min(height, most_bytes / (grid_bytes / rows / n));
  // Each slab that a window reaches into pays for the point again, so only long ones are cut up.
  const int64_t size = Max<int64_t>(windows.size[0], 1);
  if (windows.rank == 1) height = Max(height, Min(16 * size, CeilDiv(n * rows, threads)));
  height = Max(height, Max(size / 8, 2 * size / CeilDiv(window_bytes + 1, kLeastWindowShareBytes)));
  int bits = 0;
  while ((int64_t{2} << bits) <= height || (height >= n && (int64_t{1} << bits) < n)) ++bits;
  const int64_t slabs = CeilDiv(n, int64_t{1} << bits);
  return {slabs > 1, bits, slabs,
          Clamp(CeilDiv(threads, windows.batch), windows.points / Max<int64_t>(slabs, 4096)),
          threads == 1 ? 1 : Min(rows * slabs, 32 * threads)};
}

bool HasFewTerms(const ScatterArgs& args) {
  const Shape& shape = args.shape;
  if (!args.updates) return false;
  const int64_t bytes = BytesMoved(args), row_bytes = shape.inner * ElementBytes(args.dtype);
  const bool is_serial = bytes < kSerialBytes, is_narrow = is_serial && row_bytes <= 16;
  // The other paths would convert every bin to a key and back.
  const bool is_extreme = args.op == Op::kMin || args.op == Op::kMax;
  if (is_extreme && is_narrow && shape.m <= shape.n / 2) return true;
  const bool is_sparse = is_narrow && IsSparse(shape.n, shape.m) && shape.m <= kMostSparseFewTerms;
  const bool is_ordered = IsOrdered(args);
  // Half-precision arithmetic is rounded once, so it cannot be kept in the result between terms.
  if (is_ordered && IsHalf(args.dtype) && shape.m > 1) {
    const bool is_small = is_serial && Rows(shape) * (shape.m + 16) * shape.inner <= kMostFewHalves;
    return args.op == Op::kAdd && shape.n <= INT32_MAX && (is_small || is_sparse);
  }
  // Terms that meet in a bin wait for each other, unless rows of outer are added side by side.
  if (shape.m >= kFewestTermsToGroup && shape.m >= 8 * shape.n &&
      (shape.m >= kRun || bytes > kSmallCallBytes) && GroupSize(shape, row_bytes) >= 8) {
    return false;
  }
  // With one large row of outer, the other paths can share the copy of the operand between threads.
  if (shape.m < kRun) return bytes <= kSmallCallBytes || bytes <= kFewBytesForEachRow * Rows(shape);
  const bool is_small = is_serial && Rows(shape) * shape.m <= kMostFewTerms && row_bytes <= 32;
  // Beyond the cache, the other paths' prefetching pays.
  if (!is_small && (!is_sparse || IsBeyondCache(shape.n * row_bytes))) return false;
  return !is_ordered || (CountsFewTerms(args) ? !RepeatsOften(args) : !MayFillRun(args));
}

GatherPath ChooseGatherPath(const GatherArgs& args) {
  const Shape& shape = args.shape;
  const int64_t row_bytes = shape.inner * args.element_bytes;
  const bool is_small = Rows(shape) * shape.m < kRun && BytesMoved(args) <= kSmallCallBytes;
  if (is_small || (shape.m <= kMostFewRows && row_bytes <= kCacheLine)) return GatherPath::kFewRows;
  const int64_t moved = Rows(shape) * (shape.m + std::min(shape.n, shape.m)) * row_bytes;
  if (row_bytes >= kCacheLine && moved > kSharedCacheBytes) return GatherPath::kStreaming;
  return IsBeyondCache(shape.n * row_bytes) ? GatherPath::kPrefetching : GatherPath::kPlain;
}

ScatterPath ChooseScatterPath(const ScatterArgs& args, const ScatterSplit& split, const Part& part,
                              bool can_sum_by_bin) {
  const Shape& shape = args.shape;
  if (part.chunks > 1) return ScatterPath::kChunks;
  if (args.updates) {  // These two read the updates where they lie.
    const bool mostly_overwritten = shape.m / (4 * kCoveringUpdates) >= shape.n;
    if (KeepsLast(args.op) && mostly_overwritten) return ScatterPath::kFromTheEnd;
    if (can_sum_by_bin && PaysToSumByBin(args, split.column_bytes)) return ScatterPath::kByBin;
  }
  return IsSparse(part.bins, shape.m) ? ScatterPath::kSparse : ScatterPath::kEveryBin;
}

GatherSplit SplitGather(const GatherArgs& args, int64_t threads) {
  const Shape& shape = args.shape;
  const int64_t bytes = Traffic(args), row_bytes = shape.inner * args.element_bytes;
  threads = UsefulThreads(bytes, threads);
  // Spare tasks make up for a thread that starts late.
  const int64_t tasks = threads == 1 ? 1 : Clamp(bytes / kTaskBytes, 4 * threads);
  GatherSplit split;
  split.row_tiles = Rows(shape) >= 4 * tasks ? tasks : Rows(shape);
  if (Rows(shape) % tasks == 0) split.row_tiles = tasks;
  split.position_tiles = Clamp(CeilDiv(tasks, split.row_tiles), shape.m);
  split.byte_tiles =
      Clamp(CeilDiv(tasks, split.row_tiles * split.position_tiles), row_bytes / kMinColumnBytes);
  return split;
}

ScatterSplit SplitScatter(const ScatterArgs& args, int64_t threads, int64_t index_stride) {
  const Shape& shape = args.shape;
  const int64_t row_bytes = shape.inner * ElementBytes(args.dtype);
  threads = UsefulThreads(Traffic(args), threads);

  ScatterSplit split;
  split.group = GroupSize(shape, row_bytes);
  // Smaller groups are a cheaper way to more tasks than parts are.
  while (split.group > 1 && shape.batch * CeilDiv(shape.outer, split.group) < threads) {
    split.group /= 2;
  }
  split.groups = CeilDiv(shape.outer, split.group);
  int64_t lanes = shape.batch * split.groups;
  const int64_t column_tiles =
      std::max(CeilDiv(row_bytes, kMaxColumnBytes),
               shape.n >= 4 * threads ? 1 : Clamp(CeilDiv(threads, lanes), row_bytes / kCacheLine));
  split.column_bytes =
      std::min(row_bytes, CeilDiv(CeilDiv(row_bytes, column_tiles), kCacheLine) * kCacheLine);
  split.column_tiles = CeilDiv(row_bytes, split.column_bytes);
  lanes *= split.column_tiles;
  split.lane_tiles = threads == 1 ? 1 : std::min(lanes, 8 * threads);
  if (threads == 1 && shape.n <= kMaxPartBins) {
    split.parts = {{0, shape.n, 1}};
    return split;
  }

  // With few lanes, each is shared out so that the tasks fill a whole number of rounds.
  const int64_t shares = lanes >= 4 * threads ? 1
                         : lanes > threads / 4
                             ? std::min<int64_t>(threads / std::gcd(lanes, threads), 8)
                             : CeilDiv(threads, lanes);
  const int64_t most_chunks = Clamp(MostChunks(args, shape.n), shares);
  int64_t chunks = most_chunks;
  while (shares % chunks) --chunks;
  if (chunks * shape.n < shares) chunks = most_chunks;
  const int64_t parts = CeilDiv(shares, chunks);
  const bool sampled =
      shares > 1 && parts > 1 && CostOfUpdates(args) > CostOfCopy(args) / 4 && shape.m > 0;
  split.parts = CutBins(args, parts, chunks,
                        SortedSample(args, index_stride, sampled ? parts * kSamplesPerPart : 0));
  return split;
}

}  // namespace jaxext::cpu
