#include "csrc/ffi/decode_windows.h"

#include "csrc/core/window.h"

namespace jaxext {
namespace {

void ReadCoordinates(CallReader& reader, ffi::AnyBuffer array, Coordinates& coordinates) {
  coordinates.data = array.untyped_data();
  coordinates.dtype = ToDType(array.element_type()).value_or(DType::kBool);  // Validate refuses it.
  UnpackAxes(reader.Get<int32_t>("derivatives"), coordinates.derivatives);
  UnpackAxes(reader.Get<int32_t>("origins"), coordinates.origins);
}

void ReadVisitsAndPart(CallReader& reader, ffi::AnyBuffer otherwise, Windows& windows) {
  auto next = [&](ffi::DataType type, size_t count) {
    const ffi::AnyBuffer array = reader.Next(otherwise);
    reader.Require(array.element_type() == type && array.element_count() == count,
                   "the permutation or offsets do not match their windows in dtype or size");
    return array.untyped_data();
  };
  if (reader.GetOrZero<bool>("has_visits"))
    windows.visits = static_cast<const uint32_t*>(next(ffi::U32, windows.batch * windows.points));
  if (!reader.GetOrZero<bool>("is_part")) return;
  windows.part.lows = static_cast<const int32_t*>(next(ffi::S32, windows.rank));
  for (int a = 0; a < windows.rank; ++a)
    windows.part.whole[a] = reader.Get<int32_t>("whole_" + std::to_string(a));
}

// Takes the weights from the reader, but for axis `along` from `own`.
Windows ReadWindows(CallReader& reader, ffi::AnyBuffer grid, ffi::AnyBuffer starts,
                    ffi::AnyBuffer values, DType& dtype, int along = -1,
                    const ffi::AnyBuffer* own = nullptr) {
  Windows windows;
  const size_t batch = reader.Get<int32_t>("batch_rank"), axis = reader.Get<int32_t>("axis");
  windows.mode = OutOfRange{reader.Get<int32_t>("out_of_range")};
  windows.weighted = reader.Get<bool>("weighted");
  UnpackAxes(reader.GetOrZero<int32_t>("axis_modes"), windows.axis_modes);
  const int spline_size = reader.GetOrZero<int32_t>("spline_size");
  const size_t lead = spline_size != 0;  // Where the batch begins in the starts.
  const auto cells = grid.dimensions(), points = starts.dimensions(), sizes = values.dimensions();
  const size_t rank = points.size() > batch ? points[lead ? 0 : points.size() - 1] : 0;
  const size_t first_size = axis + points.size() - 1 - batch;
  reader.Require(rank >= 1 && rank <= kMaxWindowRank && batch <= axis && axis < cells.size() &&
                     axis + rank <= cells.size() &&
                     (windows.weighted || first_size + rank <= sizes.size()),
                 "the arrays of windows do not have the ranks that the call says");
  const std::optional<DType> known = ToDType(grid.element_type());
  reader.Require(known && values.element_type() == grid.element_type() &&
                     (spline_size || starts.element_type() == ffi::S32),
                 "windows need int32 starts, and a grid and values of one supported dtype");
  if (reader.error.failure()) return windows;
  dtype = *known;
  windows.rank = rank;
  windows.batch = Product(cells, 0, batch), windows.outer = Product(cells, batch, axis);
  windows.points = Product(points, lead + batch, lead + points.size() - 1);
  windows.channels = Product(cells, axis + rank, cells.size());
  if (spline_size) ReadCoordinates(reader, starts, windows.coordinates);
  if (!spline_size) windows.starts = static_cast<const int32_t*>(starts.untyped_data());
  for (size_t a = 0; a < rank; ++a) {
    windows.grid[a] = cells[axis + a];
    if (spline_size || !windows.weighted) {
      windows.size[a] = spline_size ? spline_size : sizes[first_size + a];
      continue;
    }
    const ffi::AnyBuffer weights = static_cast<int>(a) == along ? *own : reader.Next(grid);
    windows.size[a] = weights.dimensions().size() ? weights.dimensions().back() : 0;
    if (static_cast<int>(a) != along) windows.weights[a] = weights.untyped_data();
    reader.Require(ToDType(weights.element_type()) == RealOf(dtype) &&
                       static_cast<int64_t>(weights.size_bytes()) ==
                           WeightExtent(windows, dtype, a, nullptr).bytes,
                   "weights do not match their windows in dtype or size");
  }
  reader.Require(Product(points, lead, lead + batch) == windows.batch &&
                     static_cast<int64_t>(values.size_bytes()) == ValueBytes(windows, dtype),
                 "starts or values do not match their windows in size");
  ReadVisitsAndPart(reader, grid, windows);
  return windows;
}

}  // namespace

ffi::Error Decode(ffi::AnyBuffer grid, ffi::AnyBuffer starts, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, ReadWindowsArgs& args) {
  CallReader reader(attributes, rest);
  args.windows = ReadWindows(reader, grid, starts, result, args.dtype);
  reader.GetFill(args.fill);
  args.grid = grid.untyped_data();
  args.result = result.untyped_data();
  return reader.error;
}

ffi::Error Decode(ffi::AnyBuffer values, ffi::AnyBuffer starts, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, AddWindowsArgs& args) {
  CallReader reader(attributes, rest);
  if (reader.Get<bool>("has_grid")) {
    const ffi::AnyBuffer grid = reader.Next(result);
    reader.Require(
        grid.element_type() == result.element_type() && grid.dimensions() == result.dimensions(),
        "the grid must have the result's dtype and shape");
    args.grid = grid.untyped_data();
  }
  args.windows = ReadWindows(reader, result, starts, values, args.dtype);
  args.op = Op{reader.Get<int32_t>("op")};
  args.values = values.untyped_data();
  args.result = result.untyped_data();
  return reader.error;
}

ffi::Error Decode(ffi::AnyBuffer grid, ffi::AnyBuffer starts, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, WeightGradientArgs& args) {
  CallReader reader(attributes, rest);
  const ffi::AnyBuffer values = reader.Next(grid);
  args.axis = reader.Get<int32_t>("along");
  args.windows = ReadWindows(reader, grid, starts, values, args.dtype, args.axis, &result);
  args.grid = grid.untyped_data();
  args.values = values.untyped_data();
  args.result = result.untyped_data();
  if (attributes.Find<int64_t>("fill_low")) reader.GetFill(args.fill);
  reader.Require(reader.error.failure() ||
                     (args.axis >= 0 && args.axis < args.windows.rank &&
                      ResultExtent(args).bytes == static_cast<int64_t>(result.size_bytes())),
                 "the gradient does not match its windows in axis or size");
  return reader.error;
}

ffi::Error Decode(ffi::AnyBuffer input, ffi::AnyBuffer result, Attributes attributes,
                  SplineFilterArgs& args) {
  AttributeReader reader{attributes};
  const size_t axis = reader.Get<int32_t>("axis");
  const auto shape = input.dimensions();
  if (axis >= shape.size() || !(shape == result.dimensions()) ||
      input.element_type() != result.element_type())
    return Refuse("a filter's input must have its axis, and the shape and dtype of its result");
  args = {ToDType(input.element_type()).value_or(DType::kBool),  // Validate refuses it.
          reader.Get<int32_t>("order"),
          OutOfRange{reader.Get<int32_t>("out_of_range")},
          Product(shape, 0, axis),
          shape[axis],
          Product(shape, axis + 1, shape.size()),
          input.untyped_data(),
          result.untyped_data()};
  return reader.error;
}

}  // namespace jaxext
