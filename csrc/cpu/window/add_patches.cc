// `add_patches` within one slab, line by line.
#include <algorithm>

#include "csrc/cpu/base/accumulators.h"
#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/window/slabs.h"

namespace jaxext::cpu {
namespace {

// Prefetches a slab's share of each patch, some way ahead of the lines that are being added. The
// shares lie apart, so the hardware would start afresh on each.
class SharePrefetcher {
 public:
  SharePrefetcher(const Slab& slab, int64_t patch_bytes)
      : slab_(slab), row_bytes_(patch_bytes / along().size) {}

  // Keeps pace as `bytes` of the slab's `point`-th patch are added.
  void Advance(int64_t point, int64_t bytes) {
    next_ = Max(next_, point);  // Those at edges are added without it.
    for (owed_ += bytes; owed_ > 0 && (at_ < end_ || FindNextShare());) {
      __builtin_prefetch(slab_.values + at_);
      const int64_t step = Min<int64_t>(kCacheLine, end_ - at_);
      at_ += step, owed_ -= step;
    }
  }

 private:
  const BoxAxis& along() const { return slab_.box.all_axes[slab_.box.first]; }

  bool FindNextShare() {
    if (next_ == slab_.points.count) return false;
    const int64_t own = slab_.points[next_++], size = along().size;
    const int64_t start = *slab_.geometry.StartOf(slab_.first_point + own, slab_.box.first);
    at_ = (own * size + std::clamp<int64_t>(along().low - start, 0, size)) * row_bytes_;
    end_ = (own * size + std::clamp<int64_t>(along().high() - start, 0, size)) * row_bytes_;
    return true;
  }

