// A point's value times its last weights is a line. That is held in vectors, and added to each of
// the window's rows of cells, times the other weights.
#include <algorithm>

#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/window/line_vectors.h"
#include "csrc/cpu/window/slabs.h"

namespace jaxext::cpu {
namespace {

// A block's windows. One is plain if it has at most three axes, and its lines lie at fixed strides.
// The slab may cut it short along the first of several axes.
template <class T>
struct LineWindows {
  const Slab& slab;
  const PointBlock<T>& block;
  int count, ahead;  // The second is how far to prefetch.
  int64_t length;    // Of a line, in reals.
  T* lines;
  int32_t is_plain[kMostBlockPoints];
  int32_t begins[kMostBlockPoints], ends[kMostBlockPoints];  // The first axis's taps in the slab.
  int64_t corners[kMostBlockPoints + kPointsAhead];          // The first of its cells there.
};

template <class T>
void FindCorners(LineWindows<T>& __restrict windows) {
  const Box& box = windows.slab.box;
  const int count = windows.count, rank = box.rank();
  std::fill_n(windows.corners, count + kPointsAhead, 0);
  std::fill_n(windows.is_plain, count, rank < kMaxWindowRank);
  for (int a = 0; a < rank; ++a) {
    const BoxAxis along = box.axes()[a];
    const int32_t* __restrict starts = windows.block.starts[a];
    if (a == 0 && rank > 1) {
      for (int p = 0; p < count; ++p) {
        windows.is_plain[p] &= along.IsStraight(starts[p]);
        windows.begins[p] = Max(along.low - starts[p], 0);
        windows.ends[p] = Min(along.high() - starts[p], along.size);
      }
    } else {
      for (int p = 0; p < count; ++p) windows.is_plain[p] &= along.Holds(starts[p]);
    }
    for (int p = 0; p < count; ++p)
      windows.corners[p] +=
          static_cast<uint32_t>(Min(Max(starts[p] - along.low, 0), along.n)) * along.stride;
  }
}

template <class T, int kLanes>
void MakeLines(const LineWindows<T>& windows, const T* values) {
  const Taps<T> taps = windows.block.taps[windows.slab.box.rank() - 1];
  const int64_t reals = windows.slab.reals, count = windows.count;
  ForStrips<kLanes>(reals, [&](int64_t first, int64_t length) {
    WithLineShape<T, kLanes>(length, [&](auto shape) {
      T* to = windows.lines + first;
      for (int64_t p = 0; p < count; ++p) {
        const auto value = shape.Load(values + p * reals + first);
        for (int64_t j = 0; j < taps.size; ++j, to += reals) shape.Store(to, taps(p, j) * value);
      }
    });
  });
}

// Some windows, and what of them is added: taps [begin, end) of the second of three axes, and a
// line of `width` cells.
template <class T>
struct Selection {
  int first, last;
  int64_t begin, end, width;
  const T* lines;  // The first window's.
};

// Stops at a window that is not plain, and returns its number. kRows is the number of axes before
// the last. for_strips(visit) calls visit(offset, LineShape) to cover a line.
template <int kRows, class T, class ForLineStrips>
int AddPlainWindows(const LineWindows<T>& windows, const Selection<T> some,
                    ForLineStrips for_strips) {
  const Slab& slab = windows.slab;
  const BoxAxis* const all_axes = slab.box.axes();
  const Taps<T> first = windows.block.taps[0], second = windows.block.taps[1];
  const int64_t reals = slab.reals, strides[] = {all_axes[0].stride, all_axes[kRows == 2].stride};
  const int64_t layers = kRows == 2 ? some.end - some.begin : 1;
  const int ahead = windows.ahead;
  T* const cells = reinterpret_cast<T*>(slab.sums.Open(0));
  uint8_t* const counts = slab.sums.counts();
  const LineCounter counter(some.width);
  const T* lines = some.lines;
  int p = some.first;
  for (; p < some.last && windows.is_plain[p]; ++p, lines += windows.length) {
    const int64_t begin = kRows ? windows.begins[p] : 0, end = kRows ? windows.ends[p] : 1;
    const int64_t corner = windows.corners[p], to_later = windows.corners[p + ahead] - corner;
    for_strips([&](int64_t offset, auto shape) {
      const auto line = shape.Load(lines + offset);
      for (int64_t j = 0; j < layers; ++j) {
        const auto term = kRows == 2 ? second(p, some.begin + j) * line : line;
        T* row = cells + (corner + j * strides[1]) * reals + offset;
        for (int64_t i = begin; i < end; ++i, row += strides[0] * reals) {
          if (ahead) shape.Prefetch(row + to_later * reals);
          shape.Store(row, shape.Load(row) + (kRows ? first(p, i) * term : term));
        }
      }
    });
    for (int64_t j = 0; counts && j < layers; ++j) {
      int64_t row = corner + j * strides[1];
      for (int64_t i = begin; i < end; ++i, row += strides[0]) {
        if (ahead) __builtin_prefetch(counts + row + to_later);
        if (__builtin_expect(counter.Count(counts + row), 0)) slab.sums.CloseFull(row, some.width);
      }
    }
  }
  return p;
}

template <class T, int kLanes, int kRows>
int AddInVectors(const LineWindows<T>& windows, const Selection<T>& some) {
  const int64_t all = some.width * windows.slab.reals;
  // Up to so many vectors, a line's shape is chosen once. Larger windows can each afford it.
  constexpr int kOnce = kRows == 0 ? 2 : kRows == 1 ? kMostLineVectors : 0;
  if constexpr (kOnce > 0) {
    if (int stop = 0; all <= kOnce * kLanes) {
      WithLineShape<T, kLanes, kOnce>(all, [&](auto shape) {
        stop = AddPlainWindows<kRows>(windows, some, [=](auto visit) { visit(0, shape); });
      });
      return stop;
    }
  }
  return AddPlainWindows<kRows>(windows, some, [&](auto visit) {
    if constexpr (kRows == 0) {  // The line is added once, so there is no gain in holding it.
      int64_t at = 0;
      for (; all - at > 2 * kLanes; at += kLanes) visit(at, LineShape<T, kLanes, 1>{kLanes});
      visit(at, LineShape<T, kLanes, 2>{all - at});
    } else {
      ForStrips<kLanes>(all, [&](int64_t offset, int64_t length) {
        WithLineShape<T, kLanes, kMostLineVectors, kOnce != 0>(
            length, [&](auto shape) { visit(offset, shape); });
      });
    }
  });
}

template <class T>
int AddPlain(const LineWindows<T>& windows, const Selection<T>& some) {
  auto with = [&](auto rows) {
    return DispatchVectors(
        [](auto bytes) { return &AddInVectors<T, bytes / sizeof(T), decltype(rows)::value>; },
        some.width * windows.slab.reals * sizeof(T))(windows, some);
  };
  const int rank = windows.slab.box.rank();
  return rank == 1   ? with(std::integral_constant<int, 0>{})
         : rank == 2 ? with(std::integral_constant<int, 1>{})
                     : with(std::integral_constant<int, 2>{});
}

// Cuts any window into plain pieces, with a span of each axis. A piece gives a cell at most one
// term, so taking them in row-major order keeps each cell's order.
template <class T>
struct Pieces {
  LineWindows<T>& windows;
  int p;
  T* spare_line;
  int32_t begins[kMaxWindowRank] = {}, ends[kMaxWindowRank] = {};  // The piece's taps.

