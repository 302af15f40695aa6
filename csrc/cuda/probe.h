#pragma once

#include "jaxext/types.h"

struct CUstream_st;

namespace jaxext::cuda {

// Enqueues a kernel that does nothing.
Status LaunchNothing(CUstream_st* stream);

}  // namespace jaxext::cuda

extern "C" {

// What `python -m jaxext doctor` shows. Versions are 1000 * major + 10 * minor.
struct JaxextCudaReport {
  int runtime_version, driver_version;
  int devices;
  int capability;     // Of device 0, as 10 * major + minor.
  const char* error;  // The name of the first CUDA error, or null.
};

JAXEXT_EXPORT void JaxextCudaProbe(JaxextCudaReport* report);
}
