// Where a scatter's terms come from. The summation order is the same whatever the source, so an
// operation that computes its terms needs only a source of its own.
#pragma once

#include "csrc/cpu/order/runs.h"

namespace jaxext::cpu {

// Some rows of outer and some bytes of inner, in one batch. No two tiles share an element.
struct Tile {
  int64_t batch, row, first_byte;  // `row` is the first of outer, counted through all batches.
  TileView operand, updates, result;
  const RowLoops* loops;
};

// Memory in which a source may prepare terms. Each task has its own.
struct Staging {
  Scratch packed, widened;
  std::shared_ptr<void> own;  // Whatever else the source keeps.
};

// Gives `runs` the rows `terms.rows[i]` of `updates`.
void AddRows(Runs& runs, const TileView& updates, Terms terms, Staging& staging);

// All tasks of a call share one. Unless a subclass says otherwise, the terms are the updates.
class TermSource {
 public:
  explicit TermSource(int64_t index_stride = 1) : index_stride(index_stride) {}
  virtual ~TermSource() = default;

  // As FindTerms. A source may leave out more positions, which are then no terms.
  virtual Terms Find(const ScatterArgs& args, int64_t first, int count, Range range,
                     TermsBuffer& buffer) const {
    return FindTerms(args.indices, first, count, args.shape.n, range, buffer);
  }

  // Gives `runs` the tile's terms at the positions `first + terms.rows[i]`, in that order.
  virtual void AddTo(Runs& runs, const Tile& tile, Terms terms, int64_t first,
                     Staging& staging) const {
    AddRows(runs, tile.updates.From(first), terms, staging);
  }

  // The terms at up to kTermsAtOnce positions, for a tile of whole rows that need no widening.
  virtual const char* RowsAt(const Tile& tile, int64_t first, int /*count*/, Staging&) const {
    return tile.updates.From(first).data;
  }

  const int64_t index_stride;  // If it is not 1, the source has a Find of its own.
};

const TermSource& StoredTerms();

// Adds terms that have to be prepared, `step` at a time.
// `prepare(begin, count)` returns those of `terms` as packed rows of accumulators.
template <class Prepare>
void AddInSteps(Runs& runs, Terms terms, int step, Prepare prepare) {
  for (int i = 0; i < terms.count; i += step) {
    const int count = Min(step, terms.count - i);
    runs.Add({terms.bins + i, EveryRow(), count, terms.upcoming + i}, prepare(i, count),
             runs.row_bytes);
  }
}

}  // namespace jaxext::cpu
