#include "csrc/cpu/window/cell_sums.h"

#include <algorithm>
#include <utility>

namespace jaxext::cpu {

void CellSums::Begin(char* open, int64_t cells, int64_t cell_bytes, bool may_fill) {
  open_ = open, cells_ = cells, cell_bytes_ = cell_bytes;
  counts_ = may_fill ? reinterpret_cast<uint8_t*>(count_memory_.Reserve(cells + 8)) : nullptr;
  if (counts_) std::memset(counts_, 1, cells + 8);
  upper_.clear();
}

void CellSums::Finish() {
  for (const Level& level : upper_) Add(open_, level.sums.data(), cells_ * cell_bytes_);
}

void CellSums::CloseFull(int64_t first, int64_t length) {
  WithCombiner(op_, dtype_, [&](auto combiner) {
    using Acc = typename decltype(combiner)::Acc;
    const int64_t values = cell_bytes_ / sizeof(Acc);
    uint8_t *full = counts_ + first, *const end = full + length;
    while ((full = static_cast<uint8_t*>(std::memchr(full, kRun, end - full)))) {
      const int64_t cell = full - counts_;
      Acc* run = reinterpret_cast<Acc*>(Open(cell));
      uint8_t* count = full++;
      for (size_t number = 0; *count == kRun; ++number) {
        *count = 0;
        Level& level = Upper(number);
        Acc* const sum = reinterpret_cast<Acc*>(level.sums.data()) + cell * values;
        for (int64_t i = 0; i < values; ++i) {
          sum[i] = combiner.Combine(sum[i], std::exchange(run[i], combiner.Identity()));
        }
        run = sum, count = &level.counts[cell];
        ++*count;
      }
    }
  });
}

CellSums::Level& CellSums::Upper(size_t number) {
  if (number == upper_.size()) {
    Level& level = upper_.emplace_back();
    Clear(level.sums.Reserve(cells_ * cell_bytes_), cells_ * cell_bytes_);
    level.counts.resize(cells_);
  }
  return upper_[number];
}

void CellSums::Add(char* to, const char* from, int64_t bytes) const {
  WithCombiner(op_, dtype_, [&](auto combiner) {
    using Acc = typename decltype(combiner)::Acc;
    Acc* __restrict sums = reinterpret_cast<Acc*>(to);
    const Acc* terms = reinterpret_cast<const Acc*>(from);
    for (size_t i = 0; i < bytes / sizeof(Acc); ++i) sums[i] = combiner.Combine(sums[i], terms[i]);
  });
}

void CellSums::Clear(char* sums, int64_t bytes) const {
  WithCombiner(op_, dtype_, [&](auto combiner) {
    using Acc = typename decltype(combiner)::Acc;
    std::fill_n(reinterpret_cast<Acc*>(sums), bytes / sizeof(Acc), combiner.Identity());
  });
}

}  // namespace jaxext::cpu
