// `sparse_matmul` is a scatter whose terms are products. One thread sums one run of one packet, so
// a long row is shared out like any other, and adjacent threads read adjacent bytes of a row of x.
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

// The weight of each batch, code and head.
template <class T, int kComponents>
struct WeighCodes {
  using Weight = Vector<T, kComponents>;

  Codes codes;
  bool has_complex_values;
  int64_t heads;
  const Weight* of_matrices;
  Weight* weights;

  JAXEXT_HD void operator()(int64_t item) const {
    int64_t code = item;
    const int64_t head = Peel(code, heads);
    int64_t batch = code;
    Peel(batch, codes.count);
    const int64_t owner = Min<int64_t>(Load(codes.owners + code), codes.matrices - 1);
    Weight weight = Load(of_matrices + (batch * codes.matrices + owner) * heads + head);
    Scale(weight, codes.values, code, has_complex_values);
    Store(weights + item, weight);
  }
};

// Where a product's weights come from. Each source has kernels of its own, so none pays for
// another.
enum class Weighting { kPlain, kSingle, kCoded };  // Single weights are floats, for x of doubles.

template <class Packets, bool kComplexWeights, Weighting kWeighting>
struct Products {
  using Packet = typename Packets::Packet;
  using Value = typename Packets::Combiner::Value;
  using Weight = Vector<Value, 1 + kComplexWeights>;
  static constexpr int kCount = sizeof(Packet) / sizeof(Value);
  static constexpr int kTermBytes = sizeof(typename Packets::Acc) + sizeof(Weight);

  const Weight* weights;
  const uint32_t *weight_positions, *cols;
  const Packet* x;
  uint32_t n, heads, packets_in_head;
  Weight one;  // For when there are no weights.
  CodeView codes;

  JAXEXT_HD Weight WeightOf(int64_t m, int64_t batch, int64_t entry, int64_t head,
                            bool wanted) const {
    const int64_t first = batch * m;
    if constexpr (kWeighting == Weighting::kCoded) {
      const int64_t code = batch * (codes.last + 1) + codes(first + entry);
      return LoadIf(wanted, weights, code * heads + head);
    }
    const uint32_t own = Min<uint32_t>(
        LoadIf<uint32_t>(wanted && weight_positions, weight_positions, first + entry, entry),
        m - 1);
    const int64_t at = (first + own) * heads + head;
    if constexpr (kWeighting == Weighting::kSingle) {
      using Single = Vector<float, 1 + kComplexWeights>;
      const Single single = LoadIf(wanted, reinterpret_cast<const Single*>(weights), at);
      Weight wide;
      JAXEXT_UNROLL
      for (int i = 0; i <= kComplexWeights; ++i) wide.at[i] = single.at[i];
      return wide;
    }
    return LoadIf(wanted && weights, weights, at, one);
  }

  JAXEXT_HD typename Packets::Acc Term(const Packets& packets, int64_t row, int64_t entry,
                                       int64_t column, bool wanted) const {
    int64_t batch = row;
    Peel(batch, packets.outer);
    const uint32_t col = LoadIf(wanted, cols, batch * packets.m + entry, n);
    const int64_t head = static_cast<uint32_t>(column) / packets_in_head;
    const Weight weight = WeightOf(packets.m, batch, entry, head, wanted);
    auto term = packets.Widen(LoadIf(col < n, x, (row * n + col) * packets.columns + column));
    JAXEXT_UNROLL
    for (int i = 0; i < kCount; i += 1 + kComplexWeights) {
      if constexpr (kComplexWeights) {
        MultiplyComplex(weight.at, term.at + i, term.at + i);
      } else {
        term.at[i] *= packets.combiner.Widen(weight.at[0]);
      }
    }
    return term;
  }
};

