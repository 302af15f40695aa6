// Adjacent threads take adjacent reals of a cell, or for a gradient adjacent taps or axes. With
// coordinates, each first works out its weights, and keeps them in shared memory.
#pragma once

#include "csrc/cuda/window/window_view.h"

namespace jaxext::cuda {

template <class Combiner, bool kSplines>
struct Interpolate {
  using Value = typename Combiner::Value;
  using Acc = typename Combiner::Acc;
  static constexpr int kThreads = 128;
  struct Splines {
    Acc weights[kMaxWindowRank][kMaxSplineOrder + 1][kThreads];
  };
  using Shared = std::conditional_t<kSplines, Splines, NoShared>;

  WindowView view;
  const uint32_t* permutation;
  int64_t points;                    // Of all batches.
  int64_t channels, reals, results;  // For each point.
  int kept;                          // The axis whose weights' gradient is wanted, or -1.
  bool has_fill;
  Value fill[2];  // For even reals, and odd ones.
  const Value *grid, *values;
  void* result;

  // An axis of one thread's window. The kept axis has only the thread's own tap.
  struct Taps {
    int32_t low, start, count;
    const std::conditional_t<kSplines, Acc, Value>* weights;  // Null stands for ones.
  };
  struct Window {
    Taps along[kMaxWindowRank];
    bool fills, has_terms;
    Acc nothing;  // Its result if it has no term: zero, or a coordinate's NaN.
  };

  int64_t blocks() const { return CeilDiv(points * results, kThreads); }

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    block.Phase([&](int thread) {
      int64_t point = block.index * kThreads + thread;
      const int64_t own = Peel(point, results);
      if (point >= points) return;
      int64_t batch = point;
      Peel(batch, view.points);
      if (permutation)
        point = batch * view.points + Min<uint32_t>(Load(permutation + point), view.points - 1);
      Window window;
      Describe(window, point, own, shared, thread);
      const Acc sum = window.has_terms
                          ? Evaluate(window, grid + batch * view.cells * reals, point, own)
                          : window.nothing;
      if (kSplines && values) return Store(static_cast<Acc*>(result) + own * points + point, sum);
      Store(static_cast<Value*>(result) + point * results + own, Combiner{}.Narrow(sum));
    });
  }

