// `interpolate` and its gradients, a block of points at a time. Windows inside the grid are read
// where they lie. The cells of any other are first copied side by side.
#include <algorithm>

#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/window/cell_list.h"
#include "csrc/cpu/window/contract.h"

namespace jaxext::cpu {
namespace {

enum Whereabouts : uint8_t { kInside, kAtEdge, kOutside };

// Writes each window's whereabouts, and the offset of the nearest that is inside.
void FindOffsets(const Box& box, const int32_t (*all_starts)[kMostBlockPoints], int count,
                 int64_t reals, uint64_t* __restrict offsets, uint8_t* __restrict whereabouts) {
  int32_t worst[kMostBlockPoints];
  for (int a = 0; a < box.rank(); ++a) {
    const BoxAxis along = box.axes()[a];
    const int32_t* __restrict starts = all_starts[a];
    const uint32_t stride = along.stride * reals;
    for (int p = 0; p < count; ++p) {
      const int32_t own = along.Holds(starts[p])      ? kInside
                          : along.MayTouch(starts[p]) ? kAtEdge
                                                      : kOutside;
      const uint32_t cell = Min(Max(starts[p] - along.low, 0), along.n - along.size);
      worst[p] = a ? Max(worst[p], own) : own;
      offsets[p] = (a ? offsets[p] : 0) + uint64_t{cell} * stride;
    }
  }
  for (int p = 0; p < count; ++p) whereabouts[p] = worst[p];
  std::fill_n(offsets + count, kPointsAhead, offsets[count - 1]);
  std::fill_n(whereabouts + count, 8, kInside);
}

// The real part of each cell's product with its point's values, summed over the channels.
template <class T>
void DotWithValues(const WeightGradientArgs& args, int64_t count, const T* __restrict cells,
                   int64_t pitch, const T* __restrict values, T* __restrict out,
                   int64_t out_stride) {
  const int64_t channels = args.windows.channels;
  auto with_components = [&](auto components) {
    auto term = [=](const T* a, const T* b) {
      return components == 1 ? a[0] * b[0] : a[0] * b[0] - a[1] * b[1];
    };
    if (channels == 1 && pitch == components && out_stride == 1) {
      for (int64_t p = 0; p < count; ++p)
        out[p] = term(cells + p * components, values + p * components);
      return;
    }
    for (int64_t p = 0; p < count; ++p) {
      auto own = [&](int64_t c) {
        return term(cells + p * pitch + c * components, values + (p * channels + c) * components);
      };
      out[p * out_stride] = channels == 1   ? own(0)
                            : channels == 2 ? own(0) + own(1)
                            : channels == 3 ? own(0) + own(2) + own(1)
                                            : SumInDotOrder<T>(channels, own);
    }
  };
  IsComplex(args.dtype) ? with_components(std::integral_constant<int, 2>{})
                        : with_components(std::integral_constant<int, 1>{});
}

template <class T>
class Interpolator {
 public:
  Interpolator(const WeightGradientArgs& args, const Box& box)
      : args_(args),
        box_(box),
        by_coordinates_(args.axis >= 0 && args.windows.coordinates.data),
        kept_(by_coordinates_ ? -1 : args.axis),
        reals_(args.windows.channels * (1 + IsComplex(args.dtype))),
        results_(by_coordinates_ ? box_.rank()
                 : kept_ < 0     ? reals_
                                 : args.windows.size[kept_]),
        ahead_(WindowsAhead(Geometry(args.windows).block * reals_ * sizeof(T),
                            box_.cells() * reals_ * sizeof(T))),
        fills_(HasFill(args) && std::all_of(box_.axes(), box_.axes() + box_.rank(),
                                            [](const BoxAxis& along) { return along.low == 0; })) {
    if (kept_ >= 0) args_.windows.weights[kept_] = nullptr;
    // There a dropped cell reads zero or the fill, which would be wrong for an infinite weight, or
    // for a cell of another shard.
    reads_by_cell_ = args.windows.coordinates.data && !args.windows.part.lows &&
                     FitsByCell(args.windows, args.dtype, box_.cells()) &&
                     Takes("read_by_cell", PaysToReadByCell(args.windows, args.dtype));
    // Half precision is widened as it is copied.
    reads_in_place_ = !IsHalf(args.dtype) && box_.axes()->stride * reals_ <= UINT32_MAX;
    for (const BoxAxis& along : box_.all_axes)
      reads_in_place_ &= along.size > 0 && along.size <= along.n;
  }

