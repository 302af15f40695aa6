// Run-time dispatch: a hot loop is written once and compiled for each instruction set.
#pragma once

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
// widest version, compiled for the baseline.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define JAXEXT_FLATTEN
#else
#define JAXEXT_FLATTEN gnu::flatten
#define JAXEXT_DISPATCHES
#endif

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

// Returns the version of `kLoop` for this processor. A loop that spells out its vectors comes in
// three widths: 16, 32 and 64 bytes.
template <auto kLoop, auto kAvx2Loop = kLoop, auto kAvx512Loop = kLoop>
decltype(kLoop) Dispatch() {
#ifndef JAXEXT_DISPATCHES
  return kAvx512Loop;
#else
#ifdef __x86_64__
  const Isa isa = ActiveIsa();
  if (isa == Isa::kAvx512) return Versions<kAvx512Loop>::Avx512;
  if (isa == Isa::kAvx2) return Versions<kAvx2Loop>::Avx2;
#endif
  return Versions<kLoop>::Baseline;
#endif
}

}  // namespace jaxext::cpu
