// Sums that are added to a running total, at a cost that follows the updates and not the bins.
#pragma once

#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

// Adds to a total, in place, what a scatter of the updates into zeros would give. A -0 in the total
// may stay, where adding +0 would change it.
struct AddSumsArgs : ScatterArgs {};

inline Status Validate(const AddSumsArgs& args) {
  const bool is_sum = args.op == Op::kAdd && args.dtype >= DType::kFloat16;
  if (!is_sum || args.operand != args.result || args.shape.n > INT32_MAX)
    return Invalid("sums are added in place, to a floating-point total of under 2^31 bins");
  return jaxext::Validate(static_cast<const ScatterArgs&>(args));
}

// The bins are listed on one thread, so others help only with many bytes, however far apart.
inline int64_t Cost(const AddSumsArgs& args) {
  return args.shape.batch * args.shape.m < kPolicy.listed_terms ? BytesMoved(args)
                                                                : Cost(ScatterArgs{args});
}

Job JobOf(const AddSumsArgs& args, int64_t threads);
bool DoWithoutJob(const AddSumsArgs& args);

// Gives each bin's first update the sum of the bin's updates, and makes the others +0. It is a sum
// from zeros into `m` bins, except that the indices name one of `bins`.
struct MergeArgs : ScatterArgs {
  int64_t bins = 0;
};

inline Status Validate(const MergeArgs& args) {
  const bool fits = args.shape.n == args.shape.m && args.shape.m <= INT32_MAX && args.bins >= 0 &&
                    args.bins <= INT32_MAX && args.op == Op::kAdd && !args.operand;
  if (!fits) return Invalid("a merge sums from zeros, with under 2^31 bins and positions");
  return jaxext::Validate(static_cast<const ScatterArgs&>(args));
}

Job JobOf(const MergeArgs& args, int64_t threads);

// For each of `m` bins in each batch, the first position in that batch with the same bin.
struct FirstPositionsArgs {
  const uint32_t* bins;
  int64_t batch, m;
  uint32_t* firsts;
};

inline Status Validate(const FirstPositionsArgs&) { return {}; }
inline int64_t Cost(const FirstPositionsArgs& args) { return args.batch * args.m * kCacheLine; }
Job JobOf(const FirstPositionsArgs& args, int64_t threads);

}  // namespace jaxext::cpu
