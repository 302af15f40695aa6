// The stages of each path of `sparse_matmul`. The arguments are valid, and no size is zero.
#pragma once

#include <atomic>

#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

// For entries that lie row by row. `starts` is the arguments' own, or has been found. If a column
// then turns out to be padding, this sets `unfit` and gives up.
Job SumByRow(const SparseMatmulArgs& args, int64_t threads, const uint32_t* starts,
             std::atomic<bool>* unfit = nullptr);

// That for an outer other than 1, with the arguments' own starts.
Job SumByRowInGroups(const SparseMatmulArgs& args, int64_t threads);

// Finds where each row starts, or sets `unfit` if the rows do not ascend.
Job FindStarts(const SparseMatmulArgs& args, int64_t threads, uint32_t* starts,
               std::atomic<bool>* unfit);

// Writes the weight of each batch, code and head. The other stages take those as `weights`.
Job WeighCodes(const SparseMatmulArgs& args, int64_t threads, char* weights);

// For entries in any order.
Job SortAndSumByRow(const SparseMatmulArgs& args, int64_t threads);
Job ScatterProducts(const SparseMatmulArgs& args, int64_t threads);

}  // namespace jaxext::cpu
