#include "csrc/cpu/slice_bins.h"

#include <numeric>
#include <utility>

#include "csrc/core/bin.h"
#include "csrc/cpu/isa.h"

namespace jaxext::cpu {
namespace {

constexpr uint32_t kDropped = 1u << 31;  // It stays set as a bin's offsets are added.

using Four = uint32_t __attribute__((vector_size(16)));

// Adds one axis's share to the first bin of each slice.
template <class Index>
void AddAxis(Slices::Axis axis, const Indices& rule, int64_t count, uint32_t stride, bool is_first,
             uint32_t* __restrict firsts) {
  const auto* __restrict starts = static_cast<const Index*>(axis.starts);
  const Index wrap = rule.wrap_negative ? axis.side : 0, last = axis.side - axis.size;
  const uint32_t mark = rule.out_of_range == OutOfRange::kDrop ? kDropped : 0;
  auto add = [=](auto earlier) {
    for (int64_t i = 0; i < count; ++i) {
      Index start = starts[i];
      if constexpr (std::is_signed_v<Index>) start += start < 0 ? wrap : 0;
      const Index fitted = Max<Index>(0, Min(start, last));
      firsts[i] = (earlier(i) + static_cast<uint32_t>(fitted) * stride) | (fitted != start) * mark;
    }
  };
  is_first ? add([](int64_t) { return 0u; }) : add([=](int64_t i) { return firsts[i]; });
}

// Writes up to three numbers past the end.
void AddOffsets(const uint32_t* firsts, int64_t count, const uint32_t* offsets, int64_t cells,
                uint32_t* bins) {
  for (int64_t i = 0; i < count; ++i, bins += cells) {
    const uint32_t first = firsts[i];
    for (int64_t k = 0; k < cells; k += 4) {
      Four some;
      std::memcpy(&some, offsets + k, sizeof(some));
      some += first;
      std::memcpy(bins + k, &some, sizeof(some));
    }
  }
}

}  // namespace

void JoinAdjacentBins(Slices& slices, Shape& shape) {
  Slices::Axis& last = slices.axes[slices.rank - 1];
  if (last.starts || last.size == 1) return;
  const int64_t joined = std::gcd(last.side, last.size);
  for (int64_t* size : {&last.side, &last.size, &shape.n, &shape.m}) *size /= joined;
  shape.inner *= joined;
}

Indices BinsOfSlices(const Slices& slices, const Indices& rule, Scratch& memory) {
  const int64_t count = slices.count;
  int64_t cells = 1;
  for (int a = 0; a < slices.rank; ++a) cells *= slices.axes[a].size;
  if (slices.rank == 1 && cells == 1) return rule;

  const int64_t numbers = count + (cells > 1 ? (count + 1) * cells + 6 : 0);
  auto* const firsts = reinterpret_cast<uint32_t*>(memory.Reserve(numbers * sizeof(uint32_t)));
  uint32_t* const offsets = firsts + count;
  if (cells > 1) std::memset(offsets, 0, (cells + 3) * sizeof(uint32_t));
  const auto add_axis = WithIndexType(
      rule, [](const auto* typed) { return Dispatch<&AddAxis<std::decay_t<decltype(*typed)>>>(); });
  bool is_first = true;
  for (int64_t a = slices.rank - 1, stride = 1, known = 1; a >= 0; --a) {
    const Slices::Axis& axis = slices.axes[a];
    if (axis.starts) add_axis(axis, rule, count, stride, std::exchange(is_first, false), firsts);
    for (int64_t k = known; k < known * axis.size; ++k) offsets[k] = offsets[k - known] + stride;
    known *= axis.size, stride *= axis.side;
  }
  if (cells == 1) return {firsts, DType::kUint32};
  uint32_t* const bins = offsets + cells + 3;
  AddOffsets(firsts, count, offsets, cells, bins);
  return {bins, DType::kUint32};
}

}  // namespace jaxext::cpu
