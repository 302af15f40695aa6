// Counts the 32-byte sectors of global memory that warps touch on each workload, against the
// least possible: each sector that is needed read or written once. A warp is charged once for each
// sector that it reads, and each that it writes, between two barriers. This is a model, not a
// timing. It prints the table in docs/gpu.md, and fails if a kernel passes its budget.
#include <stdexcept>
#include <utility>

#include "csrc/core/combine.h"
#include "csrc/host_launcher/observer.h"
#include "tests/cpp/cuda_calls.h"
#include "tests/cpp/expect.h"

namespace jaxext::test {
namespace {

constexpr int kSector = 32;

class SectorCounter : public cuda::Observer {
 public:
  SectorCounter() { cuda::observer = this; }
  ~SectorCounter() override { cuda::observer = nullptr; }

  int64_t Sectors() const { return sectors_; }

  void OnLaunch(const std::type_info&, int64_t) override {}
  void OnInitialise(int64_t bytes) override { sectors_ += bytes / kSector; }
  void OnPhase(int64_t) override {
    for (size_t slot : filled_) touched_[slot] = 0;
    filled_.clear();
  }
  void OnThread(int thread) override { warp_ = thread / 32; }
  void OnAccess(const void* address, int, cuda::Access access) override {
    const uint64_t sector = reinterpret_cast<uintptr_t>(address) / kSector;
    const uint64_t touch = sector << 6 | warp_ << 1 | (access == cuda::Access::kRead);
    size_t slot = touch % kSlots;
    while (touched_[slot] && touched_[slot] != touch) slot = (slot + 1) % kSlots;
    if (std::exchange(touched_[slot], touch) == touch) return;
    ++sectors_;
    filled_.push_back(slot);
    if (filled_.size() == kSlots) throw std::length_error("a phase touches too many sectors");
  }

 private:
  // This phase's touches, as a hash table.
  static constexpr size_t kSlots = 262139;
  std::vector<uint64_t> touched_ = std::vector<uint64_t>(kSlots);
  std::vector<size_t> filled_;
  int64_t sectors_ = 0, warp_ = 0;
};

// A copy that starts on a sector, as XLA's buffers do.
struct Aligned {
  Bytes storage;
  unsigned char* data;

  explicit Aligned(const Bytes& bytes) : storage(bytes.size() + kSector) {
    data = storage.data() + (-reinterpret_cast<uintptr_t>(storage.data()) & (kSector - 1));
    std::copy(bytes.begin(), bytes.end(), data);
  }
};

struct Ratios {
  double gather, planned, sorting;
};

double TouchedTableBytes(const Case& c) {
  const int64_t row_bytes = c.shape.inner * ElementBytes(c.dtype);
  std::vector<bool> touched(CeilDiv(c.shape.n * row_bytes, kSector));
  for (int64_t bin : ReferenceBins(c, 0)) {
    for (int64_t i = 0; i < row_bytes; i += kSector)
      touched[(bin * row_bytes + i) / kSector] = true;
  }
  return c.shape.outer * kSector * std::count(touched.begin(), touched.end(), true);
}

Ratios Measure(const Case& c) {
  const Aligned indices(c.indices), operand(c.operand), updates(c.updates);
  const double read_once = c.indices.size() + c.updates.size();
  Bytes unused;
  GatherArgs gather = c.Gather(unused);
  ScatterArgs scatter = c.Scatter(unused);
  gather.indices.data = scatter.indices.data = indices.data;
  gather.operand = scatter.operand = scatter.result = operand.data;
  scatter.updates = gather.result = updates.data;
  scatter.indices.sorted = false;
  const double table = TouchedTableBytes(c);
  auto ratio = [&](double least_bytes, auto call) {
    SectorCounter counter;
    Expect(call().ok(), "the call is accepted");
    return counter.Sectors() * kSector / least_bytes;
  };
  auto scatter_ratio = [&](const cuda::Plan& plan) {
    const int64_t bytes = cuda::WorkspaceBytes(scatter, plan);
    const Aligned workspace((Bytes(bytes)));
    return ratio(read_once + 2 * table, [&] {
      return cuda::LaunchScatter(scatter, workspace.data, bytes, nullptr, plan);
    });
  };
  return {ratio(read_once + table, [&] { return cuda::LaunchGather(gather, nullptr); }),
          scatter_ratio(HostPlan(c).view()), scatter_ratio({})};
}

struct Workload {
  const char* name;
  Shape shape;
  Spread spread;
  Ratios budget[2];  // For complex128 and float32.
};

// A random read of a narrow row costs a whole sector, so those workloads have large budgets.
const Workload kWorkloads[] = {
    {"symm", {1, 16, 100, 80000, 1}, Spread::kPermutations, {{1.2, 1.6, 1.7}, {1.4, 2.6, 3.0}}},
    {"gcnn", {1, 16, 288, 82944, 1}, Spread::kPermutations, {{1.3, 1.8, 1.9}, {1.4, 2.9, 3.4}}},
    {"jac", {1, 2048, 36, 1296, 1}, Spread::kPermutations, {{1.1, 1.2, 1.2}, {1.2, 1.4, 1.4}}},
    {"rand1d", {1, 1, 1 << 22, 1 << 21, 1}, Spread::kUniform, {{1.4, 1.5, 2.9}, {2.6, 2.7, 6.2}}},
    {"hist", {1, 1, 1024, 1 << 21, 1}, Spread::kUniform, {{1.2, 2.0, 4.1}, {1.2, 4.6, 9.9}}},
    {"onebin", {1, 1, 1, 1 << 21, 1}, Spread::kUniform, {{1.1, 1.1, 1.7}, {1.1, 1.1, 2.6}}},
    {"rows64", {1, 1, 20000, 30000, 64}, Spread::kUniform, {{1.4, 1.2, 1.2}, {1.4, 1.2, 1.3}}},
    {"rows4", {1, 1, 200000, 400000, 4}, Spread::kUniform, {{1.5, 1.2, 1.9}, {2.0, 1.8, 4.0}}},
    {"mid", {1, 32, 500, 2000, 16}, Spread::kUniform, {{1.8, 1.2, 1.2}, {1.7, 1.3, 1.3}}},
    {"tiny", {1, 1, 64, 256, 1}, Spread::kUniform, {{1.1, 1.9, 2.4}, {1.1, 4.0, 5.1}}},
};

}  // namespace
}  // namespace jaxext::test

int main() {
  using namespace jaxext;
  using namespace jaxext::test;
  std::mt19937_64 random(1);
  std::printf("| workload | gather | scatter-add, planned | with its sort |\n|---|---|---|---|\n");
  for (const Workload& workload : kWorkloads) {
    Ratios got[2];
    for (int i : {0, 1}) {
      Case c;
      c.dtype = i ? DType::kFloat32 : DType::kComplex128;
      c.shape = workload.shape;
      c.spread = workload.spread;
      c.Fill(random);
      got[i] = Measure(c);
      const Ratios& budget = workload.budget[i];
      Expect(got[i].gather <= budget.gather && got[i].planned <= budget.planned &&
                 got[i].sorting <= budget.sorting,
             std::string(workload.name) + " is over its budget");
    }
    std::printf("| %s | %.1f / %.1f | %.1f / %.1f | %.1f / %.1f |\n", workload.name, got[0].gather,
                got[1].gather, got[0].planned, got[1].planned, got[0].sorting, got[1].sorting);
  }
  return Conclude();
}
