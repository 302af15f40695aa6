#include "csrc/ffi/cpu_handlers.h"

#include <variant>

#include "csrc/cpu/add_sums.h"
#include "csrc/cpu/at_once.h"
#include "csrc/cpu/first_positions.h"
#include "csrc/cpu/job.h"
#include "csrc/cpu/merge.h"
#include "csrc/cpu/slice_bins.h"
#include "csrc/ffi/decode_products.h"
#include "csrc/ffi/decode_windows.h"

namespace jaxext {

// A call that is still going on has a future. One that has ended is spared the cost of making one.
using Outcome = std::variant<ffi::Error, ffi::Future>;

}  // namespace jaxext

template <xla::ffi::ExecutionStage kStage>
struct xla::ffi::ResultEncoding<kStage, jaxext::Outcome> {
  template <class Context>  // Its name depends on the version of XLA.
  static std::variant<XLA_FFI_Error*, XLA_FFI_Future*> Encode(const XLA_FFI_Api* api,
                                                              Context* context,
                                                              jaxext::Outcome outcome) {
    if (Error* error = std::get_if<Error>(&outcome)) {
      return ResultEncoding<kStage, Error>::Encode(api, context, std::move(*error));
    }
    return ResultEncoding<kStage, Future>::Encode(api, context,
                                                  std::get<Future>(std::move(outcome)));
  }
};

