#pragma once

#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

// The summation order, for terms that come one by one. It keeps every level's open run.
template <class Packets>
struct RunningSum {
  using Acc = typename Packets::Acc;
  static constexpr int kLevels = 7;

  Acc open[kLevels];
  uint64_t count;

  JAXEXT_HD void Begin(const Packets& packets) {
    count = 0;
    JAXEXT_UNROLL
    for (int level = 0; level < kLevels; ++level) open[level] = packets.Identity();
  }

  JAXEXT_HD void Add(const Packets& packets, const Acc& term) {
    packets.Add(open[0], term);
    if (static_cast<uint32_t>(++count) % kRun) return;
    JAXEXT_UNROLL
    for (int level = 1; level < kLevels; ++level) {
      if (count & ((uint64_t{1} << 6 * level) - 1)) break;
      packets.Add(open[level], open[level - 1]);
      open[level - 1] = packets.Identity();
    }
  }

  JAXEXT_HD Acc Total(const Packets& packets) {
    JAXEXT_UNROLL
    for (int level = 1; level < kLevels; ++level) {
      // `set` has no identity, so a run with no terms must not be added.
      if (count & ((uint64_t{1} << 6 * level) - 1)) packets.Add(open[level], open[level - 1]);
    }
    return open[kLevels - 1];
  }
};

}  // namespace jaxext::cuda
