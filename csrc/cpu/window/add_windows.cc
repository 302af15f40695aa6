// `add_patches` and `spread` as a job, slab by slab.
#include <algorithm>

#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/window/slabs.h"
#include "csrc/cpu/window/window.h"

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

// Calls copy(a cell in `box`, the same in `apart`, how many) for each span of adjacent cells.
template <class Copy>
void ForRowsOfBoth(const Box& box, const Box& apart, Copy copy, int axis = 0, int64_t cell = 0,
                   int64_t other = 0) {
  const BoxAxis &along = box.axes()[axis], &same = apart.axes()[axis];
  if (along.stride == same.stride) return copy(cell, other, along.n * along.stride);
  for (int64_t i = 0; i < along.n; ++i)
    ForRowsOfBoth(box, apart, copy, axis + 1, cell + i * along.stride, other + i * same.stride);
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
  const int64_t slabs = sorted.slabs().size();
  Scratch wide, list, scratch;
  for (int64_t number = begin; number < end; ++number) {
    const int64_t row = number / slabs, batch = row / windows.outer;
    const int64_t low = sorted.slabs()[number % slabs].first;
    const Box box(geometry, low, low + sorted.slabs()[number % slabs].size);
    const int64_t at = (row * geometry.cells + low * box.all_axes[box.first].stride) * cell_bytes;
    const int64_t bytes = box.cells() * cell_bytes;
    char* const result = static_cast<char*>(args.result) + at;
    if (!args.grid) std::memset(result, 0, bytes);
    if (args.grid && args.grid != args.result) {
      std::memcpy(result, static_cast<const char*>(args.grid) + at, bytes);
    }
    const SlabPoints points = sorted.In(batch, number % slabs, *box.axes(), list);
    if (points.count == 0 || value_bytes == 0 || geometry.block == 0) continue;
    const int64_t term_bytes = points.count * geometry.block * cell_bytes;
    int64_t sides[kMaxWindowRank];
    const bool is_padded = PadSides(windows, cell_bytes << widens, bytes, term_bytes, sides);
    const bool is_apart = widens || is_padded || (is_shared && SumsApart(bytes, term_bytes));
    const Box apart = box.Within(sides);
    char* const open = is_apart ? wide.Reserve(apart.cells() * cell_bytes << widens) : result;
    if (is_padded) std::memset(open, 0, apart.cells() * cell_bytes << widens);
    auto move = [&](bool goes_back) {
      ForRowsOfBoth(box, apart, [&](int64_t cell, int64_t other, int64_t count) {
        char* const own = result + cell * cell_bytes;
        char* const sum = open + (other * cell_bytes << widens);
        const DType dtype = widens ? args.dtype : DType::kFloat32;  // Floats are only copied.
        goes_back ? Narrow(dtype, own, sum, count * cell_bytes)
                  : Widen(dtype, sum, own, count * cell_bytes);
      });
    };
    if (is_apart) move(false);
    const bool may_fill = is_ordered && MayFillCell(geometry, box, points, batch * windows.points);
    CellSums sums(args.op, args.dtype, open, apart.cells(), cell_bytes << widens, may_fill);
    const Slab slab{geometry,
                    apart,
                    points,
                    batch * windows.points,
                    static_cast<const char*>(args.values) + row * value_bytes,
                    cell_bytes,
                    cell_bytes / ComponentBytes(args.dtype),
                    sums,
                    scratch};
    windows.weighted ? Spread(args, slab) : AddPatches(args, slab);
    sums.Finish();
    if (is_apart) move(true);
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
  return Tasks(sorted->pages(), [=](int64_t page) { sorted->Sort(page); }) +
         Over(slabs, threads == 1 ? 1 : 32 * threads, add);
}

}  // namespace jaxext::cpu
