// Instructions in which the lanes of a warp exchange values. The launcher has checked their masks.
#include "csrc/ptx_runner/table.h"

namespace jaxext::ptx {
namespace {

// Sets operand 0 to `of(lane, its mask)`, which may read that register in any lane.
template <class Of>
void Exchange(const Instruction& instruction, Warp& warp, uint32_t lanes, Of of) {
  const Warp::Values& masks = warp.registers[instruction.operands.back()];
  Warp::Values results;
  ForLanes(lanes, [&](int lane) { results[lane] = of(lane, static_cast<uint32_t>(masks[lane])); });
  ForLanes(lanes, [&](int lane) { warp.Operand(instruction, 0)[lane] = results[lane]; });
}

// The lanes whose operand 1 passes `test`.
template <class Test>
uint32_t LanesWhere(const Instruction& instruction, Warp& warp, Test test) {
  const uint64_t* values = warp.Operand(instruction, 1);
  uint32_t found = 0;
  for (int lane = 0; lane < kLanes; ++lane) found |= uint32_t{test(values[lane])} << lane;
  return found;
}

enum class From { kUp, kDown, kButterfly, kIndex };

// A lane whose source is beyond its segment of the warp keeps its own value.
template <From kFrom>
void Shuffle(const Instruction& instruction, Warp& warp, uint32_t lanes) {
  const int first_input = instruction.results;
  Exchange(instruction, warp, lanes, [&](int lane, uint32_t mask) {
    const int step = warp.Operand(instruction, first_input + 1)[lane] & 31;
    const int packed = warp.Operand(instruction, first_input + 2)[lane], segment = packed >> 8 & 31;
    const int limit = (lane & segment) | (packed & 31 & ~segment);
    int source = kFrom == From::kUp          ? lane - step
                 : kFrom == From::kDown      ? lane + step
                 : kFrom == From::kButterfly ? lane ^ step
                                             : (lane & segment) | (step & ~segment);
    const bool is_inside = kFrom == From::kUp ? source >= limit : source <= limit;
    if (!is_inside) source = lane;
    if (!(mask >> source & 1)) throw Fault("a shuffle from a lane outside its mask");
    if (first_input == 2) warp.Operand(instruction, 1)[lane] = is_inside;
    return warp.Operand(instruction, first_input)[source];
  });
}

template <bool kAny>
void Vote(const Instruction& instruction, Warp& warp, uint32_t lanes) {
  const uint32_t ayes =
      LanesWhere(instruction, warp, [](uint64_t vote) -> bool { return vote & 1; });
  Exchange(instruction, warp, lanes,
           [&](int, uint32_t mask) { return kAny ? (ayes & mask) != 0 : ayes & mask; });
}

void Match(const Instruction& instruction, Warp& warp, uint32_t lanes) {
  Exchange(instruction, warp, lanes, [&](int lane, uint32_t mask) {
    const uint32_t own = warp.Operand(instruction, 1)[lane];
    return mask & LanesWhere(instruction, warp, [&](uint32_t key) { return key == own; });
  });
}

// The detector of races could not tell which lanes a barrier of only some has ordered.
void Barrier(const Instruction&, Warp& warp, uint32_t lanes) {
  if (lanes == kAllLanes) warp.memory->BeginStep();
}

}  // namespace

void DefineWarpOperations(Table& table) {
  for (const std::string pattern : {" rrrrr", " r|rrrrr"}) {
    table["shfl.sync.up.b32" + pattern] = &Shuffle<From::kUp>;
    table["shfl.sync.down.b32" + pattern] = &Shuffle<From::kDown>;
    table["shfl.sync.bfly.b32" + pattern] = &Shuffle<From::kButterfly>;
    table["shfl.sync.idx.b32" + pattern] = &Shuffle<From::kIndex>;
  }
  table["vote.sync.ballot.b32 rrr"] = &Vote<false>;
  table["vote.sync.any.pred rrr"] = &Vote<true>;
  table["match.any.sync.b32 rrr"] = &Match;
  table["bar.warp.sync r"] = &Barrier;
}

}  // namespace jaxext::ptx
