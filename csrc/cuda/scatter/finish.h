// What a product does with a finished sum before it is stored.
#pragma once

#include "csrc/cuda/each.h"
#include "csrc/cuda/multiply.h"

namespace jaxext::cuda {

// An Addend, whose flags are set for a real dtype too.
struct Finish {
  Addend addend = {};
  uint32_t heads = 1, cells_in_head = 1;

  template <class Cells>
  JAXEXT_HD void Store(const Cells& cells, int64_t row, int64_t bin, int64_t column,
                       typename Cells::Acc sum) const {
    if constexpr (kIsRealSum<typename Cells::Combiner> && !Cells::Combiner::kConverts) {
      if (addend.y) {
        int64_t batch = row;
        Peel(batch, cells.outer);
        const int64_t head = batch * heads + static_cast<uint32_t>(column) / cells_in_head;
        auto y = Load(static_cast<const typename Cells::Cell*>(addend.y) +
                      (row * cells.n + bin) * cells.columns + column);
        Scale(sum, addend.alpha, head, !addend.real_alpha);
        Scale(y, addend.beta, head, !addend.real_beta);
        cells.Add(sum, y);
      }
    }
    cells.StoreResult(row, bin, column, sum);
  }
};

}  // namespace jaxext::cuda