  const Slab& slab_;
  const int64_t row_bytes_;
  int64_t next_ = 0, at_ = 0, end_ = 0, owed_ = kPolicy.rows_ahead;
};

// Sums and products stay in their wide type until the slab is finished. All else is kept as it is
// stored.
template <class Combiner>
using Held =
    std::conditional_t<Combiner::kOrdered, typename Combiner::Acc, typename Combiner::Value>;

template <class Combiner>
void Combine(Combiner combiner, Held<Combiner>* __restrict held,
             const typename Combiner::Value* __restrict terms, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (Combiner::kOrdered) {
      held[i] = Combiner::Combine(held[i], combiner.Widen(terms[i]));
    } else {
      held[i] =
          combiner.Narrow(Combiner::Combine(combiner.Widen(held[i]), combiner.Widen(terms[i])));
    }
  }
}

template <class Combiner, class Value = typename Combiner::Value>
void AddLine(Combiner combiner, Held<Combiner>* held, const Value* terms, int64_t values) {
  if constexpr (kIsRealSum<Combiner> && !Combiner::kConverts) {
    ForPieces<kCacheLine / sizeof(Value)>(values, [&](int64_t i, auto count) {
      Accumulators<Combiner, count> sums;
      sums.Load(reinterpret_cast<const char*>(held + i));
      sums.Add(reinterpret_cast<const char*>(terms + i));
      sums.Store(reinterpret_cast<char*>(held + i));
    });
  } else {
    Combine(combiner, held, terms, values);
  }
}

// For a window that crosses an edge.
template <class Combiner, class Value = typename Combiner::Value>
[[gnu::noinline]] void AddAtEdge(Combiner combiner, const Slab& slab, int64_t own) {
  const BoxAxis& last = slab.box.last();
  const Corner corner(slab.geometry, slab.first_point + own);
  const Value* const patch =
      reinterpret_cast<const Value*>(slab.values) + own * slab.geometry.block * slab.reals;
  ForLines(slab.box, corner, [&](const int64_t*, int64_t line, int64_t row) {
    auto add = [&](int64_t offset, int64_t place, int64_t length) {
      Combine(combiner, reinterpret_cast<Held<Combiner>*>(slab.sums.Open(row + place)),
              patch + (line * last.size + offset) * slab.reals, length * slab.reals);
      slab.sums.Count(row + place, length);
    };
    last.ForSpans(corner.at[Geometry::kLast], add);
  });
}

// For windows that are one line. Those are often so short that all else would take longer.
template <int kRank, class Combiner>
void AddLines(Combiner combiner, const Slab& slab) {
  using Value = typename Combiner::Value;
  const BoxAxis down = slab.box.all_axes[slab.box.first], across = slab.box.last();
  const int64_t reals = slab.reals, line_values = across.size * reals;
  const int64_t ahead_bytes = Min<int64_t>(line_values * sizeof(Value), kPolicy.small_patch);
  const SlabPoints points = slab.points;
  const int32_t* const starts = slab.geometry.StartOf(slab.first_point, slab.box.first);
  const Value* const values = reinterpret_cast<const Value*>(slab.values);
  Held<Combiner>* const cells = reinterpret_cast<Held<Combiner>*>(slab.sums.Open(0));
  for (int64_t k = 0; k < points.count; ++k) {
    if (points.list) {
      const int64_t later = points[k + kPointsAhead];
      __builtin_prefetch(starts + later * kRank);
      PrefetchNear(reinterpret_cast<const char*>(values + later * line_values), ahead_bytes);
    }
    const int64_t own = points[k], y = starts[own * kRank], x = starts[own * kRank + kRank - 1];
    if (kRank == 2 ? !across.Holds(x) || !down.Holds(y) : !across.Fits(x)) {
      AddAtEdge(combiner, slab, own);
      continue;
    }
    // In one dimension, it may reach into other slabs.
    const int64_t begin = Max<int64_t>(x, across.low);
    const int64_t length = Min<int64_t>(x + across.size, across.high()) - begin;
    if (length <= 0) continue;
    const int64_t cell = begin - across.low + (kRank == 2 ? (y - down.low) * down.stride : 0);
    const Value* const terms = values + own * line_values + (begin - x) * reals;
    AddLine(combiner, cells + cell * reals, terms, length * reals);
    slab.sums.Count(cell, length);
  }
}

template <class Combiner>
void AddAll(Combiner combiner, const Slab& slab) {
  using Value = typename Combiner::Value;
  const Box box = slab.box;
  Tally(slab.points.count);
  const int rank = kMaxWindowRank - box.first;
  if (rank == 1) return AddLines<1>(combiner, slab);
  if (rank == 2 && slab.geometry.block == box.last().size) return AddLines<2>(combiner, slab);
  const BoxAxis* const all_axes = box.all_axes + box.first;
  const int64_t reals = slab.reals, length = box.last().size, line_values = length * reals;
  const int64_t patch_values = slab.geometry.block * reals,
                patch_bytes = patch_values * sizeof(Value);
  // Where each line of a window lies, from its corner.
  std::vector<int64_t> lines(slab.geometry.block / length);
  for (size_t line = 0; line < lines.size(); ++line) {
    for (int64_t a = rank - 2, rest = line; a >= 0; rest /= all_axes[a--].size) {
      lines[line] += rest % all_axes[a].size * all_axes[a].stride;
    }
  }
  const int64_t all_lines = lines.size(), lines_in_row = all_lines / all_axes[0].size;
  const SlabPoints points = slab.points;
  const int32_t* const starts = slab.geometry.StartOf(slab.first_point, box.first);
  const Value* const values = reinterpret_cast<const Value*>(slab.values);
  Held<Combiner>* const cells = reinterpret_cast<Held<Combiner>*>(slab.sums.Open(0));
  const bool is_large = patch_bytes > kPolicy.small_patch;
  SharePrefetcher prefetcher(slab, patch_bytes);
  for (int64_t k = 0; k < points.count; ++k) {
    if (points.list) {
      const int64_t later = points[k + kPointsAhead];
      __builtin_prefetch(starts + later * rank);
      if (!is_large) PrefetchNear(slab.values + later * patch_bytes, patch_bytes);
    }
    const int64_t own = points[k];
    const int32_t* const start = starts + own * rank;
    // Along the first axis, it may reach into other slabs.
    bool is_plain = all_axes[0].Fits(start[0]);
    for (int a = 1; a < rank; ++a) is_plain &= all_axes[a].Holds(start[a]);
    if (!is_plain) {
      AddAtEdge(combiner, slab, own);
      continue;
    }
    int64_t corner = 0;
    for (int a = 0; a < rank; ++a) corner += (start[a] - all_axes[a].low) * all_axes[a].stride;
    const int64_t above = Max<int64_t>(all_axes[0].low - start[0], 0);
    const int64_t below = Max<int64_t>(start[0] + all_axes[0].size - all_axes[0].high(), 0);
    for (int64_t line = above * lines_in_row, end = all_lines - below * lines_in_row; line < end;
         ++line) {
      if (is_large) prefetcher.Advance(k, line_values * sizeof(Value));
      const int64_t cell = corner + lines[line];
      const Value* const terms = values + own * patch_values + line * line_values;
      AddLine(combiner, cells + cell * reals, terms, line_values);
      slab.sums.Count(cell, length);
    }
  }
}

}  // namespace

PatchLoop ChoosePatchLoop(Op op, DType dtype) {
  auto loop_of = [](auto combiner) -> PatchLoop {
    using Combiner = decltype(combiner);
    return {[combiner](const Slab& slab) { Dispatch<&AddAll<Combiner>>()(combiner, slab); },
            sizeof(typename Combiner::Value), Combiner::kOrdered};
  };
  if (!KeepsLast(op)) return WithCombiner(op, dtype, loop_of);
  return WithUnsigned(ElementBytes(dtype),
                      [&](auto zero) { return loop_of(Last<decltype(zero)>{}); });
}

}  // namespace jaxext::cpu
