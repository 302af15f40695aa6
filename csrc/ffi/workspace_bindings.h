#pragma once

#include <nanobind/nanobind.h>

namespace jaxext {

// Offers Python the formulas of csrc/core/workspace_bytes.h. They take a call's attributes.
void BindWorkspaceBytes(nanobind::module_& module);

}  // namespace jaxext
