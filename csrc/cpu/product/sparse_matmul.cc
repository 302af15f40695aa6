// `sparse_matmul` as a job.
#include "csrc/core/product.h"
#include "csrc/cpu/memory.h"
#include "csrc/cpu/product/paths.h"

namespace jaxext::cpu {

Job SparseMatmulJob(const SparseMatmulArgs& args, int64_t threads) {
  const ProductShape& shape = args.shape;
  const int64_t result_bytes = ResultExtent(args).bytes;
  if (result_bytes == 0) return {};
  if (shape.m == 0 || shape.cols == 0) return ZerosJob(args.result, result_bytes);
  AdviseHugePages(args.result, result_bytes);
  const auto unfit = std::make_shared<std::atomic<bool>>(false);
  if (args.starts) return SumByRow(args, threads, args.starts, unfit);
  Job unsorted = ChooseUnsortedPath(args) == UnsortedPath::kSorting
                     ? SortAndSumByRow(args, threads)
                     : ScatterProducts(args, threads);
  if (!PaysToFindStarts(args, threads)) return unsorted;

  // Only the work itself shows whether all rows ascend and no column is padding.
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
