// `interpolate` and its gradients, a block of points at a time. Windows inside the grid are read
// line by line, and any other cell by cell.
#include <algorithm>

#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/window/cell_reader.h"
#include "csrc/cpu/window/contract.h"

namespace jaxext::cpu {
namespace {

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
        grid_bytes_(box_.cells() * reals_ * ComponentBytes(args.dtype)),
        ahead_(WindowsAhead(WindowBytes(args.windows, args.dtype), grid_bytes_)),
        fills_(HasFill(args) && std::all_of(box_.axes(), box_.axes() + box_.rank(),
                                            [](const BoxAxis& along) { return along.low == 0; })),
        grids_(args.grid, grid_bytes_, args.windows.points),
        cell_reader_(args, box_, fills_) {
    if (kept_ >= 0) args_.windows.weights[kept_] = nullptr;
    if (!args.windows.visits ||
        !Takes("planned_points", PaysToFollowPlan(args.windows, args.dtype)))
      args_.windows.visits = nullptr;
    // Half precision is widened as it is copied.
    reads_lines_ = !IsHalf(args.dtype) && box_.cells() * reals_ <= UINT32_MAX;
    for (const BoxAxis& along : box_.all_axes)
      reads_lines_ &= along.size <= along.n, is_empty_ |= along.size == 0;
    reads_lines_ = reads_lines_ && Takes("read_by_line", Geometry(args.windows).block > 1);
  }

