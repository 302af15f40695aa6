// An update that is alone in its bin can go straight to the total. Each other bin is moved aside,
// so that a plain scatter sums its updates from zero, and is then added back. Where bins are
// few, it costs less to sum them all apart. Very many updates are merged first.
#include <utility>

#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/policy/scatter.h"
#include "csrc/cpu/scatter/scatter.h"
#include "csrc/cpu/totals/totals.h"

namespace jaxext::cpu {
namespace {

class BinsAside {
 public:
  explicit BinsAside(const ScatterArgs& args) : args_(args) {
    const Shape& shape = args.shape;
    bins_ = list_.Reserve<int64_t>(shape.batch * shape.m);
    for (int64_t batch = 0; batch < shape.batch; ++batch) List(batch);
  }

  // The terms that may not be the first of their bin.
  int64_t repeats() const { return repeats_; }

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
    const int bits = 64 - __builtin_clzll(Min(shape.n, 64 * shape.m) | 63);
    const int64_t bytes = (int64_t{1} << bits) / 8, row = batch * shape.outer;
    auto* const marks = values_.Reserve<uint64_t>(bytes / 8);
    std::memset(marks, 0, bytes);
    int32_t listed[64];  // The latest bin with each remainder, so that a hot bin is listed once.
    std::memset(listed, -1, sizeof(listed));
    ForEachIndex(shape, args_.indices, row, row + 1, [&](int64_t, int64_t, int64_t bin) {
      if (bin < 0) return;
      const uint64_t mark = (bin ^ bin >> bits) & (8 * bytes - 1), word = marks[mark / 64];
      marks[mark / 64] = word | uint64_t{1} << mark % 64;
      if (__builtin_expect(!(word >> mark % 64 & 1), 1)) return;
      if (std::exchange(listed[bin % std::size(listed)], bin) != bin)
        bins_[count_++] = row * shape.n + bin;
      ++repeats_;
    });
  }

  // Calls visit(the Sum of the dtype, a real in the total, its place aside).
  template <class Visit>
  [[JAXEXT_FLATTEN]] void ForValues(Visit visit) {
    const Shape shape = args_.shape;
    WithReals<Sum>(args_.dtype, [&](auto sum) {
      using Value = typename decltype(sum)::Value;
      WithKnown<1, 2, 4>(shape.inner * (1 + IsComplex(args_.dtype)), [&](auto width) {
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
  int64_t count_ = 0, repeats_ = 0;
};

// Adds the reals [begin, end) of `sums` to those of the total.
template <class Combiner>
void AddReals(const void* sums, int64_t begin, int64_t end, void* total) {
  using Value = typename Combiner::Value;
  const Combiner sum{};
  const Value* __restrict from = static_cast<const Value*>(sums);
  Value* __restrict to = static_cast<Value*>(total);
  for (int64_t i = begin; i < end; ++i) to[i] = sum.Narrow(sum.Widen(to[i]) + sum.Widen(from[i]));
}

auto ChooseAddReals(DType dtype) {
  return WithReals<Sum>(dtype, [](auto sum) { return Dispatch<&AddReals<decltype(sum)>>(); });
}

ScatterArgs FromZeros(ScatterArgs args, Scratch& memory) {
  args.operand = nullptr, args.result = memory.Reserve(ExtentsOf(args).result.bytes);
  return args;
}

bool IsEmpty(const ScatterArgs& args) {
  return ExtentsOf(args).updates.bytes == 0 || args.shape.n == 0;
}

}  // namespace

Job JobOf(const AddSumsArgs& given, int64_t threads) {
  ScatterArgs args = given;
  if (IsEmpty(args)) return {};
  const auto memory = std::make_shared<Scratch>();
  if (Takes("every_bin_apart", PaysToSumEveryBinApart(args))) {
    const int64_t bytes = ExtentsOf(args).result.bytes;
    auto add = [=](int64_t begin, int64_t end) {
      ChooseAddReals(args.dtype)(memory->data(), begin, end, args.result);
    };
    return JobOf(FromZeros(args, *memory), threads) +
           Over(bytes / ComponentBytes(args.dtype), EvenTasks(bytes, threads), add);
  }
  if (args.shape.m > INT32_MAX ||
      Takes("bins_aside", args.shape.batch * args.shape.m < kPolicy.listed_terms)) {
    const auto aside = std::make_shared<BinsAside>(args);
    return Tasks(1, [=](int64_t) { aside->Move(); }) + JobOf(args, threads) +
           Tasks(1, [=](int64_t) { aside->AddBack(); });
  }
  MergeArgs merge{args, args.shape.n};
  merge.shape.n = args.shape.m, merge.operand = nullptr;
  args.updates = merge.result = memory->Reserve(ExtentsOf(args).updates.bytes);
  return Keeping(memory, JobOf(merge, threads) + JobOf(args, threads));
}

bool DoWithoutJob(const AddSumsArgs& given) {
  const ScatterArgs& args = given;
  if (IsEmpty(args)) return true;
  if (Takes("every_bin_apart", PaysToSumEveryBinApart(args))) {
    LocalScratch memory;
    DoWithoutJob(FromZeros(args, memory));
    ChooseAddReals(args.dtype)(
        memory.data(), 0, ExtentsOf(args).result.bytes / ComponentBytes(args.dtype), args.result);
    return true;
  }
  BinsAside aside(args);
  aside.Move();
  const bool can_loop = aside.repeats() < kRun - 1 && !IsHalf(args.dtype);
  const bool loops = can_loop && Takes("few_terms", RowBytes(args) <= 32);
  loops ? CombineFewTerms(args, 0, Rows(args.shape)) : void(DoWithoutJob(args));
  aside.AddBack();
  return true;
}

}  // namespace jaxext::cpu
