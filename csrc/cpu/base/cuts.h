// Cuts bins or cells into ranges that have even shares of some work, by a sample of it.
#pragma once

#include <vector>

#include "csrc/cpu/base/bins.h"

namespace jaxext::cpu {

// Which of so many positions to sample, for `count` ranges.
std::vector<uint32_t> SamplePositions(int64_t positions, int64_t count);

class Cuts {
 public:
  Cuts() = default;
  // Cuts [0, n) into about `count` ranges, or more if one would be longer than `most`. Cuts lie at
  // least half of `least` apart. The sample has a place for each piece of work, or n for none. If
  // it is empty, the cuts are even. A place with several shares gets a range of its own.
  Cuts(int64_t n, int64_t count, int64_t least, int64_t most, const std::vector<uint64_t>& sample);

  // Makes the table that Finder reads.
  void Tabulate();
  // A function from a place to the number of its range.
  auto Finder() const {
    return [table = table_.data(), shift = shift_](uint32_t at) { return table[at >> shift]; };
  }

  std::vector<Range> ranges;

 private:
  int shift_ = 0;  // Every cut is at a multiple of 2^shift_.
  std::vector<uint16_t> table_;
};

}  // namespace jaxext::cpu
