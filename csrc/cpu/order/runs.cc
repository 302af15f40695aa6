#include "csrc/cpu/order/runs.h"

#include <algorithm>
#include <numeric>

#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

void TermList::Grow(int64_t more, int64_t row_bytes) {
  capacity_ = 2 * size_ + more + 7;
  bins_.Reserve<uint32_t>(capacity_, size_);
  rows_.Reserve(capacity_ * row_bytes, size_ * row_bytes);
}

void TermList::Append(const TermList& other, int64_t row_bytes) {
  if (size_ + other.size_ >= capacity_) Grow(other.size_, row_bytes);
  std::copy_n(other.bins(), other.size_, bins_.Reserve<uint32_t>(0) + size_);
  std::copy_n(other.rows(), other.size_ * row_bytes, rows_.data() + size_ * row_bytes);
  size_ += other.size_;
}

void Runs::Begin(const RowLoops& with, int64_t count, int64_t bytes, char* rows, int64_t step) {
  loops = &with, bins = count, row_bytes = bytes;
  open = rows ? rows : open_memory_.Reserve(bins * bytes), stride = rows ? step : bytes;
  counts = nullptr, count_mask = ~0u, far_counters = false;
  beyond_cache = IsBeyondCache(bins * bytes);
  ahead = beyond_cache ? PrefetchDistance(bytes) : 0;
}

void Runs::Count(int64_t counters, int terms) {
  if (!loops->ordered) return;
  far_counters = counters > kPolicy.cache / 4;
  counts = count_memory_.Reserve<uint8_t>(counters);
  std::memset(counts, kNoTerms + terms, counters);
}

void Runs::BeginChunk(const RowLoops& with, int64_t count, int64_t bytes,
                      std::vector<int64_t> earlier) {
  Begin(with, count, bytes, nullptr, 0);
  loops->clear(open, bins * bytes);
  Count(bins, 0);
  earlier_ = std::move(earlier);
  heads_due_.resize(earlier_.size()), has_many_heads_ = !earlier_.empty();
  for (size_t bin = 0; bin < earlier_.size(); ++bin) {
    heads_due_[bin] = -earlier_[bin] & (kRun - 1);
    if (heads_due_[bin]) counts[bin] += kRun - 1;
  }
}

// The loops would do this too, but with a branch that cannot be foreseen while heads are many.
Terms Runs::TakeHeads(Terms terms, const char* rows, int64_t rows_stride, TermsBuffer& rest) {
  uint32_t found[kTermsAtOnce];
  uint8_t* const due = heads_due_.data();
  int heads = 0;
  for (int i = 0; i < terms.count; ++i) {
    const uint32_t bin = terms.bins[i], left = due[bin];
    found[heads] = i, rest.bins[i - heads] = bin, rest.rows[i - heads] = terms.rows[i];
    heads += left > 0, due[bin] = left - (left > 0);
    if (left == 1) counts[bin] = kNoTerms;
  }
  WithKnownWidth(row_bytes, [&](auto bytes) {
    for (const uint32_t i : Span<uint32_t>{found, heads})
      CopyRow(heads_.Next(terms.bins[i], bytes), rows + terms.rows[i] * rows_stride, bytes);
  });
  has_many_heads_ = 16 * heads > terms.count;
  return {rest.bins, rest.rows, terms.count - heads, terms.upcoming};
}

void Runs::Add(Terms terms, const char* rows, int64_t rows_stride) {
  Tally(terms.count * CeilDiv(row_bytes, 8));
  TermsBuffer rest;
  if (has_many_heads_ && (terms = TakeHeads(terms, rows, rows_stride, rest)).count == 0) return;
  const int seen = Min<int>(terms.count, kPolicy.surveyed);
  const bool has_segments =
      Takes("segments", (CountJumps(terms.bins, seen) + 1) * kPolicy.segment <= seen);
  (has_segments ? loops->add_segments : loops->add)(*this, terms, rows, rows_stride);
  PassOn();
}

void Runs::Add(const TermList& terms) {
  for (int64_t i = 0; i < terms.size(); i += kTermsAtOnce) {
    const int count = Min<int64_t>(kTermsAtOnce, terms.size() - i);
    Add({terms.bins() + i, EveryRow(), count}, terms.rows() + i * row_bytes, row_bytes);
  }
}

void Runs::AddOpenRuns(const Runs& other) {
  uint32_t numbers[kTermsAtOnce];
  for (int64_t first = 0; first < bins; first += kTermsAtOnce) {
    const int count = Min<int64_t>(kTermsAtOnce, bins - first);
    std::iota(numbers, numbers + count, first);
    Add({numbers, EveryRow(), count}, other.Open(first), other.stride);
  }
}

void Runs::Close(uint32_t bin) {
  CopyRow(SetAside(bin, row_bytes), Open(bin), row_bytes);
  loops->clear(Open(bin), row_bytes);
}

// The next level, which has now had all the closed runs.
Runs& Runs::Upper() {
  if (!upper_) {
    std::vector<int64_t> runs_begun = earlier_;
    for (int64_t& terms : runs_begun) terms = CeilDiv(terms, kRun);
    upper_.reset(new Runs);
    upper_->BeginChunk(*loops, bins, row_bytes, std::move(runs_begun));
  }
  upper_->Add(closed);
  closed.Clear();
  return *upper_;
}

void Runs::PassOn() {
  // In a chunk, the first kRun of each bin could all be heads there.
  const int64_t enough = Max(kPolicy.closed_runs, earlier_.empty() ? bins : 4 * kRun * bins);
  if (closed.size() > bins && Takes("upper_levels", closed.size() > enough)) Upper();
}

void Runs::Join(Runs& chunk) {
  if (!loops->ordered) return AddOpenRuns(chunk);
  Add(chunk.heads_);
  if (chunk.upper_) Upper().Join(*chunk.upper_);
  earlier_.empty() && chunk.closed.size() > bins ? Upper().Add(chunk.closed)
                                                 : closed.Append(chunk.closed, row_bytes);
  for (int64_t bin = 0; bin < bins; ++bin) {
    if (chunk.heads_due_[bin] || chunk.counts[bin] == kNoTerms) continue;  // It began no open run.
    CopyRow(Open(bin), chunk.Open(bin), row_bytes);
    counts[bin] = chunk.counts[bin];
  }
}

// A bin's open run is its last term at the next level. If empty it is the identity, and does no
// harm.
void Runs::Finish() {
  while (closed.size() && !upper_) {  // The few bins that have a next level reuse their open runs.
    constexpr uint8_t kSeen = 0;
    const int64_t full_runs = closed.size();
    for (int64_t i = 0; i < full_runs; ++i) {
      const uint32_t bin = closed.bins()[i];
      if (counts[bin] != kSeen) Close(bin), counts[bin] = kSeen;
    }
    for (int64_t i = full_runs; i < closed.size(); ++i) counts[closed.bins()[i]] = kNoTerms;
    heads_.Clear(), heads_.Append(closed, row_bytes), closed.Clear();  // That list is free by now.
    Add(heads_);
  }
  if (!upper_) return;
  Upper().AddOpenRuns(*this);
  upper_->Finish();
  for (int64_t bin = 0; bin < bins; ++bin) CopyRow(Open(bin), upper_->Open(bin), row_bytes);
  upper_.reset();
}

}  // namespace jaxext::cpu
