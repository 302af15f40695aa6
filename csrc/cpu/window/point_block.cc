#include "csrc/cpu/window/point_block.h"

#include <algorithm>

#include "csrc/core/spline.h"
#include "csrc/cpu/base/bins.h"
#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/base/simd.h"

namespace jaxext::cpu {
namespace {

void PrefetchWhole(const char* row, int64_t bytes) {
  __builtin_prefetch(row);
  __builtin_prefetch(row + bytes - 1);
  KeepPrefetches();
}

// Sets each start to WindowAxis::Near of the given one.
void BringNear(const WindowAxis axis, const int32_t* given, int count, int32_t* __restrict starts) {
  if (!axis.period) {
    for (int i = 0; i < count; ++i) starts[i] = axis.Near(given[i]);
    return;
  }
  // Only starts beyond a period from the grid take a division.
  const uint32_t period = axis.period;
  uint32_t largest = 0;
  for (int i = 0; i < count; ++i) {
    const uint32_t start = given[i];
    starts[i] = Min(start, Min(start + period, start - period));
    largest = Max<uint32_t>(largest, starts[i]);
  }
  // With a longer period, a far start can overflow into range.
  if (largest < period && period <= 1 << 30) return;
  std::copy_n(given, count, starts);
  WrapAll(starts, count, period);
}

void ReadStarts(const Windows& windows, const WindowAxis& along, int axis, Points points,
                int32_t* __restrict starts) {
  const int64_t rank = windows.rank;
  const int32_t* given = windows.starts + points.first * rank + axis;
  int32_t picked[kMostBlockPoints];
  if (points.list) {
    for (int i = 0; i < points.count; ++i) picked[i] = given[points.list[i] * rank];
  } else {
    for (int i = 0; i < points.count; ++i) picked[i] = given[i * rank];
  }
  BringNear(along, picked, points.count, starts);
}

template <class T, class X, bool kHasFractions>
void LocateAll(const Windows& windows, const WindowAxis& along, int axis, Points points,
               int32_t* __restrict starts, T* __restrict fractions) {
  const X* given = static_cast<const X*>(windows.coordinates.data) +
                   axis * windows.batch * windows.points + points.first;
  const int count = points.count, origin = windows.coordinates.origins[axis];
  X picked[kMostBlockPoints];
  if (points.list) {
    for (int i = 0; i < count; ++i) picked[i] = given[points.list[i]];
    given = picked;
  } else if (kHasFractions) {
    PrefetchAll<3>(given + count, count * sizeof(X));  // The next block's.
  }
  std::conditional_t<sizeof(X) == 4, int32_t, int64_t> modest = 0;
  for (int i = 0; i < count; ++i) modest += IsModest(given[i]);
  if (modest < count) {
    for (int i = 0; i < count; ++i) {
      const Located<T> found = Locate<T>(given[i], along, origin);
      starts[i] = found.start;
      if constexpr (kHasFractions) fractions[i] = found.fraction;
    }
    return;
  }
  int32_t rounded[kMostBlockPoints];
  // One loop for each way to round, which has the rest of the order in its origin.
  auto rounding_as = [&](auto like) {
    const int32_t shift = origin + like / 2 - (along.size - 1) / 2;
    for (int i = 0; i < count; ++i) {
      const Located<T> found = LocateModest<T>(given[i], like, shift);
      rounded[i] = found.start;
      if constexpr (kHasFractions) fractions[i] = found.fraction;
    }
  };
  along.size == 1  ? rounding_as(std::integral_constant<int, 0>{})
  : along.size % 2 ? rounding_as(std::integral_constant<int, 2>{})
                   : rounding_as(std::integral_constant<int, 1>{});
  Dispatch<&BringNear>()(along, rounded, count, starts);
}

// Writes only the starts, unless there are coordinates.
template <class T, bool kHasFractions = true>
void PlaceAll(const Windows& windows, const WindowAxis& along, int axis, Points points,
              int32_t* starts, T* fractions) {
  if (!windows.coordinates.data)
    return Dispatch<&ReadStarts>()(windows, along, axis, points, starts);
  const auto locate = windows.coordinates.dtype == DType::kFloat64
                          ? Dispatch<&LocateAll<T, double, kHasFractions>>()
                          : Dispatch<&LocateAll<T, float, kHasFractions>>();
  locate(windows, along, axis, points, starts, fractions);
}

// Each tap's weights are kMostBlockPoints apart. The fractions fill a whole number of vectors.
template <class T, int kVectorBytes, int kOrder = 0>
void WeighAll(int order, int derivative, const T* fractions, int count, T* weights) {
  if constexpr (kOrder < kMaxSplineOrder) {
    if (order > kOrder)
      return WeighAll<T, kVectorBytes, kOrder + 1>(order, derivative, fractions, count, weights);
  }
  using Lanes = Simd<T, kVectorBytes / sizeof(T)>;
  for (int i = 0; i < count; i += kVectorBytes / sizeof(T)) {
    typename Lanes::Vector taps[kMaxSplineOrder + 1] = {};
    SplineWeights<T>(kOrder, derivative, Lanes::Load(fractions + i), taps);
    for (int tap = 0; tap <= kOrder; ++tap)
      Lanes::Store(weights + tap * kMostBlockPoints + i, taps[tap]);
  }
}

}  // namespace

template <class T>
const T* RowsOf(Points points, const void* array, DType dtype, int64_t width, Scratch& memory) {
  const int64_t row_bytes = width * ComponentBytes(dtype), all = points.count * row_bytes;
  const char* rows = static_cast<const char*>(array) + points.first * row_bytes;
  if (!points.list && !IsHalf(dtype)) return reinterpret_cast<const T*>(rows);
  char* const wide = memory.Reserve(IsHalf(dtype) ? 3 * all : all);
  if (points.list) {
    char* const picked = IsHalf(dtype) ? wide + 2 * all : wide;
    WithKnownWidth(row_bytes, [=](auto bytes) {
      for (int i = 0; i < points.count; ++i) {
        if (bytes > 8) PrefetchWhole(rows + int64_t{points.list[i + kPointsAhead]} * bytes, bytes);
        CopyRow(picked + i * bytes, rows + int64_t{points.list[i]} * bytes, bytes);
      }
    });
    rows = picked;
  }
  if (IsHalf(dtype)) Widen(dtype, wide, rows, all);
  return reinterpret_cast<const T*>(wide);
}

void WindowStarts(const Windows& windows, const WindowAxis& along, int axis, Points points,
                  int32_t* starts) {
  Tally(points.count);
  PlaceAll<float, false>(windows, along, axis, points, starts, nullptr);
}

template <class T>
void PointBlock<T>::Load(const Windows& windows, DType dtype, const Box& box, Points points,
                         bool with_slopes) {
  Tally(points.count * windows.rank);
  constexpr int kInVector = kCacheLine / sizeof(T);
  alignas(kCacheLine) T fractions[kMostBlockPoints + kInVector];
  for (int a = 0; a < windows.rank; ++a) {
    const int size = windows.size[a];
    PlaceAll<T>(windows, box.axes()[a], a, points, starts[a], fractions);
    if (!windows.coordinates.data) {
      if (windows.weights[a])
        taps[a] = {RowsOf<T>(points, windows.weights[a], dtype, size, memory[a]), size, 1, size};
      continue;
    }
    std::memset(fractions + points.count, 0, kInVector * sizeof(T));
    const int64_t values = size * kMostBlockPoints;
    T* const weights = memory[a].template Reserve<T>((1 + with_slopes) * values);
    for (int slope = 0; slope <= with_slopes; ++slope) {
      DispatchVectors([](auto bytes) { return &WeighAll<T, bytes>; })(
          size - 1, windows.coordinates.derivatives[a] + slope, fractions, points.count,
          weights + slope * values);
      (slope ? slopes : taps)[a] = {weights + slope * values, 1, kMostBlockPoints, size};
    }
  }
}

template const float* RowsOf(Points, const void*, DType, int64_t, Scratch&);
template const double* RowsOf(Points, const void*, DType, int64_t, Scratch&);
template struct PointBlock<float>;
template struct PointBlock<double>;

}  // namespace jaxext::cpu
