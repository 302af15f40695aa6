// A stable counting sort of the items in each batch, by a key that each has.
//
// A batch's items are cut into consecutive tiles, and a task is one tile of one batch. Every task
// counts, then each batch is scanned, and then every task places its items. The caller lists a
// task's items: for_items(visit) calls visit(key, item...) for each, in order.
#pragma once

#include <utility>

#include "csrc/core/portable.h"
#include "csrc/cpu/memory.h"

namespace jaxext::cpu {

// A slot is an item's place in the sorted order.
template <class Slot>
class CountingSort {
 public:
  void Reset(int64_t batches, int64_t tiles, int64_t keys) {
    constexpr int64_t kInLine = kCacheLine / sizeof(Slot);
    tiles_ = tiles, keys_ = keys;
    stride_ = CeilDiv(keys, kInLine) * kInLine;  // So that no two tasks write to one cache line.
    const int64_t counters = batches * tiles * stride_, starts = batches * (keys + 1);
    counters_ = reinterpret_cast<Slot*>(memory_.Reserve((counters + starts) * sizeof(Slot)));
    starts_ = counters_ + counters;
  }

  template <class ForItems>
  void Count(int64_t task, ForItems for_items) {
    Slot* const counts = counters_ + task * stride_;
    std::memset(counts, 0, keys_ * sizeof(Slot));
    for_items([counts](auto key, auto...) { ++counts[key]; });
  }

  // Turns each task's count of each key into the slot of its first such item. The batch's slots
  // begin at `next`, and this returns their end.
  Slot Scan(int64_t batch, Slot next = 0) {
    const int64_t keys = keys_, tiles = tiles_, stride = stride_;
    Slot *const starts = Starts(batch), *const counters = counters_ + batch * tiles * stride;
    for (int64_t key = 0; key < keys; ++key) {
      starts[key] = next;
      for (int64_t tile = 0; tile < tiles; ++tile) {
        next += std::exchange(counters[tile * stride + key], next);
      }
    }
    return starts[keys] = next;
  }

  // Calls put(slot, item...) for each item.
  template <class ForItems, class Put>
  void Place(int64_t task, ForItems for_items, Put put) {
    Slot* const slots = counters_ + task * stride_;
    for_items([slots, put](auto key, auto... item) { put(slots[key]++, item...); });
  }

  // The first slot of each key, and the end of the last. The batches' lie one after another.
  Slot* Starts(int64_t batch) const { return starts_ + batch * (keys_ + 1); }

 private:
  int64_t tiles_ = 0, keys_ = 0, stride_ = 0;
  Scratch memory_;
  Slot *counters_ = nullptr, *starts_ = nullptr;
};

}  // namespace jaxext::cpu
