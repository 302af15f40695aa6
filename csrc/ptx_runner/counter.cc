#include "csrc/ptx_runner/counter.h"

namespace jaxext::ptx {
namespace {

constexpr int kSectorBytes = 32, kLineBytes = 128, kBanks = 32, kWordBytes = 4;
constexpr int64_t kSectorsInL1 = (64 << 10) / kSectorBytes;

// The values that some lanes hold, in ascending order.
struct Sorted {
  uint64_t at[kLanes];
  int size = 0;

  Sorted(const Warp::Values& values, uint32_t lanes, int64_t offset) {
    for (; lanes; lanes &= lanes - 1) at[size++] = values[__builtin_ctz(lanes)] + offset;
    if (!std::is_sorted(at, at + size)) std::sort(at, at + size);
  }
  bool Begins(int i, int unit) const { return i == 0 || at[i] / unit != at[i - 1] / unit; }
};

}  // namespace

void Counter::Count(const Instruction& instruction, Warp& warp, uint32_t lanes) {
  ++counts_.instructions;
  FollowChains(instruction, warp, lanes);
  if (!lanes) return;
  if (instruction.address != kNoRegister) {
    const Warp::Values& addresses = warp.registers[instruction.address];
    if (instruction.space == Space::kGlobal) CountGlobal(instruction, addresses, lanes);
    if (instruction.space == Space::kShared) CountShared(instruction, addresses, lanes);
  }
  counts_.shared_passes += instruction.role == Instruction::kShuffle;
  if (instruction.role == Instruction::kMatch) {
    // A card goes through the different keys one at a time.
    const Sorted keys(warp.registers[instruction.operands[1]], lanes, 0);
    for (int i = 1; i < keys.size; ++i) counts_.instructions += keys.Begins(i, 1);
  }
}

// A load depends on its operands and on the conditions of the branches before it. The assembler may
// move it ahead of all else but a barrier or the end of a loop's turn. A warp issues in order, so
// past those it also waits for every value that has been used.
void Counter::FollowChains(const Instruction& instruction, Warp& warp, uint32_t lanes) {
  warp.waited = Max(warp.waited, phase_began_);
  int64_t ready = warp.waited;
  if (instruction.guard != kNoRegister) ready = Max(ready, warp.ready[instruction.guard]);
  for (size_t i = instruction.results; i < instruction.operands.size(); ++i) {
    ready = Max(ready, warp.ready[instruction.operands[i]]);
  }
  // The assembler removes a move by naming its source.
  if (instruction.role != Instruction::kMove) warp.needed = Max(warp.needed, ready);
  ready += lanes && instruction.address != kNoRegister && instruction.space == Space::kGlobal;
  for (int i = 0; i < instruction.results; ++i) warp.ready[instruction.operands[i]] = ready;
  if (instruction.skips) {
    warp.waited = ready;
  } else if (instruction.kind != Instruction::kCompute ||
             instruction.role == Instruction::kWarpBarrier) {
    latest_ = Max(latest_, warp.waited = warp.needed);
  }
}

void Counter::CountGlobal(const Instruction& instruction, const Warp::Values& addresses,
                          uint32_t lanes) {
  int64_t offset = instruction.offset;
  const Extent first{reinterpret_cast<void*>(addresses[__builtin_ctz(lanes)] + offset), 1};
  const auto array = std::find_if(arrays_.begin(), arrays_.end(),
                                  [&](const Extent& each) { return each.Overlaps(first); });
  if (array != arrays_.end()) {
    // Far from every other, and on a line.
    offset += ((array - arrays_.begin() + 1) << 48) - reinterpret_cast<intptr_t>(array->data);
  }
  const Sorted sorted(addresses, lanes, offset);
  const int64_t sectors_before = counts_.sectors;
  int turns = 0, repeats = 0;
  for (int i = 0; i < sorted.size; ++i) {
    counts_.lines += sorted.Begins(i, kLineBytes);
    const bool begins_sector = sorted.Begins(i, kSectorBytes);
    if (!begins_sector && instruction.access != Access::kAtomic) continue;
    Sector& sector = SectorAt(sorted.at[i] / kSectorBytes);
    if (begins_sector) {
      ++counts_.sectors;
      if (instruction.access != Access::kWrite) Touch(sector, false);
      if (instruction.access != Access::kRead) Touch(sector, true);
      turns = 0;
    }
    repeats = sorted.Begins(i, 1) ? 1 : repeats + 1;
    if (instruction.access == Access::kAtomic && repeats > turns) {
      ++turns, ++counts_.atomic_sectors;
      counts_.most_atomics = Max<int64_t>(counts_.most_atomics, ++sector.atomics);
    }
  }
  if (instruction.access != Access::kRead) return;
  Span& span = reads_[&instruction];
  span = {Min(span.first, sorted.at[0] / kSectorBytes),
          Max(span.last, sorted.at[sorted.size - 1] / kSectorBytes),
          span.sectors + counts_.sectors - sectors_before};
}

Counts Counter::counts() const {
  Counts all = counts_;
  for (const auto& [instruction, span] : reads_) {
    const int64_t size = span.last - span.first + 1;
    if (size <= kSectorsInL1) all.hit_sectors += Max<int64_t>(span.sectors - size, 0);
  }
  return all;
}

// Wide accesses are served for half or a quarter of the warp at a time.
void Counter::CountShared(const Instruction& instruction, const Warp::Values& addresses,
                          uint32_t lanes) {
  const int width = Max(instruction.bytes, kWordBytes), together = kBanks * kWordBytes / width;
  for (int first = 0; first < kLanes; first += together) {
    const uint32_t group = lanes & kAllLanes >> (kLanes - together) << first;
    if (!group) continue;
    Warp::Values low;
    ForLanes(group, [&](int lane) { low[lane] = static_cast<uint32_t>(addresses[lane]); });
    const Sorted sorted(low, group, instruction.offset);
    int words[kBanks] = {}, passes = 0;
    for (int i = 0; i < sorted.size; ++i) {
      if (instruction.access != Access::kAtomic && !sorted.Begins(i, kWordBytes)) continue;
      passes = Max(passes, ++words[sorted.at[i] / kWordBytes % kBanks]);
    }
    counts_.shared_passes += passes;
    counts_.bank_conflicts += passes - 1;
  }
}

// The cache has dropped a sector if a whole cache of others has come in since it was last touched.
void Counter::Touch(Sector& sector, bool writes) {
  uint32_t& last = sector.last_touched[writes];
  if (last == 0 || transfers_ - last > cache_bytes_ / kSectorBytes) {
    (last ? counts_.reread_bytes : counts_.distinct_bytes) += kSectorBytes;
    ++transfers_;
  }
  last = transfers_;
}

Counter::Sector& Counter::SectorAt(uint64_t number) {
  constexpr int kInPage = 1 << 14;
  auto& page = pages_[number / kInPage];
  if (!page) page = std::make_unique<Sector[]>(kInPage);
  return page[number % kInPage];
}

void Counter::EndPhase(bool at_barrier) {
  counts_.barriers += at_barrier;
  phase_began_ = latest_;
}

void Counter::EndBlock() {
  auto raise = [](int64_t& most, int64_t value) { most = Max(most, value); };
  auto accesses = [](const Counts& of) { return of.lines + of.shared_passes; };
  counts_.chains = latest_;
  raise(counts_.longest_chain, counts_.chains - before_block_.chains);
  raise(counts_.most_instructions, counts_.instructions - before_block_.instructions);
  raise(counts_.most_accesses, accesses(counts_) - accesses(before_block_));
  before_block_ = counts_;
}

}  // namespace jaxext::ptx
