// A product along an axis of x other than its first. A few rows of outer at a time are packed side
// by side, which makes them one product with wider rows, and the result is unpacked.
#include "csrc/cpu/base/tile_view.h"
#include "csrc/cpu/product/paths.h"

namespace jaxext::cpu {
namespace {

// One batch's matrix, with no dense arrays yet.
SparseMatmulArgs MatrixOfBatch(SparseMatmulArgs args, int64_t batch) {
  auto skip = [&](auto*& array, int64_t bytes) {
    using Pointer = std::decay_t<decltype(array)>;
    if (array)
      array = reinterpret_cast<Pointer>(reinterpret_cast<const char*>(array) + batch * bytes);
  };
  const auto [batches, rows, cols, m, heads, width] = args.shape;
  skip(args.starts, (rows + 1) * 4);
  skip(args.entries.cols.data, m * args.entries.stride * ElementBytes(args.entries.cols.dtype));
  skip(args.weights, (args.codes.bytes ? args.codes.count : m) * heads * StoredWeightBytes(args));
  skip(args.weight_positions, m * 4);
  skip(args.codes.data, m * args.codes.bytes);
  skip(args.addend.alpha, heads * FactorBytes(args.dtype, args.addend.real_alpha));
  skip(args.addend.beta, heads * FactorBytes(args.dtype, args.addend.real_beta));
  args.shape.batch = args.outer = 1;
  return args;
}

// A power of two that fills two cache lines.
int64_t GroupSize(int64_t outer, int64_t row_bytes) {
  int64_t group = 1;
  while (group < Min<int64_t>(outer, kMostInGroup) && group * row_bytes < 2 * kCacheLine)
    group *= 2;
  return group;
}

class OuterGroups {
 public:
  // Heads lie inside outer, so packing would part each from its weight.
  explicit OuterGroups(const SparseMatmulArgs& args)
      : args_(args),
        bytes_(RowBytes(args.shape, args.dtype)),
        group_(args.shape.heads == 1 && Takes("outer_groups", true) ? GroupSize(args.outer, bytes_)
                                                                    : 1),
        in_batch_(CeilDiv(args.outer, group_)) {}

  int64_t count() const { return args_.shape.batch * in_batch_; }

  Job JobOf(int64_t number, int64_t threads, Scratch& memory) const {
    const int64_t batch = number / in_batch_, first = number % in_batch_ * group_;
    const int64_t rows = args_.shape.rows, cols = args_.shape.cols;
    auto tile = [&](const void* array, int64_t n) -> TileView {
      char* data = static_cast<char*>(const_cast<void*>(array));
      if (data) data += (batch * args_.outer + first) * n * bytes_;
      return {data, bytes_, bytes_, group_, Min(group_, args_.outer - first), n * bytes_};
    };
    const TileView x = tile(args_.x, cols), y = tile(args_.addend.y, rows),
                   result = tile(args_.result, rows);
    SparseMatmulArgs one = MatrixOfBatch(args_, batch);
    if (group_ == 1) {
      one.x = x.data, one.addend.y = y.data, one.result = result.data;
      return SumByRow(one, threads, one.starts);
    }
    const int64_t wide = x.PackedBytes();
    char *const packed = memory.Reserve((cols + rows) * wide), *const sums = packed + cols * wide;
    one.shape.width *= group_;
    one.x = packed, one.addend.y = y.data ? sums : nullptr, one.result = sums;

    auto in_pieces = [&](int64_t n, auto copy) {
      return Over(n, EvenTasks(2 * n * wide, threads), [=](int64_t i, int64_t end) {
        for (const int64_t step = RowsToStage(wide); i < end; i += step)
          copy(i, Min(step, end - i));
      });
    };
    auto pack = [&](TileView from, int64_t n, char* to) {
      return in_pieces(
          n, [=](int64_t i, int64_t count) { Pack(from.From(i), nullptr, count, to + i * wide); });
    };
    auto unpack = [=](int64_t i, int64_t count) {
      Unpack(result.From(i), nullptr, count, sums + i * wide);
    };
    return pack(y, y.data ? rows : 0, sums) + pack(x, cols, packed) +
           SumByRow(one, threads, one.starts) + in_pieces(rows, unpack);
  }

 private:
  const SparseMatmulArgs args_;
  const int64_t bytes_, group_, in_batch_;
};

}  // namespace

Job SumByRowInGroups(const SparseMatmulArgs& args, int64_t threads) {
  const OuterGroups groups(args);
  const int64_t count = groups.count();
  if (count < 2 * threads) {  // The threads share each group in turn.
    const auto memory = std::make_shared<Scratch>();
    Job job;
    for (int64_t i = 0; i < count; ++i) job = std::move(job) + groups.JobOf(i, threads, *memory);
    return Keeping(memory, std::move(job));
  }
  return Over(count, EvenTasks(Cost(args), threads), [=](int64_t i, int64_t end) {
    for (Scratch memory; i < end; ++i) RunHere(groups.JobOf(i, 1, memory));
  });
}

}  // namespace jaxext::cpu
