// For windows of a few values, whose cells are taken one by one. All else about them is worked out
// in vectors across the points, in the same way at an edge as inside.
#pragma once

#include "csrc/cpu/window/point_block.h"

namespace jaxext::cpu {

inline constexpr int kMostCellsByCell = 9, kMostRealsByCell = 4;
inline constexpr uint32_t kNoCell = 1 << 30;

// Whether these windows can be taken so, in a box of so many cells.
inline bool FitsByCell(const Windows& windows, DType dtype, int64_t cells) {
  const int64_t block = Geometry(windows).block;
  return block > 0 && block <= kMostCellsByCell &&
         windows.channels * (1 + IsComplex(dtype)) <= kMostRealsByCell && cells > 0 &&
         cells <= kNoCell;
}

// A row for each cell of a window, in row-major order, and in it `kWidth` items for each point. The
// slack keeps the rows from competing for the same places in the cache.
template <class Item, int kWidth = 1>
struct alignas(kCacheLine) ByCell {
  Item rows[kMostCellsByCell][(kMostBlockPoints + kPointsAhead) * kWidth];

  Item* operator[](int cell) { return rows[cell]; }
  const Item* operator[](int cell) const { return rows[cell]; }
};

// Writes each cell's number in the box, or kNoCell.
void ListCells(const Box& box, const int32_t (*starts)[kMostBlockPoints], int count,
               ByCell<uint32_t>& cells);

// Calls `visit` with `number` as a constant, if it is one of kNumbers, and else with 0.
template <int... kNumbers, class Visit>
void WithConstant(int64_t number, Visit visit) {
  if (!((number == kNumbers && (visit(std::integral_constant<int, kNumbers>{}), true)) || ...))
    visit(std::integral_constant<int, 0>{});
}

template <class Visit>
void WithFewReals(int64_t reals, Visit visit) {
  WithConstant<1, 2, 3>(
      reals, [&](auto few) { visit(std::integral_constant<int, few ? few : kMostRealsByCell>{}); });
}

}  // namespace jaxext::cpu
