#include "csrc/ptx_runner/launch.h"

#include <numeric>
#include <random>
#include <utility>

#include "csrc/core/subnormals.h"

namespace jaxext::ptx {
namespace {

constexpr int kEnded = -1;  // In place of an instruction's number.
constexpr const char* kParted = "the threads of a block do not all meet at one barrier";

std::vector<uint32_t> Numbers(uint32_t count, bool shuffled) {
  thread_local std::minstd_rand generator;
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (shuffled) std::shuffle(order.begin(), order.end(), generator);
  return order;
}

uint32_t LanesThatRun(const Instruction& instruction, const Warp& warp, uint32_t lanes) {
  if (instruction.guard == kNoRegister) return lanes;
  uint32_t holds = 0;
  const Warp::Values& predicate = warp.registers[instruction.guard];
  for (int lane = 0; lane < kLanes; ++lane) holds |= (predicate[lane] & 1) << lane;
  return lanes & (instruction.guard_negated ? ~holds : holds);
}

// Lanes that a branch has parted. Those furthest behind run first, so that they catch up and join.
class Paths {
 public:
  struct Path {
    int next;
    uint32_t lanes;
  };

  void Add(int next, uint32_t lanes) {
    if (!lanes) return;
    int i = 0;
    while (i < count_ && paths_[i].next > next) ++i;
    if (i < count_ && paths_[i].next == next) return void(paths_[i].lanes |= lanes);
    std::copy_backward(paths_ + i, paths_ + count_, paths_ + count_ + 1);
    paths_[i] = {next, lanes};
    ++count_;
  }
  bool empty() const { return count_ == 0; }
  bool WaitsAt(int next) const { return count_ && paths_[count_ - 1].next == next; }
  Path TakeHindmost() { return paths_[--count_]; }

 private:
  Path paths_[kLanes];
  int count_ = 0;
};

// Whether each lane that has come to a warp operation names itself, and only lanes that have come
// with the same mask.
bool HaveMet(const Instruction& instruction, const Warp& warp, uint32_t lanes) {
  const Warp::Values& masks = warp.registers[instruction.operands.back()];
  while (lanes) {
    const uint32_t mask = masks[__builtin_ctz(lanes)];
    bool agree = (mask & lanes) == mask && (mask & lanes & -lanes);
    ForLanes(mask, [&](int lane) { agree &= static_cast<uint32_t>(masks[lane]) == mask; });
    if (!agree) return false;
    lanes &= ~mask;
  }
  return true;
}

[[noreturn]] void Quote(const std::string& fault, const Instruction& instruction) {
  throw Fault(fault + " at `" + std::string(instruction.text) + "`");
}

// Runs a warp from instruction `from` to a barrier or the end. Returns where it is to resume.
int ExecutePhase(const Kernel& kernel, Warp& warp, int from, uint32_t all_lanes, Counter* counter) {
  Paths paths, stopped;
  std::map<int, uint32_t> waiting;  // For the rest of their mask, by instruction.
  warp.memory->BeginStep();
  for (paths.Add(from, all_lanes); !paths.empty();) {
    auto [next, lanes] = paths.TakeHindmost();
    for (bool straight = true; straight && !paths.WaitsAt(next);) {
      const Instruction& instruction = kernel.instructions.at(next++);
      uint32_t running = LanesThatRun(instruction, warp, lanes);
      if (instruction.role >= Instruction::kShuffle) {
        if (!waiting.empty()) running |= std::exchange(waiting[next - 1], 0);
        if (!HaveMet(instruction, warp, running)) {
          waiting[next - 1] = running;
          lanes &= ~running;
          break;
        }
        lanes |= running;
      }
      if (counter) counter->Count(instruction, warp, running);
      if (instruction.kind == Instruction::kCompute) {
        try {
          instruction.compute(instruction, warp, running);
        } catch (const Fault& fault) {
          Quote(fault.what(), instruction);
        }
        continue;
      }
      if (instruction.kind == Instruction::kBranch) paths.Add(instruction.target, running);
      if (instruction.kind == Instruction::kBarrier) stopped.Add(next, running);
      if (instruction.kind == Instruction::kReturn) stopped.Add(kEnded, running);
      lanes &= ~running;
      straight = !running;
    }
    paths.Add(next, lanes);
  }
  for (const auto& [at, lanes] : waiting) {
    if (lanes) Quote("a mask that does not name the lanes that arrive", kernel.instructions[at]);
  }
  const int resume = stopped.TakeHindmost().next;
  if (!stopped.empty()) throw Fault(kParted);
  return resume;
}

Warp NewWarp(const Kernel& kernel, Memory& memory, uint32_t blocks) {
  Warp::Values undefined;
  undefined.fill(0xfdfdfdfdfdfdfdfd);
  Warp warp{&memory, std::vector<Warp::Values>(kernel.registers, undefined)};
  for (const auto& [value, place] : kernel.constants) warp.registers[place].fill(value);
  warp.registers[kGridSize].fill(blocks);
  return warp;
}

}  // namespace

void Launch(const Kernel& kernel, uint32_t blocks, int threads, void** arguments,
            Counter* counter) {
  const KeepSubnormals mode;
  Memory memory(kernel, arguments, !counter);
  const std::vector<uint32_t> warp_order = Numbers(CeilDiv(threads, kLanes), !counter);
  // With no barrier each warp ends before the next begins, so they can share registers.
  const bool has_barriers =
      std::any_of(kernel.instructions.begin(), kernel.instructions.end(),
                  [](const Instruction& each) { return each.kind == Instruction::kBarrier; });
  std::vector<Warp> warps(has_barriers ? warp_order.size() : 1, NewWarp(kernel, memory, blocks));

  for (uint32_t block : Numbers(blocks, !counter)) {
    memory.BeginBlock();
    for (int from = 0, resume = 0; from != kEnded; from = resume) {
      memory.BeginPhase();
      for (uint32_t number : warp_order) {
        Warp& warp = warps[number % warps.size()];
        warp.first_thread = number * kLanes;
        Warp::Values& thread_index = warp.registers[kThreadIndex];
        std::iota(thread_index.begin(), thread_index.end(), warp.first_thread);
        warp.registers[kBlockIndex].fill(block);
        if (counter && from == 0) {
          warp.waited = warp.needed = 0;
          warp.ready.assign(kernel.registers, 0);
        }
        const int absent = Max(warp.first_thread + kLanes - threads, 0);
        const int reached = ExecutePhase(kernel, warp, from, kAllLanes >> absent, counter);
        if (number != warp_order[0] && reached != resume) throw Fault(kParted);
        resume = reached;
      }
      if (counter) counter->EndPhase(resume != kEnded);
    }
    if (counter) counter->EndBlock();
  }
}

}  // namespace jaxext::ptx
