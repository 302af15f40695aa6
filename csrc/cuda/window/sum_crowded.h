// A crowded tile has a block for each column of each cell. Its threads count the terms that some
// points give that cell, work those out side by side, and then each sum a run of them.
#pragma once

#include "csrc/cuda/block_scan.h"
#include "csrc/cuda/window/running_sum.h"
#include "csrc/cuda/window/window_terms.h"

namespace jaxext::cuda {

template <class Packets>
struct SumCrowded {
  using Acc = typename Packets::Acc;
  static constexpr int kThreads = kBoxThreads, kForEachThread = 4;
  static constexpr int kAtOnce = kThreads * kForEachThread, kRuns = kAtOnce / kRun;

  struct Shared {
    Target target;  // Its cell is counted in the whole grid.
    Segment tile;
    int64_t place;  // Negative if the block has no work.
    Corner corners[kAtOnce];
    uint32_t points[kAtOnce];
    uint32_t earlier[kAtOnce];  // For each of these points, the terms of those before it.
    Acc runs[kRuns][kRun + 1];  // The terms that wait to be summed, and then each run's sum.
    RunningSum<Packets> of_runs;
    BlockScan<uint32_t, kThreads> scan;
  };

  WindowTerms<Packets> terms;

  // Every crowded tile holds one of these slots, which are `crowded_from` apart.
  JAXEXT_HD int64_t probes() const { return terms.order.m / terms.crowded_from; }
  int64_t blocks() const {
    const bool can_be = terms.crowded_from <= terms.view.points;
    return can_be ? terms.rows * probes() * terms.tiles.cells * terms.columns : 0;
  }

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    // Most blocks find nothing to do, so only one warp looks.
    block.Warps([&](Warp warp) {
      if (warp.index == 0) FindWork(warp, shared, block.index);
    });
    const int64_t place = shared.place;
    if (place < 0) return block.Phase([](int) {});
    const Target target = shared.target;
    const Segment tile = shared.tile;
    const int64_t batch = terms.BatchOf(target.row);
    int waiting = 1;
    for (int64_t done = 0; done < tile.count; done += kAtOnce) {
      const int total = CountTerms(block, shared, batch, target, tile.start + done,
                                   Min<int64_t>(tile.count - done, kAtOnce));
      for (int first = 0; first < total;) {
        const int count = Min(total - first, kAtOnce - waiting);
        block.Phase([&](int thread) {
          for (int i = thread; i < count; i += kThreads) {
            const unsigned at = waiting + i;
            shared.runs[at / kRun][at % kRun] = Term(shared, batch, target, first + i);
          }
        });
        first += count;
        waiting = (waiting + count) % kAtOnce;
        if (waiting == 0) SumWaiting(block, shared, kAtOnce);
      }
    }
    SumWaiting(block, shared, waiting);
    block.Phase([&](int thread) {
      if (thread == 0) terms.StoreResult(place, shared.of_runs.Total(terms));
    });
  }

  JAXEXT_HD void FindWork(Warp warp, Shared& shared, int64_t row) const {
    const int64_t column = Peel(row, terms.columns), cell = Peel(row, terms.tiles.cells);
    const int64_t slot = (Peel(row, probes()) + 1) * terms.crowded_from - 1;
    const Segment tile = terms.order.LongAround(terms.BatchOf(row), slot, SearchTogether{warp});
    warp.Lanes([&](int lane) {
      if (lane) return;
      shared.place = -1;
      if (tile.count < terms.crowded_from || slot - tile.start >= terms.crowded_from) return;
      Target target{row, column, terms.FirstCellOf(tile.bin)};
      int64_t rest = cell;
      JAXEXT_UNROLL
      for (int a = Geometry::kLast; a >= 0; --a)
        target.cell.at[a] += Peel(rest, terms.tiles.side[a]);
      shared.target = {row, column, terms.InWhole(target.cell)};
      shared.tile = tile;
      shared.place = terms.PlaceOf(target);
      shared.of_runs.Begin(terms);
      shared.runs[0][0] = terms.FirstTerm(shared.place);
    });
  }

  template <class Block>
  JAXEXT_HD int CountTerms(Block block, Shared& shared, int64_t batch, const Target& target,
                           uint32_t slot, int count) const {
    block.Phase([&](int thread) {
      uint32_t points[kForEachThread];
      Corner corners[kForEachThread];
      JAXEXT_UNROLL
      for (int k = 0; k < kForEachThread; ++k) {
        const int i = k * kThreads + thread;
        points[k] = terms.PointAt(batch, slot + i, i < count);
        corners[k] = LoadIf(i < count, terms.corners, batch * terms.view.points + points[k]);
      }
      JAXEXT_UNROLL
      for (int k = 0; k < kForEachThread; ++k) {
        const int i = k * kThreads + thread;
        shared.points[i] = points[k];
        shared.corners[i] = corners[k];
      }
      JAXEXT_NO_UNROLL
      for (int i = thread; i < kAtOnce; i += kThreads) {
        shared.earlier[i] =
            i < count ? Cover(terms.view, Corner(shared.corners[i]), target.cell).terms() : 0;
      }
    });
    shared.scan.Run(
        block,
        [&](int thread) {
          const uint32_t* own = shared.earlier + thread * kForEachThread;
          uint32_t sum = 0;
          for (int k = 0; k < kForEachThread; ++k) sum += own[k];
          return sum;
        },
        [&](int thread, uint32_t sum) {
          uint32_t* own = shared.earlier + thread * kForEachThread;
          for (int k = 0; k < kForEachThread; ++k) {
            const uint32_t terms_of_point = own[k];
            own[k] = sum;
            sum += terms_of_point;
          }
        });
    return shared.scan.total();
  }

  JAXEXT_HD Acc Term(const Shared& shared, int64_t batch, const Target& target,
                     uint32_t number) const {
    int i = 0;
    JAXEXT_UNROLL
    for (int step = kAtOnce / 2; step > 0; step /= 2)
      i += shared.earlier[i + step] <= number ? step : 0;
    const Cover cover(terms.view, Corner(shared.corners[i]), target.cell);
    const Corner offsets = cover.OffsetsOf(terms.view, number - shared.earlier[i]);
    const uint32_t point = shared.points[i];
    return terms.Weigh(terms.LoadValue(target.row, target.column, point, offsets), [&](int a) {
      return terms.Weight(batch * terms.view.points + point, a, offsets.at[a]);
    });
  }

  template <class Block>
  JAXEXT_HD void SumWaiting(Block block, Shared& shared, int count) const {
    block.Phase([&](int run) {
      if (run * kRun >= count) return;
      Acc sum = shared.runs[run][0];
      for (int i = 1; i < Min(count - run * kRun, kRun); ++i)
        terms.Add(sum, Acc(shared.runs[run][i]));
      shared.runs[run][kRun] = sum;
    });
    block.Phase([&](int thread) {
      JAXEXT_NO_UNROLL
      for (int run = 0; thread == 0 && run * kRun < count; ++run)
        shared.of_runs.Add(terms, shared.runs[run][kRun]);
    });
  }
};

}  // namespace jaxext::cuda
