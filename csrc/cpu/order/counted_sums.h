// Runs for a loop that adds and counts by itself. Nothing is set up for them until one fills.
#pragma once

#include <optional>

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

class CountedSums {
 public:
  // `open` holds each bin's first term, widened. Unless `may_fill`, nothing is counted.
  // Otherwise each bin that is to get a term must first be Reset.
  CountedSums(Op op, DType dtype, char* open, int64_t bins, int64_t row_bytes, bool may_fill)
      : op_(op),
        dtype_(dtype),
        open_(open),
        bins_(bins),
        row_bytes_(row_bytes),
        counts_(may_fill ? count_memory_.Reserve<uint8_t>(bins + 8) : nullptr) {}

  // A LineCounter also looks at a few counters after its line.
  void Reset(int64_t bin, int64_t length) { std::memset(counts_ + bin, kNoTerms + 1, length + 8); }

  char* Open(int64_t bin) const { return open_ + bin * row_bytes_; }

  uint8_t* counts() const { return counts_; }  // Null if nothing is counted.

  // Says that each of these bins has had one more term.
  void Count(int64_t bin, int64_t length) {
    if (counts_ && __builtin_expect(LineCounter(length).Count(counts_ + bin), 0))
      CloseFull(bin, length);
  }

  // These close a full run: one bin's, or those of all in a line that have one.
  [[gnu::noinline]] void Close(int64_t bin);
  [[gnu::noinline]] void CloseFull(int64_t first, int64_t length);

  // Leaves each bin's total in its open run.
  void Finish() {
    for (int64_t first = 0; loops_ && first < bins_; first += kEach) RunsOf(first).Finish();
  }

 private:
  static constexpr int64_t kEach = int64_t{1} << 31;  // Runs number their bins in 32 bits.

  Runs& RunsOf(int64_t bin) { return bin < kEach ? first_runs_ : more_runs_[bin / kEach - 1]; }

  LocalScratch count_memory_;
  const Op op_;
  const DType dtype_;
  char* const open_;
  const int64_t bins_, row_bytes_;
  uint8_t* const counts_;
  std::optional<RowLoops> loops_;
  Runs first_runs_;
  std::unique_ptr<Runs[]> more_runs_;
};

}  // namespace jaxext::cpu
