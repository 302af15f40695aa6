// An update that is alone in its bin can go straight to the total. Each other bin is moved aside,
// so that a plain scatter sums its updates from zero, and is then added back. Where bins are
// few, it costs less to sum them all apart.
#include "csrc/cpu/add_sums.h"

#include "csrc/cpu/few_positions.h"
#include "csrc/cpu/isa.h"
#include "csrc/cpu/scatter/few_terms.h"
#include "csrc/cpu/scatter/scatter.h"

namespace jaxext::cpu {
namespace {

class BinsAside {
 public:
  explicit BinsAside(const ScatterArgs& args) : args_(args) {
    const Shape& shape = args.shape;
    bins_ = reinterpret_cast<int64_t*>(list_.Reserve(shape.batch * shape.m * sizeof(int64_t)));
    for (int64_t batch = 0; batch < shape.batch; ++batch) List(batch);
  }

  bool may_fill_run() const { return may_fill_run_; }

  void Move() {
    values_.Reserve(args_.shape.outer * count_ * args_.shape.inner * ElementBytes(args_.dtype));
    ForValues([](auto, auto& value, auto& aside) { aside = value, value = 0; });
  }

  void AddBack() {
    ForValues([](auto sum, auto& value, auto& aside) {
      value = sum.Narrow(sum.Widen(aside) + sum.Widen(value));
    });
  }

 private:
  // Each term sets a bit for its bin. Bins may share bits, so some are listed needlessly, or twice.
  // That does no harm: the second time, a bin is +0.
  [[JAXEXT_FLATTEN]] void List(int64_t batch) {
    const Shape shape = args_.shape;
    const int bits = 64 - __builtin_clzll(Min(shape.n, kBitsForEachTerm * shape.m) | 63);
    const int64_t bytes = (int64_t{1} << bits) / 8, row = batch * shape.outer;
    auto* const marks = reinterpret_cast<uint64_t*>(values_.Reserve(bytes));
    std::memset(marks, 0, bytes);
    uint8_t repeats[256] = {};  // Shared between bins too.
    int32_t listed[256];        // The latest for each of those, so a hot bin is listed once.
    ForEachIndex(shape, args_.indices, row, row + 1, [&](int64_t, int64_t, int64_t bin) {
      if (bin < 0) return;
      const uint64_t mark = (bin ^ bin >> bits) & (8 * bytes - 1), word = marks[mark / 64];
      marks[mark / 64] = word | uint64_t{1} << mark % 64;
      if (__builtin_expect(!(word >> mark % 64 & 1), 1)) return;
      const uint8_t own = bin;
      if (!repeats[own] || listed[own] != bin) bins_[count_++] = row * shape.n + bin;
      listed[own] = bin;
      may_fill_run_ |= ++repeats[own] == kRun - 1;
    });
  }

  // Calls visit(the Sum of the dtype, a real in the total, its place aside).
  template <class Visit>
  [[JAXEXT_FLATTEN]] void ForValues(Visit visit) {
    const Shape shape = args_.shape;
    WithReals<Sum>(args_.dtype, [&](auto sum) {
      using Value = typename decltype(sum)::Value;
      WithWidthOfSum(shape.inner * (1 + IsComplex(args_.dtype)), [&](auto width) {
        auto* __restrict aside = reinterpret_cast<Value*>(values_.data());
        for (int64_t outer = 0; outer < shape.outer; ++outer) {
          for (int64_t i = 0; i < count_; ++i, aside += width) {
            Value* row = static_cast<Value*>(args_.result) + (outer * shape.n + bins_[i]) * width;
            for (int64_t k = 0; k < width; ++k) visit(sum, row[k], aside[k]);
          }
        }
      });
    });
  }

  const ScatterArgs args_;
  LocalScratch list_, values_;
  int64_t* bins_;  // Counted through all rows of outer, in the first row of their batch.
  int64_t count_ = 0;
  bool may_fill_run_ = false;
};

template <class Combiner>
void AddWhole(const void* sums, int64_t bytes, void* total) {
  using Value = typename Combiner::Value;
  const Combiner sum{};
  const Value* __restrict from = static_cast<const Value*>(sums);
  Value* __restrict to = static_cast<Value*>(total);
  for (uint64_t i = 0; i < bytes / sizeof(Value); ++i)
    to[i] = sum.Narrow(sum.Widen(to[i]) + sum.Widen(from[i]));
}

void SumEveryBinApart(const ScatterArgs& args) {
  const int64_t bytes = ExtentsOf(args).result.bytes;
  LocalScratch memory;
  ScatterArgs from_zeros = args;
  from_zeros.operand = nullptr;
  from_zeros.result = memory.Reserve(bytes);
  ScatterHere(StoredTerms(), from_zeros);
  WithReals<Sum>(args.dtype, [&](auto sum) {
    Dispatch<&AddWhole<decltype(sum)>>()(from_zeros.result, bytes, args.result);
  });
}

bool IsEmpty(const ScatterArgs& args) {
  return ExtentsOf(args).updates.bytes == 0 || args.shape.n == 0;
}

}  // namespace

Job AddSumsJob(const AddSumsArgs& args, int64_t threads) {
  if (IsEmpty(args)) return {};
  const auto aside = std::make_shared<BinsAside>(args);
  Job job = ScatterJob(args, threads);
  job.insert(job.begin(), {1, [aside](int64_t) { aside->Move(); }});
  job.push_back({1, [aside](int64_t) { aside->AddBack(); }});
  return job;
}

bool DoWithoutJob(const AddSumsArgs& args) {
  if (IsEmpty(args)) return true;
  if (AddsEveryBin(args.shape, ElementBytes(args.dtype))) {
    SumEveryBinApart(args);
    return true;
  }
  BinsAside aside(args);
  aside.Move();
  if (!aside.may_fill_run() && PrefersPlainLoop(args)) {
    CombineFewTerms(args, 0, Rows(args.shape));
  } else {
    ScatterHere(StoredTerms(), args);
  }
  aside.AddBack();
  return true;
}

}  // namespace jaxext::cpu
