#include "csrc/cpu/scatter/result_runs.h"

#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {
namespace {

// Calls visit(first, count, values) for as many runs at a time as are staged.
template <class Visit>
void ForStagedRuns(const Runs& runs, Visit visit) {
  for (int64_t first = 0, step = RowsToStage(runs.row_bytes); first < runs.bins; first += step) {
    const int64_t rows = Min(step, runs.bins - first);
    visit(first, rows, rows * runs.row_bytes / runs.loops->acc_bytes);
  }
}

}  // namespace

void ResultRuns::OpenResult(const Tile& tile, int64_t count, const uint32_t* picked,
                            bool lie_apart) {
  result_ = tile.result, picked_ = picked;
  const bool fits = tile.loops->widen ? result_.IsPacked() && RunBytes(tile) == result_.bytes
                                      : result_.group == 1;
  Begin(*tile.loops, count, RunBytes(tile), fits && !lie_apart ? result_.data : nullptr,
        result_.stride);
  if (!loops->widen) return open == result_.data ? void() : Pack(result_, picked, count, open);
  ForStagedRuns(*this, [&](int64_t first, int64_t rows, int64_t values) {
    loops->widen(Open(first), Packed(result_, picked, first, rows, packed_), values);
  });
}

void ResultRuns::StoreResult() {
  Finish();
  if (!loops->narrow) return open == result_.data ? void() : Unpack(result_, picked_, bins, open);
  ForStagedRuns(*this, [&](int64_t first, int64_t count, int64_t values) {
    if (!picked_ && result_.IsPacked())
      return loops->narrow(result_.From(first).data, Open(first), values);
    char* packed = packed_.Reserve(count * result_.PackedBytes());
    loops->narrow(packed, Open(first), values);
    Unpack(picked_ ? result_ : result_.From(first), picked_ ? picked_ + first : nullptr, count,
           packed);
  });
}

}  // namespace jaxext::cpu
