// Entries that lie row by row. Each run is summed in registers, and each row is written once.
//
// A row's terms are cut into groups of kRun runs. Any task can sum a group, so a long row is shared
// out like any other work, and a last stage sums the groups of such rows.
//
// Every run starts from +0 here. That keeps the bits: only the sign of a run's zero could change,
// and that is lost once it meets the row's first run, which is never -0.
#include <algorithm>

#include "csrc/cpu/order/dense.h"
#include "csrc/cpu/product/paths.h"
#include "csrc/cpu/product/row_writer.h"
#include "csrc/cpu/product/weighted_rows.h"

namespace jaxext::cpu {
namespace {

constexpr int64_t kGroup = kRun * kRun;

// The sums of groups, in order, for the rows that have several.
struct Groups {
  std::vector<int64_t> rows;  // Counted through all batches.
  std::vector<char> sums;
};

class RowTask {
 public:
  RowTask(const SparseMatmulArgs& args, std::atomic<bool>* unfit)
      : args_(args),
        unfit_(unfit),
        bytes_(RowBytes(args.shape, args.dtype)),
        wide_bytes_(WideBytes(args.dtype, bytes_)),
        block_(Max<int>(EntriesAtOnce(wide_bytes_), kRun)),
        products_(args),
        writer_(args) {}

  // Does the groups whose cost, which is their row plus their first entry, is in [begin, end).
  void Sum(int64_t batch, const uint32_t* starts, int64_t begin, int64_t end, Groups& groups) {
    batch_ = batch;
    starts_ = starts;
    const int64_t rows = args_.shape.rows;
    auto rows_below = [&](int64_t cost) {
      auto is_below = [&](const uint32_t& at) { return &at - starts + Start(&at - starts) < cost; };
      return std::partition_point(starts, starts + rows, is_below) - starts;
    };
    int64_t row = rows_below(begin);
    const int64_t end_row = rows_below(end);
    if (row > 0) SumGroups(row - 1, begin, end, groups);
    while (row < end_row && !(unfit_ && *unfit_)) {
      const int64_t most = Min<int64_t>(end_row, row + block_);
      const int64_t limit = Min<int64_t>(int64_t{starts[row]} + block_, args_.shape.m);
      int64_t next = row;
      while (next < most && starts[next + 1] <= limit &&
             static_cast<uint64_t>(int64_t{starts[next + 1]} - starts[next]) < kRun) {
        ++next;
      }
      next > row ? SumShortRows(row, next) : SumGroups(next++, begin, end, groups);
      row = next;
    }
  }

 private:
  // A caller's starts can be anything.
  int64_t Start(int64_t row) const { return Min<int64_t>(starts_[row], args_.shape.m); }

  void SumRuns(const uint32_t* starts, int runs, char* out) {
    const Positions block{batch_ * args_.shape.m + starts[0], int(starts[runs] - starts[0])};
    products_.Sum(batch_, block, starts, runs, 0, bytes_, out);
    if (products_.dropped_any() && ColsCanPad(args_)) *unfit_ = true;
  }

  void SumShortRows(int64_t row, int64_t end) {
    if (char* result = writer_.InPlace(batch_, row))
      return SumRuns(starts_ + row, end - row, result);
    SumRuns(starts_ + row, end - row, sums_.Reserve((end - row) * wide_bytes_));
    writer_.Write(batch_, row, end - row, sums_.data());
  }

  void SumGroups(int64_t row, int64_t begin, int64_t end, Groups& groups) {
    const int64_t start = Start(row), stop = Max(start, Start(row + 1)), terms = stop - start + 1;
    auto entry = [&](int64_t term) { return Min(start + Max<int64_t>(term - 1, 0), stop); };
    for (int64_t first = 0; first < terms && row + entry(first) < end; first += kGroup) {
      if (row + entry(first) < begin) continue;
      const int runs = CeilDiv(Min(terms - first, kGroup), kRun), together = block_ / kRun;
      uint32_t starts[kRun + 1];
      for (int run = 0; run <= runs; ++run) starts[run] = entry(first + run * kRun);
      char* const sums = sums_.Reserve(runs * wide_bytes_);
      for (int run = 0; run < runs; run += together) {
        SumRuns(starts + run, Min(together, runs - run), sums + run * wide_bytes_);
      }
      SumRows(args_.dtype, sums, runs, wide_bytes_);
      if (terms <= kGroup) return writer_.Write(batch_, row, 1, sums);
      groups.rows.push_back(batch_ * args_.shape.rows + row);
      groups.sums.insert(groups.sums.end(), sums, sums + wide_bytes_);
    }
  }

  const SparseMatmulArgs& args_;
  std::atomic<bool>* const unfit_;
  const int64_t bytes_, wide_bytes_;
  const int block_;
  WeightedRows products_;
  RowWriter writer_;
  Scratch sums_;
  int64_t batch_ = 0;
  const uint32_t* starts_ = nullptr;
};

void JoinGroups(const SparseMatmulArgs& args, const std::vector<Groups>& of_tasks) {
  const int64_t wide = WideBytes(args.dtype, RowBytes(args.shape, args.dtype));
  RowWriter writer(args);
  Groups all;
  for (const auto& [rows, sums] : of_tasks) {
    all.rows.insert(all.rows.end(), rows.begin(), rows.end());
    all.sums.insert(all.sums.end(), sums.begin(), sums.end());
  }
  for (size_t first = 0, end = 0; first < all.rows.size(); first = end) {
    const int64_t row = all.rows[first];
    while (end < all.rows.size() && all.rows[end] == row) ++end;
    SumRows(args.dtype, &all.sums[first * wide], end - first, wide);
    writer.Write(row / args.shape.rows, row % args.shape.rows, 1, &all.sums[first * wide]);
  }
}

}  // namespace

Job SumByRow(const SparseMatmulArgs& args, int64_t threads, const uint32_t* starts,
             std::atomic<bool>* unfit) {
  const ProductShape& shape = args.shape;
  const int64_t each = shape.rows + shape.m, all = shape.batch * each;
  const int64_t tasks = EvenTasks(all * Max<int64_t>(RowBytes(shape, args.dtype), 16), threads);
  const auto groups = std::make_shared<std::vector<Groups>>(tasks);
  auto sum = [=](int64_t task) {
    const int64_t begin = EvenCut(all, tasks, task), end = EvenCut(all, tasks, task + 1);
    RowTask rows(args, unfit);
    for (int64_t batch = begin / each; batch * each < end && !(unfit && *unfit); ++batch) {
      rows.Sum(batch, starts + batch * (args.shape.rows + 1), begin - batch * each,
               end - batch * each, (*groups)[task]);
    }
  };
  return Tasks(tasks, sum) + Tasks(shape.m >= kGroup, [=](int64_t) { JoinGroups(args, *groups); });
}

}  // namespace jaxext::cpu
