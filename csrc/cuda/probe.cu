#include <mutex>
#include <set>

#include "csrc/cuda/each.h"
#include "csrc/cuda/probe.h"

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

#ifdef JAXEXT_HOST_LAUNCHER
Status LoadKernels() { return {}; }
#else
// CUDA loads a kernel when it is first launched, or asked about.
Status LoadKernels() {
  static std::mutex mutex;
  static std::set<int> loaded_devices;
  int device = 0;
  if (cudaError_t error = cudaGetDevice(&device)) return Explain(error);
  if (const std::lock_guard lock(mutex); loaded_devices.count(device)) return {};
  // Without the lock, as loading may wait for work that another device has yet to join.
  for (const void* kernel : AllKernels()) {
    cudaFuncAttributes attributes;
    if (cudaError_t error = cudaFuncGetAttributes(&attributes, kernel)) return Explain(error);
  }
  const std::lock_guard lock(mutex);
  loaded_devices.insert(device);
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
