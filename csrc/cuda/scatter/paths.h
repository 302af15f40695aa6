// The ways to scatter. All take valid arguments with no size zero.
#pragma once

#include "csrc/cuda/scatter/order.h"

namespace jaxext::cuda {

// The choice that LaunchScatter makes.
ScatterChoice ChooseForStoredTerms(const ScatterArgs& args, const Plan& plan);

void ScatterByAtomics(const ScatterArgs& args, Stream& stream);
void ScatterByClaims(const ScatterArgs& args, const ScatterChoice& choice, Workspace& workspace,
                     Stream& stream);
void ScatterByRuns(const ScatterArgs& args, const Plan& plan, const ScatterChoice& choice,
                   Workspace& workspace, Stream& stream);

// Gives the buckets that it has left with their operand alone. Later launches run only if there is
// one.
Ranges SumLightBuckets(const ScatterArgs& args, int bits, Workspace& workspace, Stream& stream);

}  // namespace jaxext::cuda