  // The points are in one batch.
  void Run(int64_t begin, int64_t end) {
    const Windows& windows = args_.windows;
    const int64_t batch = begin / windows.points, step = BlockPoints(windows, args_.dtype);
    grid_ = static_cast<const char*>(args_.grid) +
            batch * box_.cells() * reals_ * ComponentBytes(args_.dtype);
    for (; begin < end; begin += step) {
      Points points{begin, nullptr, static_cast<int>(Min(step, end - begin))};
      uint32_t list[kMostBlockPoints + kPointsAhead];
      if (windows.visits) {
        for (int p = 0; p < points.count + kPointsAhead; ++p)
          list[p] = Min<uint32_t>(windows.visits[Min(begin + p, end - 1)], windows.points - 1);
        points = {batch * windows.points, list, points.count};
      }
      RunBlock(points);
    }
  }

 private:
  // Where `count` results go, for each point.
  struct Results {
    T* data;
    int64_t count, point_stride, stride;

    Results From(int64_t point) const {
      return {data + point * point_stride, count, point_stride, stride};
    }
  };

  void RunBlock(Points points) {
    block_.Load(args_.windows, args_.dtype, box_, points, by_coordinates_);
    const T* const values =
        args_.axis < 0 ? nullptr : RowsOf<T>(points, args_.values, args_.dtype, reals_, values_);
    const bool is_direct = !points.list && (!IsHalf(args_.dtype) || by_coordinates_);
    Results out{nullptr, results_, results_, 1};
    if (is_direct && by_coordinates_)
      out = {nullptr, results_, 1, args_.windows.batch * args_.windows.points};
    out.data = is_direct ? static_cast<T*>(args_.result) + points.first * out.point_stride
                         : out_.Reserve<T>(points.count * results_);
    auto by_copy = [&](int p) {
      EvaluateCopy(p, values ? values + p * reals_ : nullptr, out.From(p));
    };
    if (reads_by_cell_) {
      EvaluateByCell(points.count, values, out);
    } else if (!reads_in_place_) {
      for (int p = 0; p < points.count; ++p) by_copy(p);
    } else {
      uint64_t offsets[kMostBlockPoints + kPointsAhead];
      uint8_t whereabouts[kMostBlockPoints + 8];
      Dispatch<&FindOffsets>()(box_, block_.starts, points.count, reals_, offsets, whereabouts);
      StridedWindows<T> windows{
          points.count, reinterpret_cast<const T*>(grid_),
          offsets,      MovesAlongLines(offsets, points.count, reals_) ? 0 : ahead_,
          {},           {}};
      for (int a = 0; a < box_.rank(); ++a) {
        windows.strides[a] = box_.axes()[a].stride * reals_;
        windows.taps[a] = block_.taps[a];
      }
      Evaluate(windows, block_.slopes, values, out);
      for (int first = 0; first < points.count; first += 8) {
        uint64_t eight;
        std::memcpy(&eight, whereabouts + first, 8);
        for (int p = first; eight; ++p, eight >>= 8) {
          if ((eight & 255) == kInside) continue;
          (eight & 255) == kAtEdge || fills_ ? by_copy(p) : Clear(p, out.From(p));
        }
      }
    }
    if (!is_direct) Deliver(points, out.data);
  }

  void Evaluate(StridedWindows<T>& windows, const Taps<T>* slopes, const T* values, Results out) {
    const int rank = box_.rank(), count = windows.count;
    if (!values) return contractor_.Contract(windows, rank, reals_, out.data);
    const bool keeps_lines = kept_ > 0 && kept_ == rank - 1;
    const int64_t pitch = keeps_lines ? out.count * reals_ : reals_;
    T* const cells = cells_.Reserve<T>(count * pitch);
    if (keeps_lines) contractor_.Contract(windows, rank - 1, pitch, cells);
    for (int i = 0; i < out.count; ++i) {
      if (!keeps_lines) {
        StridedWindows<T> one = windows;
        if (by_coordinates_) one.taps[i] = slopes[i], windows.ahead = 0;  // The cells will be here.
        if (kept_ >= 0) one.taps[kept_] = {}, one.cells += i * windows.strides[kept_];
        contractor_.Contract(one, rank, reals_, cells);
      }
      Dispatch<&DotWithValues<T>>()(args_, count, cells + keeps_lines * i * reals_, pitch, values,
                                    out.data + i * out.stride, out.point_stride);
    }
  }

