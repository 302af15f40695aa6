// Terms with their bins, as the loops that add them take them.
#pragma once

#include "csrc/cpu/base/bins.h"
#include "csrc/cpu/base/memory.h"

namespace jaxext::cpu {

// The i-th goes to `bins[i]`, and is row `rows[i]` of some array.
struct Terms {
  const uint32_t* bins;
  const uint32_t* rows;  // Ascending.
  int count;
  const uint32_t* upcoming = bins;  // The next indices, to fetch while these terms are added.

  void PrefetchUpcoming(uint64_t row) const {
    __builtin_prefetch(upcoming + row % kTermsAtOnce, 0, 2);
  }
};

// 0, 1, 2, ... to a little past kTermsAtOnce: the `rows` of terms that skip nothing.
const uint32_t* EveryRow();

struct TermsBuffer {
  // Whole vectors are stored, so there is room for one past the end.
  alignas(kCacheLine) uint32_t bins[kTermsAtOnce + 16];
  alignas(kCacheLine) uint32_t rows[kTermsAtOnce + 16];
};

// The terms of `count` <= kTermsAtOnce positions from `first` that fall in a range of under 2^31
// bins. Their bins are counted from its start.
Terms FindTerms(const Indices& indices, int64_t first, int count, int64_t n, Range range,
                TermsBuffer& buffer);

// How many places are neither the one before, nor at most `reach` after it.
[[gnu::noinline]] int CountJumps(const uint32_t* places, int count, uint32_t reach = 0);

// There is at least one term.
inline bool IsOneBin(const Terms& terms) {
  return terms.bins[0] == terms.bins[terms.count - 1] && CountJumps(terms.bins, terms.count) == 0;
}

}  // namespace jaxext::cpu
