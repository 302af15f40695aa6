#include "csrc/cpu/order/counted_sums.h"

#include "csrc/core/combine.h"

namespace jaxext::cpu {

void CountedSums::Close(int64_t bin) {
  if (!loops_) {
    loops_ = ChooseRowLoops(op_, dtype_, row_bytes_ >> IsHalf(dtype_));
    if (bins_ > kEach) more_runs_.reset(new Runs[bins_ / kEach]);
    for (int64_t first = 0; first < bins_; first += kEach) {
      RunsOf(first).Begin(*loops_, Min(kEach, bins_ - first), row_bytes_, Open(first), row_bytes_);
      RunsOf(first).counts = counts_ + first;
    }
  }
  RunsOf(bin).Close(bin % kEach), RunsOf(bin).PassOn();
}

void CountedSums::CloseFull(int64_t first, int64_t length) {
  // No counter after the line is full, so it does no harm to look at some.
  for (int64_t at = first; at < first + length; at += 8) {
    uint64_t word;
    std::memcpy(&word, counts_ + at, 8);
    for (word &= LineCounter::kTopBits; word; word &= word - 1)
      Close(at + __builtin_ctzll(word) / 8);
  }
}

}  // namespace jaxext::cpu
