// Ways to divide work among launches, blocks and threads.
#pragma once

#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

template <class Work, int kBlockThreads = 256>
struct Each {
  static constexpr int kThreads = kBlockThreads;
  using Shared = NoShared;

  Work work;
  int64_t items;

  int64_t blocks() const { return CeilDiv(items, kThreads); }

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared&) const {
    block.Phase([&](int thread) {
      const int64_t item = block.index * kThreads + thread;
      if (item < items) work(item);
    });
  }
};

// Runs `work(item)` for each item in [0, items), one to a thread.
template <class Work>
void LaunchEach(Stream& stream, int64_t items, const Work& work) {
  const Each<Work> kernel{work, items};
  stream.Launch(kernel, kernel.blocks());
}

template <class First, class Second>
struct Both {
  static_assert(First::kThreads == Second::kThreads);
  static constexpr int kThreads = First::kThreads;
  union Shared {
    typename First::Shared first;
    typename Second::Shared second;
  };

  First first;
  Second second;
  int64_t first_blocks;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    if (block.index < first_blocks) return first.Execute(block, shared.first);
    block.index -= first_blocks;
    second.Execute(block, shared.second);
  }
};

// One launch for two kernels that do not depend on each other, and that know their `blocks()`.
template <class First, class Second>
void LaunchBoth(Stream& stream, const First& first, const Second& second) {
  stream.Launch(Both<First, Second>{first, second, first.blocks()},
                first.blocks() + second.blocks());
}

// Calls `use(i, get(i, true))` for each i in [0, count) in order, with several loads in flight.
// Past the end it calls `get(i, false)`, which must then load nothing.
template <int kInFlight, class Get, class Use>
JAXEXT_HD void InBatches(int count, Get get, Use use) {
  JAXEXT_NO_UNROLL
  for (int i = 0; i < count; i += kInFlight) {
    decltype(get(0, true)) values[kInFlight];
    JAXEXT_UNROLL
    for (int k = 0; k < kInFlight; ++k) values[k] = get(i + k, k < count - i);
    JAXEXT_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      if (k < count - i) use(i + k, values[k]);
    }
  }
}

// Takes the fastest-varying coordinate, which has that size, off a flat index.
JAXEXT_HD int64_t Peel(int64_t& index, int64_t size) {
  if (size == 1) return 0;
  // A 64-bit division costs several times as much.
  const int64_t rest = (index | size) >> 32
                           ? index / size
                           : static_cast<uint32_t>(index) / static_cast<uint32_t>(size);
  const int64_t coordinate = index - rest * size;
  index = rest;
  return coordinate;
}

}  // namespace jaxext::cuda
