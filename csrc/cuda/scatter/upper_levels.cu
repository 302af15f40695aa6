// The levels of the summation order above the first, two to a launch. Whether any bin needs them
// is not known when they are launched, so they must cost little if none does.
#include "csrc/cuda/scatter/levels.h"

namespace jaxext::cuda {
namespace {

template <class Packets>
struct UpperLevel : Level<Packets> {
  using Acc = typename Packets::Acc;

  Partials<Acc> in;  // What the lower of the two levels reads. `out` is what the higher writes.
  int bits;          // Each place in `in` stands for 2^bits slots.

  static JAXEXT_HD Segment InPlaces(const Segment& segment, int bits) {
    return {segment.bin, segment.start >> bits, segment.count >> bits};
  }

  JAXEXT_HD Acc Sum(const RunOfBin& of, int64_t row, int64_t column) const {
    const int64_t columns = this->packets.columns;
    const int64_t first = (row * in.size + of.begin()) * columns + column;
    Acc sum = LoadIf(of.run == 0, in.firsts, first, this->packets.Identity());
    AddTerms<sizeof(Acc)>(this->packets, sum, of.length(), [&](int i, bool wanted) {
      return LoadIf(wanted, in.rest, first + i * columns);
    });
    return sum;
  }
};

// Bins that end at the lower level. A thread takes a group of bins, which mostly have too few slots
// between them, or the one that begins at a place in `in`.
template <class Packets>
struct ShortBins {
  UpperLevel<Packets> level;
  int64_t group, items, sharers;  // Those share the columns.

  JAXEXT_HD void operator()(int64_t row) const {
    const Order& order = level.order;
    const int64_t first = Peel(row, sharers), begin = Peel(row, items) * group;
    const int64_t batch = level.BatchOf(row),
                  end = order.offsets ? Min(begin + group, order.n) : begin + 1;
    if (group > 1 && (order.Offset(batch, end) - order.Offset(batch, begin)) >> level.bits == 0)
      return;
    JAXEXT_NO_UNROLL
    for (int64_t item = begin; item < end; ++item) End(row, batch, item, first);
  }

  JAXEXT_HD void End(int64_t row, int64_t batch, int64_t item, int64_t first) const {
    const bool by_bin = level.order.offsets;
    const int64_t slot = ((item + 1) << level.bits) - 1;
    const Segment segment =
        level.InPlaces(by_bin ? level.order.OfBin(batch, item)
                              : level.order.LongAround(batch, slot, SearchAlone{}),
                       level.bits);
    if (segment.count == 0 || segment.count >= kRun || (!by_bin && segment.start != item)) return;
    JAXEXT_NO_UNROLL
    for (int64_t column = first; column < level.packets.columns; column += sharers) {
      level.finish.Store(level.packets, row, segment.bin, column,
                         level.Sum({segment, 0}, row, column));
    }
  }
};

// The other bins. A block takes the run of the higher level that begins at its place, if one does,
// and each of its threads sums one term of that run.
template <class Packets>
struct LongBins {
  using Acc = typename Packets::Acc;
  static constexpr int kThreads = kRun;
  struct Shared {
    Acc terms[kRun];
  };

  UpperLevel<Packets> level;
  int64_t rows, sharers;

  JAXEXT_HD int64_t places() const { return level.in.size >> kRunBits; }
  int64_t blocks() const { return rows * places() * sharers; }

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    int64_t row = block.index;
    const int64_t first = Peel(row, sharers), place = Peel(row, places());
    const int64_t slot = ((place + 1) << (level.bits + kRunBits)) - 1;
    const SearchTogether search{block.OwnWarp()};
    const Segment lower =
        level.InPlaces(level.order.LongAround(level.BatchOf(row), slot, search), level.bits);
    const Segment higher = level.InPlaces(lower, kRunBits);
    const RunOfBin of{higher, (place - higher.start + 1) >> kRunBits};
    if (of.length() == 0 || of.begin() != place) return;
    const int count = of.length() + (of.run == 0);
    JAXEXT_NO_UNROLL
    for (int64_t column = first; column < level.packets.columns; column += sharers) {
      block.Phase([&](int thread) {
        if (thread < count)
          shared.terms[thread] = level.Sum({lower, of.run * kRun + thread}, row, column);
      });
      block.Phase([&](int thread) {
        if (thread) return;
        Acc sum = shared.terms[0];
        for (int i = 1; i < count; ++i) level.packets.Add(sum, shared.terms[i]);
        level.Deliver(of, row, column, sum);
      });
    }
  }
};

template <class Packets>
void Launch(Level<Packets> level, int64_t rows, Workspace& workspace, Stream& stream) {
  const int64_t columns = level.packets.columns;
  for (int bits = kRunBits; level.out.size > 0; bits += 2 * kRunBits) {
    const auto in = level.out;
    level.out =
        TakePartials<typename Packets::Acc>(rows * columns, in.size / kRun / kRun, workspace);
    const UpperLevel<Packets> upper{level, in, bits};
    const auto [n, m] = std::pair(level.order.n, level.order.m);
    const int64_t group =
        level.order.offsets ? std::clamp<int64_t>((n << bits) / m * 2 / 3, 1, 4) : 1;
    const int64_t items = level.order.offsets ? CeilDiv(n, group) : in.size;
    const ShortBins<Packets> short_bins{upper, group, items, ColumnSharers(columns, rows * items)};
    LaunchBoth(stream, LongBins<Packets>{upper, rows, ColumnSharers(columns, rows * in.size)},
               Each<ShortBins<Packets>, kRun>{short_bins, rows * items * short_bins.sharers});
  }
}

}  // namespace

void SumUpperLevels(const ScatterArgs& args, int packet_bytes, const Order& order,
                    const Partials<void>& in, const Finish& finish, Workspace& workspace,
                    Stream& stream) {
  WithKernelCombiner(args.op, args.dtype, [&](auto combiner) {
    WithPackets(combiner, args, packet_bytes, [&](auto packets) {
      using Acc = typename decltype(packets)::Acc;
      const Partials<Acc> typed{static_cast<Acc*>(in.firsts), static_cast<Acc*>(in.rest), in.size};
      Launch(Level<decltype(packets)>{packets, order, typed, finish}, Rows(args.shape), workspace,
             stream);
    });
  });
}

}  // namespace jaxext::cuda
