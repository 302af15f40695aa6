// A sum is a scatter whose terms all go to one bin. For an extreme, values become keys as they are
// read. If there are few results, each is found in several chunks, and a second stage joins those.
#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/policy/cost.h"
#include "csrc/cpu/scatter/scatter.h"

namespace jaxext::cpu {
namespace {

constexpr int64_t kFoldedBytes = 8 << 10;  // Of the best values so far, which are on the stack.
static_assert(kPolicy.folded <= kFoldedBytes);

struct ExtremeSplit {
  int64_t column_tiles, chunks;
};

// Of each row from `begin` to `end`. A short row's length is a constant, kLength, so that several
// rows share a vector.
template <int kLength, class Combiner, class Value = typename Combiner::Value>
void BestOfRows(Combiner combiner, const Value* __restrict values, int64_t m, int64_t begin,
                int64_t end, Value* __restrict result) {
  if constexpr (kLength > 0) {
    if (m != kLength) return BestOfRows<kLength - 1>(combiner, values, m, begin, end, result);
  }
  constexpr int64_t kStep = 8 * kCacheLine / sizeof(Value);
  const int64_t length = kLength ? kLength : m;
  for (int64_t row = begin; row < end; ++row) {
    auto best = Combiner::Identity();
    for (int64_t first = 0; first < length; first += kStep) {
      const Value* const next = values + row * length + first;
      const int64_t count = Min(kStep, length - first);
      if (!kLength) PrefetchStream(reinterpret_cast<const char*>(next), count * sizeof(Value));
      for (int64_t i = 0; i < count; ++i) best = Combiner::Combine(best, combiner.Widen(next[i]));
    }
    result[row] = combiner.Narrow(best);
  }
}

// Of `width` columns, in `rows` rows of `inner` values.
template <class Combiner, class Value = typename Combiner::Value>
void BestOfColumns(Combiner combiner, const Value* values, int64_t rows, int64_t inner,
                   int64_t width, Value* result) {
  // Complex values keep their order, because the first with a NaN wins.
  const int64_t most = std::is_class_v<Value> ? 1 : kPolicy.folded / sizeof(Value) / inner;
  const int64_t together = Max<int64_t>(Min(most, rows / 8), 1);
  typename Combiner::Acc best[kFoldedBytes / sizeof(Value)];
  for (int64_t k = 0; k < together * width; ++k) best[k] = combiner.Widen(values[k]);
  for (int64_t row = together; row < rows; row += together) {
    const Value* next = values + row * inner;
    const int64_t count = Min(together, rows - row) * width;
    for (int64_t k = 0; k < count; ++k)
      best[k] = Combiner::Combine(best[k], combiner.Widen(next[k]));
  }
  // By halves. GCC 9 miscompiles a single loop that runs backwards over them.
  for (int64_t rest = together; rest > 1; rest -= rest / 2) {
    const auto* const upper = best + (rest - rest / 2) * width;
    for (int64_t k = 0; k < rest / 2 * width; ++k) best[k] = Combiner::Combine(best[k], upper[k]);
  }
  for (int64_t k = 0; k < width; ++k) result[k] = combiner.Narrow(best[k]);
}

// The pieces are counted through (outer, chunks, column tiles). The result is (outer, chunks,
// inner).
template <class Combiner>
void ReducePieces(Combiner combiner, ReduceArgs args, ExtremeSplit split, int64_t begin,
                  int64_t end) {
  using Value = typename Combiner::Value;
  const auto* values = static_cast<const Value*>(args.values);
  auto* result = static_cast<Value*>(args.result);
  const int64_t m = args.m, inner = args.inner;
  constexpr int kShort = std::is_class_v<Value> ? 0 : 8;  // Complex values share no vector.
  if (split.chunks == 1 && inner == 1)
    return BestOfRows<kShort>(combiner, values, m, begin, end, result);
  for (int64_t piece = begin; piece < end; ++piece) {
    const int64_t line = piece / split.column_tiles, chunk = line % split.chunks;
    const int64_t column = piece % split.column_tiles * (kFoldedBytes / sizeof(Value));
    const int64_t first = EvenCut(m, split.chunks, chunk);
    BestOfColumns(combiner, values + (line / split.chunks * m + first) * inner + column,
                  EvenCut(m, split.chunks, chunk + 1) - first, inner,
                  Min<int64_t>(kFoldedBytes / sizeof(Value), inner - column),
                  result + line * inner + column);
  }
}

Job ExtremesJob(const ReduceArgs& args, int64_t threads) {
  const int64_t row_bytes = args.inner * ElementBytes(args.dtype),
                columns = CeilDiv(row_bytes, kFoldedBytes);
  const int64_t tasks = EvenTasks(args.outer * args.m * row_bytes, threads);
  const ExtremeSplit split{columns, AtLeastOne(tasks / (args.outer * columns), args.m / kRun)};
  const auto of_chunks = split.chunks > 1 ? std::make_shared<Scratch>() : nullptr;
  ReduceArgs first = args, second = args;
  if (of_chunks)
    second.values = first.result = of_chunks->Reserve(split.chunks * ResultExtent(args).bytes);
  second.m = split.chunks;
  Job job = Over(args.outer * split.chunks * columns, tasks, [=](int64_t begin, int64_t end) {
    Tally((end - begin) * args.m / split.chunks);
    WithExtreme(WinnerOf(args), args.dtype, [&](auto combiner) {
      using Value = typename decltype(combiner)::Value;
      constexpr int kWidest = std::is_integral_v<Value> && sizeof(Value) >= 4 ? 64 : 32;
      Dispatch<&ReducePieces<decltype(combiner)>, kWidest>()(combiner, first, split, begin, end);
    });
  });
  return of_chunks ? Keeping(of_chunks, job + ExtremesJob(second, 1)) : job;
}

constexpr uint32_t kZeros[kTermsAtOnce] = {};

class OneBin : public TermSource {
 public:
  OneBin() : TermSource(/*index_stride=*/0) {}

  Terms Find(const ScatterArgs&, int64_t, int count, Range, TermsBuffer&) const override {
    return {kZeros, EveryRow(), count};
  }
};

}  // namespace

Job JobOf(const ReduceArgs& args, int64_t threads) {
  if (ResultExtent(args).bytes == 0) return {};
  if (args.op != Op::kAdd) return ExtremesJob(args, threads);
  static const OneBin& source = *new OneBin;  // A task may still run as the program exits.
  ScatterArgs scatter = AsScatter(args);
  scatter.indices.data = kZeros;
  return JobOf(scatter, threads, args.m <= kTermsAtOnce ? StoredTerms() : source);
}

}  // namespace jaxext::cpu
