// Packing a group of narrow rows side by side, which is a transposition.
#pragma once

#include "csrc/cpu/base/tile_view.h"

namespace jaxext::cpu {

using Interleaver = void (*)(const TileView& tile, int64_t count, char* packed);

// For a tile whose group is a power of two above 1. Null if its rows have another size than 2, 4,
// 8 or 16 bytes.
Interleaver ChooseInterleaver(const TileView& tile);

// Unpacks as many of the first `count` rows as vectors can, and says how many that was.
int64_t Deinterleave(const TileView& tile, int64_t count, const char* packed);

}  // namespace jaxext::cpu
