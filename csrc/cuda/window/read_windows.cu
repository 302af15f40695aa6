// `patches`, `interpolate` and its gradients.
#include "csrc/cuda/tuning.h"
#include "csrc/cuda/window/interpolate.h"
#include "csrc/cuda/window/read_lines.h"
#include "csrc/cuda/window/read_small.h"

namespace jaxext::cuda {
namespace {

// Adjacent threads copy adjacent units of a line.
template <class Unit>
struct CopyPatches {
  WindowView view;
  int64_t columns;  // Units in a cell.
  const Unit* grid;
  Unit* result;
  Unit fill;

  JAXEXT_HD void operator()(int64_t item) const {
    int64_t row = item, offsets[kMaxWindowRank];
    const int64_t column = Peel(row, columns);
    JAXEXT_UNROLL
    for (int a = Geometry::kLast; a >= 0; --a) offsets[a] = Peel(row, view.axes[a].size);
    int64_t point = Peel(row, view.points), batch = row, cell = row;
    Peel(batch, view.outer);
    point += batch * view.points;
    bool is_inside = true;
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a) {
      const int64_t own =
          view.Axis(a).Cell(view.axes[a].After(view.StoredStart(point, a), offsets[a]));
      is_inside &= own >= 0;
      cell = cell * view.axes[a].n + own;
    }
    Unit value = fill;
    if (is_inside) value = Load(grid + cell * columns + column);
    Store(result + item, value);
  }
};

template <class T, int kSize>
void LaunchSmall(const WindowReader<T, 1>& reader, Stream& stream) {
  const int64_t items = reader.points * reader.columns, rank = kMaxWindowRank - reader.view.first;
  if (rank == 1) LaunchEach(stream, items, ReadSmall<T, 1, kSize>{reader});
  if (rank == 2) LaunchEach(stream, items, ReadSmall<T, 2, kSize>{reader});
  if (rank == 3) LaunchEach(stream, items, ReadSmall<T, 3, kSize>{reader});
}

template <class T>
void ReadWeighted(const ReadWindowsArgs& read, Stream& stream) {
  const WeightGradientArgs args = AsGradient(read);
  auto by_lines = [&](const auto& kernel) { stream.Launch(kernel, kernel.blocks()); };
  switch (ChooseReadPath(read)) {
    case ReadPath::kGeneral:
      return LaunchInterpolate(args, stream);
    case ReadPath::kNearest:
      return LaunchSmall<T, 1>(WindowReader<T, 1>(args), stream);
    case ReadPath::kLinear:
      return LaunchSmall<T, 2>(WindowReader<T, 1>(args), stream);
    case ReadPath::kLines:
      return by_lines(ReadLines<T, 1>(args));
    case ReadPath::kLinesOfPairs:
      return by_lines(ReadLines<T, 2>(args));
  }
}

}  // namespace

Status LaunchReadWindows(const ReadWindowsArgs& args, CUstream_st* native_stream) {
  if (Status status = ValidateAligned(args); !status.ok()) return status;
  Stream stream(native_stream);
  if (args.windows.weighted) {
    ComponentBytes(args.dtype) == 8 ? ReadWeighted<double>(args, stream)
                                    : ReadWeighted<float>(args, stream);
    return stream.status();
  }
  const int64_t element = ElementBytes(args.dtype), cell_bytes = args.windows.channels * element;
  WithUnit(WidestAccess(args.grid, args.result, cell_bytes), [&](auto fill) {
    using Unit = decltype(fill);
    for (size_t i = 0; i < sizeof(Unit); ++i)
      reinterpret_cast<char*>(&fill)[i] = args.fill[i % element];
    LaunchEach(stream, ResultExtent(args).bytes / sizeof(Unit),
               CopyPatches<Unit>{WindowView(args.windows), cell_bytes / int64_t{sizeof(Unit)},
                                 static_cast<const Unit*>(args.grid),
                                 static_cast<Unit*>(args.result), fill});
  });
  return stream.status();
}

Status LaunchWeightGradient(const WeightGradientArgs& args, CUstream_st* native_stream) {
  if (Status status = ValidateAligned(args); !status.ok()) return status;
  Stream stream(native_stream);
  LaunchInterpolate(args, stream);
  return stream.status();
}

}  // namespace jaxext::cuda
