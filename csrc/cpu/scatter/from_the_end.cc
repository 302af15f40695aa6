// A `set` with many updates for each bin. It finds the last of each, and reads no other.
#include <atomic>

#include "csrc/cpu/policy/cost.h"
#include "csrc/cpu/scatter/scatter.h"

namespace jaxext::cpu {
namespace {

// Of one batch. Tasks take its positions from the end, until every bin has been met.
struct LastUpdates {
  std::atomic<int64_t> unread, missing;
  std::vector<std::atomic<int64_t>> ends;  // One past each bin's last position, or 0.

  void ReadMore(const ScatterArgs& args, int64_t batch, int64_t count) {
    const int64_t n = args.shape.n;
    uint32_t bins[kTermsAtOnce];
    // It looks before it claims, so all the positions after any that was read are read too.
    for (int64_t end; count > 0 && missing && (end = unread.fetch_sub(kTermsAtOnce)) > 0;
         count -= kTermsAtOnce) {
      const int64_t first = Max<int64_t>(end - kTermsAtOnce, 0);
      ReadBins(args.indices, 1, n, {batch * args.shape.m + first, int(end - first)}, bins);
      int64_t met = 0;
      for (std::atomic<int64_t>* const all = ends.data(); end > first; --end) {
        std::atomic<int64_t>& own = all[bins[end - 1 - first]];
        int64_t seen = own.load(std::memory_order_relaxed);
        while (__builtin_expect(seen < end, 0) && !own.compare_exchange_weak(seen, end)) continue;
        met += seen == 0;
      }
      if (met) missing -= met;
    }
  }
};

}  // namespace

Job SetFromTheEnd(const ScatterArgs& args, int64_t threads) {
  const int64_t n = args.shape.n, m = args.shape.m, batches = args.shape.batch;
  const auto lasts = std::make_shared<std::vector<LastUpdates>>(batches);
  auto begin = [=](int64_t batch, int64_t end) {
    for (; batch < end; ++batch) {
      LastUpdates& last = (*lasts)[batch];
      last.unread = m, last.missing = n, last.ends = std::vector<std::atomic<int64_t>>(n + 1);
      last.ends[n] = m;  // Dropped indices go here.
    }
  };
  const int64_t pieces = CeilDiv(EvenTasks(batches * m * 8, threads), batches);
  auto find = [=](int64_t task) {
    (*lasts)[task / pieces].ReadMore(args, task / pieces, CeilDiv(m, pieces));
  };
  auto copy = [=, bytes = RowBytes(args)](int64_t at, int64_t end) {
    for (int64_t row = at / n, bin = at % n; at < end; ++row, bin = 0) {
      const auto* const ends = (*lasts)[row / args.shape.outer].ends.data();
      for (; bin < n && at < end; ++bin, ++at) {
        char* const to = static_cast<char*>(args.result) + at * bytes;
        if (const int64_t last = ends[bin].load(std::memory_order_relaxed)) {
          CopyRow(to, static_cast<const char*>(args.updates) + (row * m + last - 1) * bytes, bytes);
        } else if (args.operand != args.result) {
          const char* const operand = static_cast<const char*>(args.operand);
          operand ? CopyRow(to, operand + at * bytes, bytes) : void(std::memset(to, 0, bytes));
        }
      }
    }
  };
  const int64_t bins = Rows(args.shape) * n, tail = kPolicy.overwritten / 2 * n;
  const bool is_short = batches == 1 && 8 * tail < kPolicy.serial_cost;  // It mostly has every bin.
  if (is_short) begin(0, 1), lasts->front().ReadMore(args, 0, tail);
  if (is_short && !lasts->front().missing && bins * RowBytes(args) < kPolicy.serial_cost)
    return Over(bins, 1, copy);
  return Over(is_short ? 0 : batches, threads, begin) + Tasks(batches * pieces, find) +
         Over(bins, EvenTasks(bins * CostOfRow(RowBytes(args), m), threads), copy);
}

}  // namespace jaxext::cpu
