#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/base/repeats.h"
#include "csrc/cpu/order/dense.h"
#include "csrc/cpu/scatter/scatter.h"
#include "csrc/cpu/totals/totals.h"

namespace jaxext::cpu {
namespace {

// Most updates are alone in their bin, so all are copied, and then the repeats are moved.
template <class Real>
[[gnu::always_inline]] inline void MoveRepeats(const MergeArgs& args, Span<Repeat> repeats) {
  const int64_t width = args.shape.inner * ElementBytes(args.dtype) / sizeof(Real);
  const int64_t values = args.shape.m * width;
  for (int64_t row = 0; row < args.shape.outer; ++row) {
    const Real* __restrict updates = static_cast<const Real*>(args.updates) + row * values;
    Real* __restrict sums = static_cast<Real*>(args.result) + row * values;
    for (int64_t i = 0; i < values; ++i) sums[i] = Real{0} + updates[i];
    for (const auto [position, first] : repeats) {
      for (int64_t k = 0; k < width; ++k) {
        sums[first * width + k] += updates[position * width + k];
        sums[position * width + k] = 0;
      }
    }
  }
}

// Returns false, and does nothing, if a run may fill.
bool MergeByMoving(const MergeArgs& args, const uint32_t* bins) {
  LocalScratch memory;
  const Span<Repeat> repeats = FindRepeats(bins, args.shape.m, memory);
  auto for_firsts = [&](auto visit) {
    for (const Repeat repeat : repeats) visit(repeat.first);
  };
  if (MayFillRun(repeats.size, 1, for_firsts)) return false;
  (ComponentBytes(args.dtype) == 4 ? Dispatch<&MoveRepeats<float>>()
                                   : Dispatch<&MoveRepeats<double>>())(args, repeats);
  return true;
}

}  // namespace

Job JobOf(const MergeArgs& args, int64_t threads) {
  const int64_t batch = args.shape.batch, m = args.shape.m;
  const auto memory = std::make_shared<Scratch>();
  uint32_t *const bins = memory->Reserve<uint32_t>(2 * batch * m), *const firsts = bins + batch * m;
  auto read = [=](int64_t begin, int64_t end) {
    for (; begin < end; begin += kTermsAtOnce)
      ReadBins(args.indices, 1, args.bins, {begin, int(Min<int64_t>(kTermsAtOnce, end - begin))},
               bins + begin);
  };
  auto merge = [=]() -> Job {
    const bool can_move = batch == 1 && args.dtype >= DType::kFloat32;
    if (can_move && Takes("moved_repeats", threads <= 2 && !IsBeyondCache(m * 16)) &&
        MergeByMoving(args, bins))
      return {};
    ScatterArgs by_first = args;
    by_first.indices = {firsts, DType::kUint32, false};
    return JobOf(FirstPositionsArgs{bins, batch, m, firsts}, threads) +
           Then([=] { return JobOf(by_first, threads); });
  };
  return Keeping(memory, Over(batch * m, EvenTasks(batch * m * 8, threads), read) + Then(merge));
}

}  // namespace jaxext::cpu
