#include "csrc/cpu/base/tile_view.h"

namespace jaxext::cpu {
namespace {

// Calls copy(its bytes in the tile, their offset when packed, their number) for the first `members`
// of each row.
template <class Copy>
void ForMembers(const TileView& tile, int64_t members, const uint32_t* picked, int64_t count,
                Copy copy) {
  WithKnownWidth(tile.bytes, [&, tile](auto bytes) {
    for (int64_t g = 0; g < members; ++g) {
      char* member = tile.Member(g);
      for (int64_t i = 0; i < count; ++i) {
        copy(member + (picked ? picked[i] : i) * tile.stride, (i * tile.group + g) * bytes, bytes);
      }
    }
  });
}

}  // namespace

void Pack(const TileView& tile, const uint32_t* picked, int64_t count, char* packed) {
  if (tile.group > 1 && !picked) {
    if (const Interleaver interleave = ChooseInterleaver(tile))
      return interleave(tile, count, packed);
  }
  ForMembers(tile, tile.group, picked, count, [packed](const char* member, int64_t at, auto bytes) {
    CopyRow(packed + at, member, bytes);
  });
}

void Unpack(const TileView& tile, const uint32_t* picked, int64_t count, const char* packed) {
  const int64_t done = picked ? 0 : Deinterleave(tile, count, packed);
  packed += done * tile.PackedBytes();
  ForMembers(
      tile.From(done), tile.members, picked, count - done,
      [packed](char* member, int64_t at, auto bytes) { CopyRow(member, packed + at, bytes); });
}

const char* Packed(const TileView& tile, const uint32_t* picked, int64_t first, int64_t count,
                   Scratch& scratch) {
  if (!picked && tile.IsPacked()) return tile.From(first).data;
  char* packed = scratch.Reserve(count * tile.PackedBytes());
  Pack(picked ? tile : tile.From(first), picked ? picked + first : nullptr, count, packed);
  return packed;
}

void Initialise(const TileView& tile, const TileView& from, int64_t count) {
  if (tile.data == from.data) return;
  const bool contiguous = tile.bytes == tile.stride;
  const int64_t pieces = contiguous ? 1 : count, bytes = (contiguous ? count : 1) * tile.bytes;
  for (int64_t g = 0; g < tile.members; ++g) {
    for (int64_t i = 0; i < pieces; ++i) {
      const int64_t at = g * tile.member_stride + i * tile.stride;
      if (from.data) {
        std::memcpy(tile.data + at, from.data + at, bytes);
      } else {
        std::memset(tile.data + at, 0, bytes);
      }
    }
  }
}

}  // namespace jaxext::cpu
