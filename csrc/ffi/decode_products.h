// The custom calls of the sparse products. Exported programs store them, as those in decode.h.
//
//   sparse_matmul  (x, cols, rows or starts, [weights], [weight positions], [plan bins, plan
//                   positions], [codes, values, owners], [y, alpha, beta]) -> result, [workspace]
//   bilinear_forms (a, b, starts, cols, codes, values, owners) -> result, [workspace]
//   sampled_dot    (a, b, rows, cols) -> result
//
// Dense arrays are (*batch, n, *heads, *width), and weights and dots (*batch, m, *heads).
// `batch_rank` and `head_rank` count those axes. Indices are (*batch, m). If `rows_column` and
// `cols_column` are 0 or 1, both are that column of an array (*batch, m, 2). Their rules are
// `rows_wrap_negative`, `rows_out_of_range`, and the same for cols.
//
// `sparse_matmul` also has the flags `compressed`, `weighted`, `permuted` and `planned`, for the
// arrays that are present, and `sorted` and `dropped_cols_read_zeros`. Its second version
// adds the flags `coded` and `adds`, and `outer_rank`, for axes between a dense array's batch and
// n. There the weights may also have half the precision of x.
#pragma once

#include "csrc/ffi/decode.h"

namespace jaxext {

ffi::Error DecodeSparseMatmul(ffi::AnyBuffer x, ffi::AnyBuffer cols, ffi::RemainingArgs rest,
                              ffi::AnyBuffer result, Attributes attributes, SparseMatmulArgs& args,
                              cuda::Plan& plan);

ffi::Error Decode(ffi::AnyBuffer a, ffi::AnyBuffer b, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, SampledDotArgs& args);

ffi::Error Decode(ffi::AnyBuffer a, ffi::AnyBuffer b, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, BilinearFormsArgs& args);

}  // namespace jaxext
