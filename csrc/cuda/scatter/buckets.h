// Sums into many bins with few terms each, in two launches and with no sort.
//
// A bucket is a range of bins whose terms fit in shared memory. The first launch groups each tile
// of positions by bucket. In the second, a block collects its bucket's piece of every tile, and
// each term finds the next of its bin. A bucket with too many terms, or with a bin that needs more
// than one run, is heavy: it is left to the sort.
#pragma once

#include "csrc/cuda/block_scan.h"
#include "csrc/cuda/each.h"
#include "csrc/cuda/scatter/order.h"
#include "csrc/cuda/scatter/term_source.h"

namespace jaxext::cuda {

constexpr int kBucketThreads = 512, kEachInTile = kBucketSize / kBucketThreads;
using Numbers = Vector<uint32_t, kEachInTile>;

struct Buckets {
  IndexView indices;
  int bits, count, tiles;  // A bucket has 2^bits bins.
  uint32_t* entries;       // (batch, m): a bin within its bucket, and a position within its tile.
  uint32_t* pieces;        // (batch, tiles, count): where each begins in its tile, and its length.
  uint32_t *is_heavy, *has_heavy;  // (batch, count), and one for all.
};

JAXEXT_HD uint32_t Pair(uint32_t high, uint32_t low) { return high << 16 | low; }

struct GroupTile {
  static constexpr int kThreads = kBucketThreads;
  struct Shared {
    uint32_t counts[kMostBuckets];  // And then where each piece begins.
    uint32_t entries[kBucketSize];
    BlockScan<uint32_t, kThreads> scan;
  };

  Buckets buckets;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    const IndexView& indices = buckets.indices;
    int64_t batch = block.index;
    const int64_t first = Peel(batch, buckets.tiles) * kBucketSize;
    const int size = Min<int64_t>(indices.m - first, kBucketSize);
    Private<Numbers> bins, ranks;
    auto for_kept = [&](int thread, auto visit) {
      JAXEXT_UNROLL
      for (int k = 0; k < kEachInTile; ++k) {
        const uint32_t bin = bins[thread].at[k], position = k * kThreads + thread;
        if (position < static_cast<uint32_t>(size) && bin != static_cast<uint32_t>(indices.n))
          visit(shared.counts[bin >> buckets.bits], ranks[thread].at[k], bin, position);
      }
    };
    block.Phase([&](int thread) {
      indices.Keys(batch, first + thread, kThreads, (size - thread + kThreads - 1) / kThreads,
                   bins[thread].at);
      for (int b = thread; b < buckets.count; b += kThreads) shared.counts[b] = 0;
      if (block.index == 0 && thread == 0) Store(buckets.has_heavy, 0u);
    });
    // The order within a piece does not matter, as entries keep their positions.
    block.Phase([&](int thread) {
      for_kept(thread,
               [](uint32_t& count, uint32_t& rank, auto...) { rank = SharedAdd(&count, 1u); });
    });
    auto count = [&](int thread) {
      uint32_t sum = 0;
      for (int b = thread; b < buckets.count; b += kThreads) sum += shared.counts[b];
      return sum;
    };
    shared.scan.Run(block, count, [&](int thread, uint32_t begin) {
      for (int b = thread; b < buckets.count; b += kThreads) {
        const uint32_t length = shared.counts[b];
        Store(buckets.pieces + block.index * buckets.count + b, Pair(begin, length));
        shared.counts[b] = begin, begin += length;
      }
    });
    block.Phase([&](int thread) {
      for_kept(thread, [&](uint32_t begin, uint32_t rank, uint32_t bin, uint32_t position) {
        shared.entries[begin + rank] = Pair(bin & ((1u << buckets.bits) - 1), position);
      });
    });
    block.Phase([&](int thread) {
      for (int i = thread; i < size; i += kThreads)
        Store(buckets.entries + batch * indices.m + first + i, shared.entries[i]);
    });
  }
};

template <class Packets>
struct SumBucket {
  static constexpr int kThreads = kBucketThreads;
  static constexpr uint32_t kNone = 0xffff;
  struct Shared {
    uint32_t positions[kBucketSize];  // Of each term. At first, where its entry is.
    uint32_t firsts[kBucketSize];     // Of each bin's terms.
    uint16_t nexts[kBucketSize];      // Each term's next in its bin.
    uint32_t is_heavy;
    BlockScan<uint32_t, kThreads> scan;
  };