  JAXEXT_HD void Describe(Window& window, int64_t point, int own, [[maybe_unused]] Shared& shared,
                          int thread) const {
    bool misses = false, is_empty = false;
    window.fills = has_fill, window.nothing = 0;
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a) {
      const WindowAxis axis = view.Axis(a);
      Taps& taps = window.along[a] = {axis.low, 0, view.axes[a].size, nullptr};
      if (a < view.first) continue;
      if constexpr (kSplines) {
        const Located<Acc> found = view.Locate<Acc>(point, a);
        taps.start = found.start, taps.weights = &shared.weights[a][0][thread];
        window.nothing += found.fraction - found.fraction;
        view.ForWeights(a, found.fraction, values && a - view.first == own,
                        [&](int i, Acc weight) { shared.weights[a][i][thread] = weight; });
      } else {
        taps.start = view.StoredStart(point, a);
        taps.weights = static_cast<const Value*>(view.weights[a]) + point * taps.count;
      }
      window.fills &= axis.low == 0;
      is_empty |= taps.count == 0;
      // Behind `a == kept`, nvcc would index by `kept`, and so put the window in local memory.
      const int32_t own_place = axis.After(taps.start, kept < 0 ? 0 : own);
      const bool is_kept = !kSplines && a == kept, lacks_own = axis.Cell(own_place) < 0;
      const Reach reach = axis.ReachOf(taps.start);
      misses |= is_kept ? lacks_own : reach.begin >= reach.end && reach.wrapped_end <= 0;
      taps.start = is_kept ? own_place : taps.start, taps.count = is_kept ? 1 : taps.count;
      taps.weights = is_kept ? nullptr : taps.weights;
    }
    window.has_terms = !is_empty && (!misses || window.fills);
  }

  // An interpolated value is a sum of one term, so that the contraction is compiled once.
  JAXEXT_HD Acc Evaluate(const Window& window, const Value* cells, int64_t point,
                         int64_t own) const {
    const int components = values && reals != channels ? 2 : 1;
    auto term = [&](int64_t channel) {
      Acc sum = 0;
      JAXEXT_NO_UNROLL
      for (int component = 0; component < components; ++component) {
        const int64_t real = values ? channel * components + component : own;
        const Acc outside = Combiner{}.Widen(real % 2 ? fill[1] : fill[0]);
        Acc found = Contract<Geometry::kLast>(window, cells, real, reals, kInGrid, outside);
        if (values) found *= Combiner{}.Widen(Load(values + point * reals + real));
        sum = component ? sum - found : found;
      }
      return sum;
    };
    return SumInDotOrder<Acc>(values ? channels : 1, term);
  }

  enum Source { kInGrid, kElsewhere, kOutside };  // A cell's is the last that any axis gives it.

  // Contracts kAxis and those before it.
  template <int kAxis>
  JAXEXT_HD Acc Contract(const Window& window, const Value* cells, int64_t at, int64_t stride,
                         int source, Acc outside) const {
    const Taps& taps = window.along[kAxis];
    WindowAxis axis = view.axes[kAxis];
    axis.low = taps.low;
    auto sum_of = [&](auto inner) {
      Acc sum = 0;
      JAXEXT_NO_UNROLL
      for (int32_t i = 0, place = taps.start; i < taps.count; ++i, place = axis.Next(place)) {
        const int32_t cell = axis.Cell(place);
        int own_source = source;
        if (cell < 0) {
          if (!window.fills) continue;
          own_source = Max<int>(source, axis.WholeCell(place) < 0 ? kOutside : kElsewhere);
        }
        sum += Weight(taps, i) * inner(at + cell * stride, own_source);
      }
      return sum;
    };
    if constexpr (kAxis > 0) {
      if (kAxis > view.first) {
        return sum_of([&](int64_t own, int from) {
          return Contract<kAxis - 1>(window, cells, own, stride * axis.n, from, outside);
        });
      }
    }
    return sum_of([&](int64_t own, int from) -> Acc {
      return from == kInGrid ? Combiner{}.Widen(Load(cells + own)) : from == kOutside ? outside : 0;
    });
  }

  static JAXEXT_HD Acc Weight(const Taps& taps, int i) {
    if constexpr (kSplines) {
      return taps.weights[i * kThreads];
    } else {
      return taps.weights ? Combiner{}.Widen(Load(taps.weights + i)) : 1;
    }
  }
};

inline void LaunchInterpolate(const WeightGradientArgs& args, Stream& stream) {
  const Windows& windows = args.windows;
  const WindowView view(windows);
  const int64_t reals = windows.channels * (1 + IsComplex(args.dtype));
  if (reals == 0)
    return stream.Initialise(args.result, nullptr, args.axis < 0 ? 0 : ResultExtent(args).bytes);
  const int64_t results = args.axis < 0          ? reals
                          : view.has_coordinates ? windows.rank
                                                 : windows.size[args.axis];
  auto launch = [&](auto combiner, auto has_splines) {
    using Value = typename decltype(combiner)::Value;
    Value fill[2];
    for (int r = 0; r < 2; ++r)
      std::memcpy(fill + r, args.fill + r * IsComplex(args.dtype) * sizeof(Value), sizeof(Value));
    const Interpolate<decltype(combiner), has_splines> kernel{
        view,
        windows.visits,
        windows.batch * windows.points,
        windows.channels,
        reals,
        results,
        args.axis < 0 || has_splines ? -1 : view.first + args.axis,
        HasFill(args),
        {fill[0], fill[1]},
        static_cast<const Value*>(args.grid),
        static_cast<const Value*>(args.values),
        args.result};
    stream.Launch(kernel, kernel.blocks());
  };
  WithReals<Sum>(args.dtype, [&](auto combiner) {
    view.has_coordinates ? launch(combiner, std::true_type{}) : launch(combiner, std::false_type{});
  });
}

}  // namespace jaxext::cuda
