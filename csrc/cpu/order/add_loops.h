// The inner loops, which add rows to open runs. kBytes is the width of a row, or 0 for
// any. kVector is the width of a register.
#pragma once

#include "csrc/cpu/base/accumulators.h"
#include "csrc/cpu/order/runs.h"
#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

template <class Combiner>
void Clear(char* row, int64_t bytes) {
  const auto identity = Combiner::Identity();
  for (int64_t i = 0; i < bytes; i += sizeof(identity)) {
    std::memcpy(row + i, &identity, sizeof(identity));
  }
}

// Runs::Close, with the width known.
template <class Combiner, int kBytes>
[[gnu::noinline]] void Close(Runs& runs, uint32_t bin) {
  if constexpr (kBytes == 0) return runs.Close(bin);
  std::memcpy(runs.SetAside(bin, kBytes), runs.Open(bin), kBytes);
  Clear<Combiner>(runs.Open(bin), kBytes);
}

// As with sorted indices, whose cache misses the hardware foresees.
inline bool IsAscendingAndClose(const Terms& terms, int64_t stride) {
  constexpr int kSeen = kPolicy.surveyed;
  return terms.count >= kSeen && terms.rows == EveryRow() &&
         CountJumps(terms.bins, kSeen, CeilDiv(2 * kCacheLine, stride)) < kSeen / 4;
}

template <class Combiner, int kBytes, int kVector>
void AddTerm(Runs& runs, uint32_t bin, char* run, uint8_t* counts, uint64_t counter,
             const char* term, int64_t bytes) {
  ForVectors<Combiner, kBytes, kVector>(bytes, [&](int64_t at, auto values) {
    values.Load(run + at);
    values.Add(term + at);
    values.Store(run + at);
  });
  if constexpr (Combiner::kOrdered) {
    if (__builtin_expect(IsFull(++counts[counter]), 0)) Close<Combiner, kBytes>(runs, bin);
  }
}

// Reading four bins first lets their loads pass the stores of the terms before. Returns how many
// terms it has added.
template <class Combiner, int kBytes, int kVector, bool kFar, class RowOf>
int64_t AddInFours(Runs& runs, const Terms terms, const char* rows, RowOf row_of) {
  char* const open = runs.open;
  uint8_t* const counts = runs.counts;
  auto add = [&](uint64_t bin, uint64_t row) {
    AddTerm<Combiner, kBytes, kVector>(runs, bin, open + bin * kBytes, counts, bin,
                                       rows + row * kBytes, kBytes);
  };
  const bool far_counts = runs.far_counters;
  auto fetch = [&](int64_t i) {
    const uint64_t bin = terms.bins[i];
    __builtin_prefetch(open + bin * kBytes, 0, 2);
    if (Combiner::kOrdered && far_counts) __builtin_prefetch(counts + bin, 0, 2);
  };
  constexpr int kAhead = PrefetchDistance(kBytes);
  const int64_t end = terms.count & ~3;
  for (int64_t i = 0; kFar && i < Min<int64_t>(kAhead, end); ++i) fetch(i);
  for (int64_t i = 0; i < end; i += 4) {
    if (kFar && i + kAhead < end) {
      for (int k = 0; k < 4; ++k) fetch(i + kAhead + k);
    }
    const uint32_t a = terms.bins[i], b = terms.bins[i + 1], c = terms.bins[i + 2],
                   d = terms.bins[i + 3];
    const uint64_t first = row_of(i), second = row_of(i + 1), third = row_of(i + 2),
                   fourth = row_of(i + 3);
    terms.PrefetchUpcoming(first);
    if (kBytes < kCacheLine) PrefetchStream(rows + first * kBytes, 4 * kBytes);
    add(a, first);
    add(b, second);
    add(c, third);
    add(d, fourth);
  }
  return end;
}

// A nonzero kBytes is also the stride of both arrays.
template <class Combiner, int kBytes, int kVector>
void AddScattered(Runs& runs, const Terms terms, const char* rows, int64_t rows_stride) {
  const int64_t stride = kBytes ? kBytes : runs.stride, bytes = kBytes ? kBytes : runs.row_bytes;
  const uint32_t count_mask = runs.count_mask;
  const int ahead = runs.ahead && !IsAscendingAndClose(terms, stride) ? runs.ahead : 0;
  int64_t i = 0;
  if constexpr (kBytes > 0) {
    rows_stride = kBytes;
    auto in_fours = [&](auto far) {
      return terms.rows == EveryRow()
                 ? AddInFours<Combiner, kBytes, kVector, far>(runs, terms, rows,
                                                              [](int64_t k) { return k; })
                 : AddInFours<Combiner, kBytes, kVector, far>(
                       runs, terms, rows, [&](int64_t k) { return terms.rows[k]; });
    };
    if (!ahead && count_mask == ~0u) i = in_fours(std::false_type{});
    if constexpr (kBytes < kCacheLine) {
      if (ahead && count_mask == ~0u) i = in_fours(std::true_type{});
    }
  }
  char* const open = runs.open;
  uint8_t* const counts = runs.counts;
  const bool beyond_cache = runs.beyond_cache, counters_are_far = runs.far_counters;
  for (int64_t next = i; i < terms.count; ++next) {
    if (ahead && next < terms.count) {
      if (beyond_cache) PrefetchRow(open + terms.bins[next] * stride, bytes);
      if (counters_are_far) __builtin_prefetch(counts + (terms.bins[next] & count_mask), 0, 2);
      PrefetchRow(rows + terms.rows[next] * rows_stride, bytes);
      if (next < ahead) continue;
    }
    const uint32_t bin = terms.bins[i];
    AddTerm<Combiner, kBytes, kVector>(runs, bin, open + bin * stride, counts, bin & count_mask,
                                       rows + terms.rows[i++] * rows_stride, bytes);
  }
}

