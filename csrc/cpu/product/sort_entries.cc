// Sorts the entries by row, and leaves out their padding.
#include "csrc/cpu/base/counting_sort.h"
#include "csrc/cpu/product/factors.h"
#include "csrc/cpu/product/paths.h"

namespace jaxext::cpu {
namespace {

class EntrySort {
 public:
  EntrySort(const SparseMatmulArgs& args, int64_t pieces) : args_(args), pieces_(pieces) {
    const auto& [batch, rows, cols, m, heads, width] = args.shape;
    sort_.Reset(batch, pieces, rows);
    cols_ = memory_.Reserve<uint32_t>(2 * batch * m);
    positions_ = cols_ + batch * m;
  }

  // They hold once all tasks have run.
  SparseMatmulArgs SortedArgs() const {
    SparseMatmulArgs sorted = args_;
    sorted.entries = {{}, {cols_, DType::kUint32, false}};
    sorted.starts = sort_.Starts(0);
    sorted.weight_positions = positions_;
    return sorted;
  }

  void Count(int64_t task) {
    sort_.Count(task, [&](auto visit) { ForTerms(task, visit); });
  }

  void Scan(int64_t batch) { sort_.Scan(batch); }

  void Place(int64_t task) {
    const int64_t first = task / pieces_ * args_.shape.m;
    uint32_t *const cols = cols_ + first, *const positions = positions_ + first;
    const auto* given = args_.weight_positions ? args_.weight_positions + first : nullptr;
    auto put = [=](uint32_t slot, uint32_t entry, uint32_t col) {
      cols[slot] = col;
      positions[slot] = given ? given[entry] : entry;
    };
    sort_.Place(task, [&](auto visit) { ForTerms(task, visit); }, put);
  }

 private:
  // Calls visit(row, entry, column).
  template <class Visit>
  void ForTerms(int64_t task, Visit visit) const {
    const int64_t m = args_.shape.m, n = args_.shape.rows, batch = task / pieces_;
    const int64_t end = EvenCut(m, pieces_, task % pieces_ + 1);
    uint32_t rows[kTermsAtOnce], cols[kTermsAtOnce];
    for (int64_t first = EvenCut(m, pieces_, task % pieces_); first < end; first += kTermsAtOnce) {
      const int count = Min<int64_t>(kTermsAtOnce, end - first);
      ReadEntries(args_, {batch * m + first, count}, rows, cols);
      for (int i = 0; i < count; ++i) {
        if (rows[i] < n) visit(rows[i], first + i, cols[i]);
      }
    }
  }

  const SparseMatmulArgs args_;
  const int64_t pieces_;
  CountingSort sort_;
  Scratch memory_;
  uint32_t *cols_, *positions_;
};

}  // namespace

Job SortAndSumByRow(const SparseMatmulArgs& args, int64_t threads) {
  // Each piece has a counter for each row, so there are no more counters than entries.
  const int64_t batches = args.shape.batch,
                pieces = AtLeastOne(CeilDiv(threads, batches), args.shape.m / args.shape.rows);
  const auto sort = std::make_shared<EntrySort>(args, pieces);
  const SparseMatmulArgs sorted = sort->SortedArgs();
  return Tasks(batches * pieces, [sort](int64_t task) { sort->Count(task); }) +
         Tasks(batches, [sort](int64_t batch) { sort->Scan(batch); }) +
         Tasks(batches * pieces, [sort](int64_t task) { sort->Place(task); }) +
         SumByRow(sorted, threads, sorted.starts);
}

}  // namespace jaxext::cpu
