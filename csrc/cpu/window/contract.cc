#include "csrc/cpu/window/contract.h"

#include <algorithm>

#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/window/line_vectors.h"

namespace jaxext::cpu {
namespace {

// Of the first one or two axes. With no offsets, the windows are `pitch` apart.
template <class T>
struct Pass {
  const StridedWindows<T>& windows;
  int axes;
  int64_t length, pitch;
  T* out;
  int64_t out_stride;
};

template <int kAxes, int kSide, class T, class Shape>
void ContractStrip(const Pass<T>& pass, int64_t first, const Shape shape) {
  using Line = typename Shape::Line;
  const StridedWindows<T> windows = pass.windows;
  const Taps<T> inner = windows.taps[0], outer = windows.taps[1];
  const int64_t out_stride = pass.out_stride, pitch = pass.pitch;
  T* out = pass.out + first;
  auto contract = [&](auto offset_of, auto prefetches) {
    for (int64_t p = 0; p < windows.count; ++p, out += out_stride) {
      const T* const corner = windows.cells + first + offset_of(p);
      const int64_t to_later = prefetches ? offset_of(p + windows.ahead) - offset_of(p) : 0;
      auto along_inner = [&](const T* cells) {
        Line sum{};
        int64_t i = 0;
        do {
          if (prefetches) shape.Prefetch(cells + to_later);
          sum = sum + inner(p, i) * shape.Load(cells);
          cells += windows.strides[0];
        } while (++i < (kSide ? kSide : inner.size));
        return sum;
      };
      Line sum{};
      if constexpr (kAxes == 1) sum = along_inner(corner);
      for (int64_t j = 0; kAxes == 2 && j < (kSide ? kSide : outer.size); ++j)
        sum = sum + outer(p, j) * along_inner(corner + j * windows.strides[1]);
      shape.Store(out, sum);
    }
  };
  auto listed = [&](int64_t p) -> int64_t { return windows.offsets[p]; };
  if constexpr (kAxes == 1) {
    if (!windows.offsets) return contract([=](int64_t p) { return p * pitch; }, std::false_type{});
  }
  if constexpr (kSide) {  // Only the shortest loops would notice the test.
    windows.ahead ? contract(listed, std::true_type{}) : contract(listed, std::false_type{});
  } else {
    contract(listed, windows.ahead > 0);
  }
}

template <class T, int kVectorBytes>
void RunPass(const Pass<T>& pass) {
  constexpr int kLanes = kVectorBytes / sizeof(T);
  const Taps<T>* const taps = pass.windows.taps;
  // Loops of two steps over a short line would cost more than their work.
  const bool is_linear = taps[0].size == 2 && taps[pass.axes - 1].size == 2;
  ForStrips<kLanes>(pass.length, [&](int64_t first, int64_t length) {
    WithLineShape<T, kLanes>(length, [&](auto shape) {
      constexpr int kTwo = sizeof(typename decltype(shape)::Line) <= 2 * kVectorBytes ? 2 : 0;
      if (kTwo && is_linear)
        return pass.axes == 1 ? ContractStrip<1, kTwo>(pass, first, shape)
                              : ContractStrip<2, kTwo>(pass, first, shape);
      pass.axes == 1 ? ContractStrip<1, 0>(pass, first, shape)
                     : ContractStrip<2, 0>(pass, first, shape);
    });
  });
}

// Windows of two cells along each axis, with one number in each. Their lines are too short to fill
// a vector, so they are copied side by side, and contracted in vectors across the points.
template <class T, int kReals, int kAxes>
void ContractLinear(const StridedWindows<T>& windows, T* __restrict out) {
  constexpr int kLines = 1 << (kAxes - 1), kLength = 2 * kReals;
  alignas(kCacheLine) T lines[kLines][(kMostBlockPoints + 8) * kLength];
  const int64_t count = windows.count, strides[] = {windows.strides[0], windows.strides[1]};
  const uint64_t* const offsets = windows.offsets;
  const T* const cells = windows.cells;
#pragma GCC unroll 2
  for (int64_t p = 0; p < count; ++p) {
    for (int line = 0; line < kLines; ++line) {
      const T* const from = cells + line % 2 * strides[0] + line / 2 * strides[1];
      std::memcpy(lines[line] + p * kLength, from + offsets[p], kLength * sizeof(T));
    }
  }
  const T* const weights[] = {windows.taps[0].weights, windows.taps[1].weights,
                              windows.taps[kAxes - 1].weights};
  for (int64_t p = 0; p < count; ++p) {
    auto between = [&](int axis, T first, T second) {
      return (0 + weights[axis][p] * first) + weights[axis][kMostBlockPoints + p] * second;
    };
    auto column = [&](int64_t i) {
      if constexpr (kAxes == 1) return lines[0][i];
      if constexpr (kAxes == 2) return between(0, lines[0][i], lines[1][i]);
      if constexpr (kAxes == 3)
        return between(1, between(0, lines[0][i], lines[1][i]),
                       between(0, lines[2][i], lines[3][i]));
    };
    for (int r = 0; r < kReals; ++r)
      out[p * kReals + r] = between(2, column(p * kLength + r), column(p * kLength + kReals + r));
  }
}

template <class T, int kReals>
auto ChooseLinearLoop(int axes) {
  return axes == 1   ? Dispatch<&ContractLinear<T, kReals, 1>>()
         : axes == 2 ? Dispatch<&ContractLinear<T, kReals, 2>>()
                     : Dispatch<&ContractLinear<T, kReals, 3>>();
}

}  // namespace

template <class T>
void Contractor<T>::Contract(const StridedWindows<T>& windows, int axes, int64_t length, T* out) {
  auto run = [](const Pass<T>& pass) {
    DispatchVectors([](auto bytes) { return &RunPass<T, bytes>; }, pass.length * sizeof(T))(pass);
  };
  const int last = axes - 1, size = windows.taps[last].size;
  const bool is_adjacent = windows.strides[last] == length;
  auto is_linear = [](Taps<T> taps) {
    return taps.size == 2 && taps.tap_stride == kMostBlockPoints;
  };
  if (is_adjacent && length <= 2 && axes <= 3 &&
      std::all_of(windows.taps, windows.taps + axes, is_linear) && Takes("linear_windows", true))
    return (length == 1 ? ChooseLinearLoop<T, 1>(axes) : ChooseLinearLoop<T, 2>(axes))(windows,
                                                                                       out);
  if (axes == 1 || (axes == 2 && (!is_adjacent || size <= 2)))
    return run({windows, axes, length, 0, out, length});
  // The other axes are contracted first, into a line for each window.
  const int64_t pitch = size * length;
  T* const lines = lines_[last].template Reserve<T>(windows.count * pitch);
  if (is_adjacent) {
    Contract(windows, last, pitch, lines);
  } else {
    StridedWindows<T> layer = windows;
    for (int i = 0; i < size; ++i, layer.cells += windows.strides[last])
      run({layer, last, length, 0, lines + i * length, pitch});
  }
  const StridedWindows<T> rest{windows.count, lines, nullptr, 0, {length}, {windows.taps[last]}};
  run({rest, 1, length, pitch, out, length});
}

template class Contractor<float>;
template class Contractor<double>;

}  // namespace jaxext::cpu
