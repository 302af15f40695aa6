#include "tools/cpu_scaling/paths.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "csrc/cpu/policy/paths.h"
#include "tools/cpu_scaling/simulate.h"

namespace jaxext::scaling {
namespace {

std::set<std::string> taken;
const char* forbidden = "";

bool Watch(const char* path, bool pays) {
  static std::mutex mutex;
  if (const std::lock_guard lock(mutex); pays) taken.insert(path);
  return pays;
}

bool Forbid(const char* path, bool pays) { return pays && std::string_view(path) != forbidden; }

// One and two threads are real, and more are simulated.
double SecondsOf(const Call& call, int64_t pool) {
  if (pool > 2) return Simulate(call, pool, 2).with_memory;
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double> spent{};
  int calls = 0;
  for (; spent.count() < 1e-3; ++calls, spent = std::chrono::steady_clock::now() - start) {
    int64_t threads = pool;
    cpu::Job job = call.start(threads);
    if (threads == 1) {
      cpu::RunHere(job);
      continue;
    }
    std::future<void> helper;
    cpu::Start(std::move(job),
               {2, [&](auto work) { helper = std::async(std::launch::async, work); }},
               [](Status) {});
  }
  return spent.count() / calls;
}

// The median of so many pairs.
double GainOf(const std::string& path, const Call& call, int64_t pool, int pairs) {
  std::vector<double> ratios;
  for (cpu::choose_path = Forbid; pairs > 0; --pairs) {
    forbidden = path.c_str();
    const double without = SecondsOf(call, pool);
    forbidden = "";
    ratios.push_back(without / SecondsOf(call, pool));
  }
  std::sort(ratios.begin(), ratios.end());
  return ratios[ratios.size() / 2];
}

}  // namespace

void TimePaths(const std::vector<Workload>& workloads) {
  std::map<std::string, std::pair<double, std::string>> best;
  for (const Workload& workload : workloads) {
    Call call;
    workload.fill(call);
    for (int64_t pool : {1, 2, 16}) {
      taken.clear(), cpu::choose_path = Watch;
      SecondsOf(call, pool);
      for (const std::string& path : taken) {
        auto& [gain, where] = best[path];
        // The best of many is often luck, so it is timed again. Beyond 2, there is no doubt left.
        if (gain > 2 || GainOf(path, call, pool, 1) <= gain) continue;
        if (const double again = GainOf(path, call, pool, 9); again > gain)
          gain = again, where = workload.name + ", threads " + std::to_string(pool);
      }
    }
  }
  for (const char* path : cpu::kPaths)
    printf("%-16s %6.2f  %s\n", path, best[path].first, best[path].second.c_str());
}

}  // namespace jaxext::scaling
