// The operand and result of a scatter, as rows of cells.
#pragma once

#include "csrc/core/validate.h"
#include "csrc/cuda/cell.h"

namespace jaxext::cuda {

template <class Combiner, int kCount>
struct Cells : CellCombiner<Combiner, kCount> {
  using typename CellCombiner<Combiner, kCount>::Cell;
  using typename CellCombiner<Combiner, kCount>::Acc;

  int64_t outer, n, m, columns;
  const Cell* operand;
  Cell* result;

  Cells(Combiner combiner, const ScatterArgs& args)
      : CellCombiner<Combiner, kCount>{combiner},
        outer(args.shape.outer),
        n(args.shape.n),
        m(args.shape.m),
        columns(args.shape.inner * ElementBytes(args.dtype) / sizeof(Cell)),
        operand(static_cast<const Cell*>(args.operand)),
        result(static_cast<Cell*>(args.result)) {}

  // A row is a pair of batch and outer.
  JAXEXT_HD Acc Operand(int64_t row, int64_t bin, int64_t column) const {
    return this->Widen(LoadIf(operand, operand, (row * n + bin) * columns + column));
  }

  JAXEXT_HD void StoreResult(int64_t row, int64_t bin, int64_t column, const Acc& sum) const {
    Store(result + (row * n + bin) * columns + column, this->Narrow(sum));
  }
};

inline int WidestCell(const ScatterArgs& args) {
  return WidestAccess(args.operand, args.updates, args.result,
                      args.shape.inner * ElementBytes(args.dtype));
}

// Calls `visit` with the widest Cells of at most `widest` bytes.
template <class Combiner, class Visit>
void WithCells(Combiner combiner, const ScatterArgs& args, int widest, Visit visit) {
  constexpr int kBytes = sizeof(typename Combiner::Value);
  if constexpr (kIsRealSum<Combiner>) {
    if (widest == 16) return visit(Cells<Combiner, 16 / kBytes>(combiner, args));
  }
  if constexpr (std::is_same_v<Combiner, Sum<float>>) {
    if (widest == 8) return visit(Cells<Combiner, 2>(combiner, args));
  }
  visit(Cells<Combiner, 1>(combiner, args));
}

template <class Visit>
void WithCellsOf(const ScatterArgs& args, Visit visit) {
  WithKernelCombiner(args.op, args.dtype,
                     [&](auto combiner) { WithCells(combiner, args, WidestCell(args), visit); });
}

inline void InitialiseResult(const ScatterArgs& args, Stream& stream) {
  stream.Initialise(args.result, args.operand, ExtentsOf(args).result.bytes);
}

}  // namespace jaxext::cuda
