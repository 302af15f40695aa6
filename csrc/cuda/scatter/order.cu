// Orders the indices, with the ways to do it that need no sort.
#include "csrc/cuda/each.h"
#include "csrc/cuda/scatter/order.h"

namespace jaxext::cuda {
namespace {

// For a few indices, perhaps in very many batches: each counts those that come earlier.
struct RankEach {
  IndexView indices;
  uint32_t *bins, *positions;

  JAXEXT_HD void operator()(int64_t batch) const {
    const int64_t position = Peel(batch, indices.m), key = indices.Key(batch, position);
    int64_t at = batch * indices.m;
    for (int64_t j = 0; j < indices.m; ++j) at += indices.Key(batch, j) < key + (j < position);
    Store<uint32_t>(bins + at, key);
    Store<uint32_t>(positions + at, position);
  }
};

// Sorted indices are two sorted sequences of bins, the negative indices' and the others'. This
// merges them, and moves those dropped below the range to the end.
struct Merge {
  static constexpr int kForEachThread = 8;

  IndexView indices;
  uint32_t *bins, *positions;  // The bins are not written if that is null.
  int64_t threads;             // For each batch.

  JAXEXT_HD void operator()(int64_t batch) const {
    const int64_t m = indices.m, first = Peel(batch, threads);
    if (indices.IsNegative(batch, 0)) {
      const int64_t split =
          SearchAlone{}(0, m, [&](int64_t j) { return !indices.IsNegative(batch, j); });
      const int64_t dropped = FirstFrom(batch, 0, split, 0);
      for (int64_t j = first; j < m; j += threads) Place(batch, j, split, dropped);
    } else if (bins) {
      uint32_t keys[kForEachThread];
      const int count = CeilDiv(m - first, threads);
      indices.Keys(batch, first, threads, count, keys);
      JAXEXT_UNROLL
      for (int k = 0; k < kForEachThread; ++k) {
        if (k < count) Store(bins + batch * m + first + k * threads, keys[k]);
      }
    }
  }

  JAXEXT_HD int64_t FirstFrom(int64_t batch, int64_t low, int64_t high, int64_t least) const {
    return SearchAlone{}(low, high, [&](int64_t j) { return indices.Bin(batch, j) >= least; });
  }

  JAXEXT_HD void Place(int64_t batch, int64_t position, int64_t split, int64_t dropped) const {
    const int64_t m = indices.m, bin = indices.Bin(batch, position);
    const bool is_negative = position < split;
    const int64_t others =
        FirstFrom(batch, is_negative ? split : 0, is_negative ? m : split, bin + !is_negative);
    const int64_t slot = position - split + others - dropped;
    const int64_t at = batch * m + (slot < 0 ? slot + m : slot);
    if (bins) Store<uint32_t>(bins + at, bin < 0 ? indices.n : bin);
    Store<uint32_t>(positions + at, position);
  }
};

// Where the order has no bins, this reads them from the indices.
struct FindOffsets {
  static constexpr int kThreads = 128;
  using Shared = NoShared;

  Order order;
  IndexView indices;
  uint32_t* offsets;
  int64_t items;
  bool by_warps;  // Whether each item has a warp, and not just a thread.

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared&) const {
    block.Warps([&](Warp warp) {
      const int64_t number = block.index * (kThreads / kWarp) + warp.index;
      const int64_t together = by_warps ? Find(number, SearchTogether{warp}) : 0;
      warp.Lanes([&](int lane) {
        const int64_t item = by_warps ? number : number * kWarp + lane;
        if (item >= items || (by_warps && lane)) return;
        Store<uint32_t>(offsets + item, by_warps ? together : Find(item, SearchAlone{}));
      });
    });
  }

  template <class Search>
  JAXEXT_HD int64_t Find(int64_t item, Search search) const {
    int64_t batch = Min(item, items - 1);
    const int64_t bin = Peel(batch, order.n + 1);
    const int64_t size = LoadIf<uint32_t>(order.sizes, order.sizes, batch, order.m);
    if (order.bins) return search(0, size, [&](int64_t s) { return order.BinAt(batch, s) >= bin; });
    const Positions position = order.PositionsOf(batch);
    return search(0, order.m, [&](int64_t s) { return indices.Key(batch, position(s)) >= bin; });
  }
};

void LaunchFindOffsets(Order& order, const IndexView& indices, int64_t batches,
                       Workspace& workspace, Stream& stream) {
  if (order.offsets) return;
  const int64_t items = batches * (order.n + 1);
  uint32_t* offsets = workspace.Take<uint32_t>(items);
  const bool by_warps = SearchesByWarps(items);
  stream.Launch(FindOffsets{order, indices, offsets, items, by_warps},
                CeilDiv(items * (by_warps ? kWarp : 1), FindOffsets::kThreads));
  order.offsets = offsets;
}

Order Ranked(const IndexView& view, int64_t batches, Workspace& workspace, Stream& stream) {
  uint32_t* bins = workspace.Take<uint32_t>(batches * view.m);
  uint32_t* positions = workspace.Take<uint32_t>(batches * view.m);
  LaunchEach(stream, batches * view.m, RankEach{view, bins, positions});
  return {view.n, view.m, positions, bins, nullptr};
}

Order Merged(const IndexView& view, const Shape& shape, Workspace& workspace, Stream& stream) {
  const int64_t count = shape.batch * shape.m, threads = CeilDiv(shape.m, Merge::kForEachThread);
  const bool is_signed = IsSignedIndex(view.indices.dtype);
  uint32_t* bins = HasFewBins(shape) ? nullptr : workspace.Take<uint32_t>(count);
  uint32_t* positions = is_signed ? workspace.Take<uint32_t>(count) : nullptr;
  if (bins || positions)
    LaunchEach(stream, shape.batch * threads, Merge{view, bins, positions, threads});
  const int words = ElementBytes(view.indices.dtype) / 4;
  const auto* signs = static_cast<const int32_t*>(view.indices.data) + words - 1;
  return {view.n, view.m, positions, bins, {}, {}, is_signed ? signs : nullptr, words * view.m};
}

}  // namespace

Order MakeOrder(OrderPath path, const Shape& shape, const Indices& indices, const Plan& plan,
                Workspace& workspace, Stream& stream, const SortOptions& options) {
  const IndexView view{indices, shape.n, shape.m};
  Order order{};
  switch (path) {
    case OrderPath::kNone:
      return order;
    case OrderPath::kPlanned:
      order = {shape.n, shape.m, plan.positions, plan.bins, nullptr};
      break;
    case OrderPath::kMerged:
      order = Merged(view, shape, workspace, stream);
      break;
    case OrderPath::kRanked:
      order = Ranked(view, shape.batch, workspace, stream);
      break;
    case OrderPath::kSorted:
      order = CountingSort(shape, indices, workspace, stream, options);
      break;
  }
  if (HasFewBins(shape)) LaunchFindOffsets(order, view, shape.batch, workspace, stream);
  return order;
}

void AddOffsets(Order& order, int64_t batches, Workspace& workspace, Stream& stream) {
  LaunchFindOffsets(order, {}, batches, workspace, stream);
}

}  // namespace jaxext::cuda
