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

struct SortTile {
  int64_t batch;
  int number, among;
  uint32_t first;
  int size;
};

// Each warp of a tile has a span of it, from which its lanes take a key in each round.
struct Pass {
  IndexView keys;                      // The indices, or the bins that the last pass wrote.
  const uint32_t* in_positions;        // In the first pass, null or the payload.
  uint32_t *out_bins, *out_positions;  // The bins are not written if this is null.
  uint32_t* offsets;                   // Written if not null.
  // (batch, tiles, quads): each tile's counts, or once scanned, the sums up to and including it.
  Quad* counts;
  bool scanned;
  int tiles, rounds, shift, digits, quads;
  uint32_t digit_mask;
  const uint32_t* sizes;
  Ranges kept;

  JAXEXT_HD int Digit(uint32_t key) const { return key >> shift & digit_mask; }

  JAXEXT_HD uint32_t SizeOf(int64_t batch) const {
    return LoadIf<uint32_t>(sizes, sizes, batch, keys.m);
  }
  // Those that have keys, and at least one.
  JAXEXT_HD int TilesFor(uint32_t size) const {
    return sizes ? (Max(size, 1u) - 1) / (kSortThreads * rounds) + 1 : tiles;
  }
  JAXEXT_HD SortTile TileOf(int64_t batch) const {
    const int number = Peel(batch, tiles);
    const uint32_t size = SizeOf(batch), first = number * kSortThreads * rounds;
    return {batch, number, TilesFor(size), first, Min<int>(size - first, kSortThreads * rounds)};
  }

  // Of the thread's keys, in its tile.
  JAXEXT_HD int FirstOf(int thread) const {
    return thread / kWarp * kWarp * rounds + thread % kWarp;
  }
  // In how many rounds the thread has a key.
  JAXEXT_HD int CountOf(const SortTile& tile, int thread) const {
    return Min((tile.size - FirstOf(thread) + kWarp - 1) >> 5, rounds);
  }
  JAXEXT_HD void LoadKeys(const SortTile& tile, int thread, Keys& into) const {
    keys.Keys(tile.batch, tile.first + FirstOf(thread), kWarp, CountOf(tile, thread), into.at);
    if (!kept.is_among) return;
    const uint32_t* is_among = kept.is_among + tile.batch * kept.count;
    JAXEXT_UNROLL
    for (uint32_t& key : into.at)
      key = LoadIf(key < keys.n, is_among, key >> kept.bits) ? key : keys.n;
  }

  template <class Visit>
  JAXEXT_HD void ForKeys(const SortTile& tile, int thread, Visit visit) const {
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
    const SortTile tile = pass.TileOf(block.index);
    if (tile.number >= tile.among) return;
    block.Phase([&](int thread) {
      for (int d = thread; d < 4 * pass.quads; d += kThreads) shared.counts[d] = 0;
    });
    block.Phase([&](int thread) {
      Keys keys;
      pass.LoadKeys(tile, thread, keys);
      auto count = [&](uint32_t key, uint32_t times) {
        SharedAdd(shared.counts + pass.Digit(key), times);
      };
      // Most keys may be dropped, and their atomics would take turns.
      const uint32_t n = pass.keys.n;
      uint32_t dropped = 0;
      pass.ForKeys(tile, thread,
                   [&](int k) { keys.at[k] == n ? void(++dropped) : count(keys.at[k], 1); });
      if (dropped) count(n, dropped);
    });
    block.Phase([&](int thread) {
      for (int q = thread; q < pass.quads; q += kThreads) {
        Store(pass.counts + pass.CountsAt(tile.batch, tile.number, q),
              reinterpret_cast<const Quad*>(shared.counts)[q]);
      }
    });
  }
};

// A block takes a sector's worth of digits, and its threads take spans of the tiles.
struct ScanCounts {
  static constexpr int kThreads = 256, kQuads = 2, kSpans = kThreads / kQuads, kFan = 8;
  struct Shared {
    Quad of_spans[kThreads], of_fans[kThreads / kFan];
  };

