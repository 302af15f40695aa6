// A stable counting sort of the items in each batch, by a key that each has.
//
// A batch's items are cut into consecutive pieces, and a task is one piece of one batch. Every task
// counts, then each batch is scanned, and then every task places its items. The caller lists a
// task's items: for_items(visit) calls visit(key, item...) for each, in order.
#pragma once

#include <utility>

#include "csrc/cpu/base/job.h"
#include "csrc/cpu/base/memory.h"

namespace jaxext::cpu {

// A slot is an item's place in the sorted order of its batch.
class CountingSort {
 public:
  void Reset(int64_t batches, int64_t pieces, int64_t keys) {
    constexpr int64_t kInLine = kCacheLine / sizeof(uint32_t);
    pieces_ = pieces, keys_ = keys;
    stride_ = CeilDiv(keys, kInLine) * kInLine;  // So that no two tasks write to one cache line.
    const int64_t counters = batches * pieces * stride_;
    counters_ = memory_.Reserve<uint32_t>(counters + batches * (keys + 1));
    starts_ = counters_ + counters;
  }

  template <class ForItems>
  void Count(int64_t task, ForItems for_items) {
    uint32_t* const counts = counters_ + task * stride_;
    std::memset(counts, 0, keys_ * sizeof(uint32_t));
    for_items([counts](auto key, auto...) { ++counts[key]; });
  }

  // Turns each task's count of each key into the slot of its first such item. Returns their sum.
  uint32_t Scan(int64_t batch) {
    const int64_t keys = keys_, pieces = pieces_, stride = stride_;
    uint32_t *const starts = Starts(batch), *const counters = counters_ + batch * pieces * stride;
    uint32_t next = 0;
    for (int64_t key = 0; key < keys; ++key) {
      starts[key] = next;
      for (int64_t i = 0; i < pieces; ++i) next += std::exchange(counters[i * stride + key], next);
    }
    Tally(next);
    return starts[keys] = next;
  }

  // Calls put(slot, item...) for each item.
  template <class ForItems, class Put>
  void Place(int64_t task, ForItems for_items, Put put) {
    uint32_t* const slots = counters_ + task * stride_;
    for_items([slots, put](auto key, auto... item) { put(slots[key]++, item...); });
  }

  // The first slot of each key, and the end of the last. The batches' lie one after another.
  uint32_t* Starts(int64_t batch) const { return starts_ + batch * (keys_ + 1); }

 private:
  int64_t pieces_ = 0, keys_ = 0, stride_ = 0;
  Scratch memory_;
  uint32_t *counters_ = nullptr, *starts_ = nullptr;
};

}  // namespace jaxext::cpu
