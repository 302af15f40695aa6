// Calls that are too small to wake other threads for.
#pragma once

#include <optional>

#include "csrc/core/subnormals.h"
#include "csrc/cpu/job.h"
#include "csrc/cpu/tuning.h"

namespace jaxext::cpu {

// Does a call of a few elements, which a job would take longer to set up. Returns false, and does
// nothing, for any other call.
bool DoWithoutJob(const GatherArgs& args);
bool DoWithoutJob(const ScatterArgs& args);
template <class Args>
bool DoWithoutJob(const Args&) {
  return false;
}

template <class Args>
bool IsDoneAtOnce(const Args& args) {
  return Traffic(args) < kSerialBytes;
}

// Refuses an invalid call, and does a small one here and now. Any other is left for Start.
template <class Args>
std::optional<Status> DoAtOnce(Job (*make_job)(const Args&, int64_t), const Args& args) try {
  if (Status status = Validate(args); !status.ok()) return status;
  if (!IsDoneAtOnce(args)) return std::nullopt;
  const KeepSubnormals mode;
  if (DoWithoutJob(args)) return Status{};
  RunHere(make_job(args, 1));
  return Status{};
} catch (const std::bad_alloc&) {
  return kNoMemory;
}

}  // namespace jaxext::cpu
