// Combining a row's values a vector at a time. The vectors are spelt out, which does not leave them
// to the vectoriser's mercy.
#pragma once

#include <limits>

#include "csrc/core/combine.h"
#include "csrc/cpu/base/memory.h"
#include "csrc/cpu/base/simd.h"

namespace jaxext::cpu {

// Minimum or maximum of reals as they are. It takes a few instructions where Extreme's keys take
// one, which across a wide row costs less than converting the arrays does.
template <class Real, Winner kWinner>
struct RealExtreme : Unconverted<Real> {
  static constexpr bool kOrdered = false;
  static Real Identity() {
    return (kWinner == Winner::kLeast ? 1 : -1) * std::numeric_limits<Real>::infinity();
  }
};

template <class T, class Vector>
void CombineInto(Sum<T>, Vector& values, const Vector& terms) {
  values += terms;
}

template <class T, class Vector>
void CombineInto(Multiplication<T>, Vector& values, const Vector& terms) {
  values *= terms;
}

template <class T, class Vector>
void CombineInto(Last<T>, Vector& values, const Vector& terms) {
  values = terms;
}

template <class Bits, class Vector>
void CombineInto(Extreme<Bits>, Vector& values, const Vector& terms) {
  values = values > terms ? values : terms;
}

// The two ways round differ only for zeros of unlike sign, and for NaN. The bits of a NaN or-ed
// with any others are a NaN's.
template <class Real, Winner kWinner, class Vector>
void CombineInto(RealExtreme<Real, kWinner>, Vector& values, const Vector& terms) {
  using Bits = decltype(values < terms);
  if constexpr (kWinner == Winner::kLeast) {
    const Vector one = values < terms ? values : terms, other = terms < values ? terms : values;
    values = Vector(Bits(one) | Bits(other));
  } else {
    Vector negated = -values;
    CombineInto(RealExtreme<Real, Winner::kLeast>{}, negated, Vector(-terms));
    values = -negated;
  }
}

template <class Combiner, class = void>
constexpr bool kHasScalarForm = false;
template <class Combiner>
constexpr bool kHasScalarForm<Combiner, std::void_t<decltype(&Combiner::Combine)>> = true;

// kCount accumulators in registers.
template <class Combiner, int kCount, class Acc = typename Combiner::Acc,
          bool = std::is_arithmetic_v<Acc> && (kCount > 1 || !kHasScalarForm<Combiner>)>
struct Accumulators {
  // The compiler would compare fewer than 16 bytes of reals one by one.
  static constexpr int kBytes = kCount * sizeof(Acc),
                       kHeld = kHasScalarForm<Combiner> ? kBytes : Max(kBytes, 16);
  using Lanes = Simd<Acc, kHeld / sizeof(Acc)>;
  typename Lanes::Vector values;

  static auto Read(const char* row) {
    if constexpr (kHeld == kBytes) {
      return Lanes::Load(row);
    } else {
      using Word = std::conditional_t<kBytes == 4, uint32_t, uint64_t>;
      return decltype(values)(
          typename Simd<Word, kHeld / kBytes>::Vector{Simd<Word, 1>::Load(row)});
    }
  }
  void Load(const char* row) { values = Read(row); }
  void Store(char* row) const { std::memcpy(row, &values, kBytes); }
  void Add(const char* row) { CombineInto(Combiner{}, values, Read(row)); }
};

// A single value: a real, or a complex minimum or maximum, which has no vector form.
template <class Combiner, int kCount, class Acc>
struct Accumulators<Combiner, kCount, Acc, false> {
  Acc values[kCount];

  void Load(const char* row) { std::memcpy(values, row, sizeof(values)); }
  void Store(char* row) const { std::memcpy(row, values, sizeof(values)); }
  void Add(const char* row) {
    Acc terms[kCount];
    std::memcpy(terms, row, sizeof(terms));
    for (int i = 0; i < kCount; ++i) values[i] = Combiner::Combine(values[i], terms[i]);
  }
};

template <class T, int kCount, class Acc>
struct Accumulators<ComplexMultiplication<T>, kCount, Acc, false> {
  using Math = Arithmetic<T, /*kComplex=*/true, 2 * kCount>;
  typename Math::Vector values;

  void Load(const char* row) { values = Math::Load(row); }
  void Store(char* row) const { std::memcpy(row, &values, sizeof(values)); }
  void Add(const char* row) {
    const auto factors = Math::Load(row);
    const auto is_one = (values == 1) | (factors == 1);
    bool may_skip = false;
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) may_skip |= is_one[2 * i] != 0;
    if (__builtin_expect(!may_skip, 1)) return void(values = Math::Multiply(values, factors));
    Acc products[kCount], terms[kCount];
    Store(reinterpret_cast<char*>(products));
    std::memcpy(terms, row, sizeof(terms));
    OneByOne(products, terms);
    Load(reinterpret_cast<char*>(products));
  }

  // Inlined, this would keep the vectors on the stack.
  [[gnu::noinline]] static void OneByOne(Acc* products, const Acc* terms) {
    for (int i = 0; i < kCount; ++i)
      products[i] = ComplexMultiplication<T>::Combine(products[i], terms[i]);
  }
};

// Calls piece(byte offset, Accumulators) to cover a row of kBytes, or of `row_bytes` if that is 0.
// A vector wider than the kVector bytes of a register would pass through the stack.
template <class Combiner, int kBytes, int kVector, class Piece>
void ForVectors(int64_t row_bytes, Piece piece) {
  constexpr int kAcc = sizeof(typename Combiner::Acc);
  constexpr bool kHasVectors = !std::is_class_v<typename Combiner::Acc> || Combiner::kOrdered;
  constexpr int kLargest = kHasVectors ? kVector / kAcc : 1;
  ForPieces<kLargest, true, kBytes / kAcc>(
      (kBytes ? kBytes : row_bytes) / kAcc, [&](int64_t i, auto count) {
        piece(i * kAcc, Accumulators<Combiner, decltype(count)::value>{});
      });
}

}  // namespace jaxext::cpu
