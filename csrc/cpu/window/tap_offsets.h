// Where the cells of some windows lie, at an edge as inside. Along each axis a tap has an offset in
// bytes, and a cell's address is its grid's plus the offsets of its taps.
#pragma once

#include "csrc/cpu/base/memory.h"
#include "csrc/cpu/window/box.h"

namespace jaxext::cpu {

class TapOffsets {
 public:
  // The offsets of a tap with no cell. Either makes an address negative, and the second is lower
  // than any sum of the first.
  static constexpr int64_t kInOtherShard = -(int64_t{1} << 57), kDropped = 8 * kInOtherShard;

  void Find(const Box& box, int64_t cell_bytes, const int32_t (*starts)[kMostBlockPoints],
            int count);

  // One for each point.
  const int64_t* Of(int axis, int tap) const { return rows_[axis] + tap * pitch_; }

  bool has_gaps() const { return has_gaps_; }

 private:
  Scratch memory_;
  int64_t *rows_[kMaxWindowRank], pitch_;
  bool has_gaps_;
};

enum Whereabouts : uint8_t { kInside = 0, kAtEdge = 1, kOutside = 3 };

// For each window, the nearest that lies inside the grid, if one can.
struct Corners {
  // A cell has `units` of 2^`shift` bytes, and a grid fewer than 2^32.
  Corners(const Box& box, const int32_t (*starts)[kMostBlockPoints], const int64_t* grids,
          int count, int64_t units, int shift);

  // Lists the windows that are not inside. Returns how many.
  int ListOthers(uint32_t* list) const;

  int count, inside = 0, at_edge = 0;
  uint64_t offsets[kMostBlockPoints + kPointsAhead];  // In units, from the first grid.
  uint8_t whereabouts[kMostBlockPoints + 8];          // Unless all are inside.
};

// The address of each point's grid, for a block of points.
class Grids {
 public:
  // Each grid has so many `points`.
  Grids(const void* first, int64_t bytes, int64_t points)
      : first_(reinterpret_cast<intptr_t>(first)), bytes_(bytes), points_(points) {}

  // The blocks come in order.
  void Find(int64_t first_point, int count);

  int64_t addresses[kMostBlockPoints];

 private:
  const int64_t first_, bytes_, points_;
  int64_t valid_until_ = 0;  // The point at which the addresses change.
};

// out = a + b.
void AddOffsets(const int64_t* a, const int64_t* b, int count, int64_t* out);

}  // namespace jaxext::cpu
