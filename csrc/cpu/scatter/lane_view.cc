#include "csrc/cpu/scatter/lane_view.h"

#include "csrc/cpu/memory.h"
#include "csrc/cpu/scatter/interleave.h"

namespace jaxext::cpu {
namespace {

// Calls copy(cell in the lane, offset when packed, bytes) for the first `members` of each row.
template <class Copy>
void ForCells(const LaneView& lane, int64_t members, const uint32_t* picked, int64_t count,
              Copy copy) {
  WithKnownWidth(lane.bytes, [&, lane](auto bytes) {
    for (int64_t g = 0; g < members; ++g) {
      char* member = lane.Member(g);
      for (int64_t i = 0; i < count; ++i) {
        copy(member + (picked ? picked[i] : i) * lane.stride, (i * lane.group + g) * bytes, bytes);
      }
    }
  });
}

}  // namespace

void Pack(const LaneView& lane, const uint32_t* picked, int64_t count, char* packed) {
  if (lane.group > 1 && !picked) {
    if (const Interleaver interleave = ChooseInterleaver(lane))
      return interleave(lane, count, packed);
  }
  ForCells(lane, lane.group, picked, count, [packed](const char* cell, int64_t at, auto bytes) {
    CopyRow(packed + at, cell, bytes);
  });
}

void Unpack(const LaneView& lane, const uint32_t* picked, int64_t count, const char* packed) {
  const int64_t done = picked ? 0 : Deinterleave(lane, count, packed);
  packed += done * lane.PackedBytes();
  ForCells(lane.From(done), lane.members, picked, count - done,
           [packed](char* cell, int64_t at, auto bytes) { CopyRow(cell, packed + at, bytes); });
}

const char* Packed(const LaneView& lane, const uint32_t* picked, int64_t first, int64_t count,
                   Scratch& scratch) {
  if (!picked && lane.IsPacked()) return lane.From(first).data;
  char* packed = scratch.Reserve(count * lane.PackedBytes());
  Pack(picked ? lane : lane.From(first), picked ? picked + first : nullptr, count, packed);
  return packed;
}

void Initialise(const LaneView& lane, const LaneView& from, int64_t count) {
  if (lane.data == from.data) return;
  const bool contiguous = lane.bytes == lane.stride;
  const int64_t pieces = contiguous ? 1 : count, bytes = (contiguous ? count : 1) * lane.bytes;
  for (int64_t g = 0; g < lane.members; ++g) {
    for (int64_t i = 0; i < pieces; ++i) {
      const int64_t at = g * lane.member_stride + i * lane.stride;
      if (from.data) {
        std::memcpy(lane.data + at, from.data + at, bytes);
      } else {
        std::memset(lane.data + at, 0, bytes);
      }
    }
  }
}

}  // namespace jaxext::cpu
