// A block sums one box, with a thread for each column of each cell. It stages its tile's points in
// shared memory, some at a time. For each coordinate of the box it marks the points that cover it,
// so that a thread visits only those that are marked on all of its own.
#pragma once

#include "csrc/cuda/window/running_sum.h"
#include "csrc/cuda/window/window_terms.h"

namespace jaxext::cuda {

template <class Packets>
struct SumBoxes {
  using Terms = WindowTerms<Packets>;
  using Packet = typename Packets::Packet;
  using Value = typename Terms::Value;
  using Real = typename Terms::Real;
  static constexpr int kThreads = kBoxThreads, kWords = kThreads / 32;
  static constexpr int kValues = Terms::kCanWeigh ? 8192 / sizeof(Packet) : 1;
  static constexpr int kWeights = Terms::kCanWeigh ? 24576 / sizeof(Real) : 1;
  static constexpr int kCoordinates = kThreads + Geometry::kLast;  // The most that a box has.

  struct Shared {
    Corner corners[kThreads];
    uint32_t points[kThreads];
    int64_t places[kThreads];  // Each thread's in the result. Registers would not hold them.
    uint32_t marks[kWords][kCoordinates];
    Packet values[kValues];  // (points, columns)
    Real weights[kWeights];  // (points, those of all axes)
  };
  struct Thread {
    Target target;  // Its cell is counted in the whole grid.
    bool is_inside;
    int coordinates[kMaxWindowRank];  // Its places in `marks`.
    bool has_one_offset;              // For any point that covers it.
    RunningSum<Packets> sum;
  };

  Terms terms;
  bool by_slot;          // Whether there are blocks for each slot, which work if it begins a tile.
  bool mirrors = false;  // Whether any axis does.
  int at_once = kThreads;
  // Where each axis begins, in `marks` and in a point's weights.
  int first_coordinate[kMaxWindowRank + 1] = {}, first_weight[kMaxWindowRank + 1] = {};

  explicit SumBoxes(const Terms& terms) : terms(terms), by_slot(!terms.order.offsets) {
    for (int a = 0; a < kMaxWindowRank; ++a) {
      mirrors |= terms.view.axes[a].slope;
      first_coordinate[a + 1] = first_coordinate[a] + (1 << terms.tiles.box_bits[a]);
      first_weight[a + 1] =
          first_weight[a] + (terms.weighted && a >= terms.view.first ? terms.view.axes[a].size : 0);
    }
    if (terms.weighted)
      at_once =
          Min(Min(kThreads, kValues >> terms.tiles.column_bits), kWeights / weights_of_point());
  }

  JAXEXT_HD int weights_of_point() const { return first_weight[kMaxWindowRank]; }
  JAXEXT_HD int64_t items() const { return by_slot ? terms.order.m : terms.tiles.all; }
  int64_t blocks() const { return terms.rows * items() * terms.tiles.all_boxes; }

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    const WindowTiles& tiles = terms.tiles;
    int64_t row = block.index, box = Peel(row, tiles.all_boxes);
    const int64_t item = Peel(row, items()), batch = terms.BatchOf(row);
    const Segment tile = by_slot ? terms.order.BeginningAt(batch, item, terms.order.m,
                                                           SearchTogether{block.OwnWarp()})
                                 : terms.order.OfBin(batch, item);
    if (tile.count >= terms.crowded_from || (tile.count == 0 && terms.grid == terms.result)) return;
    Target first{row, Peel(box, tiles.column_boxes) << tiles.column_bits,
                 terms.FirstCellOf(tile.bin)};
    JAXEXT_UNROLL
    for (int a = Geometry::kLast; a >= 0; --a)
      first.cell.at[a] += Peel(box, tiles.boxes[a]) << tiles.box_bits[a];

