#include "csrc/cpu/scatter/bin_order.h"

namespace jaxext::cpu {

void BinOrder::Sort(Task& task, int64_t batch) {
  auto for_terms = [&](auto visit) {
    task.ForTerms(batch, 0, task.shape().m, [&](Terms terms, int64_t j) {
      for (int i = 0; i < terms.count; ++i) visit(terms.bins[i], j + terms.rows[i]);
    });
  };
  sort_.Reset(1, 1, task.part.bins);
  sort_.Count(0, for_terms);
  positions_.assign(int64_t{sort_.Scan(0)} + kPadding, 0);
  sort_.Place(0, for_terms, [&](uint32_t slot, int64_t position) { positions_[slot] = position; });
}

}  // namespace jaxext::cpu
