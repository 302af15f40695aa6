// Keeps the counts of every launch, while tools/gpu-model asks for them.
#pragma once

#include "csrc/ptx_runner/launch.h"

namespace jaxext::ptx {

bool IsRecording();

// As Launch.
void LaunchAndRecord(std::string_view name, const Kernel& kernel, uint32_t blocks, int threads,
                     void** arguments);

// A copy or a fill by the CUDA runtime, which reads and writes `bytes` in all.
void RecordTransfer(std::string_view name, int64_t bytes);

}  // namespace jaxext::ptx
