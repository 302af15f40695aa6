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
#pragma once

#include "csrc/ffi/decode.h"

namespace jaxext {

ffi::Error Decode(ffi::AnyBuffer grid, ffi::AnyBuffer starts, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, ReadWindowsArgs& args);
ffi::Error Decode(ffi::AnyBuffer values, ffi::AnyBuffer starts, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, AddWindowsArgs& args);
ffi::Error Decode(ffi::AnyBuffer grid, ffi::AnyBuffer starts, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, WeightGradientArgs& args);

}  // namespace jaxext
