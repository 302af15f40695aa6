// `sampled_dot`. Adjacent lanes hold the partial sums of one result, so they read adjacent values
// of both rows, and then halve those sums by shuffles. A warp looks up all its results' rows at
// once.
#include "csrc/cuda/each.h"
#include "csrc/cuda/packet.h"
#include "csrc/cuda/product/entry_view.h"
#include "csrc/cuda/tuning.h"

namespace jaxext::cuda {
namespace {

template <class Combiner, int kComponents>
struct SumDots : PacketCombiner<Combiner, kComponents> {
  static constexpr int kThreads = 256;
  using Value = typename Combiner::Value;
  using Element = Vector<Value, kComponents>;
  using Acc = Vector<typename Combiner::Acc, kComponents>;
  using Shared = NoShared;
  struct RowPair {
    const Element *left, *right;  // Null for a result of zero.
  };

  EntryView rows, cols;
  const Element *a, *b;
  Value* result;
  int64_t m, heads, width, results;
  int partial_bits, for_each_warp;
  bool real_part;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared&) const {
    block.Warps([&](Warp warp) {
      const int64_t first = (block.index * (kThreads / kWarp) + warp.index) * for_each_warp;
      const int count = Min<int64_t>(results - first, for_each_warp);
      PerLane<RowPair> pairs;
      PerLane<Acc> dots;
      warp.Lanes([&](int lane) {
        pairs[lane] = lane < count ? PairOf(first + lane) : RowPair{};
        dots[lane] = {};
      });
      JAXEXT_NO_UNROLL
      for (int done = 0; done < count; done += kWarp >> partial_bits) {
        const PerLane<Acc> sums = Dots(
            warp, warp.Shuffle(pairs, [&](int lane) { return done + (lane >> partial_bits); }));
        const PerLane<Acc> own =
            warp.Shuffle(sums, [&](int lane) { return (lane - done) * (1 << partial_bits); });
        warp.Lanes([&](int lane) {
          if (lane >= done) dots[lane] = own[lane];
        });
      }
      warp.Lanes([&](int lane) {
        if (lane < count) StoreDot(first + lane, pairs[lane].left ? dots[lane] : Acc{});
      });
    });
  }

  JAXEXT_HD RowPair PairOf(int64_t batch) const {
    const int64_t head = Peel(batch, heads), entry = Peel(batch, m);
    const int64_t row = rows.Key(batch, entry), col = cols.Key(batch, entry);
    if (row == rows.view.n || col == cols.view.n) return {};
    return {a + ((batch * rows.view.n + row) * heads + head) * width,
            b + ((batch * cols.view.n + col) * heads + head) * width};
  }

  // The first lane of each result's gets its sum.
  JAXEXT_HD PerLane<Acc> Dots(Warp warp, const PerLane<RowPair>& pairs) const {
    PerLane<Acc> sums;
    warp.Lanes(
        [&](int lane) { sums[lane] = Partial(pairs[lane], lane & ((1 << partial_bits) - 1)); });
    JAXEXT_UNROLL
    for (int half = kDotPartials / 2; half > 0; half /= 2) {
      const PerLane<Acc> others = warp.Shuffle(sums, [&](int lane) { return lane + half; });
      warp.Lanes([&](int lane) {
        if (half < 1 << partial_bits) this->Add(sums[lane], others[lane]);
      });
    }
    return sums;
  }

  JAXEXT_HD Acc Partial(const RowPair& pair, int number) const {
    constexpr int kInFlight = 2, kStride = kInFlight * kDotPartials;
    int64_t j = number;
    Acc sum = this->Identity();
    JAXEXT_NO_UNROLL
    for (int64_t rest = pair.left ? width - number : 0; rest > 0; rest -= kStride, j += kStride) {
      const int left = Min<int64_t>(rest, kStride);
      Acc terms[kInFlight];
      JAXEXT_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        const int step = k * kDotPartials;
        const Element x = LoadIf(step < left, pair.left, j + step);
        const Element y = LoadIf(step < left, pair.right, j + step);
        if constexpr (kComponents == 2) {
          MultiplyComplex(x.at, y.at, terms[k].at);
        } else {
          terms[k].at[0] = Combiner{}.Widen(x.at[0]) * Combiner{}.Widen(y.at[0]);
        }
      }
      JAXEXT_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        if (k * kDotPartials < left) this->Add(sum, terms[k]);
      }
    }
    return sum;
  }

  JAXEXT_HD void StoreDot(int64_t item, const Acc& sum) const {
    const Element narrow = this->Narrow(sum);
    real_part ? Store(result + item, narrow.at[0])
              : Store(reinterpret_cast<Element*>(result) + item, narrow);
  }
};

template <class Kernel>
void LaunchDots(const SampledDotArgs& args, Stream& stream) {
  const ProductShape& shape = args.shape;
  const int64_t results = shape.batch * shape.m * shape.heads;
  const int partials = DotPartials(shape.width), for_each_warp = DotsForEachWarp(results, partials);
  using Element = typename Kernel::Element;
  stream.Launch(Kernel{{},
                       RowsOf(args),
                       ColsOf(args),
                       static_cast<const Element*>(args.a),
                       static_cast<const Element*>(args.b),
                       static_cast<typename Kernel::Value*>(args.result),
                       shape.m,
                       shape.heads,
                       shape.width,
                       results,
                       __builtin_ctz(partials),
                       for_each_warp,
                       args.real_part},
                CeilDiv(results, Kernel::kThreads / kWarp * for_each_warp));
}

}  // namespace

Status LaunchSampledDot(const SampledDotArgs& args, CUstream_st* native_stream) {
  if (Status status = Validate(args); !status.ok()) return status;
  const DType dtype = args.dtype;
  if (WidestAccess(args.a, args.b) < ElementBytes(dtype) ||
      WidestAccess(args.result) < (args.real_part ? ComponentBytes(dtype) : ElementBytes(dtype)))
    return Misaligned();
  Stream stream(native_stream);
  if (args.shape.width == 0) {
    stream.Initialise(args.result, nullptr, ResultExtent(args).bytes);
    return stream.status();
  }
  WithReals<Sum>(dtype, [&](auto combiner) {
    using Combiner = decltype(combiner);
    if constexpr (!Combiner::kConverts) {
      if (IsComplex(dtype)) return LaunchDots<SumDots<Combiner, 2>>(args, stream);
    }
    LaunchDots<SumDots<Combiner, 1>>(args, stream);
  });
  return stream.status();
}

}  // namespace jaxext::cuda
