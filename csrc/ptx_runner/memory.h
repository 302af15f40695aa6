// The three address spaces, with the checks that a GPU makes and some that it does not.
#pragma once

#include <algorithm>
#include <cstring>

#include "csrc/ptx_runner/kernel.h"

namespace jaxext::ptx {

class Memory {
 public:
  Memory(const Kernel& kernel, void** arguments, bool finds_races)
      : parameters_(kernel.parameter_bytes),
        shared_(kernel.shared_bytes),
        uses_(finds_races ? shared_.size() : 0) {
    for (const Kernel::Parameter& parameter : kernel.parameters) {
      std::memcpy(&parameters_[parameter.offset], *arguments++, parameter.bytes);
    }
  }

  // Shared memory starts undefined. These bytes make NaNs and huge indices.
  void BeginBlock() { std::fill(shared_.begin(), shared_.end(), '\xfe'); }
  // A phase is what lies between two barriers.
  void BeginPhase() { ++phase_, BeginStep(); }
  // A step is what lies between two barriers of the warp that is running.
  void BeginStep() { ++step_; }

  template <Space kSpace, Access kAccess, int kBytes>
  char* At(uint64_t address, int thread) {
    if (address % kBytes) throw Fault("a misaligned access");
    if constexpr (kSpace == Space::kGlobal) return reinterpret_cast<char*>(address);
    std::vector<char>& space = kSpace == Space::kShared ? shared_ : parameters_;
    // Addresses in these spaces have 32 bits.
    const uint64_t at = static_cast<uint32_t>(address - (kSpace == Space::kShared) * kSharedBase);
    if (at + kBytes > space.size()) throw Fault("an access out of bounds");
    if (kSpace == Space::kShared && !uses_.empty()) {
      for (int i = 0; i < kBytes; ++i) {
        Note<kAccess>(uses_[at + i].by_warps, phase_, thread / kLanes);
        Note<kAccess>(uses_[at + i].by_lanes, step_, thread);
      }
    }
    return &space[at];
  }

 private:
  static constexpr int8_t kSeveral = -1;

  // Who has touched a byte of shared memory in a phase or a step, and how.
  struct Use {
    uint32_t period = 0;
    int16_t user = 0;
    uint8_t accesses = 0;
  };
  struct Uses {
    Use by_warps, by_lanes;
  };

  // Several may share a byte in a period if they all read it, or all change it atomically.
  template <Access kAccess>
  static void Note(Use& use, uint32_t period, int16_t user) {
    constexpr int kOwn = 1 << static_cast<int>(kAccess);
    if (use.period != period) use = {period, user};
    use.accesses |= kOwn;
    if (use.user != user) use.user = kSeveral;
    if (use.user == kSeveral && (kAccess == Access::kWrite || use.accesses != kOwn)) {
      throw Fault("a race in shared memory");
    }
  }

  std::vector<char> parameters_, shared_;
  std::vector<Uses> uses_;
  uint32_t phase_ = 0, step_ = 0;
};

}  // namespace jaxext::ptx
