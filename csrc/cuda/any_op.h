// Sums of reals have kernels of their own. The other combiners share a kernel for each size of
// value, which chooses among them as it runs. That saves most of the time to compile.
#pragma once

#include <tuple>

#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

// The low bytes of `from`, with zeros after them.
template <class To, class From>
JAXEXT_HD To Resized(const From& from) {
  To to{};
  memcpy(&to, &from, Min(sizeof(To), sizeof(From)));
  return to;
}

template <class Bits, class WideBits, class... Kinds>
class AnyOf {
 public:
  using Value = Bits;
  using Acc = WideBits;
  static constexpr bool kConverts = true, kOrdered = true;

  template <class Kind>
  explicit AnyOf(Kind combiner) : kind_(NumberOf<Kind>()), state_(Resized<State>(combiner)) {
    static_assert(NumberOf<Kind>() < sizeof...(Kinds));
  }

  JAXEXT_HD Acc Widen(Value value) const {
    return Apply<Acc>([&](auto kind, auto) {
      return kind.Widen(Resized<typename decltype(kind)::Value>(value));
    });
  }
  JAXEXT_HD Value Narrow(Acc acc) const {
    return Apply<Value>(
        [&](auto kind, auto zero) { return kind.Narrow(Resized<decltype(zero)>(acc)); });
  }
  JAXEXT_HD Acc Identity() const {
    return Apply<Acc>([](auto kind, auto) { return kind.Identity(); });
  }
  JAXEXT_HD Acc Combine(Acc a, Acc b) const {
    return Apply<Acc>([&](auto kind, auto zero) {
      return kind.Combine(Resized<decltype(zero)>(a), Resized<decltype(zero)>(b));
    });
  }

 private:
  using State = Vector<Bits, sizeof(Bits) < 16 ? 4 : 1>;  // It holds the fields of any of them.

  template <class Kind>
  static JAXEXT_HD constexpr uint32_t NumberOf() {
    uint32_t number = 0;
    return (void)((std::is_same_v<Kind, Kinds> || !++number) || ...), number;
  }

  // Gives `use(the combiner, a zero of its Acc)`.
  template <class Result, class Use>
  JAXEXT_HD Result Apply(Use use) const {
    Result result{};
    (void)((kind_ == NumberOf<Kinds>() &&
            (result = Resized<Result>(use(Resized<Kinds>(state_), typename Kinds::Acc{})), true)) ||
           ...);
    return result;
  }

  uint32_t kind_;
  State state_;
};

template <class Bits, class WideBits, class... Others>
using AnyOn =
    AnyOf<Bits, WideBits, Sum<Bits>, Multiplication<Bits>, Extreme<Bits>, Last<Bits>, Others...>;
using Bits128 = Vector<uint64_t, 2>;

// By the bytes of a value, 1 to 16.
using AnyOps =
    std::tuple<AnyOn<uint8_t, uint8_t>,
               AnyOn<uint16_t, uint32_t, Half<Float16, Multiplication<float>>,
                     Half<Bfloat16, Multiplication<float>>>,
               AnyOn<uint32_t, uint32_t, Multiplication<float>>,
               AnyOn<uint64_t, uint64_t, Multiplication<double>, ComplexMultiplication<float>,
                     ComplexExtreme<uint32_t>>,
               AnyOf<Bits128, Bits128, ComplexMultiplication<double>, ComplexExtreme<uint64_t>>>;

// As WithCombinerOrLast, with a combiner for which there are kernels.
template <class Visit>
void WithKernelCombiner(Op op, DType dtype, Visit visit) {
  WithCombinerOrLast(op, dtype, [&](auto combiner) {
    if constexpr (kIsRealSum<decltype(combiner)>) {
      visit(combiner);
    } else {
      constexpr int kBytes = sizeof(typename decltype(combiner)::Value);
      visit(std::tuple_element_t<__builtin_ctz(kBytes), AnyOps>(combiner));
    }
  });
}

}  // namespace jaxext::cuda
