// The loops of `sparse_matmul`, which multiply rows of x by their weights.
#pragma once

#include <array>

#include "csrc/cpu/product/factors.h"
#include "csrc/cpu/product/narrow_rows.h"

namespace jaxext::cpu {

// Makes the products of blocks of entries. Each task has its own.
class WeightedRows {
 public:
  explicit WeightedRows(const SparseMatmulArgs& args);

  // The factors, for `bytes` of each row from `first_byte` on.
  std::pair<PickedRows, Weights> Pick(int64_t batch, EntryBlock block, int64_t first_byte,
                                      int64_t bytes) {
    was_picked_ = true;
    return {x_.Pick(batch, block, first_byte, bytes), PickWeights(args_, batch, block, weights_)};
  }

  // Sum s is of the block's entries [starts[s], starts[s + 1]), counted from starts[0], and goes
  // from +0 and from left to right. The sums are
  // `bytes` of a row from `first_byte` on, widened, and are written one after another.
  void Sum(int64_t batch, EntryBlock block, const uint32_t* starts, int sums, int64_t first_byte,
           int64_t bytes, char* out);

  // Whether a column of the last block was dropped, and so read zeros.
  bool dropped_any() const { return was_picked_ && x_.dropped_any(); }

  struct Strip;
  // For 1, 2, 4, ... elements at once.
  using Loops = std::array<void (*)(const Strip&), 7>;

 private:
  const SparseMatmulArgs& args_;
  const bool weight_for_each_;  // Whether the weights are as wide as the rows.
  const Loops loops_;
  const NarrowLoop narrow_loop_;
  bool was_picked_ = false;  // Whether the last block went through Pick.
  RowPicker x_;
  Scratch weights_;
};

}  // namespace jaxext::cpu
