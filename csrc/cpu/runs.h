// The summation order as a stream. Each bin has an open run and a count of its terms. A run that
// reaches kRun terms is set aside, and those runs are the terms of the next level.
#pragma once

#include <functional>
#include <vector>

#include "csrc/cpu/memory.h"
#include "csrc/cpu/select.h"

namespace jaxext::cpu {

struct Runs;

// The loops for one operation, dtype and row width. All else in a scatter deals in bytes.
struct RowLoops {
  using Add = void (*)(Runs& runs, Selection terms, const char* rows, int64_t stride);
  using Convert = std::function<void(char* to, const char* from, int64_t values)>;

  int64_t value_bytes, acc_bytes;
  bool ordered;
  Add add;                                  // For scattered bins.
  Add add_stretches;                        // For long stretches of one bin.
  void (*clear)(char* row, int64_t bytes);  // Writes the identity.
  Convert widen, narrow;                    // Empty if values are summed as they are.
};

// `row_bytes` is the width of the rows of values that will be combined.
RowLoops ChooseRowLoops(Op op, DType dtype, int64_t row_bytes);

// Terms with their bins, in order.
struct TermList {
  std::vector<uint32_t> bins;
  Scratch rows;

  void Append(const uint32_t* new_bins, const char* new_rows, int64_t count, int64_t row_bytes);
};

struct Runs {
  const RowLoops* loops = nullptr;
  char* open = nullptr;  // The open run of each bin.
  int64_t stride = 0, row_bytes = 0;
  uint8_t* counts = nullptr;  // Indexed by `bin & count_mask`.
  // Bins may share a counter when it is known that no counter will reach kRun.
  uint32_t count_mask = ~0u;
  int ahead = 0;  // The prefetch distance, or 0.
  TermList closed;

  char* Open(uint32_t bin) const { return open + bin * stride; }
  void Add(Selection terms, const char* rows, int64_t rows_stride);
  void Add(const TermList& terms);
  void Close(uint32_t bin);
  // Sums the upper levels, which leaves each bin's total as its open run.
  void Finish();
};

}  // namespace jaxext::cpu