    Private<Thread> threads;
    block.Phase([&](int thread) { shared.places[thread] = Begin(threads[thread], thread, first); });
    for (int64_t done = 0; done < tile.count; done += at_once) {
      const int count = Min<int64_t>(at_once, tile.count - done);
      block.Phase([&](int thread) {
        const uint32_t point = terms.PointAt(batch, tile.start + done + thread, thread < count);
        shared.points[thread] = point;
        shared.corners[thread] =
            LoadIf(thread < count, terms.corners, batch * terms.view.points + point);
        for (int c = thread / kWords; c < first_coordinate[kMaxWindowRank];
             c += kThreads / kWords) {
          shared.marks[thread % kWords][c] = 0;
        }
      });
      block.Phase([&](int thread) {
        if constexpr (Terms::kCanWeigh) {
          if (terms.weighted) StageFactors(shared, thread, first, count);
        }
        if (thread < count) Mark(shared, thread, first.cell);
      });
      block.Phase([&](int thread) {
        if (threads[thread].is_inside) AddMarked(shared, threads[thread], thread, count);
      });
    }
    block.Phase([&](int thread) {
      Thread& self = threads[thread];
      if (self.is_inside) terms.StoreResult(shared.places[thread], self.sum.Total(terms));
    });
  }

  static JAXEXT_HD int LowBits(int number, int bits) { return number & ((1 << bits) - 1); }

