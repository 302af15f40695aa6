// The summation order for terms that lie side by side, and the test for when it is a plain loop.
#pragma once

#include "csrc/core/combine.h"
#include "csrc/cpu/base/memory.h"

namespace jaxext::cpu {

// Replaces the first of `count` widened rows by their sum in the summation order.
inline void SumRows(DType dtype, char* rows, int64_t count, int64_t bytes) {
  WithReals<Sum>(dtype, [&](auto combiner) {
    using Acc = typename decltype(combiner)::Acc;
    const int64_t width = bytes / sizeof(Acc);
    Acc* const values = reinterpret_cast<Acc*>(rows);
    for (int64_t step = 1; step < count; step *= kRun) {
      for (int64_t first = 0; first < count; first += step * kRun) {
        Acc* __restrict sum = values + first * width;
        for (int64_t i = first + step; i < Min(first + step * kRun, count); i += step) {
          for (int64_t k = 0; k < width; ++k) sum[k] += values[i * width + k];
        }
      }
    }
  });
}

// For so many terms, a power of two. Bins that share counters seldom seem to fill a run.
constexpr int64_t SharedCounters(int64_t terms) {
  return int64_t{1} << (64 - __builtin_clzll(terms / 8 | 255));
}

// False only if no bin has kRun terms, nor do the bins that share one of SharedCounters(terms)
// together. for_bins(visit) calls visit(bin) for each term, and each bin already has `held`.
template <class ForBins>
bool MayFillRun(int64_t terms, int held, ForBins for_bins) {
  if (terms + held < kRun) return false;
  LocalScratch memory;
  const uint64_t mask = SharedCounters(terms) - 1;
  uint8_t *const counts = memory.Reserve<uint8_t>(mask + 1), seen = 0;
  std::memset(counts, held, mask + 1);
  for_bins([&](uint64_t bin) { seen |= ++counts[bin & mask]; });
  return seen >= kRun;
}

}  // namespace jaxext::cpu
