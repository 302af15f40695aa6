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

// A way to combine a line is a function of (held, terms, the terms' bytes). This one is inlined.
template <class Real>
struct AddLine {
  void operator()(char* held, const char* terms, int64_t bytes) const {
    ForVectors<Sum<Real>, 0, kCacheLine>(bytes, [&](int64_t at, auto sums) {
      sums.Load(held + at), sums.Add(terms + at), sums.Store(held + at);
    });
  }
};

// The other operations share the loops over windows, which saves compiling.
using AnyLine = std::function<void(char*, const char*, int64_t)>;

// Sums and products stay wide until the slab is finished. All else is kept as it is stored.
template <class Combiner>
void CombineLine(Combiner combiner, char* to, const char* from, int64_t bytes) {
  using Value = typename Combiner::Value;
  auto* __restrict held =
      reinterpret_cast<std::conditional_t<Combiner::kOrdered, typename Combiner::Acc, Value>*>(to);
  const auto* __restrict terms = reinterpret_cast<const Value*>(from);
  for (uint64_t i = 0; i < bytes / sizeof(Value); ++i) {
    if constexpr (Combiner::kOrdered) {
      held[i] = Combiner::Combine(held[i], combiner.Widen(terms[i]));
    } else {
      held[i] =
          combiner.Narrow(Combiner::Combine(combiner.Widen(held[i]), combiner.Widen(terms[i])));
    }
  }
}

// For a window that crosses an edge.
template <class Line>
[[gnu::noinline]] void AddAtEdge(const Line& add_line, const Slab& slab, int64_t own) {
  const BoxAxis& last = slab.box.last();
  const Corner corner(slab.geometry, slab.first_point + own);
  const char* const patch = slab.values + own * slab.geometry.block * slab.cell_bytes;
  ForLines(slab.box, corner, [&](const int64_t*, int64_t line, int64_t row) {
    auto add = [&](int64_t offset, int64_t place, int64_t length) {
      add_line(slab.sums.Open(row + place), patch + (line * last.size + offset) * slab.cell_bytes,
               length * slab.cell_bytes);
      slab.sums.Count(row + place, length);
    };
    last.ForSpans(corner.at[Geometry::kLast], add);
  });
}

// For windows that are one line. Those are often so short that all else would take longer.
template <int kRank, class Line>
void AddLines(const Line& add_line, const Slab& slab) {
  const BoxAxis down = slab.box.all_axes[slab.box.first], across = slab.box.last();
  const int64_t cell_bytes = slab.cell_bytes, line_bytes = across.size * cell_bytes;
  const int64_t ahead_bytes = Min<int64_t>(line_bytes, kPolicy.small_patch);
  const SlabPoints points = slab.points;
  const int32_t* const starts = slab.geometry.StartOf(slab.first_point, slab.box.first);
  const char* const values = slab.values;
  char* const cells = slab.sums.Open(0);
  const int64_t held_bytes = slab.sums.Open(1) - cells;
  for (int64_t k = 0; k < points.count; ++k) {
    if (points.list) {
      const int64_t later = points[k + kPointsAhead];
      __builtin_prefetch(starts + later * kRank);
      PrefetchNear(values + later * line_bytes, ahead_bytes);
    }
    const int64_t own = points[k], y = starts[own * kRank], x = starts[own * kRank + kRank - 1];
    if (kRank == 2 ? !across.Holds(x) || !down.Holds(y) : !across.Fits(x)) {
      AddAtEdge(add_line, slab, own);
      continue;
    }
    // In one dimension, it may reach into other slabs.
    const int64_t begin = Max<int64_t>(x, across.low);
    const int64_t length = Min<int64_t>(x + across.size, across.high()) - begin;
    if (length <= 0) continue;
    const int64_t cell = begin - across.low + (kRank == 2 ? (y - down.low) * down.stride : 0);
    const char* const terms = values + own * line_bytes + (begin - x) * cell_bytes;
    add_line(cells + cell * held_bytes, terms, length * cell_bytes);
    slab.sums.Count(cell, length);
  }
}

template <class Line>
void AddAll(const Line& add_line, const Slab& slab) {
  const Box box = slab.box;
  Tally(slab.points.count);
  const int rank = kMaxWindowRank - box.first;
  if (rank == 1) return AddLines<1>(add_line, slab);
  if (rank == 2 && slab.geometry.block == box.last().size) return AddLines<2>(add_line, slab);
  const BoxAxis* const all_axes = box.all_axes + box.first;
  const int64_t cell_bytes = slab.cell_bytes, length = box.last().size,
                line_bytes = length * cell_bytes;
  const int64_t patch_bytes = slab.geometry.block * cell_bytes;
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
  const char* const values = slab.values;
  char* const cells = slab.sums.Open(0);
  const int64_t held_bytes = slab.sums.Open(1) - cells;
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
      AddAtEdge(add_line, slab, own);
      continue;
    }
    int64_t corner = 0;
    for (int a = 0; a < rank; ++a) corner += (start[a] - all_axes[a].low) * all_axes[a].stride;
    const int64_t above = Max<int64_t>(all_axes[0].low - start[0], 0);
    const int64_t below = Max<int64_t>(start[0] + all_axes[0].size - all_axes[0].high(), 0);
    for (int64_t line = above * lines_in_row, end = all_lines - below * lines_in_row; line < end;
         ++line) {
      if (is_large) prefetcher.Advance(k, line_bytes);
      const int64_t cell = corner + lines[line];
      const char* const terms = values + own * patch_bytes + line * line_bytes;
      add_line(cells + cell * held_bytes, terms, line_bytes);
      slab.sums.Count(cell, length);
    }
  }
}

}  // namespace

void AddPatches(const AddWindowsArgs& args, const Slab& slab) {
  if (args.op == Op::kAdd && args.dtype >= DType::kFloat32) {
    return ComponentBytes(args.dtype) == 4 ? Dispatch<&AddAll<AddLine<float>>>()({}, slab)
                                           : Dispatch<&AddAll<AddLine<double>>>()({}, slab);
  }
  auto line_of = [](auto combiner) -> AnyLine {
    const auto loop = Dispatch<&CombineLine<decltype(combiner)>, 32>();
    return [=](char* held, const char* terms, int64_t size) { loop(combiner, held, terms, size); };
  };
  AddAll(WithCombinerOrLast(args.op, args.dtype, line_of), slab);
}

}  // namespace jaxext::cpu
