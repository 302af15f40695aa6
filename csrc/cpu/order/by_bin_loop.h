// The scatter's loop for wide rows beyond the cache. It sums one bin after another in registers, so
// that each row of the three arrays is touched once.
#pragma once

#include "csrc/cpu/base/accumulators.h"
#include "csrc/cpu/order/runs.h"
#include "csrc/cpu/policy/thresholds.h"

namespace jaxext::cpu {

inline constexpr char kZeroStrip[4 * kCacheLine] = {};

// A bin with more than a run of terms gets only its operand.
template <class Combiner, int kVector>
void AddByBin(const SortedRows& rows) {
  constexpr int kAcc = sizeof(typename Combiner::Acc),
                kStrip = Min<int>(8 * kVector, sizeof(kZeroStrip));
  const char *const operand = rows.operand.data, *const updates = rows.updates.data;
  char* const result = rows.result.data;
  const int64_t stride = rows.result.stride, bytes = rows.result.bytes;
  const bool streams = CanStream(result, stride);
  const int ahead = Min<int64_t>(CeilDiv(kPolicy.rows_ahead, bytes), SortedRows::kPadding);
  for (int64_t bin = 0; bin < rows.bins; ++bin) {
    const uint32_t* const first = rows.positions + rows.starts[bin];
    const uint32_t count = rows.starts[bin + 1] - rows.starts[bin];
    const uint32_t* const end = first + (count < kRun ? count : 0);
    ForPieces<kStrip / kAcc>(bytes / kAcc, [&](int64_t column, auto size) {
      constexpr int kBytes = decltype(size)::value * kAcc, kEach = Min(kBytes, kVector);
      const int64_t at = bin * stride + column * kAcc;
      // They must stay in registers. Zeroing them in memory would hold up the streamed stores.
      Accumulators<Combiner, kEach / kAcc> sums[kBytes / kEach];
      if (operand) PrefetchStream(operand + at, kBytes);
      const char* const start = operand ? operand + at : kZeroStrip;
#pragma GCC unroll 8
      for (int k = 0; k < kBytes / kEach; ++k) sums[k].Load(start + k * kEach);
      for (const uint32_t* position = first; position < end; ++position) {
        PrefetchRow(updates + position[ahead] * stride + column * kAcc, kBytes);
        const char* term = updates + *position * stride + column * kAcc;
#pragma GCC unroll 8
        for (int k = 0; k < kBytes / kEach; ++k) sums[k].Add(term + k * kEach);
      }
#pragma GCC unroll 8
      for (int k = 0; k < kBytes / kEach; ++k) {
        char* const to = result + at + k * kEach;
        const auto sum = sums[k];
        streams ? StreamOut<kEach>(to, &sum) : sum.Store(to);
      }
    });
  }
  if (streams) EndStreaming();
}

}  // namespace jaxext::cpu
