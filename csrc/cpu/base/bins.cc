#include "csrc/cpu/base/bins.h"

#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/base/job.h"

namespace jaxext::cpu {
namespace {

// BinOf without branches, for drop and clip.
template <class Index, class Wide, class Bin>
int ToBins(const Index* __restrict indices, int count, int64_t n, const Indices& rule, Range range,
           Bin* __restrict bins) {
  using Unsigned = std::make_unsigned_t<Wide>;
  const Wide margin = rule.out_of_range == OutOfRange::kDrop;
  const Wide wrap = rule.wrap_negative ? n : 0, last = n - 1 + margin;
  const Unsigned first = range.first, size = range.size;
  int inside = 0;
  for (int i = 0; i < count; ++i) {
    Wide bin = indices[i];
    if constexpr (std::is_signed_v<Index>) {
      bin = Max<Wide>(-margin, Min<Wide>(bin + (bin < 0 ? wrap : 0), last));
    } else {
      bin = Min<Unsigned>(indices[i], last);
    }
    bins[i] = Min<Unsigned>(static_cast<Unsigned>(bin) - first, size);
    inside += bins[i] < static_cast<Bin>(size);
  }
  return inside;
}

// Copies the indices side by side. With a `period`, it brings them into [-period, period).
template <class Index>
void CopyIndices(const Index* indices, int64_t stride, Positions positions, int64_t period,
                 Index* __restrict copies) {
  const int count = positions.count;
  indices += positions.first * stride;
  if (positions.picked) {
    for (int i = 0; i < count; ++i) copies[i] = indices[positions.picked[i] * stride];
  } else if (stride == 2) {
    for (int i = 0; i < count; ++i) copies[i] = indices[2 * i];
  } else {
    for (int i = 0; i < count; ++i) copies[i] = indices[i * stride];
  }
  if (period == 0 ||
      (sizeof(Index) == 4 && period > (std::is_signed_v<Index> ? INT32_MAX : UINT32_MAX)))
    return;
  const Index n = period;
  int small = 0;
  for (int i = 0; i < count; ++i)
    small += static_cast<int32_t>(copies[i]) == static_cast<int64_t>(copies[i]);
  if (std::is_signed_v<Index> && small == count && period <= INT32_MAX)
    return WrapAll(copies, count, period);
  for (int i = 0; i < count; ++i) copies[i] %= n;
}

}  // namespace

template <class Bin>
int ReadBins(const Indices& indices, int64_t stride, int64_t n, Positions positions, Range range,
             Bin* bins) {
  Tally(positions.count);
  return WithIndexType(indices, [&](const auto* typed) {
    using Index = std::decay_t<decltype(*typed)>;
    auto to_bins = Dispatch<&ToBins<Index, int64_t, Bin>>();
    if constexpr (sizeof(Index) == 4) {
      if (n <= INT32_MAX) to_bins = Dispatch<&ToBins<Index, int32_t, Bin>>();
    }
    const bool wraps = indices.out_of_range == OutOfRange::kModulo;
    if (stride == 1 && !positions.picked && !wraps)
      return to_bins(typed + positions.first, positions.count, n, indices, range, bins);
    int inside = 0;
    for (int i = 0; i < positions.count; i += kTermsAtOnce) {
      Index copies[kTermsAtOnce];
      Positions some{positions.first + i, Min(kTermsAtOnce, positions.count - i)};
      if (positions.picked) some = {positions.first, some.count, positions.picked + i};
      Dispatch<&CopyIndices<Index>>()(typed, stride, some, wraps * n, copies);
      inside += to_bins(copies, some.count, n, wraps ? Indices{} : indices, range, bins + i);
    }
    return inside;
  });
}

template int ReadBins(const Indices&, int64_t, int64_t, Positions, Range, uint32_t*);
template int ReadBins(const Indices&, int64_t, int64_t, Positions, Range, uint64_t*);

int64_t BinAt(const Indices& indices, const void* index, int64_t n) {
  const int64_t bin = WithIndexType(
      indices, [&](auto typed) { return BinOf(*static_cast<decltype(typed)>(index), n, indices); });
  return bin < n ? bin : -1;
}

}  // namespace jaxext::cpu
