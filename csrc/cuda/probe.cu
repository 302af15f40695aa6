#include <map>
#include <mutex>

#include "csrc/cuda/each.h"
#include "csrc/cuda/internal.h"

namespace jaxext::cuda {
namespace {

struct Nothing {
  JAXEXT_HD void operator()(int64_t) const {}
};

}  // namespace

Status LaunchNothing(CUstream_st* native_stream) {
  Stream stream(native_stream);
  LaunchEach(stream, 1, Nothing{});
  return stream.status();
}

Status LoadKernels() { return LoadFamilies(kEveryCall); }

#ifdef JAXEXT_HOST_LAUNCHER
Status LoadFamilies(unsigned) { return {}; }
#else
// CUDA loads a kernel when it is first launched, or asked about.
Status LoadFamilies(unsigned calls) {
  static std::mutex mutex;
  static std::map<int, unsigned> loaded_on_device;
  int device = 0;
  if (cudaError_t error = cudaGetDevice(&device)) return Explain(error);
  if (const std::lock_guard lock(mutex); !(calls & ~loaded_on_device[device])) return {};
  // Without the lock, as loading may wait for work that another device has yet to join.
  for (const Listed& kernel : AllKernels()) {
    if (!(kernel.calls & calls)) continue;
    cudaFuncAttributes attributes;
    if (cudaError_t error = cudaFuncGetAttributes(&attributes, kernel.entry)) return Explain(error);
  }
  const std::lock_guard lock(mutex);
  loaded_on_device[device] |= calls;
  return {};
}

Status Explain(cudaError_t error) {
  const char* message = cudaGetErrorString(error);
  if (error == cudaErrorInsufficientDriver || error == cudaErrorCallRequiresNewerDriver) {
    message =
        CUDART_VERSION < 13000
            ? "jaxext needs NVIDIA's driver, 525 or later. Install or update it"
            : "this jaxext was built with CUDA 13, which needs NVIDIA's driver, 580 or later. "
              "Update that, or rebuild jaxext with CUDA_HOME set to a CUDA 12 toolkit";
  } else if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorUnsupportedPtxVersion) {
    message =
        "this jaxext has no code that the card can run. Reinstall it from source with "
        "JAXEXT_CUDA_ARCHS set to the card's compute capability, such as 90";
  }
  return {Status::kInternal, message};
}
#endif

}  // namespace jaxext::cuda

#ifndef JAXEXT_HOST_LAUNCHER
void JaxextCudaProbe(JaxextCudaReport* report) {
  using namespace jaxext::cuda;
  *report = {};
  report->runtime_version = CUDART_VERSION;
  cudaDriverGetVersion(&report->driver_version);
  cudaError_t error = cudaGetDeviceCount(&report->devices);
  if (error == cudaSuccess) {
    int major = 0, minor = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0);
    report->capability = 10 * major + minor;
    // Fails if the library holds no code for the card.
    cudaFuncAttributes attributes;
    error = cudaFuncGetAttributes(&attributes, KernelEntry<Each<Nothing>>);
  }
  if (error != cudaSuccess) report->error = cudaGetErrorName(error);
}
#endif
