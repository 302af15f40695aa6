// The first level of the summation order, whose terms come from a source.
#pragma once

#include "csrc/cuda/scatter/levels.h"
#include "csrc/cuda/scatter/term_source.h"

namespace jaxext::cuda {

// Each row has items, and an item is at most one run. With offsets there is an item for each of the
// first `even_runs` runs of every bin, which covers evenly spread indices. Without, there is one
// for each slot, which works if the slot begins a bin. The other runs have an item for each place
// in `rest`, so no thread has more than one run however skewed the indices are.
template <class Packets, class Source>
struct FirstLevel : Level<Packets> {
  using Acc = typename Packets::Acc;
  using Level<Packets>::packets, Level<Packets>::order, Level<Packets>::out;

  Source source;
  int64_t even_runs;
  int64_t leading;  // The items before those for places: n * even_runs, or m, or none.

  JAXEXT_HD int64_t items() const { return leading + out.size; }

  JAXEXT_HD RunOfBin RunOf(int64_t batch, int64_t item) const {
    if (item >= leading) {
      const int64_t place = item - leading;
      const Segment segment = order.LongAround(batch, place * kRun + kRun - 1, SearchAlone{});
      const int64_t run = place - (segment.start >> kRunBits) + 1;
      return {segment, run >= even_runs ? run : -1};
    }
    if (order.offsets) {
      const int64_t bin = Peel(item, order.n);
      return {order.OfBin(batch, bin), item};
    }
    // Run 0 only needs to know whether the count reaches kRun.
    const Segment segment = order.BeginningAt(batch, item, kRun, SearchAlone{});
    return {segment, segment.count ? 0 : -1};
  }

  JAXEXT_HD Acc FirstTerm(const RunOfBin& of, int64_t row, int64_t column) const {
    return of.run ? packets.Identity() : packets.Operand(row, of.segment.bin, column);
  }

  JAXEXT_HD void AddSlots(Acc& sum, const Positions& position, uint32_t begin, int count,
                          int64_t row, int64_t column) const {
    AddTerms<Source::kTermBytes>(packets, sum, count, [&](int i, bool wanted) {
      return source.Term(packets, row, position(begin + i, wanted), column, wanted);
    });
  }

  // A thread loads its own terms. Adjacent threads take adjacent packets of a row, then adjacent
  // items.
  JAXEXT_HD void operator()(int64_t row) const {
    const int64_t column = Peel(row, packets.columns), item = Peel(row, items());
    const int64_t batch = this->BatchOf(row);
    const Positions position = order.PositionsOf(batch);
    const RunOfBin of = RunOf(batch, item);
    if (!of.exists()) return;
    Acc sum = FirstTerm(of, row, column);
    AddSlots(sum, position, of.begin(), of.length(), row, column);
    this->Deliver(of, row, column, sum);
  }
};

// For rows of one packet, where a thread's own loads would lie a run apart from its neighbours'.
// The lanes of a warp load the next kSpan terms of its 32 runs side by side, into shared memory.
template <class Packets, class Source>
struct TransposedFirstLevel {
  using Acc = typename Packets::Acc;
  static constexpr int kThreads = 128, kSpan = Source::kTermBytes > 8 ? 8 : 16;
  using Tile = Acc[kWarp][kSpan + 1];  // The extra one spreads the runs over the banks.
  struct Shared {
    Tile tiles[kThreads / kWarp];
  };
  struct Slots {
    uint32_t next;
    int32_t left;
  };

  FirstLevel<Packets, Source> level;
  int64_t rows;

  JAXEXT_HD int64_t warps_in_row() const { return CeilDiv(level.items(), kWarp); }
  int64_t blocks() const { return CeilDiv(rows * warps_in_row(), kThreads / kWarp); }

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    block.Warps([&](Warp warp) {
      int64_t row = block.index * (kThreads / kWarp) + warp.index;
      const int64_t first = Peel(row, warps_in_row()) * kWarp;
      if (row < rows) SumRuns(warp, shared.tiles[warp.index], row, first);
    });
  }

  JAXEXT_HD void SumRuns(Warp warp, Tile& tile, int64_t row, int64_t first) const {
    const int64_t batch = level.BatchOf(row);
    const Positions position = level.order.PositionsOf(batch);
    PerLane<RunOfBin> runs;
    PerLane<Slots> slots;
    PerLane<Acc> sums;
    warp.Lanes([&](int lane) {
      RunOfBin& of = runs[lane];
      of = first + lane < level.items() ? level.RunOf(batch, first + lane) : RunOfBin{{}, -1};
      slots[lane] = {static_cast<uint32_t>(of.begin()), of.length()};
      sums[lane] = level.FirstTerm(of, row, 0);
    });
    JAXEXT_NO_UNROLL
    while (warp.Ballot([&](int lane) { return slots[lane].left > 0; })) {
      auto owner = [](int step, int lane) { return step * (kWarp / kSpan) + lane / kSpan; };
      PerLane<Acc> terms[kSpan];
      JAXEXT_UNROLL
      for (int step = 0; step < kSpan; ++step) {
        const PerLane<Slots> theirs =
            warp.Shuffle(slots, [&](int lane) { return owner(step, lane); });
        warp.Lanes([&](int lane) {
          const bool wanted = lane % kSpan < theirs[lane].left;
          const uint32_t at = position(theirs[lane].next + lane % kSpan, wanted);
          terms[step][lane] = level.source.Term(level.packets, row, at, 0, wanted);
        });
      }
      warp.Lanes([&](int lane) {
        JAXEXT_UNROLL
        for (int step = 0; step < kSpan; ++step) {
          tile[owner(step, lane)][lane % kSpan] = terms[step][lane];
        }
      });
      warp.Sync();
      warp.Lanes([&](int lane) {
        JAXEXT_UNROLL
        for (int i = 0; i < kSpan; ++i) {
          if (i < slots[lane].left) level.packets.Add(sums[lane], Acc(tile[lane][i]));
        }
        slots[lane] = {slots[lane].next + kSpan, slots[lane].left - kSpan};
      });
      warp.Sync();
    }
    warp.Lanes([&](int lane) {
      if (runs[lane].exists()) level.Deliver(runs[lane], row, 0, sums[lane]);
    });
  }
};

}  // namespace jaxext::cuda
