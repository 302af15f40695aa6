// Orders the indices, once for all of outer, and sums the stored updates.
#pragma once

#include <utility>

#include "csrc/cuda/scatter/buckets.h"
#include "csrc/cuda/scatter/sum_in_order.h"

namespace jaxext::cuda {

inline void ScatterByRuns(const ScatterArgs& given, const Plan& plan, const ScatterChoice& choice,
                          Workspace& workspace, Stream& stream) {
  ScatterArgs args = given;
  SortOptions options{choice.carries ? static_cast<const uint32_t*>(args.updates) : nullptr};
  if (choice.bucket_bits) {
    options.kept = SumLightBuckets(args, choice.bucket_bits, workspace, stream);
    args.operand = args.result;
  }
  Order order = MakeOrder(choice.order, args.shape, args.indices, plan, workspace, stream, options);
  if (choice.carries) args.updates = std::exchange(order.positions, nullptr);
  WithPacketsOf(args, [&](auto kind) {
    SumInOrder(kind, StoredTerms<decltype(kind)>(args), args, choice, order, workspace, stream);
  });
}

}  // namespace jaxext::cuda
