#include "csrc/cpu/runs.h"

#include <algorithm>

namespace jaxext::cpu {

void TermList::Append(const uint32_t* new_bins, const char* new_rows, int64_t count,
                      int64_t row_bytes) {
  const int64_t used = bins.size() * row_bytes, needed = used + count * row_bytes;
  if (needed > rows.capacity()) rows.Reserve(std::max<int64_t>(2 * needed, 4096), used);
  CopyRow(rows.data() + used, new_rows, count * row_bytes);
  for (int64_t i = 0; i < count; ++i) bins.push_back(new_bins[i]);
}

void Runs::Add(Selection terms, const char* rows, int64_t rows_stride) {
  (HasLongStretches(terms) ? loops->add_stretches : loops->add)(*this, terms, rows, rows_stride);
}

void Runs::Add(const TermList& terms) {
  const int64_t size = terms.bins.size();
  for (int64_t i = 0; i < size; i += kBlock) {
    const int count = std::min<int64_t>(kBlock, size - i);
    Add({&terms.bins[i], EveryRow(), count}, terms.rows.data() + i * row_bytes, row_bytes);
  }
}

void Runs::Close(uint32_t bin) {
  closed.Append(&bin, Open(bin), 1, row_bytes);
  loops->clear(Open(bin), row_bytes);
  counts[bin] = 0;
}

void Runs::Finish() {
  while (!closed.bins.empty()) {
    // A bin's open run is its last term. If it is empty it is the identity, which changes nothing.
    constexpr uint8_t kSeen = 255;
    const size_t full_runs = closed.bins.size();
    for (size_t i = 0; i < full_runs; ++i) {
      const uint32_t bin = closed.bins[i];
      if (counts[bin] == kSeen) continue;
      Close(bin);
      counts[bin] = kSeen;
    }
    for (size_t i = full_runs; i < closed.bins.size(); ++i) counts[closed.bins[i]] = 0;
    TermList terms;
    std::swap(terms, closed);
    Add(terms);
  }
}

}  // namespace jaxext::cpu
