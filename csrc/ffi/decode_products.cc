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
    const size_t axis = batch + GetOrZero<int32_t>("outer_rank");
    const auto sizes = by_col.dimensions();
    const size_t rank = sizes.size();
    Require(batch <= axis && axis < rank && heads < rank - axis &&
                by_row.dimensions().size() == rank && cols.dimensions().size() > batch,
            "a product's arrays do not have the ranks that it says");
    if (error.failure()) return;
    batch_rank_ = batch;
    outer = Product(sizes, batch, axis);
    shape = {Product(sizes, 0, batch),
             by_row.dimensions()[axis],
             sizes[axis],
             cols.dimensions()[batch],
             Product(sizes, axis + 1, axis + 1 + heads),
             Product(sizes, axis + 1 + heads, rank)};
    RequireLikeResult(by_row, by_col);
    dtype = ToDType(by_col.element_type()).value_or(DType::kBool);  // Validate refuses that.
  }

  void RequireLikeResult(ffi::AnyBuffer buffer, ffi::AnyBuffer x) {
    Require(buffer.element_type() == x.element_type() &&
                Has(buffer, outer * shape.rows * shape.heads * shape.width),
            "a product's dense arrays do not match");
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

  // Returns whether `count` factors in each batch are real, with a complex `dtype`.
  bool IsRealPart(ffi::AnyBuffer buffer, DType dtype, int64_t count) {
    const DType own = ToDType(buffer.element_type()).value_or(DType::kBool);
    Require((own == dtype || own == RealOf(dtype)) && Has(buffer, count),
            "a product's factors do not match it in dtype or size");
    return own != dtype;
  }

  // `by_matrix` is any array of shape (*batch, matrices, ...).
  Codes ReadCodes(ffi::AnyBuffer by_matrix, DType dtype) {
    const ffi::AnyBuffer codes = Next(by_matrix), values = Next(by_matrix),
                         owners = Next(by_matrix);
    const DType own = ToDType(codes.element_type()).value_or(DType::kBool);
    Require(own >= DType::kUint8 && own <= DType::kUint32 && Has(codes, shape.m) &&
                Min(by_matrix.dimensions().size(), values.dimensions().size()) > batch_rank_,
            "a product's codes do not match it");
    if (error.failure()) return {};
    const int64_t count = values.dimensions()[batch_rank_];
    return {static_cast<int32_t>(ElementBytes(own)), codes.untyped_data(),  count,
            by_matrix.dimensions()[batch_rank_],     values.untyped_data(), Words(owners, count),
            IsRealPart(values, dtype, count)};
  }

  Addend ReadAddend(ffi::AnyBuffer x, DType dtype) {
    const ffi::AnyBuffer y = Next(x), alpha = Next(x), beta = Next(x);
    RequireLikeResult(y, x);
    return {y.untyped_data(), alpha.untyped_data(), beta.untyped_data(),
            IsRealPart(alpha, dtype, shape.heads), IsRealPart(beta, dtype, shape.heads)};
  }

  int64_t outer = 1;
  ProductShape shape;

 private:
  bool Has(ffi::AnyBuffer buffer, int64_t in_each_batch) const {
    return static_cast<int64_t>(buffer.element_count()) == shape.batch * in_each_batch;
  }

  size_t batch_rank_ = 0;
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
  const bool weighted = reader.Get<bool>("weighted");
  const ffi::AnyBuffer weights = weighted ? reader.Next(x) : x;
  if (reader.Get<bool>("permuted")) args.weight_positions = reader.Words(reader.Next(x), shape.m);
  if (reader.Get<bool>("planned")) {
    plan.bins = reader.Words(reader.Next(x), shape.m);
    plan.positions = reader.Words(reader.Next(x), shape.m);
  }
  if (reader.GetOrZero<bool>("coded")) args.codes = reader.ReadCodes(weights, args.dtype);
  if (reader.GetOrZero<bool>("adds")) args.addend = reader.ReadAddend(x, args.dtype);
  if (weighted) {
    const DType own = ToDType(weights.element_type()).value_or(DType::kBool);
    args.single_weights = RealOf(own) == DType::kFloat32 && ComponentBytes(args.dtype) == 8;
    const DType single = IsComplex(args.dtype) ? DType::kComplex64 : DType::kFloat32;
    args.real_weights =
        reader.IsRealPart(weights, args.single_weights ? single : args.dtype,
                          (args.codes.bytes ? args.codes.matrices : shape.m) * shape.heads);
    args.weights = weights.untyped_data();
  }
  args.outer = reader.outer;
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
  args.real_part = reader.IsRealPart(result, args.dtype, args.shape.m * args.shape.heads);
  args.a = a.untyped_data();
  args.b = b.untyped_data();
  args.result = result.untyped_data();
  return reader.error;
}

ffi::Error Decode(ffi::AnyBuffer a, ffi::AnyBuffer b, ffi::RemainingArgs rest,
                  ffi::AnyBuffer result, Attributes attributes, BilinearFormsArgs& args) {
  ProductReader reader(attributes, rest);
  const ffi::AnyBuffer starts = reader.Next(a), cols = reader.Next(a);
  reader.ReadShape(a, b, cols, args.dtype);
  const ProductShape& shape = args.shape = reader.shape;
  args.starts = reader.Words(starts, shape.rows + 1);
  args.cols = reader.Words(cols, shape.m);
  args.codes = reader.ReadCodes(result, args.dtype);
  reader.Require(!reader.IsRealPart(result, args.dtype, args.codes.matrices * shape.heads),
                 "forms have the dtype of their vectors");
  args.a = a.untyped_data();
  args.b = b.untyped_data();
  args.result = result.untyped_data();
  return reader.error;
}

}  // namespace jaxext
