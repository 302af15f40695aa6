// A few terms that fill no run, or an operation that has no runs. The order is then a
// plain loop, with nothing to set up.
#include "csrc/cpu/scatter/few_terms.h"

#include "csrc/core/combine.h"
#include "csrc/cpu/few_positions.h"

namespace jaxext::cpu {
namespace {

template <class Combiner>
[[gnu::flatten]] void CombineRows(Combiner combiner, const ScatterArgs& args, int64_t first_row,
                                  int64_t end_row) {
  using Value = typename Combiner::Value;
  const int64_t n = args.shape.n, m = args.shape.m;
  const int64_t width = args.shape.inner * ElementBytes(args.dtype) / sizeof(Value);
  const auto* operand = static_cast<const Value*>(args.operand);
  const auto* updates = static_cast<const Value*>(args.updates);
  auto* result = static_cast<Value*>(args.result);
  // The operand is copied just ahead of the terms, so that they find it in the cache.
  const int64_t step = end_row - first_row > 1 ? RowsToStage(n * width * sizeof(Value)) : 1;
  for (int64_t begin = first_row; begin < end_row; begin += step) {
    const int64_t end = Min(begin + step, end_row);
    const int64_t at = begin * n * width, bytes = (end - begin) * n * width * sizeof(Value);
    if (!operand) std::memset(result + at, 0, bytes);
    if (operand && operand != result) std::memcpy(result + at, operand + at, bytes);
    auto with_width = [&](auto width) {
      ForEachIndex(args.shape, args.indices, begin, end, [=](int64_t row, int64_t j, int64_t bin) {
        if (bin < 0) return;
        Value* __restrict sums = result + (row * n + bin) * width;
        const Value* __restrict terms = updates + (row * m + j) * width;
        for (int64_t k = 0; k < width; ++k) {
          sums[k] =
              combiner.Narrow(Combiner::Combine(combiner.Widen(sums[k]), combiner.Widen(terms[k])));
        }
      });
    };
    if constexpr (kIsRealSum<Combiner>) {
      if (width == 2) {  // As one complex value is.
        with_width(std::integral_constant<int, 2>{});
        continue;
      }
    }
    width == 1 ? with_width(std::integral_constant<int, 1>{}) : with_width(width);
  }
}

}  // namespace

void CombineFewTerms(const ScatterArgs& args, int64_t first_row, int64_t end_row) {
  auto combine = [&](auto combiner) { CombineRows(combiner, args, first_row, end_row); };
  if (!KeepsLast(args.op)) return WithCombiner(args.op, args.dtype, combine);
  WithUnsigned(ElementBytes(args.dtype), [&](auto zero) { combine(Last<decltype(zero)>{}); });
}

}  // namespace jaxext::cpu
