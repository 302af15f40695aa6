// `sparse_matmul` as a job.
#include "csrc/core/product.h"
#include "csrc/cpu/memory.h"
#include "csrc/cpu/product/paths.h"

namespace jaxext::cpu {

namespace {

Job CompressedProductJob(SparseMatmulArgs args, int64_t threads) {
  ProductShape& shape = args.shape;
  if (shape.cols == 0) shape.m = 0;
  Job job;
  const auto table = std::make_shared<Scratch>();
  if (args.codes.bytes && shape.m > 0) {
    char* weights =
        table->Reserve(shape.batch * args.codes.count * shape.heads * WeightBytes(args));
    job.push_back(WeighCodes(args, threads, weights));
    args.weights = weights;
  }
  const Job sums = args.outer == 1 ? SumByRow(args, threads) : SumByRowInGroups(args, threads);
  job.insert(job.end(), sums.begin(), sums.end());
  return args.codes.bytes ? Keeping(table, std::move(job)) : job;
}

}  // namespace

Job SparseMatmulJob(const SparseMatmulArgs& args, int64_t threads) {
  const ProductShape& shape = args.shape;
  const int64_t result_bytes = ResultExtent(args).bytes;
  if (result_bytes == 0) return {};
  if ((shape.m == 0 || shape.cols == 0) && !args.addend.y)
    return ZerosJob(args.result, result_bytes);
  AdviseHugePages(args.result, result_bytes);
  if (args.starts) return CompressedProductJob(args, threads);
  Job unsorted = ChooseUnsortedPath(args) == UnsortedPath::kSorting
                     ? SortAndSumByRow(args, threads)
                     : ScatterProducts(args, threads);
  if (!PaysToFindStarts(args, threads)) return unsorted;

  // Only the work itself shows whether all rows ascend and no column is padding.
  const auto unfit = std::make_shared<std::atomic<bool>>(false);
  const auto memory = std::make_shared<Scratch>();
  auto* starts = reinterpret_cast<uint32_t*>(memory->Reserve(shape.batch * (shape.rows + 1) * 4));
  Job job = SumByRow(args, threads, starts, unfit);
  job.insert(job.begin(), FindStarts(args, threads, starts, unfit));
  for (Stage& stage : unsorted) {
    job.push_back({stage.tasks, [memory, unfit, work = std::move(stage.work)](int64_t task) {
                     if (*unfit) work(task);
                   }});
  }
  return job;
}

}  // namespace jaxext::cpu
