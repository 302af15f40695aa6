// Hands the CPU handlers to Python. The CUDA library holds no Python code: it is opened by name.
#include <nanobind/nanobind.h>

#include "csrc/cpu/isa.h"
#include "csrc/ffi/cpu_handlers.h"
#include "csrc/ffi/matrix_bindings.h"
#include "csrc/ffi/workspace_bindings.h"

NB_MODULE(_cpu, module) {
  auto offer = [&](const char* name, XLA_FFI_Handler* handler) {
    module.attr(name) = nanobind::capsule(reinterpret_cast<void*>(handler));
  };
  offer("gather", JaxextCpuGather);
  offer("scatter", JaxextCpuScatter);
  offer("scatter_slices", JaxextCpuScatterSlices);
  offer("add_sums", JaxextCpuAddSums);
  offer("merge", JaxextCpuMerge);
  offer("reduce", JaxextCpuReduce);
  offer("first_positions", JaxextCpuFirstPositions);
  offer("sparse_matmul", JaxextCpuSparseMatmul);
  offer("sampled_dot", JaxextCpuSampledDot);
  offer("bilinear_forms", JaxextCpuBilinearForms);
  offer("read_windows", JaxextCpuReadWindows);
  offer("add_windows", JaxextCpuAddWindows);
  offer("weight_gradient", JaxextCpuWeightGradient);
  offer("spline_filter", JaxextCpuSplineFilter);
  jaxext::BindMatrixProduct(module);
  jaxext::BindWorkspaceBytes(module);
  module.def("isa", [] { return jaxext::cpu::IsaName(jaxext::cpu::ActiveIsa()); });
}
