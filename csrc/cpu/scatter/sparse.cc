// Few terms for many bins, where a counter for each bin would cost more than the terms do.
//
// If no run can fill, the bins are summed in place and share a few counters. Otherwise, and where
// rows must be converted or interleaved, the bins that are touched get new, consecutive numbers.
#include <optional>
#include <utility>

#include "csrc/cpu/first_positions.h"
#include "csrc/cpu/scatter/result_runs.h"

namespace jaxext::cpu {
namespace {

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

// Numbers the bins in order of first appearance. `numbers` gets each term's, and `touched` the
// bins.
OpenBins Renumbered(Task& task, int64_t batch, std::vector<uint32_t>& touched,
                    std::vector<uint32_t>& numbers) {
  touched.clear();
  ForBins(task, batch, [&](uint32_t bin) { touched.push_back(bin); });
  numbers.resize(touched.size());
  FirstPositions(touched.data(), 1, touched.size(), numbers.data());
  uint32_t count = 0;
  for (uint32_t term = 0; term < numbers.size(); ++term) {
    const uint32_t first = numbers[term];
    if (first == term) touched[count] = touched[term];
    numbers[term] = first == term ? count++ : numbers[first];
  }
  return {count, touched.data()};
}

}  // namespace

void SumSparse(Task& task) {
  std::vector<uint32_t> touched, numbers;
  std::optional<OpenBins> bins;
  task.ForLanes([&](const Lane& lane, bool new_batch) {
    if (new_batch) bins = SharingCounters(task, lane);
    if (!bins) bins = Renumbered(task, lane.batch, touched, numbers);
    Initialise(lane.result, lane.operand, task.part.bins);
    if (bins->count == 0) return;
    ResultRuns sums(task, lane, *bins);
    const uint32_t* next = numbers.data();
    task.ForTerms(lane.batch, 0, task.shape().m, [&](Terms terms, int64_t first) {
      if (bins->picked) terms.bins = std::exchange(next, next + terms.count);
      task.call.source.AddTo(sums.runs, lane, terms, first, task.staging);
    });
    std::move(sums).Finish();
  });
}

}  // namespace jaxext::cpu