template <bool kComplexWeights, Weighting kWeighting, class Packets>
void SumProductsFrom(const Packets& packets, const SparseMatmulArgs& args, const uint32_t* cols,
                     const Order& order, Workspace& workspace, Stream& stream) {
  using Source = Products<Packets, kComplexWeights, kWeighting>;
  using Weight = typename Source::Weight;
  const uint32_t heads = args.shape.heads, packets_in_head = packets.columns / heads;
  auto* weights = static_cast<const Weight*>(args.weights);
  if constexpr (kWeighting == Weighting::kCoded) {
    const int64_t count = args.shape.batch * args.codes.count * heads;
    Weight* table = workspace.Take<Weight>(count);
    LaunchEach(stream, count,
               WeighCodes<typename Source::Value, 1 + kComplexWeights>{
                   args.codes, HasComplexValues(args.codes, args.dtype), heads, weights, table});
    weights = table;
  }
  const Source source{weights,
                      args.weight_positions,
                      cols,
                      static_cast<const typename Packets::Packet*>(args.x),
                      static_cast<uint32_t>(args.shape.cols),
                      heads,
                      packets_in_head,
                      {packets.combiner.Narrow(1)},
                      CodeView(args.codes)};
  Finish finish{args.addend, heads, packets_in_head};
  finish.addend.real_alpha |= !IsComplex(args.dtype);
  finish.addend.real_beta |= !IsComplex(args.dtype);
  const ScatterArgs scatter = AsScatter(args);
  SumInOrder(packets, source, scatter, ChooseRuns(scatter.shape, order.offsets, IsNarrow(packets)),
             order, workspace, stream, finish);
}

template <bool kComplexWeights, class Packets, class... Rest>
void SumProducts(const Packets& packets, const SparseMatmulArgs& args, Rest&... rest) {
  if constexpr (!Packets::Combiner::kConverts) {
    if (args.codes.bytes && args.shape.m > 0)
      return SumProductsFrom<kComplexWeights, Weighting::kCoded>(packets, args, rest...);
  }
  if constexpr (std::is_same_v<typename Packets::Combiner, Sum<double>>) {
    if (args.weights && args.single_weights)
      return SumProductsFrom<kComplexWeights, Weighting::kSingle>(packets, args, rest...);
  }
  SumProductsFrom<kComplexWeights, Weighting::kPlain>(packets, args, rest...);
}

Status ValidateLaunch(const SparseMatmulArgs& args, const Plan& plan, const Extent& workspace) {
  if (Status status = Validate(args); !status.ok()) return status;
  const int64_t needed = SparseMatmulWorkspaceBytes(args, plan);
  const Addend& addend = args.addend;
  if (WidestAccess(args.x, addend.y, args.result) < ElementBytes(args.dtype) ||
      WidestAccess(args.weights) < StoredWeightBytes(args) ||
      WidestAccess(addend.alpha, addend.beta, args.codes.values) < ComponentBytes(args.dtype))
    return Misaligned();
  return ValidateScratch(args, workspace, needed, plan, args.shape.batch * args.shape.m);
}

}  // namespace

int64_t SparseMatmulWorkspaceBytes(const SparseMatmulArgs& args, const Plan& plan) {
  if (args.dtype < DType::kFloat16 || args.dtype > DType::kComplex128) return 0;
  const auto [batch, rows, cols, m, heads, width] = args.shape;
  return SparseMatmulBytes<int64_t>(
      args, plan.bins, {ElementBytes(args.dtype), batch, m, args.outer * heads * width},
      args.codes.bytes ? batch * args.codes.count * heads : 0);
}

Status LaunchSparseMatmul(const SparseMatmulArgs& given, void* workspace_data,
                          int64_t workspace_bytes, CUstream_st* native_stream, const Plan& plan) {
  if (Status status = ValidateLaunch(given, plan, {workspace_data, workspace_bytes});
      !status.ok()) {
    return status;
  }
  SparseMatmulArgs args = given;
  ProductShape& shape = args.shape;
  if (shape.cols == 0) shape.m = 0;
  const ScatterArgs scatter = AsScatter(args);
  Stream stream(native_stream);
  if (ResultExtent(args).bytes == 0 || (shape.m == 0 && !args.addend.y)) {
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
  // A packet lies within one head.
  const int widest =
      WidestAccess(args.x, args.addend.y, args.result, shape.width * ElementBytes(args.dtype));
  WithReals<Sum>(args.dtype, [&](auto combiner) {
    WithPackets(combiner, scatter, widest, [&](auto packets) {
      using Packet = typename decltype(packets)::Packet;
      if constexpr (!decltype(combiner)::kConverts && sizeof(Packet) > sizeof(Packet::at[0])) {
        if (HasComplexWeights(args)) {
          return SumProducts<true>(packets, args, cols, order, workspace, stream);
        }
      }
      SumProducts<false>(packets, args, cols, order, workspace, stream);
    });
  });
  return stream.status();
}

}  // namespace jaxext::cuda
