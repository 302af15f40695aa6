// So few terms that setting up runs would take longer than combining them. The order is a plain
// loop, which counts if the bins are few. Otherwise no run may fill.
#include "csrc/cpu/order/counted_sums.h"
#include "csrc/cpu/order/dense.h"
#include "csrc/cpu/policy/scatter.h"
#include "csrc/cpu/scatter/scatter.h"

namespace jaxext::cpu {
namespace {

bool CountsTerms(const ScatterArgs& args) {
  return args.op == Op::kAdd && args.dtype >= DType::kFloat32 && args.shape.m >= kRun &&
         Takes("few_sums", args.shape.n <= 2 * kPolicy.few_terms);
}

template <class Combiner>
[[gnu::flatten]] void CombineRows(Combiner combiner, const ScatterArgs& args, int64_t first_row,
                                  int64_t end_row) {
  using Value = typename Combiner::Value;
  const int64_t n = args.shape.n, m = args.shape.m;
  const int64_t width = args.shape.inner * ElementBytes(args.dtype) / sizeof(Value);
  const auto* updates = static_cast<const Value*>(args.updates);
  auto* result = static_cast<Value*>(args.result);
  auto with_width = [&](auto width) {
    auto combine = [=](int64_t row, int64_t j, int64_t bin) {
      if (bin < 0) return;
      Value* __restrict sums = result + (row * n + bin) * width;
      const Value* __restrict terms = updates + (row * m + j) * width;
      for (int64_t k = 0; k < width; ++k) {
        sums[k] =
            combiner.Narrow(Combiner::Combine(combiner.Widen(sums[k]), combiner.Widen(terms[k])));
      }
    };
    if constexpr (kIsRealSum<Combiner> && !Combiner::kConverts) {
      for (; first_row < end_row && CountsTerms(args); ++first_row) {
        char* const open = reinterpret_cast<char*>(result + first_row * n * width);
        CountedSums sums(Op::kAdd, args.dtype, open, n, width * sizeof(Value), true);
        sums.Reset(0, n);
        auto add = [=, &sums, counts = sums.counts()](int64_t row, int64_t j, int64_t bin) {
          combine(row, j, bin);
          if (bin >= 0 && __builtin_expect(IsFull(++counts[bin]), 0)) sums.Close(bin);
        };
        ForEachIndex(args.shape, args.indices, first_row, first_row + 1, add);
        sums.Finish();
      }
    }
    if (first_row < end_row) ForEachIndex(args.shape, args.indices, first_row, end_row, combine);
  };
  if constexpr (kIsRealSum<Combiner> && !Combiner::kConverts) {
    WithKnown<1, 2, 4>(width, with_width);
  } else {
    WithKnown<1>(width, with_width);
  }
}

void CombineIntoResult(const ScatterArgs& args, int64_t first_row, int64_t end_row) {
  if (args.op == Op::kAdd && IsHalf(args.dtype) && args.shape.m > 1)
    return SumFewHalves(args, first_row, end_row);
  auto combine = [&](auto combiner) { CombineRows(combiner, args, first_row, end_row); };
  WithCombinerOrLast(args.op, args.dtype, combine);
}

}  // namespace

bool HasFewTerms(const ScatterArgs& args) {
  const Shape& shape = args.shape;
  // Half precision is rounded once, so it cannot be kept in the result between terms.
  if (IsHalf(args.dtype) && IsOrdered(args.op, args.dtype) && shape.m > 1) {
    const bool fits = shape.n <= INT32_MAX && shape.m <= UINT16_MAX;
    return args.op == Op::kAdd && fits && Takes("few_halves", PaysToSumFewHalves(args));
  }
  if (!Takes("few_terms", PaysToCombineFew(args))) return false;
  if (shape.m < kRun || CountsTerms(args) || !IsOrdered(args.op, args.dtype)) return true;
  if (shape.m > shape.n * kRun * 3 / 4) return false;
  for (int64_t row = 0; row < Rows(shape); row += shape.outer) {
    auto for_bins = [&](auto visit) {
      ForEachIndex(shape, args.indices, row, row + 1,
                   [&](int64_t, int64_t, int64_t bin) { visit(bin); });
    };
    if (MayFillRun(shape.m, 0, for_bins)) return false;
  }
  return true;
}

void CombineFewTerms(const ScatterArgs& args, int64_t first_row, int64_t end_row) {
  if (args.operand == args.result) return CombineIntoResult(args, first_row, end_row);
  // The operand is copied just ahead of the terms, so that they find it in the cache.
  const int64_t row_bytes = args.shape.n * args.shape.inner * ElementBytes(args.dtype);
  const int64_t step = end_row - first_row > 1 ? RowsToStage(row_bytes) : 1;
  for (int64_t begin = first_row; begin < end_row; begin += step) {
    const int64_t end = Min(begin + step, end_row), at = begin * row_bytes;
    char* const result = static_cast<char*>(args.result) + at;
    if (args.operand) {
      std::memcpy(result, static_cast<const char*>(args.operand) + at, (end - begin) * row_bytes);
    } else {
      std::memset(result, 0, (end - begin) * row_bytes);
    }
    CombineIntoResult(args, begin, end);
  }
}

}  // namespace jaxext::cpu
