// Forces or forbids the CPU kernels' paths by name, and counts how often each is taken.
#pragma once

#include <atomic>
#include <map>
#include <string_view>

#include "csrc/cpu/policy/paths.h"

namespace jaxext::test {

// A path that is not in here is taken where it pays. Change it only between calls.
inline std::map<std::string_view, bool> forced;

// It throws for a name that cpu::kPaths lacks.
inline std::atomic<int64_t>& TimesTaken(std::string_view path) {
  static auto counts = [] {
    std::map<std::string_view, std::atomic<int64_t>> all;
    for (const char* name : cpu::kPaths) all[name] = 0;
    return all;
  }();
  return counts.at(path);
}

inline bool ChooseForcedPath(const char* path, bool pays) {
  const auto found = forced.find(path);
  const bool takes = found == forced.end() ? pays : found->second;
  // A stronger order would hide races from the sanitizer.
  TimesTaken(path).fetch_add(takes, std::memory_order_relaxed);
  return takes;
}

// Whether `run` takes the path.
template <class Run>
bool Takes(std::string_view path, Run run) {
  const int64_t before = TimesTaken(path);
  run();
  return TimesTaken(path) > before;
}

}  // namespace jaxext::test
