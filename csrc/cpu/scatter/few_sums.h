// The sums of ScatterPath::kFewTerms that need more than a plain loop. Both add to the result, in
// rows of outer [first_row, end_row).
#pragma once

#include "jaxext/types.h"

namespace jaxext::cpu {

// With a counter for each of at most kMostCountedBins. No bin may fill more than kRun - 1 runs.
void SumCountingTerms(const ScatterArgs& args, int64_t first_row, int64_t end_row);

// Half precision, with at most 2^16 positions.
void SumFewHalves(const ScatterArgs& args, int64_t first_row, int64_t end_row);

}  // namespace jaxext::cpu
