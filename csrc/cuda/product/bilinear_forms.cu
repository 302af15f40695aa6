// The bilinear forms of matrices whose entries lie together. A CUDA block puts the terms of one
// block and column in shared memory. Each of its warps then sums those of some matrices, with a
// partial sum in each lane. A reduction adds up the blocks.
#include "csrc/cuda/each.h"
#include "csrc/cuda/packet.h"
#include "csrc/cuda/product/entry_view.h"
#include "csrc/cuda/scatter/order.h"

namespace jaxext::cuda {
namespace {

template <class T, int kComponents>
struct SumBlocks : PacketCombiner<Sum<T>, kComponents> {
  using Element = Vector<T, kComponents>;
  static constexpr int kThreads = 256, kEach = kFormBlock / kThreads;
  static constexpr uint32_t kNoOwner = ~0u;
  struct Shared {
    Element terms[kFormBlock];
    uint32_t owners[kFormBlock];
  };

  BilinearFormsArgs args;
  Order order;
  CodeView codes;
  bool has_complex_values;
  int64_t blocks;
  Element* sums;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    const ProductShape& shape = args.shape;
    int64_t batch = block.index;
    const int64_t column = Peel(batch, shape.heads * shape.width), number = Peel(batch, blocks);
    const int64_t first = number * kFormBlock;
    const SearchTogether search{block.OwnWarp()};
    const int64_t low =
        search(0, shape.rows, [&](int64_t row) { return EndOf(batch, row) > first; });
    // Most blocks end within a few rows.
    auto is_last = [&](int64_t row) { return EndOf(batch, row) >= first + kFormBlock; };
    const int64_t near = Min(low + kFormBlock, shape.rows), soon = search(low, near, is_last);
    const int64_t high = soon < near ? soon : search(near, shape.rows, is_last);
    block.Phase([&](int thread) { Stage(batch, first, column, low, high, thread, shared); });
    block.Warps([&](Warp warp) {
      int64_t head = column;
      const int64_t within = Peel(head, shape.width);
      JAXEXT_NO_UNROLL
      for (uint32_t matrix = warp.index; matrix < args.codes.matrices; matrix += kThreads / kWarp) {
        const PerLane<Element> sum = SumOf(matrix, warp, shared);
        const int64_t form = (batch * args.codes.matrices + matrix) * shape.heads + head;
        warp.Lanes([&](int lane) {
          if (lane == 0) Store(sums + (form * blocks + number) * shape.width + within, sum[lane]);
        });
      }
    });
  }

  JAXEXT_HD int64_t EndOf(int64_t batch, int64_t row) const { return order.Offset(batch, row + 1); }

  // The block's rows lie in [low, high]. A thread bisects for all its entries side by side.
  JAXEXT_HD void Stage(int64_t batch, int64_t first, int64_t column, int64_t low, int64_t high,
                       int thread, Shared& shared) const {
    const ProductShape& shape = args.shape;
    const int64_t columns = shape.heads * shape.width, begin = order.Offset(batch, 0);
    const uint32_t* ends = args.starts + batch * (shape.rows + 1) + 1;
    uint32_t rows[kEach];
    JAXEXT_UNROLL
    for (int i = 0; i < kEach; ++i) rows[i] = low;
    JAXEXT_NO_UNROLL
    for (uint32_t left = high - low + 1; left > 1; left -= left / 2) {
      JAXEXT_UNROLL
      for (int i = 0; i < kEach; ++i) {
        const uint32_t entry = first + i * kThreads + thread;
        rows[i] += Load(ends + rows[i] + left / 2 - 1) <= entry ? left / 2 : 0;
      }
    }
    Element terms[kEach];
    uint32_t owners[kEach];
    JAXEXT_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const int64_t entry = first + i * kThreads + thread;
      const bool exists = entry >= begin && entry < shape.m && rows[i] < shape.rows;
      const uint32_t col = LoadIf<uint32_t>(exists, args.cols, batch * shape.m + entry, shape.cols);
      const int64_t code =
          batch * args.codes.count + codes(batch * shape.m + Min(entry, shape.m - 1));
      const Element a = LoadIf(exists, static_cast<const Element*>(args.a),
                               (batch * shape.rows + rows[i]) * columns + column);
      terms[i] = LoadIf(col < shape.cols, static_cast<const Element*>(args.b),
                        (batch * shape.cols + col) * columns + column);
      Scale(terms[i], args.codes.values, code, has_complex_values);
      if constexpr (kComponents == 2) {
        MultiplyComplex(a.at, terms[i].at, terms[i].at);
      } else {
        terms[i].at[0] *= a.at[0];
      }
      const uint32_t owner = Min<uint32_t>(Load(args.codes.owners + code), args.codes.matrices - 1);
      owners[i] = exists ? owner : kNoOwner;
    }
    JAXEXT_UNROLL
    for (int i = 0; i < kEach; ++i) {
      shared.terms[i * kThreads + thread] = terms[i];
      shared.owners[i * kThreads + thread] = owners[i];
    }
  }

