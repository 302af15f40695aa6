// A stable counting sort of the bins: in one pass if they are few, and else a digit at a time.
// A pass counts the digits of each tile, scans the counts, and places each tile. With few tiles the
// placing blocks do the scan, and with one tile the counting too.
#include "csrc/cuda/block_scan.h"
#include "csrc/cuda/each.h"
#include "csrc/cuda/scatter/order.h"

namespace jaxext::cuda {
namespace {

using Quad = Vector<uint32_t, 4>;  // The counts of four digits.
using Keys = Vector<uint32_t, kMostSortRounds>;

// Each warp of a tile has a stretch of it, from which its lanes take a key in each round.
struct Pass {
  IndexView keys;                      // The indices, or the bins that the last pass wrote.
  const uint32_t* in_positions;        // Null in the first pass.
  uint32_t *out_bins, *out_positions;  // The bins are not written if this is null.
  uint32_t* offsets;                   // Written if not null.
  // (batch, tiles, quads): each tile's counts, or once scanned, the sums up to and including it.
  Quad* counts;
  bool scanned;
  int tiles, rounds, shift, digits, quads;
  uint32_t digit_mask;

  JAXEXT_HD int Digit(uint32_t key) const { return key >> shift & digit_mask; }

  JAXEXT_HD int64_t FirstOf(int64_t tile, int thread) const {
    return (tile * kSortThreads + thread / kWarp * kWarp) * rounds + thread % kWarp;
  }
  // In how many rounds the thread has a key.
  JAXEXT_HD int CountOf(int64_t tile, int thread) const {
    return Min<int64_t>((keys.m - FirstOf(tile, thread) + kWarp - 1) >> 5, rounds);
  }
  JAXEXT_HD void LoadKeys(int64_t batch, int64_t tile, int thread, Keys& into) const {
    keys.Keys(batch, FirstOf(tile, thread), kWarp, CountOf(tile, thread), into.at);
  }

  template <class Visit>
  JAXEXT_HD void ForKeys(int64_t tile, int thread, Visit visit) const {
    const int count = CountOf(tile, thread);
    JAXEXT_UNROLL
    for (int k = 0; k < kMostSortRounds; ++k) {
      if (k >= count) break;
      visit(k);
    }
  }

  JAXEXT_HD int64_t CountsAt(int64_t batch, int64_t tile, int quad) const {
    return (batch * tiles + tile) * quads + quad;
  }
};

JAXEXT_HD void AddQuad(Quad& sum, const Quad& term) {
  JAXEXT_UNROLL
  for (int i = 0; i < 4; ++i) sum.at[i] += term.at[i];
}

struct CountTile {
  static constexpr int kThreads = kSortThreads;
  struct Shared {
    alignas(Quad) uint32_t counts[kMostDigits];
  };

  Pass pass;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    int64_t batch = block.index;
    const int64_t tile = Peel(batch, pass.tiles);
    block.Phase([&](int thread) {
      for (int d = thread; d < 4 * pass.quads; d += kThreads) shared.counts[d] = 0;
    });
    block.Phase([&](int thread) {
      Keys keys;
      pass.LoadKeys(batch, tile, thread, keys);
      auto count = [&](uint32_t key, uint32_t times) {
        SharedAdd(shared.counts + pass.Digit(key), times);
      };
      // Most of a window's keys are dropped, and their atomics would take turns.
      const uint32_t n = pass.keys.n;
      uint32_t dropped = 0;
      pass.ForKeys(tile, thread,
                   [&](int k) { keys.at[k] == n ? void(++dropped) : count(keys.at[k], 1); });
      if (dropped) count(n, dropped);
    });
    block.Phase([&](int thread) {
      for (int q = thread; q < pass.quads; q += kThreads) {
        Store(pass.counts + pass.CountsAt(batch, tile, q),
              reinterpret_cast<const Quad*>(shared.counts)[q]);
      }
    });
  }
};

// A block takes a sector's worth of digits, and its threads take stretches of the tiles.
struct ScanCounts {
  static constexpr int kThreads = 256, kQuads = 2, kStretches = kThreads / kQuads, kFan = 8;
  struct Shared {
    Quad of_stretches[kThreads], of_fans[kThreads / kFan];
  };

