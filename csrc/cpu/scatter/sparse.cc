// Few terms for many bins, where a counter for each bin would cost more than the terms do.
//
// If no run can fill, the bins are summed in place and share a few counters. Otherwise, and where
// rows must be converted or packed, the bins that are touched get new, consecutive numbers.
#include <utility>

#include "csrc/cpu/base/repeats.h"
#include "csrc/cpu/order/dense.h"
#include "csrc/cpu/scatter/task.h"

namespace jaxext::cpu {
namespace {

// Numbers the bins in order of first appearance, and keeps only those appearances in `bins`.
void Renumber(std::vector<uint32_t>& bins, std::vector<uint32_t>& numbers) {
  numbers.resize(bins.size());
  FirstPositions(bins.data(), bins.size(), numbers.data());
  uint32_t count = 0;
  for (uint32_t term = 0; term < numbers.size(); ++term) {
    const uint32_t first = numbers[term];
    if (first == term) bins[count] = bins[term];
    numbers[term] = first == term ? count++ : numbers[first];
  }
  bins.resize(count);
}

}  // namespace

void SumSparse(Task& task) {
  std::vector<uint32_t> touched, numbers;
  bool is_renumbered = false;
  ResultRuns runs;
  task.ForTiles([&](const Tile& tile, bool is_new_batch) {
    if (is_new_batch) {
      is_renumbered = tile.loops->widen || tile.result.group > 1 || !Takes("shared_counters", true);
      touched.clear();
      if (is_renumbered || tile.loops->ordered)
        task.ForTerms(tile, [&](Terms terms) {
          touched.insert(touched.end(), terms.bins, terms.bins + terms.count);
        });
      is_renumbered = is_renumbered || MayFillRun(touched.size(), 0, [&](auto visit) {
                        for (uint32_t bin : touched) visit(bin);
                      });
      if (is_renumbered) Renumber(touched, numbers);
    }
    Initialise(tile.result, tile.operand, task.range.size);
    if (is_renumbered && touched.empty()) return;
    const int64_t counters = is_renumbered ? touched.size() : SharedCounters(touched.size());
    task.Open(runs, tile, is_renumbered ? counters : task.range.size,
              is_renumbered ? touched.data() : nullptr);
    runs.Count(counters, is_renumbered);
    if (!is_renumbered) runs.count_mask = counters - 1;
    const uint32_t* next = numbers.data();
    task.ForTerms(tile, [&](FoundTerms terms) {
      if (is_renumbered) terms.bins = std::exchange(next, next + terms.count);
      task.Add(runs, tile, terms);
    });
    runs.StoreResult();
  });
}

}  // namespace jaxext::cpu
