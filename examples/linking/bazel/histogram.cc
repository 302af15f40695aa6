#include <cstdio>

#include "jaxext/cpu.h"

int main() {
  const int32_t bins[] = {2, 0, 2, -1};
  const double weights[] = {1, 2, 3, 4};
  double totals[3];

  jaxext::ScatterArgs args;
  args.dtype = jaxext::DType::kFloat64;
  args.shape.n = 3;
  args.shape.m = 4;
  args.indices.data = bins;
  args.updates = weights;
  args.result = totals;
  if (const jaxext::Status status = jaxext::cpu::Scatter(args); !status.ok()) {
    std::puts(status.message);
    return 1;
  }
  std::printf("%g %g %g\n", totals[0], totals[1], totals[2]);
  return !(totals[0] == 2 && totals[1] == 0 && totals[2] == 8);
}
