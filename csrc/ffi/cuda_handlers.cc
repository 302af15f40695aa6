// Built twice: for a GPU, and for tests in which XLA's CPU client calls it, with no stream.
#include <algorithm>

#include "csrc/core/window.h"
#include "csrc/cuda/family.h"
#include "csrc/cuda/internal.h"
#include "csrc/ffi/arrays_of_call.h"
#include "csrc/ffi/binding.h"
#include "csrc/ffi/calls.h"
#include "csrc/ffi/decode_products.h"
#include "csrc/ffi/decode_windows.h"

namespace jaxext {
namespace {

#ifdef JAXEXT_NO_DEVICE
struct NoStream {
  NoStream(ffi::ThreadPool) {}
  operator CUstream_st*() const { return nullptr; }
};
using StreamContext = ffi::ThreadPool;
using StreamArg = NoStream;
// These bytes make NaNs and huge indices, so a test sees what a kernel has left unwritten.
void Poison(void* data, size_t bytes) { std::fill_n(static_cast<char*>(data), bytes, '\xfe'); }
void NoteArrays(const XLA_FFI_CallFrame& frame) {
  arrays_of_call.clear();
  auto note = [](void* buffer) {
    const ffi::AnyBuffer array(static_cast<XLA_FFI_Buffer*>(buffer));
    arrays_of_call.push_back({array.untyped_data(), static_cast<int64_t>(array.size_bytes())});
  };
  std::for_each_n(frame.args.args, frame.args.size, note);
  std::for_each_n(frame.rets.rets, frame.rets.size, note);
}
#else
using StreamContext = ffi::PlatformStream<CUstream_st*>;
using StreamArg = CUstream_st*;
void Poison(void*, size_t) {}
void NoteArrays(const XLA_FFI_CallFrame&) {}
#endif

// Some versions of XLA refuse to put a call in a command buffer if it enqueues nothing.
ffi::Error Conclude(Status status, bool enqueued, CUstream_st* stream) {
  return AsError(status.ok() && !enqueued ? cuda::LaunchNothing(stream) : status);
}

ffi::Error Gather(StreamArg stream, ffi::AnyBuffer operand, ffi::AnyBuffer indices,
                  ffi::Result<ffi::AnyBuffer> result, Attributes attributes) {
  GatherArgs args;
  ffi::Error error = DecodeGather(operand, indices, *result, attributes, args);
  if (error.failure()) return error;
  Poison(args.result, result->size_bytes());
  return Conclude(cuda::LaunchGather(args, stream), result->element_count() > 0, stream);
}

ffi::Error Scatter(StreamArg stream, ffi::AnyBuffer updates, ffi::AnyBuffer indices,
                   ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                   ffi::ResultBufferR1<ffi::U8> workspace, Attributes attributes) {
  ScatterArgs args;
  cuda::Plan plan;
  ffi::Error error = DecodeScatter(updates, indices, rest, *result, attributes, args, plan);
  if (error.failure()) return error;
  if (args.operand != args.result) Poison(args.result, result->size_bytes());
  Poison(workspace->untyped_data(), workspace->size_bytes());
  const Status status = cuda::LaunchScatter(args, workspace->untyped_data(),
                                            workspace->element_count(), stream, plan);
  return Conclude(status, result->element_count() > 0 && args.shape.m > 0, stream);
}

ffi::Error Reduce(StreamArg stream, ffi::AnyBuffer values, ffi::Result<ffi::AnyBuffer> result,
                  ffi::ResultBufferR1<ffi::U8> workspace, Attributes attributes) {
  ReduceArgs args;
  ffi::Error error = DecodeReduce(values, *result, attributes, args);
  if (error.failure()) return error;
  Poison(args.result, result->size_bytes());
  Poison(workspace->untyped_data(), workspace->size_bytes());
  const Status status =
      cuda::LaunchReduce(args, workspace->untyped_data(), workspace->element_count(), stream);
  return Conclude(status, result->element_count() > 0, stream);
}

ffi::Error SparseMatmul(StreamArg stream, ffi::AnyBuffer x, ffi::AnyBuffer cols,
                        ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                        ffi::ResultBufferR1<ffi::U8> workspace, Attributes attributes) {
  SparseMatmulArgs args;
  cuda::Plan plan;
  ffi::Error error = DecodeSparseMatmul(x, cols, rest, *result, attributes, args, plan);
  if (error.failure()) return error;
  if (args.addend.y != args.result) Poison(args.result, result->size_bytes());
  Poison(workspace->untyped_data(), workspace->size_bytes());
  const Status status = cuda::LaunchSparseMatmul(args, workspace->untyped_data(),
                                                 workspace->element_count(), stream, plan);
  return Conclude(status, result->element_count() > 0, stream);
}

ffi::Error BilinearForms(StreamArg stream, ffi::AnyBuffer a, ffi::AnyBuffer b,
                         ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                         ffi::ResultBufferR1<ffi::U8> workspace, Attributes attributes) {
  BilinearFormsArgs args;
  ffi::Error error = Decode(a, b, rest, *result, attributes, args);
  if (error.failure()) return error;
  Poison(args.result, result->size_bytes());
  Poison(workspace->untyped_data(), workspace->size_bytes());
  const Status status = cuda::LaunchBilinearForms(args, workspace->untyped_data(),
                                                  workspace->element_count(), stream);
  return Conclude(status, result->element_count() > 0, stream);
}

// The calls that need no workspace.
template <class Args, Status (*kLaunch)(const Args&, CUstream_st*)>
ffi::Error Plain(StreamArg stream, ffi::AnyBuffer first, ffi::AnyBuffer second,
                 ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                 Attributes attributes) {
  Args args;
  ffi::Error error = Decode(first, second, rest, *result, attributes, args);
  if (error.failure()) return error;
  Poison(args.result, result->size_bytes());
  return Conclude(kLaunch(args, stream), result->element_count() > 0, stream);
}

constexpr auto SampledDot = Plain<SampledDotArgs, cuda::LaunchSampledDot>;
constexpr auto ReadWindows = Plain<ReadWindowsArgs, cuda::LaunchReadWindows>;
constexpr auto WeightGradient = Plain<WeightGradientArgs, cuda::LaunchWeightGradient>;

ffi::Error AddWindows(StreamArg stream, ffi::AnyBuffer values, ffi::AnyBuffer starts,
                      ffi::RemainingArgs rest, ffi::Result<ffi::AnyBuffer> result,
                      ffi::ResultBufferR1<ffi::U8> workspace, Attributes attributes) {
  AddWindowsArgs args;
  ffi::Error error = Decode(values, starts, rest, *result, attributes, args);
  if (error.failure()) return error;
  if (args.grid != args.result) Poison(args.result, result->size_bytes());
  Poison(workspace->untyped_data(), workspace->size_bytes());
  const Status status =
      cuda::LaunchAddWindows(args, workspace->untyped_data(), workspace->element_count(), stream);
  const bool has_terms = args.windows.points * Geometry(args.windows).block > 0;
  return Conclude(status, result->element_count() > 0 && has_terms, stream);
}

ffi::Error SplineFilter(StreamArg stream, ffi::AnyBuffer input, ffi::Result<ffi::AnyBuffer> result,
                        Attributes attributes) {
  SplineFilterArgs args;
  if (ffi::Error error = Decode(input, *result, attributes, args); error.failure()) return error;
  Poison(args.result, result->size_bytes());
  return Conclude(cuda::LaunchSplineFilter(args, stream), result->element_count() > 0, stream);
}

ffi::Error FirstPositions(StreamArg stream, ffi::BufferR2<ffi::U32> bins,
                          ffi::ResultBufferR2<ffi::U32> firsts,
                          ffi::ResultBufferR1<ffi::U8> workspace) {
  if (ffi::Error error = CheckFirstPositions(bins, *firsts); error.failure()) return error;
  const auto shape = bins.dimensions();
  Poison(workspace->untyped_data(), workspace->size_bytes());
  const Status status =
      cuda::LaunchFirstPositions(bins.typed_data(), shape[0], shape[1], firsts->typed_data(),
                                 workspace->untyped_data(), workspace->size_bytes(), stream);
  return Conclude(status, bins.element_count() > 0, stream);
}

// XLA runs this on each device before any part of the program, collectives too.
template <unsigned kCall>
ffi::Error Initialize(ffi::RemainingArgs, ffi::RemainingRets, ffi::Dictionary) {
  return AsError(cuda::LoadFamilies(kCall));
}

auto BindInitialize() {
  return ffi::Ffi::Bind<ffi::ExecutionStage::kInitialize>().RemainingArgs().RemainingRets().Attrs();
}

}  // namespace

#define JAXEXT_HANDLER(Name, name, version)                                             \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxext_initialize_##name, Initialize<cuda::k##Name>,    \
                                BindInitialize(), {ffi::Traits::kCmdBufferCompatible}); \
  extern "C" XLA_FFI_Error* jaxext_execute_##name(XLA_FFI_CallFrame* frame) {           \
    XLA_FFI_DEFINE_HANDLER(handler, Name, BindingOf<StreamContext>(Name),               \
                           {ffi::Traits::kCmdBufferCompatible});                        \
    NoteArrays(*frame);                                                                 \
    return handler(frame);                                                              \
  }

#pragma GCC visibility push(default)
JAXEXT_CALLS_OF_BOTH_BACK_ENDS(JAXEXT_HANDLER)
#pragma GCC visibility pop

}  // namespace jaxext
