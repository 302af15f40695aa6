#include "csrc/cpu/window/tap_offsets.h"

#include <algorithm>
#include <utility>

#include "csrc/cpu/base/isa.h"

namespace jaxext::cpu {
namespace {

// Returns whether a tap has no cell.
bool FindTaps(const BoxAxis& given, int64_t stride, const int32_t* __restrict starts, int count,
              int64_t pitch, int64_t* __restrict offsets) {
  const BoxAxis along = given;
  int32_t inside = 0, places[kMostBlockPoints], least = 0;
  for (int p = 0; p < count; ++p) inside += along.Holds(starts[p]);
  if (inside == count && stride <= UINT32_MAX && along.size) {
    for (int p = 0; p < count; ++p)
      offsets[p] = uint64_t{uint32_t(starts[p] - along.low)} * uint32_t(stride);
    for (int tap = 1; tap < along.size; ++tap) {
      for (int p = 0; p < count; ++p) offsets[tap * pitch + p] = offsets[p] + tap * stride;
    }
    return false;
  }
  std::copy_n(starts, count, places);
  for (int tap = 0; tap < along.size; ++tap, offsets += pitch) {
    int32_t cells[kMostBlockPoints];  // A gap is negative.
    for (int p = 0; p < count; ++p) {
      cells[p] = along.WholeCell(places[p]) < 0 ? TapOffsets::kDropped / -TapOffsets::kInOtherShard
                                                : Max(along.Cell(places[p]), -1);
      least = Min(least, cells[p]), places[p] = along.Next(places[p]);
    }
    for (int p = 0; p < count; ++p)
      offsets[p] = cells[p] * (cells[p] < 0 ? -TapOffsets::kInOtherShard : stride);
  }
  return least < 0;
}

void FindNearestInside(const Box& box, const int32_t (*all_starts)[kMostBlockPoints],
                       const int64_t* __restrict grids, int64_t units, int shift,
                       Corners& __restrict corners) {
  const int count = corners.count;
  int32_t worst[kMostBlockPoints], inside = 0, at_edge = 0, is_any_moved = 0;
  uint32_t offsets[kMostBlockPoints] = {};
  for (int a = 0; a < box.rank(); ++a) {
    const BoxAxis along = box.axes()[a];
    const int32_t* __restrict starts = all_starts[a];
    const uint32_t stride = along.stride * units;
    int32_t moved = along.size > along.n;
    for (int p = 0; p < count; ++p) {
      const int32_t cell = Min(Max(starts[p] - along.low, 0), along.n - along.size);
      offsets[p] += cell * stride, moved |= starts[p] - along.low - cell;
    }
    if (moved && !std::exchange(is_any_moved, 1)) std::fill_n(worst, count, kInside);
    if (!moved) continue;
    for (int p = 0; p < count; ++p)
      worst[p] |= !along.Holds(starts[p]) * kAtEdge | !along.MayTouch(starts[p]) * kOutside;
  }
  for (int p = 0; p < count; ++p)
    corners.offsets[p] = (uint64_t(grids[p] - grids[0]) >> shift) + offsets[p];
  if (!is_any_moved) return void(corners.inside = count);
  for (int p = 0; p < count; ++p)
    corners.whereabouts[p] = worst[p], inside += !worst[p], at_edge += worst[p] == kAtEdge;
  corners.inside = inside, corners.at_edge = at_edge;
}

void AddAllOffsets(const int64_t* a, const int64_t* __restrict b, int count, int64_t* out) {
  for (int p = 0; p < count; ++p) out[p] = a[p] + b[p];
}

}  // namespace

void TapOffsets::Find(const Box& box, int64_t cell_bytes, const int32_t (*starts)[kMostBlockPoints],
                      int count) {
  int64_t taps = 0;
  for (int a = 0; a < box.rank(); ++a) taps += box.axes()[a].size;
  pitch_ = (count + 7) & -8, has_gaps_ = false;
  int64_t* next = memory_.Reserve<int64_t>(taps * pitch_);
  for (int a = 0; a < box.rank(); next += box.axes()[a++].size * pitch_) {
    const BoxAxis& along = box.axes()[a];
    has_gaps_ |= Dispatch<&FindTaps>()(along, along.stride * cell_bytes, starts[a], count, pitch_,
                                       rows_[a] = next);
  }
}

Corners::Corners(const Box& box, const int32_t (*starts)[kMostBlockPoints], const int64_t* grids,
                 int count, int64_t units, int shift)
    : count(count) {
  Dispatch<&FindNearestInside>()(box, starts, grids, units, shift, *this);
  std::fill_n(offsets + count, kPointsAhead, offsets[count - 1]);
  std::fill_n(whereabouts + count, 8, kInside);
}

int Corners::ListOthers(uint32_t* list) const {
  int listed = 0;
  for (int first = 0; first < count; first += 8) {
    uint64_t eight;
    std::memcpy(&eight, whereabouts + first, 8);
    for (int p = first; eight; ++p, eight >>= 8)
      list[listed] = p, listed += (eight & 255) != kInside;
  }
  return listed;
}

void Grids::Find(int64_t first_point, int count) {
  if (first_point + count <= valid_until_) return;
  int64_t address = first_ + first_point / points_ * bytes_, left = points_ - first_point % points_;
  valid_until_ = left >= count ? first_point + left : 0;
  for (int p = 0, all = left > count ? kMostBlockPoints : count; p < all; ++p) {
    addresses[p] = address;
    if (--left == 0) left = points_, address += bytes_;
  }
}

void AddOffsets(const int64_t* a, const int64_t* b, int count, int64_t* out) {
  Dispatch<&AddAllOffsets>()(a, b, count, out);
}

}  // namespace jaxext::cpu
