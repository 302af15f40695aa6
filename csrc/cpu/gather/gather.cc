// Gather moves bytes, so it is compiled for each row width, not for each dtype. A block of indices
// is checked once, in vectors, and then serves every row of outer in the task.
#include <algorithm>
#include <limits>

#include "csrc/cpu/base/bins.h"
#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {
namespace {

struct RowCopy {
  int64_t stride;  // Bytes from one row to the next, in both arrays.
  int64_t bytes;   // Bytes to copy of each.
  int ahead;       // The prefetch distance, or 0.
  bool streams;    // Whether to write past the cache.
};

// kBytes is the width of a whole row, or 0 for any.
template <int kBytes, class Bin>
void CopyRows(char* __restrict to, const char* __restrict table, const Bin* __restrict bins,
              int count, RowCopy copy) {
  const int64_t stride = kBytes ? kBytes : copy.stride, bytes = kBytes ? kBytes : copy.bytes;
  auto copy_row = [&](int i) { CopyRow(to + i * stride, table + bins[i] * stride, bytes); };
  int i = 0;
  if (copy.ahead) {
    for (int next = 0; next < count; ++next) {
      PrefetchRow(table + bins[next] * stride, bytes);
      PrefetchRow(to + next * stride, bytes);
      if (next >= copy.ahead) copy_row(i++);
    }
  }
  constexpr int kPerLine = kBytes ? kCacheLine / kBytes : 1;
  for (; i + kPerLine <= count; i += kPerLine) {
    PrefetchStream(to + i * stride, Min(kPerLine * bytes, kStreamAheadBytes));
    __builtin_prefetch(bins + i + kTermsAtOnce, 0, 2);
    for (int k = 0; k < kPerLine; ++k) copy_row(i + k);
  }
  for (; i < count; ++i) copy_row(i);
}

// Each line that is copied fetches one of a later row, which keeps the memory evenly busy.
template <class Bin>
void StreamRows(char* to, const char* table, const Bin* bins, int count, RowCopy copy) {
  const int ahead = CeilDiv(kPolicy.rows_ahead, copy.bytes);
  for (int i = 0; i < count; ++i, to += copy.stride) {
    const char* row = table + bins[i] * copy.stride;
    const char* later = table + bins[Min(i + ahead, count - 1)] * copy.stride;
    ForPieces<kCacheLine>(copy.bytes, [&](int64_t at, auto size) {
      PrefetchRow(later + at, size);
      StreamOut<size>(to + at, row + at);
    });
  }
  EndStreaming();
}

template <class Bin, int kBytes = kCacheLine>
auto ChooseCopyRows(const RowCopy& copy) -> decltype(&StreamRows<Bin>) {
  if (copy.streams) return &StreamRows<Bin>;
  if constexpr (kBytes > 0) {
    if (copy.bytes != kBytes || copy.stride != kBytes) return ChooseCopyRows<Bin, kBytes / 2>(copy);
  }
  if constexpr (kBytes > 0 && kBytes <= 16) {
    return &CopyRows<kBytes, Bin>;
  } else {
    return Dispatch<&CopyRows<kBytes, Bin>>();
  }
}

template <class Bin>
Bin Largest(const Bin* bins, int count) {
  Bin largest = 0;
  for (int i = 0; i < count; ++i) largest = Max(largest, bins[i]);
  return largest;
}

class GatherTask {
 public:
  GatherTask(const GatherArgs& args, int64_t first_byte, int64_t bytes)
      : args_(args), first_byte_(first_byte) {
    const int64_t stride = args.shape.inner * args.element_bytes;
    const auto [batch, outer, n, m, inner] = args.shape;
    const bool is_large =
        stride >= kCacheLine && batch * outer * (m + Min(n, m)) * stride > kPolicy.shared_cache;
    const bool streams = CanStream(static_cast<char*>(args.result) + first_byte, stride) &&
                         Takes("streamed_rows", is_large);
    const bool prefetches = Takes("prefetched_rows", is_large || IsBeyondCache(n * stride));
    copy_ = {stride, bytes, prefetches ? PrefetchDistance(bytes) : 0, streams};
  }

  // Rows [first_row, end_row) lie in one batch.
  template <class Index>
  void CopyBlock(const Index* indices, int64_t batch, int64_t first_row, int64_t end_row,
                 int64_t position, int count) {
    using Bin = std::make_unsigned_t<Index>;
    const int64_t n = args_.shape.n;
    const Bin* as_bins = reinterpret_cast<const Bin*>(indices) + batch * args_.shape.m + position;
    Tally(count * (1 + end_row - first_row));
    const Bin largest = Dispatch<&Largest<Bin>>()(as_bins, count);
    if (largest <= Bin{std::numeric_limits<Index>::max()} && largest < static_cast<uint64_t>(n)) {
      return CopyInRange(as_bins, first_row, end_row, position, count);
    }
    uint64_t bins[kTermsAtOnce];
    int dropped[kTermsAtOnce], drops = 0;
    const int inside =
        ReadBins(args_.indices, 1, n, {batch * args_.shape.m + position, count}, {0, n}, bins);
    for (int i = 0; inside < count && i < count; ++i) {
      const bool is_dropped = bins[i] == static_cast<uint64_t>(n);
      bins[i] = is_dropped ? 0 : bins[i];
      dropped[drops] = i, drops += is_dropped;
    }
    for (int64_t row = first_row; row < end_row; ++row) {
      if (drops < count) CopyInRange(bins, row, row + 1, position, count);
      for (int i = 0; i < drops; ++i) {
        FillRow(Result(row, position + dropped[i]), copy_.bytes, args_.fill, args_.element_bytes);
      }
    }
  }

