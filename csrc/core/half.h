// The two 16-bit floating-point formats, to and from float. Narrowing rounds to nearest even.
// The host code has no branches, so that loops over it vectorise.
#pragma once

#include "csrc/core/portable.h"

namespace jaxext {

JAXEXT_HD uint32_t Blend(bool first, uint32_t a, uint32_t b) {
  const uint32_t mask = 0u - first;
  return (a & mask) | (b & ~mask);
}

struct Bfloat16 {
  static JAXEXT_HD float Widen(uint16_t bits) { return BitCast<float>(uint32_t{bits} << 16); }

  static JAXEXT_HD uint16_t Narrow(float value) {
    const uint32_t bits = BitCast<uint32_t>(value);
    const uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
    return Blend((bits & 0x7fffffff) > 0x7f800000, bits | 0x400000, rounded) >> 16;
  }
};

struct Float16 {
  static constexpr uint32_t kRebias = (127 - 15) << 23;

  static JAXEXT_HD float Widen(uint16_t bits) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t magnitude = bits & 0x7fff;
    const uint32_t normal = (magnitude << 13) + Blend(magnitude >= 0x7c00, 2 * kRebias, kRebias);
    const float subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24f;
    return BitCast<float>(Blend(magnitude < 0x400, BitCast<uint32_t>(subnormal), normal) |
                          (bits & 0x8000u) << 16);
#endif
  }

  static JAXEXT_HD uint16_t Narrow(float value) {
#ifdef __CUDA_ARCH__
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const uint32_t bits = BitCast<uint32_t>(value), magnitude = bits & 0x7fffffff;
    const uint32_t normal = (magnitude - kRebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
    // Floats near 0.5 are 2^-24 apart, as float16's subnormals are, so the addition rounds.
    const uint32_t subnormal =
        BitCast<uint32_t>(BitCast<float>(magnitude) + 0.5f) - BitCast<uint32_t>(0.5f);
    const uint32_t number = Blend(magnitude < kRebias + (1 << 23), subnormal, Min(normal, 0x7c00u));
    return Blend(magnitude > 0x7f800000, 0x7e00, number) | (bits >> 16 & 0x8000);
#endif
  }
};

}  // namespace jaxext
