// What the kernels must compute, said as plainly as possible and sharing no code with them.
#pragma once

#include <algorithm>
#include <cstring>

#include "csrc/core/combine.h"
#include "tests/cpp/cases.h"

namespace jaxext::test {

Bytes ReferenceGather(const Case& c);
Bytes ReferenceScatter(const Case& c);

// The bin of each index of a batch, or n if it is dropped.
std::vector<int64_t> ReferenceBins(const Case& c, int64_t batch);

// A real value, or one part of a complex one.
double AsReal(DType dtype, const unsigned char* at);
uint16_t RoundToHalf(DType dtype, float value);

// The parts come first, as they lie in an array.
template <class T>
struct Number {
  T real, imag;
  bool is_complex;
};

template <class T>
Number<T> AsNumber(DType dtype, const unsigned char* at) {
  if (!IsComplex(dtype)) return {T(AsReal(dtype, at)), 0, false};
  return {T(AsReal(dtype, at)), T(AsReal(dtype, at + ComponentBytes(dtype))), true};
}

// A real b needs a real a.
template <class T>
Number<T> Times(const Number<T>& a, const Number<T>& b) {
  if (!b.is_complex) return {a.real * b.real, 0, false};
  if (!a.is_complex) return {a.real * b.real, a.real * b.imag, true};
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real, true};
}

// Both sums overwrite their terms: under a sanitizer, allocating takes longer than the kernels.
template <class T>
T OrderedSum(std::vector<T>& terms) {
  for (size_t count = terms.size(); count > 1; count = (count + 63) / 64) {
    for (size_t i = 0; i < count; ++i) {
      if (i % 64 == 0) {
        terms[i / 64] = terms[i];
      } else {
        terms[i / 64] += terms[i];
      }
    }
  }
  return terms[0];
}

template <class T>
T DotSum(std::vector<T>& terms) {
  for (size_t j = 32; j < terms.size(); ++j) terms[j % 32] += terms[j];
  for (size_t half = 16; half > 0; half /= 2) {
    for (size_t j = half; j < std::min(terms.size(), 2 * half); ++j) terms[j - half] += terms[j];
  }
  return terms.empty() ? 0 : terms[0];
}

// Rounds a real value, or one part of a complex one, to that dtype.
template <class T>
void AppendPart(DType dtype, T part, Bytes& array) {
  const int64_t bytes = dtype < DType::kFloat32 ? 2 : sizeof(T);
  const uint16_t half = bytes == 2 ? RoundToHalf(dtype, part) : 0;
  array.resize(array.size() + bytes);
  std::memcpy(&array[array.size() - bytes], bytes == 2 ? (const void*)&half : &part, bytes);
}

// Equal bit for bit, except that any NaN equals any other.
bool SameBits(DType dtype, const Bytes& a, const Bytes& b);

}  // namespace jaxext::test
