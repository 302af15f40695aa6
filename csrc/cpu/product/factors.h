// Prepares the factors of a block of entries, so that the loops which multiply them need no checks
// and know only float and double.
#pragma once

#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/base/terms.h"
#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {

inline constexpr int kRowsAhead = 12;  // How far a product prefetches the rows that it multiplies,
inline constexpr int kWeightsAhead = 48;  // and weights that lie in another order.
static_assert(kRowsAhead <= 16, "EveryRow has no more to spare");

// A block of entries, whose indices stay in the first-level cache and rows in the second.
constexpr int EntriesAtOnce(int64_t row_bytes) {
  return Min<int64_t>(kTermsAtOnce / 2, kPolicy.cache / 4 / row_bytes + 1);
}

// Writes the code of each entry of a block that is not picked. One out of range becomes the last.
void ReadCodes(const Codes& codes, Positions block, uint32_t* found);

// Reads both for a product, and gives every entry that is padding the row n.
void ReadEntries(const SparseMatmulArgs& args, Positions block, uint32_t* rows, uint32_t* cols);

// The i-th entry's row is at `data + bins[i] * stride`. kRowsAhead more bins follow the last.
struct PickedRows {
  const char* data;
  int64_t stride;
  const uint32_t* bins;
  bool prefetches;

  const char* operator[](int64_t i) const { return data + bins[i] * stride; }
};

// Picks rows of a dense array (batch, n, row) by the indices of up to kTermsAtOnce entries.
class RowPicker {
 public:
  RowPicker(const void* table, DType dtype, int64_t n, int64_t row_bytes, const Indices& indices,
            int64_t index_stride)
      : table_(static_cast<const char*>(table)),
        dtype_(dtype),
        n_(n),
        row_bytes_(row_bytes),
        indices_(indices),
        index_stride_(index_stride) {}

  // Gives `bytes` of each row from `first_byte` on, and zeros for a dropped index. n is not 0.
  PickedRows Pick(int64_t batch, Positions block, int64_t first_byte, int64_t bytes);

  // About the last block.
  bool dropped_any() const { return dropped_any_; }
  bool dropped(int i) const { return bins_[i] == n_; }

 private:
  const char* const table_;
  const DType dtype_;
  const int64_t n_, row_bytes_;
  const Indices indices_;
  const int64_t index_stride_;
  bool dropped_any_ = false;
  Scratch copies_;
  uint32_t bins_[kTermsAtOnce + kRowsAhead];
};

// Entry i's weights are the `places[i]`-th, or the i-th if that is null. kWeightsAhead more places
// follow the last.
struct Weights {
  const char* data;
  int64_t stride;  // 0 if all are one.
  const uint32_t* places = nullptr;
};

// With codes, `args.weights` must be what WeighCodes wrote.
Weights PickWeights(const SparseMatmulArgs& args, int64_t batch, Positions block, Scratch& memory);

}  // namespace jaxext::cpu
