// A tile's bytes in the operand, updates or result, and copies between them and packed rows.
#pragma once

#include "csrc/cpu/base/memory.h"

namespace jaxext::cpu {

inline constexpr int kMostInGroup = 16;

// Row i of a tile is the `bytes` at `data + i * stride`, for each of `group` rows of outer.
// Packed, those lie side by side. The last group of a batch may have fewer real members.
struct TileView {
  char* data;
  int64_t stride, bytes;
  int64_t group, members, member_stride;

  TileView From(int64_t row) const {
    TileView view = *this;
    if (data) view.data += row * stride;
    return view;
  }
  // A short group repeats its last member.
  char* Member(int64_t g) const { return data + (g < members ? g : members - 1) * member_stride; }
  bool IsPacked() const { return group == 1 && bytes == stride; }
  int64_t PackedBytes() const { return group * bytes; }
};

// These take rows `picked[0..count)`, or the first `count` rows if `picked` is null.
void Pack(const TileView& tile, const uint32_t* picked, int64_t count, char* packed);
void Unpack(const TileView& tile, const uint32_t* picked, int64_t count, const char* packed);

// Rows `first` onwards of `picked`, or of the tile if that is null, one after another. They are
// copied to `scratch` unless they lie so already.
const char* Packed(const TileView& tile, const uint32_t* picked, int64_t first, int64_t count,
                   Scratch& scratch);

// Copies the first `count` rows of `from`, or zeros if its data is null.
void Initialise(const TileView& tile, const TileView& from, int64_t count);

// Packing a group of narrow rows is a transposition.
using Interleaver = void (*)(const TileView& tile, int64_t count, char* packed);
// For a tile whose group is a power of two above 1. Null if its rows have another size than 2, 4,
// 8 or 16 bytes.
Interleaver ChooseInterleaver(const TileView& tile);

// Unpacks as many of the first `count` rows as vectors can, and says how many that was.
int64_t Deinterleave(const TileView& tile, int64_t count, const char* packed);

}  // namespace jaxext::cpu