  // Returns its place in the result.
  JAXEXT_HD int64_t Begin(Thread& self, int thread, const Target& first) const {
    self.target = first;
    self.target.column += LowBits(thread, terms.tiles.column_bits);
    thread >>= terms.tiles.column_bits;
    self.has_one_offset = true;
    JAXEXT_UNROLL
    for (int a = Geometry::kLast; a >= 0; --a) {
      const int own = LowBits(thread, terms.tiles.box_bits[a]);
      self.target.cell.at[a] += own;
      thread >>= terms.tiles.box_bits[a];
      // An axis that the grid lacks has no marks, so it repeats the last one's.
      self.coordinates[a] =
          a < terms.view.first ? self.coordinates[Geometry::kLast] : first_coordinate[a] + own;
    }
    const int64_t place = thread ? -1 : terms.PlaceOf(self.target);
    self.is_inside = place >= 0;
    self.target.cell = terms.InWhole(self.target.cell);
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a) {
      const WindowAxis& axis = terms.view.axes[a];
      const int32_t cell = self.target.cell.at[a], to_edge = Min(cell, axis.whole - 1 - cell);
      self.has_one_offset &= axis.slope    ? 2 * to_edge >= axis.size
                             : axis.period ? axis.size <= axis.period
                                           : axis.bottom || to_edge > 0;
    }
    self.sum.Begin(terms);
    self.sum.Add(terms, terms.FirstTerm(place));
    return place;
  }

  // Adjacent threads load adjacent factors of a point.
  JAXEXT_HD void StageFactors(Shared& shared, int thread, const Target& first, int count) const {
    auto stage = [&](int width, auto load, auto put) {
      const int at_a_time = kThreads / width, own = thread / width, offset = thread - own * width;
      InBatches<2>(
          own < at_a_time ? (count - own + at_a_time - 1) / at_a_time : 0,
          [&](int i, bool wanted) {
            return load(shared.points[wanted ? own + i * at_a_time : 0], offset, wanted);
          },
          [&](int i, const auto& factor) { put(own + i * at_a_time, offset, factor); });
    };
    const int columns = 1 << terms.tiles.column_bits;
    stage(
        columns,
        [&](uint32_t point, int offset, bool wanted) {
          const int64_t column = first.column + offset;
          return terms.LoadValue(first.row, column, point, {}, wanted && column < terms.columns);
        },
        [&](int point, int offset, const Packet& value) {
          shared.values[point * columns + offset] = value;
        });
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a) {
      if (a < terms.view.first) continue;
      const int64_t first_point = first.row * terms.view.points;
      auto put = [&](int point, int offset, Real weight) {
        shared.weights[point * weights_of_point() + first_weight[a] + offset] = weight;
      };
      if (!terms.view.has_coordinates) {
        stage(
            terms.view.axes[a].size,
            [&](uint32_t point, int offset, bool wanted) {
              return terms.LoadWeight(first_point + point, a, offset, wanted);
            },
            [&](int point, int offset, Value weight) {
              put(point, offset, terms.combiner.Widen(weight));
            });
      } else if (thread < count) {
        const Located<Real> found =
            terms.view.template Locate<Real>(first_point + shared.points[thread], a);
        terms.view.ForWeights(a, found.fraction, 0,
                              [&](int i, Real weight) { put(thread, i, weight); });
      }
    }
  }

  JAXEXT_HD void Mark(Shared& shared, int point, const Corner& box) const {
    const Corner corner = shared.corners[point];
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a) {
      if (a < terms.view.first) continue;
      auto mark = [&](int from, int to) {
        to = Min(Max(to, 0) - box.at[a], 1 << terms.tiles.box_bits[a]);
        JAXEXT_NO_UNROLL
        for (int c = Max(from - box.at[a], 0); c < to; ++c) {
          SharedOr(&shared.marks[point / 32][first_coordinate[a] + c], 1u << point % 32);
        }
      };
      const Reach reach = terms.view.Axis(a).ReachOf(corner.at[a]);
      mark(reach.begin, reach.end);
      mark(0, reach.wrapped_end);
    }
  }

  JAXEXT_HD void AddMarked(const Shared& shared, Thread& self, int thread, int count) const {
    const int bits = terms.tiles.column_bits, column = LowBits(thread, bits);
    auto weighed = [&](int point, const Corner& offsets) {
      const Real* weights = shared.weights + point * weights_of_point();
      return terms.Weigh(Packet(shared.values[(point << bits) + column]),
                         [&](int a) { return weights[first_weight[a] + offsets.at[a]]; });
    };
    auto stored = [&](int point, const Corner& offsets) {
      return terms.Widen(
          terms.LoadValue(self.target.row, self.target.column, shared.points[point], offsets));
    };
    auto add_one_each = [&](auto term) {
      ForMarked(shared, self, count, [&](int point, Corner offsets) {
        const Corner starts = offsets, &cell = self.target.cell;
        JAXEXT_UNROLL
        for (int a = 0; a < kMaxWindowRank; ++a)
          offsets.at[a] = StepsTo(terms.view.axes[a], starts.at[a], cell.at[a]);
        if (mirrors) {
          JAXEXT_UNROLL
          for (int a = 0; a < kMaxWindowRank; ++a) {
            const WindowAxis& axis = terms.view.axes[a];
            offsets.at[a] = Min<uint32_t>(offsets.at[a],
                                          StepsTo(axis, starts.at[a], ImageOf(axis, cell.at[a])));
          }
        }
        self.sum.Add(terms, term(point, offsets));
      });
    };
    const bool weighs = Terms::kCanWeigh && terms.weighted;
    if (self.has_one_offset) return weighs ? add_one_each(weighed) : add_one_each(stored);
    ForMarked(shared, self, count, [&](int point, const Corner& corner) {
      const Cover cover(terms.view, corner, self.target.cell);
      JAXEXT_NO_UNROLL
      for (int64_t k = 0; k < cover.terms(); ++k) {
        const Corner offsets = cover.OffsetsOf(terms.view, k);
        self.sum.Add(terms, weighs ? weighed(point, offsets) : stored(point, offsets));
      }
    });
  }

  // Calls `visit(point, its corner)` for each that covers the thread's cell.
  template <class Visit>
  JAXEXT_HD void ForMarked(const Shared& shared, const Thread& self, int count, Visit visit) const {
    auto marked_in = [&](int word) {
      uint32_t marked = ~0u;
      for (int coordinate : self.coordinates) marked &= shared.marks[word][coordinate];
      return marked;
    };
    uint32_t words = 0, marked = 0;
    for (int word = 0; word * 32 < count; ++word) words |= (marked_in(word) != 0) << word;
    // This is one loop, so that no lane waits for the others at the end of each word.
    JAXEXT_NO_UNROLL
    for (int word = 0; words | marked; marked &= marked - 1) {
      if (!marked) marked = marked_in(word = LowestBit(words)), words &= words - 1;
      const int point = word * 32 + LowestBit(marked);
      visit(point, Corner(shared.corners[point]));
    }
  }
};

}  // namespace jaxext::cuda
