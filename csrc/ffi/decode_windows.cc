#include "csrc/ffi/decode_windows.h"

#include "csrc/core/window.h"

namespace jaxext {
namespace {

// Takes the weights from the reader, but for axis `along` from `own`.
Windows ReadWindows(CallReader& reader, ffi::AnyBuffer grid, ffi::AnyBuffer starts,
                    ffi::AnyBuffer values, DType& dtype, int along = -1,
                    const ffi::AnyBuffer* own = nullptr) {
  Windows windows;
  const size_t batch = reader.Get<int32_t>("batch_rank"), axis = reader.Get<int32_t>("axis");
  windows.mode = OutOfRange{reader.Get<int32_t>("out_of_range")};
  windows.weighted = reader.Get<bool>("weighted");
  const auto cells = grid.dimensions(), points = starts.dimensions(), sizes = values.dimensions();
  const size_t rank = points.size() > batch ? points.back() : 0;
  const size_t first_size = axis + points.size() - 1 - batch;
  reader.Require(rank >= 1 && rank <= kMaxWindowRank && batch <= axis && axis < cells.size() &&
                     axis + rank <= cells.size() &&
                     (windows.weighted || first_size + rank <= sizes.size()),
                 "the arrays of windows do not have the ranks that the call says");
  const std::optional<DType> known = ToDType(grid.element_type());
  reader.Require(
      known && values.element_type() == grid.element_type() && starts.element_type() == ffi::S32,
      "windows need int32 starts, and a grid and values of one supported dtype");
  if (reader.error.failure()) return windows;
  dtype = *known;
  windows.rank = rank;
  windows.batch = Product(cells, 0, batch), windows.outer = Product(cells, batch, axis);
  windows.points = Product(points, batch, points.size() - 1);
  windows.channels = Product(cells, axis + rank, cells.size());
  windows.starts = static_cast<const int32_t*>(starts.untyped_data());
  for (size_t a = 0; a < rank; ++a) {
    windows.grid[a] = cells[axis + a];
    if (!windows.weighted) {
      windows.size[a] = sizes[first_size + a];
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
  reader.Require(Product(points, 0, batch) == windows.batch &&
                     static_cast<int64_t>(values.size_bytes()) == ValueBytes(windows, dtype),
                 "starts or values do not match their windows in size");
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
  return reader.error;
}

}  // namespace jaxext