namespace jaxext {
namespace {

// The future is ready once the last task ends, so this thread never waits for the pool.
// `kept` lives until then.
template <class Args>
Outcome StartCall(cpu::Job (*make_job)(const Args&, int64_t), ffi::ThreadPool& threads,
                  Attributes attributes, const ffi::Error& decoded, const Args& args,
                  std::shared_ptr<void> kept = nullptr) {
  if (decoded.failure()) return decoded;
  if (const auto status = cpu::DoAtOnce(make_job, args)) return AsError(*status);
  ffi::Promise promise;
  ffi::Future future(promise);
  const int64_t devices = Max(AttributeReader{attributes}.GetOrZero<int32_t>("devices"), 1);
  const cpu::Pool pool{CeilDiv(threads.num_threads(), devices),
                       [&](std::function<void()> work) { threads.Schedule(std::move(work)); }};
  cpu::Start(make_job, args, pool, [promise, kept](Status status) mutable {
    status.ok() ? promise.SetAvailable() : promise.SetError(AsError(status));
  });
  return future;
}

Outcome Gather(ffi::ThreadPool threads, ffi::AnyBuffer operand, ffi::AnyBuffer indices,
               ffi::RemainingArgs /*ballast*/, ffi::Result<ffi::AnyBuffer> result,
               Attributes attributes) {
  GatherArgs args;
  return StartCall(cpu::GatherJob, threads, attributes,
                   DecodeGather(operand, indices, *result, attributes, args), args);
}

Outcome Scatter(ffi::ThreadPool threads, ffi::AnyBuffer updates, ffi::AnyBuffer indices,
                ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                Attributes attributes) {
  ScatterArgs args;
  cuda::Plan unused;
  return StartCall(cpu::ScatterJob, threads, attributes,
                   DecodeScatter(updates, indices, rest, *result, attributes, args, unused), args);
}

template <class Args, cpu::Job (*kMakeJob)(const Args&, int64_t)>
Outcome OnSlices(ffi::ThreadPool threads, ffi::AnyBuffer updates, ffi::AnyBuffer starts,
                 ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                 Attributes attributes) try {
  Args args;
  Slices slices;
  const ffi::Error error = DecodeSlices(updates, starts, rest, *result, attributes, args, slices);
  if (error.failure()) return error;
  cpu::JoinAdjacentBins(slices, args.shape);
  cpu::LocalScratch local;
  const auto lasting = cpu::IsDoneAtOnce(args) ? nullptr : std::make_shared<cpu::Scratch>();
  args.indices = cpu::BinsOfSlices(slices, args.indices, lasting ? *lasting : local);
  return StartCall(kMakeJob, threads, attributes, error, args, lasting);
} catch (const std::bad_alloc&) {
  return AsError(cpu::kNoMemory);
}

constexpr auto ScatterSlices = OnSlices<ScatterArgs, cpu::ScatterJob>;
constexpr auto AddSums = OnSlices<cpu::AddSumsArgs, cpu::AddSumsJob>;

Outcome Merge(ffi::ThreadPool threads, ffi::AnyBuffer updates, ffi::AnyBuffer indices,
              ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result, Attributes attributes) {
  cpu::MergeArgs args;
  cuda::Plan unused;
  AttributeReader reader{attributes};
  args.bins = reader.Get<int64_t>("bins");
  if (reader.error.failure()) return reader.error;
  return StartCall(cpu::MergeJob, threads, attributes,
                   DecodeScatter(updates, indices, rest, *result, attributes, args, unused), args);
}

Outcome Reduce(ffi::ThreadPool threads, ffi::AnyBuffer values, ffi::RemainingArgs /*ballast*/,
               ffi::Result<ffi::AnyBuffer> result, Attributes attributes) {
  ReduceArgs args;
  return StartCall(cpu::ReduceJob, threads, attributes,
                   DecodeReduce(values, *result, attributes, args), args);
}

Outcome SplineFilter(ffi::ThreadPool threads, ffi::AnyBuffer input, ffi::RemainingArgs /*ballast*/,
                     ffi::Result<ffi::AnyBuffer> result, Attributes attributes) {
  SplineFilterArgs args;
  return StartCall(cpu::SplineFilterJob, threads, attributes,
                   Decode(input, *result, attributes, args), args);
}

Outcome SparseMatmul(ffi::ThreadPool threads, ffi::AnyBuffer x, ffi::AnyBuffer cols,
                     ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                     Attributes attributes) {
  SparseMatmulArgs args;
  cuda::Plan unused;
  return StartCall(cpu::SparseMatmulJob, threads, attributes,
                   DecodeSparseMatmul(x, cols, rest, *result, attributes, args, unused), args);
}

// The calls that take no plan.
template <class Args, cpu::Job (*kMakeJob)(const Args&, int64_t)>
Outcome Plain(ffi::ThreadPool threads, ffi::AnyBuffer first, ffi::AnyBuffer second,
              ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result, Attributes attributes) {
  Args args;
  return StartCall(kMakeJob, threads, attributes,
                   Decode(first, second, rest, *result, attributes, args), args);
}

constexpr auto SampledDot = Plain<SampledDotArgs, cpu::SampledDotJob>;
constexpr auto BilinearForms = Plain<BilinearFormsArgs, cpu::BilinearFormsJob>;
constexpr auto ReadWindows = Plain<ReadWindowsArgs, cpu::ReadWindowsJob>;
constexpr auto AddWindows = Plain<AddWindowsArgs, cpu::AddWindowsJob>;
constexpr auto WeightGradient = Plain<WeightGradientArgs, cpu::WeightGradientJob>;

ffi::Error FirstPositions(ffi::BufferR2<ffi::U32> bins, ffi::RemainingArgs /*ballast*/,
                          ffi::ResultBufferR2<ffi::U32> firsts) try {
  if (ffi::Error error = CheckFirstPositions(bins, *firsts); error.failure()) return error;
  const auto shape = bins.dimensions();
  cpu::FirstPositions(bins.typed_data(), shape[0], shape[1], firsts->typed_data());
  return ffi::Error::Success();
} catch (const std::bad_alloc&) {
  return AsError(cpu::kNoMemory);
}

auto BindFirst() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<ffi::AnyBuffer>(); }

auto BindOneArray() {
  return BindFirst().RemainingArgs().Ret<ffi::AnyBuffer>().Attrs<Attributes>();
}

auto BindCall() {
  return BindFirst()
      .Arg<ffi::AnyBuffer>()
      .RemainingArgs()
      .Ret<ffi::AnyBuffer>()
      .Attrs<Attributes>();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuGather, Gather, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuScatter, Scatter, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuScatterSlices, ScatterSlices, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuAddSums, AddSums, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuMerge, Merge, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuReduce, Reduce, BindOneArray());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuSplineFilter, SplineFilter, BindOneArray());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuSparseMatmul, SparseMatmul, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuSampledDot, SampledDot, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuBilinearForms, BilinearForms, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuReadWindows, ReadWindows, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuAddWindows, AddWindows, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(JaxextCpuWeightGradient, WeightGradient, BindCall());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    JaxextCpuFirstPositions, FirstPositions,
    ffi::Ffi::Bind().Arg<ffi::BufferR2<ffi::U32>>().RemainingArgs().Ret<ffi::BufferR2<ffi::U32>>());

}  // namespace jaxext
