// The product with a vector. Its terms cost so little that preparing their factors apart would
// double the time, so this loop reads the entries where they lie, and checks them as it goes.
#include "csrc/cpu/base/simd.h"
#include "csrc/cpu/product/weighted_rows.h"

namespace jaxext::cpu {
namespace {

// `Stored` is what lies in memory for each entry: the components of its weight, or its code.
template <class T, int kComponents, bool kComplexWeights, class Stored>
bool SumNarrowBlock(const SparseMatmulArgs& args, int64_t batch, int64_t first_entry,
                    const uint32_t* starts, int sums, char* out) {
  using Math = Arithmetic<T, kComplexWeights, kComponents>;
  constexpr bool kCoded = std::is_integral_v<Stored>;
  constexpr int kWeightComponents = 1 + kComplexWeights, kEach = kCoded ? 1 : kWeightComponents;
  constexpr int kBytes = kComponents * sizeof(T), kUsualRow = 10;
  const uint64_t n = args.shape.cols, codes = args.codes.count;
  const char* const x = static_cast<const char*>(args.x) + batch * n * kBytes;
  const T* const table =
      static_cast<const T*>(args.weights) + (kCoded ? batch * codes * kWeightComponents : 0);
  const auto* const cols = static_cast<const uint32_t*>(args.entries.cols.data) + first_entry;
  const auto* const stored =
      static_cast<const Stored*>(kCoded ? args.codes.data : args.weights) + first_entry * kEach;
  for (int64_t s = 0, i = 0, base = starts[0]; s < sums; ++s) {
    PrefetchStream(cols + i, 1);
    PrefetchStream(stored + i * kEach, kUsualRow * kEach * sizeof(Stored));
    typename Math::Vector sum = {};
    for (const int64_t end = starts[s + 1] - base; i < end; ++i) {
      const uint64_t col = cols[i];
      if (__builtin_expect(col >= n, 0)) return false;
      const auto values = Math::Load(x + col * kBytes);
      if constexpr (kCoded) {
        const uint64_t code = stored[i];
        if (__builtin_expect(code >= codes, 0)) return false;
        sum += Math::Scale(table + code * kWeightComponents, values);
      } else {
        const T weight[] = {stored[i * kEach], stored[i * kEach + kComplexWeights]};
        sum += Math::Scale(weight, values);
      }
    }
    std::memcpy(out + s * kBytes, &sum, kBytes);
  }
  return true;
}

template <class T, int kComponents, bool kComplexWeights>
NarrowLoop NarrowLoopByStorage(const SparseMatmulArgs& args) {
  auto of = [](auto stored) {
    return Dispatch<&SumNarrowBlock<T, kComponents, kComplexWeights, decltype(stored)>,
                    kComponents * sizeof(T)>();
  };
  if (!args.codes.bytes) return args.single_weights ? of(float{}) : of(T{});
  return args.codes.bytes == 1 ? of(uint8_t{}) : args.codes.bytes == 2 ? of(uint16_t{}) : of(0u);
}

}  // namespace

NarrowLoop ChooseNarrowLoop(const SparseMatmulArgs& args) {
  const bool is_plain = args.weights && !args.weight_positions && !IsHalf(args.dtype) &&
                        args.entries.stride == 1 && ElementBytes(args.entries.cols.dtype) == 4;
  if (!is_plain || args.shape.heads * args.shape.width != 1 || !Takes("narrow_rows", true))
    return nullptr;
  return WithArithmetic(args.dtype, HasComplexWeights(args), [&](auto zero, auto is_complex) {
    using T = decltype(zero);
    return IsComplex(args.dtype) ? NarrowLoopByStorage<T, 2, is_complex>(args)
                                 : NarrowLoopByStorage<T, 1, false>(args);
  });
}

}  // namespace jaxext::cpu
