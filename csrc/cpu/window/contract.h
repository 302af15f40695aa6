// The inner loops of `interpolate`, for a block of windows whose cells lie at fixed strides.
#pragma once

#include "csrc/cpu/window/point_block.h"

namespace jaxext::cpu {

template <class T>
struct StridedWindows {
  int count;
  const T* cells;
  const uint64_t* offsets;  // Of each window's first cell. kPointsAhead more follow the last.
  int ahead;                // How many windows ahead to prefetch.
  int64_t strides[kMaxWindowRank];
  Taps<T> taps[kMaxWindowRank];
};

template <class T>
class Contractor {
 public:
  // Contracts the first `axes`, the first innermost, and so writes `length` reals for each window.
  // Those are adjacent in the grid: a cell's, or if an axis is left, a line's.
  void Contract(const StridedWindows<T>& windows, int axes, int64_t length, T* out);

 private:
  Scratch lines_[kMaxWindowRank];
};

// Interpolates points [begin, end), counted through all batches, or if `axis` is not -1 gives the
// gradient of their weights or coordinates. There is at least one channel. The box says how the
// grid lies in memory.
void Interpolate(const WeightGradientArgs& args, const Box& box, int64_t begin, int64_t end);

}  // namespace jaxext::cpu
