// How each CPU call's work, counted and not timed, and its memory grow with the pool.
#include "tests/cpp/expect.h"
#include "tools/cpu_scaling/simulate.h"

int main() {
  using namespace jaxext::scaling;
  using jaxext::test::Expect;
  for (const Workload& workload : Workloads()) {
    if (workload.is_for_a_path) continue;
    Call call;
    workload.fill(call);
    const int64_t alone = Simulate(call, 1, 0).items;
    Expect(alone > 0, workload.name + " counts nothing");
    for (int64_t pool : {4, 16, 128}) {
      const Simulated run = Simulate(call, pool, 0);
      const std::string what = workload.name + " on " + std::to_string(pool) + " threads has ";
      Expect(run.threads > 1, what + "only one at work");
      Expect(run.items <= 3.5 * alone,
             what + std::to_string(1.0 * run.items / alone) + " times the work");
      Expect(run.extra_bytes <= 3 * call.bytes + (run.threads << 18),
             what + std::to_string(run.extra_bytes) + " more bytes");
    }
  }
  return jaxext::test::Conclude();
}
