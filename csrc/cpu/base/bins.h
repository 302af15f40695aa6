// From indices to bins: in vectors for a block of them, or one by one for a few.
#pragma once

#include "csrc/core/bin.h"
#include "csrc/core/combine.h"

namespace jaxext::cpu {

inline constexpr int kTermsAtOnce = 2048;  // Their bins and rows stay in the first-level cache.

// The positions `first + picked[i]`, or `first + i` if that is null, counted through all batches.
struct Positions {
  int64_t first;
  int count;
  const uint32_t* picked = nullptr;

  int64_t operator[](int i) const { return first + (picked ? picked[i] : i); }
};

// Some consecutive bins or cells, which have so many threads' shares of the work.
struct Range {
  int64_t first, size, shares = 1;
};

// Writes each position's bin, counted from the start of `range`, or its size for a bin outside it.
// The indices are `stride` apart. Returns how many are inside.
template <class Bin>
int ReadBins(const Indices& indices, int64_t stride, int64_t n, Positions positions, Range range,
             Bin* bins);

// The same for all bins. Returns whether no index is dropped.
inline bool ReadBins(const Indices& indices, int64_t stride, int64_t n, Positions positions,
                     uint32_t* bins) {
  return ReadBins(indices, stride, n, positions, {0, n}, bins) == positions.count;
}

// The bin of one of `indices`, or -1 if it is dropped.
[[gnu::noinline]] int64_t BinAt(const Indices& indices, const void* index, int64_t n);

// Calls visit(row of outer, position, bin) in row-major order. A dropped index has bin -1.
template <class Visit>
void ForEachIndex(const Shape shape, const Indices& rule, int64_t first_row, int64_t end_row,
                  Visit visit) {
  // An unsigned index that seems negative is left to BinAt, as are all that are not their own bins.
  auto read_as_signed = [=, &rule](const auto* indices) {
    int64_t outer = first_row ? first_row % shape.outer : 0;
    if (first_row) indices += first_row / shape.outer * shape.m;
    for (int64_t row = first_row; row < end_row; ++row) {
      for (int64_t j = 0; j < shape.m; ++j) {
        int64_t bin = indices[j];
        if (__builtin_expect(static_cast<uint64_t>(bin) >= static_cast<uint64_t>(shape.n), 0)) {
          bin = BinAt(rule, indices + j, shape.n);
        } else if (bin < 0) {
          __builtin_unreachable();  // This spares `visit` its test.
        }
        visit(row, j, bin);
      }
      if (++outer == shape.outer) outer = 0, indices += shape.m;
    }
  };
  ElementBytes(rule.dtype) == 4 ? read_as_signed(static_cast<const int32_t*>(rule.data))
                                : read_as_signed(static_cast<const int64_t*>(rule.data));
}

// Brings numbers that fit in 32 bits into [0, period), in vectors, which have no integer division.
template <class Int>
void WrapAll(Int* numbers, int count, int32_t period) {
  for (int i = 0; i < count; ++i) {
    // Only a multiple of the period gets a wrong quotient.
    const int32_t number = numbers[i], quotient = number * (1.0 / period);
    const int32_t rest = number - quotient * period;
    numbers[i] = rest < 0 ? rest + period : rest == period ? 0 : rest;
  }
}

}  // namespace jaxext::cpu
