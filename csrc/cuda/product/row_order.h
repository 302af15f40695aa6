// Orders the entries of a product by row. One whose column is padding must leave its row, because
// it is no term and so takes no place in a run.
#pragma once

#include "csrc/cuda/each.h"
#include "csrc/cuda/product/entry_view.h"
#include "csrc/cuda/scatter/order.h"

namespace jaxext::cuda {

// The entries as the plan orders them, or as they lie.
struct Slots {
  Order given;
  EntryView rows, cols;
  bool cols_can_pad;

  JAXEXT_HD uint32_t Row(int64_t batch, int64_t entry) const {
    return cols_can_pad && cols.IsDropped(batch, entry) ? given.n : rows.Key(batch, entry);
  }
};

// The key by which each slot is sorted: its row, or if those ascend already, whether it is padding.
struct WriteKeys {
  Slots slots;
  bool ascend;
  uint32_t* keys;

  JAXEXT_HD void operator()(int64_t item) const {
    int64_t batch = item;
    const int64_t slot = Peel(batch, slots.given.m);
    const uint32_t row = slots.Row(batch, slots.given.PositionsOf(batch)(slot));
    Store<uint32_t>(keys + item, ascend ? row == slots.given.n : row);
  }
};

struct CloseGaps {
  Slots slots;
  Order kept;  // Of slots.
  uint32_t *bins, *positions;

  JAXEXT_HD void operator()(int64_t item) const {
    int64_t batch = item;
    const int64_t slot = Peel(batch, kept.m);
    const uint32_t entry = slots.given.PositionsOf(batch)(kept.PositionsOf(batch)(slot));
    Store<uint32_t>(bins + item, slots.Row(batch, entry));
    Store<uint32_t>(positions + item, entry);
  }
};

// As MakeOrder, with padding last.
inline Order OrderEntries(const SparseMatmulArgs& args, const Plan& plan, Workspace& workspace,
                          Stream& stream) {
  const Shape shape = AsScatter(args).shape;
  const EntryOrder path = ChooseEntryOrder(args, plan.bins);
  if (path == EntryOrder::kCompressed) return {shape.n, shape.m, nullptr, nullptr, args.starts};
  if (path == EntryOrder::kPlanned) {
    return MakeOrder(OrderPath::kPlanned, shape, {}, plan, workspace, stream);
  }
  const bool ascend = path == EntryOrder::kCompacted;
  const int64_t count = shape.batch * shape.m;
  const Slots slots{{shape.n, shape.m, plan.positions, nullptr, nullptr},
                    RowsOf(args),
                    ColsOf(args),
                    ColsCanPad(args)};
  uint32_t* keys = workspace.Take<uint32_t>(count);
  LaunchEach(stream, count, WriteKeys{slots, ascend, keys});
  const Indices indices{keys, DType::kUint32};
  if (!ascend) return MakeOrder(ChooseSort(shape.m), shape, indices, {}, workspace, stream);
  const Order kept = CountingSort({shape.batch, 1, 1, shape.m, 1}, indices, workspace, stream);
  uint32_t* positions = workspace.Take<uint32_t>(count);
  LaunchEach(stream, count, CloseGaps{slots, kept, keys, positions});
  return MakeOrder(OrderPath::kPlanned, shape, {}, {keys, positions}, workspace, stream);
}

}  // namespace jaxext::cuda