  Pass pass;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    int64_t batch = block.index;
    const int first_quad = Peel(batch, CeilDiv(pass.quads, kQuads)) * kQuads;
    const int length = CeilDiv(pass.tiles, kStretches);
    auto for_counts = [&](int thread, auto use) {
      const int quad = first_quad + thread % kQuads, begin = thread / kQuads * length;
      auto at = [&](int i) { return pass.CountsAt(batch, begin + i, quad); };
      InBatches<8>(
          quad < pass.quads ? Min(length, pass.tiles - begin) : 0,
          [&](int i, bool wanted) { return LoadIf(wanted, pass.counts, at(i)); },
          [&](int i, const Quad& counts) { use(pass.counts + at(i), counts); });
    };
    // Adds those from `begin` on that are for the same quad as `end`.
    auto add_earlier = [](Quad& sum, const Quad* sums, int begin, int end) {
      for (int i = begin + end % kQuads; i < end; i += kQuads) AddQuad(sum, sums[i]);
    };
    constexpr int kInFan = kFan * kQuads;
    block.Phase([&](int thread) {
      Quad sum{};
      for_counts(thread, [&](Quad*, const Quad& counts) { AddQuad(sum, counts); });
      shared.of_stretches[thread] = sum;
    });
    block.Phase([&](int thread) {
      if (thread >= kThreads / kFan) return;
      const int begin = thread / kQuads * kInFan;
      Quad sum{};
      add_earlier(sum, shared.of_stretches, begin, begin + kInFan + thread % kQuads);
      shared.of_fans[thread] = sum;
    });
    block.Phase([&](int thread) {
      Quad sum{};
      add_earlier(sum, shared.of_fans, 0, thread / kInFan * kQuads + thread % kQuads);
      add_earlier(sum, shared.of_stretches, thread / kInFan * kInFan, thread);
      for_counts(thread, [&](Quad* cell, const Quad& counts) {
        AddQuad(sum, counts);
        Store(cell, sum);
      });
    });
  }
};

// Sorts a tile in shared memory, so that each digit's keys go out as one stretch.
struct PlaceTile {
  static constexpr int kThreads = kSortThreads, kWarps = kThreads / kWarp;
  struct Shared {
    union {
      struct {
        uint16_t of_warps[kWarps][kMostDigits];  // Each digit's count, and then its first place.
        uint32_t total[kMostDigits];             // In all tiles.
      } counts;
      struct {
        uint32_t keys[kThreads * kMostSortRounds], positions[kThreads * kMostSortRounds];
      } sorted;
    };
    uint32_t moved[kMostDigits];  // Its count in earlier tiles, and then from a place to a slot.
    BlockScan<uint64_t, kThreads> scan;
  };

