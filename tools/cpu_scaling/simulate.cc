#include "tools/cpu_scaling/simulate.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <numeric>
#include <utility>

#include "csrc/core/subnormals.h"
#include "csrc/cpu/policy/paths.h"

namespace {

std::atomic<int64_t> allocated{0}, most_allocated{0};

}  // namespace

void* operator new(size_t bytes) {
  void* const memory = malloc(bytes);
  if (!memory) throw std::bad_alloc();
  if (bytes >= 1024 && (allocated += malloc_usable_size(memory)) > most_allocated)
    most_allocated = allocated.load();
  if (bytes < 1024 && malloc_usable_size(memory) >= 1024) allocated += malloc_usable_size(memory);
  return memory;
}

void operator delete(void* memory) noexcept {
  if (malloc_usable_size(memory) >= 1024) allocated -= malloc_usable_size(memory);
  free(memory);
}

void operator delete(void* memory, size_t) noexcept { operator delete(memory); }

namespace jaxext::scaling {
namespace {

using Times = std::vector<std::vector<double>>;  // Of each stage's tasks.

double CpuSeconds() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

template <class Work>
double SecondsOf(Work work) {
  const double start = CpuSeconds();
  work();
  return CpuSeconds() - start;
}

// Making a job is a stage of one task. Freeing it is work, but the result does not wait for that.
void Run(const std::function<cpu::Job()>& make, Times& times, double& freeing) {
  cpu::Job job;
  times.push_back({SecondsOf([&] { job = make(); })});
  for (const cpu::Stage& stage : job.stages) {
    if (stage.tasks) times.emplace_back();
    for (int64_t i = 0; i < stage.tasks; ++i)
      times.back().push_back(SecondsOf([&] { stage.work(i); }));
  }
  if (job.then) Run(job.then, times, freeing);
  freeing += SecondsOf([&] { job = {}; });
}

}  // namespace

Simulated Simulate(const Call& call, int64_t pool, int runs) {
  const KeepSubnormals mode;
  double clock = 1;  // What reading the clock adds to each time.
  for (int i = 0; i < 20; ++i) clock = Min(clock, SecondsOf([] {}));
  Simulated found{};
  Times least;
  double freeing = 0;
  // One run counts, and keeps no memory, as that of an earlier call would not be seen.
  const auto chooser = std::exchange(cpu::choose_path, [](const char* path, bool pays) {
    return pays && std::string_view(path) != "kept_memory";
  });
  const int64_t before = most_allocated = allocated.load();
  cpu::tally = &found.items;
  Run([&] { return call.start(found.threads = pool); }, least, freeing);
  cpu::tally = nullptr, cpu::choose_path = chooser, found.extra_bytes = most_allocated - before;
  for (least.clear(); runs > 0; --runs) {
    Times times;
    freeing = -clock;
    Run([&] { return call.start(found.threads = pool); }, times, freeing);
    found.work = least.empty() ? freeing : Min(found.work, freeing);
    if (least.empty()) least = times;
    for (size_t stage = 0; stage < times.size(); ++stage) {
      for (size_t i = 0; i < times[stage].size(); ++i)
        least[stage][i] = Min(least[stage][i], Max(times[stage][i] - clock, 0.0));
    }
  }
  for (const auto& stage : least) found.work += std::accumulate(stage.begin(), stage.end(), 0.0);
  const bool is_shared =
      found.threads > 1 &&
      std::any_of(least.begin(), least.end(), [](auto& stage) { return stage.size() > 1; });
  // Extra memory is written and then read. A stage's share of the bytes is its share of the work.
  // A call that one thread ends sooner has not touched them all.
  const double moving = Min((call.bytes + 2 * found.extra_bytes) / kBytesInASecond, found.work);
  for (const auto& stage : least) {
    std::vector<double> ends(found.threads);
    for (double seconds : stage) *std::min_element(ends.begin(), ends.end()) += seconds;
    const double longest = *std::max_element(ends.begin(), ends.end());
    const double share = std::accumulate(ends.begin(), ends.end(), 0.0) / found.work;
    const double overhead = is_shared ? kStageSeconds : 0;
    found.on_cores += overhead + longest;
    found.with_memory += overhead + Max(longest, share * moving);
  }
  return found;
}

}  // namespace jaxext::scaling
