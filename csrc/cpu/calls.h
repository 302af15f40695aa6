// How a call of any family starts.
#pragma once

#include <optional>

#include "csrc/core/subnormals.h"
#include "csrc/cpu/scatter/scatter.h"
#include "csrc/cpu/totals/totals.h"

namespace jaxext::cpu {

// Some families can do a small call with no job, which would take longer to set up than to run.
template <class Args>
bool DoWithoutJob(const Args&) {
  return false;
}

// Refuses an invalid call, and does a small one here and now. Any other is left for StartCall.
template <class Args>
std::optional<Status> DoAtOnce(const Args& args) try {
  if (Status status = Validate(args); !status.ok()) return status;
  if (WakesPool(Cost(args))) return std::nullopt;
  const KeepSubnormals mode;
  if (!DoWithoutJob(args)) RunHere(JobOf(args, 1));
  return Status{};
} catch (const std::bad_alloc&) {
  return kNoMemory;
}

using MakeJob = std::function<Job(int64_t threads)>;

// Starts the job on as many of the pool's threads as its cost is worth.
inline void StartCall(int64_t cost, const Pool& pool, const MakeJob& make_job,
                      const std::function<void(Status)>& done) try {
  const int64_t threads = UsefulThreads(cost, pool.schedule ? Max<int64_t>(pool.threads, 1) : 1);
  Start(make_job(threads), {threads, std::ref(pool.schedule)}, done);
} catch (const std::bad_alloc&) {
  done(kNoMemory);
}

}  // namespace jaxext::cpu
