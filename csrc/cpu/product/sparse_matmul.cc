// `sparse_matmul` as a job.
#include "csrc/cpu/product/paths.h"

namespace jaxext::cpu {
namespace {

Job CompressedProductJob(SparseMatmulArgs args, int64_t threads) {
  ProductShape& shape = args.shape;
  if (shape.cols == 0) shape.m = 0;
  auto sum = [&] {
    return args.outer == 1 ? SumByRow(args, threads, args.starts) : SumByRowInGroups(args, threads);
  };
  if (!args.codes.bytes || shape.m == 0) return sum();
  const auto table = std::make_shared<Scratch>();
  Job weigh =
      WeighCodes(args, threads,
                 table->Reserve(shape.batch * args.codes.count * shape.heads * WeightBytes(args)));
  args.weights = table->data();
  return Keeping(table, std::move(weigh) + sum());
}

struct FoundStarts {
  std::atomic<bool> unfit{false};
  Scratch memory;
};

}  // namespace

Job JobOf(const SparseMatmulArgs& args, int64_t threads) {
  const ProductShape& shape = args.shape;
  const int64_t result_bytes = ResultExtent(args).bytes;
  if (result_bytes == 0) return {};
  if ((shape.m == 0 || shape.cols == 0) && !args.addend.y)
    return ZerosJob(args.result, result_bytes, threads);
  AdviseHugePages(args.result, result_bytes);
  if (args.starts) return CompressedProductJob(args, threads);
  // With mostly empty rows, a scatter into zeros costs less than visiting each.
  const bool visits_rows =
      shape.rows / (RowBytes(shape, args.dtype) < kCacheLine ? 1 : 4) <= shape.m;
  // A sort has a counter for each row and thread, so many threads do better to partition.
  const bool sorts = visits_rows && RowBytes(shape, args.dtype) >= kPolicy.sorted_row &&
                     threads <= kPolicy.scans * shape.batch;
  auto unsorted = [=] {
    return (Takes("sorted_entries", sorts) ? SortAndSumByRow : ScatterProducts)(args, threads);
  };
  if (!Takes("found_starts", visits_rows)) return unsorted();

  // Only the work itself shows whether all rows ascend and no column is padding.
  const auto found = std::make_shared<FoundStarts>();
  uint32_t* const starts = found->memory.Reserve<uint32_t>(shape.batch * (shape.rows + 1));
  Job find = FindStarts(args, threads, starts, &found->unfit);
  if (found->unfit) return unsorted();
  auto if_unfit = [=] { return found->unfit ? unsorted() : Job{}; };
  return std::move(find) + Then([=] {
           return found->unfit ? unsorted()
                               : SumByRow(args, threads, starts, &found->unfit) + Then(if_unfit);
         });
}

}  // namespace jaxext::cpu
