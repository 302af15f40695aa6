#pragma once

#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

Job JobOf(const GatherArgs& args, int64_t threads);
bool DoWithoutJob(const GatherArgs& args);

}  // namespace jaxext::cpu
