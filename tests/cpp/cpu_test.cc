// The CPU kernels against the reference, at many thread counts.
#include "jaxext/cpu.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <thread>

#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/calls.h"
#include "csrc/cpu/policy/scatter.h"
#include "csrc/cpu/scatter/slice_bins.h"
#include "csrc/cpu/window/slabs.h"
#include "tests/cpp/expect.h"
#include "tests/cpp/forced_paths.h"
#include "tests/cpp/operator_cases.h"
#include "tests/cpp/overlaps.h"
#include "tests/cpp/product_cases.h"
#include "tests/cpp/reference.h"
#include "tests/cpp/window_cases.h"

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

// With JAXEXT_EVERY_POOL=0, a case runs on just one of its pools of several threads.
std::vector<int64_t> ToRun(std::vector<int64_t> thread_counts) {
  if (Setting("JAXEXT_EVERY_POOL", 1) || thread_counts.size() == 1) return thread_counts;
  static std::mt19937 pick;
  if (thread_counts[0] == 1) thread_counts.erase(thread_counts.begin());
  return {thread_counts[pick() % thread_counts.size()]};
}

void Check(const Case& c, std::initializer_list<int64_t> thread_counts, size_t started = 3) {
  const Bytes gathered = ReferenceGather(c), scattered = ReferenceScatter(c);
  for (int64_t threads : ToRun(thread_counts)) {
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
void CheckBalance(const Case& c, int64_t pool) {
  Bytes result;
  const int64_t threads = cpu::UsefulThreads(cpu::Cost(c.Scatter(result)), pool);
  const cpu::ScatterSplit split = cpu::SplitScatter(c.Scatter(result), threads, 1);
  if (split.cuts.ranges[0].size == c.shape.n && split.cuts.ranges[0].shares > 1)
    return;  // Chunks are even.
  std::vector<int64_t> counts(c.shape.n + 1);
  for (int64_t bin : ReferenceBins(c, 0)) ++counts[bin];
  double heaviest = 0;
  for (const auto [first, size, shares] : split.cuts.ranges) {
    const double share = std::accumulate(&counts[first], &counts[first + size], 0.0);
    heaviest = std::max(heaviest,
                        share / c.shape.m / (shares > 1 ? split.tiles * shares : split.tile_sets));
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

// Whatever the sample that picks the cuts happens to hold.
void TestBalanceOverManyDraws(std::mt19937_64& random) {
  for (int draw = 0; draw < 200; ++draw) {
    Case c;
    c.shape = {1, 1, 20000, 30000, 1};
    c.Fill(random);
    c.shape.inner = 64;  // Splitting reads only the indices.
    CheckBalance(c, 128);
  }
}

// Rows that are summed bin by bin and written past the cache: aligned, unaligned, and in tiles.
void TestWideRowsBeyondTheCache(std::mt19937_64& random) {
  const struct {
    Op op;
    DType dtype;
    Shape shape;
    Spread spread;
  } rows[] = {{Op::kAdd, DType::kComplex128, {2, 2, 4400, 4400, 63}, Spread::kZipf},
              {Op::kAdd, DType::kFloat32, {1, 1, 300, 9400, 1023}, Spread::kUniform},
              {Op::kAdd, DType::kFloat64, {1, 1, 400, 1400, 2600}, Spread::kHostile},
              {Op::kMultiply, DType::kComplex64, {1, 1, 9000, 30000, 125}, Spread::kZipf},
              {Op::kSet, DType::kFloat64, {1, 1, 9000, 30000, 126}, Spread::kZipf},
              {Op::kMax, DType::kFloat64, {1, 1, 9000, 30000, 127}, Spread::kZipf}};
  bool is_streamed = false;
  for (const auto& row : rows) {
    Case c;
    c.op = row.op, c.dtype = row.dtype, c.shape = row.shape, c.spread = row.spread;
    c.has_operand = row.spread != Spread::kHostile;
    c.Fill(random);
    // Bins at the edge of a run, where one loop hands over to the other.
    auto* indices = reinterpret_cast<int32_t*>(c.indices.data());
    std::replace_if(indices, indices + c.shape.m, [](int32_t i) { return i >= 0 && i < 3; }, 3);
    for (int bin = 0; bin < 3; ++bin) std::fill_n(indices + 100 * bin, 63 + bin, bin);
    auto check = [&] { is_streamed |= Takes("streamed_rows", [&] { Check(c, {1, 5}); }); };
    Expect(Takes("by_bin", check) && is_streamed, "too small for its path: " + c.Describe());
  }
}

void TestNarrowRowsBeyondTheCache(std::mt19937_64& random) {
  Case c;
  c.shape = {1, 1, 400000, 3000, 1};
  c.spread = Spread::kHostile;
  c.Fill(random);
  Check(c, {1, 3});
}

// `a + b`, as a scatter with one term for each bin.
Bytes Added(const Case& c, const Bytes& a, const Bytes& b) {
  Case sum;
  sum.dtype = c.dtype, sum.operand = a, sum.updates = b;
  sum.shape = {1, 1, 1, 1, static_cast<int64_t>(a.size()) / ElementBytes(c.dtype)};
  sum.indices.assign(sizeof(int32_t), 0);
  return ReferenceScatter(sum);
}

// For the calls that jaxext/cpu.h does not offer.
template <class Args>
bool Succeeds(const Args& args, int64_t threads) {
  if (const auto status = cpu::DoAtOnce(args)) return status->ok();
  bool is_ok = false;
  cpu::StartCall(
      Cost(args), TestPool(threads).pool, [&](int64_t count) { return JobOf(args, count); },
      [&](Status status) { is_ok = status.ok(); });
  return is_ok;
}

Case RandomSum(std::mt19937_64& random, int64_t elements) {
  Case c = RandomCase(random, elements);
  c.op = Op::kAdd, c.dtype = static_cast<DType>(9 + random() % 6),
  c.has_operand = c.in_place = false;
  if (random() % 5 < 3) c.shape.m /= 1 + random() % 200;
  c.Fill(random);
  return c;
}

void CheckAddSums(const Case& c, int64_t threads) {
  Bytes unused, total = Added(c, c.operand, Bytes(c.operand.size()));  // It has no -0.
  const Bytes expected = Added(c, total, ReferenceScatter(c));
  cpu::AddSumsArgs args{c.Scatter(unused)};
  args.operand = args.result = total.data();
  Expect(Succeeds(args, threads) && SameBits(c.dtype, total, expected),
         "add_sums: " + c.Describe());
}

// It is a scatter to the first position of each bin, where dropped indices count as one bin.
void CheckMerge(const Case& c, int64_t threads) {
  Case by_first = c;
  by_first.shape.n = c.shape.m, by_first.rule = {};
  by_first.operand.resize(c.updates.size()), by_first.indices.resize(4 * c.shape.batch * c.shape.m);
  auto* firsts = reinterpret_cast<int32_t*>(by_first.indices.data());
  for (int64_t batch = 0; batch < c.shape.batch; ++batch) {
    std::map<int64_t, int32_t> first_of;
    int32_t position = 0;
    for (int64_t bin : ReferenceBins(c, batch))
      *firsts++ = first_of.emplace(bin, position++).first->second;
  }
  Bytes unused, result(c.updates.size());
  cpu::MergeArgs args{c.Scatter(unused), c.shape.n};
  args.shape.n = c.shape.m, args.result = result.data();
  Expect(Succeeds(args, threads) && SameBits(c.dtype, result, ReferenceScatter(by_first)),
         "merge: " + c.Describe());
}

void TestTotals(std::mt19937_64& random) {
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000) / 2; i > 0; --i) {
    const Case c = RandomSum(random, i % 4 ? 5000 : 100000);
    CheckAddSums(c, 3), CheckMerge(c, 3);
  }
  for (Spread spread : {Spread::kUniform, Spread::kZipf}) {  // With several pages to a batch.
    Case c;
    c.shape = {2, 1, 500000, 70000, 1}, c.spread = spread, c.has_operand = false;
    c.Fill(random);
    Expect(Takes("partition", [&] { CheckMerge(c, 128); }), "a merge was not partitioned");
  }
}

void TestBinsOfSlices(std::mt19937_64& random) {
  for (int i = 0; i < 200; ++i) {
    const int64_t count = random() % 40, height = 1 + random() % 9, width = 1 + random() % 300;
    const int64_t rows = 1 + random() % height, cols = 1 + random() % width;
    std::vector<int64_t> tops(count), lefts(count);
    for (int64_t& top : tops) top = random() % (2 * height + 2) - height - 1;
    for (int64_t& left : lefts) left = i % 2 ? 0 : random() % width;
    const Slices slices{
        count, 2, {{height, rows, tops.data()}, {width, cols, i % 2 ? nullptr : lefts.data()}}};
    ScatterArgs args{Op::kAdd,
                     DType::kFloat32,
                     {1, 1, height * width, count * rows * cols, 1},
                     nullptr,
                     {tops.data(), DType::kInt64}};
    const cpu::SliceBins found(slices, args);
    found.Find(count / 2, count), found.Find(0, count / 2);
    const auto* bins = static_cast<const uint32_t*>(args.indices.data);
    const int64_t joined = args.shape.inner;
    bool is_right = true;
    for (int64_t k = 0; k < count * rows * cols; ++k) {
      const int64_t j = k / (rows * cols), top = tops[j] + (tops[j] < 0 ? height : 0);
      const bool fits = top >= 0 && top + rows <= height && lefts[j] + cols <= width;
      const int64_t bin = (top + k / cols % rows) * width + lefts[j] + k % cols;
      is_right &= fits ? bins[k / joined] == bin / joined : bins[k / joined] >= args.shape.n;
    }
    Expect(is_right, "the bins of slices, draw " + std::to_string(i));
  }
}

void Check(const ProductCase& c, std::initializer_list<int64_t> thread_counts) {
  const Bytes product = c.ExpectedMatmul(), dots = c.ExpectedDot();
  for (int64_t threads : ToRun(thread_counts)) {
    const std::string what = c.Describe() + ", threads " + std::to_string(threads);
    Bytes result;
    const SparseMatmulArgs args = c.Matmul(result);
    Status status = cpu::SparseMatmul(args, TestPool(threads).pool);
    Expect(status.ok() && SameBits(args.dtype, result, product), "sparse_matmul: " + what);
    status = cpu::SampledDot(c.Dot(result), TestPool(threads).pool);
    Expect(status.ok() && SameBits(c.DotDtype(), result, dots), "sampled_dot: " + what);
  }
}

void TestProducts(std::mt19937_64& random) {
  for (const ProductCase& c : BoundaryProducts(random)) Check(c, {1, 7});
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000) / 2; i > 0; --i) {
    ProductCase c = RandomProduct(random, i % 4 ? 5000 : 300000);
    if (c.storage == Storage::kTriplets && c.shape.m > 40 && i % 3 == 0) {
      // Rows that look sorted from a sample, and are not.
      auto middle = c.rows.indices.begin() + c.shape.m / 3 * ElementBytes(c.rows.rule.dtype);
      std::copy_n(c.rows.indices.begin(), ElementBytes(c.rows.rule.dtype), middle);
    }
    Check(c, {1, 3, 32});
    // The result may then be wrong. The sanitizers see to it that no access is.
    Bytes result;
    c.Spoil(random);
    Expect(cpu::SparseMatmul(c.Matmul(result)).ok(), "false starts: " + c.Describe());
  }
  TestProductRefusals(
      random, [](const auto& args) { return cpu::SparseMatmul(args); },
      [](const auto& args) { return cpu::SampledDot(args); });
}

