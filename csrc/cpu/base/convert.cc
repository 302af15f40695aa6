#include "csrc/cpu/base/convert.h"

#include "csrc/cpu/base/memory.h"

namespace jaxext::cpu {
namespace {

template <bool kWiden>
void ConvertHalves(DType dtype, char* to, const char* from, int64_t bytes) {
  WithReals<Sum>(dtype, [&](auto sum) {
    if constexpr (sum.kConverts) {
      Dispatch<&Convert<decltype(sum), kWiden>>()(sum, to, from, bytes / 2);
    } else {
      CopyRow(to, from, bytes);
    }
  });
}

}  // namespace

void Widen(DType dtype, char* to, const char* from, int64_t bytes) {
  ConvertHalves<true>(dtype, to, from, bytes);
}

void Narrow(DType dtype, char* to, const char* from, int64_t bytes) {
  ConvertHalves<false>(dtype, to, from, bytes);
}

}  // namespace jaxext::cpu