// Rows of 16 bytes are vectors already, so a group of them is added without packing it first.
template <class Combiner, int kGroup>
void AddGroup(Runs& runs, const Terms terms, const TileView& updates) {
  constexpr int kMember = 16, kBytes = kGroup * kMember;
  char* const open = runs.open;
  uint8_t* const counts = runs.counts;
  const char* const first = updates.data;
  const int64_t member_stride = updates.member_stride;
  for (int64_t i = 0; i < terms.count; ++i) {
    const uint64_t bin = terms.bins[i];
    const char* term = first + int64_t{terms.rows[i]} * kMember;
    for (int g = i % 4; g < kGroup; g += 4)
      __builtin_prefetch(term + g * member_stride + kStreamAheadBytes / 4, 0, 3);
    for (int g = 0; g < kGroup; ++g) {
      Accumulators<Combiner, kMember / sizeof(typename Combiner::Acc)> values;
      values.Load(open + bin * kBytes + g * kMember);
      values.Add(term + g * member_stride);
      values.Store(open + bin * kBytes + g * kMember);
    }
    if (__builtin_expect(IsFull(++counts[bin]), 0)) Close<Combiner, kBytes>(runs, bin);
  }
}

// Sums kTogether whole runs of adjacent rows at once, so that their additions overlap.
template <class Combiner, int kBytes, int kTogether>
void AddWholeRuns(Runs& runs, uint32_t bin, const char* rows) {
  Accumulators<Combiner, kBytes / sizeof(typename Combiner::Acc)> sums[kTogether];
  for (int r = 0; r < kTogether; ++r) sums[r].Load(rows + r * kRun * kBytes);
  for (int i = 1; i < kRun; ++i) {
    __builtin_prefetch(rows + kStreamAheadBytes + i * kTogether * kBytes, 0, 2);
    for (int r = 0; r < kTogether; ++r) sums[r].Add(rows + (r * kRun + i) * kBytes);
  }
  for (int r = 0; r < kTogether; ++r) sums[r].Store(runs.closed.Next(bin, kBytes));
}

template <class Combiner, int kBytes, int kVector>
void AddSegments(Runs& runs, Terms terms, const char* rows, int64_t) {
  const bool one_bin = IsOneBin(terms);
  for (int i = 0, end = 0; i < terms.count;) {
    const uint32_t bin = terms.bins[i];
    if (one_bin) end = terms.count;
    while (end < terms.count && terms.bins[end] == bin) ++end;
    int count = end - i;
    if constexpr (Combiner::kOrdered) {
      const int held = runs.counts[bin & runs.count_mask] - kNoTerms;
      if constexpr (kBytes <= 16 && (kBytes & (kBytes - 1)) == 0) {
        constexpr int kTogether = 4, kTerms = kTogether * kRun;
        if (held == 0 && count >= kTerms && terms.rows[i + kTerms - 1] - terms.rows[i] < kTerms) {
          AddWholeRuns<Combiner, kBytes, kTogether>(runs, bin, rows + terms.rows[i] * kBytes);
          for (int k = 0; k < kTerms; k += 16) terms.PrefetchUpcoming(i + k);
          i += kTerms;
          continue;
        }
      }
      count = Min(count, kRun - held);
    }
    char* run = runs.Open(bin);
    ForVectors<Combiner, kBytes, kVector>(kBytes, [&](int64_t at, auto values) {
      values.Load(run + at);
      for (int k = i; k < i + count; ++k) {
        const char* term = rows + terms.rows[k] * kBytes + at;
        __builtin_prefetch(term + kStreamAheadBytes, 0, 2);
        values.Add(term);
      }
      values.Store(run + at);
    });
    i += count;
    if constexpr (Combiner::kOrdered) {
      if (IsFull(runs.counts[bin & runs.count_mask] += count)) Close<Combiner, kBytes>(runs, bin);
    }
  }
}

}  // namespace jaxext::cpu