OperatorKernels OperatorsOn(int64_t threads) {
  return {[=](const auto& args) { return cpu::SparseMatmul(args, TestPool(threads).pool); },
          [=](const auto& args) { return cpu::BilinearForms(args, TestPool(threads).pool); }};
}

void TestOperators(std::mt19937_64& random) {
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000) / 2; i > 0; --i)
    CheckRandomOperator(random, i % 4 ? 8000 : 400000, OperatorsOn(i % 3 ? 3 : i % 2 ? 1 : 32));
  TestOperatorRefusals(random, OperatorsOn(1));
}

void CheckReduction(const Case& c, std::initializer_list<int64_t> thread_counts) {
  const Bytes expected = ReferenceScatter(c);
  for (int64_t threads : ToRun(thread_counts)) {
    Bytes result;
    const Status status = cpu::Reduce(c.Reduce(result), TestPool(threads).pool);
    Expect(status.ok() && SameBits(c.dtype, result, expected),
           "reduce: " + c.Describe() + ", threads " + std::to_string(threads));
  }
}

void TestReductions(std::mt19937_64& random) {
  TestReduceRefusals([](const ReduceArgs& args) { return cpu::Reduce(args); });
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000) / 2; i > 0; --i)
    CheckReduction(RandomReduction(random, i % 4 ? 5000 : 400000), {1, 3, 32});
}