  Pass pass;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    int64_t batch = block.index;
    const int64_t tile = Peel(batch, pass.tiles), m = pass.keys.m;
    Private<Keys> keys, places;
    block.Phase([&](int thread) {
      pass.LoadKeys(batch, tile, thread, keys[thread]);
      for (int d = thread; d < 4 * pass.quads; d += kThreads) {
        shared.counts.total[d] = shared.moved[d] = 0;
        JAXEXT_UNROLL
        for (int w = 0; w < kWarps; ++w) shared.counts.of_warps[w][d] = 0;
      }
    });
    block.Warps([&](Warp warp) {
      if (pass.tiles > 1) {
        warp.Lanes(
            [&](int lane) { AddOtherTiles(shared, batch, tile, warp.index * kWarp + lane); });
      }
      RankInWarp(warp, shared.counts.of_warps[warp.index], tile, keys, places);
    });
    FindStarts(block, shared, batch, tile);
    block.Phase([&](int thread) {
      pass.ForKeys(tile, thread, [&](int k) {
        places[thread].at[k] +=
            shared.counts.of_warps[thread / kWarp][pass.Digit(keys[thread].at[k])];
      });
    });
    block.Phase([&](int thread) {
      const int64_t first = pass.FirstOf(tile, thread);
      const int count = pass.in_positions ? pass.CountOf(tile, thread) : 0;
      Keys positions;
      JAXEXT_UNROLL
      for (int k = 0; k < kMostSortRounds; ++k) {
        const uint32_t own = first + k * kWarp;
        positions.at[k] = LoadIf(k < count, pass.in_positions, batch * m + first + k * kWarp, own);
      }
      pass.ForKeys(tile, thread, [&](int k) {
        shared.sorted.keys[places[thread].at[k]] = keys[thread].at[k];
        shared.sorted.positions[places[thread].at[k]] = positions.at[k];
      });
    });
    block.Phase([&](int thread) {
      const int size = Min<int64_t>(kThreads * pass.rounds, m - pass.FirstOf(tile, 0));
      for (int i = thread; i < size; i += kThreads) {
        const uint32_t key = shared.sorted.keys[i], slot = shared.moved[pass.Digit(key)] + i;
        if (pass.out_bins) Store(pass.out_bins + batch * m + slot, key);
        Store(pass.out_positions + batch * m + slot, shared.sorted.positions[i]);
      }
    });
  }

  // If the counts are not scanned, several threads share each quad's tiles.
  JAXEXT_HD void AddOtherTiles(Shared& shared, int64_t batch, int tile, int thread) const {
    const int sharers = pass.scanned ? 1 : Max(kThreads / pass.quads, 1);
    for (int item = thread; item < sharers * pass.quads; item += kThreads) {
      const int first = item / pass.quads, quad = item - first * pass.quads;
      auto load = [&](int of, bool wanted) {
        return LoadIf(wanted, pass.counts, pass.CountsAt(batch, of, quad));
      };
      Quad earlier = load(tile - 1, pass.scanned && tile),
           total = load(pass.tiles - 1, pass.scanned);
      InBatches<10>(
          pass.scanned ? 0 : (pass.tiles - first + sharers - 1) / sharers,
          [&](int i, bool wanted) { return load(first + i * sharers, wanted); },
          [&](int i, const Quad& counts) {
            AddQuad(total, counts);
            if (first + i * sharers < tile) earlier = total;
          });
      JAXEXT_UNROLL
      for (int i = 0; i < 4; ++i) {
        SharedAdd(&shared.moved[4 * quad + i], earlier.at[i]);
        SharedAdd(&shared.counts.total[4 * quad + i], total.at[i]);
      }
    }
  }

  // Counts the warp's digits, and gives each key the number of its equals that come before it.
  JAXEXT_HD void RankInWarp(Warp warp, uint16_t* counts, int64_t tile, Private<Keys>& keys,
                            Private<Keys>& ranks) const {
    const int first = warp.index * kWarp;
    JAXEXT_UNROLL
    for (int k = 0; k < kMostSortRounds; ++k) {
      if (k >= pass.CountOf(tile, first)) break;
      // Lanes past the end have key 0. They come last, and so change no rank.
      PerLane<uint32_t> digits;
      warp.Lanes([&](int lane) { digits[lane] = pass.Digit(keys[first + lane].at[k]); });
      const PerLane<uint32_t> peers = warp.Match(digits);
      warp.Lanes([&](int lane) {
        ranks[first + lane].at[k] = counts[digits[lane]] + CountBits(peers[lane] & ~(~0u << lane));
      });
      const uint32_t present =
          warp.Ballot([&](int lane) { return k < pass.CountOf(tile, first + lane); });
      warp.Sync();
      warp.Lanes([&](int lane) {
        const bool is_last_of_peers = (peers[lane] & present) >> lane == 1;
        if (is_last_of_peers) counts[digits[lane]] = ranks[first + lane].at[k] + 1;
      });
      warp.Sync();
    }
  }

  // One scan finds each digit's first place in the tile, in the low word, and its first slot.
  template <class Block>
  JAXEXT_HD void FindStarts(Block block, Shared& shared, int64_t batch, int64_t tile) const {
    const int each = CeilDiv(pass.digits, kThreads);
    auto end = [&](int thread) { return Min((thread + 1) * each, pass.digits); };
    auto& counts = shared.counts;
    shared.scan.Run(
        block,
        [&](int thread) {
          uint32_t here = 0, total = 0;
          JAXEXT_NO_UNROLL
          for (int d = thread * each; d < end(thread); ++d) {
            JAXEXT_UNROLL
            for (int w = 0; w < kWarps; ++w) here += counts.of_warps[w][d];
            total += counts.total[d];
          }
          return uint64_t{total} << 32 | here;
        },
        [&](int thread, uint64_t earlier) {
          uint32_t place = earlier, slot = earlier >> 32;
          JAXEXT_NO_UNROLL
          for (int d = thread * each; d < end(thread); ++d) {
            if (pass.tiles == 1) slot = place;
            if (pass.offsets && tile == 0) Store(pass.offsets + batch * pass.digits + d, slot);
            shared.moved[d] += slot - place;
            slot += counts.total[d];
            JAXEXT_UNROLL
            for (int w = 0; w < kWarps; ++w) {
              const uint32_t count = counts.of_warps[w][d];
              counts.of_warps[w][d] = place;
              place += count;
            }
          }
        });
  }
};

}  // namespace

