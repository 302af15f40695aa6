// The CUDA kernels' source, under the host launcher, against the reference.
#include <optional>

#include "csrc/cuda/each.h"
#include "csrc/cuda/scatter/paths.h"
#include "tests/cpp/cuda_calls.h"
#include "tests/cpp/expect.h"
#include "tests/cpp/overlaps.h"
#include "tests/cpp/paths_reached.h"
#include "tests/cpp/race_detector.h"

namespace jaxext::test {
namespace {

void Check(const Case& c, bool planned) {
  Bytes result;
  ++reached<cuda::GatherPath>[cuda::ChooseGather(c.Gather(result)).path];
  const HostPlan plan = planned ? HostPlan(c) : HostPlan();
  const cuda::ScatterChoice choice = cuda::ChooseForStoredTerms(c.Scatter(result), plan.view());
  ++reached<cuda::ScatterPath>[choice.path];
  ++reached<cuda::OrderPath>[choice.order];
  std::optional<RaceDetector> detector;
  if (c.updates.size() + c.operand.size() < 40000) detector.emplace();
  CheckOnCuda(c, planned);
  if (detector) Expect(detector->races == 0, "threads race: " + c.Describe());
}

// The result may be wrong. The sanitizers see to it that no access is.
void CheckLies(Case c, std::mt19937_64& random) {
  HostPlan plan;
  c.rule.sorted = random() % 2;
  c.rule.unique = !c.rule.sorted && random() % 2;
  if (!c.rule.sorted && !c.rule.unique) {
    plan = HostPlan(c);
    for (uint32_t& bin : plan.bins) bin = random() % 8 ? bin : random() % (2 * c.shape.n + 1);
    for (uint32_t& position : plan.positions) position = random() >> random() % 64;
  }
  Bytes result;
  Expect(RunScatter(c, plan, result).ok(), "false hint: " + c.Describe());
}

void TestDetectorSeesRaces() {
  RaceDetector detector;
  cuda::Stream stream(nullptr);
  uint32_t cells[2];
  cuda::LaunchEach(stream, 2, [to = cells](int64_t i) { cuda::Store(to + i, 1u); });
  Expect(detector.races == 0, "separate cells are no race");
  cuda::LaunchEach(stream, 2, [to = cells](int64_t) { cuda::Store(to, 1u); });
  Expect(detector.races == 1, "equal writes to one cell are a race");
}

struct VotesAlone {
  static constexpr int kThreads = 64;
  using Shared = cuda::NoShared;
  bool is_in_a_lane;

  void Execute(cuda::Block block, Shared&) const {
    block.Warps([&](cuda::Warp warp) {
      auto vote = [&] { Expect(warp.Ballot([](int lane) { return lane < 3; }) == 7, "a ballot"); };
      is_in_a_lane ? warp.Lanes([&](int lane) {
        if (lane == 5) vote();
      })
                   : vote();
    });
  }
};

void TestWarpsMustMeet() {
  for (bool is_in_a_lane : {false, true}) {
    cuda::Stream stream(nullptr);
    stream.Launch(VotesAlone{is_in_a_lane}, 1);
    Expect(stream.status().ok() != is_in_a_lane, "a vote fails unless all lanes come to it");
  }
}

void TestLaunchCounts(std::mt19937_64& random) {
  auto launches = [&](int64_t n, int64_t m, Spread spread, bool planned = false) {
    Case c;
    c.shape = {1, 1, n, m, 1};
    c.spread = spread;
    c.Fill(random);
    RaceDetector detector;
    Bytes result;
    return RunScatter(c, planned ? HostPlan(c) : HostPlan(), result).ok() ? detector.launches : -1;
  };
  for (auto [m, levels] : {std::pair(63, 1), {64, 2}, {262143, 2}, {262144, 3}}) {
    Expect(launches(50000, m, Spread::kUniform, true) == levels, "a plan needs only the levels");
    Expect(launches(50000, m, Spread::kSorted) == 1 + levels, "sorted indices are merged");
  }
  Expect(launches(50000, 5000, Spread::kUnique) == 2, "unique indices claim and write");
  Expect(launches(36, 1296, Spread::kUniform) == 1 + 2, "one block sorts a small table");
  Expect(launches(36, 0, Spread::kUniform) == 0, "no updates, no launch");
}

void TestSparseWorkIgnoresN(std::mt19937_64& random) {
  for (Op op : {Op::kAdd, Op::kSet, Op::kMax}) {
    int64_t threads[2], workspace[2];
    for (int large : {0, 1}) {
      Case c;
      c.op = op;
      c.in_place = true;
      c.shape = {1, 1, large ? 1000000 : 20000, 1000, 1};
      c.Fill(random);
      RaceDetector detector;
      Bytes result;
      Expect(RunScatter(c, {}, result).ok() && detector.bytes_initialised <= 24000,
             "clears little");
      threads[large] = detector.threads_run;
      workspace[large] = cuda::WorkspaceBytes(c.Scatter(result));
    }
    Expect(threads[0] == threads[1] && workspace[0] == workspace[1], "work does not grow with n");
  }
}

void TestOperators(std::mt19937_64& random) {
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000) / 3; i > 0; --i) {
    CheckRandomOperator(random, i % 4 ? 5000 : 60000, kCudaOperators);
  }
  TestOperatorRefusals(random, kCudaOperators);
}

