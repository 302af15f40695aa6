#include "csrc/cpu/product/narrow_rows.h"

#include "csrc/cpu/isa.h"
#include "csrc/cpu/multiply.h"

namespace jaxext::cpu {

struct NarrowBlock {
  const char *x, *table;
  uint64_t n, codes;
  const uint32_t* cols;  // These two begin at the block's first entry.
  const char* stored;
  const uint32_t* starts;
  int sums;
  char* out;
};

namespace {

// `Stored` is what lies in memory for each entry: the parts of its weight, or its code.
template <class T, int kParts, bool kComplexWeights, class Stored>
bool SumNarrowBlock(const NarrowBlock& given) {
  using Math = Arithmetic<T, kComplexWeights, kParts>;
  constexpr bool kCoded = std::is_integral_v<Stored>;
  constexpr int kWeightParts = 1 + kComplexWeights, kEach = kCoded ? 1 : kWeightParts;
  constexpr int kBytes = kParts * sizeof(T), kUsualRow = 10;
  const auto [x, table, n, codes, cols, bytes, starts, sums, out] = given;
  const Stored* const stored = reinterpret_cast<const Stored*>(bytes);
  for (int64_t s = 0, i = 0, base = starts[0]; s < sums; ++s) {
    PrefetchStream(reinterpret_cast<const char*>(cols + i), 1);
    PrefetchStream(bytes + i * kEach * sizeof(Stored), kUsualRow * kEach * sizeof(Stored));
    typename Math::Vector sum = {};
    for (const int64_t end = starts[s + 1] - base; i < end; ++i) {
      const uint64_t col = cols[i];
      if (__builtin_expect(col >= n, 0)) return false;
      const auto values = Math::Load(x + col * kBytes);
      if constexpr (kCoded) {
        const uint64_t code = stored[i];
        if (__builtin_expect(code >= codes, 0)) return false;
        sum += Math::Scale(table + code * kWeightParts * sizeof(T), values);
      } else {
        const T weight[] = {stored[i * kEach], stored[i * kEach + kComplexWeights]};
        sum += Math::Scale(reinterpret_cast<const char*>(weight), values);
      }
    }
    std::memcpy(out + s * kBytes, &sum, kBytes);
  }
  return true;
}

template <class T, int kParts, bool kComplexWeights>
NarrowLoop NarrowLoopByStorage(const SparseMatmulArgs& args) {
  auto of = [](auto stored) {
    return Dispatch<&SumNarrowBlock<T, kParts, kComplexWeights, decltype(stored)>>();
  };
  if (!args.codes.bytes) return args.single_weights ? of(float{}) : of(T{});
  return args.codes.bytes == 1 ? of(uint8_t{}) : args.codes.bytes == 2 ? of(uint16_t{}) : of(0u);
}

}  // namespace

NarrowLoop ChooseNarrowLoop(const SparseMatmulArgs& args) {
  const bool is_plain = args.weights && !args.weight_positions && !IsHalf(args.dtype) &&
                        args.entries.stride == 1 && ElementBytes(args.entries.cols.dtype) == 4;
  if (!is_plain || args.shape.heads * args.shape.width != 1) return nullptr;
  return WithArithmetic(args.dtype, HasComplexWeights(args), [&](auto zero, auto is_complex) {
    using T = decltype(zero);
    return IsComplex(args.dtype) ? NarrowLoopByStorage<T, 2, is_complex>(args)
                                 : NarrowLoopByStorage<T, 1, false>(args);
  });
}

bool SumNarrowRows(NarrowLoop loop, const SparseMatmulArgs& args, int64_t batch,
                   int64_t first_entry, const uint32_t* starts, int sums, char* out) {
  const Codes& codes = args.codes;
  const char* const weights = static_cast<const char*>(args.weights);
  return loop(
      {static_cast<const char*>(args.x) + batch * args.shape.cols * ElementBytes(args.dtype),
       codes.bytes ? weights + batch * codes.count * WeightBytes(args) : nullptr,
       static_cast<uint64_t>(args.shape.cols), static_cast<uint64_t>(codes.count),
       static_cast<const uint32_t*>(args.entries.cols.data) + first_entry,
       codes.bytes ? static_cast<const char*>(codes.data) + first_entry * codes.bytes
                   : weights + first_entry * StoredWeightBytes(args),
       starts, sums, out});
}

}  // namespace jaxext::cpu
