// What both back ends know about windows.
#pragma once

#include "csrc/core/product.h"
#include "csrc/core/window_axis.h"

namespace jaxext {

inline OutOfRange ModeOf(const Windows& windows, int axis) {
  return windows.mode == OutOfRange::kByAxis ? windows.axis_modes[axis] : windows.mode;
}

// Windows of any rank as windows of the highest, whose first axes have one cell.
struct Geometry {
  static constexpr int kLast = kMaxWindowRank - 1;

  WindowAxis axes[kMaxWindowRank];
  const void* weights[kMaxWindowRank] = {};
  const int32_t *starts, *offsets;  // The second is the first cell of a shard, or null.
  int first;                        // The first real axis.
  int64_t outer, points, cells = 1, block = 1;

  explicit Geometry(const Windows& windows)
      : starts(windows.starts),
        offsets(windows.part.lows),
        first(kMaxWindowRank - windows.rank),
        outer(windows.outer),
        points(windows.points) {
    for (int a = 0; a < windows.rank; ++a) {
      const int64_t n = windows.grid[a];
      axes[first + a] = {n, windows.size[a], ModeOf(windows, a),
                         offsets ? windows.part.whole[a] : n};
      if (windows.weighted && !windows.coordinates.data) weights[first + a] = windows.weights[a];
      cells *= n;
      block *= windows.size[a];
    }
  }

