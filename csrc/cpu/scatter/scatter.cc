// Scatter as a job. Tiles and ranges share no element, so they run side by side.
#include "csrc/cpu/scatter/scatter.h"

#include "csrc/cpu/scatter/task.h"

namespace jaxext::cpu {
namespace {

void SumRange(const ScatterCall& call, int64_t range, int64_t tile_set) {
  const ScatterSplit& split = call.split;
  Task task(call, range, EvenCut(split.tiles, split.tile_sets, tile_set),
            EvenCut(split.tiles, split.tile_sets, tile_set + 1));
  if (task.range.shares > 1) return;
  const ScatterArgs& args = call.args;
  const bool can_sort = args.updates && args.shape.m <= UINT32_MAX && split.group == 1 &&
                        call.loops.add_by_bin &&
                        (split.column_tiles == 1 || call.last_loops.add_by_bin) &&
                        !(call.partition && call.partition->carries);
  if (can_sort && Takes("by_bin", PaysToSumByBin(args, split.column_bytes))) return SumByBin(task);
  const bool is_sparse =
      IsSparse(task.range.size, args.shape.m / (call.partition ? split.cuts.ranges.size() : 1));
  (args.shape.m <= INT32_MAX && Takes("sparse", is_sparse) ? SumSparse : SumEveryBin)(task);
}

bool HasWork(const ScatterArgs& args) {
  return ExtentsOf(args).result.bytes > 0 && (args.operand != args.result || args.shape.m > 0);
}

bool SetsFromTheEnd(const ScatterArgs& args) {
  return KeepsLast(args.op) && args.shape.n <= kMostRangeBins && args.shape.m > 0 &&
         Takes("from_the_end",
               (args.shape.m - 2 * kTermsAtOnce) / kPolicy.overwritten >= args.shape.n);
}

}  // namespace

bool DoWithoutJob(const ScatterArgs& args, const TermSource& source) {
  if (!HasWork(args)) return true;
  if (&source == &StoredTerms() && HasFewTerms(args))
    return CombineFewTerms(args, 0, Rows(args.shape)), true;
  if (SetsFromTheEnd(args)) return RunHere(SetFromTheEnd(args, 1)), true;
  const ScatterCall call(args, source, 1);
  for (size_t range = 0; range < call.split.cuts.ranges.size(); ++range) SumRange(call, range, 0);
  return true;
}

Job JobOf(const ScatterArgs& args, int64_t threads, const TermSource& source) {
  if (!HasWork(args)) return {};
  if (args.operand != args.result) AdviseHugePages(args.result, ExtentsOf(args).result.bytes);
  if (threads == 1) return Tasks(1, [&source, args](int64_t) { DoWithoutJob(args, source); });
  if (&source == &StoredTerms() && HasFewTerms(args)) {
    return Over(Rows(args.shape), EvenTasks(BytesMoved(args), threads),
                [=](int64_t begin, int64_t end) { CombineFewTerms(args, begin, end); });
  }
  if (SetsFromTheEnd(args)) return SetFromTheEnd(args, threads);
  const auto call = std::make_shared<ScatterCall>(args, source, threads);
  const int64_t pages = call->split.pages, sets = call->split.tile_sets;
  if (pages) call->partition = std::make_unique<Partition>(*call);
  auto sort = [=](int64_t i) { call->partition->Sort(i / pages, i % pages); };
  auto sum = [=](int64_t i) { SumRange(*call, i / sets, i % sets); };
  return Tasks(args.shape.batch * pages, sort) +
         ChunksJob(*call, {int64_t(call->split.cuts.ranges.size()) * sets, sum});
}

}  // namespace jaxext::cpu
