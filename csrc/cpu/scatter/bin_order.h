// A part's updates, sorted stably by bin.
#pragma once

#include <vector>

#include "csrc/cpu/counting_sort.h"
#include "csrc/cpu/scatter/task.h"

namespace jaxext::cpu {

class BinOrder {
 public:
  // How many valid positions follow the last, so that a loop may look ahead unchecked.
  static constexpr int kPadding = 32;

  // m must be below 2^32.
  void Sort(Task& task, int64_t batch);

  // A bin's positions in m are [First(bin), First(bin + 1)).
  const uint32_t* First(int64_t bin) const { return positions_.data() + sort_.Starts(0)[bin]; }
  // Whether its terms, with the operand, are more than a run.
  bool IsLong(int64_t bin) const { return First(bin + 1) - First(bin) >= kRun; }

 private:
  CountingSort<uint32_t> sort_;
  std::vector<uint32_t> positions_;
};

}  // namespace jaxext::cpu