  // The spans of the axes before this one have been chosen.
  [[gnu::noinline]] void AddFrom(int axis, int64_t corner) {
    const BoxAxis& along = windows.slab.box.axes()[axis];
    along.ForSpans(
        windows.block.starts[axis][p], [&](int32_t offset, int32_t cell, int32_t length) {
          begins[axis] = offset, ends[axis] = offset + length;
          axis + 1 < windows.slab.box.rank() ? AddFrom(axis + 1, corner + cell * along.stride)
                                             : Add(corner + cell, offset, length);
        });
  }

  void Add(int64_t corner, int64_t offset, int64_t width) {
    const Slab& slab = windows.slab;
    const T* const line = windows.lines + p * windows.length + offset * slab.reals;
    Selection<T> some{p, p + 1, begins[1], ends[1], width, line};
    windows.begins[p] = begins[0], windows.ends[p] = ends[0];
    windows.is_plain[p] = true, windows.corners[p] = corner;
    if (slab.box.rank() < kMaxWindowRank) return void(AddPlain(windows, some));
    // The third of four axes goes into the line.
    some.lines = spare_line;
    for (int k = begins[2]; k < ends[2]; ++k, windows.corners[p] += slab.box.axes()[2].stride) {
      for (int64_t i = 0; i < width * slab.reals; ++i)
        spare_line[i] = windows.block.taps[2](p, k) * line[i];
      AddPlain(windows, some);
    }
  }
};

}  // namespace

template <class T>
void SpreadByLine(const Slab& slab, const PointBlock<T>& block, const T* values, int count) {
  const int64_t length = slab.box.last().size * slab.reals;
  T* const lines = slab.scratch.Reserve<T>((count + 1) * length);
  const int64_t cell_bytes = slab.reals * sizeof(T);
  const int ahead = WindowsAhead(slab.geometry.block * cell_bytes, slab.box.cells() * cell_bytes);
  LineWindows<T> windows{slab, block, count, ahead, length, lines, {}, {}, {}, {}};
  Dispatch<&FindCorners<T>>()(windows);
  const auto make_lines =
      DispatchVectors([](auto bytes) { return &MakeLines<T, bytes / sizeof(T)>; }, cell_bytes);
  make_lines(windows, values);
  for (int p = 0; tally && p < count; ++p) Tally(windows.ends[p] - windows.begins[p]);
  for (int p = 0; p < count; ++p) {
    const Selection<T> some{
        p, count, 0, block.taps[1].size, slab.box.last().size, lines + p * length};
    if (windows.is_plain[p]) p = AddPlain(windows, some);
    if (p < count) Pieces<T>{windows, p, lines + count * length}.AddFrom(0, 0);
  }
}

template void SpreadByLine(const Slab&, const PointBlock<float>&, const float*, int);
template void SpreadByLine(const Slab&, const PointBlock<double>&, const double*, int);

}  // namespace jaxext::cpu
