#include "csrc/cpu/scatter/few_sums.h"

#include <algorithm>
#include <array>
#include <utility>

#include "csrc/cpu/few_positions.h"
#include "csrc/cpu/product/factors.h"
#include "csrc/cpu/scatter/few_terms.h"
#include "csrc/cpu/scatter/scatter.h"

namespace jaxext::cpu {
namespace {

// The sum of each bin's full runs. They are too few to fill a run themselves.
template <class Real>
class FullRuns {
 public:
  FullRuns(int64_t m, int64_t width)
      : width_(width),
        sums_(reinterpret_cast<Real*>(memory_.Reserve(m / (kRun - 1) * width * sizeof(Real)))) {}

  [[gnu::noinline]] void Close(uint32_t bin, Real* run) {
    int i = 0;
    while (i < count_ && bins_[i] != bin) ++i;
    Real* const sum = sums_ + i * width_;
    for (int64_t k = 0; k < width_; ++k) {
      sum[k] = i < count_ ? sum[k] + run[k] : run[k];
      run[k] = Sum<Real>::Identity();
    }
    if (i == count_) bins_[count_++] = bin;
  }

  void JoinTo(Real* open) {
    for (; count_ > 0; --count_) {
      Real* const run = open + bins_[count_ - 1] * width_;
      for (int64_t k = 0; k < width_; ++k) run[k] = sums_[(count_ - 1) * width_ + k] + run[k];
    }
  }

 private:
  LocalScratch memory_;
  const int64_t width_;
  Real* const sums_;
  uint32_t bins_[kRun];
  int count_ = 0;
};

template <class Real, class Width>
[[gnu::flatten]] void SumRows(const ScatterArgs& args, int64_t first_row, int64_t end_row,
                              Width width) {
  const int64_t n = args.shape.n, m = args.shape.m;
  FullRuns<Real> full(m, width);
  for (int64_t row = first_row; row < end_row; ++row) {
    Real* const open = static_cast<Real*>(args.result) + row * n * width;
    const Real* const updates = static_cast<const Real*>(args.updates) + row * m * width;
    auto for_terms = [&](auto add) {
      ForEachIndex(args.shape, args.indices, row, row + 1, [&](int64_t, int64_t j, int64_t bin) {
        if (bin >= 0) add(bin, updates + j * width);
      });
    };
    if constexpr (!std::is_integral_v<Width>) {
      if (n == 1) {  // In memory, each addition would wait for the store of the one before.
        std::array<Real, Width::value> run;
        for (int k = 0; k < width; ++k) run[k] = open[k];
        uint8_t count = kTick;
        for_terms([&](int64_t, const Real* term) {
          for (int k = 0; k < width; ++k) run[k] += term[k];
          if (__builtin_expect((count += kTick) != 0, 1)) return;
          for (int k = 0; k < width; ++k) open[k] = std::exchange(run[k], Sum<Real>::Identity());
          full.Close(0, open);
        });
        for (int k = 0; k < width; ++k) open[k] = run[k];
        full.JoinTo(open);
        continue;
      }
    }
    uint8_t counts[kMostCountedBins];
    std::memset(counts, kTick, n);
    for_terms([&](int64_t bin, const Real* __restrict term) {
      Real* const run = open + bin * width;
      for (int64_t k = 0; k < width; ++k) run[k] += term[k];
      if (__builtin_expect((counts[bin] += kTick) == 0, 0)) full.Close(bin, run);
    });
    full.JoinTo(open);
  }
}

// Calls visit(position, its row in `x`) for those that are not dropped.
template <class Visit>
void ForRowsOf(uint16_t* x, const Shape shape, const uint32_t* bins, Visit visit) {
  auto with_width = [=](auto width) {
    for (int64_t j = 0; j < shape.m; ++j) {
      if (bins[j] < shape.n) visit(j, x + int64_t{bins[j]} * width, width);
    }
  };
  shape.inner == 1 ? with_width(std::integral_constant<int, 1>{}) : with_width(shape.inner);
}

}  // namespace

void SumCountingTerms(const ScatterArgs& args, int64_t first_row, int64_t end_row) {
  auto sum = [&](auto zero) {
    WithWidthOfSum(args.shape.inner * (1 + IsComplex(args.dtype)),
                   [&](auto width) { SumRows<decltype(zero)>(args, first_row, end_row, width); });
  };
  PartBytes(args.dtype) == 4 ? sum(0.0f) : sum(0.0);
}

// A bin is summed as floats in its slot, which is the last position that names it.
void SumFewHalves(const ScatterArgs& args, int64_t first_row, int64_t end_row) {
  const Shape& shape = args.shape;
  const int64_t m = shape.m, values = m * shape.inner, bytes = values * sizeof(uint16_t);
  LocalScratch memory;
  auto* const bins = reinterpret_cast<uint32_t*>(memory.Reserve(2 * m * 4 + 5 * bytes));
  uint32_t* const slots = bins + m;
  char* const sums = reinterpret_cast<char*>(slots + m);
  char* const terms = sums + 2 * bytes;
  char* const halves = terms + 2 * bytes;
  auto* const picked = reinterpret_cast<uint16_t*>(halves);
  const ScatterArgs by_slot{Op::kAdd, DType::kFloat32,         {1, 1, m, m, shape.inner},
                            sums,     {slots, DType::kUint32}, terms,
                            sums};
  for (int64_t row = first_row, batch_end = 0; row < end_row; ++row) {
    uint16_t* const x = static_cast<uint16_t*>(args.result) + row * shape.n * shape.inner;
    const bool is_new_batch = row >= batch_end;
    if (is_new_batch) {
      const int64_t batch = row / shape.outer;
      batch_end = (batch + 1) * shape.outer;
      if (!ReadBins(args.indices, 1, shape.n, {batch * m, static_cast<int>(m)}, bins)) {
        std::fill_n(slots, m, m);
        std::memset(halves, 0, bytes);
      }
    }
    ForRowsOf(x, shape, bins, [=](int64_t j, const uint16_t* bin, auto width) {
      for (int64_t k = 0; k < width; ++k) picked[j * width + k] = bin[k];
    });
    if (is_new_batch) {  // The bins are free until they get their sums, so they find the slots.
      ForRowsOf(x, shape, bins, [](int64_t j, uint16_t* bin, auto) { *bin = j; });
      ForRowsOf(x, shape, bins, [=](int64_t j, const uint16_t* bin, auto) { slots[j] = *bin; });
    }
    Widen(args.dtype, sums, halves, bytes);
    Widen(args.dtype, terms, static_cast<const char*>(args.updates) + row * bytes, bytes);
    m <= kMostCountedBins ? CombineFewTerms(by_slot, 0, 1) : ScatterHere(StoredTerms(), by_slot);
    Narrow(args.dtype, halves, sums, bytes);
    ForRowsOf(x, shape, bins, [=](int64_t j, uint16_t* bin, auto width) {
      for (int64_t k = 0; k < width; ++k) bin[k] = picked[j * width + k];
    });
  }
}

}  // namespace jaxext::cpu
