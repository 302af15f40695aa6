// The table of custom calls: each one's name in C++ and in JAX, and its newest version. Exported
// programs store jaxext_{cpu,cuda}_NAME_vN, so no version changes its meaning, and all stay
// registered.
#pragma once

#define JAXEXT_CALLS_OF_BOTH_BACK_ENDS(CALL) \
  CALL(Gather, gather, 1)                    \
  CALL(Scatter, scatter, 1)                  \
  CALL(Reduce, reduce, 1)                    \
  CALL(FirstPositions, first_positions, 1)   \
  CALL(SparseMatmul, sparse_matmul, 2)       \
  CALL(SampledDot, sampled_dot, 1)           \
  CALL(BilinearForms, bilinear_forms, 1)     \
  CALL(ReadWindows, read_windows, 2)         \
  CALL(AddWindows, add_windows, 2)           \
  CALL(WeightGradient, weight_gradient, 2)   \
  CALL(SplineFilter, spline_filter, 1)

#define JAXEXT_CALLS_OF_CPU_ALONE(CALL) \
  CALL(Merge, merge, 1)                 \
  CALL(AddSums, add_sums, 1)            \
  CALL(ScatterSlices, scatter_slices, 1)
