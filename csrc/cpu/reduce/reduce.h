#pragma once

#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

Job JobOf(const ReduceArgs& args, int64_t threads);

// That for a minimum or maximum, whose result is not empty.
Job ExtremesJob(const ReduceArgs& args, int64_t threads);

}  // namespace jaxext::cpu