Order CountingSort(const Shape& shape, const Indices& indices, Workspace& workspace,
                   Stream& stream) {
  const auto [passes, bits, most_digits, rounds] = ChooseDigits(shape);
  const int64_t slots = shape.batch * shape.m;
  Pass pass{};
  pass.keys = {indices, shape.n, shape.m};
  pass.rounds = rounds;
  pass.tiles = CeilDiv(shape.m, rounds * kSortThreads);
  pass.digit_mask = (1u << bits) - 1;
  const int64_t blocks = shape.batch * pass.tiles;
  if (pass.tiles > 1) pass.counts = workspace.Take<Quad>(blocks * CeilDiv(most_digits, 4));
  if (passes == 1 && HasFewBins(shape)) {
    pass.offsets = workspace.Take<uint32_t>(shape.batch * (shape.n + 1));
  }
  uint32_t *bins[2] = {}, *positions[2] = {};
  for (int i = 0; i < Min(passes, 2); ++i) {
    if (!pass.offsets) bins[i] = workspace.Take<uint32_t>(slots);
    positions[i] = workspace.Take<uint32_t>(slots);
  }
  for (int i = 0; i < passes; ++i) {
    if (i) pass.keys.indices = {pass.out_bins, DType::kUint32};
    pass.in_positions = pass.out_positions;
    pass.out_bins = bins[i % 2];
    pass.out_positions = positions[i % 2];
    pass.shift = i * bits;
    pass.digits = Min<int64_t>(shape.n >> pass.shift, pass.digit_mask) + 1;
    pass.quads = CeilDiv(pass.digits, 4);
    pass.scanned = ScansCountsApart(pass.tiles, pass.digits);
    if (pass.tiles > 1) stream.Launch(CountTile{pass}, blocks);
    if (pass.scanned) {
      stream.Launch(ScanCounts{pass}, shape.batch * CeilDiv(pass.quads, ScanCounts::kQuads));
    }
    stream.Launch(PlaceTile{pass}, blocks);
  }
  return {shape.n, shape.m, pass.out_positions, pass.out_bins, pass.offsets};
}

}  // namespace jaxext::cuda
