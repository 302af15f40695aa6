#include "csrc/ffi/cpu_handlers.h"

#include <variant>

#include "csrc/cpu/calls.h"
#include "csrc/cpu/scatter/slice_bins.h"
#include "csrc/ffi/binding.h"
#include "csrc/ffi/calls.h"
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
Outcome StartJob(ffi::ThreadPool& threads, Attributes attributes, int64_t cost,
                 const cpu::MakeJob& make_job) {
  ffi::Promise promise;
  ffi::Future future(promise);
  const int64_t devices = Max(AttributeReader{attributes}.GetOrZero<int32_t>("devices"), 1);
  const cpu::Pool pool{CeilDiv(threads.num_threads(), devices),
                       [&](std::function<void()> work) { threads.Schedule(std::move(work)); }};
  cpu::StartCall(cost, pool, make_job, [promise](Status status) mutable {
    status.ok() ? promise.SetAvailable() : promise.SetError(AsError(status));
  });
  return future;
}

template <class Args>
Outcome Call(ffi::ThreadPool& threads, Attributes attributes, const ffi::Error& decoded,
             const Args& args) {
  if (decoded.failure()) return decoded;
  if (const auto status = cpu::DoAtOnce(args)) return AsError(*status);
  return StartJob(threads, attributes, cpu::Cost(args),
                  [&](int64_t count) { return cpu::JobOf(args, count); });
}

Outcome Gather(ffi::ThreadPool threads, ffi::AnyBuffer operand, ffi::AnyBuffer indices,
               ffi::RemainingArgs /*ballast*/, ffi::Result<ffi::AnyBuffer> result,
               Attributes attributes) {
  GatherArgs args;
  return Call(threads, attributes, DecodeGather(operand, indices, *result, attributes, args), args);
}

Outcome Scatter(ffi::ThreadPool threads, ffi::AnyBuffer updates, ffi::AnyBuffer indices,
                ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                Attributes attributes) {
  ScatterArgs args;
  cuda::Plan unused;
  return Call(threads, attributes,
              DecodeScatter(updates, indices, rest, *result, attributes, args, unused), args);
}

template <class Args>
Outcome OnSlices(ffi::ThreadPool threads, ffi::AnyBuffer updates, ffi::AnyBuffer starts,
                 ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                 Attributes attributes) try {
  Args args;
  Slices slices;
  const ffi::Error error = DecodeSlices(updates, starts, rest, *result, attributes, args, slices);
  if (error.failure()) return error;
  if (!cpu::WakesPool(cpu::Cost(args))) {
    const cpu::SliceBins bins(slices, args);
    bins.Find(0, slices.count);
    return Call(threads, attributes, error, args);
  }
  const auto bins = std::make_shared<cpu::SliceBins>(slices, args);
  if (const Status status = Validate(args); !status.ok()) return AsError(status);
  return StartJob(threads, attributes, cpu::Cost(args),
                  [&](int64_t count) { return cpu::AfterBins(bins, args, count); });
} catch (const std::bad_alloc&) {
  return AsError(cpu::kNoMemory);
}

constexpr auto ScatterSlices = OnSlices<ScatterArgs>;
constexpr auto AddSums = OnSlices<cpu::AddSumsArgs>;

Outcome Merge(ffi::ThreadPool threads, ffi::AnyBuffer updates, ffi::AnyBuffer indices,
              ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result, Attributes attributes) {
  cpu::MergeArgs args;
  cuda::Plan unused;
  AttributeReader reader{attributes};
  args.bins = reader.Get<int64_t>("bins");
  if (reader.error.failure()) return reader.error;
  return Call(threads, attributes,
              DecodeScatter(updates, indices, rest, *result, attributes, args, unused), args);
}

Outcome Reduce(ffi::ThreadPool threads, ffi::AnyBuffer values, ffi::RemainingArgs /*ballast*/,
               ffi::Result<ffi::AnyBuffer> result, Attributes attributes) {
  ReduceArgs args;
  return Call(threads, attributes, DecodeReduce(values, *result, attributes, args), args);
}

Outcome SplineFilter(ffi::ThreadPool threads, ffi::AnyBuffer input, ffi::RemainingArgs /*ballast*/,
                     ffi::Result<ffi::AnyBuffer> result, Attributes attributes) {
  SplineFilterArgs args;
  return Call(threads, attributes, Decode(input, *result, attributes, args), args);
}

Outcome SparseMatmul(ffi::ThreadPool threads, ffi::AnyBuffer x, ffi::AnyBuffer cols,
                     ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                     Attributes attributes) {
  SparseMatmulArgs args;
  cuda::Plan unused;
  return Call(threads, attributes,
              DecodeSparseMatmul(x, cols, rest, *result, attributes, args, unused), args);
}

// The calls that take no plan.
template <class Args>
Outcome Plain(ffi::ThreadPool threads, ffi::AnyBuffer first, ffi::AnyBuffer second,
              ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result, Attributes attributes) {
  Args args;
  return Call(threads, attributes, Decode(first, second, rest, *result, attributes, args), args);
}

constexpr auto SampledDot = Plain<SampledDotArgs>;
constexpr auto BilinearForms = Plain<BilinearFormsArgs>;
constexpr auto ReadWindows = Plain<ReadWindowsArgs>;
constexpr auto AddWindows = Plain<AddWindowsArgs>;
constexpr auto WeightGradient = Plain<WeightGradientArgs>;

Outcome FirstPositions(ffi::ThreadPool threads, ffi::BufferR2<ffi::U32> bins,
                       ffi::RemainingArgs /*ballast*/, ffi::ResultBufferR2<ffi::U32> firsts,
                       Attributes attributes) {
  const auto shape = bins.dimensions();
  const cpu::FirstPositionsArgs args{bins.typed_data(), shape[0], shape[1], firsts->typed_data()};
  return Call(threads, attributes, CheckFirstPositions(bins, *firsts), args);
}

template <auto kHandler>
XLA_FFI_Error* Handle(XLA_FFI_CallFrame* frame) {
  static auto* const handler = BindingOf<ffi::ThreadPool>(kHandler).To(kHandler).release();
  return handler->Call(frame);
}

}  // namespace

std::vector<CustomCall> CustomCalls() {
#define ON_BOTH(Name, name, version) {#name, version, true, reinterpret_cast<void*>(Handle<Name>)},
#define ON_CPU(Name, name, version) {#name, version, false, reinterpret_cast<void*>(Handle<Name>)},
  return {JAXEXT_CALLS_OF_BOTH_BACK_ENDS(ON_BOTH) JAXEXT_CALLS_OF_CPU_ALONE(ON_CPU)};
}

}  // namespace jaxext
