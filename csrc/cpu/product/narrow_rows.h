// The product with a vector. Its terms cost so little that preparing their factors apart would
// double the time, so this loop reads the entries where they lie, and checks them as it goes.
#pragma once

#include "csrc/cpu/product/factors.h"

namespace jaxext::cpu {

struct NarrowBlock;
using NarrowLoop = bool (*)(const NarrowBlock&);

// Null if there is none for these arguments.
NarrowLoop ChooseNarrowLoop(const SparseMatmulArgs& args);

// As WeightedRows::Sum, for a block that is not picked. It gives up, and returns false, at a column
// or code that is out of range.
bool SumNarrowRows(NarrowLoop loop, const SparseMatmulArgs& args, int64_t batch,
                   int64_t first_entry, const uint32_t* starts, int sums, char* out);

}  // namespace jaxext::cpu
