// What the points of a tile add to its cells.
#pragma once

#include "csrc/cuda/cell.h"
#include "csrc/cuda/scatter/order.h"
#include "csrc/cuda/window/list_tiles.h"

namespace jaxext::cuda {

// The offsets of a window that name one cell. Mostly there is at most one. There are more at the
// edge of a grid that clips, and where a window goes round more than once.
struct Cover {
  int32_t first[kMaxWindowRank], count[kMaxWindowRank];

  JAXEXT_HD Cover(const Geometry& geometry, const Corner& corner, const Corner& cell) {
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a) {
      const int32_t n = geometry.axes[a].n, size = geometry.axes[a].size;
      int32_t offset = cell.at[a] - corner.at[a];
      if (geometry.axes[a].mode == OutOfRange::kModulo) {
        first[a] = offset += offset < 0 ? n : 0;
        count[a] = size <= n ? offset < size : (size - offset + n - 1) / n;
      } else {
        const bool clips = geometry.axes[a].mode == OutOfRange::kClip;
        const int32_t end = clips && cell.at[a] == n - 1 ? size : Min(size, offset + 1);
        first[a] = clips && cell.at[a] == 0 ? 0 : Max(offset, 0);
        count[a] = Max(end, first[a]) - first[a];
      }
    }
  }

  JAXEXT_HD int64_t terms() const { return int64_t{count[0]} * count[1] * count[2] * count[3]; }

  // In row-major order.
  JAXEXT_HD Corner OffsetsOf(const Geometry& geometry, int64_t term) const {
    Corner offsets;
    JAXEXT_UNROLL
    for (int a = Geometry::kLast; a >= 0; --a) {
      const bool wraps = geometry.axes[a].mode == OutOfRange::kModulo;
      offsets.at[a] = first[a] + Peel(term, count[a]) * (wraps ? geometry.axes[a].n : 1);
    }
    return offsets;
  }
};

// One column of one cell of the grid, in one row: a pair of batch and outer.
struct Target {
  int64_t row, column;
  Corner cell;
};

template <class Cells>
struct WindowTerms : Cells {
  using typename Cells::Acc;
  using typename Cells::Cell;
  using Value = typename Cells::Combiner::Value;
  static constexpr bool kCanWeigh = kIsRealSum<typename Cells::Combiner>;

  WindowView view;
  WindowTiles tiles;
  Order order;  // Of the keys.
  const Corner* corners;
  int64_t rows, columns, crowded_from;
  bool weighted;
  // Only cells of several values are known to be aligned as a whole.
  using Stored = std::conditional_t<sizeof(Cell) == sizeof(Value), Value, Cell>;
  const Stored *grid, *values;
  Stored* result;

  JAXEXT_HD int64_t BatchOf(int64_t row) const {
    Peel(row, view.outer);
    return row;
  }

  JAXEXT_HD uint32_t PointAt(int64_t batch, uint32_t slot, bool wanted) const {
    const uint32_t key = LoadIf(wanted, order.positions, batch * order.m + slot);
    return key / static_cast<uint32_t>(tiles.for_each_point);
  }

  JAXEXT_HD Corner FirstCellOf(int64_t tile) const {
    Corner cell;
    JAXEXT_UNROLL
    for (int a = Geometry::kLast; a >= 0; --a)
      cell.at[a] = Peel(tile, tiles.count[a]) * tiles.side[a];
    return cell;
  }

  // Its place in the grid and the result, or -1 if it lies outside.
  JAXEXT_HD int64_t PlaceOf(const Target& target) const {
    int64_t at = target.row;
    bool is_inside = target.column < columns;
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a) {
      is_inside &= target.cell.at[a] < view.axes[a].n;
      at = at * view.axes[a].n + target.cell.at[a];
    }
    return is_inside ? at * columns + target.column : -1;
  }

  JAXEXT_HD Acc FirstTerm(int64_t place) const {
    return this->Widen(BitCast<Cell>(LoadIf(grid && place >= 0, grid, place)));
  }
  JAXEXT_HD void StoreResult(int64_t place, const Acc& sum) const {
    Store(result + place, BitCast<Stored>(this->Narrow(sum)));
  }

  // With weights, a point has one value for all offsets.
  JAXEXT_HD Cell LoadValue(int64_t row, int64_t column, uint32_t point, const Corner& offsets,
                           bool wanted = true) const {
    int64_t at = row * view.points + point;
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a)
      at = weighted ? at : at * view.axes[a].size + offsets.at[a];
    return BitCast<Cell>(LoadIf(wanted, values, at * columns + column));
  }

  template <class WeightOn>
  JAXEXT_HD Acc Weigh(const Cell& value, WeightOn weight_on) const {
    Acc term = this->Widen(value);
    if constexpr (kCanWeigh) {
      JAXEXT_UNROLL
      for (int a = Geometry::kLast; a >= 0; --a) {
        if (!view.weights[a]) break;
        const auto weight = this->combiner.Widen(weight_on(a));
        JAXEXT_UNROLL
        for (auto& part : term.at) part = weight * part;
      }
    }
    return term;
  }

  JAXEXT_HD Value LoadWeight(int64_t batch, uint32_t point, int axis, int offset,
                             bool wanted) const {
    return LoadIf(wanted, static_cast<const Value*>(view.weights[axis]),
                  (batch * view.points + point) * view.axes[axis].size + offset);
  }
};

}  // namespace jaxext::cuda
