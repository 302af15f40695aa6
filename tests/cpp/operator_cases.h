// Random products with codes, an addend, an outer or single weights, and bilinear forms.
#pragma once

#include <functional>

#include "tests/cpp/cases.h"

namespace jaxext::test {

struct OperatorKernels {
  std::function<Status(const SparseMatmulArgs&)> matmul;
  std::function<Status(const BilinearFormsArgs&)> forms;
};

// Compares one case of about `elements` terms with the reference. Then runs it with false starts,
// codes and owners, for the sanitizers.
void CheckRandomOperator(std::mt19937_64& random, int64_t elements, const OperatorKernels& kernels);

void TestOperatorRefusals(std::mt19937_64& random, const OperatorKernels& kernels);

}  // namespace jaxext::test