std::vector<WindowKernels> KernelsOnPools(std::vector<int64_t> thread_counts = {1, 3, 32}) {
  std::vector<WindowKernels> kernels;
  for (int64_t threads : ToRun(thread_counts)) {
    kernels.push_back(
        {[=](const auto& args) { return cpu::ReadWindows(args, TestPool(threads).pool); },
         [=](const auto& args) { return cpu::AddWindows(args, TestPool(threads).pool); },
         [=](const auto& args) { return cpu::WeightGradient(args, TestPool(threads).pool); },
         [=](const auto& args) { return cpu::SplineFilter(args, TestPool(threads).pool); }});
  }
  return kernels;
}

void TestWindows(std::mt19937_64& random) {
  TestWindowRefusals(KernelsOnPools()[0]);
  CheckCrowdedWindows(random, KernelsOnPools());
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000); i > 0; --i) {
    CheckRandomWindows(random, i % 4 ? 3000 : 150000, KernelsOnPools());
    if (i % 8 == 0) CheckRandomFilter(random, i % 64 ? 3000 : 80000, KernelsOnPools());
  }
}

// However the points crowd, no slab has much more than a thread's share of their lines.
void TestSlabsAreBalanced(std::mt19937_64& random) {
  std::vector<int32_t> starts(2 * 100000);
  std::exponential_distribution<double> distance(1 / 85.0);
  for (int32_t& start : starts) start = std::min(distance(random), 1018.0);
  AddWindowsArgs args{Op::kAdd, DType::kComplex128, {2, 1, 1, 100000, 1, {1024, 1024}, {6, 6}}};
  args.windows.starts = starts.data();
  args.windows.weighted = true;
  for (int64_t threads : {2, 3, 4, 5, 8, 16}) {
    const cpu::PointsBySlab sorted(args.windows, cpu::SplitSlabs(args, threads));
    for (const cpu::Range slab : sorted.slabs()) {
      int64_t lines = 0;
      for (size_t i = 0; i < starts.size(); i += 2) {
        for (int64_t cell = starts[i]; cell < starts[i] + 6; ++cell)
          lines += slab.first <= cell && cell < slab.first + slab.size;
      }
      // Slabs of one height would give 190000 or more.
      Expect(lines / 6 * threads < 150000, "a slab has too many lines");
    }
  }
}

