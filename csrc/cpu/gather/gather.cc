// Gather moves bytes, so it is compiled for each row width, not for each dtype. A block of indices
// is checked once, in vectors, and then serves every row of outer in the task.
#include <algorithm>
#include <limits>

#include "csrc/core/bin.h"
#include "csrc/core/validate.h"
#include "csrc/cpu/few_positions.h"
#include "csrc/cpu/gather/few_rows.h"
#include "csrc/cpu/isa.h"
#include "csrc/cpu/job.h"
#include "csrc/cpu/memory.h"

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
  const int ahead = CeilDiv(kRowsAheadBytes, copy.bytes);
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

template <class Bin>
auto ChooseCopyRows(const RowCopy& copy) {
  if (copy.streams) return &StreamRows<Bin>;
  switch (copy.bytes == copy.stride ? copy.bytes : 0) {
    case 1:
      return &CopyRows<1, Bin>;
    case 2:
      return &CopyRows<2, Bin>;
    case 4:
      return &CopyRows<4, Bin>;
    case 8:
      return &CopyRows<8, Bin>;
    case 16:
      return &CopyRows<16, Bin>;
    case 32:
      return Dispatch<&CopyRows<32, Bin>>();
    case 64:
      return Dispatch<&CopyRows<64, Bin>>();
    default:
      return Dispatch<&CopyRows<0, Bin>>();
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
    const GatherPath path = ChooseGatherPath(args);
    const bool streams = path == GatherPath::kStreaming &&
                         CanStream(static_cast<char*>(args.result) + first_byte, stride);
    copy_ = {stride, bytes, path == GatherPath::kPlain ? 0 : PrefetchDistance(bytes), streams};
  }

  // Rows [first_row, end_row) lie in one batch.
  template <class Index>
  void CopyBlock(const Index* indices, int64_t first_row, int64_t end_row, int64_t position,
                 int count) {
    using Bin = std::make_unsigned_t<Index>;
    const int64_t n = args_.shape.n;
    const Bin* as_bins = reinterpret_cast<const Bin*>(indices);
    const Bin largest = Dispatch<&Largest<Bin>>()(as_bins, count);
    if (largest <= Bin{std::numeric_limits<Index>::max()} && largest < static_cast<uint64_t>(n)) {
      return CopyInRange(as_bins, first_row, end_row, position, count);
    }
    uint64_t bins[kTermsAtOnce];
    int dropped[kTermsAtOnce], drops = 0;
    for (int i = 0; i < count; ++i) {
      const int64_t bin = BinOf(indices[i], n, args_.indices);
      const bool inside = bin >= 0 && bin < n;
      bins[i] = inside ? bin : 0;
      dropped[drops] = i;
      drops += !inside;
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

void GatherTile(const GatherArgs& args, const GatherSplit& split, int64_t tile) {
  const Shape& shape = args.shape;
  auto next_range = [&](int64_t size, int64_t tiles) {
    const int64_t i = tile % tiles;
    tile /= tiles;
    return std::pair(TileStart(size, tiles, i), TileStart(size, tiles, i + 1));
  };
  const auto columns = next_range(shape.inner, split.byte_tiles);
  const auto positions = next_range(shape.m, split.position_tiles);
  const auto rows = next_range(Rows(shape), split.row_tiles);
  GatherTask task(args, columns.first * args.element_bytes,
                  (columns.second - columns.first) * args.element_bytes);
  const int64_t together = TablesTogether(shape.n * shape.inner * args.element_bytes);
  WithIndexType(args.indices, [&](const auto* indices) {
    for (int64_t row = rows.first, end; row < rows.second; row = end) {
      const int64_t batch = row / shape.outer;
      end = std::min({rows.second, (batch + 1) * shape.outer, row + together});
      for (int64_t j = positions.first; j < positions.second; j += kTermsAtOnce) {
        task.CopyBlock(indices + batch * shape.m + j, row, end, j,
                       std::min<int64_t>(kTermsAtOnce, positions.second - j));
      }
    }
  });
}

}  // namespace

Job GatherJob(const GatherArgs& args, int64_t threads) {
  const int64_t row_bytes = args.shape.inner * args.element_bytes;
  const int64_t result_bytes = Rows(args.shape) * args.shape.m * row_bytes;
  if (result_bytes == 0) return {};
  AdviseHugePages(args.result, result_bytes);
  if (ChooseGatherPath(args) == GatherPath::kFewRows)
    return JobOverRows(GatherFewRows, args, threads);
  const GatherSplit split = SplitGather(args, threads);
  return {{split.row_tiles * split.position_tiles * split.byte_tiles,
           [args, split](int64_t tile) { GatherTile(args, split, tile); }}};
}

}  // namespace jaxext::cpu
