// The functions of jaxext/cpu.h, which return when their work has ended.
#include <future>

#include "csrc/cpu/calls.h"

namespace jaxext::cpu {
namespace {

Status Await(int64_t cost, const Pool& pool, const MakeJob& make_job) {
  auto outcome = std::make_shared<std::promise<Status>>();
  std::future<Status> status = outcome->get_future();
  StartCall(cost, pool, make_job, [outcome](Status ended) { outcome->set_value(ended); });
  return status.get();
}

template <class Args>
Status Call(const Args& args, const Pool& pool) try {
  if (const auto status = DoAtOnce(args)) return *status;
  return Await(Cost(args), pool, [&](int64_t threads) { return JobOf(args, threads); });
} catch (const std::bad_alloc&) {
  return kNoMemory;
}

}  // namespace

Status Gather(const GatherArgs& args, const Pool& pool) { return Call(args, pool); }
Status Scatter(const ScatterArgs& args, const Pool& pool) { return Call(args, pool); }
Status Reduce(const ReduceArgs& args, const Pool& pool) { return Call(args, pool); }
Status SparseMatmul(const SparseMatmulArgs& args, const Pool& pool) { return Call(args, pool); }
Status SampledDot(const SampledDotArgs& args, const Pool& pool) { return Call(args, pool); }
Status BilinearForms(const BilinearFormsArgs& args, const Pool& pool) { return Call(args, pool); }
Status ReadWindows(const ReadWindowsArgs& args, const Pool& pool) { return Call(args, pool); }
Status AddWindows(const AddWindowsArgs& args, const Pool& pool) { return Call(args, pool); }
Status WeightGradient(const WeightGradientArgs& args, const Pool& pool) { return Call(args, pool); }
Status SplineFilter(const SplineFilterArgs& args, const Pool& pool) { return Call(args, pool); }

}  // namespace jaxext::cpu