// Forces each path in turn, with the others forced, forbidden or left alone at random.
void TestEachPath(std::mt19937_64& random) {
  const std::function<void(int64_t, int64_t)> families[] = {
      [&](int64_t size, int64_t threads) { Check(RandomCase(random, size), {threads}, 7); },
      [&](int64_t size, int64_t threads) {
        CheckReduction(RandomReduction(random, size), {threads});
      },
      [&](int64_t size, int64_t threads) { CheckAddSums(RandomSum(random, size), threads); },
      [&](int64_t size, int64_t threads) { CheckMerge(RandomSum(random, size), threads); },
      [&](int64_t size, int64_t threads) { Check(RandomProduct(random, size), {threads}); },
      [&](int64_t size, int64_t threads) {
        CheckRandomOperator(random, size, OperatorsOn(threads));
      },
      [&](int64_t size, int64_t threads) {
        CheckRandomWindows(random, size, KernelsOnPools({threads}));
      }};
  const int64_t pools[] = {1, 2, 5, 16, 128};
  for (const char* path : cpu::kPaths) {
    long wanted = Setting("JAXEXT_FUZZ_CASES", 1000) / 25 + 1;
    // A family that has taken the path gets most of the draws.
    for (int draw = 0, family = -1; wanted > 0 && draw < 20000; ++draw) {
      forced = {{"threads", random() % 4}};
      for (const char* other : cpu::kPaths) {
        if (random() % 2) forced.emplace(other, random() % 2);
      }
      forced[path] = true;
      const int next = family >= 0 && draw % 4 ? family : random() % std::size(families);
      const int64_t size = random() % 8 ? 3000 : 30000,
                    threads = pools[random() % std::size(pools)];
      const int failed = failures;
      if (Takes(path, [&] { families[next](size, threads); })) family = next, --wanted;
      for (const auto [name, is_taken] : forced) {
        if (failures > failed && failures <= 10) std::printf("  %s: %d\n", name.data(), is_taken);
      }
    }
    Expect(wanted == 0, std::string("too few cases took the path ") + path);
  }
  // Chunks must find where runs begin at every level.
  forced = {{"threads", true}, {"upper_levels", true}};
  for (const Case& c : BoundaryCases(random)) {
    forced["partition"] = true, forced["chunks"] = random() % 2;
    Check(c, {pools[1 + random() % 4]});
  }
  forced.clear();
}

