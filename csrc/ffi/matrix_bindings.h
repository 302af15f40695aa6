#pragma once

#include <nanobind/nanobind.h>

namespace jaxext {

// Offers Python the product of csrc/cpu/product/two_matrices.h, on NumPy's arrays.
void BindMatrixProduct(nanobind::module_& module);

}  // namespace jaxext
