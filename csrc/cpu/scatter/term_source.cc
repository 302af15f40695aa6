#include "csrc/cpu/scatter/term_source.h"

#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

void AddRows(Runs& runs, const TileView& updates, Terms terms, Staging& staging) {
  const RowLoops& loops = *runs.loops;
  if (updates.group == 1 && !loops.widen) return runs.Add(terms, updates.data, updates.stride);
  if (loops.add_group && !loops.widen && updates.bytes == 16 && updates.members == updates.group &&
      runs.count_mask == ~0u &&
      Takes("unpacked_groups",
            CountJumps(terms.bins, terms.count) * kPolicy.segment > terms.count)) {
    Tally(terms.count * runs.row_bytes / 8);
    return loops.add_group(runs, terms, updates), runs.PassOn();
  }
  auto widened = [&](const char* rows, int64_t count) {
    char* const to = staging.widened.Reserve(count * runs.row_bytes);
    loops.widen(to, rows, count * runs.row_bytes / loops.acc_bytes);
    return to;
  };
  // Converting a few rows that lie among the terms costs less than picking those out.
  const int64_t spanned = int64_t{terms.rows[terms.count - 1]} + 1;
  if (loops.widen && updates.IsPacked() &&
      spanned * runs.row_bytes <= Min<int64_t>(32 * terms.count, 2 * kPolicy.staging)) {
    return runs.Add(terms, widened(updates.data, spanned), runs.row_bytes);
  }
  const uint32_t* picked = terms.rows == EveryRow() ? nullptr : terms.rows;
  AddInSteps(runs, terms, RowsToStage(runs.row_bytes), [&](int begin, int count) {
    if (picked && updates.bytes >= kCacheLine) {
      for (int k = begin + count; k < Min(begin + 2 * count, terms.count); ++k)
        PrefetchRow(updates.From(picked[k]).data, updates.bytes);
    }
    const char* rows = Packed(updates, picked, begin, count, staging.packed);
    return loops.widen ? widened(rows, count) : rows;
  });
}

const TermSource& StoredTerms() {
  static const TermSource& source = *new TermSource;  // A task may still run as the program exits.
  return source;
}

}  // namespace jaxext::cpu
