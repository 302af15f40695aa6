// The loops of `sparse_matmul`, which multiply rows of x by their weights.
#pragma once

#include <array>

#include "csrc/cpu/product/factors.h"

namespace jaxext::cpu {

// For the product with a vector. As WeightedRows::Sum, for a block that is not picked. It gives up,
// and returns false, at a column or code that is out of range.
using NarrowLoop = bool (*)(const SparseMatmulArgs& args, int64_t batch, int64_t first_entry,
                            const uint32_t* starts, int sums, char* out);
NarrowLoop ChooseNarrowLoop(const SparseMatmulArgs& args);  // Null if there is none.

// Makes the products of blocks of entries. Each task has its own.
class WeightedRows {
 public:
  explicit WeightedRows(const SparseMatmulArgs& args);

  // The factors, for `bytes` of each row from `first_byte` on.
  std::pair<PickedRows, Weights> Pick(int64_t batch, Positions block, int64_t first_byte,
                                      int64_t bytes) {
    was_picked_ = true;
    return {x_.Pick(batch, block, first_byte, bytes), PickWeights(args_, batch, block, weights_)};
  }

  // Sum s is of the block's entries [starts[s], starts[s + 1]), counted from starts[0], from +0 and
  // in order. The sums are `bytes` of a row from `first_byte` on, widened, one after another.
  void Sum(int64_t batch, Positions block, const uint32_t* starts, int sums, int64_t first_byte,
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
