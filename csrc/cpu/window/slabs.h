// A slab is a range of the grid's first axis, in one row of outer. One task owns each, and takes
// the points that touch it in their order.
#pragma once

#include "csrc/cpu/base/counting_sort.h"
#include "csrc/cpu/base/cuts.h"
#include "csrc/cpu/order/counted_sums.h"
#include "csrc/cpu/window/point_block.h"

namespace jaxext::cpu {

struct SlabPoints {
  const uint32_t* list;  // Null for all of the batch's. kPointsAhead more follow the last.
  int64_t count;

  int64_t operator[](int64_t i) const { return list ? list[i] : i; }
};

struct Slab {
  const Geometry& geometry;
  Box box;
  SlabPoints points;
  int64_t first_point;        // Of the batch.
  const char* values;         // Of the row of outer.
  int64_t cell_bytes, reals;  // In a cell of the values.
  CountedSums& sums;
  Scratch& scratch;

  // At most so many of its points, from the one with this number on.
  Points From(int64_t done, int64_t most) const {
    const int count = Min(most, points.count - done);
    const bool are_adjacent = points[done + count - 1] - points[done] == count - 1;
    return are_adjacent ? Points{first_point + points[done], nullptr, count}
                        : Points{first_point, points.list + done, count};
  }
};

// Cuts the slabs by a sample of the points, and lists the points of each. A few slabs each look
// through all the points. For more, each page of the points is first sorted stably by slab.
class PointsBySlab {
 public:
  PointsBySlab(const Windows& windows, const SlabSplit& split);

  const std::vector<Range>& slabs() const { return cuts_.ranges; }

  // How many tasks must call Sort first.
  int64_t pages() const { return lists_.size(); }
  void Sort(int64_t page);

  // The list may lie in `memory`. `along` is the slab's first axis.
  SlabPoints In(int64_t batch, int64_t slab, const BoxAxis& along, Scratch& memory) const;

 private:
  template <class Visit>
  void ForStarts(int64_t batch, int64_t begin, int64_t end, Visit visit) const;

  const Windows windows_;
  const WindowAxis axis_;  // The first.
  Cuts cuts_;
  CountingSort sort_;
  std::vector<Scratch> lists_;  // For each page.
};

void AddPatches(const AddWindowsArgs& args, const Slab& slab);

// The two ways in which `spread` adds a block of `count` points, each with a row of `values`.
template <class T>
void SpreadByCell(const Slab& slab, const PointBlock<T>& block, const T* values, int count);
template <class T>
void SpreadByLine(const Slab& slab, const PointBlock<T>& block, const T* values, int count);

}  // namespace jaxext::cpu
