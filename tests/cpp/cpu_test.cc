// The CPU kernels against the reference, at many thread counts.
#include "jaxext/cpu.h"

#include <algorithm>
#include <thread>

#include "csrc/cpu/tuning.h"
#include "tests/cpp/expect.h"
#include "tests/cpp/reference.h"

namespace jaxext::test {
namespace {

// Claims to have `threads`, which decides how work is split, and starts up to `started` of them.
struct TestPool {
  std::vector<std::thread> running;
  cpu::Pool pool;

  explicit TestPool(int64_t threads, size_t started = 3) {
    pool = {threads, [this, started](std::function<void()> work) {
              if (running.size() < started) running.emplace_back(std::move(work));
            }};
  }
  ~TestPool() {
    for (std::thread& thread : running) thread.join();
  }
};

void Check(const Case& c, std::initializer_list<int64_t> thread_counts, size_t started = 3) {
  const Bytes gathered = ReferenceGather(c), scattered = ReferenceScatter(c);
  for (int64_t threads : thread_counts) {
    const std::string what = c.Describe() + ", threads " + std::to_string(threads);
    Bytes result;
    Status status = cpu::Gather(c.Gather(result), TestPool(threads, started).pool);
    Expect(status.ok() && result == gathered, "gather: " + what);
    status = cpu::Scatter(c.Scatter(result), TestPool(threads, started).pool);
    Expect(status.ok() && SameBits(c.dtype, result, scattered), "scatter: " + what);
  }
}

// A task's load is its share of the updates. A hot bin with under two shares stays one task, and
// the shares are estimated from a sample.
void CheckBalance(const Case& c, int64_t threads) {
  Bytes result;
  const cpu::ScatterSplit split = cpu::SplitScatter(c.Scatter(result), threads);
  std::vector<int64_t> bins = ReferenceBins(c, 0);
  std::sort(bins.begin(), bins.end());
  const int64_t lanes = split.groups * split.column_tiles;
  double heaviest = 0;
  for (const cpu::Part& part : split.parts) {
    const double share = std::lower_bound(bins.begin(), bins.end(), part.first_bin + part.bins) -
                         std::lower_bound(bins.begin(), bins.end(), part.first_bin);
    const int64_t tasks = part.chunks > 1 ? lanes * part.chunks : split.lane_tiles;
    heaviest = std::max(heaviest, share / c.shape.m / tasks);
  }
  Expect(heaviest * threads <= 2.25, "a task has " + std::to_string(heaviest * threads) +
                                         " times a thread's share of " + std::to_string(threads) +
                                         ": " + c.Describe());
}

void TestManyThreads(std::mt19937_64& random) {
  const Shape shapes[] = {{1, 16, 100, 80000, 1},      {1, 1024, 36, 1296, 1},
                          {1, 1, 1 << 20, 1 << 20, 1}, {1, 1, 1024, 1 << 21, 1},
                          {1, 1, 1, 1 << 21, 1},       {1, 1, 20000, 30000, 64}};
  for (const Shape& shape : shapes) {
    for (Spread spread : {Spread::kUniform, Spread::kZipf, Spread::kOneBin}) {
      // Runs are the finest grain, and a bin with few of them cannot be shared out so widely.
      const bool divisible = spread == Spread::kUniform || shape.m >= 1 << 20;
      if (!divisible) continue;
      Case c;
      c.shape = shape;
      c.spread = spread;
      c.Fill(random);
      for (int64_t threads : {2, 8, 24, 128}) CheckBalance(c, threads);
      if (spread != Spread::kOneBin) Check(c, {128}, 127);
    }
  }
}

void TestRefusals() {
  float value = 1;
  int32_t index = 0;
  const ScatterArgs good{Op::kAdd, DType::kFloat32, {1, 1, 1, 1, 1}, nullptr,
                         {&index}, &value,          &value};
  auto refused = [&](const char* what, auto spoil) {
    ScatterArgs args = good;
    spoil(args);
    Expect(cpu::Scatter(args).code == Status::kInvalidArgument && value == 1, what);
  };
  refused("negative size", [](ScatterArgs& args) { args.shape.m = -1; });
  refused("overflow", [](ScatterArgs& args) { args.shape.outer = args.shape.inner = 1LL << 40; });
  refused("null updates", [](ScatterArgs& args) { args.updates = nullptr; });
  refused("float indices", [](ScatterArgs& args) { args.indices.dtype = DType::kFloat32; });
  refused("unknown op", [](ScatterArgs& args) { args.op = static_cast<Op>(9); });
}

}  // namespace
}  // namespace jaxext::test

int main() {
  using namespace jaxext::test;
  std::mt19937_64 random(Setting("JAXEXT_FUZZ_SEED", 1));
  TestRefusals();
  for (const Case& c : BoundaryCases(random)) Check(c, {1, 3});
  if (Setting("JAXEXT_MANY_THREADS", 1)) TestManyThreads(random);
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000); i > 0; --i) {
    Check(RandomCase(random, i % 4 ? 5000 : 300000), {1, 2, 7, 32});
  }
  return Conclude();
}
