#pragma once

#include <vector>

#include "csrc/core/extent.h"

namespace jaxext {

// With no GPU, a handler lists its arrays here. The CPU aligns them less than a GPU would, and the
// PTX runner allows for that when it counts accesses.
inline thread_local std::vector<Extent> arrays_of_call;

}  // namespace jaxext
