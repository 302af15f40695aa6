// Chooses the loops for an operation, dtype and row width. No other code about runs knows the
// dtype.
#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/order/add_loops.h"
#include "csrc/cpu/order/by_bin_loop.h"

namespace jaxext::cpu {
namespace {

template <class Combiner, int kBytes>
void SetAddLoops(RowLoops& loops) {
  if constexpr (kBytes > 0 && (kBytes & -kBytes) <= 16) {
    loops.add = &Versions<&AddScattered<Combiner, kBytes, 16>>::Baseline;
    loops.add_segments = &Versions<&AddSegments<Combiner, kBytes, 16>>::Baseline;
  } else {
    loops.add = Dispatch<&AddScattered<Combiner, kBytes, 16>, &AddScattered<Combiner, kBytes, 32>,
                         &AddScattered<Combiner, kBytes, 64>>();
    // Rows of any width are long enough to have no chain of dependent additions to break.
    loops.add_segments = loops.add;
    if constexpr (kBytes > 0) {
      loops.add_segments =
          Dispatch<&AddSegments<Combiner, kBytes, 16>, &AddSegments<Combiner, kBytes, 32>,
                   &AddSegments<Combiner, kBytes, 64>>();
    }
  }
}

// Sums of reals get a loop for each power of two up to two cache lines, and for vectors of three.
// The other operations get one for a single value, real or complex.
template <class Combiner, int kBytes = sizeof(typename Combiner::Acc)>
void ChooseAddLoops(RowLoops& loops, int64_t row_bytes) {
  constexpr int kAcc = sizeof(typename Combiner::Acc);
  constexpr int kWidest = kIsRealSum<Combiner> ? 2 * kCacheLine : kAcc == 8 ? 16 : kAcc;
  if constexpr (kIsRealSum<Combiner> && kBytes >= 32) {
    if (row_bytes == kBytes)
      loops.add_group = &Versions<&AddGroup<Combiner, kBytes / 16>>::Baseline;
  }
  if (row_bytes == kBytes) return SetAddLoops<Combiner, kBytes>(loops);
  if constexpr (kIsRealSum<Combiner> && kBytes <= 16) {
    if (row_bytes == 3 * kBytes) return SetAddLoops<Combiner, 3 * kBytes>(loops);
  }
  if constexpr (kBytes < kWidest) return ChooseAddLoops<Combiner, 2 * kBytes>(loops, row_bytes);
  SetAddLoops<Combiner, 0>(loops);
}

// Once widened, both half formats are floats, and share their loops.
template <class Combiner>
struct OnAccumulators {
  using Type = Combiner;
};
template <class Format, class OnFloats>
struct OnAccumulators<Half<Format, OnFloats>> {
  using Type = OnFloats;
};

template <class Combiner, bool kWiden>
RowLoops::Convert Converter(Combiner combiner) {
  return [combiner, convert = Dispatch<&Convert<Combiner, kWiden>>()](
             char* to, const char* from, int64_t count) { convert(combiner, to, from, count); };
}

template <class Combiner>
RowLoops LoopsOf(Combiner combiner, int64_t whole_row_bytes) {
  using Acc = typename Combiner::Acc;
  using Adder = typename OnAccumulators<Combiner>::Type;
  RowLoops loops{};
  loops.value_bytes = sizeof(typename Combiner::Value);
  loops.acc_bytes = sizeof(Acc);
  loops.ordered = Combiner::kOrdered;
  loops.clear = &Clear<Adder>;
  if constexpr (kHasScalarForm<Adder>) {
    ChooseAddLoops<Adder>(loops, whole_row_bytes / loops.value_bytes * loops.acc_bytes);
  } else {
    SetAddLoops<Adder, 0>(loops);
  }
  if constexpr (Combiner::kConverts) {
    loops.widen = Converter<Combiner, true>(combiner);
    loops.narrow = Converter<Combiner, false>(combiner);
  } else if constexpr (sizeof(Acc) >= 4) {
    loops.add_by_bin =
        Dispatch<&AddByBin<Combiner, 16>, &AddByBin<Combiner, 32>, &AddByBin<Combiner, 64>>();
  }
  return loops;
}

}  // namespace

RowLoops ChooseRowLoops(Op op, DType dtype, int64_t row_bytes, bool whole_rows) {
  auto loops_of = [&](auto combiner) { return LoopsOf(combiner, whole_rows ? row_bytes : 0); };
  auto extreme = [&](auto winner) {
    constexpr Winner kWinner = decltype(winner)::value;
    // Converting rows of a cache line or more to keys takes 1.2 to 2.1 times as long.
    if (dtype >= DType::kFloat32 && !IsComplex(dtype) &&
        Takes("real_extremes", row_bytes >= kCacheLine)) {
      if (dtype == DType::kFloat32) return loops_of(RealExtreme<float, kWinner>{});
      if (dtype == DType::kFloat64) return loops_of(RealExtreme<double, kWinner>{});
    }
    return WithExtreme(kWinner, dtype, loops_of);
  };
  switch (op) {
    case Op::kAdd:
      return WithSum(dtype, loops_of);
    case Op::kMultiply:
      return WithMultiplication(dtype, loops_of);
    case Op::kSet:
      return WithUnsigned(row_bytes & -row_bytes,
                          [&](auto zero) { return loops_of(Last<decltype(zero)>{}); });
    case Op::kMin:
      return extreme(std::integral_constant<Winner, Winner::kLeast>{});
    case Op::kMax:
      return extreme(std::integral_constant<Winner, Winner::kGreatest>{});
  }
  __builtin_unreachable();
}

}  // namespace jaxext::cpu