  Buckets buckets;
  Packets packets;
  StoredTerms<Packets> source;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    int64_t batch = block.index;
    const int64_t bucket = Peel(batch, buckets.count), first_bin = bucket << buckets.bits;
    const int bins = Min<int64_t>(packets.n - first_bin, 1 << buckets.bits);
    const uint32_t terms = FindEntries(block, shared, batch, bucket);
    if (terms <= kBucketSize) LinkInOrder(block, shared, batch, terms);
    const bool is_heavy = terms > kBucketSize || shared.is_heavy;
    block.Phase([&](int thread) {
      if (thread == 0) Store<uint32_t>(buckets.is_heavy + block.index, is_heavy);
      if (thread == 0 && is_heavy) AtomicMax(buckets.has_heavy, 1u);
      const uint32_t columns = packets.columns;
      JAXEXT_NO_UNROLL
      for (uint32_t item = thread; item < bins * columns; item += kThreads) {
        const uint32_t bin = columns == 1 ? item : item / columns, column = item - bin * columns;
        auto sum = packets.Operand(batch, first_bin + bin, column);
        JAXEXT_NO_UNROLL
        for (uint32_t i = is_heavy ? kNone : shared.firsts[bin]; i != kNone; i = shared.nexts[i])
          packets.Add(sum, source.Term(packets, batch, shared.positions[i], column, true));
        packets.StoreResult(batch, first_bin + bin, column, sum);
      }
    });
  }

  // Returns their number. It lists them only if they fit.
  template <class Block>
  JAXEXT_HD uint32_t FindEntries(Block block, Shared& shared, int64_t batch, int bucket) const {
    constexpr int kTiles = kMostBuckets / 2 / kThreads;
    Private<Vector<uint32_t, kTiles>> pieces;
    auto count = [&](int thread) {
      uint32_t sum = 0, tile = thread, tiles = buckets.tiles;
      for (uint32_t& piece : pieces[thread].at) {
        piece =
            LoadIf(tile < tiles, buckets.pieces + bucket, (batch * tiles + tile) * buckets.count);
        sum += piece & kNone, tile += kThreads;
      }
      for (int bin = thread; bin < 1 << buckets.bits; bin += kThreads) shared.firsts[bin] = kNone;
      if (thread == 0) shared.is_heavy = 0;
      return sum;
    };
    shared.scan.Run(block, count, [&](int thread, uint32_t next) {
      if (shared.scan.total() > kBucketSize) return;
      for (int k = 0; k < kTiles; ++k) {
        const uint32_t piece = pieces[thread].at[k], end = next + (piece & kNone);
        uint32_t at = (k * kThreads + thread) * kBucketSize + (piece >> 16);
        JAXEXT_NO_UNROLL
        while (next < end) shared.positions[next++] = at++;
      }
    });
    return shared.scan.total();
  }

  // Links each bin's terms in any order. Each then looks through them for the one that follows it.
  template <class Block>
  JAXEXT_HD void LinkInOrder(Block block, Shared& shared, int64_t batch, uint32_t terms) const {
    Private<Numbers> entries, links;
    auto for_terms = [&](auto visit) {
      block.Phase([&](int thread) {
        JAXEXT_UNROLL
        for (int k = 0; k < kEachInTile; ++k) {
          if (k * kThreads + thread >= static_cast<int>(terms)) break;
          visit(k * kThreads + thread, entries[thread].at[k], links[thread].at[k]);
        }
      });
    };
    for_terms([&](int i, uint32_t& entry, uint32_t&) {
      const uint32_t at = shared.positions[i];
      entry = Load(buckets.entries + batch * packets.m + at);
      shared.positions[i] = at / kBucketSize * kBucketSize + (entry & kNone);
      shared.nexts[i] = SharedExchange(shared.firsts + (entry >> 16), i);
    });
    for_terms([&](int i, uint32_t entry, uint32_t& link) {
      const uint32_t own = shared.positions[i];
      uint32_t next = kNone, least_later = ~0u, is_first = 1, seen = 0;
      JAXEXT_NO_UNROLL
      for (uint32_t j = shared.firsts[entry >> 16]; j != kNone; j = shared.nexts[j]) {
        const uint32_t other = shared.positions[j];
        if (other > own && other < least_later) next = j, least_later = other;
        is_first &= other >= own;
        if (++seen == kRun) break;
      }
      if (seen == kRun) SharedMax(&shared.is_heavy, 1u);
      link = Pair(is_first, next);
    });
    if (shared.is_heavy) return;
    for_terms([&](int i, uint32_t entry, uint32_t link) {
      shared.nexts[i] = link;
      if (link >> 16) shared.firsts[entry >> 16] = i;
    });
  }
};

// Gives the buckets that it has left with their operand alone. Later launches run only if there is
// one.
inline Ranges SumLightBuckets(const ScatterArgs& args, int bits, Workspace& workspace,
                              Stream& stream) {
  const Shape& shape = args.shape;
  const int count = CeilDiv(shape.n, 1 << bits), tiles = CeilDiv(shape.m, kBucketSize);
  Buckets buckets{{args.indices, shape.n, shape.m}, bits, count, tiles, {}, {}, {}, {}};
  buckets.has_heavy = workspace.Take<uint32_t>(1);
  buckets.is_heavy = workspace.Take<uint32_t>(shape.batch * count);
  Workspace spare = workspace;  // The sort may have these again.
  buckets.entries = spare.Take<uint32_t>(shape.batch * shape.m);
  buckets.pieces = spare.Take<uint32_t>(shape.batch * tiles * count);
  stream.Launch(GroupTile{buckets}, shape.batch * tiles);
  auto sum = [&](auto combiner) {
    WithPackets(combiner, args, WidestPacket(args), [&](auto packets) {
      const StoredTerms<decltype(packets)> source(args);
      stream.Launch(SumBucket<decltype(packets)>{buckets, packets, source}, shape.batch * count);
    });
  };
  ComponentBytes(args.dtype) == 4 ? sum(Sum<float>{}) : sum(Sum<double>{});
  stream.OnlyIf(buckets.has_heavy);
  return {buckets.is_heavy, bits, count};
}

}  // namespace jaxext::cuda
