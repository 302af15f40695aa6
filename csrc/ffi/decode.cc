#include "csrc/ffi/decode.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "csrc/core/validate.h"

namespace jaxext {
namespace {

using Dimensions = ffi::AnyBuffer::Dimensions;

[[gnu::noinline]] std::string Show(Dimensions dimensions) {
  std::string text;
  for (int64_t size : dimensions) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + ")";
}

// Unlike std::equal, this is not a call.
bool AreEqual(const int64_t* a, const int64_t* b, int count) {
  bool equal = true;
  for (int i = 0; i < count; ++i) equal &= a[i] == b[i];
  return equal;
}

// `binned` has the axes of n, and `picked` has the axes of the indices in their place. With
// `slices`, those are followed by the axes of a slice.
ffi::Error DecodeIndexing(ffi::AnyBuffer binned, ffi::AnyBuffer indices, ffi::AnyBuffer picked,
                          AttributeReader& reader, Shape& shape, Indices& rule,
                          Slices* slices = nullptr) {
  const int batch_rank = reader.Get<int32_t>("batch_rank"), axis = reader.Get<int32_t>("axis");
  const int span = reader.Get<int32_t>("span");
  rule.wrap_negative = reader.Get<bool>("wrap_negative");
  rule.out_of_range = static_cast<OutOfRange>(reader.Get<int32_t>("out_of_range"));
  if (reader.error.failure()) return reader.error;

  const Dimensions bins = binned.dimensions(), places = indices.dimensions();
  const Dimensions values = picked.dimensions();
  const int rank = bins.size(), index_rank = places.size();
  if (batch_rank < 0 || batch_rank > axis || span < 0 || axis > rank - span ||
      batch_rank > index_rank) {
    return Refuse("batch_rank " + std::to_string(batch_rank) + ", axis " + std::to_string(axis) +
                  " and span " + std::to_string(span) + " do not fit an operand of shape " +
                  Show(bins) + " and indices of shape " + Show(places));
  }
  const int slice_axis = axis + index_rank - batch_rank;
  const int inner_axis = slice_axis + (slices ? span : 0);
  if (static_cast<int>(values.size()) != inner_axis + rank - axis - span ||
      !AreEqual(places.begin(), bins.begin(), batch_rank) ||
      !AreEqual(bins.begin(), values.begin(), axis) ||
      !AreEqual(places.begin() + batch_rank, values.begin() + axis, index_rank - batch_rank) ||
      !AreEqual(bins.begin() + axis + span, values.begin() + inner_axis, rank - axis - span)) {
    return Refuse("values of shape " + Show(values) + " do not fit an operand of shape " +
                  Show(bins) + " and indices of shape " + Show(places) + " at axis " +
                  std::to_string(axis));
  }
  if (binned.element_type() != picked.element_type()) {
    return Refuse("the values and the result must have the same dtype");
  }
  rule.dtype = ToDType(indices.element_type()).value_or(DType::kBool);  // Validate refuses it.
  rule.data = indices.untyped_data();
  shape = {Product(bins, 0, batch_rank), Product(bins, batch_rank, axis),
           Product(bins, axis, axis + span), Product(values, axis, inner_axis),
           Product(bins, axis + span, rank)};
  if (!slices) return ffi::Error::Success();
  if (span > kMostSliceAxes) return Refuse("a slice has too many axes");
  slices->count = Product(places, 0, index_rank);
  slices->rank = span;
  for (int a = 0; a < span; ++a)
    slices->axes[a] = {bins[axis + a], values[slice_axis + a], nullptr};
  return ffi::Error::Success();
}

// All of a scatter but the arrays that may follow the indices.
ffi::Error DecodeUpdates(ffi::AnyBuffer updates, ffi::AnyBuffer indices, ffi::AnyBuffer result,
                         AttributeReader& reader, ScatterArgs& args, Slices* slices = nullptr) {
  args.op = static_cast<Op>(reader.Get<int32_t>("op"));
  const std::optional<DType> dtype = ToDType(result.element_type());
  if (!dtype) return Refuse("the dtype of the values is not one that scatter supports");
  args.dtype = *dtype;
  args.updates = updates.untyped_data();
  args.result = result.untyped_data();
  return DecodeIndexing(result, indices, updates, reader, args.shape, args.indices, slices);
}

// The data of an array that has the dtype and shape of `like`, if it does.
std::optional<const void*> DataLike(ffi::AnyBuffer like, ffi::RemainingArgs rest, size_t number) {
  const auto buffer = rest.get<ffi::AnyBuffer>(number);
  const Dimensions shape = like.dimensions();
  if (!buffer.has_value() || buffer->element_type() != like.element_type() ||
      buffer->dimensions().size() != shape.size() ||
      !AreEqual(buffer->dimensions().begin(), shape.begin(), shape.size())) {
    return std::nullopt;
  }
  return buffer->untyped_data();
}

ffi::Error DecodeOperand(ffi::RemainingArgs rest, size_t number, ffi::AnyBuffer result,
                         ScatterArgs& args) {
  const std::optional<const void*> operand = DataLike(result, rest, number);
  if (!operand) {
    return Refuse("the operand must have the result's dtype and its shape, " +
                  Show(result.dimensions()));
  }
  args.operand = *operand;
  return ffi::Error::Success();
}

size_t CountWithoutBallast(ffi::RemainingArgs rest, Attributes attributes) {
  return rest.size() - (rest.size() > 0 && attributes.Find<bool>("ballast"));
}

}  // namespace

ffi::Error Refuse(const std::string& why) { return ffi::Error::InvalidArgument("jaxext: " + why); }

void AttributeReader::Miss(std::string_view name) {
  if (error.failure()) return;
  error = Refuse("attribute " + std::string(name) + " is missing or has the wrong type");
}

std::optional<DType> ToDType(ffi::DataType type) {
  using T = ffi::DataType;
  static constexpr T kInDTypeOrder[] = {T::PRED, T::S8,  T::S16, T::S32, T::S64,
                                        T::U8,   T::U16, T::U32, T::U64, T::F16,
                                        T::BF16, T::F32, T::F64, T::C64, T::C128};
  static constexpr auto kByType = [] {
    std::array<std::optional<DType>, 256> table{};
    int number = 0;
    for (T each : kInDTypeOrder) table[static_cast<uint8_t>(each)] = std::optional{DType{number++}};
    return table;
  }();
  return kByType[static_cast<uint8_t>(type)];
}

int64_t Product(Dimensions dimensions, size_t begin, size_t end) {
  int64_t product = 1;
  for (size_t i = begin; i < end; ++i) product *= dimensions[i];
  return product;
}

[[gnu::flatten]] ffi::Error DecodeGather(ffi::AnyBuffer operand, ffi::AnyBuffer indices,
                                         ffi::AnyBuffer result, Attributes attributes,
                                         GatherArgs& args) {
  AttributeReader reader{attributes};
  reader.GetFill(args.fill);
  ffi::Error error = DecodeIndexing(operand, indices, result, reader, args.shape, args.indices);
  if (error.failure()) return error;
  const std::optional<DType> dtype = ToDType(operand.element_type());
  if (!dtype) return Refuse("the dtype of the values is not one that gather supports");
  args.element_bytes = ElementBytes(*dtype);
  args.operand = operand.untyped_data();
  args.result = result.untyped_data();
  return error;
}

[[gnu::flatten]] ffi::Error DecodeScatter(ffi::AnyBuffer updates, ffi::AnyBuffer indices,
                                          ffi::RemainingArgs rest, ffi::AnyBuffer result,
                                          Attributes attributes, ScatterArgs& args,
                                          cuda::Plan& plan) {
  AttributeReader reader{attributes};
  args.indices.sorted = reader.Get<bool>("sorted");
  args.indices.unique = reader.Get<bool>("unique");
  ffi::Error error = DecodeUpdates(updates, indices, result, reader, args);
  if (error.failure()) return error;
  size_t next = 0;
  const size_t count = CountWithoutBallast(rest, attributes);
  if (count > 3) return Refuse("scatter takes at most five arrays");
  if (count % 2) {
    if (ffi::Error bad = DecodeOperand(rest, next++, result, args); bad.failure()) return bad;
  }
  for (const uint32_t** array : {&plan.bins, &plan.positions}) {
    if (next == count) break;
    const auto buffer = rest.get<ffi::AnyBuffer>(next++);
    if (!buffer.has_value() || buffer->element_type() != ffi::DataType::U32 ||
        buffer->element_count() != indices.element_count()) {
      return Refuse("a plan's arrays must be uint32, with one element for each index");
    }
    *array = static_cast<const uint32_t*>(buffer->untyped_data());
  }
  return error;
}

[[gnu::flatten]] ffi::Error DecodeSlices(ffi::AnyBuffer updates, ffi::AnyBuffer starts,
                                         ffi::RemainingArgs rest, ffi::AnyBuffer result,
                                         Attributes attributes, ScatterArgs& args, Slices& slices) {
  AttributeReader reader{attributes};
  const uint32_t indexed = reader.Get<int32_t>("indexed");
  ffi::Error error = DecodeUpdates(updates, starts, result, reader, args, &slices);
  if (error.failure()) return error;
  if (Status status = ValidateIndexing(args.shape, args.indices); !status.ok())
    return AsError(status);
  bool fits = indexed && !(indexed >> slices.rank) && args.shape.n <= INT32_MAX &&
              args.indices.out_of_range != OutOfRange::kModulo;
  size_t arrays = 0;
  for (int a = 0; a < slices.rank; ++a) {
    Slices::Axis& axis = slices.axes[a];
    fits &= 0 < axis.size && axis.size <= axis.side;
    if (!(indexed >> a & 1)) continue;
    const auto data = arrays++ ? DataLike(starts, rest, arrays - 2) : starts.untyped_data();
    if (!data) return Refuse("the starts on each axis must have one dtype and shape");
    axis.starts = *data;
  }
  if (!fits) return Refuse("slices must fit in under 2^31 bins, have starts, and drop or clip");
  const size_t count = CountWithoutBallast(rest, attributes);
  if (count > arrays) return Refuse("the call has too many arrays");
  return count == arrays ? DecodeOperand(rest, count - 1, result, args) : ffi::Error::Success();
}

ffi::Error DecodeReduce(ffi::AnyBuffer values, ffi::AnyBuffer result, Attributes attributes,
                        ReduceArgs& args) {
  AttributeReader reader{attributes};
  args.op = static_cast<Op>(reader.Get<int32_t>("op"));
  const int axis = reader.Get<int32_t>("axis"), span = reader.Get<int32_t>("span");
  if (reader.error.failure()) return reader.error;
  const Dimensions all = values.dimensions(), kept = result.dimensions();
  const int rank = all.size();
  if (axis < 0 || span < 0 || axis > rank - span || static_cast<int>(kept.size()) != rank - span ||
      !std::equal(kept.begin(), kept.begin() + axis, all.begin()) ||
      !std::equal(kept.begin() + axis, kept.end(), all.begin() + axis + span)) {
    return Refuse("a result of shape " + Show(kept) + " does not fit values of shape " + Show(all) +
                  " with axis " + std::to_string(axis) + " and span " + std::to_string(span));
  }
  const std::optional<DType> dtype = ToDType(values.element_type());
  if (!dtype || values.element_type() != result.element_type()) {
    return Refuse("the values and the result must have one dtype, which reduce supports");
  }
  args = {args.op,
          *dtype,
          Product(all, 0, axis),
          Product(all, axis, axis + span),
          Product(all, axis + span, rank),
          values.untyped_data(),
          result.untyped_data()};
  return ffi::Error::Success();
}

ffi::Error CheckFirstPositions(ffi::BufferR2<ffi::U32> bins, ffi::BufferR2<ffi::U32> firsts) {
  if (!(bins.dimensions() == firsts.dimensions()) || bins.dimensions()[1] > INT32_MAX / 2) {
    return Refuse("the bins and the result must have one shape, with m below 2^30");
  }
  const int64_t bytes = bins.size_bytes();
  const bool overlap = Extent{bins.untyped_data(), bytes}.Overlaps({firsts.untyped_data(), bytes});
  return overlap ? Refuse("the result overlaps the bins") : ffi::Error::Success();
}

ffi::Error AsError(Status status) {
  if (status.ok()) return ffi::Error::Success();
  if (std::strstr(status.message, " overlaps ")) {
    return Refuse(std::string(status.message) +
                  ". XLA can arrange that on a GPU in a program exported by an earlier jaxext. "
                  "Export it again, or set XLA_FLAGS=--xla_gpu_enable_dynamic_slice_fusion=false.");
  }
  if (status.code == Status::kInvalidArgument) return Refuse(status.message);
  if (status.code == Status::kOutOfMemory) {
    return {ffi::ErrorCode::kResourceExhausted, std::string("jaxext: ") + status.message};
  }
  return ffi::Error::Internal(std::string("jaxext: CUDA failed: ") + status.message +
                              ". `python -m jaxext doctor` gives the cause and the cure.");
}

}  // namespace jaxext
