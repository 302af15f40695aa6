// Reading at coordinates, for windows of a few values.
#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/window/cell_list.h"

namespace jaxext::cpu {
namespace {

// Copies from the first cell where there is none, and returns whether that happened.
template <int kCells, class Cell>
bool CopyCells(const ByCell<uint32_t>& cells, int block, int count, const Cell* grid,
               ByCell<Cell>& copies) {
  uint32_t all = 0;
  for (int64_t p = 0; p < count; ++p) {
#pragma GCC unroll 8
    for (int c = 0; c < (kCells ? kCells : block); ++c) {
      all |= cells[c][p];
      copies[c][p] = grid[cells[c][p] % kNoCell];
    }
  }
  return all & kNoCell;
}

template <class Component, int kReals>
bool GatherComponents(const ByCell<uint32_t>& cells, int block, int count, const char* grid,
                      const Component* fill, char* to) {
  struct Cell {
    Component components[kReals];
  };
  auto& copies = *reinterpret_cast<ByCell<Cell>*>(to);
  bool has_gaps = false;
  WithConstant<1, 4, 8>(block, [&](auto all) {
    has_gaps = CopyCells<all>(cells, block, count, reinterpret_cast<const Cell*>(grid), copies);
  });
  Component own[kReals];
  std::memcpy(own, fill, sizeof(own));
  for (int c = 0; has_gaps && c < block; ++c) {
    Component* __restrict components = reinterpret_cast<Component*>(copies[c]);
    for (int p = 0; p < count; ++p) {
      const Component is_gap = -Component(cells[c][p] / kNoCell);
      for (int r = 0; r < kReals; ++r)
        components[p * kReals + r] = (components[p * kReals + r] & ~is_gap) | (own[r] & is_gap);
    }
  }
  return has_gaps;
}

// The axes' sums go in the two spare arrays by turns, and the last's to `out`.
template <class T, int kReals>
void ContractCells(const ByCell<T, kReals>& values, int block, int count, const Taps<T>* taps,
                   int rank, ByCell<T, kReals>* spare, T* out) {
  const ByCell<T, kReals>* from = &values;
  for (int a = 0; a < rank; from = spare + a++ % 2) {
    block /= taps[a].size;
    for (int c = 0; c < block; ++c) {
      T* __restrict sums = a + 1 < rank ? spare[a % 2][c] : out;
      auto add = [&](int tap, auto taps_at_once, auto is_first) {
        const T* __restrict weights = taps[a].weights + tap * kMostBlockPoints;
        const T* __restrict one = (*from)[tap * block + c];
        const T* __restrict next = (*from)[(tap + taps_at_once - 1) * block + c];
        for (int p = 0; p < count; ++p) {
          for (int i = p * kReals, r = 0; r < kReals; ++i, ++r) {
            const T sum = (is_first ? 0 : sums[i]) + weights[p] * one[i];
            sums[i] = taps_at_once == 1 ? sum : sum + weights[kMostBlockPoints + p] * next[i];
          }
        }
      };
      taps[a].size == 1 ? add(0, std::integral_constant<int, 1>{}, std::true_type{})
                        : add(0, std::integral_constant<int, 2>{}, std::true_type{});
      for (int tap = 2; tap < taps[a].size; ++tap)
        add(tap, std::integral_constant<int, 1>{}, std::false_type{});
    }
  }
}

}  // namespace

template <class T>
bool CellReader<T>::Gather(const Box& box, const PointBlock<T>& block, int count, const char* grid,
                           DType dtype, int64_t reals, const unsigned char* fill) {
  count_ = count, reals_ = reals, block_ = 1;
  for (const BoxAxis& along : box.all_axes) block_ *= along.size;
  ByCell<uint32_t> cells;
  ListCells(box, block.starts, count, cells);
  char fills[kCacheLine];
  FillRow(fills, reals * ComponentBytes(dtype), fill, ElementBytes(dtype));
  const int64_t row = reals * std::size(cells.rows[0]);
  char* const values = values_.Reserve(reals * sizeof(ByCell<T>));
  bool has_gaps = false;
  auto gather = [&](auto zero, char* to) {
    using Component = decltype(zero);
    WithFewReals(reals, [&](auto known) {
      has_gaps = Dispatch<&GatherComponents<Component, known>>()(
          cells, block_, count, grid, reinterpret_cast<const Component*>(fills), to);
    });
  };
  if (!IsHalf(dtype))
    return gather(std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>{}, values), has_gaps;
  gather(uint16_t{}, halves_.Reserve(reals * sizeof(ByCell<T>)));
  for (int c = 0; c < block_; ++c)
    Widen(dtype, values + c * row * sizeof(T), halves_.data() + c * row * 2, count * reals * 2);
  return has_gaps;
}

template <class T>
void CellReader<T>::Contract(const Taps<T>* taps, int rank, T* out) {
  WithFewReals(reals_, [&](auto known) {
    using Rows = ByCell<T, known>;
    Dispatch<&ContractCells<T, known>>()(*reinterpret_cast<const Rows*>(values_.data()), block_,
                                         count_, taps, rank, sums_.Reserve<Rows>(2), out);
  });
}

template class CellReader<float>;
template class CellReader<double>;

}  // namespace jaxext::cpu
