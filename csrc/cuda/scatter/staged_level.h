// The first level for rows of one packet and few bins, where a thread's own reads would waste most
// of each sector. A block takes the same run of every bin, for `group` rows of outer, a span of
// slots at a time. If the indices are evenly spread, a span's updates lie in one range of
// positions, which the block streams through shared memory. If the range is too wide, it reads
// directly.
#pragma once

#include "csrc/cuda/scatter/first_level.h"

namespace jaxext::cuda {

template <class Packets>
struct StagedFirstLevel {
  using Packet = typename Packets::Packet;
  using Chunk = Vector<Packet, 16 / sizeof(Packet)>;
  static constexpr int kThreads = kStagedThreads, kChunksPerThread = 4;
  static constexpr int kChunks = kThreads * kChunksPerThread, kPerChunk = 16 / sizeof(Packet);
  static constexpr int kTableSize = 6800;  // What is left of 48 KiB.

  struct Range {
    uint32_t first_inverted, end, terms;

    JAXEXT_HD void Join(const Range& other) {
      *this = {Max(first_inverted, other.first_inverted), Max(end, other.end), terms + other.terms};
    }
  };
  struct Shared {
    Chunk tile[kChunks];
    uint16_t table[kTableSize];  // (bins, span + 1): the low bits of the span's positions.
    uint32_t begins[kThreads];   // Of each bin's run.
    uint8_t lengths[kThreads];
    Range ranges[kRun / 8];  // For each span.
  };
  struct Thread {
    RunOfBin of;
    int row;        // In the group.
    int next, end;  // In the table.
    typename Packets::Acc sum;
  };
  struct Group {
    int64_t first_row;
    int rows;
    Positions position;
  };

  FirstLevel<Packets, StoredTerms<Packets>> level;
  int64_t batches;
  int group, span_bits;

  static int SpanBitsFor(int64_t bins) {
    int bits = kRunBits;
    while (bins * ((1 << bits) + 1) > kTableSize) --bits;
    return bits;
  }

  JAXEXT_HD int64_t groups() const { return CeilDiv(level.packets.outer, group); }
  int64_t blocks() const { return batches * groups() * level.even_runs; }

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    const Order& order = level.order;
    int64_t batch = block.index;
    const int64_t run = Peel(batch, level.even_runs), outer = Peel(batch, groups()) * group;
    const Group own{batch * level.packets.outer + outer,
                    static_cast<int>(Min<int64_t>(group, level.packets.outer - outer)),
                    order.PositionsOf(batch)};
    Private<Thread> threads;
    // Adjacent threads take one bin in adjacent rows, and so read the same positions.
    block.Phase([&](int thread) {
      if (thread < kRun / 8) shared.ranges[thread] = {};
      Thread& self = threads[thread];
      const int bin = thread / own.rows;
      self.row = thread - bin * own.rows;
      self.of = {{}, -1};
      if (bin >= order.n) return;
      self.of = {order.OfBin(batch, bin), run};
      self.sum = level.FirstTerm(self.of, own.first_row + self.row, 0);
      if (self.row) return;
      shared.begins[bin] = self.of.begin();
      shared.lengths[bin] = self.of.length();
    });
    for (int done = 0; done < kRun; done += 1 << span_bits) {
      if (!AddSpan(block, shared, threads, own, done)) break;
    }
    block.Phase([&](int thread) {
      const Thread& self = threads[thread];
      if (self.of.exists()) level.Deliver(self.of, own.first_row + self.row, 0, self.sum);
    });
  }

