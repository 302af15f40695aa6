#include "csrc/ffi/matrix_bindings.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>

#include "csrc/cpu/product/two_matrices.h"

namespace jaxext {
namespace {

namespace nb = nanobind;

template <class T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
// The starts, the columns and the width.
using Pattern = std::tuple<Vector<const uint32_t>, Vector<const int32_t>, int64_t>;

cpu::RowPattern RowsOf(const Pattern& pattern) {
  const auto& [starts, cols, width] = pattern;
  return {static_cast<int64_t>(starts.size()) - 1, width, starts.data(), cols.data()};
}

bool Count(const Pattern& a, const Pattern& b, int64_t most, Vector<uint32_t> starts) {
  return cpu::CountProduct(RowsOf(a), RowsOf(b), most, starts.data());
}

template <class T>
void Multiply(const Pattern& a, Vector<const T> a_values, const Pattern& b,
              Vector<const T> b_values, Vector<const uint32_t> starts, Vector<int32_t> cols,
              Vector<T> values) {
  cpu::MultiplyMatrices(RowsOf(a), a_values.data(), RowsOf(b), b_values.data(), starts.data(),
                        cols.data(), values.data());
}

template <class... T>
void BindEach(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("count_product", Count, unlocked);
  (module.def("multiply_matrices", Multiply<T>, unlocked), ...);
}

}  // namespace

void BindMatrixProduct(nb::module_& module) {
  BindEach<float, double, std::complex<float>, std::complex<double>, uint64_t>(module);
}

}  // namespace jaxext
