#include "csrc/ffi/decode_products.h"

#include "csrc/core/product.h"

namespace jaxext {
namespace {

// Checks each array's size against the shape.
class ProductReader : public CallReader {
 public:
  using CallReader::CallReader;

  // From the dense arrays that the rows and the columns pick from.
  void ReadShape(ffi::AnyBuffer by_row, ffi::AnyBuffer by_col, ffi::AnyBuffer cols, DType& dtype) {
    const size_t batch = Get<int32_t>("batch_rank"), heads = Get<int32_t>("head_rank");
    const auto sizes = by_col.dimensions();
    const size_t rank = sizes.size();
    Require(batch < rank && heads < rank - batch && by_row.dimensions().size() == rank &&
                cols.dimensions().size() > batch,
            "a product's arrays do not have the ranks that it says");
    if (error.failure()) return;
    shape = {Product(sizes, 0, batch),
             by_row.dimensions()[batch],
             sizes[batch],
             cols.dimensions()[batch],
             Product(sizes, batch + 1, batch + 1 + heads),
             Product(sizes, batch + 1 + heads, rank)};
    Require(by_row.element_type() == by_col.element_type() &&
                Has(by_row, shape.rows * shape.heads * shape.width),
            "a product's dense arrays do not match");
    dtype = ToDType(by_col.element_type()).value_or(DType::kBool);  // Validate refuses that.
  }

  Indices ReadIndices(ffi::AnyBuffer buffer, const char* column_name, const char* wrap_name,
                      const char* rule_name, int64_t& stride) {
    const int column = Get<int32_t>(column_name);
    const int64_t own_stride = column < 0 ? 1 : 2;
    Require(
        column < 2 && (stride == 0 || stride == own_stride) && Has(buffer, shape.m * own_stride),
        "a product's indices do not match");
    stride = own_stride;
    const DType dtype = ToDType(buffer.element_type()).value_or(DType::kBool);
    const char* data = static_cast<const char*>(buffer.untyped_data());
    if (column == 1 && buffer.element_count() > 0) data += ElementBytes(dtype);
    return {data, dtype, Get<bool>(wrap_name), OutOfRange{Get<int32_t>(rule_name)}};
  }

  // `rows` is null if they are compressed.
  Entries ReadEntries(const ffi::AnyBuffer* rows, ffi::AnyBuffer cols) {
    Entries entries;
    entries.stride = 0;
    entries.cols =
        ReadIndices(cols, "cols_column", "cols_wrap_negative", "cols_out_of_range", entries.stride);
    if (rows) {
      entries.rows = ReadIndices(*rows, "rows_column", "rows_wrap_negative", "rows_out_of_range",
                                 entries.stride);
    }
    return entries;
  }

  const uint32_t* Words(ffi::AnyBuffer buffer, int64_t count) {
    Require(buffer.element_type() == ffi::DataType::U32 && Has(buffer, count),
            "a product's starts, positions and plan must be uint32, and match it in size");
    return static_cast<const uint32_t*>(buffer.untyped_data());
  }

  // Returns whether an array with a value for each entry and head is real, with a complex `dtype`.
  bool IsRealPart(ffi::AnyBuffer buffer, DType dtype) {
    const DType own = ToDType(buffer.element_type()).value_or(DType::kBool);
    Require((own == dtype || own == RealOf(dtype)) && Has(buffer, shape.m * shape.heads),
            "a product's values for its entries do not match it in dtype or size");
    return own != dtype;
  }

  ProductShape shape;

 private:
  bool Has(ffi::AnyBuffer buffer, int64_t in_each_batch) const {
    return static_cast<int64_t>(buffer.element_count()) == shape.batch * in_each_batch;
  }
};

}  // namespace

ffi::Error DecodeSparseMatmul(ffi::AnyBuffer x, ffi::AnyBuffer cols, ffi::RemainingArgs rest,
                              ffi::AnyBuffer result, Attributes attributes, SparseMatmulArgs& args,
                              cuda::Plan& plan) {
  ProductReader reader(attributes, rest);
  reader.ReadShape(result, x, cols, args.dtype);
  const ProductShape& shape = args.shape = reader.shape;
  const ffi::AnyBuffer rows = reader.Next(x);
  const bool compressed = reader.Get<bool>("compressed");
  args.entries = reader.ReadEntries(compressed ? nullptr : &rows, cols);
  args.entries.rows.sorted = reader.Get<bool>("sorted");
  args.dropped_cols_read_zeros = reader.Get<bool>("dropped_cols_read_zeros");
  if (compressed) args.starts = reader.Words(rows, shape.rows + 1);
  if (reader.Get<bool>("weighted")) {
    const ffi::AnyBuffer weights = reader.Next(x);
    args.real_weights = reader.IsRealPart(weights, args.dtype);
    args.weights = weights.untyped_data();
  }
  if (reader.Get<bool>("permuted")) args.weight_positions = reader.Words(reader.Next(x), shape.m);
  if (reader.Get<bool>("planned")) {
    plan.bins = reader.Words(reader.Next(x), shape.m);
    plan.positions = reader.Words(reader.Next(x), shape.m);
  }
  args.x = x.untyped_data();
  args.result = result.untyped_data();
  return reader.error;
}

ffi::Error Decode(ffi::AnyBuffer a, ffi::AnyBuffer b, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, SampledDotArgs& args) {
  ProductReader reader(attributes, rest);
  const ffi::AnyBuffer rows = reader.Next(a), cols = reader.Next(a);
  reader.ReadShape(a, b, cols, args.dtype);
  args.shape = reader.shape;
  args.entries = reader.ReadEntries(&rows, cols);
  args.real_part = reader.IsRealPart(result, args.dtype);
  args.a = a.untyped_data();
  args.b = b.untyped_data();
  args.result = result.untyped_data();
  return reader.error;
}

}  // namespace jaxext
