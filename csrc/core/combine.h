// How the terms of a bin combine, for every operation and dtype. Both back ends use these.
//
// A combiner reads `Value`s, widens them to `Acc`, combines those and narrows the outcome.
// kConverts says that Widen does something; kOrdered that the summation order affects the bits.
#pragma once

#include <type_traits>

#include "csrc/core/half.h"
#include "jaxext/types.h"

namespace jaxext {

template <class T>
struct Unconverted {
  using Value = T;
  using Acc = T;
  static constexpr bool kConverts = false;
  JAXEXT_HD Acc Widen(Value value) const { return value; }
  JAXEXT_HD Value Narrow(Acc acc) const { return acc; }
};

// Complex numbers are pairs of these. Integers are unsigned, so that they wrap.
template <class T>
struct Sum : Unconverted<T> {
  static constexpr bool kOrdered = std::is_floating_point_v<T>;
  // -0 + x is x for every x, whereas +0 + -0 is +0.
  static JAXEXT_HD T Identity() { return static_cast<T>(-T{0}); }
  static JAXEXT_HD T Combine(T a, T b) { return static_cast<T>(a + b); }
};

template <class T>
struct Multiplication : Unconverted<T> {
  static constexpr bool kOrdered = std::is_floating_point_v<T>;
  static JAXEXT_HD T Identity() { return 1; }
  // Narrow integers would otherwise be multiplied as `int`, which may not overflow.
  static JAXEXT_HD T Combine(T a, T b) { return static_cast<T>(decltype(a + 0u){a} * b); }
};

// A factor of exactly 1 + 0i is skipped. Multiplying by it would change infinities and the signs of
// zeros, and there would be no identity.
template <class T>
struct ComplexMultiplication {
  struct Value {
    T real, imag;
  };
  using Acc = Value;
  static constexpr bool kConverts = false;
  static constexpr bool kOrdered = true;

  JAXEXT_HD Acc Widen(Value value) const { return value; }
  JAXEXT_HD Value Narrow(Acc acc) const { return acc; }
  static JAXEXT_HD Acc Identity() { return {1, 0}; }
  static JAXEXT_HD Acc Combine(Acc a, Acc b) {
    if (IsOne(a)) return b;
    if (IsOne(b)) return a;
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
  static JAXEXT_HD bool IsOne(Acc a) {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    return ((BitCast<Bits>(a.real) ^ BitCast<Bits>(T{1})) | BitCast<Bits>(a.imag)) == 0;
  }
};

// A half type, combined as floats are.
template <class Format, class OnFloats>
struct Half : OnFloats {
  using Value = uint16_t;
  static constexpr bool kConverts = true;
  JAXEXT_HD float Widen(Value value) const { return Format::Widen(value); }
  JAXEXT_HD Value Narrow(float acc) const { return Format::Narrow(acc); }
};

// Sums of reals are the common case, and get the most specialised kernels.
template <class Combiner>
inline constexpr bool kIsRealSum =
    std::is_base_of_v<Sum<float>, Combiner> || std::is_same_v<Sum<double>, Combiner>;

// Has no true identity, so a bin's terms are never split between two accumulators.
template <class T>
struct Last : Unconverted<T> {
  static constexpr bool kOrdered = false;
  static JAXEXT_HD T Identity() { return T{}; }
  static JAXEXT_HD T Combine(T, T b) { return b; }
};

enum class Winner { kLeast, kGreatest };

// Minimum or maximum of integers or reals. Values become unsigned keys in which the winner is the
// larger, -0 differs from +0, and NaN beats everything.
template <class Bits>
struct Extreme {
  using Value = Bits;
  using Acc = Bits;
  static constexpr bool kConverts = true;
  static constexpr bool kOrdered = false;
  static constexpr Bits kAll = static_cast<Bits>(~Bits{0});
  static constexpr Bits kMagnitude = kAll >> 1;
  static constexpr Bits kSign = kAll ^ kMagnitude;

