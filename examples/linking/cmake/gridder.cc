#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <complex>
#include <stdexcept>

#include "jaxext/cpu.h"

namespace py = pybind11;
using Values = py::array_t<std::complex<double>, py::array::c_style>;

Values Grid(py::array_t<int64_t, py::array::c_style> cells, Values samples, int64_t size) {
  if (cells.size() != samples.size()) throw std::invalid_argument("give one cell for each sample");
  Values grid(size);
  jaxext::ScatterArgs args;
  args.dtype = jaxext::DType::kComplex128;
  args.shape.n = size;
  args.shape.m = cells.size();
  args.indices = {cells.data(), jaxext::DType::kInt64};
  args.updates = samples.data();
  args.result = grid.mutable_data();
  const jaxext::Status status = jaxext::cpu::Scatter(args);
  if (!status.ok()) throw std::runtime_error(status.message);
  return grid;
}

PYBIND11_MODULE(gridder, module) { module.def("grid", &Grid); }
