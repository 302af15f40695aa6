#include "csrc/cpu/scatter/term_source.h"

namespace jaxext::cpu {
namespace {

class Stored : public TermSource {
  void AddTo(Runs& runs, const Lane& lane, Terms terms, int64_t first,
             Staging& staging) const override {
    const RowLoops& loops = *lane.loops;
    const LaneView updates = lane.updates.From(first);
    if (updates.group == 1 && !loops.widen) return runs.Add(terms, updates.data, updates.stride);
    if (loops.add_group && !loops.widen && updates.bytes == kUnpackedCellBytes &&
        updates.members == updates.group && !HasLongStretches(terms)) {
      return loops.add_group(runs, terms, updates);
    }
    const uint32_t* picked = terms.rows == EveryRow() ? nullptr : terms.rows;
    const int64_t spanned = terms.rows[terms.count - 1] + 1;
    if (loops.widen && updates.IsPacked() &&
        WidensEveryRow(terms.count, spanned * runs.row_bytes)) {
      char* widened = staging.widened.Reserve(spanned * runs.row_bytes);
      loops.widen(widened, updates.data, spanned * runs.row_bytes / loops.acc_bytes);
      return runs.Add(terms, widened, runs.row_bytes);
    }
    AddInSteps(runs, terms, RowsToStage(runs.row_bytes), [&](int begin, int count) {
      if (picked && updates.bytes >= kCacheLine) {
        for (int k = begin + count; k < Min(begin + 2 * count, terms.count); ++k) {
          PrefetchRow(updates.From(picked[k]).data, updates.bytes);
        }
      }
      const char* rows = Packed(updates, picked, begin, count, staging.packed);
      if (!loops.widen) return rows;
      char* widened = staging.widened.Reserve(count * runs.row_bytes);
      loops.widen(widened, rows, count * runs.row_bytes / loops.acc_bytes);
      return static_cast<const char*>(widened);
    });
  }
};

}  // namespace

const TermSource& StoredTerms() {
  static const Stored& source = *new Stored;  // A task may still run as the program exits.
  return source;
}

}  // namespace jaxext::cpu
