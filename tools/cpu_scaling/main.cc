// tools/cpu-scaling runs this. docs/cpu.md has the method.
#include <fstream>
#include <regex>

#include "tools/cpu_scaling/paths.h"
#include "tools/cpu_scaling/simulate.h"

namespace jaxext::scaling {
namespace {

constexpr char kUsage[] =
    "usage: tools/cpu-scaling [--json FILE] [--filter REGEX] [--paths]\n"
    "Simulates each CPU call on 1 to 128 cores. With --paths, times each path against its "
    "absence.\n";

// Returns the rows as JSON.
std::string SimulateAll(const std::vector<Workload>& workloads) {
  std::string json;
  printf("%-60s %8s %6s  work/speed-up/that if memory were free, by threads\n", "workload", "ms",
         "limit");
  for (const Workload& workload : workloads) {
    if (workload.is_for_a_path) continue;
    Call call;
    workload.fill(call);
    const double alone = Simulate(call, 1, 7).work, limit = alone * kBytesInASecond / call.bytes;
    printf("%-60s %8.3f %6.1f", workload.name.c_str(), 1e3 * alone, limit);
    for (int64_t pool : kPools) {
      Simulated run{1, alone, alone, alone, 0, 0};
      if (pool > 1)
        run = Simulate(call, pool, 5), printf("  %ld: %3.1f/%4.1f/%4.1f", pool, run.work / alone,
                                              alone / run.with_memory, alone / run.on_cores);
      char row[512];
      snprintf(row, sizeof(row),
               R"(%s{"name": "%s", "threads": %ld, "work": %.2f, "speedup": %.2f, "large": %s, )"
               R"("speedup_with_free_memory": %.2f, "memory_limit": %.2f, "one_thread_ms": %.3f})",
               json.empty() ? "" : ",\n", workload.name.c_str(), pool, run.work / alone,
               alone / run.with_memory, call.terms >= 2'000'000 ? "true" : "false",
               alone / run.on_cores, limit, 1e3 * alone);
      json += row;
    }
    printf("\n"), fflush(stdout);
  }
  return "[\n" + json + "\n]\n";
}

}  // namespace
}  // namespace jaxext::scaling

int main(int count, char** words) {
  using namespace jaxext::scaling;
  std::string file = "/dev/null", filter;
  bool times_paths = false;
  for (int i = 1; i < count; ++i) {
    const std::string flag = words[i];
    if (flag == "--paths") {
      times_paths = true;
    } else if ((flag == "--json" || flag == "--filter") && i + 1 < count) {
      (flag == "--json" ? file : filter) = words[++i];
    } else {
      return fputs(kUsage, stderr), flag != "--help";
    }
  }
  std::vector<Workload> workloads;
  for (const Workload& workload : Workloads()) {
    if (std::regex_search(workload.name, std::regex(filter))) workloads.push_back(workload);
  }
  std::ofstream json(file);
  if (workloads.empty() || !json)
    return fputs(json ? "no workload matches\n" : "cannot write that file\n", stderr), 1;
  times_paths ? TimePaths(workloads) : void(json << SimulateAll(workloads));
}
