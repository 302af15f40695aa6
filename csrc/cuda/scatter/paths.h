// The choice among the ways to scatter, which all take valid arguments with no size zero.
#pragma once

#include "csrc/cuda/scatter/order.h"

namespace jaxext::cuda {

// The choice that LaunchScatter makes.
ScatterChoice ChooseForStoredTerms(const ScatterArgs& args, const Plan& plan);

// This one is compiled apart, as its kernels also serve LaunchFirstPositions.
void ScatterByClaims(const ScatterArgs& args, const ScatterChoice& choice, Workspace& workspace,
                     Stream& stream);

}  // namespace jaxext::cuda