  // Lane 0 gets it.
  JAXEXT_HD PerLane<Element> SumOf(uint32_t matrix, Warp warp, const Shared& shared) const {
    static_assert(kDotPartials == kWarp);
    PerLane<Element> sum;
    warp.Lanes([&](int lane) {
      sum[lane] = {};
      JAXEXT_UNROLL
      for (int i = 0; i < kFormBlock; i += kWarp) {
        if (shared.owners[i + lane] == matrix) this->Add(sum[lane], shared.terms[i + lane]);
      }
    });
    JAXEXT_UNROLL
    for (int half = kWarp / 2; half > 0; half /= 2) {
      const PerLane<Element> others = warp.Shuffle(sum, [&](int lane) { return lane + half; });
      warp.Lanes([&](int lane) { this->Add(sum[lane], others[lane]); });
    }
    return sum;
  }
};

template <class T, int kComponents>
void LaunchBlocks(const BilinearFormsArgs& args, void* sums, Stream& stream) {
  const auto [batch, rows, cols, m, heads, width] = args.shape;
  const int64_t blocks = CeilDiv(m, kFormBlock);
  stream.Launch(SumBlocks<T, kComponents>{{},
                                          args,
                                          {rows, m, nullptr, nullptr, args.starts},
                                          CodeView(args.codes),
                                          HasComplexValues(args.codes, args.dtype),
                                          blocks,
                                          static_cast<Vector<T, kComponents>*>(sums)},
                batch * blocks * heads * width);
}

}  // namespace

int64_t BilinearFormsWorkspaceBytes(const BilinearFormsArgs& args) {
  if (args.dtype < DType::kFloat32 || args.dtype > DType::kComplex128) return 0;
  const auto [batch, rows, cols, m, heads, width] = args.shape;
  return BilinearFormsBytes(ElementBytes(args.dtype), batch * args.codes.matrices * heads, m,
                            width);
}

Status LaunchBilinearForms(const BilinearFormsArgs& args, void* workspace_data,
                           int64_t workspace_bytes, CUstream_st* native_stream) {
  if (Status status = Validate(args); !status.ok()) return status;
  const int64_t needed = BilinearFormsWorkspaceBytes(args);
  if (Status status = ValidateScratch(args, {workspace_data, workspace_bytes}, needed);
      !status.ok())
    return status;
  const DType dtype = args.dtype;
  if (WidestAccess(args.a, args.b, args.result) < ElementBytes(dtype) ||
      WidestAccess(args.codes.values) < ComponentBytes(dtype))
    return Misaligned();
  Stream stream(native_stream);
  const ReduceArgs total = SumOfBlocks(args, workspace_data);
  if (total.outer == 0 || total.m == 0 || args.shape.cols == 0) {
    stream.Initialise(args.result, nullptr, ResultExtent(args).bytes);
    return stream.status();
  }
  const auto launch = dtype == DType::kFloat32     ? LaunchBlocks<float, 1>
                      : dtype == DType::kFloat64   ? LaunchBlocks<double, 1>
                      : dtype == DType::kComplex64 ? LaunchBlocks<float, 2>
                                                   : LaunchBlocks<double, 2>;
  launch(args, workspace_data, stream);
  if (!stream.status().ok()) return stream.status();
  const int64_t used = CeilDiv(total.outer * total.m * ElementBytes(dtype), 32) * 32;
  return LaunchReduce(total, static_cast<char*>(workspace_data) + used, needed - used,
                      native_stream);
}

}  // namespace jaxext::cuda
