// `spread` within one slab, a block of points at a time.
#include "csrc/cpu/window/cell_list.h"
#include "csrc/cpu/window/slabs.h"

namespace jaxext::cpu {
namespace {

template <class T>
void SpreadIn(const AddWindowsArgs& args, const Slab& slab) {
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

}  // namespace

void Spread(const AddWindowsArgs& args, const Slab& slab) {
  (ComponentBytes(args.dtype) == 8 ? SpreadIn<double> : SpreadIn<float>)(args, slab);
}

}  // namespace jaxext::cpu
