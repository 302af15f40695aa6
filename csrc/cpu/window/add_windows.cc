// `add_patches` and `spread` as a job, slab by slab.
#include <algorithm>

#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/window/cell_list.h"
#include "csrc/cpu/window/slabs.h"

namespace jaxext::cpu {
namespace {

// Whether a cell could get a whole run of terms. Where windows are large, it is worth finding out:
// the starts are counted in squares of a window's size, and a cell's windows start in at most four.
bool MayFillCell(const Geometry& geometry, const Box& box, SlabPoints points, int64_t first_point) {
  const BoxAxis &down = box.all_axes[Min(box.first, Geometry::kLast - 1)], &across = box.last();
  // One point can give a cell several terms.
  if (!std::all_of(box.all_axes, box.all_axes + kMaxWindowRank,
                   [](auto& along) { return along.drops(); }))
    return true;
  if (points.count < kRun) return false;
  auto squares = [](const BoxAxis& along) { return int64_t{along.n} / along.size + 3; };
  const int64_t width = squares(across), all = squares(down) * width;
  if (!geometry.starts || all > 4 * points.count ||
      !Takes("uncounted_cells", geometry.block >= kPolicy.surveyed_window))
    return true;
  std::vector<int64_t> counts(all);
  for (int64_t i = 0; i < points.count; ++i) {
    const Corner corner(geometry, first_point + points[i]);
    auto square = [&](const BoxAxis& along) {
      return std::clamp<int64_t>(
          (int64_t{corner.at[&along - box.all_axes]} - along.low + along.size) / along.size, 0,
          squares(along) - 1);
    };
    ++counts[square(down) * width + square(across)];
  }
  for (int64_t i = 0; i + width + 1 < all; ++i) {
    if (counts[i] + counts[i + 1] + counts[i + width] + counts[i + width + 1] >= kRun) return true;
  }
  return false;
}

template <class T>
void Spread(const AddWindowsArgs& args, const Slab& slab) {
  const Windows& windows = args.windows;
  const bool by_cell = FitsByCell(windows, args.dtype, slab.box.cells()) &&
                       Takes("spread_by_cell", PaysToSpreadByCell(windows));
  const auto add = by_cell ? SpreadByCell<T> : SpreadByLine<T>;
  const int64_t step = BlockPoints(windows, args.dtype);
  const uint32_t* const list = slab.points.list;
  PointBlock<T> block;
  Scratch values;
  for (int64_t done = 0; done < slab.points.count; done += step) {
    const int count = Min(step, slab.points.count - done);
    Points points{slab.first_point, list ? list + done : nullptr, count};
    if (slab.points[done + count - 1] - slab.points[done] == count - 1)
      points = {slab.first_point + slab.points[done], nullptr, count};
    block.Load(windows, args.dtype, slab.box, points);
    add(slab, block, RowsOf<T>(points, args.values, args.dtype, slab.reals, values), count);
  }
}

// The slabs are counted through all rows of outer.
void AddSlabs(const AddWindowsArgs& args, const PointsBySlab& sorted, bool is_shared, int64_t begin,
              int64_t end) {
  const Windows& windows = args.windows;
  const Geometry geometry(windows);
  const bool is_ordered = IsOrdered(args.op, args.dtype);
  const int64_t cell_bytes = windows.channels * ElementBytes(args.dtype);
  const int64_t value_bytes = ValueBytes(windows, args.dtype) / windows.batch / windows.outer;
  const bool widens = is_ordered && IsHalf(args.dtype);
  const int64_t slabs = sorted.slabs().size(), reals = cell_bytes / ComponentBytes(args.dtype);
  const auto spread = ComponentBytes(args.dtype) == 8 ? Spread<double> : Spread<float>;
  Scratch wide, list, scratch;
  for (int64_t number = begin; number < end; ++number) {
    const int64_t row = number / slabs, batch = row / windows.outer;
    const int64_t first_point = batch * windows.points;
    const int64_t low = sorted.slabs()[number % slabs].first;
    const Box box(geometry, low, low + sorted.slabs()[number % slabs].size);
    const int64_t at = (row * geometry.cells + low * box.all_axes[box.first].stride) * cell_bytes;
    const int64_t bytes = box.cells() * cell_bytes;
    char* const result = static_cast<char*>(args.result) + at;
    if (!args.grid) std::memset(result, 0, bytes);
    if (args.grid && args.grid != args.result)
      std::memcpy(result, static_cast<const char*>(args.grid) + at, bytes);
    const SlabPoints points = sorted.In(batch, number % slabs, *box.axes(), list);
    if (points.count == 0 || value_bytes == 0 || geometry.block == 0) continue;
    const bool is_apart =
        widens || (is_shared && SumsApart(bytes, points.count * geometry.block * cell_bytes));
    const DType copied = widens ? args.dtype : DType::kFloat32;  // Floats are left as they are.
    char* const open = is_apart ? wide.Reserve(bytes << widens) : result;
    if (is_apart) Widen(copied, open, result, bytes);
    const bool may_fill = is_ordered && MayFillCell(geometry, box, points, first_point);
    CountedSums sums(args.op, args.dtype, open, box.cells(), cell_bytes << widens, may_fill);
    const char* const values = static_cast<const char*>(args.values) + row * value_bytes;
    const Slab slab{geometry, box, points, first_point, values, cell_bytes, reals, sums, scratch};
    (windows.weighted ? spread : AddPatches)(args, slab);
    sums.Finish();
    if (is_apart) Narrow(copied, result, open, bytes);
  }
}

}  // namespace

Job JobOf(const AddWindowsArgs& args, int64_t threads) {
  const int64_t result_bytes = ResultExtent(args).bytes;
  if (result_bytes == 0) return {};
  if (args.grid != args.result) AdviseHugePages(args.result, result_bytes);
  const auto sorted = std::make_shared<PointsBySlab>(args.windows, SplitSlabs(args, threads));
  const int64_t slabs = args.windows.batch * args.windows.outer * sorted->slabs().size();
  auto add = [=](int64_t begin, int64_t end) { AddSlabs(args, *sorted, threads > 1, begin, end); };
  Job job = Over(slabs, threads == 1 ? 1 : 32 * threads, add);
  return sorted->pages() ? Tasks(sorted->pages(), [=](int64_t page) { sorted->Sort(page); }) + job
                         : std::move(job);
}

}  // namespace jaxext::cpu
