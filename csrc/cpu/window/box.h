// Walks a window line by line. A line is its cells along the last axis.
#pragma once

#include "csrc/core/window.h"

namespace jaxext::cpu {

inline constexpr int kMostBlockPoints = 256;  // That are worked through together.
inline constexpr int kPointsAhead = 16;       // The furthest that any loop prefetches.

struct BoxAxis : WindowAxis {
  int64_t stride;  // In cells.

  int32_t high() const { return low + n; }

  bool Fits(int32_t start) const { return (start >= 0) & (start <= whole - size); }

  // Whether the window's places are its cells, but for those that are dropped.
  bool IsStraight(int32_t start) const {
    const bool fits = Fits(start);  // With no branch, so that loops over it vectorise.
    return drops() | fits;
  }

  // False only if the window has no cell here.
  bool MayTouch(int32_t start) const {
    const bool is_bent = !IsStraight(start);
    return is_bent | ((start > low - size) & (start < high()));
  }

  // Calls visit(offset, cell, length) for each span of adjacent cells in a window.
  template <class Visit>
  void ForSpans(int32_t start, Visit visit) const {
    if (Holds(start)) return visit(0, start - low, size);
    for (int32_t offset = 0, at = start, length; offset < size; offset += length) {
      const int32_t cell = WholeCell(at);
      if (cell < 0 && at >= 0) return;
      length = Min(cell < 0 ? -at : cell == at ? whole - cell : 1, size - offset);
      const int32_t begin = Max(cell, low), end = Min(cell + length, high());
      if (cell >= 0 && begin < end) visit(offset + begin - cell, begin - low, end - begin);
      at = Next(at + length - 1);
    }
  }
};

// The cells that one task may touch.
struct Box {
  BoxAxis all_axes[kMaxWindowRank];
  int first;

  // The array's cells [begin, end) of the first real axis, with all of the others.
  Box(const Geometry& geometry, int64_t begin, int64_t end) : first(geometry.first) {
    for (int64_t a = Geometry::kLast, stride = 1; a >= 0; stride *= geometry.axes[a--].n) {
      const bool is_part = geometry.offsets && a >= first;
      all_axes[a] = {geometry.axes[a].From(is_part ? geometry.offsets[a - first] : 0), stride};
    }
    all_axes[first].low += begin, all_axes[first].n = end - begin;
  }
  explicit Box(const Geometry& geometry) : Box(geometry, 0, geometry.axes[geometry.first].n) {}

  // The same cells in other memory, with these sizes for the real axes.
  Box Within(const int64_t* sides) const {
    Box box = *this;
    for (int a = Geometry::kLast; a > first; --a)
      box.all_axes[a - 1].stride = box.all_axes[a].stride * sides[a - first];
    return box;
  }

  const BoxAxis* axes() const { return all_axes + first; }
  const BoxAxis& last() const { return all_axes[Geometry::kLast]; }
  int rank() const { return kMaxWindowRank - first; }
  int64_t cells() const { return all_axes[first].n * all_axes[first].stride; }
};

// Where a window starts on each axis, as WindowAxis::Near gives it.
struct Corner {
  int32_t at[kMaxWindowRank] = {};

  Corner() = default;
  Corner(const Geometry& geometry, int64_t point) {
    for (int a = geometry.first; a < kMaxWindowRank; ++a)
      at[a] = geometry.axes[a].Near(*geometry.StartOf(point, a));
  }
};

template <int kAxis, class Visit>
void ForLinesFrom(const Box& box, const Corner& corner, Visit& visit, int64_t* offsets,
                  int64_t line, int64_t row) {
  if constexpr (kAxis == Geometry::kLast) {
    visit(offsets, line, row);
  } else {
    const BoxAxis& along = box.all_axes[kAxis];
    const int32_t start = corner.at[kAxis];
    const bool is_straight = along.IsStraight(start);
    const int32_t end = is_straight ? Min(along.size, along.high() - start) : along.size;
    int32_t i = is_straight ? Max(along.low - start, 0) : 0;
    for (int32_t place = start + i; i < end; ++i, place = along.Next(place)) {
      const int32_t cell = along.Cell(place);
      if (cell < 0) continue;
      offsets[kAxis] = i;
      ForLinesFrom<kAxis + 1>(box, corner, visit, offsets, line * along.size + i,
                              row + cell * along.stride);
    }
  }
}

// Calls visit(the line's offsets, its number in the window, the number of its row's first cell) in
// row-major order.
template <class Visit>
void ForLines(const Box& box, const Corner& corner, Visit visit) {
  int64_t offsets[Geometry::kLast];
  ForLinesFrom<0>(box, corner, visit, offsets, 0, 0);
}

}  // namespace jaxext::cpu
