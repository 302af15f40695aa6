// Vectors, and their products as real or complex values with each step rounded.
#pragma once

#include <cstring>
#include <utility>

#include "csrc/core/product.h"

namespace jaxext::cpu {

template <class T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};

// kCount values of T, which need not be aligned in memory.
template <class T, int kCount>
struct Simd {
  using Vector = typename VectorOf<T, kCount>::Type;
  struct [[gnu::packed]] Unaligned {
    Vector values;
  };

  static Vector Load(const void* from) { return static_cast<const Unaligned*>(from)->values; }
  static void Store(void* to, Vector values) { static_cast<Unaligned*>(to)->values = values; }
};

// If kComplex, the values are pairs.
template <class T, bool kComplex, int kCount>
struct Arithmetic : Simd<T, kCount> {
  using typename Simd<T, kCount>::Vector;

  // By the one value at `factor`.
  static Vector Scale(const void* factor, Vector x) {
    const T* components = static_cast<const T*>(factor);
    if constexpr (kComplex) {
      return SubtractAndAdd(components[0] * x, components[1] * Swapped(x), Lanes{});
    } else {
      return components[0] * x;
    }
  }

  static Vector Multiply(Vector a, Vector b) {
    if constexpr (kComplex) {
      return SubtractAndAdd(Shuffle<~1, 0>(a, Lanes{}) * b, Shuffle<~1, 1>(a, Lanes{}) * Swapped(b),
                            Lanes{});
    } else {
      return a * b;
    }
  }

 private:
  using Lanes = std::make_index_sequence<kCount>;

  template <int kKeep, int kFlip, size_t... kLane>
  static Vector Shuffle(Vector x, std::index_sequence<kLane...>) {
    return Vector{x[(kLane & kKeep) ^ kFlip]...};
  }

  static Vector Swapped(Vector x) { return Shuffle<~0, 1>(x, Lanes{}); }

  // a - b in the real parts, and a + b in the others. That can be one instruction, but
  // GCC finds it only for up to four lanes, and would put more together one by one.
  template <size_t... kLane>
  static Vector SubtractAndAdd(Vector a, Vector b, std::index_sequence<kLane...>) {
    if constexpr (kCount <= 4 && sizeof(Vector) >= 16) {
      const Vector difference = a - b, sum = a + b;
      return Vector{(kLane % 2 ? sum : difference)[kLane]...};
    } else {
      using Bits = decltype(a < a);
      return a + Vector(Bits(b) ^ Bits(Vector{(kLane % 2 ? T{0} : -T{0})...}));
    }
  }
};

// Calls visit(a zero of the type in which a dtype is multiplied, `is_complex` as a constant).
template <class Visit>
auto WithArithmetic(DType dtype, bool is_complex, Visit visit) {
  auto with = [&](auto zero) {
    return is_complex ? visit(zero, std::true_type{}) : visit(zero, std::false_type{});
  };
  return ComponentBytes(dtype) == 8 ? with(0.0) : with(0.0f);
}

}  // namespace jaxext::cpu
