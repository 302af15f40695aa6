// Wide rows beyond the caches. The positions are sorted, and each bin is summed in registers.
#include <algorithm>

#include "csrc/cpu/scatter/task.h"

namespace jaxext::cpu {

void SumByBin(Task& task) {
  const int64_t bins = task.range.size;
  CountingSort sort;
  std::vector<uint32_t> positions;
  ResultRuns runs;
  task.ForTiles([&](const Tile& tile, bool is_new_batch) {
    auto for_terms = [&](auto visit) {
      task.ForTerms(tile, [&](const FoundTerms& terms) {
        for (int i = 0; i < terms.count; ++i) visit(terms.bins[i], terms.first + terms.rows[i]);
      });
    };
    if (is_new_batch) {
      sort.Reset(1, 1, bins);
      sort.Count(0, for_terms);
      positions.assign(int64_t{sort.Scan(0)} + SortedRows::kPadding, 0);
      sort.Place(0, for_terms,
                 [&](uint32_t slot, int64_t position) { positions[slot] = position; });
    }
    const uint32_t* const starts = sort.Starts(0);
    tile.loops->add_by_bin(
        {tile.operand, tile.updates, tile.result, bins, starts, positions.data()});

    // That loop leaves the bins that have more than a run of terms.
    task.Open(runs, tile, bins);
    runs.Count(bins, 1);
    for (int64_t bin = 0; bin < bins; ++bin) {
      if (starts[bin + 1] - starts[bin] < kRun) continue;
      for (int64_t slot = starts[bin]; slot < starts[bin + 1]; slot += kTermsAtOnce) {
        const int count = Min<int64_t>(kTermsAtOnce, starts[bin + 1] - slot);
        std::fill_n(task.buffer.bins, count, bin);
        runs.Add({task.buffer.bins, &positions[slot], count}, tile.updates.data,
                 tile.updates.stride);
      }
    }
    runs.StoreResult();
  });
}

}  // namespace jaxext::cpu
