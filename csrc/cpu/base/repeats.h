// Finds the positions that share a bin.
#pragma once

#include "csrc/cpu/base/job.h"
#include "csrc/cpu/base/memory.h"

namespace jaxext::cpu {

// A position whose bin is that of an earlier one.
struct Repeat {
  uint32_t position, first;
};

// The result lies in `memory`. Those of each bin are in the order of their positions.
Span<Repeat> FindRepeats(const uint32_t* bins, int64_t m, Scratch& memory);

// For each of `m` bins, `offset` plus the first position with the same bin.
void FirstPositions(const uint32_t* bins, int64_t m, uint32_t* firsts, uint32_t offset = 0);

}  // namespace jaxext::cpu
