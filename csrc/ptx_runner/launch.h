#pragma once

#include "csrc/ptx_runner/counter.h"

namespace jaxext::ptx {

// Runs a kernel on the calling thread, its blocks and warps in shuffled order. Global memory is the
// host's. `arguments` points to each parameter. Throws a Fault that quotes the instruction.
// With a counter, it keeps to the order in which a card starts blocks, and looks for no races.
void Launch(const Kernel& kernel, uint32_t blocks, int threads, void** arguments,
            Counter* counter = nullptr);

}  // namespace jaxext::ptx
