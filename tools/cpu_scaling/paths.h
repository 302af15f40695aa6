#pragma once

#include "tools/cpu_scaling/workloads.h"

namespace jaxext::scaling {

// Times each workload with and without each path that it takes, and prints each path's best gain.
void TimePaths(const std::vector<Workload>& workloads);

}  // namespace jaxext::scaling
