// Integer atomics on one address take turns. So a block first combines its updates that have one
// key, in a hash table in shared memory, and then makes a single atomic for each key.
#pragma once

#include "csrc/cuda/each.h"

namespace jaxext::cuda {

// `updates.Gather(item, word_of)` updates `word_of(its key)`, and `updates.Apply(key, value)` then
// takes each word. Key 0 is none, and value 0 must change nothing.
template <class Bits, class Updates>
struct GatheredAtomics {
  static constexpr int kThreads = 256, kSlots = 2048;
  struct Shared {
    uint64_t keys[kSlots];
    Bits values[kSlots];
  };

  Updates updates;
  int64_t items;
  bool hashes;  // If not, there is a slot for every key.
  int span;     // A block's items.

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    block.Phase([&](int thread) {
      for (int i = thread; i < kSlots; i += kThreads) shared.keys[i] = shared.values[i] = 0;
    });
    block.Phase([&](int thread) {
      const int64_t first = block.index * span, end = Min(first + span, items);
      JAXEXT_NO_UNROLL
      for (int64_t item = first + thread; item < end; item += kThreads)
        updates.Gather(item, [&](uint64_t key) { return shared.values + SlotOf(key, shared); });
    });
    block.Phase([&](int thread) {
      JAXEXT_NO_UNROLL
      for (uint32_t i = thread; i < kSlots; i += kThreads) {
        if (shared.values[i]) updates.Apply(hashes ? shared.keys[i] : i + 1, shared.values[i]);
      }
    });
  }

  // Adjacent keys get adjacent slots, so that their atomics share sectors.
  JAXEXT_HD uint32_t SlotOf(uint64_t key, Shared& shared) const {
    if (!hashes) return key - 1;
    const uint32_t first = key + (static_cast<uint32_t>(key >> 5 ^ key >> 37) * 2654435761u >> 21);
    for (uint32_t slot = first % kSlots;; slot = (slot + 33) % kSlots) {
      const uint64_t holder = SharedClaim(shared.keys + slot, key);
      if (holder == 0 || holder == key) return slot;
    }
  }
};

template <class Bits, class Updates>
void LaunchAtomics(Stream& stream, int64_t items, int64_t keys, const Updates& updates) {
  using Kernel = GatheredAtomics<Bits, Updates>;
  const bool hashes = keys > Kernel::kSlots;
  const int span = Kernel::kSlots * (!hashes && items >> 20 ? 4 : 1) / 2;
  stream.Launch(Kernel{updates, items, hashes, span}, CeilDiv(items, span));
}

}  // namespace jaxext::cuda
