#pragma once

#include "csrc/cuda/any_op.h"

namespace jaxext::cuda {

// A combiner for packets. A packet is the kCount adjacent values that one thread combines.
template <class CombinerType, int kCount>
struct PacketCombiner {
  using Combiner = CombinerType;
  using Packet = Vector<typename Combiner::Value, kCount>;
  using Acc = Vector<typename Combiner::Acc, kCount>;

  Combiner combiner;

  JAXEXT_HD Packet Narrow(const Acc& sum) const {
    Packet packet;
    JAXEXT_UNROLL
    for (int i = 0; i < kCount; ++i) packet.at[i] = combiner.Narrow(sum.at[i]);
    return packet;
  }

  JAXEXT_HD Acc Widen(const Packet& packet) const {
    Acc wide;
    JAXEXT_UNROLL
    for (int i = 0; i < kCount; ++i) wide.at[i] = combiner.Widen(packet.at[i]);
    return wide;
  }

  JAXEXT_HD Acc Identity() const {
    Acc identity;
    JAXEXT_UNROLL
    for (int i = 0; i < kCount; ++i) identity.at[i] = combiner.Identity();
    return identity;
  }

  JAXEXT_HD void Add(Acc& sum, const Acc& term) const {
    JAXEXT_UNROLL
    for (int i = 0; i < kCount; ++i) sum.at[i] = combiner.Combine(sum.at[i], term.at[i]);
  }
};

}  // namespace jaxext::cuda
