// `spread` for windows of a few values: see cell_list.h.
#include "csrc/cpu/base/accumulators.h"
#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/window/cell_list.h"
#include "csrc/cpu/window/slabs.h"

namespace jaxext::cpu {
namespace {

// In the same steps as ListCells.
template <class T, int kReals>
void ListTerms(const PointBlock<T>& block, int rank, const T* values, int count,
               ByCell<T, kReals>& terms) {
  int listed = 1;
  for (int a = rank - 1; a >= 0; listed *= block.taps[a--].size) {
    const Taps<T> taps = block.taps[a];
    for (int tap = taps.size - 1; tap >= 0; --tap) {
      T picked[kMostBlockPoints];
      const T* __restrict weights = taps.weights + tap * taps.tap_stride;
      if (taps.point_stride != 1) {
        auto pick = [&](int64_t stride) {
          for (int p = 0; p < count; ++p) picked[p] = weights[p * stride];
        };
        taps.point_stride == 2 ? pick(2) : pick(taps.point_stride);
        weights = picked;
      }
      auto weigh = [&](const T* from, T* to) {
        for (int p = 0; p < count; ++p) {
          for (int r = 0; r < kReals; ++r) to[p * kReals + r] = weights[p] * from[p * kReals + r];
        }
      };
      if (a + 1 == rank) weigh(values, terms[tap]);
      for (int c = 0; a + 1 < rank && c < listed; ++c)
        tap ? weigh(terms[c], terms[tap * listed + c]) : weigh(terms[c], terms[c]);
    }
  }
}

// kCells is the number in a window, or 0 for any.
template <int kCells, class T, int kReals>
[[JAXEXT_FLATTEN]] void AddTerms(const Slab& slab, const ByCell<uint32_t>& cells,
                                 const ByCell<T, kReals>& terms, int count) {
  constexpr int kBytes = kReals * sizeof(T);
  const int block = kCells ? kCells : slab.geometry.block;
  CountedSums& sums = slab.sums;
  char* const open = sums.Open(0);
  uint8_t* const counts = sums.counts();
  const bool prefetches =
      slab.box.cells() * kBytes > kPolicy.cache / 2 && !MovesAlongLines(cells[0], count, 1);
  for (int64_t p = 0; p < count; ++p) {
    for (int c = 0; prefetches && p + kPointsAhead < count && c < block; c += 2) {
      const uint64_t later = cells[c][p + kPointsAhead] % kNoCell;
      __builtin_prefetch(open + later * kBytes);
      if (counts) __builtin_prefetch(counts + later);
    }
#pragma GCC unroll 8
    for (int c = 0; c < block; ++c) {
      const uint64_t cell = cells[c][p];
      if (__builtin_expect(cell == kNoCell, 0)) continue;
      ForVectors<Sum<T>, kBytes, 16>(kBytes, [&](int64_t at, auto sum) {
        sum.Load(open + cell * kBytes + at);
        sum.Add(reinterpret_cast<const char*>(terms[c] + p * kReals) + at);
        sum.Store(open + cell * kBytes + at);
      });
      if (counts && __builtin_expect(IsFull(++counts[cell]), 0)) sums.Close(cell);
    }
  }
}

}  // namespace

template <class T>
void SpreadByCell(const Slab& slab, const PointBlock<T>& block, const T* values, int count) {
  ByCell<uint32_t> cells;
  ListCells(slab.box, block.starts, count, cells);
  WithFewReals(slab.reals, [&](auto reals) {
    constexpr int kReals = reals;
    auto& terms = *slab.scratch.Reserve<ByCell<T, kReals>>(1);
    Dispatch<&ListTerms<T, kReals>>()(block, slab.box.rank(), values, count, terms);
    WithConstant<1, 4, 8>(slab.geometry.block,
                          [&](auto all) { AddTerms<all>(slab, cells, terms, count); });
  });
}

template void SpreadByCell(const Slab&, const PointBlock<float>&, const float*, int);
template void SpreadByCell(const Slab&, const PointBlock<double>&, const double*, int);

}  // namespace jaxext::cpu
