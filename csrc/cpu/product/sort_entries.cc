// Sorts the entries by row, and leaves out their padding.
#include "csrc/cpu/counting_sort.h"
#include "csrc/cpu/product/factors.h"
#include "csrc/cpu/product/paths.h"

namespace jaxext::cpu {
namespace {

class EntrySort {
 public:
  EntrySort(const SparseMatmulArgs& args, int64_t tiles) : args_(args), tiles_(tiles) {
    const auto& [batch, rows, cols, m, heads, width] = args.shape;
    sort_.Reset(batch, tiles, rows);
    cols_ = reinterpret_cast<uint32_t*>(memory_.Reserve(2 * batch * m * sizeof(uint32_t)));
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
    const int64_t first = task / tiles_ * args_.shape.m;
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
    const int64_t m = args_.shape.m, n = args_.shape.rows, batch = task / tiles_;
    const int64_t end = TileStart(m, tiles_, task % tiles_ + 1);
    uint32_t rows[kTermsAtOnce], cols[kTermsAtOnce];
    for (int64_t first = TileStart(m, tiles_, task % tiles_); first < end; first += kTermsAtOnce) {
      const int count = Min<int64_t>(kTermsAtOnce, end - first);
      ReadEntries(args_, {batch * m + first, count}, rows, cols);
      for (int i = 0; i < count; ++i) {
        if (rows[i] < n) visit(rows[i], first + i, cols[i]);
      }
    }
  }

  const SparseMatmulArgs args_;
  const int64_t tiles_;
  CountingSort<uint32_t> sort_;
  Scratch memory_;
  uint32_t *cols_, *positions_;
};

}  // namespace

Job SortAndSumByRow(const SparseMatmulArgs& args, int64_t threads) {
  const int64_t tiles = EntrySortTiles(args.shape, threads), batches = args.shape.batch;
  const auto sort = std::make_shared<EntrySort>(args, tiles);
  const SparseMatmulArgs sorted = sort->SortedArgs();
  Job job = SumByRow(sorted, threads, sorted.starts, std::make_shared<std::atomic<bool>>(false));
  job.insert(job.begin(), {{batches * tiles, [sort](int64_t task) { sort->Count(task); }},
                           {batches, [sort](int64_t batch) { sort->Scan(batch); }},
                           {batches * tiles, [sort](int64_t task) { sort->Place(task); }}});
  return job;
}

}  // namespace jaxext::cpu
