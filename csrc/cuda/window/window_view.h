#pragma once

#include "csrc/core/spline.h"
#include "csrc/core/window.h"
#include "csrc/cuda/each.h"

namespace jaxext::cuda {

// Code indexes these arrays only by constants, so that they stay in registers.
struct WindowView : Geometry {
  const void* coordinates[kMaxWindowRank] = {};
  bool has_coordinates, in_doubles;
  int32_t derivatives[kMaxWindowRank] = {}, origins[kMaxWindowRank] = {};

  explicit WindowView(const Windows& windows)
      : Geometry(windows),
        has_coordinates(windows.coordinates.data),
        in_doubles(windows.coordinates.dtype == DType::kFloat64) {
    for (int a = 0; has_coordinates && a < windows.rank; ++a) {
      coordinates[first + a] = static_cast<const char*>(windows.coordinates.data) +
                               a * windows.batch * points * (in_doubles ? 8 : 4);
      derivatives[first + a] = windows.coordinates.derivatives[a];
      origins[first + a] = windows.coordinates.origins[a];
    }
  }

  // With the offset of the grid's shard, which lies on the device.
  JAXEXT_HD WindowAxis Axis(int axis) const {
    return offsets && axis >= first ? axes[axis].From(Load(offsets + (axis - first))) : axes[axis];
  }

  // These give starts as WindowAxis::Near does.
  JAXEXT_HD int32_t StoredStart(int64_t point, int axis) const {
    return axis < first ? 0 : axes[axis].Near(Load(StartOf(point, axis)));
  }

  template <class T>
  JAXEXT_HD Located<T> Locate(int64_t point, int axis) const {
    return axis < first ? Located<T>{} : Locate<T>(point, axis, axes[axis]);
  }

  // The caller may know more of that axis than this does, as it is compiled.
  template <class T>
  JAXEXT_HD Located<T> Locate(int64_t point, int axis, const WindowAxis& along) const {
    auto locate = [&](auto zero) {
      const auto x = Load(static_cast<const decltype(zero)*>(coordinates[axis]) + point);
      return jaxext::Locate<T>(x, along, origins[axis]);
    };
    return sizeof(T) == 8 || in_doubles ? locate(0.0) : locate(0.0f);
  }

  // Calls put(tap, weight) for each of a spline's.
  template <class T, class Put>
  JAXEXT_HD void ForWeights(int axis, T fraction, int more_derivatives, Put put) const {
    T taps[kMaxSplineOrder + 1] = {};
    SplineWeights<T>(axes[axis].size - 1, derivatives[axis] + more_derivatives, fraction, taps);
    JAXEXT_UNROLL
    for (int i = 0; i <= kMaxSplineOrder; ++i) {
      if (i < axes[axis].size) put(i, taps[i]);
    }
  }
};

template <class Args>
Status ValidateAligned(const Args& args) {
  if (Status status = Validate(args); !status.ok()) return status;
  const Windows& windows = args.windows;
  const int64_t component = ComponentBytes(args.dtype);
  const int widest = WidestAccess(args.result, args.grid);
  // Patches are moved an element at a time, and all else a component at a time.
  bool aligned = widest >= (windows.weighted ? component : ElementBytes(args.dtype));
  ForInputs(args, [&](const Extent& input, bool) {
    const bool is_index = input.data == windows.starts || input.data == windows.visits ||
                          input.data == windows.part.lows;
    const bool is_coordinates = input.data == windows.coordinates.data;
    aligned &=
        WidestAccess(input.data) >= (is_index         ? 4
                                     : is_coordinates ? ElementBytes(windows.coordinates.dtype)
                                                      : component);
  });
  return aligned ? Status{} : Misaligned();
}

}  // namespace jaxext::cuda
