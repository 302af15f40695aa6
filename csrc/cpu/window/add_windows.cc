// `add_patches` and `spread` as a job, slab by slab.
#include <algorithm>

#include "csrc/cpu/product/factors.h"
#include "csrc/cpu/window/slabs.h"

namespace jaxext::cpu {
namespace {

// Whether a cell could get a whole run of terms. Where windows are large, it is worth finding out:
// the starts are counted in squares of a window's size, and a cell's windows start in at most four.
bool MayFillRun(const Geometry& geometry, const Box& box, SlabPoints points, int64_t first_point) {
  const Range &down = box.ranges[Min(box.first, Geometry::kLast - 1)], &across = box.last();
  if (across.mode != OutOfRange::kDrop) return true;  // One point can give a cell several terms.
  if (points.count < kRun) return false;
  auto squares = [](const Range& range) { return (range.high - range.low) / range.size + 3; };
  const int64_t width = squares(across), all = squares(down) * width;
  if (geometry.block < kLeastCellsToSurvey || all > 4 * points.count) return true;
  std::vector<int64_t> counts(all);
  for (int64_t i = 0; i < points.count; ++i) {
    const Corner corner(geometry, first_point + points[i]);
    auto square = [&](const Range& range) {
      return std::clamp<int64_t>(
          (corner.at[&range - box.ranges] - range.low + range.size) / range.size, 0,
          squares(range) - 1);
    };
    ++counts[square(down) * width + square(across)];
  }
  for (int64_t i = 0; i + width + 1 < all; ++i) {
    if (counts[i] + counts[i + 1] + counts[i + width] + counts[i + width + 1] >= kRun) return true;
  }
  return false;
}

// The slabs are counted through all rows of outer.
void AddSlabs(const AddWindowsArgs& args, const SlabSplit& split, const PointsBySlab& sorted,
              int64_t begin, int64_t end) {
  const Windows& windows = args.windows;
  const Geometry geometry(windows);
  const PatchLoop loop = ChoosePatchLoop(args.op, args.dtype);
  const int64_t cell_bytes = windows.channels * ElementBytes(args.dtype);
  const int64_t value_bytes = ValueBytes(windows, args.dtype) / windows.batch / windows.outer;
  const bool widens = loop.ordered && IsHalf(args.dtype);
  CellSums sums(args.op, args.dtype);
  Scratch wide, scratch;
  for (int64_t number = begin; number < end; ++number) {
    const int64_t row = number / split.slabs, batch = row / windows.outer;
    const int64_t low = number % split.slabs << split.height_bits;
    const Box box(geometry, low, Min(low + (int64_t{1} << split.height_bits), windows.grid[0]));
    const int64_t at = (row * geometry.cells + low * box.ranges[box.first].stride) * cell_bytes;
    const int64_t bytes = box.cells() * cell_bytes;
    char* const result = static_cast<char*>(args.result) + at;
    if (!args.grid) std::memset(result, 0, bytes);
    if (args.grid && args.grid != args.result) {
      std::memcpy(result, static_cast<const char*>(args.grid) + at, bytes);
    }
    const SlabPoints points = sorted.In(batch, number % split.slabs);
    if (points.count == 0 || value_bytes == 0 || geometry.block == 0) continue;
    const bool is_apart =
        split.slabs > 1 && SumsApart(bytes, points.count * geometry.block * cell_bytes);
    char* const open = widens || is_apart ? wide.Reserve(bytes << widens) : result;
    if (open != result)
      widens ? Widen(args.dtype, open, result, bytes) : CopyRow(open, result, bytes);
    const bool may_fill = loop.ordered && MayFillRun(geometry, box, points, batch * windows.points);
    sums.Begin(open, box.cells(), cell_bytes << widens, may_fill);
    const Slab slab{geometry,
                    box,
                    points,
                    batch * windows.points,
                    static_cast<const char*>(args.values) + row * value_bytes,
                    cell_bytes / loop.value_bytes,
                    sums,
                    scratch};
    windows.weighted ? Spread(args, slab) : loop.add(slab);
    sums.Finish();
    if (open != result)
      widens ? Narrow(args.dtype, result, open, bytes) : CopyRow(result, open, bytes);
  }
}

}  // namespace

Job AddWindowsJob(const AddWindowsArgs& args, int64_t threads) {
  const int64_t result_bytes = ResultExtent(args).bytes;
  if (result_bytes == 0) return {};
  if (args.grid != args.result) AdviseHugePages(args.result, result_bytes);
  const SlabSplit split = SplitSlabs(args, threads);
  const auto sorted = std::make_shared<PointsBySlab>(args.windows, split);
  const int64_t slabs = args.windows.batch * args.windows.outer * split.slabs;
  Job job = PointsBySlab::Stages(sorted);
  job.push_back({split.tasks, [=](int64_t task) {
                   AddSlabs(args, split, *sorted, TileStart(slabs, split.tasks, task),
                            TileStart(slabs, split.tasks, task + 1));
                 }});
  return job;
}

}  // namespace jaxext::cpu
