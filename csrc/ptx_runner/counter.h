// Counts what one launch does. tools/gpu_model/cost.py turns the counts into a modelled time.
#pragma once

#include <memory>
#include <unordered_map>

#include "csrc/core/extent.h"
#include "csrc/ptx_runner/warp.h"

namespace jaxext::ptx {

// A line is 128 aligned bytes of global memory, and a sector is 32. Shared memory has 32 banks, and
// serves a warp in as many passes as its busiest bank has different words to give.
struct Counts {
  int64_t instructions = 0;        // A warp's, however many lanes run it.
  int64_t lines = 0, sectors = 0;  // Summed over each warp's accesses.
  int64_t atomic_sectors = 0;      // Of atomics, again for each lane that meets another's address.
  int64_t most_atomics = 0;        // How many of those fall on the busiest sector.
  int64_t distinct_bytes = 0;      // Of sectors that are read, plus those that are written.
  int64_t reread_bytes = 0;        // Of sectors that come again after the cache has dropped them.
  int64_t shared_passes = 0;       // A shuffle is one too.
  int64_t bank_conflicts = 0;      // How many of those passes a better layout would save.
  int64_t barriers = 0;            // A block's.
  int64_t chains = 0;              // Each block's longest chain of dependent loads, summed.
  // The most that one block has. Its accesses are its lines and its passes.
  int64_t longest_chain = 0, most_instructions = 0, most_accesses = 0;
  int64_t hit_sectors = 0;  // Those that L1 serves: all but the first reads of a small array.
};

class Counter {
 public:
  // Each of `arrays` is counted as if it began on a line, as XLA's do on a GPU.
  explicit Counter(int64_t cache_bytes, std::vector<Extent> arrays = {})
      : cache_bytes_(cache_bytes), arrays_(std::move(arrays)) {}

  // Call this before the instruction runs, as that may overwrite its addresses.
  void Count(const Instruction& instruction, Warp& warp, uint32_t lanes);
  void EndPhase(bool at_barrier);
  void EndBlock();

  Counts counts() const;

 private:
  struct Sector {
    uint32_t last_touched[2];  // By a read and a write, in transfers so far. 0 is never.
    uint32_t atomics;
  };

  // What one load instruction has read. A small span of addresses counts as a small array, since
  // the pieces of a workspace are not known here.
  struct Span {
    uint64_t first = UINT64_MAX, last = 0;
    int64_t sectors = 0;
  };

  void FollowChains(const Instruction& instruction, Warp& warp, uint32_t lanes);
  void CountGlobal(const Instruction& instruction, const Warp::Values& addresses, uint32_t lanes);
  void CountShared(const Instruction& instruction, const Warp::Values& addresses, uint32_t lanes);
  void Touch(Sector& sector, bool writes);
  Sector& SectorAt(uint64_t number);

  int64_t cache_bytes_;
  std::vector<Extent> arrays_;
  Counts counts_, before_block_;
  // Time is measured in dependent loads. It is when the phase began, and its slowest warp's now.
  int64_t phase_began_ = 0, latest_ = 0;
  uint32_t transfers_ = 0;
  std::unordered_map<const Instruction*, Span> reads_;
  std::unordered_map<uint64_t, std::unique_ptr<Sector[]>> pages_;
};

}  // namespace jaxext::ptx