void TestRefusals() {
  float update = 1, value = 1;
  int32_t index = 0;
  const ScatterArgs good{Op::kAdd, DType::kFloat32, {1, 1, 1, 1, 1}, nullptr,
                         {&index}, &update,         &value};
  auto refused = [&](const char* what, auto spoil) {
    ScatterArgs args = good;
    spoil(args);
    Expect(cpu::Scatter(args).code == Status::kInvalidArgument && value == 1, what);
  };
  Expect(cpu::Scatter(good).ok(), "accepts the arguments that are then spoilt");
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
  if (std::getenv("JAXEXT_CPU_ISA") && jaxext::cpu::ActiveIsa() == jaxext::cpu::SupportedIsa()) {
    Skip("all", "this processor has no better instruction set, so cpu_test runs the same code");
    return Conclude();
  }
  std::mt19937_64 random(Setting("JAXEXT_FUZZ_SEED", 1));
  jaxext::cpu::choose_path = ChooseForcedPath;
  TestRefusals();
  TestOverlaps([](const auto& args) { return jaxext::cpu::Gather(args); },
               [](const auto& args) { return jaxext::cpu::Scatter(args); });
  for (const Case& c : BoundaryCases(random)) Check(c, {1, 3});
  TestReductions(random);
  TestProducts(random);
  TestOperators(random);
  TestWindows(random);
  TestSlabsAreBalanced(random);
  TestNarrowRowsBeyondTheCache(random);
  if (IsWanted("JAXEXT_LARGE", "wide rows beyond the cache")) TestWideRowsBeyondTheCache(random);
  if (IsWanted("JAXEXT_MANY_THREADS", "many threads")) {
    TestManyThreads(random);
    TestBalanceOverManyDraws(random);
  }
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000); i > 0; --i) {
    Check(RandomCase(random, i % 4 ? 5000 : 300000), {1, 2, 7, 32});
  }
  TestTotals(random);
  TestBinsOfSlices(random);
  TestEachPath(random);
  return Conclude();
}
