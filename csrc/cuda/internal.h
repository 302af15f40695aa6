// What the library gives XLA and Python, beyond the public header.
#pragma once

#include "jaxext/cuda.h"

namespace jaxext::cuda {

// For each of `m` bins in each batch, the first position in that batch with the same bin. The
// workspace is that of a `set` with these indices.
Status LaunchFirstPositions(const uint32_t* bins, int64_t batch, int64_t m, uint32_t* firsts,
                            void* workspace, int64_t workspace_bytes, CUstream_st* stream);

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
