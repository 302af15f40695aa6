#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace jaxext {

// Makes this thread round to nearest and keep subnormals for a while. XLA's threads flush them.
class KeepSubnormals {
 public:
  KeepSubnormals() : saved_(Read()) {
    if (saved_ & kModeBits) Write(saved_ & ~kModeBits);
  }
  ~KeepSubnormals() {
    if (saved_ & kModeBits) Write(saved_);
  }
  KeepSubnormals(const KeepSubnormals&) = delete;
  KeepSubnormals& operator=(const KeepSubnormals&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kModeBits = 0xe040;  // Flush to zero, rounding, denormals are zero.
  static uint64_t Read() { return _mm_getcsr(); }
  static void Write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kModeBits = 7 << 22;  // Flush to zero, rounding.
  static uint64_t Read() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "jaxext supports x86-64 and AArch64"
#endif

  uint64_t saved_;
};

}  // namespace jaxext
