// Between values and the accumulators in which they are combined.
#pragma once

#include "csrc/core/combine.h"
#include "csrc/cpu/base/isa.h"

namespace jaxext::cpu {

// The bytes in which values of this size are multiplied and added.
constexpr int64_t WideBytes(DType dtype, int64_t bytes) { return bytes << IsHalf(dtype); }

// Both copy `bytes` of values of a floating-point dtype, to or from that type.
void Widen(DType dtype, char* to, const char* from, int64_t bytes);
void Narrow(DType dtype, char* to, const char* from, int64_t bytes);

// `to` may equal `from` when the two types have one size.
template <class Combiner, bool kWiden>
void Convert(Combiner combiner, char* to, const char* from, int64_t count) {
  using From = std::conditional_t<kWiden, typename Combiner::Value, typename Combiner::Acc>;
  using To = std::conditional_t<kWiden, typename Combiner::Acc, typename Combiner::Value>;
  auto convert = [&](const char* source) {
    for (int64_t i = 0; i < count; ++i) {
      const From value = reinterpret_cast<const From*>(source)[i];
      if constexpr (kWiden) {
        reinterpret_cast<To*>(to)[i] = combiner.Widen(value);
      } else {
        reinterpret_cast<To*>(to)[i] = combiner.Narrow(value);
      }
    }
  };
  // The vectoriser tests for overlap, unless it can see that the two are one array.
  sizeof(To) == sizeof(From) && to == from ? convert(to) : convert(from);
}

}  // namespace jaxext::cpu
