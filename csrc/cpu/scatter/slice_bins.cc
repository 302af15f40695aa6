#include "csrc/cpu/scatter/slice_bins.h"

#include <numeric>
#include <utility>

#include "csrc/cpu/base/bins.h"
#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/base/simd.h"

namespace jaxext::cpu {
namespace {

constexpr uint32_t kDropped = 1u << 31;  // It stays set as a bin's offsets are added.

// Adds one axis's share to the first bin of each slice.
template <class Index>
void AddAxis(Slices::Axis axis, const Indices& rule, int64_t begin, int64_t end, uint32_t stride,
             bool is_first, uint32_t* __restrict firsts) {
  const auto* __restrict starts = static_cast<const Index*>(axis.starts);
  const Index wrap = rule.wrap_negative ? axis.side : 0, last = axis.side - axis.size;
  const uint32_t mark = rule.out_of_range == OutOfRange::kDrop ? kDropped : 0;
  auto add = [=](auto earlier) {
    for (int64_t i = begin; i < end; ++i) {
      Index start = starts[i];
      if constexpr (std::is_signed_v<Index>) start += start < 0 ? wrap : 0;
      const Index fitted = Max<Index>(0, Min(start, last));
      firsts[i] = (earlier(i) + static_cast<uint32_t>(fitted) * stride) | (fitted != start) * mark;
    }
  };
  is_first ? add([](int64_t) { return 0u; }) : add([=](int64_t i) { return firsts[i]; });
}

}  // namespace

SliceBins::SliceBins(const Slices& slices, ScatterArgs& args)
    : slices_(slices), rule_(args.indices) {
  // If all slices start at 0 on the last axis, adjacent bins there can often be one longer row.
  if (Slices::Axis& last = slices_.axes[slices.rank - 1]; !last.starts && last.size > 1) {
    const int64_t joined = std::gcd(last.side, last.size);
    for (int64_t* size : {&last.side, &last.size, &args.shape.n, &args.shape.m}) *size /= joined;
    args.shape.inner *= joined;
  }
  for (int a = 0; a < slices.rank; ++a) cells_ *= slices_.axes[a].size;
  if (slices.rank == 1 && cells_ == 1) return;
  firsts_ =
      memory_.Reserve<uint32_t>(slices.count + cells_ + 3 + (cells_ > 1) * slices.count * cells_);
  offsets_ = firsts_ + slices.count, bins_ = cells_ > 1 ? offsets_ + cells_ + 3 : firsts_;
  args.indices = {bins_, DType::kUint32};
  offsets_[0] = offsets_[cells_] = offsets_[cells_ + 1] = offsets_[cells_ + 2] = 0;
  for (int64_t a = slices.rank - 1, stride = 1, known = 1; a >= 0;
       stride *= slices_.axes[a--].side) {
    const int64_t step = std::exchange(known, known * slices_.axes[a].size);
    for (int64_t k = step; k < known; ++k) offsets_[k] = offsets_[k - step] + stride;
  }
}

void SliceBins::Find(int64_t begin, int64_t end) const {
  if (!firsts_) return;
  const auto add_axis = WithIndexType(rule_, [](const auto* typed) {
    return Dispatch<&AddAxis<std::decay_t<decltype(*typed)>>>();
  });
  bool is_first = true;
  for (int64_t a = slices_.rank - 1, stride = 1; a >= 0; stride *= slices_.axes[a--].side) {
    if (slices_.axes[a].starts)
      add_axis(slices_.axes[a], rule_, begin, end, stride, std::exchange(is_first, false), firsts_);
  }
  using Four = Simd<uint32_t, 4>;
  const int64_t cells = cells_;
  for (int64_t i = begin; cells > 1 && i < end; ++i) {
    uint32_t *const bins = bins_ + i * cells, first = firsts_[i];
    // A whole vector may reach into the next slices, which are written after it.
    for (int64_t k = 0; k < cells && i + 2 < end; k += 4)
      Four::Store(bins + k, Four::Load(offsets_ + k) + first);
    for (int64_t k = 0; k < cells && i + 2 >= end; ++k) bins[k] = offsets_[k] + first;
  }
}

}  // namespace jaxext::cpu
