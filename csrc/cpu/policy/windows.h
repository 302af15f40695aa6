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

// Whether so many of `count` windows are at an edge that all may as well be read by cell.
inline bool IsMostlyEdges(const Windows& windows, DType dtype, int at_edge, int count) {
  const int64_t line = windows.size[windows.rank - 1] * windows.channels * ElementBytes(dtype);
  return at_edge * 4 > count * (line <= 8 ? 1 : 3);
}

inline bool PaysToCopyAcrossPoints(const Windows& windows, DType dtype) {
  return WindowBytes(windows, dtype) <= kPolicy.staging / 8 &&
         windows.points * (windows.outer == 1 ? windows.batch : 1) >= kPolicy.few_rows;
}

// Setting up a grid's slab costs as much as adding this many points.
inline bool PaysToFoldBatches(const Windows& windows) {
  return windows.batch >= 16 && windows.points <= 32;
}

// So many stay in the cache together.
inline int64_t BatchesToFold(const AddWindowsArgs& args) {
  return AtLeastOne(kPolicy.cache / 4 / (ResultExtent(args).bytes / args.windows.batch), 1024);
}

// A plan has the weights read out of order, which only large windows of a large grid repay.
inline bool PaysToFollowPlan(const Windows& windows, DType dtype) {
  return WindowBytes(windows, dtype) > kPolicy.small_patch &&
         IsBeyondCache(GridBytes(windows, dtype) / windows.batch / 4);
}

// Each row of outer is cut along the first axis into about `slabs`, of between `least` and `most`
// cells. If the points are sorted by slab, that is in so many `pages` for each batch.
struct SlabSplit {
  int64_t slabs, least, most, pages;
};
SlabSplit SplitSlabs(const AddWindowsArgs& args, int64_t threads);

}  // namespace jaxext::cpu
