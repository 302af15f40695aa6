// A warp is 32 threads, its lanes, that take each instruction together. A set of lanes is a mask.
#pragma once

#include <array>

#include "csrc/core/portable.h"
#include "csrc/ptx_runner/memory.h"

namespace jaxext::ptx {

inline constexpr uint32_t kAllLanes = ~0u;

struct Warp {
  // A value narrower than 64 bits is in the low ones. A predicate is bit 0.
  using Values = std::array<uint64_t, kLanes>;

  Memory* memory;
  std::vector<Values> registers;
  int first_thread = 0;

  // For the Counter, in dependent loads: when each register's value comes, when the last that has
  // been used does, and how long the warp has waited for those.
  std::vector<int64_t> ready = {};
  int64_t needed = 0, waited = 0;

  uint64_t* Operand(const Instruction& instruction, int i) {
    return registers[instruction.operands[i]].data();
  }
};

template <class Visit>
void ForLanes(uint32_t lanes, Visit visit) {
  if (lanes == kAllLanes) {
    // Lanes are independent, even where a result's register is also an input's.
#pragma GCC ivdep
    for (int lane = 0; lane < kLanes; ++lane) visit(lane);
  } else {
    for (; lanes; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
  }
}

}  // namespace jaxext::ptx