  // Adds a span of each run, after its first `done` slots. Returns whether any may be left.
  template <class Block>
  JAXEXT_HD bool AddSpan(Block block, Shared& shared, Private<Thread>& threads, const Group& own,
                         int done) const {
    Range& range = shared.ranges[done >> span_bits];
    block.Warps([&](Warp warp) {
      PerLane<Range> seen;
      warp.Lanes([&](int lane) {
        Thread& self = threads[warp.index * kWarp + lane];
        self.next = self.of.segment.bin * ((1 << span_bits) + 1);
        self.end = self.next + Min(self.of.length() - done, 1 << span_bits);
        seen[lane] = FillTable(shared, warp.index * kWarp + lane, own.position, done);
      });
      JAXEXT_UNROLL
      for (int half = kWarp / 2; half > 0; half /= 2) {
        const PerLane<Range> others = warp.Shuffle(seen, [&](int lane) { return lane ^ half; });
        warp.Lanes([&](int lane) { seen[lane].Join(others[lane]); });
      }
      warp.Lanes([&](int lane) {
        if (lane) return;
        SharedMax(&range.first_inverted, seen[lane].first_inverted);
        SharedMax(&range.end, seen[lane].end);
        SharedAdd(&range.terms, seen[lane].terms);
      });
    });
    if (range.terms == 0) return false;
    const int64_t first = ~range.first_inverted / kPerChunk * kPerChunk, end = range.end;
    if (end - first > UINT16_MAX ||
        !PaysToStage((end - first) * int64_t{sizeof(Packet)}, range.terms)) {
      block.Phase([&](int thread) {
        Thread& self = threads[thread];
        level.AddSlots(self.sum, own.position, self.of.begin() + done, self.of.length() - done,
                       own.first_row + self.row, 0);
      });
      return false;
    }
    const int pitch = (kChunks / own.rows - 1) | 1;  // Odd, to spread the rows over the banks.
    const int length = (pitch & ~1) * kPerChunk;     // Whole sectors.
    for (int64_t from = first; from < end; from += length) {
      const int size = Min<int64_t>(length, end - from);
      block.Phase([&](int thread) { Stage(shared, thread, own, pitch, from, size); });
      block.Phase([&](int thread) {
        Thread& self = threads[thread];
        const Packet* tile = shared.tile[self.row * pitch].at;
        JAXEXT_NO_UNROLL
        for (; self.next < self.end; ++self.next) {
          const uint16_t place = shared.table[self.next] - from;
          if (place >= size) break;
          level.packets.Add(self.sum, level.packets.Widen(Packet(tile[place])));
        }
      });
    }
    return true;
  }

  // Returns the range of the thread's own share.
  JAXEXT_HD Range FillTable(Shared& shared, int thread, const Positions& position, int done) const {
    const int slot = thread & ((1 << span_bits) - 1), first = thread >> span_bits;
    const int step = kThreads >> span_bits, bins = level.order.n;
    constexpr uint32_t kNone = ~0u;
    Range range{};
    InBatches<7>((bins - first + step - 1) / step,
                 [&](int i, bool wanted) {
                   const int bin = Min(first + i * step, bins - 1);
                   wanted &= done + slot < shared.lengths[bin];
                   return position(shared.begins[bin] + done + slot, wanted) | (wanted ? 0 : kNone);
                 },
                 [&](int i, uint32_t at) {
                   shared.table[(first + i * step) * ((1 << span_bits) + 1) + slot] = at;
                   range.Join({~at, at + 1, at != kNone});
                 });
    return range;
  }

  // Copies `size` positions of each row to the tile, in 16-byte loads if the rows are aligned.
  JAXEXT_HD void Stage(Shared& shared, int thread, const Group& own, int pitch, int64_t from,
                       int size) const {
    const int64_t m = level.packets.m;
    const Packet* first = level.source.updates + own.first_row * m + from;
    auto copy = [&](const auto* source, auto* tile, int packets_in_one) {
      const uint32_t width = CeilDiv(size, packets_in_one);
      const int64_t source_pitch = m / packets_in_one;
      InBatches<kChunksPerThread>(
          (own.rows * width + kThreads - 1 - thread) / kThreads,
          [&](int k, bool wanted) {
            const uint32_t i = k * kThreads + thread;
            return LoadIf(wanted, source, i / width * source_pitch + i % width);
          },
          [&](int k, const auto& value) {
            const uint32_t i = k * kThreads + thread;
            tile[i / width * pitch * (kPerChunk / packets_in_one) + i % width] = value;
          });
    };
    if (m % kPerChunk || reinterpret_cast<uintptr_t>(level.source.updates) % 16) {
      copy(first, shared.tile[0].at, 1);
    } else {
      copy(reinterpret_cast<const Chunk*>(first), shared.tile, kPerChunk);
    }
  }
};

}  // namespace jaxext::cuda
