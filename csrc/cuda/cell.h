#pragma once

#include "csrc/cuda/any_op.h"

namespace jaxext::cuda {

// A combiner for cells. A cell is the kCount adjacent values that one thread combines.
template <class CombinerType, int kCount>
struct CellCombiner {
  using Combiner = CombinerType;
  using Cell = Vector<typename Combiner::Value, kCount>;
  using Acc = Vector<typename Combiner::Acc, kCount>;

  Combiner combiner;

  JAXEXT_HD Cell Narrow(const Acc& sum) const {
    Cell cell;
    JAXEXT_UNROLL
    for (int i = 0; i < kCount; ++i) cell.at[i] = combiner.Narrow(sum.at[i]);
    return cell;
  }

  JAXEXT_HD Acc Widen(const Cell& cell) const {
    Acc wide;
    JAXEXT_UNROLL
    for (int i = 0; i < kCount; ++i) wide.at[i] = combiner.Widen(cell.at[i]);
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
