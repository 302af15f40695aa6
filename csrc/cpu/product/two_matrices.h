// The product of two sparse matrices, a row at a time, with no term stored.
//
// An element's terms are +0, and then its products in the order of the left matrix's entries. The
// size of the result depends on the indices, so this runs on the host and is no custom call.
#pragma once

#include <algorithm>
#include <complex>
#include <utility>
#include <vector>

#include "csrc/core/subnormals.h"
#include "csrc/cpu/order/runs.h"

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
  explicit RowSums(int64_t width) : open_(width), bits_(width / 64 + 1), words_(width / 4096 + 1) {
    runs_.Begin(loops_, width, sizeof(T), reinterpret_cast<char*>(open_.data()), sizeof(T));
    runs_.Count(width, -kNoTerms);  // A count of 0 marks a column that has had no term.
  }

  // `touched` has room for the row's columns.
  void Begin(int32_t* touched) { first_ = last_ = touched; }

  void Add(int32_t col, T term) {
    open_[col] += term;
    uint8_t& count = runs_.counts[col];
    if (count == 0) {
      count = kNoTerms + 2, *last_++ = col;
    } else if (__builtin_expect(IsFull(++count), 0)) {
      kIsExact ? void(count = kNoTerms) : runs_.Close(col);
    }
  }

  // Sorts the columns, and writes their sums.
  void Finish(T* sums) {
    runs_.Finish();
    SortColumns();
    for (const int32_t* col = first_; col < last_; ++col)
      *sums++ = std::exchange(open_[*col], {}), runs_.counts[*col] = 0;
  }

 private:
  static constexpr bool kIsExact = std::is_integral_v<T>;
  static constexpr DType kReal = alignof(T) == 4 ? DType::kFloat32 : DType::kFloat64;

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

  const RowLoops loops_ = ChooseRowLoops(Op::kAdd, kReal, sizeof(T));
  std::vector<T> open_;
  Runs runs_;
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
