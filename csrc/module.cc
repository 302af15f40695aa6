// Hands the CPU handlers to Python. The CUDA library holds no Python code: it is opened by name.
#include <nanobind/nanobind.h>

#include "csrc/cpu/base/isa.h"
#include "csrc/ffi/cpu_handlers.h"
#include "csrc/ffi/matrix_bindings.h"
#include "csrc/ffi/workspace_bindings.h"

NB_MODULE(_cpu, module) {
  nanobind::list calls;
  for (const auto& [name, version, has_cuda, handler] : jaxext::CustomCalls())
    calls.append(nanobind::make_tuple(name, version, has_cuda, nanobind::capsule(handler)));
  module.attr("calls") = calls;
  jaxext::BindMatrixProduct(module);
  jaxext::BindWorkspaceBytes(module);
  module.def("isa", [] { return jaxext::cpu::IsaName(jaxext::cpu::ActiveIsa()); });
}
