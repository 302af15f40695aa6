// Weighted windows of one or two cells along each axis, whose rank and size are fixed in the code.
// It has the bits of Interpolate, with a thread for each real of the result.
#pragma once

#include "csrc/cuda/window/window_reader.h"

namespace jaxext::cuda {

template <class T, int kRank, int kSize>
struct ReadSmall : WindowReader<T, 1> {
  using typename WindowReader<T, 1>::Packet;
  using WindowReader<T, 1>::view, WindowReader<T, 1>::columns;
  static constexpr int kFirst = kMaxWindowRank - kRank;

  JAXEXT_HD void operator()(uint32_t item) const {
    uint32_t point = columns == 1 ? item : item / columns;
    const uint32_t column = item - point * columns;
    const Packet* cells = this->Visit(point) + column;
    Tap<T> taps[kRank][kSize];
    T nothing = 0;
    bool has_terms = true;
    JAXEXT_UNROLL
    for (int a = 0; a < kRank; ++a) {
      WindowAxis axis = view.axes[kFirst + a];
      axis.size = kSize;
      T weights[kMaxSplineOrder + 1];
      int32_t place;
      if (view.has_coordinates) {
        const Located<T> found = view.template Locate<T>(point, kFirst + a, axis);
        SplineWeights<T>(kSize - 1, 0, found.fraction, weights);
        place = found.start, nothing += weights[0] - weights[0];
      } else {
        place = axis.Near(Load(view.starts + size_t{point} * kRank + a));
        const T* stored = static_cast<const T*>(view.weights[kFirst + a]) + point * kSize;
        JAXEXT_UNROLL
        for (int i = 0; i < kSize; ++i) weights[i] = Load(stored + i);
      }
      JAXEXT_UNROLL
      for (int i = 0; i < kSize; ++i, place = axis.Next(place))
        taps[a][i] = this->TapAt(kFirst + a, place, weights[i]);
      has_terms &= Max(taps[a][0].offset, taps[a][kSize - 1].offset) >= 0;
    }
    const Packet sum = Contract<kRank - 1>(taps, cells, 0, column);
    Store(this->result + (point * columns + column),
          has_terms || this->has_fill ? sum : Packet{nothing});
  }

  template <int kAxis>
  JAXEXT_HD Packet Contract(const Tap<T> (&taps)[kRank][kSize], const Packet* cells, int32_t offset,
                            uint32_t column) const {
    if constexpr (kAxis < 0) {
      return this->CellAt(cells, offset, column);
    } else {
      Packet sum{};
      JAXEXT_UNROLL
      for (const Tap<T>& tap : taps[kAxis])
        this->AddTap(sum, tap, Contract<kAxis - 1>(taps, cells, tap.After(offset), column));
      return sum;
    }
  }
};

}  // namespace jaxext::cuda
