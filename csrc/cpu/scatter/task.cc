#include "csrc/cpu/scatter/task.h"

#include <utility>

namespace jaxext::cpu {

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
  int held =
      0;  // Positions are collected from several pieces, so that their rows can be prefetched.
  auto flush = [&] {
    if (held) visit({{buffer.bins, buffer.rows, std::exchange(held, 0)}});
  };
  for (size_t i = 0; i < pieces.size(); ++i) {
    auto [begin, end, is_sorted] = pieces[i];
    if (!is_sorted) {
      flush(), scan(begin, end);
      continue;
    }
    const uint32_t* const bins = sorted.Bins(tile.batch);
    char* const loads = sorted.Loads(tile);
    const Partition::Piece& next = pieces[Min(i + 2, pieces.size() - 1)];
    const int64_t wanted = Min<int64_t>(next.end - next.begin, kTermsAtOnce / 4);
    PrefetchAll(bins + next.begin, wanted * 4);
    PrefetchAll(loads + next.begin * sorted.load_bytes, wanted * sorted.load_bytes);
    if (KeepsLast(call.args.op) && range.size == 1) begin = Max(begin, end - 1);
    for (int count; (count = Min<int64_t>(end - begin, kTermsAtOnce - held)); begin += count) {
      for (int k = 0; k < count; ++k) buffer.bins[held + k] = bins[begin + k] - range.first;
      if (sorted.carries) {
        visit({{buffer.bins, EveryRow(), count}, 0, loads + begin * sorted.load_bytes});
      } else {
        std::memcpy(buffer.rows + held, loads + begin * 4, count * 4);
        if ((held += count) == kTermsAtOnce) flush();
      }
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
