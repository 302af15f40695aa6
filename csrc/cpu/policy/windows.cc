#include "csrc/cpu/policy/windows.h"

#include <numeric>

namespace jaxext::cpu {

int64_t PointsForCache(const Windows& windows, DType dtype) {
  const int64_t taps = std::accumulate(windows.size, windows.size + windows.rank, int64_t{0});
  const int64_t line = windows.size[windows.rank - 1] * windows.channels * ElementBytes(dtype);
  return Max<int64_t>(2 * kPolicy.staging / (line + taps * ComponentBytes(dtype) + 1) & ~15, 16);
}

SlabSplit SplitSlabs(const AddWindowsArgs& args, int64_t threads) {
  const Windows& windows = args.windows;
  const int64_t n = windows.grid[0], rows = windows.batch * windows.outer;
  const int64_t grid_bytes = ResultExtent(args).bytes,
                window_bytes = WindowBytes(windows, args.dtype);
  const int64_t shares = rows >= 4 * threads ? 1 : threads / std::gcd(rows, threads);
  const bool is_dense = Cost(windows, args.dtype) > grid_bytes / 8;
  // Small weighted windows gain less from slabs that fit the cache than the sort would cost them.
  const bool misses_much = IsBeyondCache(grid_bytes / rows / shares) && is_dense &&
                           (!windows.weighted || window_bytes > 2048);
  if (!Takes("sorted_slabs", shares > kPolicy.scans + 1 || misses_much || IsHalf(args.dtype)))
    return {shares, 1, n, 0};
  // Each slab reads its points from all over their arrays, which for small windows costs more than
  // the grid's misses.
  const int64_t most_bytes = windows.weighted ? 8 * kPolicy.cache : kPolicy.cache;
  const int64_t most = is_dense || IsHalf(args.dtype) ? most_bytes / (grid_bytes / rows / n) : n;
  // Each slab that a window reaches into pays for the point again, so only long ones are cut up.
  const int64_t size = windows.size[0];
  int64_t least = size / 8;
  if (threads <= kPolicy.scans + 1)
    least = Max(least, 2 * size / CeilDiv(window_bytes + 1, kPolicy.window_share));
  if (windows.rank == 1) least = Max(least, Min(16 * size, CeilDiv(n * rows, threads)));
  const int64_t pages = Max(CeilDiv(threads, windows.batch), windows.points * 4 / kPolicy.page);
  return {CeilDiv(threads, rows), least, Max(most, least), AtLeastOne(pages, windows.points)};
}

}  // namespace jaxext::cpu
