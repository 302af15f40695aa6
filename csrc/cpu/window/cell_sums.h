// The runs of a box of cells, whose terms come a line at a time.
#pragma once

#include "csrc/core/window.h"
#include "csrc/cpu/order/runs.h"

namespace jaxext::cpu {

// Gives one more term to each of `length` adjacent counters. A word counts eight at once.
class LineCounter {
 public:
  explicit LineCounter(int64_t length)
      : last_((length - 1) & ~7), last_ones_(kOnes >> 8 * (8 - (length - last_))) {}

  // Returns whether a run is then full.
  bool Count(uint8_t* counts) const {
    auto add = [counts](int64_t at, uint64_t ones) {
      uint64_t word;
      std::memcpy(&word, counts + at, 8);
      word += ones;
      std::memcpy(counts + at, &word, 8);
      return word;
    };
    uint64_t reached = add(last_, last_ones_);
    if (last_) {
      reached |= add(0, kOnes);
      for (int64_t at = 8; __builtin_expect(at < last_, 0); at += 8) reached |= add(at, kOnes);
    }
    return reached & kTopBits;
  }

  static constexpr uint64_t kOnes = ~uint64_t{0} / 255, kTopBits = kOnes << 7;

 private:
  int64_t last_;
  uint64_t last_ones_;
};

class CellSums {
 public:
  // `open` holds each cell's first term, widened. Unless `may_fill`, nothing is counted.
  CellSums(Op op, DType dtype, char* open, int64_t cells, int64_t cell_bytes, bool may_fill)
      : op_(op),
        dtype_(dtype),
        open_(open),
        cells_(cells),
        cell_bytes_(cell_bytes),
        counts_(may_fill ? count_memory_.Reserve<uint8_t>(cells + 8) : nullptr) {
    if (counts_) std::memset(counts_, kNoTerms + 1, cells + 8);
  }

  char* Open(int64_t cell) const { return open_ + cell * cell_bytes_; }

  uint8_t* counts() const { return counts_; }  // Null if nothing is counted.

  // Says that each of these cells has had one more term.
  void Count(int64_t cell, int64_t length) {
    if (counts_ && __builtin_expect(LineCounter(length).Count(counts_ + cell), 0))
      CloseFull(cell, length);
  }

  // These close a full run: one cell's, or those of all in a line that have one.
  void Close(int64_t cell);
  void CloseFull(int64_t first, int64_t length);

  // Leaves each cell's total in its open run.
  void Finish() {
    for (const auto& runs : runs_) runs->Finish();
  }

 private:
  LocalScratch count_memory_;
  const Op op_;
  const DType dtype_;
  char* const open_;
  const int64_t cells_, cell_bytes_;
  uint8_t* const counts_;
  RowLoops loops_;
  std::vector<std::unique_ptr<Runs>> runs_;  // Made when the first run fills.
};

}  // namespace jaxext::cpu
