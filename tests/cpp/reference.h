// What the kernels must compute, said as plainly as possible and sharing no code with them.
#pragma once

#include "tests/cpp/cases.h"

namespace jaxext::test {

Bytes ReferenceGather(const Case& c);
Bytes ReferenceScatter(const Case& c);

// The bin of each index of a batch, or n if it is dropped.
std::vector<int64_t> ReferenceBins(const Case& c, int64_t batch);

// Equal bit for bit, except that any NaN equals any other.
bool SameBits(DType dtype, const Bytes& a, const Bytes& b);

}  // namespace jaxext::test
