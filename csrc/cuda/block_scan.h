#pragma once

#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

// Running sums over the threads of a block. It lies in shared memory.
template <class T, int kThreads>
struct BlockScan {
  T of_warps[kThreads / kWarp];

  // Two phases: the first calls `value(thread)`, and the second `use(thread, the earlier ones'
  // sum)`.
  template <class Block, class Value, class Use>
  JAXEXT_HD void Run(Block block, Value value, Use use) {
    Private<T> earlier;
    block.Warps([&](Warp warp) {
      PerLane<T> own, sums;
      warp.Lanes([&](int lane) { sums[lane] = own[lane] = value(warp.index * kWarp + lane); });
      JAXEXT_UNROLL
      for (int step = 1; step < kWarp; step *= 2) {
        const PerLane<T> below = warp.Shuffle(sums, [&](int lane) { return lane - step; });
        warp.Lanes([&](int lane) { sums[lane] += lane >= step ? below[lane] : 0; });
      }
      warp.Lanes([&](int lane) {
        earlier[warp.index * kWarp + lane] = sums[lane] - own[lane];
        if (lane == kWarp - 1) of_warps[warp.index] = sums[lane];
      });
    });
    block.Phase([&](int thread) { use(thread, earlier[thread] + OfWarpsBefore(thread / kWarp)); });
  }

  JAXEXT_HD T total() const { return OfWarpsBefore(kThreads / kWarp); }

 private:
  JAXEXT_HD T OfWarpsBefore(int end) const {
    T sum = 0;
    JAXEXT_UNROLL
    for (int warp = 0; warp < kThreads / kWarp; ++warp) sum += warp < end ? of_warps[warp] : 0;
    return sum;
  }
};

}  // namespace jaxext::cuda