 private:
  char* Result(int64_t row, int64_t position) const {
    return static_cast<char*>(args_.result) + (row * args_.shape.m + position) * copy_.stride +
           first_byte_;
  }

  template <class Bin>
  void CopyInRange(const Bin* bins, int64_t first_row, int64_t end_row, int64_t position,
                   int count) const {
    const auto copy_rows = ChooseCopyRows<Bin>(copy_);
    const char* operand = static_cast<const char*>(args_.operand) + first_byte_;
    for (int64_t row = first_row; row < end_row; ++row) {
      copy_rows(Result(row, position), operand + row * args_.shape.n * copy_.stride, bins, count,
                copy_);
    }
  }

  const GatherArgs& args_;
  int64_t first_byte_;
  RowCopy copy_;
};

// There is a task for each piece of the rows of outer, of the positions and of a row's bytes.
struct GatherSplit {
  int64_t row_tiles, position_tiles, byte_tiles;
};

void GatherTile(const GatherArgs& args, const GatherSplit& split, int64_t tile) {
  const Shape& shape = args.shape;
  auto next_range = [&](int64_t size, int64_t tiles) {
    const int64_t i = tile % tiles;
    tile /= tiles;
    return std::pair(EvenCut(size, tiles, i), EvenCut(size, tiles, i + 1));
  };
  const auto columns = next_range(shape.inner, split.byte_tiles);
  const auto positions = next_range(shape.m, split.position_tiles);
  const auto rows = next_range(Rows(shape), split.row_tiles);
  GatherTask task(args, columns.first * args.element_bytes,
                  (columns.second - columns.first) * args.element_bytes);
  // Rows of outer take turns on some indices only as far as their tables fit in the cache together.
  const int64_t together = CeilDiv(kPolicy.cache, shape.n * shape.inner * args.element_bytes + 1);
  WithIndexType(args.indices, [&](const auto* indices) {
    for (int64_t row = rows.first, end; row < rows.second; row = end) {
      const int64_t batch = row / shape.outer;
      end = std::min({rows.second, (batch + 1) * shape.outer, row + together});
      for (int64_t j = positions.first; j < positions.second; j += kTermsAtOnce) {
        task.CopyBlock(indices, batch, row, end, j,
                       std::min<int64_t>(kTermsAtOnce, positions.second - j));
      }
    }
  });
}

bool HasFewRows(const GatherArgs& args) {
  const Shape& shape = args.shape;
  const bool is_small =
      Rows(shape) * shape.m < kRun && 2 * ExtentsOf(args).result.bytes <= kPolicy.small_call;
  return Takes("few_rows", is_small || (shape.m <= kPolicy.few_rows &&
                                        shape.inner * args.element_bytes <= kCacheLine));
}

void GatherFewRows(const GatherArgs& args, int64_t first_row, int64_t end_row) {
  const int64_t n = args.shape.n, m = args.shape.m;
  const char* operand = static_cast<const char*>(args.operand);
  char* result = static_cast<char*>(args.result);
  WithKnownWidth(args.shape.inner * args.element_bytes, [&](auto bytes) {
    auto copy = [=, &args](int64_t row, int64_t j, int64_t bin) {
      char* to = result + (row * m + j) * bytes;
      if (bin < 0) return FillRow(to, bytes, args.fill, args.element_bytes);
      CopyRow(to, operand + (row * n + bin) * bytes, bytes);
    };
    ForEachIndex(args.shape, args.indices, first_row, end_row, copy);
  });
}

}  // namespace

bool DoWithoutJob(const GatherArgs& args) {
  if (ExtentsOf(args).result.bytes == 0) return true;
  HasFewRows(args) ? GatherFewRows(args, 0, Rows(args.shape)) : GatherTile(args, {1, 1, 1}, 0);
  return true;
}

Job JobOf(const GatherArgs& args, int64_t threads) {
  const int64_t rows = Rows(args.shape), tasks = EvenTasks(Cost(args), threads);
  if (ExtentsOf(args).result.bytes == 0) return {};
  AdviseHugePages(args.result, ExtentsOf(args).result.bytes);
  if (HasFewRows(args))
    return Over(rows, tasks, [=](int64_t begin, int64_t end) { GatherFewRows(args, begin, end); });
  GatherSplit split;
  split.row_tiles = rows >= 2 * tasks || rows % tasks == 0 ? tasks : rows;
  split.position_tiles = AtLeastOne(CeilDiv(tasks, split.row_tiles), args.shape.m);
  split.byte_tiles = AtLeastOne(CeilDiv(tasks, split.row_tiles * split.position_tiles),
                                args.shape.inner * args.element_bytes / kPolicy.narrowest_tile);
  return Tasks(split.row_tiles * split.position_tiles * split.byte_tiles,
               [=](int64_t tile) { GatherTile(args, split, tile); });
}

}  // namespace jaxext::cpu
