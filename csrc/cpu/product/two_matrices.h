// The product of two sparse matrices, a row at a time, with no term stored.
//
// An element's terms are +0, and then its products in the order of the left matrix's entries. The
// size of the result depends on the indices, so this runs on the host and is no custom call.
#pragma once

#include <algorithm>
#include <complex>
#include <utility>
#include <vector>

#include "csrc/core/portable.h"
#include "csrc/core/subnormals.h"

namespace jaxext::cpu {

// Where a matrix's entries lie, row by row.
struct RowPattern {
  int64_t height, width;
  const uint32_t* starts;  // (height + 1)
  const int32_t* cols;
};

// Writes where each row of the product starts. Returns false once it has over `most` entries.
inline bool CountProduct(const RowPattern& a, const RowPattern& b, int64_t most, uint32_t* starts) {
  std::vector<int32_t> last_row(b.width, -1);
  int64_t entries = starts[0] = 0;
  for (int32_t row = 0; row < a.height; ++row) {
    const int64_t full = entries + b.width;
    for (uint32_t i = a.starts[row]; i < a.starts[row + 1] && entries < full; ++i) {
      for (uint32_t j = b.starts[a.cols[i]], end = b.starts[a.cols[i] + 1]; j < end; ++j) {
        entries += last_row[b.cols[j]] != row;
        last_row[b.cols[j]] = row;
      }
    }
    if (entries > most) return false;
    starts[row + 1] = entries;
  }
  return true;
}

// The sums of one row of the product, in the summation order.
template <class T>
class RowSums {
 public:
  explicit RowSums(int64_t width) : open_(width), bits_(width / 64 + 1), words_(width / 4096 + 1) {}

  // `touched` has room for the row's columns.
  void Begin(int32_t* touched) { first_ = last_ = touched; }

  void Add(int32_t col, T term) {
    Run& run = open_[col];
    if (__builtin_expect(run.room == 0, 0)) {
      if (run.levels < 0) {
        run = {T{} + term, kRun - 2, 0};
        *last_++ = col;
        return;
      }
      Close(run);
    }
    run.sum += term;
    --run.room;
  }

  // Sorts the columns, and writes their sums.
  void Finish(T* sums) {
    SortColumns();
    for (const int32_t* col = first_; col < last_; ++col) {
      Run& run = open_[*col];
      for (int level = 0; run.levels > 0 && level < kLevels; ++level)
        run.sum = levels_[run.levels - 1].open[level] + run.sum;
      *sums++ = std::exchange(run, {}).sum;
    }
    levels_.clear();
  }

 private:
  static constexpr int kLevels = 10;  // Above the first. They hold more than 2^62 terms.

  struct Run {
    T sum = {};
    int32_t room = 0;
    int32_t levels = -1;  // -1 before the first term, 0 in the first run, then which, from 1.
  };
  struct Levels {
    T open[kLevels];
    uint64_t runs;
  };

  __attribute__((noinline)) void Close(Run& run) {
    if (run.levels == 0) {
      std::fill_n(levels_.emplace_back().open, kLevels, -T{});
      run.levels = levels_.size();
    }
    Levels& upper = levels_[run.levels - 1];
    upper.open[0] += std::exchange(run.sum, -T{});
    for (uint64_t level = 0, runs = ++upper.runs; runs % kRun == 0; ++level, runs /= kRun)
      upper.open[level + 1] += std::exchange(upper.open[level], -T{});
    run.room = kRun;
  }

  // Through a bit for each column, and one for each word of those. A few are quicker to compare.
  void SortColumns() {
    if (last_ - first_ < 8 + int64_t(words_.size()) / 32) return std::sort(first_, last_);
    for (const int32_t* col = first_; col < last_; ++col) {
      bits_[*col / 64] |= 1ull << *col % 64;
      words_[*col / 4096] |= 1ull << *col / 64 % 64;
    }
    int32_t* next = first_;
    for (int64_t group = 0; next < last_; ++group) {
      for (uint64_t words = std::exchange(words_[group], 0); words; words &= words - 1) {
        const int32_t word = 64 * group + __builtin_ctzll(words);
        for (uint64_t bits = std::exchange(bits_[word], 0); bits; bits &= bits - 1)
          *next++ = 64 * word + __builtin_ctzll(bits);
      }
    }
  }

  std::vector<Run> open_;
  std::vector<Levels> levels_;
  std::vector<uint64_t> bits_, words_;
  int32_t *first_ = nullptr, *last_ = nullptr;
};

template <class T>
T RoundedProduct(T a, T b) {
  return a * b;
}

// The library's own would rework a NaN.
template <class T>
std::complex<T> RoundedProduct(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// `starts` are those of CountProduct.
template <class T>
void MultiplyMatrices(const RowPattern& a, const T* a_values, const RowPattern& b,
                      const T* b_values, const uint32_t* starts, int32_t* cols, T* values) {
  const KeepSubnormals keep;
  RowSums<T> sums(b.width);
  for (int64_t row = 0; row < a.height; ++row) {
    sums.Begin(cols + starts[row]);
    for (uint32_t i = a.starts[row]; i < a.starts[row + 1]; ++i) {
      const T factor = a_values[i];
      for (uint32_t j = b.starts[a.cols[i]], end = b.starts[a.cols[i] + 1]; j < end; ++j)
        sums.Add(b.cols[j], RoundedProduct(factor, b_values[j]));
    }
    sums.Finish(values + starts[row]);
  }
}

}  // namespace jaxext::cpu