  Bits flip;           // Applied to every value.
  Bits negative_flip;  // Applied to negative values as well.
  Bits infinity;       // Magnitudes above this are NaN.

  static Extreme Integer(Winner winner, bool is_signed) {
    return {static_cast<Bits>((winner == Winner::kLeast ? kAll : 0) ^ (is_signed ? kSign : 0)), 0,
            kAll};
  }
  static Extreme Real(Winner winner, Bits infinity) {
    return {Integer(winner, true).flip, kMagnitude, infinity};
  }

  JAXEXT_HD Bits Mirror(Bits bits) const { return bits & kSign ? bits ^ negative_flip : bits; }
  JAXEXT_HD Bits Widen(Bits value) const {
    // With a choice in place of the or, GCC would not vectorise the best of adjacent values.
    return (Mirror(value) ^ flip) | ((value & kMagnitude) > infinity) * kAll;
  }
  JAXEXT_HD Bits Narrow(Bits key) const { return Mirror(key ^ flip); }
  static JAXEXT_HD Bits Identity() { return 0; }
  static JAXEXT_HD Bits Combine(Bits a, Bits b) { return Max(a, b); }
};

// By real part, then imaginary, and only then by the signs of zeros. The first value with a NaN in
// either component wins. A minimum is the maximum of the negated values.
template <class Bits>
struct ComplexExtreme {
  struct Value {
    Bits real, imag;
  };
  using Acc = Value;
  using Real = std::conditional_t<sizeof(Bits) == 4, float, double>;
  static constexpr bool kConverts = true;
  static constexpr bool kOrdered = false;
  static constexpr Bits kSign = Extreme<Bits>::kSign;

  Bits flip;

  static ComplexExtreme Of(Winner winner) { return {winner == Winner::kLeast ? kSign : 0}; }

  JAXEXT_HD Acc Widen(Value value) const { return {value.real ^ flip, value.imag ^ flip}; }
  JAXEXT_HD Value Narrow(Acc acc) const { return Widen(acc); }
  static JAXEXT_HD Acc Identity() {
    constexpr Bits kMinusInfinity = ~Bits{0} << (sizeof(Bits) == 4 ? 23 : 52);
    return {kMinusInfinity, kMinusInfinity};
  }
  static JAXEXT_HD Acc Combine(Acc a, Acc b) {
    const Real ar = BitCast<Real>(a.real), ai = BitCast<Real>(a.imag);
    const Real br = BitCast<Real>(b.real), bi = BitCast<Real>(b.imag);
    // Nearly always the real parts decide, or the values are one. That branch is easy to foresee.
    const Bits unlike = (a.real ^ b.real) | (a.imag ^ b.imag), wins = -Bits{br > ar};
    const Bits decided = (wins | -Bits{br < ar}) & -Bits{ai == ai} & -Bits{bi == bi};
    if (!(unlike & ~decided))
      return {a.real ^ ((a.real ^ b.real) & wins), a.imag ^ ((a.imag ^ b.imag) & wins)};
    if (ar != ar || ai != ai) return a;
    if (br != br || bi != bi) return b;
    if (ai != bi) return bi > ai ? b : a;
    return (a.real != b.real ? a.real : a.imag) & kSign ? b : a;
  }
};

// Outside the function, which would otherwise build it on the stack at each call.
inline constexpr uint8_t kElementBytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
constexpr int64_t ElementBytes(DType dtype) { return kElementBytes[static_cast<int>(dtype)]; }

constexpr bool IsComplex(DType dtype) {
  return dtype == DType::kComplex64 || dtype == DType::kComplex128;
}
constexpr bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBfloat16; }

constexpr DType RealOf(DType dtype) {
  if (dtype == DType::kComplex64) return DType::kFloat32;
  return dtype == DType::kComplex128 ? DType::kFloat64 : dtype;
}

// The bytes of a real value, or of one component of a complex one.
constexpr int64_t ComponentBytes(DType dtype) { return ElementBytes(RealOf(dtype)); }

// Whether only the last update of a bin matters, so that none need be combined or ordered.
// No switch on an Op has a default, and a missing case does not compile.
constexpr bool KeepsLast(Op op) {
  switch (op) {
    case Op::kSet:
      return true;
    case Op::kAdd:
    case Op::kMin:
    case Op::kMax:
    case Op::kMultiply:
      break;
  }
  return false;
}

// Calls `visit` with a zero of the unsigned type of that size, which is at most 8.
template <class Visit>
auto WithUnsigned(int64_t bytes, Visit visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 4) return visit(uint32_t{});
  return visit(uint64_t{});
}

