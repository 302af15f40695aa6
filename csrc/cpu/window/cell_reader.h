// Contracts windows cell by cell, in vectors across the points. That takes any window, wherever it
// lies, and is the fastest way for those of a few values.
#pragma once

#include <utility>

#include "csrc/cpu/window/point_block.h"
#include "csrc/cpu/window/tap_offsets.h"

namespace jaxext::cpu {

template <class T>
class CellReader {
 public:
  // Unless it `fills`, a tap with no cell is left out. No axis of a window is empty.
  CellReader(const WeightGradientArgs& args, const Box& box, bool fills);

  // Takes `some` of a block's points, counted from its first. `grids` are for all of them.
  void Load(const PointBlock<T>& block, const int64_t* grids, Points some);

  // Writes the reals of each point. For a gradient, `tap` counts up from 0 through the taps of the
  // weights, of which it takes that one alone, or through the axes, along which it gives the slope.
  void Contract(T* out, int tap = 0);

  const TapOffsets& offsets() const { return offsets_; }

 private:
  void Sum(int axis, const int64_t* corners, T* sums, T* spare);
  void CopyLines(const int64_t* corners, T* lines);
  std::pair<int, int> TapsOf(int axis) const {
    return axis == kept_ ? std::pair(kept_tap_, kept_tap_ + 1)
                         : std::pair(0, box_.axes()[axis].size);
  }

  const Box& box_;
  const DType dtype_;
  const bool with_slopes_, leaves_out_;
  const int kept_;
  const int64_t reals_;
  const bool takes_lines_;  // Whether a line is the whole last axis of a window, or else one cell.
  const int64_t line_, cell_bytes_;
  int count_ = 0, kept_tap_ = 0;
  int64_t pitch_ = 0, grids_[kMostBlockPoints];
  Taps<T> taps_[2][kMaxWindowRank];  // The weights and their slopes, side by side for the points.
  TapOffsets offsets_;
  Scratch gaps_, weights_[kMaxWindowRank], sums_, halves_;  // The first is zeros, then the fill.
};

}  // namespace jaxext::cpu