void TestProducts(std::mt19937_64& random) {
  for (const ProductCase& c : BoundaryProducts(random)) CheckOnCuda(c, false);
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000) / 3; i > 0; --i) {
    ProductCase c = RandomProduct(random, i % 4 ? 3000 : 40000);
    const HostPlan plan = i % 3 ? HostPlan() : HostPlan(c.rows);
    Bytes result;
    ++reached<cuda::EntryOrder>[cuda::ChooseEntryOrder(c.Matmul(result), plan.view().bins)];
    std::optional<RaceDetector> detector;
    if (i % 4) detector.emplace();
    CheckOnCuda(c, i % 3 == 0);
    if (detector) Expect(detector->races == 0, "threads race: " + c.Describe());
    detector.reset();
    c.Spoil(random);
    Expect(RunMatmul(c.Matmul(result)).ok(), "false starts or hint: " + c.Describe());
  }
  ExpectEveryPath("entry order", cuda::EntryOrder::kSorted);
  TestProductRefusals(
      random, [](const auto& args) { return RunMatmul(args); },
      [](const auto& args) { return cuda::LaunchSampledDot(args, nullptr); });
}

void TestWindows(std::mt19937_64& random) {
  TestWindowRefusals(kCudaWindows);
  CheckCrowdedWindows(random, {kCudaWindows});
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000) / 3; i > 0; --i) {
    std::optional<RaceDetector> detector;
    if (i % 4) detector.emplace();
    CheckRandomWindows(random, i % 4 ? 1000 : 20000, {kCudaWindows});
    if (i % 8 == 0) CheckRandomFilter(random, 3000, {kCudaWindows});
    if (detector) Expect(detector->races == 0, "threads race in windows");
  }
}

void TestWorkspaceRunsOut() {
  alignas(16) char bytes[96];
  RaceDetector detector;
  cuda::Stream stream(nullptr);
  cuda::Workspace workspace(bytes, sizeof(bytes), stream);
  Expect(workspace.Take<uint32_t>(15) && stream.status().ok(), "a piece that fits is given");
  uint32_t* piece = workspace.Take<uint32_t>(15);
  cuda::LaunchEach(stream, 1, [piece](int64_t) { cuda::Store(piece, 1u); });
  stream.Initialise(piece, bytes, 60);
  Expect(!piece && stream.status().code == Status::kOutOfMemory, "one that does not is an error");
  Expect(detector.launches + detector.bytes_initialised == 0, "nothing runs after that");
}