// Calls `visit` with a Sum or Multiplication of a real dtype, or of the components of a complex
// one.
template <template <class> class Arithmetic, class Visit>
auto WithReals(DType dtype, Visit visit) {
  if (dtype == DType::kFloat16) return visit(Half<Float16, Arithmetic<float>>{});
  if (dtype == DType::kBfloat16) return visit(Half<Bfloat16, Arithmetic<float>>{});
  return ComponentBytes(dtype) == 4 ? visit(Arithmetic<float>{}) : visit(Arithmetic<double>{});
}

template <template <class> class Arithmetic, class Visit>
auto WithNumbers(DType dtype, Visit visit) {
  if (dtype >= DType::kFloat16) return WithReals<Arithmetic>(dtype, visit);
  return WithUnsigned(ElementBytes(dtype),
                      [&](auto zero) { return visit(Arithmetic<decltype(zero)>{}); });
}

template <class Visit>
auto WithExtreme(Winner winner, DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kFloat16:
      return visit(Extreme<uint16_t>::Real(winner, 0x7c00));
    case DType::kBfloat16:
      return visit(Extreme<uint16_t>::Real(winner, 0x7f80));
    case DType::kFloat32:
      return visit(Extreme<uint32_t>::Real(winner, 0x7f800000));
    case DType::kFloat64:
      return visit(Extreme<uint64_t>::Real(winner, 0x7ff0000000000000));
    case DType::kComplex64:
      return visit(ComplexExtreme<uint32_t>::Of(winner));
    case DType::kComplex128:
      return visit(ComplexExtreme<uint64_t>::Of(winner));
    default:
      return WithUnsigned(ElementBytes(dtype), [&](auto zero) {
        const bool is_signed = dtype >= DType::kInt8 && dtype <= DType::kInt64;
        return visit(Extreme<decltype(zero)>::Integer(winner, is_signed));
      });
  }
}

// Adding booleans is a logical or.
template <class Visit>
auto WithSum(DType dtype, Visit visit) {
  return dtype == DType::kBool ? WithExtreme(Winner::kGreatest, dtype, visit)
                               : WithNumbers<Sum>(dtype, visit);
}

template <class Visit>
auto WithMultiplication(DType dtype, Visit visit) {
  if (dtype == DType::kComplex64) return visit(ComplexMultiplication<float>{});
  if (dtype == DType::kComplex128) return visit(ComplexMultiplication<double>{});
  return WithNumbers<Multiplication>(dtype, visit);
}

// Calls `visit` with the combiner of an operation for which KeepsLast does not hold.
template <class Visit>
auto WithCombiner(Op op, DType dtype, Visit visit) {
  switch (op) {
    case Op::kAdd:
      return WithSum(dtype, visit);
    case Op::kMultiply:
      return WithMultiplication(dtype, visit);
    case Op::kMin:
      return WithExtreme(Winner::kLeast, dtype, visit);
    case Op::kMax:
      return WithExtreme(Winner::kGreatest, dtype, visit);
    case Op::kSet:
      break;
  }
  __builtin_unreachable();
}

// The same for any operation.
template <class Visit>
auto WithCombinerOrLast(Op op, DType dtype, Visit visit) {
  if (!KeepsLast(op)) return WithCombiner(op, dtype, visit);
  return WithUnsigned(ElementBytes(dtype),
                      [&](auto zero) { return visit(Last<decltype(zero)>{}); });
}

}  // namespace jaxext
