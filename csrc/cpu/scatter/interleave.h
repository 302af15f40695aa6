// Packing a group of narrow rows side by side, which is a transposition.
#pragma once

#include "csrc/cpu/scatter/lane_view.h"

namespace jaxext::cpu {

using Interleaver = void (*)(const LaneView& lane, int64_t count, char* packed);

// For a lane whose group is a power of two above 1. Null if its cells have another size than 2, 4,
// 8 or 16 bytes.
Interleaver ChooseInterleaver(const LaneView& lane);

// Unpacks as many of the first `count` rows as vectors can, and says how many that was.
int64_t Deinterleave(const LaneView& lane, int64_t count, const char* packed);

}  // namespace jaxext::cpu
