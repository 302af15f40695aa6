// What the kernels must compute, said as plainly as possible and sharing no code with them.
#pragma once

#include <algorithm>
#include <cstring>

#include "tests/cpp/cases.h"

namespace jaxext::test {

Bytes ReferenceGather(const Case& c);
Bytes ReferenceScatter(const Case& c);

// The bin of each index of a batch, or n if it is dropped.
std::vector<int64_t> ReferenceBins(const Case& c, int64_t batch);

// A real value, or one part of a complex one.
double AsReal(DType dtype, const unsigned char* at);
uint16_t RoundToHalf(DType dtype, float value);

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
