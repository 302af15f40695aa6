// Few terms for many bins, where a counter for each bin would cost more than the terms do.
//
// If no run can fill, the bins are summed in place and share a few counters. Otherwise, and where
// rows must be converted or interleaved, the bins that are touched get new, consecutive numbers.
#include <optional>

#include "csrc/cpu/bin_table.h"
#include "csrc/cpu/scatter/result_runs.h"

namespace jaxext::cpu {
namespace {

// Numbers the bins in order of first appearance.
struct TouchedBins {
  uint32_t Number(uint32_t bin) {
    const uint32_t number = table.FirstPlace(bins.data(), bin, bins.size());
    if (number == bins.size()) bins.push_back(bin);
    return number;
  }

  BinTable table;
  std::vector<uint32_t> bins;
};

template <class Visit>
void ForBins(Task& task, int64_t batch, Visit visit) {
  task.ForTerms(batch, 0, task.shape().m, [&](Terms terms, int64_t) {
    for (int i = 0; i < terms.count; ++i) visit(terms.bins[i]);
  });
}

std::optional<OpenBins> SharingCounters(Task& task, const Lane& lane) {
  if (lane.loops->widen || lane.result.group > 1) return std::nullopt;
  if (!lane.loops->ordered || task.shape().m < kRun - 1)
    return OpenBins{task.part.bins, nullptr, 1, 0};
  const int64_t counters = SharedCounters(task.shape().m);
  const uint32_t mask = counters - 1;
  std::vector<uint8_t> counts(counters);
  bool fills = false;
  ForBins(task, lane.batch, [&](uint32_t bin) { fills |= ++counts[bin & mask] == kRun - 1; });
  if (fills) return std::nullopt;
  return OpenBins{task.part.bins, nullptr, counters, mask};
}

OpenBins Renumbered(Task& task, int64_t batch, TouchedBins& touched) {
  int64_t count = 0;
  task.ForTerms(batch, 0, task.shape().m, [&](Terms terms, int64_t) { count += terms.count; });
  touched.table.Reset(2 * count);
  touched.bins.clear();
  ForBins(task, batch, [&](uint32_t bin) { touched.Number(bin); });
  return {static_cast<int64_t>(touched.bins.size()), touched.bins.data()};
}

}  // namespace

void SumSparse(Task& task) {
  TouchedBins touched;
  std::optional<OpenBins> bins;
  task.ForLanes([&](const Lane& lane, bool new_batch) {
    if (new_batch) bins = SharingCounters(task, lane);
    if (!bins) bins = Renumbered(task, lane.batch, touched);
    Initialise(lane.result, lane.operand, task.part.bins);
    if (bins->count == 0) return;
    ResultRuns sums(task, lane, *bins);
    task.ForTerms(lane.batch, 0, task.shape().m, [&](Terms terms, int64_t first) {
      if (bins->picked) {
        for (int i = 0; i < terms.count; ++i) task.resolved.bins[i] = touched.Number(terms.bins[i]);
        terms.bins = task.resolved.bins;
      }
      task.call.source.AddTo(sums.runs, lane, terms, first, task.staging);
    });
    std::move(sums).Finish();
  });
}

}  // namespace jaxext::cpu
