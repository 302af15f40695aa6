// An index for each bin of each slice. No slice is empty or larger than the bins, which are fewer
// than 2^31.
#pragma once

#include "csrc/core/slices.h"
#include "csrc/cpu/policy/cost.h"
#include "csrc/cpu/scatter/scatter.h"

namespace jaxext::cpu {

class SliceBins {
 public:
  // The rule of `args.indices` applies to the starts on each axis: a slice that does not fit is
  // dropped whole, or shifted until it does. This then points `args` at the bins.
  SliceBins(const Slices& slices, ScatterArgs& args);

  // Writes those of the slices [begin, end).
  void Find(int64_t begin, int64_t end) const;

  int64_t count() const { return slices_.count; }

 private:
  Slices slices_;
  const Indices rule_;
  int64_t cells_ = 1;
  uint32_t *firsts_ = nullptr, *offsets_, *bins_;  // The first is null if the starts will do.
  LocalScratch memory_;
};

// The job of `args`, which `bins` has pointed at itself, after a stage that finds those.
template <class Args>
Job AfterBins(const std::shared_ptr<SliceBins>& bins, const Args& args, int64_t threads) {
  auto find = [=](int64_t begin, int64_t end) { bins->Find(begin, end); };
  const Job rest = Then([=] { return JobOf(args, threads); });
  return Keeping(
      bins,
      Over(bins->count(), EvenTasks(args.shape.batch * args.shape.m * 8, threads), find) + rest);
}

}  // namespace jaxext::cpu
