// Weighted windows are worked through a block of points at a time. A block has their starts and
// weights, whether those are stored or come from coordinates.
#pragma once

#include "csrc/cpu/base/memory.h"
#include "csrc/cpu/policy/windows.h"
#include "csrc/cpu/window/box.h"

namespace jaxext::cpu {

// Some points. Those with a list are of one batch.
struct Points {
  int64_t first;  // Counted through all batches.
  // How far each is from `first`, and then kPointsAhead more. Null if they are consecutive.
  const uint32_t* list;
  int count;

  int64_t operator[](int i) const { return first + (list ? list[i] : i); }
};

static_assert(WindowsAhead(1, INT32_MAX) <= kPointsAhead);

inline int BlockPoints(const Windows& windows, DType dtype) {
  return Min<int64_t>(PointsForCache(windows, dtype), kMostBlockPoints);
}

// Whether a block's points mostly follow each other along the last axis, which the hardware
// foresees. `step` is the distance between adjacent cells.
template <class Offset>
bool MovesAlongLines(const Offset* offsets, int count, uint32_t step) {
  int jumps = 0, seen = Min(count, 32);
  for (int i = 1; i < seen; ++i)
    jumps += static_cast<uint32_t>(offsets[i] - offsets[i - 1]) > 2 * step;
  return 2 * jumps < seen;
}

// The weights of a block along one axis. A tap is one of a point's weights.
template <class T>
struct Taps {
  static constexpr T kOne = 1;

  const T* weights = &kOne;
  int64_t point_stride = 0, tap_stride = 0;
  int size = 1;

  T operator()(int64_t point, int64_t tap) const {
    return weights[point * point_stride + tap * tap_stride];
  }
};

// The points' rows of `width` reals, side by side and widened. They are left where they lie if they
// are so already.
template <class T>
const T* RowsOf(Points points, const void* array, DType dtype, int64_t width, Scratch& memory);

// Writes each point's start, as WindowAxis::Near gives it. `axis` counts the real axes.
void WindowStarts(const Windows& windows, const WindowAxis& along, int axis, Points points,
                  int32_t* starts);

template <class T>
struct PointBlock {
  alignas(kCacheLine) int32_t starts[kMaxWindowRank][kMostBlockPoints];
  Taps<T> taps[kMaxWindowRank];
  Taps<T> slopes[kMaxWindowRank];  // The weights' derivatives by the coordinates.
  Scratch memory[kMaxWindowRank];

  // An axis with null weights is given none.
  void Load(const Windows& windows, DType dtype, const Box& box, Points points,
            bool with_slopes = false);
};

}  // namespace jaxext::cpu
