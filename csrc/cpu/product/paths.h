// The stages of each path of `sparse_matmul`. The arguments are valid, and no size is zero.
#pragma once

#include <atomic>
#include <memory>

#include "csrc/cpu/job.h"

namespace jaxext::cpu {

// Set by a stage that finds the entries unfit to be summed row by row.
using Unfit = std::shared_ptr<std::atomic<bool>>;

// Finds where each row starts, if they are ascending. PaysToFindStarts must hold.
Stage FindStarts(const SparseMatmulArgs& args, int64_t threads, uint32_t* starts, Unfit unfit);

// Whether many rows have entries, and the rows ascend at a few places, among them those where
// FindStarts divides its work.
bool PaysToFindStarts(const SparseMatmulArgs& args, int64_t threads);

// `starts` is the arguments' own, or comes from FindStarts.
Job SumByRow(const SparseMatmulArgs& args, int64_t threads, const uint32_t* starts, Unfit unfit);

inline Job SumByRow(const SparseMatmulArgs& args, int64_t threads) {
  return SumByRow(args, threads, args.starts, std::make_shared<std::atomic<bool>>(false));
}

// For an outer other than 1, with the arguments' own starts.
Job SumByRowInGroups(const SparseMatmulArgs& args, int64_t threads);

// Writes the weight of each batch, code and head. The other stages take those as `weights`.
Stage WeighCodes(const SparseMatmulArgs& args, int64_t threads, char* weights);

Job SortAndSumByRow(const SparseMatmulArgs& args, int64_t threads);
Job ScatterProducts(const SparseMatmulArgs& args, int64_t threads);

}  // namespace jaxext::cpu
