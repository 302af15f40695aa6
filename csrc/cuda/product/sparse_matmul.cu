// `sparse_matmul` is a scatter whose terms are products. One thread sums one run of one cell, so a
// long row is shared out like any other, and adjacent threads read adjacent cells of a row of x.
#include "csrc/cuda/product/entry_view.h"
#include "csrc/cuda/product/row_order.h"
#include "csrc/cuda/scatter/sum_in_order.h"

namespace jaxext::cuda {
namespace {

struct ResolveCols {
  EntryView cols;
  int64_t m;
  uint32_t* bins;

  JAXEXT_HD void operator()(int64_t item) const {
    int64_t batch = item;
    const int64_t entry = Peel(batch, m);
    Store<uint32_t>(bins + item, cols.Key(batch, entry));
  }
};

template <class Cells, bool kComplexWeights>
struct Products {
  using Cell = typename Cells::Cell;
  using Weight = Vector<typename Cells::Combiner::Value, 1 + kComplexWeights>;
  static constexpr int kCount = sizeof(Cell) / sizeof(typename Cells::Combiner::Value);
  static constexpr int kTermBytes = sizeof(typename Cells::Acc) + sizeof(Weight);

  const Weight* weights;
  const uint32_t *weight_positions, *cols;
  const Cell* x;
  uint32_t n, heads, cells_in_head;
  Weight one;  // For when there are no weights.

  JAXEXT_HD typename Cells::Acc Term(const Cells& cells, int64_t batch, int64_t entry,
                                     int64_t column, bool wanted) const {
    const int64_t first = batch * cells.m;
    const uint32_t col = LoadIf(wanted, cols, first + entry, n);
    const uint32_t own = Min<uint32_t>(
        LoadIf<uint32_t>(wanted && weight_positions, weight_positions, first + entry, entry),
        cells.m - 1);
    const int64_t head = static_cast<uint32_t>(column) / cells_in_head;
    const Weight weight = LoadIf(wanted && weights, weights, (first + own) * heads + head, one);
    auto term = cells.Widen(LoadIf(col < n, x, (batch * n + col) * cells.columns + column));
    JAXEXT_UNROLL
    for (int i = 0; i < kCount; i += 1 + kComplexWeights) {
      if constexpr (kComplexWeights) {
        MultiplyComplex(weight.at, term.at + i, term.at + i);
      } else {
        term.at[i] *= cells.combiner.Widen(weight.at[0]);
      }
    }
    return term;
  }
};

template <bool kComplexWeights, class Cells>
void SumProducts(const Cells& cells, const SparseMatmulArgs& args, const uint32_t* cols,
                 const Order& order, Workspace& workspace, Stream& stream) {
  using Source = Products<Cells, kComplexWeights>;
  const Source source{static_cast<const typename Source::Weight*>(args.weights),
                      args.weight_positions,
                      cols,
                      static_cast<const typename Cells::Cell*>(args.x),
                      static_cast<uint32_t>(args.shape.cols),
                      static_cast<uint32_t>(args.shape.heads),
                      static_cast<uint32_t>(cells.columns / args.shape.heads),
                      {cells.combiner.Narrow(1)}};
  const ScatterArgs scatter = AsScatter(args);
  SumInOrder(cells, source, scatter, ChooseRuns(scatter.shape, order.offsets, IsNarrow(cells)),
             order, workspace, stream);
}

Status ValidateLaunch(const SparseMatmulArgs& args, const Plan& plan, const Extent& workspace) {
  if (Status status = Validate(args); !status.ok()) return status;
  const int64_t needed = SparseMatmulWorkspaceBytes(args, plan);
  if (Status status = ValidateScratch(plan, workspace, needed); !status.ok()) return status;
  if (WidestAccess(args.x, args.result) < ElementBytes(args.dtype) ||
      WidestAccess(args.weights) < WeightBytes(args)) {
    return Invalid("an array is not aligned to the size of its elements");
  }
  const Extent used{workspace.data, needed}, result = ResultExtent(args);
  bool overlaps = OverlapsArrays(used, args);
  for (const uint32_t* array : {plan.bins, plan.positions}) {
    const Extent extent{array, args.shape.batch * args.shape.m * 4};
    if (result.Overlaps(extent)) return Invalid("the result overlaps the plan");
    overlaps |= used.Overlaps(extent);
  }
  return overlaps ? Invalid("the workspace overlaps another array") : Status{};
}

}  // namespace

int64_t SparseMatmulWorkspaceBytes(const SparseMatmulArgs& args, const Plan& plan) {
  if (args.dtype < DType::kFloat16 || args.dtype > DType::kComplex128) return 0;
  const auto [batch, rows, cols, m, heads, width] = args.shape;
  return SparseMatmulBytes<int64_t>(args, plan.bins,
                                    {ElementBytes(args.dtype), batch, m, heads * width});
}

Status LaunchSparseMatmul(const SparseMatmulArgs& args, void* workspace_data,
                          int64_t workspace_bytes, CUstream_st* native_stream, const Plan& plan) {
  if (Status status = ValidateLaunch(args, plan, {workspace_data, workspace_bytes}); !status.ok()) {
    return status;
  }
  const ProductShape& shape = args.shape;
  const ScatterArgs scatter = AsScatter(args);
  Stream stream(native_stream);
  if (ResultExtent(args).bytes == 0 || shape.m == 0 || shape.cols == 0) {
    InitialiseResult(scatter, stream);
    return stream.status();
  }
  Workspace workspace(workspace_data, SparseMatmulWorkspaceBytes(args, plan), stream);
  auto* cols = static_cast<const uint32_t*>(args.entries.cols.data);
  if (!ReadsColsDirectly(args)) {
    uint32_t* resolved = workspace.Take<uint32_t>(shape.batch * shape.m);
    LaunchEach(stream, shape.batch * shape.m, ResolveCols{ColsOf(args), shape.m, resolved});
    cols = resolved;
  }
  const Order order = OrderEntries(args, plan, workspace, stream);
  // A cell lies within one head.
  const int widest = WidestAccess(args.x, args.result, shape.width * ElementBytes(args.dtype));
  WithReals<Sum>(args.dtype, [&](auto combiner) {
    WithCells(combiner, scatter, widest, [&](auto cells) {
      using Cell = typename decltype(cells)::Cell;
      if constexpr (!decltype(combiner)::kConverts && sizeof(Cell) > sizeof(Cell::at[0])) {
        if (HasComplexWeights(args)) {
          return SumProducts<true>(cells, args, cols, order, workspace, stream);
        }
      }
      SumProducts<false>(cells, args, cols, order, workspace, stream);
    });
  });
  return stream.status();
}

}  // namespace jaxext::cuda
