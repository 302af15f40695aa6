#include "csrc/cpu/window/cell_sums.h"

namespace jaxext::cpu {

void CellSums::Close(int64_t cell) {
  constexpr int64_t kEach = int64_t{1} << 31;  // Runs number their bins in 32 bits.
  if (runs_.empty()) {
    loops_ = ChooseRowLoops(op_, dtype_, cell_bytes_ >> IsHalf(dtype_));
    for (int64_t first = 0; first < cells_; first += kEach) {
      Runs& runs = *runs_.emplace_back(new Runs);
      runs.Begin(loops_, Min(kEach, cells_ - first), cell_bytes_, Open(first), cell_bytes_);
      runs.counts = counts_ + first;
    }
  }
  Runs& runs = *runs_[cell / kEach];
  runs.Close(cell % kEach);
  runs.PassOn();
}

void CellSums::CloseFull(int64_t first, int64_t length) {
  // No counter after the line is full, so it does no harm to look at some.
  for (int64_t at = first; at < first + length; at += 8) {
    uint64_t word;
    std::memcpy(&word, counts_ + at, 8);
    for (word &= LineCounter::kTopBits; word; word &= word - 1)
      Close(at + __builtin_ctzll(word) / 8);
  }
}

}  // namespace jaxext::cpu
