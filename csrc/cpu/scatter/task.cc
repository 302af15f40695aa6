#include "csrc/cpu/scatter/task.h"

#include <utility>

#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/base/simd.h"

namespace jaxext::cpu {
namespace {

void Unload(const char* __restrict slots, int count, int64_t load_bytes, uint32_t first_bin,
            uint32_t* __restrict bins, char* __restrict loads) {
  WithKnown<4, 8, 12, 16>(load_bytes, [=](auto bytes) {
    for (int64_t i = 0; i < count; ++i) {
      bins[i] = Simd<uint32_t, 1>::Load(slots + i * (4 + bytes)) - first_bin;
      CopyRow(loads + i * bytes, slots + i * (4 + bytes) + 4, bytes);
    }
  });
}

}  // namespace

void Task::Read(const Tile& tile, const std::function<void(const FoundTerms&)>& visit,
                int64_t share, int64_t shares) {
  const int64_t m = call.args.shape.m;
  auto scan = [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kTermsAtOnce) {
      const int count = Min<int64_t>(end - first, kTermsAtOnce);
      const Terms terms = call.source.Find(call.args, tile.batch * m + first, count, range, buffer);
      if (terms.count) visit({terms, first});
    }
  };
  if (!call.partition) return scan(EvenCut(m, shares, share), EvenCut(m, shares, share + 1));

  const Partition& sorted = *call.partition;
  const auto pieces = sorted.PiecesOf(tile.batch, range_number, share, shares);
  // Terms are collected from several pieces, as one may have few.
  const int64_t most = Min<int64_t>(kTermsAtOnce, 2 * RowsToStage(sorted.load_bytes));
  const int64_t step = 4 + sorted.load_bytes;
  char* const loads = sorted.carries ? carried_.Reserve(most * sorted.load_bytes)
                                     : reinterpret_cast<char*>(buffer.rows);
  int held = 0;
  auto flush = [&] {
    const Terms terms{buffer.bins, sorted.carries ? EveryRow() : buffer.rows, held};
    if (std::exchange(held, 0)) visit({terms, 0, sorted.carries ? loads : nullptr});
  };
  for (size_t i = 0; i < pieces.size(); ++i) {
    auto [begin, end, is_sorted] = pieces[i];
    if (!is_sorted) flush(), scan(std::exchange(begin, end), end);
    const Partition::Piece& next = pieces[Min(i + 1, pieces.size() - 1)];
    if (next.is_sorted)
      PrefetchAll(sorted.Slots(tile) + next.begin * step,
                  Min((next.end - next.begin) * step, kStreamAheadBytes));
    for (int count; (count = Min(end - begin, most - held)); begin += count) {
      Dispatch<&Unload>()(sorted.Slots(tile) + begin * step, count, sorted.load_bytes, range.first,
                          buffer.bins + held, loads + held * sorted.load_bytes);
      if ((held += count) == most) flush();
    }
  }
  flush();
}

void Task::Open(ResultRuns& runs, const Tile& tile, int64_t bins, const uint32_t* picked) const {
  const int64_t bytes = tile.result.PackedBytes(), n = call.args.shape.n;
  const bool is_shared = range.size < n || call.split.tile_sets > 1;
  runs.OpenResult(tile, bins, picked,
                  picked || (is_shared && SumsApart(bins * bytes, call.args.shape.m * bytes)));
  // The range's rows then lie apart, where the hardware would not foresee them.
  if (range.size < n && tile.updates.bytes >= kCacheLine)
    runs.ahead = PrefetchDistance(runs.row_bytes);
}

// The usual path: every bin has an open run and a counter, and the terms stream past once.
void SumEveryBin(Task& task) {
  ResultRuns runs;
  task.ForTiles([&](const Tile& tile, bool) {
    Initialise(tile.result, tile.operand, task.range.size);
    task.Open(runs, tile, task.range.size);
    runs.Count(task.range.size, 1);
    task.ForTerms(tile, [&](const FoundTerms& terms) { task.Add(runs, tile, terms); });
    runs.StoreResult();
  });
}

}  // namespace jaxext::cpu
