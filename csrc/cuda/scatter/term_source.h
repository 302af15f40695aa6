// Where a scatter's terms come from. The summation order is the same whatever the source, so an
// operation that computes its terms needs only a source of its own: a struct with this Term.
// That has no branches, so that several are in flight together, and loads only if it is `wanted`.
#pragma once

#include "csrc/cuda/scatter/packets.h"

namespace jaxext::cuda {

// The rows of `updates`.
template <class Packets>
struct StoredTerms {
  using Packet = typename Packets::Packet;
  static constexpr int kTermBytes = sizeof(typename Packets::Acc);  // Of registers.

  const Packet* updates;

  explicit StoredTerms(const ScatterArgs& a) : updates(static_cast<const Packet*>(a.updates)) {}

  JAXEXT_HD typename Packets::Acc Term(const Packets& packets, int64_t row, int64_t position,
                                       int64_t column, bool wanted) const {
    return packets.Widen(
        LoadIf(wanted, updates, (row * packets.m + position) * packets.columns + column));
  }
};

}  // namespace jaxext::cuda
