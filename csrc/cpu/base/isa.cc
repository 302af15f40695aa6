#include "csrc/cpu/base/isa.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace jaxext::cpu {
namespace {

Isa Allowed() {
  const char* name = std::getenv("JAXEXT_CPU_ISA");
  for (Isa isa : {Isa::kBaseline, Isa::kAvx2}) {
    if (name && std::strcmp(name, IsaName(isa)) == 0) return isa;
  }
  return Isa::kAvx512;
}

}  // namespace

Isa SupportedIsa() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return Isa::kBaseline;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kBaseline;
#endif
}

Isa ActiveIsa() {
  static const Isa isa = std::min(SupportedIsa(), Allowed());
  return isa;
}

const char* IsaName(Isa isa) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace jaxext::cpu
