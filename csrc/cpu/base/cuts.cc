#include "csrc/cpu/base/cuts.h"

#include <algorithm>

#include "csrc/cpu/base/counting_sort.h"

namespace jaxext::cpu {
namespace {

// Sampling is serial, so it has a limit: this many take about 20 microseconds.
constexpr int64_t kSamplesForEachRange = 128, kMostSamples = 2048;
// Cuts lie between units, of which there are at most 2^18, so that the table stays in the cache.
constexpr int kDigitBits = 9, kUnitBits = 2 * kDigitBits;
constexpr int64_t kMostRanges = 1 << 13;  // With those that `most` adds, they fit the table's type.

std::vector<uint32_t> Sorted(std::vector<uint32_t> units) {
  std::vector<uint32_t> sorted(units.size());
  CountingSort sort;
  for (int shift = 0; shift < kUnitBits && !units.empty(); shift += kDigitBits) {
    auto for_units = [&](auto visit) {
      for (uint32_t unit : units) visit(unit >> shift & ((1 << kDigitBits) - 1), unit);
    };
    sort.Reset(1, 1, 1 << kDigitBits);
    sort.Count(0, for_units), sort.Scan(0);
    sort.Place(0, for_units, [&](uint32_t slot, uint32_t unit) { sorted[slot] = unit; });
    units.swap(sorted);
  }
  return units;
}

// Whether `count` equal ranges have equal shares of the sample, give or take four times its noise.
bool LooksEven(int64_t units, int64_t count, const std::vector<uint32_t>& sample) {
  const int64_t size = sample.size(), share = CeilDiv(size, count);
  auto begin = sample.begin();
  for (int64_t i = 1; i <= count; ++i) {
    const auto end = std::lower_bound(begin, sample.end(), EvenCut(units, count, i));
    const int64_t excess = end - begin - share;
    if (excess > 0 && excess * excess > Min(2 * size, 16 * share)) return false;
    begin = end;
  }
  return true;
}

}  // namespace

std::vector<uint32_t> SamplePositions(int64_t positions, int64_t count) {
  positions = Min<int64_t>(positions, UINT32_MAX);
  std::vector<uint32_t> picked(Min(Min(count * kSamplesForEachRange, kMostSamples), positions));
  // The jitter keeps the sample out of step with periodic indices.
  for (uint64_t i = 0, step = positions / Max<size_t>(picked.size(), 1); i < picked.size(); ++i)
    picked[i] = i * step + (static_cast<uint32_t>(i * 2654435761) * step >> 32);
  return picked;
}

Cuts::Cuts(int64_t n, int64_t count, int64_t least, int64_t most,
           const std::vector<uint64_t>& sample) {
  while (n >> shift_ >= 1 << kUnitBits || int64_t{2} << shift_ <= least) ++shift_;
  count = Min(count, kMostRanges), most = Max(most, n / kMostRanges);
  std::vector<uint32_t> units;
  for (uint64_t place : sample) {
    if (place < static_cast<uint64_t>(n)) units.push_back(place >> shift_);
  }
  units = Sorted(std::move(units));
  int64_t done = 0;
  auto cut_at = [&](int64_t unit, int64_t shares = 1) {
    const int64_t first = done, size = unit - first;
    const int64_t pieces = size > 0 ? CeilDiv(size, Max<int64_t>(most >> shift_, 1)) : 0;
    for (int64_t i = 1; i <= pieces; ++i) {
      const int64_t begin = done << shift_;
      done = first + EvenCut(size, pieces, i);
      ranges.push_back({begin, Min(done << shift_, n) - begin, shares});
    }
  };
  if (LooksEven(CeilDiv(n, int64_t{1} << shift_), count, units)) {
    while (Min(n / count, most) >> shift_ >= 64) ++shift_;  // A shorter table is read faster.
    for (int64_t i = 1; i < count; ++i) cut_at(EvenCut(n, count, i) >> shift_);
    units.clear();
  }
  for (int64_t i = 0, end = 0, size = units.size(), cuts = 0; i < size; i = end) {
    while (end < size && units[end] == units[i]) ++end;
    const int64_t passed = (i + end) * count / (2 * size),
                  shares = ((end - i) * count + size / 2) / size;
    if (passed > cuts || shares > 1) cut_at(units[i]);
    if (shares > 1) cut_at(units[i] + 1, shares);
    cuts = shares > 1 ? end * count / size : passed;
  }
  cut_at(CeilDiv(n, int64_t{1} << shift_));
}

void Cuts::Tabulate() {
  for (size_t i = 0; i < ranges.size(); ++i)
    table_.resize(CeilDiv(ranges[i].first + ranges[i].size, int64_t{1} << shift_), i);
}

}  // namespace jaxext::cpu
