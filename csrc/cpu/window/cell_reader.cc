#include "csrc/cpu/window/cell_reader.h"

#include <algorithm>
#include <cmath>

#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/base/isa.h"

namespace jaxext::cpu {
namespace {

void RedirectGaps(const int64_t* addresses, int count, int64_t zeros, int64_t fill, int64_t* out) {
  for (int p = 0; p < count; ++p) {
    const int64_t gap = addresses[p] < 6 * TapOffsets::kInOtherShard ? fill : zeros;
    out[p] = addresses[p] < 0 ? gap : addresses[p];
  }
}

template <class T>
void AddWeighted(const T* __restrict weights, const T* __restrict values, int64_t count,
                 int64_t reals, bool is_first, T* __restrict sums) {
  WithKnown<1, 2, 3, 4, 8>(reals, [=](auto width) {
    auto add = [=](auto earlier) {
      for (int64_t p = 0; p < count; ++p) {
        for (int64_t r = 0; r < width; ++r)
          sums[p * width + r] = earlier(p * width + r) + weights[p] * values[p * width + r];
      }
    };
    is_first ? add([](int64_t) { return T{0}; }) : add([=](int64_t i) { return sums[i]; });
  });
}

}  // namespace

template <class T>
CellReader<T>::CellReader(const WeightGradientArgs& args, const Box& box, bool fills)
    : box_(box),
      dtype_(args.dtype),
      with_slopes_(args.axis >= 0 && args.windows.coordinates.data),
      // A spline's weights are never infinite, so there it is enough that the cell reads zero.
      leaves_out_(!fills && !args.windows.coordinates.data),
      kept_(with_slopes_ ? -1 : args.axis),
      reals_(args.windows.channels * (1 + IsComplex(dtype_))),
      takes_lines_(Takes("copied_lines", box.last().size > kPolicy.short_line)),
      line_(reals_ * (takes_lines_ ? box.last().size : 1)),
      cell_bytes_(reals_ * ComponentBytes(dtype_)) {
  std::memset(gaps_.Reserve(2 * cell_bytes_), 0, 2 * cell_bytes_);
  if (fills) FillRow(gaps_.data() + cell_bytes_, cell_bytes_, args.fill, ElementBytes(dtype_));
}

template <class T>
void CellReader<T>::Load(const PointBlock<T>& block, const int64_t* grids, Points some) {
  const int count = count_ = some.count;
  pitch_ = (count * line_ + 15) & -16;
  alignas(kCacheLine) int32_t starts[kMaxWindowRank][kMostBlockPoints];
  auto pick = [=](const auto* from, auto* to) {
    if (!some.list) return void(std::copy_n(from, count, to));
    for (int p = 0; p < count; ++p) to[p] = from[some.list[p]];
  };
  pick(grids, grids_);
  for (int a = 0; some.list && a < box_.rank(); ++a) pick(block.starts[a], starts[a]);
  offsets_.Find(box_, cell_bytes_, some.list ? starts : block.starts, count);
  for (int a = 0; a < box_.rank(); ++a) {
    const int size = box_.axes()[a].size;
    for (int slope = 0; slope <= with_slopes_; ++slope) {
      const Taps<T> given = taps_[slope][a] = (slope ? block.slopes : block.taps)[a];
      if (!some.list && given.point_stride == 1 && !leaves_out_) continue;
      T* to = weights_[a].template Reserve<T>(2 * size * count) + slope * size * count;
      taps_[slope][a] = {to, 1, count, size};
      for (int tap = 0; tap < size; ++tap, to += count) {
        for (int p = 0; p < count; ++p) to[p] = given(some[p], tap);
        if (!leaves_out_ || !offsets_.has_gaps()) continue;
        const int64_t* const offsets = offsets_.Of(a, tap);
        for (int p = 0; p < count; ++p) to[p] = offsets[p] < 0 ? 0 : to[p];
      }
    }
  }
}

template <class T>
void CellReader<T>::Contract(T* out, int tap) {
  const int last = box_.rank() - 1, summed = last + !takes_lines_;
  const int rows = with_slopes_ ? summed + 1 : 1;
  T* const lines = sums_.Reserve<T>((summed + 1) * rows * pitch_);
  const bool is_direct = !takes_lines_ && !with_slopes_;
  kept_tap_ = tap;
  if (tap == 0 || (kept_ >= 0 && kept_ < summed))
    Sum(summed - 1, grids_, is_direct ? out : lines, lines + rows * pitch_);
  const bool turns = with_slopes_ && tap == summed;
  const T* const row = lines + (with_slopes_ && !turns ? tap + 1 : 0) * pitch_;
  if (!takes_lines_) return void(std::copy_n(row, is_direct ? 0 : count_ * reals_, out));
  const Taps<T> taps = taps_[turns][last];
  const auto [first, end] = TapsOf(last);
  const bool skips = leaves_out_ && offsets_.has_gaps();
  WithKnown<1, 2>(reals_, [&, first = first, end = end, count = count_, line = line_](auto reals) {
    std::fill_n(out, count * reals, 0);
    for (int i = first; i < end; ++i) {
      const int64_t* const offsets = offsets_.Of(last, i);
      const T* const weights = taps.weights + i * taps.tap_stride;
      for (int64_t p = 0; p < count; ++p) {
        for (int64_t r = 0; r < reals; ++r) {
          const T term = weights[p] * row[p * line + i * reals + r];
          if (term == term || !skips || offsets[p] >= 0) out[p * reals + r] += term;
        }
      }
    }
  });
}

// Contracts this axis and those before it, which leaves a line for each point. With slopes, a row
// of such lines follows for each of those axes. The later axes' taps have given the corners.
template <class T>
void CellReader<T>::Sum(int axis, const int64_t* corners, T* sums, T* spare) {
  if (axis < 0) return CopyLines(corners, sums);
  const int inner_rows = with_slopes_ ? axis + 1 : 1;
  const auto [first, end] = TapsOf(axis);
  const auto add = Dispatch<&AddWeighted<T>>();
  for (int tap = first; tap < end; ++tap) {
    alignas(kCacheLine) int64_t addresses[kMostBlockPoints];
    AddOffsets(corners, offsets_.Of(axis, tap), count_, addresses);
    Sum(axis - 1, addresses, spare, spare + inner_rows * pitch_);
    // An infinite weight of an earlier axis has made NaN of the zeros.
    for (int p = 0; axis && leaves_out_ && offsets_.has_gaps() && p < count_; ++p) {
      if (std::isnan(spare[p * line_]) && addresses[p] < 0)
        std::fill_n(spare + p * line_, line_, 0);
    }
    for (int row = 0; row < inner_rows + with_slopes_; ++row) {
      const bool turns = row == inner_rows;
      const Taps<T>& taps = taps_[turns][axis];
      add(taps.weights + tap * taps.tap_stride, spare + !turns * row * pitch_, count_, line_,
          tap == first, sums + row * pitch_);
    }
  }
}

template <class T>
void CellReader<T>::CopyLines(const int64_t* corners, T* lines) {
  const int64_t zeros = reinterpret_cast<intptr_t>(gaps_.data()), count = count_;
  const int64_t size = line_ / reals_, bytes = count * size * cell_bytes_;
  char* const wide = reinterpret_cast<char*>(lines);
  char* const copies = IsHalf(dtype_) ? halves_.Reserve(bytes) : wide;
  for (int tap = 0; tap < size; ++tap) {
    int64_t addresses[kMostBlockPoints];
    const int64_t* from = corners;
    if (takes_lines_)
      AddOffsets(from, offsets_.Of(box_.rank() - 1, tap), count, addresses), from = addresses;
    if (offsets_.has_gaps())
      Dispatch<&RedirectGaps>()(from, count, zeros, zeros + cell_bytes_, addresses),
          from = addresses;
    WithKnown<2, 4, 8, 12, 16>(cell_bytes_, [=](auto cell) {
      char* to = copies + tap * cell;
#pragma GCC unroll 4
      for (int64_t p = 0; p < count; ++p, to += size * cell)
        CopyRow(to, reinterpret_cast<const char*>(from[p]), cell);
    });
  }
  if (IsHalf(dtype_)) Widen(dtype_, wide, copies, bytes);
}

template class CellReader<float>;
template class CellReader<double>;

}  // namespace jaxext::cpu
