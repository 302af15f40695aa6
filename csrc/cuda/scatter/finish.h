// What a product does with a finished sum before it is stored.
#pragma once

#include "csrc/cuda/each.h"
#include "csrc/cuda/multiply.h"

namespace jaxext::cuda {

// An Addend, whose flags are set for a real dtype too.
struct Finish {
  Addend addend = {};
  uint32_t heads = 1, packets_in_head = 1;

  template <class Packets>
  JAXEXT_HD void Store(const Packets& packets, int64_t row, int64_t bin, int64_t column,
                       typename Packets::Acc sum) const {
    if constexpr (kIsRealSum<typename Packets::Combiner> && !Packets::Combiner::kConverts) {
      if (addend.y) {
        int64_t batch = row;
        Peel(batch, packets.outer);
        const int64_t head = batch * heads + static_cast<uint32_t>(column) / packets_in_head;
        auto y = Load(static_cast<const typename Packets::Packet*>(addend.y) +
                      (row * packets.n + bin) * packets.columns + column);
        Scale(sum, addend.alpha, head, !addend.real_alpha);
        Scale(y, addend.beta, head, !addend.real_beta);
        packets.Add(sum, y);
      }
    }
    packets.StoreResult(row, bin, column, sum);
  }
};

}  // namespace jaxext::cuda
