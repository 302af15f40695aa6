// Finds the positions that share a bin. Both functions throw std::bad_alloc.
#pragma once

#include <cstdint>

#include "csrc/cpu/memory.h"

namespace jaxext::cpu {

// A position whose bin is that of an earlier one.
struct Repeat {
  uint32_t position, first;
};

// Those of each bin are in the order of their positions.
struct Repeats {
  const Repeat* list;
  int64_t count;

  const Repeat* begin() const { return list; }
  const Repeat* end() const { return list + count; }
};

// The result lies in `memory`.
Repeats FindRepeats(const uint32_t* bins, int64_t m, Scratch& memory);

// For each of `m` bins in each batch, the first position in that batch with the same bin.
void FirstPositions(const uint32_t* bins, int64_t batch, int64_t m, uint32_t* firsts);

}  // namespace jaxext::cpu
