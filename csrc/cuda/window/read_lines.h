// Weighted windows of two or three axes, with few channels. A thread for each point would read a
// sector for each cell. Here a point has a thread for each cell of its last axis, which contracts
// the other axes, so that adjacent threads read adjacent cells. It has the bits of Interpolate.
#pragma once

#include "csrc/cuda/window/window_reader.h"

namespace jaxext::cuda {

template <class T, int kCount>
struct ReadLines : WindowReader<T, kCount> {
  using Reader = WindowReader<T, kCount>;
  using Reader::view, Reader::columns;
  using typename Reader::Packet;
  static constexpr int kThreads = 128, kAxes = 3, kFirst = kMaxWindowRank - kAxes;
  struct Shared {
    Tap<T> taps[kAxes][kThreads];  // (points, lanes)
    Packet lines[kThreads];        // (points, lanes, columns)
  };
  struct Thread {
    int own, lane, column;
    uint32_t point;  // ~0 if it has none.
    const Packet* cells;
    T nothing;  // The result if there is no term: zero, or a coordinate's NaN.
    bool has_terms;
  };

  int lanes = 0, at_once;  // A lane is for one tap of each axis.

  explicit ReadLines(const WeightGradientArgs& args) : Reader(args) {
    for (const WindowAxis& axis : view.axes) lanes = Max(lanes, axis.size);
    at_once = kThreads / (lanes * columns);
  }

  int64_t blocks() const { return CeilDiv(this->points, at_once); }

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    Private<Thread> threads;
    block.Phase([&](int thread) {
      Thread& self = threads[thread];
      const uint32_t tap = thread / columns;
      self.own = tap / lanes, self.lane = tap - self.own * lanes,
      self.column = thread - tap * columns;
      self.point = block.index * at_once + self.own;
      if (self.own >= at_once || self.point >= this->points) return void(self.point = ~0u);
      self.cells = this->Visit(self.point) + self.column;
      self.nothing = 0, self.has_terms = true;
      JAXEXT_UNROLL
      for (int a = kFirst; a < kMaxWindowRank; ++a) {
        if (a < view.first) continue;
        const Tap<T> found = FindTap(self, a);
        if (self.column == 0) shared.taps[a - kFirst][tap] = found;
      }
    });
    block.Phase([&](int thread) {
      const Thread& self = threads[thread];
      if (~self.point && self.lane < view.axes[Geometry::kLast].size)
        shared.lines[thread] = Line(self, shared);
    });
    block.Phase([&](int thread) {
      const Thread& self = threads[thread];
      if (!~self.point || self.lane) return;
      Packet sum{};
      JAXEXT_NO_UNROLL
      for (int i = 0; i < view.axes[Geometry::kLast].size; ++i) {
        this->AddTap(sum, shared.taps[kAxes - 1][self.own * lanes + i],
                     Packet(shared.lines[thread + i * columns]));
      }
      JAXEXT_UNROLL
      for (T& real : sum.at) real = self.has_terms || this->has_fill ? real : self.nothing;
      Store(this->result + self.point * columns + self.column, sum);
    });
  }

  JAXEXT_HD Tap<T> FindTap(Thread& self, int a) const {
    const WindowAxis& axis = view.axes[a];
    int32_t start;
    T weight = 0;
    if (view.has_coordinates) {
      const Located<T> found = view.template Locate<T>(self.point, a);
      start = found.start, self.nothing += found.fraction - found.fraction;
      view.ForWeights(a, found.fraction, 0,
                      [&](int i, T each) { weight = i == self.lane ? each : weight; });
    } else {
      weight = LoadIf(self.lane < axis.size, static_cast<const T*>(view.weights[a]),
                      int64_t{self.point} * axis.size + self.lane);
      start = view.StoredStart(self.point, a);
    }
    self.has_terms &= !axis.drops() || (start < axis.n && start + axis.size > 0);
    return this->TapAt(a, axis.After(start, self.lane), weight);
  }

  JAXEXT_HD Packet Line(const Thread& self, const Shared& shared) const {
    const int first = self.own * lanes;
    auto along = [&](int a, int32_t offset) {
      const Tap<T>* taps = shared.taps[a - kFirst] + first;
      Packet sum{};
      InBatches<3>(
          view.axes[a].size,
          [&](int i, bool wanted) {
            return this->CellAt(self.cells, wanted ? taps[i].After(offset) : -1, self.column);
          },
          [&](int i, const Packet& value) { this->AddTap(sum, taps[i], value); });
      return sum;
    };
    const int32_t offset = shared.taps[kAxes - 1][first + self.lane].offset;
    if (view.first > kFirst) return along(kFirst + 1, offset);
    Packet sum{};
    JAXEXT_NO_UNROLL
    for (int i = 0; i < view.axes[kFirst + 1].size; ++i) {
      const Tap<T> tap = shared.taps[1][first + i];
      this->AddTap(sum, tap, along(kFirst, tap.After(offset)));
    }
    return sum;
  }
};

}  // namespace jaxext::cuda