  void Run(int64_t begin, int64_t end) {
    const Windows& windows = args_.windows;
    const int64_t step = BlockPoints(windows, args_.dtype);
    for (int count; begin < end; begin += count) {
      const int64_t first = windows.visits ? begin - begin % windows.points : 0;  // Of the batch.
      const int64_t stop = windows.visits ? Min(end, first + windows.points) : end;
      Points points{begin, nullptr, count = Min(step, stop - begin)};
      grids_.Find(begin, count);
      uint32_t list[kMostBlockPoints + kPointsAhead];
      if (windows.visits) {
        for (int p = 0; p < count + kPointsAhead; ++p)
          list[p] = Min<uint32_t>(windows.visits[Min(begin + p, stop - 1)], windows.points - 1);
        points = {first, list, count};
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
        args_.axis < 0 ? nullptr : RowsOf<T>(points, args_.values, args_.dtype, reals_, values_[0]);
    const bool is_direct = !points.list && (!IsHalf(args_.dtype) || by_coordinates_);
    Results out{nullptr, results_, results_, 1};
    if (is_direct && by_coordinates_)
      out = {nullptr, results_, 1, args_.windows.batch * args_.windows.points};
    out.data = is_direct ? static_cast<T*>(args_.result) + points.first * out.point_stride
                         : out_.Reserve<T>(points.count * results_);
    for (int p = 0; is_empty_ && p < points.count; ++p) Clear(p, out.From(p));
    if (!is_empty_ && !(reads_lines_ && TryByLine(points.count, values, out)))
      EvaluateByCell({0, nullptr, points.count}, values, out);
    if (!is_direct) Deliver(points, out.data);
  }

  // Returns false, having done nothing, if most of the windows are at an edge.
  bool TryByLine(int count, const T* values, Results out) {
    const Corners corners(box_, block_.starts, grids_.addresses, count, reals_,
                          __builtin_ctz(sizeof(T)));
    if (Takes("mostly_edges", IsMostlyEdges(args_.windows, args_.dtype, corners.at_edge, count)))
      return false;
    const int ahead = MovesAlongLines(corners.offsets, count, reals_) ? 0 : ahead_;
    const T* const grid = reinterpret_cast<const T*>(grids_.addresses[0]);
    StridedWindows<T> windows{count, grid, corners.offsets, ahead, {}, {}};
    for (int a = 0; a < box_.rank(); ++a) {
      windows.strides[a] = box_.axes()[a].stride * reals_;
      windows.taps[a] = block_.taps[a];
    }
    EvaluateByLine(windows, values, out);
    if (corners.inside == count) return true;
    uint32_t list[kMostBlockPoints + kPointsAhead];
    int listed = 0;
    for (int i = 0, others = corners.ListOthers(list); i < others; ++i) {
      const int p = list[i];
      corners.whereabouts[p] == kOutside && !fills_ ? Clear(p, out.From(p))
                                                    : void(list[listed++] = p);
    }
    if (listed == 0) return true;
    std::fill_n(list + listed, kPointsAhead, 0);
    const Points some{0, list, listed};
    const DType wide = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
    const Results found{found_.Reserve<T>(listed * out.count), out.count, out.count, 1};
    EvaluateByCell(some, values ? RowsOf<T>(some, values, wide, reals_, values_[1]) : nullptr,
                   found);
    for (int p = 0; p < listed; ++p) {
      for (int64_t i = 0; i < out.count; ++i)
        out.From(list[p]).data[i * out.stride] = found.From(p).data[i];
    }
    return true;
  }

  void EvaluateByLine(StridedWindows<T>& windows, const T* values, Results out) {
    const int rank = box_.rank(), count = windows.count;
    if (!values) return contractor_.Contract(windows, rank, reals_, out.data);
    const bool keeps_lines = kept_ > 0 && kept_ == rank - 1;
    const int64_t pitch = keeps_lines ? out.count * reals_ : reals_;
    T* const cells = cells_.Reserve<T>(count * pitch);
    if (keeps_lines) contractor_.Contract(windows, rank - 1, pitch, cells);
    for (int i = 0; i < out.count; ++i) {
      if (!keeps_lines) {
        StridedWindows<T> one = windows;
        // The cells will then be in the cache.
        if (by_coordinates_) one.taps[i] = block_.slopes[i], windows.ahead = 0;
        if (kept_ >= 0) one.taps[kept_] = {}, one.cells += i * windows.strides[kept_];
        contractor_.Contract(one, rank, reals_, cells);
      }
      Dispatch<&DotWithValues<T>>()(args_, count, cells + keeps_lines * i * reals_, pitch, values,
                                    out.data + i * out.stride, out.point_stride);
    }
  }

  void EvaluateByCell(Points some, const T* values, Results out) {
    cell_reader_.Load(block_, grids_.addresses, some);
    if (!values) cell_reader_.Contract(out.data);
    if (!values && args_.windows.coordinates.data) return;
    T* const cells = cells_.Reserve<T>(some.count * reals_);
    for (int i = 0; values && i < out.count; ++i) {
      cell_reader_.Contract(cells, i);
      Dispatch<&DotWithValues<T>>()(args_, some.count, cells, reals_, values,
                                    out.data + i * out.stride, out.point_stride);
    }
    // A tap or a point that has no cell gets zeros, even from factors that are not finite.
    const TapOffsets& offsets = cell_reader_.offsets();
    for (int a = 0; offsets.has_gaps() && !fills_ && a < box_.rank(); ++a) {
      for (int p = 0; p < some.count; ++p) {
        int64_t all = -1;
        for (int tap = 0; tap < box_.axes()[a].size; ++tap) {
          all &= offsets.Of(a, tap)[p];
          if (a == kept_ && offsets.Of(a, tap)[p] < 0) out.From(p).data[tap] = 0;
        }
        if (all < 0) Clear(some[p], out.From(p));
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
      char* const narrow = found_.Reserve(points.count * row_bytes);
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
  const int64_t grid_bytes_;       // Of a batch.
  const int ahead_;
  const bool fills_;
  bool reads_lines_, is_empty_ = false;  // The second is whether the windows are.
  Grids grids_;
  PointBlock<T> block_;
  Contractor<T> contractor_;
  CellReader<T> cell_reader_;
  Scratch values_[2], out_, cells_, found_;
};

}  // namespace

void Interpolate(const WeightGradientArgs& args, const Box& box, int64_t begin, int64_t end) {
  if (ComponentBytes(args.dtype) == 8) return Interpolator<double>(args, box).Run(begin, end);
  Interpolator<float>(args, box).Run(begin, end);
}

}  // namespace jaxext::cpu
