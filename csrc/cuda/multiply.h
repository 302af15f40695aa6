// Products of real and complex values.
#pragma once

#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

// Each step is rounded: nvcc is told not to contract them.
template <class T>
JAXEXT_HD void MultiplyComplex(const T* a, const T* b, T* product) {
  const T real = a[0] * b[0] - a[1] * b[1];
  product[1] = a[0] * b[1] + a[1] * b[0];
  product[0] = real;
}

// Multiplies each value of a packet by the `i`-th of some real or complex factors.
template <class T, int kCount>
JAXEXT_HD void Scale(Vector<T, kCount>& packet, const void* factors, int64_t i, bool is_complex) {
  const T* components = static_cast<const T*>(factors) + (i << is_complex);
  const bool at_once = is_complex && reinterpret_cast<uintptr_t>(factors) % (2 * sizeof(T)) == 0;
  const auto pair = LoadIf(at_once, reinterpret_cast<const Vector<T, 2>*>(factors), i);
  const T factor[] = {LoadIf(!at_once, components, 0, pair.at[0]),
                      LoadIf(!at_once && is_complex, components, 1, pair.at[1])};
  if (kCount > 1 && is_complex) {
    JAXEXT_UNROLL
    for (int k = 0; k + 1 < kCount; k += 2) MultiplyComplex(factor, packet.at + k, packet.at + k);
  } else {
    JAXEXT_UNROLL
    for (int k = 0; k < kCount; ++k) packet.at[k] *= factor[0];
  }
}

}  // namespace jaxext::cuda
