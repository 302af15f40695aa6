// Adds to a total, in place, what a scatter of the updates into zeros would give. Its cost follows
// the updates and not the bins, so a -0 in the total may stay where adding +0 would change it.
#pragma once

#include "csrc/core/validate.h"
#include "csrc/cpu/job.h"
#include "csrc/cpu/tuning.h"

namespace jaxext::cpu {

struct AddSumsArgs : ScatterArgs {};

inline Status Validate(const AddSumsArgs& args) {
  const bool is_sum = args.op == Op::kAdd && args.dtype >= DType::kFloat16;
  if (!is_sum || args.operand != args.result || args.shape.n > INT32_MAX)
    return Invalid("sums are added in place, to a floating-point total of under 2^31 bins");
  return jaxext::Validate(static_cast<const ScatterArgs&>(args));
}

// The bins are listed on one thread, so others help only with many bytes, however far apart.
inline int64_t Traffic(const AddSumsArgs& args) { return BytesMoved(args); }

Job AddSumsJob(const AddSumsArgs& args, int64_t threads);
bool DoWithoutJob(const AddSumsArgs& args);

}  // namespace jaxext::cpu
