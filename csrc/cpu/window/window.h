#pragma once

#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

Job JobOf(const ReadWindowsArgs& args, int64_t threads);
Job JobOf(const AddWindowsArgs& args, int64_t threads);
Job JobOf(const WeightGradientArgs& args, int64_t threads);
Job JobOf(const SplineFilterArgs& args, int64_t threads);

}  // namespace jaxext::cpu
