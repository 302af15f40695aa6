// Run-time dispatch: a hot loop is written once and compiled for each instruction set.
#pragma once

#include <type_traits>

#include "csrc/core/portable.h"

namespace jaxext::cpu {

enum class Isa { kBaseline, kAvx2, kAvx512 };

// The best that the processor has.
Isa SupportedIsa();
// That, or less if JAXEXT_CPU_ISA is "avx2" or "baseline".
Isa ActiveIsa();
const char* IsaName(Isa isa);

#define JAXEXT_AVX2 gnu::target("avx2,bmi2,popcnt")
#define JAXEXT_AVX512 gnu::target("avx512f,avx512vl,avx512bw,avx512dq,bmi2,popcnt")

// Inlining everything under a sanitizer takes minutes to compile. Inlining part of a loop would be
// wrong, as the part left out takes its vectors in other registers. So there, a loop has only its
// wider vectors, compiled for the baseline.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define JAXEXT_FLATTEN
#else
#define JAXEXT_FLATTEN gnu::flatten
#define JAXEXT_DISPATCHES
#endif

// A version inlines all that it calls, even from another file that is compiled together with its
// own. So what it seldom calls is declared noinline.
template <auto kLoop>
struct Versions;

template <class Result, class... Args, Result (*kLoop)(Args...)>
struct Versions<kLoop> {
  [[JAXEXT_FLATTEN]] static Result Baseline(Args... args) { return kLoop(args...); }
#ifdef __x86_64__
  [[JAXEXT_AVX2, gnu::flatten]] static Result Avx2(Args... args) { return kLoop(args...); }
  [[JAXEXT_AVX512, gnu::flatten]] static Result Avx512(Args... args) { return kLoop(args...); }
#endif
};

template <int kBytes, int kWidest>
using VectorBytes = std::integral_constant<int, Min(kBytes, kWidest)>;

// Returns the version for this processor of a loop that spells out its vectors. loop_of(bytes) is
// the loop for vectors of so many bytes, a constant: 16, 32 or 64, but at most kWidest. Each
// version takes time to compile, so AVX2's serves if kWidest, or this call's `row_bytes`, is
// under 64.
template <int kWidest = 64, class LoopOf>
auto DispatchVectors(LoopOf loop_of, [[maybe_unused]] int64_t row_bytes = kWidest) {
#ifndef JAXEXT_DISPATCHES
  return row_bytes < 64 ? loop_of(VectorBytes<32, kWidest>{}) : loop_of(VectorBytes<64, kWidest>{});
#else
#ifdef __x86_64__
  const Isa isa = ActiveIsa();
  if constexpr (kWidest >= 64) {
    if (isa == Isa::kAvx512 && row_bytes >= 64)
      return &Versions<loop_of(VectorBytes<64, kWidest>{})>::Avx512;
  }
  if (isa != Isa::kBaseline) return &Versions<loop_of(VectorBytes<32, kWidest>{})>::Avx2;
#endif
  return &Versions<loop_of(VectorBytes<16, kWidest>{})>::Baseline;
#endif
}

// The same for a loop that is left to the vectoriser.
template <auto kLoop, int kWidest = 64>
decltype(kLoop) Dispatch() {
  return DispatchVectors<kWidest>([](auto) { return kLoop; });
}

}  // namespace jaxext::cpu
