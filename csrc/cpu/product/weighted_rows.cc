#include "csrc/cpu/product/weighted_rows.h"

#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/base/simd.h"

namespace jaxext::cpu {

// Some columns of a block, for which each entry has one weight, or one for each column.
struct WeightedRows::Strip {
  PickedRows x;
  Weights weights;
  const uint32_t* starts;
  int sums;
  char* out;
  int64_t out_stride;
};

namespace {

using Strip = WeightedRows::Strip;

// Keeps kCount values of each sum in vectors of kEach bytes.
template <class T, bool kComplex, bool kWeightForEach, int kCount, int kEach>
void SumStrip(const Strip& strip) {
  constexpr int kBytes = kCount * sizeof(T), kVectors = kBytes / kEach;
  using Math = Arithmetic<T, kComplex, kEach / sizeof(T)>;
  using Vector = typename Math::Vector;
  const PickedRows x = strip.x;
  const Weights weights = strip.weights;
  const int64_t out_stride = strip.out_stride;
  char* out = strip.out;

  auto sum = [&](int64_t begin, int64_t end, auto is_placed) {
    Vector sums[kVectors] = {};
    const char* weight = weights.data + begin * weights.stride;
    if (!is_placed) PrefetchNear(weight + kStreamAheadBytes, 2 * kCacheLine);
    for (int64_t i = begin; i < end; ++i, weight += weights.stride) {
      if (kBytes >= kCacheLine && x.prefetches) PrefetchNear(x[i + kRowsAhead], kBytes);
      if (is_placed) {
        PrefetchNear(weights.data + weights.places[i + kWeightsAhead] * weights.stride, 1);
        weight = weights.data + weights.places[i] * weights.stride;
      }
      const char* row = x[i];
#pragma GCC unroll 16
      for (int k = 0; k < kVectors; ++k) {
        const Vector values = Math::Load(row + k * kEach);
        sums[k] += kWeightForEach ? Math::Multiply(Math::Load(weight + k * kEach), values)
                                  : Math::Scale(weight, values);
      }
    }
#pragma GCC unroll 16
    for (int k = 0; k < kVectors; ++k) std::memcpy(out + k * kEach, &sums[k], kEach);
    out += out_stride;
  };
  auto sum_all = [&](auto is_placed) {
    const uint32_t *const starts = strip.starts, base = starts[0];
    for (int64_t s = 0, sums = strip.sums; s < sums; ++s) {
      sum(starts[s] - base, starts[s + 1] - base, is_placed);
    }
  };
  weights.places ? sum_all(std::true_type{}) : sum_all(std::false_type{});
}

template <class T, bool kComplex, bool kWeightForEach, int kPower = 0>
void SetLoops(WeightedRows::Loops& loops) {
  constexpr int kCount = (1 + kComplex) << kPower;
  if constexpr (kCount * sizeof(T) <= (kWeightForEach ? kCacheLine : 4 * kCacheLine)) {
    loops[kPower] = DispatchVectors<kCount * sizeof(T)>(
        [](auto bytes) { return &SumStrip<T, kComplex, kWeightForEach, kCount, bytes>; });
    SetLoops<T, kComplex, kWeightForEach, kPower + 1>(loops);
  }
}

WeightedRows::Loops ChooseLoops(const SparseMatmulArgs& args, bool weight_for_each) {
  WeightedRows::Loops loops{};
  WithArithmetic(args.dtype, HasComplexWeights(args), [&](auto zero, auto is_complex) {
    using T = decltype(zero);
    weight_for_each ? SetLoops<T, is_complex, true>(loops) : SetLoops<T, is_complex, false>(loops);
  });
  return loops;
}

}  // namespace

WeightedRows::WeightedRows(const SparseMatmulArgs& args)
    : args_(args),
      weight_for_each_(args.weights && args.shape.heads > 1 &&
                       WeightBytes(args) == args.shape.width * ElementBytes(args.dtype)),
      loops_(ChooseLoops(args, weight_for_each_)),
      narrow_loop_(ChooseNarrowLoop(args)),
      x_(args.x, args.dtype, args.shape.cols, RowBytes(args.shape, args.dtype), args.entries.cols,
         args.entries.stride) {}

void WeightedRows::Sum(int64_t batch, Positions block, const uint32_t* starts, int sums,
                       int64_t first_byte, int64_t bytes, char* out) {
  was_picked_ = false;
  Tally(block.count * CeilDiv(bytes, 8));
  if (narrow_loop_ && !block.picked && narrow_loop_(args_, batch, block.first, starts, sums, out))
    return;
  const DType dtype = args_.dtype;
  const auto [x, weights] = Pick(batch, block, first_byte, bytes);
  const int64_t head_bytes = args_.shape.width * ElementBytes(dtype);
  const int64_t element = WeightBytes(args_);
  const bool is_one_head = weight_for_each_ || !args_.weights;
  for (int64_t at = 0; at < bytes;) {
    const int64_t head = args_.weights ? (first_byte + at) / head_bytes : 0;
    const int64_t end = is_one_head ? bytes : Min(bytes, (head + 1) * head_bytes - first_byte);
    int power = loops_.size() - 1;
    while (!loops_[power] || element << power > end - at) --power;
    const int64_t wide_at = WideBytes(dtype, at);
    const PickedRows strip{x.data + wide_at, x.stride, x.bins, x.prefetches};
    Weights own = weights;
    own.data += head * WideBytes(dtype, element);
    loops_[power]({strip, own, starts, sums, out + wide_at, WideBytes(dtype, bytes)});
    at += element << power;
  }
}

}  // namespace jaxext::cpu
