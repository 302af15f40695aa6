// What the points of a tile add to its cells.
#pragma once

#include "csrc/cuda/packet.h"
#include "csrc/cuda/scatter/order.h"
#include "csrc/cuda/window/list_tiles.h"

namespace jaxext::cuda {

// The steps from a start up to a place, going round if it lies behind. Unless the places repeat,
// one that lies behind gives a number beyond any window's size.
JAXEXT_HD uint32_t StepsTo(const WindowAxis& axis, int32_t start, int32_t place) {
  const uint32_t steps = static_cast<uint32_t>(place) - start;
  return Min(steps, steps + axis.period);
}

// The other place of a period that has this cell, if there is one.
JAXEXT_HD int32_t ImageOf(const WindowAxis& axis, int32_t cell) {
  return axis.slope && axis.top - cell < axis.period ? axis.top - cell : cell;
}

// The offsets of a window that name one cell of the whole grid. Mostly there is at most one. There
// are more at an edge that clips or mirrors, and where a window goes round more than once.
struct Cover {
  // The first two offsets. Each later one is a Step after the last but one.
  uint32_t first[kMaxWindowRank], second[kMaxWindowRank];
  int32_t count[kMaxWindowRank];

  JAXEXT_HD Cover(const Geometry& geometry, const Corner& corner, const Corner& cell) {
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a) {
      const WindowAxis& axis = geometry.axes[a];
      if (axis.period) {
        const uint32_t own = StepsTo(axis, corner.at[a], cell.at[a]), size = axis.size;
        const uint32_t image = StepsTo(axis, corner.at[a], ImageOf(axis, cell.at[a]));
        first[a] = Min(own, image), second[a] = own == image ? own + axis.period : Max(own, image);
        const uint32_t step = Step(axis, a);
        auto from = [&](uint32_t offset) {
          return offset >= size ? 0 : size <= step ? 1 : (size - 1 - offset) / step + 1;
        };
        count[a] = from(first[a]) + from(second[a]);
      } else {
        const int32_t offset = cell.at[a] - corner.at[a];
        const int32_t end = cell.at[a] == axis.top ? axis.size : Min(axis.size, offset + 1);
        const int32_t begin = cell.at[a] == axis.bottom ? 0 : Max(offset, 0);
        first[a] = begin, second[a] = begin + 1, count[a] = Max(end - begin, 0);
      }
    }
  }

  JAXEXT_HD uint32_t Step(const WindowAxis& axis, int a) const {
    const uint32_t period = axis.period;
    return period ? period << (second[a] - first[a] == period) : 2;
  }

  JAXEXT_HD int64_t terms() const { return int64_t{count[0]} * count[1] * count[2] * count[3]; }

  // In row-major order.
  JAXEXT_HD Corner OffsetsOf(const Geometry& geometry, int64_t term) const {
    Corner offsets;
    JAXEXT_UNROLL
    for (int a = Geometry::kLast; a >= 0; --a) {
      const uint32_t number = Peel(term, count[a]);
      offsets.at[a] = (number % 2 ? second[a] : first[a]) + number / 2 * Step(geometry.axes[a], a);
    }
    return offsets;
  }
};

// One column of one cell of the grid, in one row: a pair of batch and outer.
struct Target {
  int64_t row, column;
  Corner cell;
};

template <class Packets>
struct WindowTerms : Packets {
  using typename Packets::Acc;
  using typename Packets::Packet;
  using Value = typename Packets::Combiner::Value;
  using Real = typename Packets::Combiner::Acc;
  static constexpr bool kCanWeigh = kIsRealSum<typename Packets::Combiner>;

  WindowView view;
  WindowTiles tiles;
  Order order;  // Of the pairs of a tile and a point. Its positions are the points.
  const Corner* corners;
  int64_t rows, columns, crowded_from;
  bool weighted;
  // Only cells of several values are known to be aligned as a whole.
  using Stored = std::conditional_t<sizeof(Packet) == sizeof(Value), Value, Packet>;
  const Stored *grid, *values;
  Stored* result;

  JAXEXT_HD int64_t BatchOf(int64_t row) const {
    Peel(row, view.outer);
    return row;
  }

  JAXEXT_HD uint32_t PointAt(int64_t batch, uint32_t slot, bool wanted) const {
    return LoadIf(wanted, order.positions, batch * order.m + slot);
  }

  JAXEXT_HD Corner FirstCellOf(int64_t tile) const {
    Corner cell;
    JAXEXT_UNROLL
    for (int a = Geometry::kLast; a >= 0; --a)
      cell.at[a] = Peel(tile, tiles.count[a]) * tiles.side[a];
    return cell;
  }

  JAXEXT_HD Corner InWhole(Corner cell) const {
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a) cell.at[a] += view.Axis(a).low;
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
    return this->Widen(BitCast<Packet>(LoadIf(grid && place >= 0, grid, place)));
  }
  JAXEXT_HD void StoreResult(int64_t place, const Acc& sum) const {
    Store(result + place, BitCast<Stored>(this->Narrow(sum)));
  }

  // With weights, a point has one value for all offsets.
  JAXEXT_HD Packet LoadValue(int64_t row, int64_t column, uint32_t point, const Corner& offsets,
                             bool wanted = true) const {
    int64_t at = row * view.points + point;
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a)
      at = weighted ? at : at * view.axes[a].size + offsets.at[a];
    return BitCast<Packet>(LoadIf(wanted, values, at * columns + column));
  }

  template <class WeightOn>
  JAXEXT_HD Acc Weigh(const Packet& value, WeightOn weight_on) const {
    Acc term = this->Widen(value);
    if constexpr (kCanWeigh) {
      JAXEXT_UNROLL
      for (int a = Geometry::kLast; a >= 0; --a) {
        if (!weighted || a < view.first) break;
        const Real weight = weight_on(a);
        JAXEXT_UNROLL
        for (auto& component : term.at) component = weight * component;
      }
    }
    return term;
  }

  // A point is counted through all batches.
  JAXEXT_HD Value LoadWeight(int64_t point, int axis, int offset, bool wanted) const {
    return LoadIf(wanted, static_cast<const Value*>(view.weights[axis]),
                  point * view.axes[axis].size + offset);
  }

  JAXEXT_HD Real Weight(int64_t point, int axis, int offset) const {
    Real weight{};
    if constexpr (kCanWeigh) {
      if (!view.has_coordinates) return this->combiner.Widen(LoadWeight(point, axis, offset, true));
      view.ForWeights(axis, view.Locate<Real>(point, axis).fraction, 0,
                      [&](int i, Real own) { weight = i == offset ? own : weight; });
    }
    return weight;
  }
};

}  // namespace jaxext::cuda
