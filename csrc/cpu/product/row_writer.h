// The last step for rows that have been summed: rounding, or the addend.
#pragma once

#include "csrc/core/product.h"
#include "csrc/cpu/base/memory.h"

namespace jaxext::cpu {

class RowWriter {
 public:
  explicit RowWriter(const SparseMatmulArgs& args);

  // Where the sums of these rows may be put, so that Write has nothing to do. Null if it has.
  char* InPlace(int64_t batch, int64_t row) const {
    return IsHalf(args_.dtype) || args_.addend.y ? nullptr : Result(batch, row);
  }

  // `sums` is `count` widened rows.
  void Write(int64_t batch, int64_t row, int64_t count, const char* sums);

  struct Span;

 private:
  char* Result(int64_t batch, int64_t row) const {
    return static_cast<char*>(args_.result) + (batch * args_.shape.rows + row) * bytes_;
  }
  void Repeat(const void* factors, bool is_real, int64_t batch, char* repeated) const;

  const SparseMatmulArgs& args_;
  const int64_t bytes_, span_bytes_;
  void (*scale_and_add_)(const Span&) = nullptr;
  // Alpha for each value of a span of whole rows, and then beta, in one batch.
  Scratch factors_;
  int64_t batch_ = -1;
};

}  // namespace jaxext::cpu