  void EvaluateByCell(int count, const T* values, Results out) {
    const bool has_gaps =
        cell_reader_.Gather(box_, block_, count, grid_, args_.dtype, reals_, args_.fill);
    if (!values) return cell_reader_.Contract(block_.taps, box_.rank(), out.data);
    T* const cells = cells_.Reserve<T>(count * reals_);
    for (int a = 0; a < box_.rank(); ++a) {
      std::swap(block_.taps[a], block_.slopes[a]);
      cell_reader_.Contract(block_.taps, box_.rank(), cells);
      std::swap(block_.taps[a], block_.slopes[a]);
      Dispatch<&DotWithValues<T>>()(args_, count, cells, reals_, values, out.data + a * out.stride,
                                    out.point_stride);
    }
    for (int a = 0; has_gaps && !fills_ && a < box_.rank(); ++a) {
      const BoxAxis along = box_.axes()[a];
      for (int p = 0; p < count; ++p) {
        if (!along.MayTouch(block_.starts[a][p])) Clear(p, out.From(p));
      }
    }
  }

  // For a point with no cell. Its results are zeros, unless a coordinate is NaN.
  void Clear(int p, Results out) const {
    T zero = 0;
    for (int a = 0; args_.windows.coordinates.data && a < box_.rank(); ++a)
      zero += 0 * block_.taps[a](p, 0);
    for (int64_t i = 0; i < out.count; ++i) out.data[i * out.stride] = zero;
  }

  // One point's taps along an axis, less those that are left out.
  struct KeptTaps {
    int count;
    int32_t numbers[kMaxWeights], cells[kMaxWeights];
    int32_t adjacent[kMaxWeights];  // How many cells from each on lie side by side.
    bool reads_fill[kMaxWeights];
    T weights[kMaxWeights], slopes[kMaxSplineOrder + 1];
  };

  void EvaluateCopy(int p, const T* values, Results out) {
    const int rank = box_.rank();
    static constexpr uint64_t kNoOffset = 0;
    StridedWindows<T> window{1, nullptr, &kNoOffset, 0, {}, {}};
    Taps<T> slopes[kMaxWindowRank];
    int64_t all = reals_;
    for (int a = rank - 1; a >= 0; --a) {
      const BoxAxis& along = box_.axes()[a];
      KeptTaps& own = kept_taps_[a];
      int count = 0;
      for (int32_t i = 0, place = block_.starts[a][p]; i < along.size;
           ++i, place = along.Next(place)) {
        own.numbers[count] = i, own.cells[count] = along.Cell(place);
        own.reads_fill[count] = along.WholeCell(place) < 0;
        own.weights[count] = block_.taps[a](p, i);
        if (by_coordinates_) own.slopes[count] = block_.slopes[a](p, i);
        count += own.cells[count] >= 0 || fills_;
      }
      if ((own.count = count) == 0) return Clear(p, out);
      for (int i = count - 1; a == rank - 1 && i >= 0; --i)
        own.adjacent[i] =
            i + 1 < count && own.cells[i + 1] == own.cells[i] + 1 ? own.adjacent[i + 1] + 1 : 1;
      window.strides[a] = all, all *= count;
      window.taps[a] = {own.weights, 0, 1, count}, slopes[a] = {own.slopes, 0, 1, count};
    }
    const int64_t component = ComponentBytes(args_.dtype);
    T* const copy = copy_.Reserve<T>(IsHalf(args_.dtype) ? 2 * all : all);
    char* const stored = reinterpret_cast<char*>(IsHalf(args_.dtype) ? copy + all : copy);
    WithKnownWidth(reals_ * component,
                   [&](auto bytes) { CopyCells<0>(grid_, false, bytes, stored); });
    if (IsHalf(args_.dtype))
      Widen(args_.dtype, reinterpret_cast<char*>(copy), stored, all * component);
    window.cells = copy;
    if (kept_ < 0) return Evaluate(window, slopes, values, out);
    T found[kMaxWeights];
    Clear(p, out);
    const KeptTaps& own = kept_taps_[kept_];
    Evaluate(window, slopes, values, {found, own.count, own.count, 1});
    for (int i = 0; i < own.count; ++i) out.data[own.numbers[i]] = found[i];
  }

