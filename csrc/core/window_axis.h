// Which cells a window names along one axis.
//
// A place is a position along the axis, inside the grid or not. A mode turns a place into a cell of
// the whole grid, of which the array at hand may hold only the shard from `low` on.
#pragma once

#include "csrc/core/portable.h"
#include "jaxext/types.h"

namespace jaxext {

inline constexpr const char* kAxisModes =
    "mode must be drop (0), clip (1), modulo (2), mirror (3) or reflect (4)";

constexpr bool IsAxisMode(OutOfRange mode) {
  return mode >= OutOfRange::kDrop && mode <= OutOfRange::kReflect;
}

// The cells [begin, end) and [0, wrapped_end). Either may be empty.
struct Reach {
  int32_t begin, end, wrapped_end;
};

// `count` tiles of an axis from `first` on, going round past the last.
struct TileSpan {
  int32_t first, count;
};

struct WindowAxis {
  int32_t n = 1, size = 1;  // Of the shard, and of a window.
  int32_t whole = 1, low = 0;
  int32_t period = 0;  // After which the places repeat, if they do.
  // A place before the grid is cell `bottom`, and one after it is `top - slope * place`.
  int32_t bottom = -1, top = -1, slope = 0;

  WindowAxis() = default;
  WindowAxis(int64_t n, int64_t size, OutOfRange mode, int64_t whole)
      : n(n), size(size), whole(whole) {
    if (whole == 0) return;
    if (mode == OutOfRange::kClip) bottom = 0, top = whole - 1;
    if (mode == OutOfRange::kModulo) period = whole;
    if (mode == OutOfRange::kMirror) slope = 1, top = 2 * whole - 2, period = Max(top, 1);
    if (mode == OutOfRange::kReflect) slope = 1, top = 2 * whole - 1, period = top + 1;
  }

  JAXEXT_HD bool drops() const { return !period && bottom; }
  JAXEXT_HD bool wraps() const { return period && !slope; }

  // A low that does not fit is moved until it does.
  JAXEXT_HD WindowAxis From(int32_t given_low) const {
    WindowAxis shard = *this;
    shard.low = Min(Max(given_low, 0), whole - n);
    return shard;
  }

  // A start with the same cells, which is in the first period, or else within a window of the grid.
  // The functions below take such starts, and the places that Next and After give after them.
  template <class Int>
  JAXEXT_HD int32_t Near(Int start) const {
    if (!period) return Min<Int>(Max<Int>(start, -size), whole);
    if (start < -period || start >= period) start %= period;
    return start < 0 ? start + period : start;
  }

  JAXEXT_HD int32_t Next(int32_t place) const { return place + 1 == period ? 0 : place + 1; }

  JAXEXT_HD int32_t After(int32_t start, uint32_t steps) const {
    const uint32_t place = start + steps;
    return period && place >= static_cast<uint32_t>(period) ? place % period : place;
  }

  // Negative if it is dropped.
  JAXEXT_HD int32_t WholeCell(int32_t place) const {
    return place >= whole ? top - slope * place : Max(place, bottom);
  }

  // Counted from `low`. Negative if it is dropped, or in another shard.
  JAXEXT_HD int32_t Cell(int32_t place) const {
    const int32_t cell = WholeCell(place) - low;
    return cell < n ? cell : -1;
  }

  // Whether the window lies in adjacent cells of the shard. This takes any start.
  JAXEXT_HD bool Holds(int32_t start) const { return (start >= low) & (start <= low + n - size); }

  JAXEXT_HD Reach ReachOf(int32_t start) const {
    int32_t begin = start, end = 0, wrapped_end = 0;
    if (!period) {
      end = start + size;
      if (!bottom) begin = Min(begin, whole - 1), end = Max(end, 1);
    } else if (!slope) {
      end = start + Min(size, whole), wrapped_end = end - whole;
    } else {
      // Between its ends, the window may turn round at either edge.
      const int32_t steps = Min(size, period) - 1, beyond = steps - (period - start);
      const int32_t a = WholeCell(start), b = WholeCell(beyond < 0 ? start + steps : beyond);
      const bool meets_top = start < whole ? steps >= whole - 1 - start : beyond >= whole - 1;
      begin = beyond < 0 ? Min(a, b) : 0, end = meets_top ? whole : Max(a, b) + 1;
    }
    if (size == 0) return {};
    return {Max(begin - low, 0), Min(end - low, n), Min(wrapped_end - low, n)};
  }

  // Those that a window touches. `tile_of` gives a cell's tile.
  template <class TileOf>
  JAXEXT_HD TileSpan Tiles(int32_t start, int32_t tiles, TileOf tile_of) const {
    const auto [begin, end, wrapped_end] = ReachOf(start);
    const int32_t wrapped = wrapped_end > 0 ? tile_of(wrapped_end - 1) + 1 : 0;
    if (begin >= end) return {0, wrapped};
    const int32_t first = tile_of(begin);
    return {first, Min<int32_t>(tile_of(end - 1) - first + 1 + wrapped, tiles)};
  }
};

}  // namespace jaxext
