// Orders the indices, once for all of outer, and sums the stored updates.
#include "csrc/cuda/scatter/paths.h"
#include "csrc/cuda/scatter/sum_in_order.h"

namespace jaxext::cuda {

ScatterChoice ChooseForStoredTerms(const ScatterArgs& args, const Plan& plan) {
  bool is_narrow = false;
  if (!KeepsLast(args.op)) WithCellsOf(args, [&](auto cells) { is_narrow = IsNarrow(cells); });
  return ChooseScatter(args, plan, is_narrow);
}

void ScatterByRuns(const ScatterArgs& args, const Plan& plan, const ScatterChoice& choice,
                   Workspace& workspace, Stream& stream) {
  const Order order = MakeOrder(choice.order, args.shape, args.indices, plan, workspace, stream);
  WithCellsOf(args, [&](auto cells) {
    SumInOrder(cells, StoredTerms<decltype(cells)>(args), args, choice, order, workspace, stream);
  });
}

}  // namespace jaxext::cuda
