// Blocks of adjacent bins, each given by where it starts along every axis of the bins.
#pragma once

#include "jaxext/types.h"

namespace jaxext {

inline constexpr int kMostSliceAxes = 8;

struct Slices {
  struct Axis {
    int64_t side, size;  // Of the bins, and of a slice.
    const void* starts;  // One for each slice, or null if all are 0.
  };

  int64_t count;  // In all batches.
  int rank;
  Axis axes[kMostSliceAxes];
};

}  // namespace jaxext
