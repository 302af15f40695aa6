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

void ResetCounters(const Windows& windows, const Slab& slab) {
  const Box& box = slab.box;
  const int64_t lines = slab.points.count * slab.geometry.block / box.last().size;
  if (!Takes("touched_counters", lines * kPolicy.cells_for_a_line < box.cells()))
    return slab.sums.Reset(0, box.cells());
  for (int64_t done = 0; done < slab.points.count; done += kMostBlockPoints) {
    const Points points = slab.From(done, kMostBlockPoints);
    int32_t starts[kMaxWindowRank][kMostBlockPoints];
    for (int a = 0; a < box.rank(); ++a) WindowStarts(windows, box.axes()[a], a, points, starts[a]);
    for (int p = 0; p < points.count; ++p) {
      Corner corner;
      for (int a = 0; a < box.rank(); ++a) corner.at[box.first + a] = starts[a][p];
      ForLines(box, corner, [&](const int64_t*, int64_t, int64_t row) {
        box.last().ForSpans(corner.at[Geometry::kLast], [&](int64_t, int64_t cell, int64_t length) {
          slab.sums.Reset(row + cell, length);
        });
      });
    }
  }
}

template <class T>
void Spread(const AddWindowsArgs& args, const Slab& slab) {
  const Windows& windows = args.windows;
  const bool by_cell = FitsByCell(windows, args.dtype, slab.box.cells()) &&
                       Takes("spread_by_cell", PaysToSpreadByCell(windows));
  const auto add = by_cell ? SpreadByCell<T> : SpreadByLine<T>;
  const int64_t step = BlockPoints(windows, args.dtype);
  PointBlock<T> block;
  Scratch values;
  for (int64_t done = 0; done < slab.points.count; done += step) {
    const Points points = slab.From(done, step);
    block.Load(windows, args.dtype, slab.box, points);
    add(slab, block, RowsOf<T>(points, args.values, args.dtype, slab.reals, values), points.count);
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
    if (may_fill) ResetCounters(windows, slab);
    (windows.weighted ? spread : AddPatches)(args, slab);
    sums.Finish();
    if (is_apart) Narrow(copied, result, open, bytes);
  }
}

// Adds to batches [begin, end) as to one grid, whose first axis they are. There each window has one
// cell, of weight 1, which changes no bits.
template <class T, class X>
void AddFolded(const AddWindowsArgs& args, int64_t begin, int64_t end) {
  const Windows& given = args.windows;
  const int64_t rank = given.rank, first = begin * given.points,
                count = (end - begin) * given.points;
  const int64_t at = ResultExtent(args).bytes / given.batch * begin;
  AddWindowsArgs one = args;
  one.grid = args.grid ? static_cast<const char*>(args.grid) + at : nullptr;
  one.result = static_cast<char*>(args.result) + at;
  one.values =
      static_cast<const char*>(args.values) + ValueBytes(given, args.dtype) / given.batch * begin;
  Windows& folded = one.windows;
  folded.rank = rank + 1, folded.batch = 1, folded.points = count, folded.visits = nullptr;
  folded.grid[0] = end - begin, folded.size[0] = 1, folded.mode = OutOfRange::kByAxis;
  folded.axis_modes[0] = OutOfRange::kDrop;
  Coordinates& placed = folded.coordinates;
  placed.derivatives[0] = placed.origins[0] = 0;
  const std::vector<T> ones(count, 1);
  std::vector<X> where((rank + 1) * count);
  folded.weights[0] = ones.data();
  for (int a = 0; a < rank; ++a) {
    folded.grid[a + 1] = given.grid[a], folded.size[a + 1] = given.size[a];
    folded.axis_modes[a + 1] = ModeOf(given, a);
    placed.derivatives[a + 1] = given.coordinates.derivatives[a];
    placed.origins[a + 1] = given.coordinates.origins[a];
    if (const T* weights = static_cast<const T*>(given.weights[a]))
      folded.weights[a + 1] = weights + first * given.size[a];
  }
  if constexpr (std::is_integral_v<X>) {
    for (int32_t p = 0; p < count; ++p) {
      where[p * (rank + 1)] = p / int32_t(given.points);
      for (int a = 0; a < rank; ++a)
        where[p * (rank + 1) + a + 1] = given.starts[(first + p) * rank + a];
    }
    folded.starts = where.data();
  } else {
    for (int32_t p = 0; p < count; ++p) where[p] = p / int32_t(given.points);
    for (int a = 0; a < rank; ++a) {
      const X* const from = static_cast<const X*>(placed.data) + a * given.batch * given.points;
      std::copy_n(from + first, count, &where[(a + 1) * count]);
    }
    placed.data = where.data();
  }
  AddSlabs(one, PointsBySlab(folded, {1, 1, end - begin, 0}), false, 0, 1);
}

template <class T>
Job FoldedJob(const AddWindowsArgs& args, int64_t threads) {
  const Windows& windows = args.windows;
  const auto add = !windows.coordinates.data                      ? AddFolded<T, int32_t>
                   : windows.coordinates.dtype == DType::kFloat64 ? AddFolded<T, double>
                                                                  : AddFolded<T, float>;
  const int64_t step = BatchesToFold(args);
  return Over(windows.batch, EvenTasks(Cost(args), threads), [=](int64_t begin, int64_t end) {
    for (; begin < end; begin += step) add(args, begin, Min(begin + step, end));
  });
}

}  // namespace

Job JobOf(const AddWindowsArgs& args, int64_t threads) {
  const int64_t result_bytes = ResultExtent(args).bytes;
  if (result_bytes == 0) return {};
  if (args.grid != args.result) AdviseHugePages(args.result, result_bytes);
  const Windows& windows = args.windows;
  if (windows.rank < kMaxWindowRank && windows.outer == 1 && !windows.part.lows &&
      !IsHalf(args.dtype) && Takes("folded_batches", PaysToFoldBatches(windows)))
    return (ComponentBytes(args.dtype) == 8 ? FoldedJob<double> : FoldedJob<float>)(args, threads);
  const auto sorted = std::make_shared<PointsBySlab>(args.windows, SplitSlabs(args, threads));
  const int64_t slabs = args.windows.batch * args.windows.outer * sorted->slabs().size();
  auto add = [=](int64_t begin, int64_t end) { AddSlabs(args, *sorted, threads > 1, begin, end); };
  Job job = Over(slabs, threads == 1 ? 1 : 32 * threads, add);
  return sorted->pages() ? Tasks(sorted->pages(), [=](int64_t page) { sorted->Sort(page); }) + job
                         : std::move(job);
}

}  // namespace jaxext::cpu
