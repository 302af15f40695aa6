#pragma once

#include "jaxext/types.h"

namespace jaxext::cpu {

// Does a valid call of a few elements here and now, which a job would take longer to set up.
// Returns false, and does nothing, for any other call.
bool DoAtOnce(const GatherArgs& args);
bool DoAtOnce(const ScatterArgs& args);
template <class Args>
bool DoAtOnce(const Args&) {
  return false;
}

}  // namespace jaxext::cpu
