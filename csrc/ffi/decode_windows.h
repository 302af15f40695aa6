// The custom calls for windows. Exported programs store them, as those in decode.h.
//
//   read_windows     (grid, starts, [weights...]) -> values
//   add_windows      (values, starts, [grid], [weights...]) -> grid, [workspace]
//   weight_gradient  (grid, starts, values, the other weights...) -> one axis's
//
// The grid is (*batch, *outer, *cells, *channels), where `batch_rank` and `axis` say where outer
// and the cells begin. Starts are int32 (*batch, *points, rank). With `weighted`, each axis has
// weights (*batch, *points, size), and values are (*batch, *points, *channels). Otherwise values
// are (*batch, *outer, *points, *sizes, *channels). All have `out_of_range`. Then they have
// `fill_low` and `fill_high`; `op` and `has_grid`; and `along`.
//
// Version 2 adds these attributes. The first three have a byte for each axis.
//   `axis_modes`              if `out_of_range` is kByAxis
//   `derivatives`, `origins`  if `spline_size` is not 0. Then coordinates, (rank, *batch, *points),
//                             stand in for the starts, and there are no weights.
//   `has_visits`              they are one more array
//   `whole_0` to `whole_3`    if `is_part`, and the shard's offsets are the last array
// With it `weight_gradient` has a fill too.
//
//   spline_filter    (input) -> result, with `axis`, `order` and `out_of_range`
#pragma once

#include "csrc/ffi/decode.h"

namespace jaxext {

template <class T>
void UnpackAxes(uint32_t bytes, T (&by_axis)[kMaxWindowRank]) {
  for (int a = 0; a < kMaxWindowRank; ++a) by_axis[a] = static_cast<T>(bytes >> 8 * a & 255);
}

ffi::Error Decode(ffi::AnyBuffer grid, ffi::AnyBuffer starts, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, ReadWindowsArgs& args);
ffi::Error Decode(ffi::AnyBuffer values, ffi::AnyBuffer starts, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, AddWindowsArgs& args);
ffi::Error Decode(ffi::AnyBuffer grid, ffi::AnyBuffer starts, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, WeightGradientArgs& args);
ffi::Error Decode(ffi::AnyBuffer input, ffi::AnyBuffer result, Attributes attributes,
                  SplineFilterArgs& args);

}  // namespace jaxext
