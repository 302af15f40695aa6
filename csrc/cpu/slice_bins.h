#pragma once

#include "csrc/core/slices.h"
#include "csrc/cpu/memory.h"

namespace jaxext::cpu {

// If all slices start at 0 on the last axis, adjacent bins there can often be one longer row.
void JoinAdjacentBins(Slices& slices, Shape& shape);

// An index for each bin of each slice, in `memory` unless the starts themselves will do. `rule`
// applies to the starts on each axis: a slice that does not fit is dropped whole, or shifted until
// it does. No slice is empty or larger than the bins, which are fewer than 2^31.
Indices BinsOfSlices(const Slices& slices, const Indices& rule, Scratch& memory);

}  // namespace jaxext::cpu
