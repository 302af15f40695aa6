// Runs a job's tasks one after another, and works out how long ideal cores would take over them.
#pragma once

#include "tools/cpu_scaling/workloads.h"

namespace jaxext::scaling {

inline constexpr int64_t kPools[] = {1, 2, 4, 16, 64, 128};
inline constexpr double kStageSeconds = 5e-6, kBytesInASecond = 100e9;

struct Simulated {
  int64_t threads;  // Of the pool, that the call uses.
  double work;      // The CPU seconds of making the job and of all its tasks.
  double on_cores;  // Each stage's tasks in their order on the threads, and kStageSeconds for each.
  double with_memory;   // That, with no stage faster than its bytes at kBytesInASecond.
  int64_t extra_bytes;  // The most memory that it holds beside its arrays.
  int64_t items;        // The tally of csrc/cpu/base/job.h.
};

// Each task counts with the least of its times in so many runs.
Simulated Simulate(const Call& call, int64_t pool, int runs);

}  // namespace jaxext::scaling