  Pass pass;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    int64_t batch = block.index;
    const int first_quad = Peel(batch, CeilDiv(pass.quads, kQuads)) * kQuads;
    const int tiles = pass.TilesFor(pass.SizeOf(batch)), length = CeilDiv(tiles, kSpans);
    auto for_counts = [&](int thread, auto use) {
      const int quad = first_quad + thread % kQuads, begin = thread / kQuads * length;
      auto at = [&](int i) { return pass.CountsAt(batch, begin + i, quad); };
      InBatches<8>(
          quad < pass.quads ? Min(length, tiles - begin) : 0,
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
      shared.of_spans[thread] = sum;
    });
    block.Phase([&](int thread) {
      if (thread >= kThreads / kFan) return;
      const int begin = thread / kQuads * kInFan;
      Quad sum{};
      add_earlier(sum, shared.of_spans, begin, begin + kInFan + thread % kQuads);
      shared.of_fans[thread] = sum;
    });
    block.Phase([&](int thread) {
      Quad sum{};
      add_earlier(sum, shared.of_fans, 0, thread / kInFan * kQuads + thread % kQuads);
      add_earlier(sum, shared.of_spans, thread / kInFan * kInFan, thread);
      for_counts(thread, [&](Quad* word, const Quad& counts) {
        AddQuad(sum, counts);
        Store(word, sum);
      });
    });
  }
};

