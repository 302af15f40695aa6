// The summation order on a GPU: one thread sums one run of one packet.
//
// At every level a bin has a first term and `count` more from `start` on. At the first level those
// are the operand and slots. A bin with fewer than kRun more terms is done. Otherwise the sum of
// its run 0 goes to `firsts[start / kRun]` and that of run r to `rest[start / kRun + r - 1]`, which
// no other bin can reach. So the next level has start / kRun and count / kRun, and needs no scan.
#pragma once

#include "csrc/cuda/each.h"
#include "csrc/cuda/scatter/finish.h"
#include "csrc/cuda/scatter/order.h"
#include "csrc/cuda/scatter/packets.h"

namespace jaxext::cuda {

inline constexpr int kRunBits = 6;
static_assert(1 << kRunBits == kRun);

struct RunOfBin {
  Segment segment;
  int64_t run;

  JAXEXT_HD int64_t begin() const { return segment.start + Max<int64_t>(run * kRun - 1, 0); }
  JAXEXT_HD int64_t end() const {
    return segment.start + Min(run * kRun + kRun - 1, segment.count);
  }
  JAXEXT_HD bool exists() const { return run >= 0 && run * kRun <= segment.count; }
  JAXEXT_HD int length() const { return exists() ? end() - begin() : 0; }
};

// The sums of a level's runs: two arrays of (batch * outer, size, columns).
template <class Acc>
struct Partials {
  Acc *firsts, *rest;
  int64_t size;
};

// `lines` is batch * outer * columns.
template <class Acc>
Partials<Acc> TakePartials(int64_t lines, int64_t size, Workspace& workspace) {
  return {workspace.Take<Acc>(lines * size), workspace.Take<Acc>(lines * size), size};
}

// Ends the bins that the first level has left in `in`.
void SumUpperLevels(const ScatterArgs& args, int packet_bytes, const Order& order,
                    const Partials<void>& in, const Finish& finish, Workspace& workspace,
                    Stream& stream);

template <class Packets>
struct Level {
  using Acc = typename Packets::Acc;

  Packets packets;
  Order order;
  Partials<Acc> out;
  Finish finish;

  JAXEXT_HD int64_t BatchOf(int64_t row) const {
    Peel(row, packets.outer);
    return row;
  }

  JAXEXT_HD void Deliver(const RunOfBin& of, int64_t row, int64_t column, const Acc& sum) const {
    if (of.segment.count < kRun) return finish.Store(packets, row, of.segment.bin, column, sum);
    const int64_t at =
        row * out.size + (of.segment.start >> kRunBits) + Max<int64_t>(of.run - 1, 0);
    Store((of.run ? out.rest : out.firsts) + at * packets.columns + column, sum);
  }
};

// Adds `term(i, true)` for each i in [0, count), as InBatches does.
template <int kTermBytes, class Packets, class Term>
JAXEXT_HD void AddTerms(const Packets& packets, typename Packets::Acc& sum, int count, Term term) {
  InBatches<(kTermBytes > 16 ? 4 : 8)>(count, term,
                                       [&](int, const auto& value) { packets.Add(sum, value); });
}

}  // namespace jaxext::cuda
