#include "csrc/cpu/window/slabs.h"

#include <algorithm>

#include "csrc/cpu/base/isa.h"

namespace jaxext::cpu {
namespace {

// Appends the numbers, from `first` on, of the points that may touch these cells. Returns the end.
uint32_t* ListTouching(const BoxAxis along, const int32_t* __restrict starts, int count,
                       uint32_t first, uint32_t* __restrict list) {
  uint32_t touches[kMostBlockPoints];
  for (int i = 0; i < count; ++i) touches[i] = along.MayTouch(starts[i]);
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) *list = first + i, list += touches[i];
  return list;
}

}  // namespace

PointsBySlab::PointsBySlab(const Windows& windows, const SlabSplit& split)
    : windows_(windows), axis_(*Box(Geometry(windows)).axes()) {
  std::vector<uint64_t> cells;
  const std::vector<uint32_t> picked =
      SamplePositions(split.slabs > 1 ? windows.points : 0, split.slabs);
  for (size_t first = 0; first < picked.size(); first += kMostBlockPoints) {
    int32_t starts[kMostBlockPoints];
    const int count = Min<size_t>(kMostBlockPoints, picked.size() - first);
    WindowStarts(windows, axis_, 0, {0, &picked[first], count}, starts);
    for (int i = 0; i < count; ++i) {
      const Reach reach = axis_.ReachOf(starts[i]);
      if (reach.begin < reach.end)
        cells.push_back(reach.begin + (first + i) % (reach.end - reach.begin));
    }
  }
  cuts_ = Cuts(axis_.n, split.slabs, split.least, split.most, cells);
  if (split.pages == 0 || slabs().size() == 1) return;
  lists_.resize(windows.batch * split.pages);
  cuts_.Tabulate();
  sort_.Reset(pages(), 1, slabs().size() + 1);
}

// Calls visit(starts, their number, the first point) for a block of points at a time.
template <class Visit>
void PointsBySlab::ForStarts(int64_t batch, int64_t begin, int64_t end, Visit visit) const {
  int32_t starts[kMostBlockPoints];
  for (; begin < end; begin += kMostBlockPoints) {
    const int count = Min<int64_t>(kMostBlockPoints, end - begin);
    WindowStarts(windows_, axis_, 0, {batch * windows_.points + begin, nullptr, count}, starts);
    visit(starts, count, begin);
  }
}

void PointsBySlab::Sort(int64_t page) {
  const int64_t points = windows_.points, in_batch = pages() / windows_.batch,
                own = page % in_batch;
  auto for_slabs = [&, axis = axis_, all = int32_t(slabs().size()),
                    slab_of = cuts_.Finder()](auto visit) {
    auto of_block = [=](const int32_t* starts, int count, int64_t first) {
      for (int i = 0; i < count; ++i) {
        if (axis.size > 0 && axis.Holds(starts[i])) {
          const int32_t low = slab_of(starts[i] - axis.low),
                        high = slab_of(starts[i] - axis.low + axis.size - 1);
          // Whether it has a second cannot be foreseen, so it lists one anyway, under a spare key.
          visit(low, first + i), visit(high + (all - high) * (high == low), first + i);
          for (int32_t slab = low + 1; slab < high; ++slab) visit(slab, first + i);
          continue;
        }
        auto [slab, left] = axis.Tiles(starts[i], all, slab_of);
        for (; left > 0; --left, slab = slab + 1 < all ? slab + 1 : 0) visit(slab, first + i);
      }
    };
    ForStarts(page / in_batch, EvenCut(points, in_batch, own), EvenCut(points, in_batch, own + 1),
              of_block);
  };
  sort_.Count(page, for_slabs);
  uint32_t* const list = lists_[page].Reserve<uint32_t>(sort_.Scan(page) + 1);
  sort_.Place(page, for_slabs, [list](uint32_t slot, uint32_t point) { list[slot] = point; });
}

SlabPoints PointsBySlab::In(int64_t batch, int64_t slab, const BoxAxis& along,
                            Scratch& memory) const {
  if (along.n == axis_.n) return {nullptr, windows_.points};
  const int64_t in_batch = pages() / windows_.batch, first = batch * in_batch;
  int64_t most = pages() ? 0 : windows_.points;
  for (int64_t page = first; page < first + in_batch; ++page)
    most += sort_.Starts(page)[slab + 1] - sort_.Starts(page)[slab];
  uint32_t *const list = memory.Reserve<uint32_t>(most + kPointsAhead), *end = list;
  for (int64_t page = first; page < first + in_batch; ++page) {
    const auto* const sorted = reinterpret_cast<const uint32_t*>(lists_[page].data());
    end = std::copy(sorted + sort_.Starts(page)[slab], sorted + sort_.Starts(page)[slab + 1], end);
  }
  ForStarts(batch, 0, pages() ? 0 : windows_.points,
            [&](const int32_t* starts, int count, int64_t point) {
              end = Dispatch<&ListTouching>()(along, starts, count, point, end);
            });
  std::fill_n(end, kPointsAhead, 0);
  return {list, end - list};
}

}  // namespace jaxext::cpu
