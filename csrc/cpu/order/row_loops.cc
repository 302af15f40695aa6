// Chooses the loops for an operation, dtype and row width. No other code about runs knows the
// dtype.
#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/order/add_loops.h"
#include "csrc/cpu/order/by_bin_loop.h"

namespace jaxext::cpu {
namespace {

// Sums and extremes of reals are the usual work. The rest are compiled for fewer instruction sets.
template <class Combiner>
constexpr bool kIsUsual = kIsRealSum<Combiner> || !kHasScalarForm<Combiner>;

// The baseline has all that a narrow row needs.
template <class Combiner, int kBytes>
void SetAddLoops(RowLoops& loops) {
  if constexpr (kBytes % 32) {
    loops.add = &Versions<&AddScattered<Combiner, kBytes, 16>>::Baseline;
    loops.add_segments = &Versions<&AddSegments<Combiner, kBytes, 16>>::Baseline;
  } else {
    constexpr int kWidest = kBytes ? kBytes : kIsUsual<Combiner> ? 64 : 32;
    loops.add =
        DispatchVectors<kWidest>([](auto bytes) { return &AddScattered<Combiner, kBytes, bytes>; });
    // Rows of any width are long enough to have no chain of dependent additions to break.
    loops.add_segments = loops.add;
    if constexpr (kBytes > 0) {
      loops.add_segments = DispatchVectors<kWidest>(
          [](auto bytes) { return &AddSegments<Combiner, kBytes, bytes>; });
    }
  }
  if constexpr (kIsRealSum<Combiner> && kBytes >= 32 && (kBytes & (kBytes - 1)) == 0)
    loops.add_group = &Versions<&AddGroup<Combiner, kBytes / 16>>::Baseline;
}

// Rows of kCounts values get loops of their own.
template <class Combiner, int... kCounts>
void SetAddLoopsAmong(RowLoops& loops, int64_t row_bytes) {
  constexpr int kAcc = sizeof(typename Combiner::Acc);
  if (!((row_bytes == kCounts * kAcc && (SetAddLoops<Combiner, kCounts * kAcc>(loops), true)) ||
        ...))
    SetAddLoops<Combiner, 0>(loops);
}

template <class Combiner>
void ChooseAddLoops(RowLoops& loops, int64_t row_bytes) {
  if constexpr (std::is_same_v<Combiner, Sum<float>>) {
    SetAddLoopsAmong<Combiner, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 32>(loops, row_bytes);
  } else if constexpr (std::is_same_v<Combiner, Sum<double>>) {
    SetAddLoopsAmong<Combiner, 1, 2, 3, 4, 5, 6, 7, 8, 16>(loops, row_bytes);
  } else if constexpr (!kHasScalarForm<Combiner> && sizeof(typename Combiner::Acc) == 4) {
    SetAddLoopsAmong<Combiner, 2, 3, 4, 5, 6, 7>(loops, row_bytes);
  } else if constexpr (!kHasScalarForm<Combiner>) {
    SetAddLoops<Combiner, 0>(loops);
  } else {  // A single value, which for a `set` of complex128 is two.
    SetAddLoopsAmong<Combiner, 1, std::is_same_v<Combiner, Last<uint64_t>> ? 2 : 1>(loops,
                                                                                    row_bytes);
  }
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

template <bool kWiden, class Combiner>
RowLoops::Convert Converter(Combiner combiner) {
  return [combiner, convert = Dispatch<&Convert<Combiner, kWiden>>()](
             char* to, const char* from, int64_t count) { convert(combiner, to, from, count); };
}
template <bool kWiden, class Format>
RowLoops::Convert Converter(Half<Format, Multiplication<float>>) {
  return Converter<kWiden>(Half<Format, Sum<float>>{});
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
  ChooseAddLoops<Adder>(loops, whole_row_bytes / loops.value_bytes * loops.acc_bytes);
  if constexpr (Combiner::kConverts) {
    loops.widen = Converter<true>(combiner);
    loops.narrow = Converter<false>(combiner);
  } else if constexpr (kIsUsual<Combiner>) {  // It waits for memory, so AVX-512 would not help.
    loops.add_by_bin = DispatchVectors<32>([](auto bytes) { return &AddByBin<Combiner, bytes>; });
  } else if constexpr (sizeof(Acc) >= 4) {
    loops.add_by_bin = &Versions<&AddByBin<Combiner, 16>>::Baseline;
  }
  return loops;
}

}  // namespace

RowLoops ChooseRowLoops(Op op, DType dtype, int64_t row_bytes, bool whole_rows) {
  auto loops_of = [&](auto combiner) { return LoopsOf(combiner, whole_rows ? row_bytes : 0); };
  auto extreme = [&](auto winner) {
    constexpr Winner kWinner = decltype(winner)::value;
    // Converting rows to keys takes up to twice as long, but a single key is compared sooner.
    if (dtype >= DType::kFloat32 && !IsComplex(dtype) &&
        Takes("real_extremes", row_bytes > ElementBytes(dtype))) {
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
