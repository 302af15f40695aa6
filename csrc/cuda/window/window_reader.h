// What the quick ways to read weighted windows share. They take under 2^31 reals, of 4 bytes or 8.
#pragma once

#include "csrc/cuda/window/window_view.h"

namespace jaxext::cuda {

// One cell of a window along one axis.
template <class T>
struct Tap {
  int32_t offset;  // In the grid, or negative if it lies outside.
  T weight;

  JAXEXT_HD int32_t After(int32_t sum) const { return (offset | sum) < 0 ? -1 : offset + sum; }
};

template <class T, int kCount>
struct WindowReader {
  using Packet = Vector<T, kCount>;

  WindowView view;
  const uint32_t* permutation;
  uint32_t points, columns;  // The points of all batches.
  int32_t strides[kMaxWindowRank];
  bool has_fill;
  T fill[2];  // For even reals, and odd ones.
  const Packet* grid;
  Packet* result;

  explicit WindowReader(const WeightGradientArgs& args)
      : view(args.windows),
        permutation(args.windows.visits),
        points(args.windows.batch * view.points),
        columns(args.windows.channels * ElementBytes(args.dtype) / sizeof(Packet)),
        has_fill(HasFill(args)),
        grid(static_cast<const Packet*>(args.grid)),
        result(static_cast<Packet*>(args.result)) {
    for (int r = 0; r < 2; ++r)
      std::memcpy(fill + r, args.fill + r * IsComplex(args.dtype) * sizeof(T), sizeof(T));
    for (int a = Geometry::kLast, stride = columns; a >= 0; stride *= view.axes[a--].n)
      strides[a] = stride;
  }

  // Turns a place in the permutation into a point, and gives that point's grid.
  JAXEXT_HD const Packet* Visit(uint32_t& point) const {
    const uint32_t each = view.points, batch = each == points ? 0 : point / each;
    if (permutation) point = batch * each + Min(Load(permutation + point), each - 1);
    return grid + batch * static_cast<uint32_t>(view.cells) * columns;
  }

  JAXEXT_HD Tap<T> TapAt(int axis, int32_t place, T weight) const {
    return {view.axes[axis].WholeCell(place) * strides[axis], weight};
  }

  JAXEXT_HD Packet CellAt(const Packet* cells, int32_t offset, uint32_t column) const {
    Packet outside;
    JAXEXT_UNROLL
    for (int i = 0; i < kCount; ++i) outside.at[i] = (column * kCount + i) % 2 ? fill[1] : fill[0];
    return LoadIf(offset >= 0, cells, offset, outside);
  }

  // With no fill, a cell outside is no term.
  JAXEXT_HD void AddTap(Packet& sum, const Tap<T>& tap, const Packet& value) const {
    JAXEXT_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (tap.offset >= 0 || has_fill) sum.at[i] += tap.weight * value.at[i];
    }
  }
};

}  // namespace jaxext::cuda
