// Sorts the entries by row, and leaves out their padding.
#include "csrc/cpu/base/counting_sort.h"
#include "csrc/cpu/product/factors.h"
#include "csrc/cpu/product/paths.h"

namespace jaxext::cpu {

Job SortAndSumByRow(const SparseMatmulArgs& args, int64_t threads) {
  const int64_t batches = args.shape.batch, m = args.shape.m, n = args.shape.rows;
  // Each piece has a counter for each row, so there are no more counters than entries.
  const int64_t pieces = AtLeastOne(CeilDiv(threads, batches), m / n), tasks = batches * pieces;
  const auto sort = std::make_shared<CountingSort>();
  const auto memory = std::make_shared<Scratch>();
  sort->Reset(batches, pieces, n);
  uint32_t* const sorted_cols = memory->Reserve<uint32_t>(2 * batches * m);
  auto entries_of = [=](int64_t task) {
    return [=](auto visit) {
      const int64_t end = EvenCut(m, pieces, task % pieces + 1);
      uint32_t rows[kTermsAtOnce], cols[kTermsAtOnce];
      for (int64_t first = EvenCut(m, pieces, task % pieces); first < end; first += kTermsAtOnce) {
        const int count = Min<int64_t>(kTermsAtOnce, end - first);
        ReadEntries(args, {task / pieces * m + first, count}, rows, cols);
        for (int i = 0; i < count; ++i) {
          if (rows[i] < n) visit(rows[i], first + i, cols[i]);
        }
      }
    };
  };
  auto place = [=](int64_t task) {
    const int64_t first = task / pieces * m;
    uint32_t *const cols = sorted_cols + first, *const positions = cols + batches * m;
    const auto* given = args.weight_positions ? args.weight_positions + first : nullptr;
    sort->Place(task, entries_of(task), [=](uint32_t slot, uint32_t entry, uint32_t col) {
      cols[slot] = col, positions[slot] = given ? given[entry] : entry;
    });
  };
  SparseMatmulArgs sorted = args;
  sorted.entries = {{}, {sorted_cols, DType::kUint32, false}};
  sorted.starts = sort->Starts(0), sorted.weight_positions = sorted_cols + batches * m;
  return Tasks(tasks, [=](int64_t task) { sort->Count(task, entries_of(task)); }) +
         Tasks(batches, [=](int64_t batch) { sort->Scan(batch); }) + Tasks(tasks, place) +
         Keeping(memory, SumByRow(sorted, threads, sorted.starts));
}

}  // namespace jaxext::cpu