void TestOverlapsOnCuda(std::mt19937_64& random) {
  TestOverlaps([](const GatherArgs& args) { return cuda::LaunchGather(args, nullptr); },
               [](const ScatterArgs& args) {
                 Bytes workspace(cuda::WorkspaceBytes(args));
                 return cuda::LaunchScatter(args, workspace.data(), workspace.size(), nullptr);
               });
  Case c;
  c.shape = {1, 1, 10, 10, 1};
  c.Fill(random);
  Bytes result;
  const HostPlan order(c);
  const ScatterArgs good = c.Scatter(result);
  Bytes workspace(cuda::WorkspaceBytes(good));
  auto* inside = reinterpret_cast<uint32_t*>(workspace.data() + 16);
  auto refused = [&](const char* message, auto spoil) {
    ScatterArgs args = good;
    cuda::Plan plan = order.view();
    spoil(args, plan);
    const Status status =
        cuda::LaunchScatter(args, workspace.data(), workspace.size(), nullptr, plan);
    Expect(std::strstr(status.message, message), message);
  };
  refused("workspace overlaps", [&](auto& args, auto&) { args.operand = inside; });
  refused("workspace overlaps", [&](auto& args, auto&) { args.indices.data = inside; });
  refused("workspace overlaps", [&](auto& args, auto&) { args.updates = inside; });
  refused("workspace overlaps", [&](auto& args, auto&) { args.result = inside; });
  refused("workspace overlaps", [&](auto&, auto& plan) { plan.bins = inside; });
  refused("workspace overlaps", [&](auto&, auto& plan) { plan.positions = inside; });
  const auto* on_result = reinterpret_cast<uint32_t*>(result.data());
  refused("overlaps the plan", [&](auto&, auto& plan) { plan.bins = on_result; });
  refused("overlaps the plan", [&](auto&, auto& plan) { plan.positions = on_result; });
}

void TestRefusals(std::mt19937_64& random) {
  Case c;
  c.shape = {1, 1, 10, 1000, 1};
  c.Fill(random);
  Bytes result;
  ScatterArgs args = c.Scatter(result);
  Bytes workspace(cuda::WorkspaceBytes(args));
  auto refused = [&](int64_t bytes) {
    return cuda::LaunchScatter(args, workspace.data(), bytes, nullptr).code ==
           Status::kInvalidArgument;
  };
  Expect(refused(workspace.size() - 1), "short workspace");
  args.shape.m = cuda::kMaxUpdates + 1;
  Expect(refused(INT64_MAX), "too many indices");
  args.shape = {1, 1, cuda::kMaxBins + 1, 1, 1};
  Expect(refused(INT64_MAX), "too many bins");
}

// Large enough for the sort to scan its counts in a launch of their own.
void TestLongSorts(std::mt19937_64& random) {
  for (int64_t n : {300, 1535, 1536, 300000}) {
    Case c;
    c.shape = {2, 1, n, 140000, 1};
    c.spread = Spread::kHostile;
    c.Fill(random);
    Check(c, false);
  }
}

// Buckets take evenly spread indices. They leave a crowd, or a bin of two runs, to the sort.
void TestBuckets(std::mt19937_64& random) {
  for (const auto& [c, is_sorted] : BucketCases(random)) {
    const RaceDetector detector;
    CheckOnCuda(c, false);
    Expect(detector.races == 0 && detector.Ran("SumBucket"), "buckets: " + c.Describe());
    Expect(detector.Ran("PlaceTile") == is_sorted, "only heavy buckets are sorted");
  }
}

}  // namespace
}  // namespace jaxext::test

int main() {
  using namespace jaxext::test;
  std::mt19937_64 random(Setting("JAXEXT_FUZZ_SEED", 1));
  TestDetectorSeesRaces();
  TestWarpsMustMeet();
  TestRefusals(random);
  TestLaunchCounts(random);
  TestSparseWorkIgnoresN(random);
  TestWorkspaceRunsOut();
  TestOverlapsOnCuda(random);
  TestLongSorts(random);
  TestBuckets(random);
  TestReduceRefusals(RunReduce);
  TestProducts(random);
  TestOperators(random);
  TestWindows(random);
  for (const Case& c : BoundaryCases(random)) Check(c, false);
  for (long i = Setting("JAXEXT_FUZZ_CASES", 1000); i > 0; --i) {
    const Case c = RandomCase(random, i % 4 ? 5000 : 60000);
    Check(c, i % 5 == 0);
    if (i % 3 == 0) CheckLies(c, random);
    if (i % 3 == 1) CheckReductionOnCuda(RandomReduction(random, i % 4 ? 5000 : 300000));
  }
  ExpectEveryPath("gather path", jaxext::cuda::GatherPath::kStagedVectors);
  ExpectEveryPath("scatter path", jaxext::cuda::ScatterPath::kRunsStaged);
  ExpectEveryPath("order path", jaxext::cuda::OrderPath::kSorted);
  return Conclude();
}
