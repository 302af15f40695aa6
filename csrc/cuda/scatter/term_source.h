// Where a scatter's terms come from. The summation order is the same whatever the source, so an
// operation that computes its terms needs only a source of its own: a struct with this Term.
// That has no branches, so that several are in flight together, and loads only if it is `wanted`.
#pragma once

#include "csrc/cuda/scatter/cells.h"

namespace jaxext::cuda {

// The rows of `updates`.
template <class Cells>
struct StoredTerms {
  using Cell = typename Cells::Cell;
  static constexpr int kTermBytes = sizeof(typename Cells::Acc);  // Of registers, while in flight.

  const Cell* updates;

  explicit StoredTerms(const ScatterArgs& args) : updates(static_cast<const Cell*>(args.updates)) {}

  JAXEXT_HD typename Cells::Acc Term(const Cells& cells, int64_t row, int64_t position,
                                     int64_t column, bool wanted) const {
    return cells.Widen(
        LoadIf(wanted, updates, (row * cells.m + position) * cells.columns + column));
  }
};

}  // namespace jaxext::cuda
