#pragma once

#include <vector>

namespace jaxext {

struct CustomCall {
  const char* name;
  int newest_version;
  bool has_cuda;
  void* cpu_handler;
};

std::vector<CustomCall> CustomCalls();

}  // namespace jaxext
