// Prepares the factors of a block of entries, so that the loops which multiply them need no checks
// and know only float and double.
#pragma once

#include "csrc/core/product.h"
#include "csrc/cpu/memory.h"

namespace jaxext::cpu {

// The entries `first + picked[i]`, or `first + i` if that is null, counted through all batches.
struct EntryBlock {
  int64_t first;
  int count;
  const uint32_t* picked = nullptr;

  int64_t operator[](int i) const { return first + (picked ? picked[i] : i); }
};

// Writes the bin of each entry, or n if it is dropped. Returns whether all are in range.
bool ReadBins(const Indices& indices, int64_t stride, int64_t n, EntryBlock block, uint32_t* bins);

// Writes the code of each entry of a block that is not picked. One out of range becomes the last.
void ReadCodes(const Codes& codes, EntryBlock block, uint32_t* found);

// Reads both for a product, and gives every entry that is padding the row n.
void ReadEntries(const SparseMatmulArgs& args, EntryBlock block, uint32_t* rows, uint32_t* cols);

// The bytes in which values of this size are multiplied and added.
constexpr int64_t WideBytes(DType dtype, int64_t bytes) { return bytes << IsHalf(dtype); }

// Both copy `bytes` of values of that dtype, to or from the type in which they are multiplied.
void Widen(DType dtype, char* to, const char* from, int64_t bytes);
void Narrow(DType dtype, char* to, const char* from, int64_t bytes);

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
            int64_t index_stride);

  // Gives `bytes` of each row from `first_byte` on, and zeros for a dropped index. n is not 0.
  PickedRows Pick(int64_t batch, EntryBlock block, int64_t first_byte, int64_t bytes);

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
Weights PickWeights(const SparseMatmulArgs& args, int64_t batch, EntryBlock block, Scratch& memory);

}  // namespace jaxext::cpu
