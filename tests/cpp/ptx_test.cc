// The PTX runner's own checks, and then nvcc's PTX against the reference.
#include <cstring>

#include "csrc/cuda/family.h"
#include "csrc/ptx_runner/launch.h"
#include "tests/cpp/cuda_calls.h"

namespace jaxext::test {
namespace {

constexpr int kThreads = 64;

struct Outcome {
  std::string fault;
  uint32_t values[kThreads] = {};
};

// Runs `body` on one block, with the thread's number in %r0, and keeps each thread's %r1.
Outcome Run(const std::string& body) {
  const std::string text = R"((.param .u64 out) {
      .reg .pred %p<1>; .reg .b16 %rs<2>; .reg .b32 %r<3>; .reg .b64 %rd<3>;
      .shared .align 4 .b8 tile[256];
      mov.u32 %r0, %tid.x; mad.lo.s32 %r2, %r0, 4, tile; setp.lt.u32 %p0, %r0, 40;
      ld.param.u64 %rd0, [out]; mul.wide.u32 %rd1, %r0, 4; add.s64 %rd0, %rd0, %rd1;)" +
                           body + "st.global.u32 [%rd0], %r1; ret; }";
  Outcome outcome;
  void* out = outcome.values;
  void* arguments[] = {&out};
  try {
    ptx::Launch(ptx::Parse(text), 1, kThreads, arguments);
  } catch (const ptx::Fault& fault) {
    outcome.fault = fault.what();
  }
  return outcome;
}

void TestFaults() {
  const std::pair<const char*, const char*> faults[] = {
      {"fma.rn.f32 %r1, %r0, %r0, %r0;", "unknown instruction `fma.rn.f32"},
      {"add.rn.ftz.f32 %r1, %r0, %r0;", "unknown instruction"},
      {"add.s32 %r1, %r0;", "unknown instruction"},
      {"mov.u32 %r1, %laneid;", "unknown operand `%laneid`"},
      {"bra $nowhere;", "unknown label"},
      {"ld.global.u32 %r1, [%rd0+2];", "misaligned access at `ld.global.u32 %r1, [%rd0+2]`"},
      {"ld.shared.u32 %r1, [%r2+4];", "out of bounds"},
      {"ld.param.u32 %r1, [out+8];", "out of bounds"},
      {"st.shared.u32 [tile], %r0;", "race"},
      {"st.shared.u32 [%r2], %r0; ld.shared.u8 %r1, [tile+255];", "race"},
      {"atom.shared.add.u32 %r1, [tile], 1; ld.shared.u32 %r1, [tile];", "race"},
      {"@%p0 bar.sync 0;", "barrier"},
      {"setp.lt.u32 %p0, %r0, 32; @%p0 ret; bar.sync 0;", "barrier"},
      {"@%p0 vote.sync.ballot.b32 %r1, %p0, -1;", "mask that does not name"},
      {"vote.sync.ballot.b32 %r1, %p0, 0xffff;", "mask that does not name"},
      {"@%p0 bra $past; shfl.sync.idx.b32 %r1, %r0, 0, 31, -1; $past:", "mask that does not name"},
      {"setp.lt.u32 %p0, %r0, 8; @%p0 shfl.sync.idx.b32 %r1, %r0, 9, 31, 255;", "outside its mask"},
      {"st.shared.u32 [%r2], %r0; xor.b32 %r2, %r2, 4; ld.shared.u32 %r1, [%r2];", "race"},
  };
  for (const auto& [body, wanted] : faults) {
    const std::string fault = Run(body).fault;
    Expect(fault.find(wanted) != fault.npos, std::string(body) + " gave: " + fault);
  }
}

// The values are worked out by hand from the PTX ISA, for the last thread.
void TestCorners() {
  const std::pair<const char*, uint32_t> values[] = {
      {"shl.b32 %r1, 1, 32;", 0},
      {"vote.sync.ballot.b32 %r1, %p0, -1;", 0xff},
      {"shfl.sync.up.b32 %r1, %r0, 3, 0, -1;", 60},
      {"shfl.sync.down.b32 %r1, %r0, 1, 31, -1;", 63},
      {"shfl.sync.bfly.b32 %r1, %r0, 5, 31, -1;", 58},
      {"shfl.sync.idx.b32 %r1, %r0, 34, 31, -1;", 34},
      {"rem.u32 %r1, %r0, 8; match.any.sync.b32 %r1, %r1, -1;", 0x80808080},
      {"st.shared.u32 [%r2], %r0; bar.warp.sync -1; xor.b32 %r2, %r2, 4; ld.shared.u32 %r1, [%r2];",
       62},
      {"shr.s32 %r1, -8, 40;", 0xffffffff},
      {"shr.u32 %r1, -8, 1;", 0x7ffffffc},
      {"div.s32 %r1, -7, 2;", 0xfffffffd},
      {"rem.s32 %r1, -2147483648, -1;", 0},
      {"min.u32 %r1, -1, 5;", 5},
      {"mul.hi.s32 %r1, -1, 1;", 0xffffffff},
      {"cvt.s32.s8 %r1, 384;", 0xffffff80},
      {"prmt.b32 %r1, 0x44332211, 0x88776655, 0xf740;", 0xff885511},
      {"mov.b32 {%rs0, %rs1}, 0x12345678; mov.b32 %r1, {%rs1, %rs0};", 0x56781234},
      {"add.rn.f32 %r1, 0f00000001, 0f00000001;", 2},
      {"add.rn.f32 %r1, 0fFFC00001, 0f3F800000;", 0x7fffffff},
      {"cvt.rn.f16.f32 %rs0, 0f3F801000; cvt.u32.u16 %r1, %rs0;", 0x3c00},
      {"st.shared.u32 [%r2], %r0; bar.sync 0; ld.shared.u32 %r1, [tile+4];", 1},
      {"mov.u32 %r1, 0; $again: add.s32 %r1, %r1, 5; setp.lt.u32 %p0, %r1, %r0; @%p0 bra $again;",
       65},
  };
  for (const auto& [body, wanted] : values) {
    const Outcome outcome = Run(body);
    Expect(outcome.fault.empty() && outcome.values[kThreads - 1] == wanted, body + outcome.fault);
  }
}

extern "C" int JaxextPtxUnloaded();
extern "C" int JaxextPtxLateLoads();
extern "C" int cudaSetDevice(int device);

void TestLoading() {
  for (int device : {1, 0}) {
    cudaSetDevice(device);
    Expect(JaxextPtxUnloaded() > 100, "each device begins with no kernel loaded");
    const int all = JaxextPtxUnloaded();
    Expect(cuda::LoadFamilies(cuda::kGather).ok(), "a family loads");
    Expect(all - JaxextPtxUnloaded() > 5 && all - JaxextPtxUnloaded() < 20, "and no other does");
    Expect(cuda::LoadKernels().ok() && JaxextPtxUnloaded() == 0, "LoadKernels loads them all");
  }
}

// Each check has a device of its own, with only the families of its calls.
void TestFamiliesAreWhole(std::mt19937_64& random) {
  using namespace cuda;
  const std::pair<unsigned, std::function<void()>> checks[] = {
      {kGather | kScatter, [&] { CheckOnCuda(RandomCase(random, 3000), false); }},
      {kReduce, [&] { CheckReductionOnCuda(RandomReduction(random, 3000)); }},
      {kReadWindows | kAddWindows, [&] { CheckRandomWindows(random, 500, {kCudaWindows}); }},
      {kSplineFilter, [&] { CheckRandomFilter(random, 500, {kCudaWindows}); }},
      {kSparseMatmul | kBilinearForms, [&] { CheckRandomOperator(random, 3000, kCudaOperators); }},
      {kSparseMatmul | kSampledDot, [&] { CheckOnCuda(RandomProduct(random, 3000), false); }}};
  int device = 2;
  for (const auto& [calls, check] : checks) {
    cudaSetDevice(device++);
    for (int i = 0, before = JaxextPtxLateLoads(); i < 99 && JaxextPtxLateLoads() == before; ++i)
      check();
    const int late = JaxextPtxLateLoads();
    Expect(LoadFamilies(calls).ok() && late > 0, "a launch ahead of loading is seen");
    for (int i = 0; i < 30; ++i) check();
    Expect(JaxextPtxLateLoads() == late, "family " + std::to_string(calls) + " is whole");
  }
}

}  // namespace
}  // namespace jaxext::test

int main() {
  using namespace jaxext::test;
  std::mt19937_64 random(Setting("JAXEXT_FUZZ_SEED", 2));
  TestFaults();
  TestCorners();
  TestLoading();
  TestFamiliesAreWhole(random);
  CheckCrowdedWindows(random, {kCudaWindows});
  for (const auto& each : BucketCases(random)) CheckOnCuda(each.first, false);
  for (const Case& c : BoundaryCases(random)) CheckOnCuda(c, false);
  for (long i = Setting("JAXEXT_FUZZ_CASES", 600); i > 0; --i) {
    CheckOnCuda(RandomCase(random, i % 4 ? 5000 : 60000), i % 5 == 0);
    if (i % 3 == 2) CheckReductionOnCuda(RandomReduction(random, 10000));
    if (i % 3 == 1) CheckRandomWindows(random, 2000, {kCudaWindows});
    if (i % 12 == 2) CheckRandomFilter(random, 2000, {kCudaWindows});
    if (i % 3 == 1) CheckRandomOperator(random, i % 4 ? 5000 : 60000, kCudaOperators);
    if (i % 3 == 0) CheckOnCuda(RandomProduct(random, i % 4 ? 3000 : 40000), i % 5 == 0);
  }
  return Conclude();
}