  // A point is counted through all batches, and `axis` is among the highest rank's.
  JAXEXT_HD const int32_t* StartOf(int64_t point, int axis) const {
    return starts + point * (kMaxWindowRank - first) + (axis - first);
  }
};

// Sums term(0) to term(count - 1) in the order of `sampled_dot`, with no array of partial sums. It
// takes them in the order in which the halving pairs them, and keeps one sum for each round.
template <class T, class Term>
JAXEXT_HD T SumInDotOrder(int64_t count, Term term) {
  int rounds = 0;
  while (1 << rounds < Min<int64_t>(count, kDotPartials)) ++rounds;
  T sum = 0, waiting[5] = {};
  for (int i = 0; count > 0 && i < 1 << rounds; ++i) {
    int partial = 0;
    for (int bit = 0; bit < rounds; ++bit) partial = 2 * partial + (i >> bit & 1);
    sum = -T{0};
    for (int64_t j = partial; j < count; j += kDotPartials) sum += term(j);
    bool is_paired = true;
    for (int round = 0; round < 5; ++round) {
      if (is_paired) i >> round& 1 ? sum = waiting[round] + sum : waiting[round] = sum;
      is_paired &= i >> round & 1;
    }
  }
  return sum;
}

inline int64_t GridBytes(const Windows& w, DType dtype) {
  return w.batch * w.outer * Geometry(w).cells * w.channels * ElementBytes(dtype);
}

inline int64_t ValueBytes(const Windows& w, DType dtype) {
  const int64_t cells = w.weighted ? 1 : Geometry(w).block;
  return w.batch * w.outer * w.points * cells * w.channels * ElementBytes(dtype);
}

inline Extent WeightExtent(const Windows& w, DType dtype, int axis, const void* data) {
  return {data, w.batch * w.points * w.size[axis] * ComponentBytes(dtype)};
}

inline Extent CoordinateExtent(const Windows& w, int64_t bytes_of_each, const void* data) {
  return {data, w.rank * w.batch * w.points * bytes_of_each};
}

inline Extent ResultExtent(const ReadWindowsArgs& args) {
  return {args.result, ValueBytes(args.windows, args.dtype)};
}
inline Extent ResultExtent(const AddWindowsArgs& args) {
  return {args.result, GridBytes(args.windows, args.dtype)};
}
inline Extent ResultExtent(const WeightGradientArgs& args) {
  return args.windows.coordinates.data
             ? CoordinateExtent(args.windows, Max<int64_t>(ComponentBytes(args.dtype), 4),
                                args.result)
             : WeightExtent(args.windows, args.dtype, args.axis, args.result);
}

// A read of weighted windows, as the gradient by no axis.
inline WeightGradientArgs AsGradient(const ReadWindowsArgs& read) {
  WeightGradientArgs args{read.dtype, read.windows, read.grid, nullptr, -1, read.result};
  std::memcpy(args.fill, read.fill, sizeof(args.fill));
  return args;
}

inline bool HasFill(const WeightGradientArgs& args) {
  constexpr unsigned char kZeros[sizeof(args.fill)] = {};
  return std::memcmp(args.fill, kZeros, ElementBytes(args.dtype)) != 0;
}

// Calls visit(extent, whether it may be null) for each input.
template <class Visit>
void ForInputs(const Windows& w, DType dtype, int unused_axis, Visit visit) {
  visit(Extent{w.part.lows, w.rank * 4}, true);
  visit(Extent{w.visits, w.batch * w.points * 4}, true);
  if (const Coordinates& given = w.coordinates; given.data)
    return visit(CoordinateExtent(w, ElementBytes(given.dtype), given.data), false);
  visit(Extent{w.starts, w.batch * w.points * w.rank * 4}, false);
  for (int a = 0; w.weighted && a < w.rank; ++a) {
    if (a != unused_axis) visit(WeightExtent(w, dtype, a, w.weights[a]), false);
  }
}

template <class Visit>
void ForInputs(const ReadWindowsArgs& args, Visit visit) {
  ForInputs(args.windows, args.dtype, -1, visit);
  visit(Extent{args.grid, GridBytes(args.windows, args.dtype)}, false);
}

template <class Visit>
void ForInputs(const AddWindowsArgs& args, Visit visit) {
  ForInputs(args.windows, args.dtype, -1, visit);
  if (args.grid != args.result) visit(Extent{args.grid, GridBytes(args.windows, args.dtype)}, true);
  visit(Extent{args.values, ValueBytes(args.windows, args.dtype)}, false);
}

template <class Visit>
void ForInputs(const WeightGradientArgs& args, Visit visit) {
  ForInputs(args.windows, args.dtype, args.axis, visit);
  visit(Extent{args.grid, GridBytes(args.windows, args.dtype)}, false);
  visit(Extent{args.values, ValueBytes(args.windows, args.dtype)}, false);
}

inline Status ValidateCoordinates(const Windows& w, DType dtype) {
  const Coordinates& given = w.coordinates;
  const bool is_wide_enough = given.dtype == DType::kFloat32 && ComponentBytes(dtype) <= 4;
  if (!w.weighted || (given.dtype != DType::kFloat64 && !is_wide_enough))
    return Invalid(
        "coordinates are for weighted windows, and are float32 or float64, as wide as the grid");
  for (int a = 0; a < w.rank; ++a) {
    if (w.size[a] < 1 || w.size[a] > kMaxSplineOrder + 1)
      return Invalid("with coordinates, a window has from 1 to 6 cells along each axis");
    if (given.derivatives[a] < 0 || given.derivatives[a] > 255 || given.origins[a] < 0 ||
        given.origins[a] > 255)
      return Invalid("derivatives and origins must be in [0, 255]");
  }
  return {};
}

template <class Args>
Status ValidateWindows(const Args& args) {
  const Windows& w = args.windows;
  if (w.rank < 1 || w.rank > kMaxWindowRank) return Invalid("windows have one to four axes");
  if (args.dtype < (w.weighted ? DType::kFloat16 : DType::kBool) ||
      args.dtype > DType::kComplex128) {
    return Invalid("there is no kernel for windows of this dtype");
  }
  bool fits = Min(Min(w.batch, w.outer), Min(w.points, w.channels)) >= 0 && w.points <= INT32_MAX;
  double cells = 1, block = Max<double>(w.points, 1);
  for (int a = 0; a < w.rank; ++a) {
    if (!IsAxisMode(ModeOf(w, a))) return Invalid(kAxisModes);
    fits &= !w.part.lows || (w.part.whole[a] >= w.grid[a] && w.part.whole[a] <= kMaxWindowSide);
    fits &= Min(w.grid[a], w.size[a]) >= 0 && Max(w.grid[a], w.size[a]) <= kMaxWindowSide;
    cells *= Max<double>(w.grid[a], 1), block *= Max<double>(w.size[a], 1);
    if (w.weighted && w.size[a] > kMaxWeights) return Invalid("an axis has at most 64 weights");
  }
  for (int64_t size : {w.batch, w.outer, w.channels}) {
    cells *= Max<double>(size, 1), block *= Max<double>(size, 1);
  }
  if (!fits || Max(cells, block) > 0x1p56)
    return Invalid("a size of the windows is negative or too large");
  if (w.weighted && w.outer != 1) return Invalid("with weights, outer must be 1");
  const Status status = w.coordinates.data ? ValidateCoordinates(w, args.dtype) : Status{};
  return status.ok() ? ValidateArrays(args) : status;
}

inline Status Validate(const ReadWindowsArgs& args) { return ValidateWindows(args); }

inline Status Validate(const AddWindowsArgs& args) {
  if (!IsKnown(args.op) || (args.windows.weighted && args.op != Op::kAdd)) {
    return Invalid(
        "op must be add (0), or with no weights set (1), min (2), max (3) or multiply (4)");
  }
  return ValidateWindows(args);
}

inline Status Validate(const WeightGradientArgs& args) {
  if (!args.windows.weighted || args.axis < 0 ||
      args.axis >= Min(args.windows.rank, kMaxWindowRank)) {
    return Invalid("the axis must be one of weighted windows");
  }
  return ValidateWindows(args);
}

}  // namespace jaxext
