// Calls of the CPU kernels, with their arrays.
#pragma once

#include <string>

#include "csrc/cpu/base/job.h"

namespace jaxext::scaling {

struct Call {
  // Makes the job for a pool, and lowers `threads` to those that it uses. A small call is done at
  // once.
  std::function<cpu::Job(int64_t& threads)> start;
  int64_t terms = 0;  // The values that are moved, added or multiplied.
  int64_t bytes = 0;  // The least that it reads and writes of its arrays.
  std::vector<std::shared_ptr<void>> arrays;
};

struct Workload {
  std::string name;
  std::function<void(Call&)> fill;
  bool is_for_a_path = false;  // It is there to show what some path gains, and not how calls scale.
};

std::vector<Workload> Workloads();

}  // namespace jaxext::scaling
