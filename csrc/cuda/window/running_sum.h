#pragma once

#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

// The summation order, for terms that come one by one. It keeps every level's open run.
template <class Cells>
struct RunningSum {
  using Acc = typename Cells::Acc;
  static constexpr int kLevels = Cells::Combiner::kOrdered ? 7 : 1;

  Acc open[kLevels];
  uint64_t count;

  JAXEXT_HD void Begin() {
    count = 0;
    JAXEXT_UNROLL
    for (int level = 0; level < kLevels; ++level) open[level] = Cells::Identity();
  }

  JAXEXT_HD void Add(const Acc& term) {
    Cells::Add(open[0], term);
    if (static_cast<uint32_t>(++count) % kRun) return;
    JAXEXT_UNROLL
    for (int level = 1; level < kLevels; ++level) {
      if (count & ((uint64_t{1} << 6 * level) - 1)) break;
      Cells::Add(open[level], open[level - 1]);
      open[level - 1] = Cells::Identity();
    }
  }

  JAXEXT_HD Acc Total() {
    JAXEXT_UNROLL
    for (int level = 1; level < kLevels; ++level) Cells::Add(open[level], open[level - 1]);
    return open[kLevels - 1];
  }
};

}  // namespace jaxext::cuda
