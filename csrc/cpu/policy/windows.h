// How work on windows is divided, and which paths pay for it.
#pragma once

#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

// How many points to work through together, so that what is kept for them stays in the cache.
int64_t PointsForCache(const Windows& windows, DType dtype);

// How many windows ahead to prefetch, or 0. The processor has many of a large one's loads in
// flight.
constexpr int WindowsAhead(int64_t window_bytes, int64_t grid_bytes) {
  if (!IsBeyondCache(window_bytes <= 128 ? grid_bytes : grid_bytes / 6)) return 0;
  return window_bytes <= 128 ? 16 : window_bytes <= 1024 ? 4 : 1;
}

// A short line fills little of a vector, and one that overlaps the line just stored waits for that.
inline bool PaysToSpreadByCell(const Windows& windows) {
  return windows.size[windows.rank - 1] <= 3;
}

inline bool PaysToReadByCell(const Windows& windows, DType dtype) {
  return PaysToSpreadByCell(windows) &&
         (IsHalf(dtype) || WindowBytes(windows, dtype) <= 4 * ComponentBytes(dtype));
}

// Each row of outer is cut along the first axis into about `slabs`, of between `least` and `most`
// cells. If the points are sorted by slab, that is in so many `pages` for each batch.
struct SlabSplit {
  int64_t slabs, least, most, pages;
};
SlabSplit SplitSlabs(const AddWindowsArgs& args, int64_t threads);

}  // namespace jaxext::cpu