// Sorts a tile in shared memory, so that each digit's keys go out as one span.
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
    const SortTile tile = pass.TileOf(block.index);
    if (tile.number >= tile.among) return;
    const int64_t in_batch = tile.batch * pass.keys.m;
    Private<Keys> keys, places;
    block.Phase([&](int thread) {
      pass.LoadKeys(tile, thread, keys[thread]);
      for (int d = thread; d < 4 * pass.quads; d += kThreads) {
        shared.counts.total[d] = shared.moved[d] = 0;
        JAXEXT_UNROLL
        for (int w = 0; w < kWarps; ++w) shared.counts.of_warps[w][d] = 0;
      }
    });
    block.Warps([&](Warp warp) {
      if (pass.tiles > 1) {
        warp.Lanes([&](int lane) { AddOtherTiles(shared, tile, warp.index * kWarp + lane); });
      }
      RankInWarp(warp, shared.counts.of_warps[warp.index], tile, keys, places);
    });
    FindStarts(block, shared, tile);
    block.Phase([&](int thread) {
      pass.ForKeys(tile, thread, [&](int k) {
        places[thread].at[k] +=
            shared.counts.of_warps[thread / kWarp][pass.Digit(keys[thread].at[k])];
      });
    });
    block.Phase([&](int thread) {
      const uint32_t first = tile.first + pass.FirstOf(thread);
      const int count = pass.in_positions ? pass.CountOf(tile, thread) : 0;
      Keys positions;
      JAXEXT_UNROLL
      for (int k = 0; k < kMostSortRounds; ++k) {
        const uint32_t own = first + k * kWarp;
        positions.at[k] = LoadIf(k < count, pass.in_positions, in_batch + first + k * kWarp, own);
      }
      pass.ForKeys(tile, thread, [&](int k) {
        shared.sorted.keys[places[thread].at[k]] = keys[thread].at[k];
        shared.sorted.positions[places[thread].at[k]] = positions.at[k];
      });
    });
    block.Phase([&](int thread) {
      for (int i = thread; i < tile.size; i += kThreads) {
        const uint32_t key = shared.sorted.keys[i], slot = shared.moved[pass.Digit(key)] + i;
        if (pass.out_bins) Store(pass.out_bins + in_batch + slot, key);
        Store(pass.out_positions + in_batch + slot, shared.sorted.positions[i]);
      }
    });
  }

  // If the counts are not scanned, several threads share each quad's tiles.
  JAXEXT_HD void AddOtherTiles(Shared& shared, const SortTile& tile, int thread) const {
    const int sharers = pass.scanned ? 1 : Max(kThreads / pass.quads, 1);
    for (int item = thread; item < sharers * pass.quads; item += kThreads) {
      const int first = item / pass.quads, quad = item - first * pass.quads;
      auto load = [&](int of, bool wanted) {
        return LoadIf(wanted, pass.counts, pass.CountsAt(tile.batch, of, quad));
      };
      Quad earlier = load(tile.number - 1, pass.scanned && tile.number),
           total = load(tile.among - 1, pass.scanned);
      InBatches<10>(
          pass.scanned ? 0 : (tile.among - first + sharers - 1) / sharers,
          [&](int i, bool wanted) { return load(first + i * sharers, wanted); },
          [&](int i, const Quad& counts) {
            AddQuad(total, counts);
            if (first + i * sharers < tile.number) earlier = total;
          });
      JAXEXT_UNROLL
      for (int i = 0; i < 4; ++i) {
        SharedAdd(&shared.moved[4 * quad + i], earlier.at[i]);
        SharedAdd(&shared.counts.total[4 * quad + i], total.at[i]);
      }
    }
  }

  // Counts the warp's digits, and gives each key the number of its equals that come before it.
  JAXEXT_HD void RankInWarp(Warp warp, uint16_t* counts, const SortTile& tile, Private<Keys>& keys,
                            Private<Keys>& ranks) const {
    const int first = warp.index * kWarp;
    JAXEXT_UNROLL
    for (int k = 0; k < kMostSortRounds; ++k) {
      if (k >= pass.CountOf(tile, first)) break;
      // Lanes past the end come last, and so change no rank.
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
  JAXEXT_HD void FindStarts(Block block, Shared& shared, const SortTile& tile) const {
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
            if (pass.offsets && tile.number == 0)
              Store(pass.offsets + tile.batch * pass.digits + d, slot);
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

Order CountingSort(const Shape& shape, const Indices& indices, Workspace& workspace, Stream& stream,
                   const SortOptions& options) {
  const auto [passes, bits, most_digits, rounds] = ChooseDigits(shape);
  const int64_t slots = shape.batch * shape.m;
  Pass pass{};
  pass.keys = {indices, shape.n, shape.m};
  pass.rounds = rounds;
  pass.sizes = options.sizes;
  pass.tiles = CeilDiv(shape.m, rounds * kSortThreads);
  pass.digit_mask = (1u << bits) - 1;
  const int64_t blocks = shape.batch * pass.tiles;
  if (pass.tiles > 1) pass.counts = workspace.Take<Quad>(blocks * CeilDiv(most_digits, 4));
  if (passes == 1 && HasFewBins(shape)) {
    pass.offsets = workspace.Take<uint32_t>(shape.batch * (shape.n + 1));
  }
  uint32_t *bins[2] = {}, *positions[2] = {};
  if (options.may_overwrite) {
    bins[1] = static_cast<uint32_t*>(const_cast<void*>(indices.data));
    positions[1] = const_cast<uint32_t*>(options.payload);
  }
  for (int i = 0; i < Min(passes, 2 - options.may_overwrite); ++i) {
    if (!pass.offsets) bins[i] = workspace.Take<uint32_t>(slots);
    positions[i] = workspace.Take<uint32_t>(slots);
  }
  for (int i = 0; i < passes; ++i) {
    if (i) pass.keys.indices = {pass.out_bins, DType::kUint32};
    pass.in_positions = i ? pass.out_positions : options.payload;
    pass.kept = i ? Ranges{} : options.kept;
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
  return {shape.n, shape.m, pass.out_positions, pass.out_bins, pass.offsets, options.sizes};
}

}  // namespace jaxext::cuda