  // Of this axis and those after it. `from` is null beyond the shard. Returns the copy's end.
  template <int kAxis, class Bytes>
  char* CopyCells(const char* from, bool reads_fill, Bytes bytes, char* to) const {
    const KeptTaps& own = kept_taps_[kAxis];
    const int64_t stride = box_.axes()[kAxis].stride * bytes;
    for (int i = 0; i < own.count; ++i) {
      const char* const cell = from && own.cells[i] >= 0 ? from + own.cells[i] * stride : nullptr;
      if constexpr (kAxis < Geometry::kLast) {
        if (kAxis + 1 < box_.rank()) {
          to = CopyCells<kAxis + 1>(cell, reads_fill || own.reads_fill[i], bytes, to);
          continue;
        }
      }
      if (cell && own.adjacent[i] > 1) {
        std::memcpy(to, cell, own.adjacent[i] * bytes);
        to += (own.adjacent[i] - 1) * bytes, i += own.adjacent[i] - 1;
      } else if (cell) {
        CopyRow(to, cell, bytes);
      } else if (reads_fill || own.reads_fill[i]) {
        FillRow(to, bytes, args_.fill, ElementBytes(args_.dtype));
      } else {
        std::memset(to, 0, bytes);
      }
      to += bytes;
    }
    return to;
  }

  void Deliver(Points points, const T* out) {
    if (by_coordinates_) {
      for (int a = 0; a < results_; ++a) {
        T* const result =
            static_cast<T*>(args_.result) + a * args_.windows.batch * args_.windows.points;
        for (int p = 0; p < points.count; ++p) result[points[p]] = out[p * results_ + a];
      }
      return;
    }
    const int64_t row_bytes = results_ * ComponentBytes(args_.dtype);
    const char* rows = reinterpret_cast<const char*>(out);
    if (IsHalf(args_.dtype)) {
      char* const narrow = copy_.Reserve(points.count * row_bytes);
      Narrow(args_.dtype, narrow, rows, points.count * row_bytes);
      rows = narrow;
    }
    WithKnownWidth(row_bytes, [&](auto bytes) {
      for (int p = 0; p < points.count; ++p)
        CopyRow(static_cast<char*>(args_.result) + points[p] * bytes, rows + p * bytes, bytes);
    });
  }

  WeightGradientArgs args_;
  const Box box_;
  const bool by_coordinates_;      // Whether it is a gradient by those.
  const int kept_;                 // The axis by whose weights it is a gradient, or -1.
  const int64_t reals_, results_;  // In a cell, and for each point.
  const int ahead_;
  const bool fills_;
  bool reads_by_cell_, reads_in_place_;
  const char* grid_ = nullptr;  // Of the batch.
  PointBlock<T> block_;
  Contractor<T> contractor_;
  CellReader<T> cell_reader_;
  KeptTaps kept_taps_[kMaxWindowRank];
  Scratch values_, out_, cells_, copy_;
};

template <class T>
void InterpolateIn(const WeightGradientArgs& args, const Box& box, int64_t begin, int64_t end) {
  Interpolator<T> interpolator(args, box);
  for (int64_t next; begin < end; begin = next) {
    next = Min(end, (begin / args.windows.points + 1) * args.windows.points);
    interpolator.Run(begin, next);
  }
}

}  // namespace

void Interpolate(const WeightGradientArgs& args, const Box& box, int64_t begin, int64_t end) {
  const bool is_double = ComponentBytes(args.dtype) == 8;
  (is_double ? InterpolateIn<double> : InterpolateIn<float>)(args, box, begin, end);
}

}  // namespace jaxext::cpu
