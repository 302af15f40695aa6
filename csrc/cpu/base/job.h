// A kernel call as stages of independent tasks, and how they run on a pool.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "csrc/core/portable.h"
#include "jaxext/cpu.h"

namespace jaxext::cpu {

inline constexpr Status kNoMemory{Status::kOutOfMemory,
                                  "out of memory for a kernel's scratch space"};

struct Stage {
  int64_t tasks;
  std::function<void(int64_t task)> work;
};

// A stage begins when the one before has ended. The stages own all the state that they need.
// Making a job throws std::bad_alloc, as its tasks may.
struct Job {
  std::vector<Stage> stages;
  std::function<Job()> then = nullptr;  // Makes the rest, if that depends on what the stages find.
};

Job operator+(Job first, Job second);

inline Job Tasks(int64_t tasks, std::function<void(int64_t)> work) {
  return {{{tasks, std::move(work)}}};
}

inline Job Then(std::function<Job()> make) { return {{}, std::move(make)}; }

inline Job Keeping(std::shared_ptr<void> state, Job job) {
  return std::move(job) + Tasks(0, [state](int64_t) {});
}

// The i-th of so many even pieces of [0, size) runs from EvenCut(i) to EvenCut(i + 1).
constexpr int64_t EvenCut(int64_t size, int64_t pieces, int64_t i) {
  return size / pieces * i + size % pieces * i / pieces;
}

// Shares work(begin, end) over [0, size) between at most so many tasks.
template <class Work>
Job Over(int64_t size, int64_t tasks, Work work) {
  tasks = Min(tasks, size);
  return Tasks(tasks,
               [=](int64_t i) { work(EvenCut(size, tasks, i), EvenCut(size, tasks, i + 1)); });
}

// Each family's folder defines its own. Scatter's has more arguments, and is declared there.
Job JobOf(const GatherArgs& args, int64_t threads);
Job JobOf(const ReduceArgs& args, int64_t threads);
Job JobOf(const SparseMatmulArgs& args, int64_t threads);
Job JobOf(const SampledDotArgs& args, int64_t threads);
Job JobOf(const BilinearFormsArgs& args, int64_t threads);
Job JobOf(const ReadWindowsArgs& args, int64_t threads);
Job JobOf(const AddWindowsArgs& args, int64_t threads);
Job JobOf(const WeightGradientArgs& args, int64_t threads);
Job JobOf(const SplineFilterArgs& args, int64_t threads);
bool DoWithoutJob(const GatherArgs& args);

// On this thread alone.
void RunHere(const Job& job);

// Works on a job beside the pool's threads and returns when no task is left to claim. Whichever
// thread ends the last task calls `done`. No thread ever waits for a task that has not started.
void Start(Job job, const Pool& pool, const std::function<void(Status)>& done);

// A test on one thread may point this at a count of work: indices read, and words moved or added.
inline int64_t* tally = nullptr;
inline void Tally(int64_t items) {
  if (tally) *tally += items;
}

}  // namespace jaxext::cpu
