#pragma once

#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

Job JobOf(const SparseMatmulArgs& args, int64_t threads);
Job JobOf(const SampledDotArgs& args, int64_t threads);
Job JobOf(const BilinearFormsArgs& args, int64_t threads);

}  // namespace jaxext::cpu
