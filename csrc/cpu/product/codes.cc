// The table from which entries with codes read their weights.
#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/base/simd.h"
#include "csrc/cpu/product/paths.h"

namespace jaxext::cpu {
namespace {

// `begin` and `end` count the codes of all batches.
template <class T, bool kComplexWeights, bool kComplexValues>
void WeighSomeCodes(const SparseMatmulArgs& args, int64_t begin, int64_t end, char* table) {
  using Math = Arithmetic<T, kComplexValues, 1 + kComplexWeights>;
  constexpr int kBytes = sizeof(typename Math::Vector);
  const Codes codes = args.codes;
  const int64_t row = args.shape.heads * kBytes;
  for (int64_t batch = begin / codes.count, code = begin; code < end; ++batch) {
    const char* weights = static_cast<const char*>(args.weights) + batch * codes.matrices * row;
    for (const int64_t stop = Min(end, (batch + 1) * codes.count); code < stop; ++code) {
      const char* value =
          static_cast<const char*>(codes.values) + code * sizeof(T) * (1 + kComplexValues);
      const char* own = weights + Min<int64_t>(codes.owners[code], codes.matrices - 1) * row;
      for (int64_t at = 0; at < row; at += kBytes) {
        const auto weight = Math::Scale(value, Math::Load(own + at));
        std::memcpy(table + code * row + at, &weight, kBytes);
      }
    }
  }
}

}  // namespace

Job WeighCodes(const SparseMatmulArgs& args, int64_t threads, char* weights) {
  const auto weigh =
      WithArithmetic(args.dtype, HasComplexWeights(args), [&](auto zero, auto is_complex) {
        using T = decltype(zero);
        return HasComplexValues(args.codes, args.dtype)
                   ? Dispatch<&WeighSomeCodes<T, is_complex, is_complex>>()
                   : Dispatch<&WeighSomeCodes<T, is_complex, false>>();
      });
  const int64_t all = args.shape.batch * args.codes.count;
  const int64_t tasks = EvenTasks(all * args.shape.heads * 2 * WeightBytes(args), threads);
  return Over(all, tasks, [=](int64_t begin, int64_t end) { weigh(args, begin, end, weights); });
}

}  // namespace jaxext::cpu
