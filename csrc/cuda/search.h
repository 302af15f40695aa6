// Searches for the first i in [low, high) for which `reached(i)` holds, or else `high`. It must
// hold from there on. Each step waits for memory, so a step has several probes in flight.
#pragma once

#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

// `count_missed(misses)` gives the number of probes i in [0, kProbes) for which `misses(i)` holds.
template <int kProbes, class Reached, class CountMissed>
JAXEXT_HD int64_t SearchWith(int64_t low, int64_t high, Reached reached, CountMissed count_missed) {
  JAXEXT_NO_UNROLL
  while (low < high) {
    const int64_t step = static_cast<uint64_t>(high - low) / (kProbes + 1) + 1;
    const int missed =
        count_missed([&](int i) { return !reached(Min(low + (i + 1) * step, high) - 1); });
    low = Min(low + missed * step, high);
    high = Min(low + step - 1, high);
  }
  return low;
}

// By one thread.
struct SearchAlone {
  static constexpr int kProbes = 3;

  template <class Reached>
  JAXEXT_HD int64_t operator()(int64_t low, int64_t high, Reached reached) const {
    return SearchWith<kProbes>(low, high, reached, [](auto misses) {
      int missed = 0;
      JAXEXT_UNROLL
      for (int i = 0; i < kProbes; ++i) missed += misses(i);
      return missed;
    });
  }
};

// By a warp whose lanes all look for the same thing.
struct SearchTogether {
  Warp warp;

  template <class Reached>
  JAXEXT_HD int64_t operator()(int64_t low, int64_t high, Reached reached) const {
    return SearchWith<kWarp>(low, high, reached,
                             [&](auto misses) { return CountBits(warp.Ballot(misses)); });
  }
};

}  // namespace jaxext::cuda
