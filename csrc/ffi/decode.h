// From a custom call's buffers and attributes to the kernels' arguments, with every check.
//
// Buffers keep their axes: the operand is (*batch, *outer, *n, *inner), the indices (*batch, *m),
// and updates or gathered values (*batch, *outer, *m, *inner). `batch_rank` and `axis` say where
// outer and n begin, and `span` how many axes make up n. Exported programs store these calls, so a
// change needs a new version of each.
//
//   gather   (operand, indices) -> result
//   scatter  (updates, indices, [operand], [plan bins, plan positions]) -> result, [workspace]
//   reduce   (values) -> result, [workspace]; `span` axes from `axis` on are reduced
//   first_positions  (bins) -> firsts, [workspace]
//
// These are only for a CPU, and csrc/cpu/totals describes the first two:
//
//   merge           (updates, indices) -> sums
//   add_sums        (updates, *starts, total) -> result
//   scatter_slices  (updates, *starts, [operand]) -> result
//
// The last two update slices. Their updates have the axes of a slice after those of m, and there
// are starts for each axis of n whose bit is set in `indexed`.
//
// With the attribute `ballast`, a call on a CPU ends with one more input, which is never read.
// Making it shows XLA that the program is not trivial. The attribute `devices` says how many CPU
// devices make the call at once, and so share the threads.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "csrc/core/slices.h"
#include "jaxext/cuda.h"
#include "xla/ffi/api/ffi.h"

namespace jaxext {

namespace ffi = xla::ffi;

[[gnu::cold]] ffi::Error Refuse(const std::string& why);
std::optional<DType> ToDType(ffi::DataType type);
int64_t Product(ffi::AnyBuffer::Dimensions dimensions, size_t begin, size_t end);

// A call's attributes as XLA lays them out. Finding them through ffi::Dictionary would take longer
// than all the rest of a small call.
class Attributes {
 public:
  explicit Attributes(const XLA_FFI_Attrs* all) : all_(all) {}

  // Null if there is no such bool, int32 or int64. Being inlined, this compares names without a
  // function call.
  template <class T>
  [[gnu::always_inline]] const T* Find(std::string_view name) const {
    constexpr auto kType = std::is_same_v<T, bool> ? XLA_FFI_DataType_PRED
                           : sizeof(T) == 4        ? XLA_FFI_DataType_S32
                                                   : XLA_FFI_DataType_S64;
    for (int64_t i = 0; i < all_->size; ++i) {
      const XLA_FFI_ByteSpan& own = *all_->names[i];
      if (own.len != name.size() || std::memcmp(own.ptr, name.data(), name.size())) continue;
      const auto* scalar = static_cast<const XLA_FFI_Scalar*>(all_->attrs[i]);
      const bool fits = all_->types[i] == XLA_FFI_AttrType_SCALAR && scalar->dtype == kType;
      return fits ? static_cast<const T*>(scalar->value) : nullptr;
    }
    return nullptr;
  }

 private:
  const XLA_FFI_Attrs* all_;
};

// Reads attributes, and remembers the first that is missing.
struct AttributeReader {
  Attributes attributes;
  ffi::Error error = {};

  template <class T>
  [[gnu::always_inline]] T Get(std::string_view name) {
    const T* value = attributes.Find<T>(name);
    if (!value) Miss(name);
    return value ? *value : T{};
  }

  // For an attribute that the first version of a call lacks.
  template <class T>
  [[gnu::always_inline]] T GetOrZero(std::string_view name) {
    const T* value = attributes.Find<T>(name);
    return value ? *value : T{};
  }

  [[gnu::cold]] void Miss(std::string_view name);

  void GetFill(unsigned char (&fill)[16]) {
    const int64_t halves[] = {Get<int64_t>("fill_low"), Get<int64_t>("fill_high")};
    std::memcpy(fill, halves, sizeof(halves));
  }
};

// Also hands out the arrays after the first two, and remembers the first fault.
class CallReader : public AttributeReader {
 public:
  CallReader(Attributes attributes, ffi::RemainingArgs rest)
      : AttributeReader{attributes}, rest_(rest) {}

  void Require(bool holds, const char* what) {
    if (!holds && error.success()) error = Refuse(what);
  }

  // Once there is an error, this may return `otherwise`.
  ffi::AnyBuffer Next(ffi::AnyBuffer otherwise) {
    const auto buffer = rest_.get<ffi::AnyBuffer>(next_++);
    Require(buffer.has_value(), "the call has too few arrays");
    return buffer.has_value() ? *buffer : otherwise;
  }

 private:
  ffi::RemainingArgs rest_;
  size_t next_ = 0;
};

ffi::Error DecodeGather(ffi::AnyBuffer operand, ffi::AnyBuffer indices, ffi::AnyBuffer result,
                        Attributes attributes, GatherArgs& args);

ffi::Error DecodeScatter(ffi::AnyBuffer updates, ffi::AnyBuffer indices, ffi::RemainingArgs rest,
                         ffi::AnyBuffer result, Attributes attributes, ScatterArgs& args,
                         cuda::Plan& plan);

// Until the slices are given their bins, `args.indices` has only the rule and dtype of the starts.
ffi::Error DecodeSlices(ffi::AnyBuffer updates, ffi::AnyBuffer starts, ffi::RemainingArgs rest,
                        ffi::AnyBuffer result, Attributes attributes, ScatterArgs& args,
                        Slices& slices);

ffi::Error DecodeReduce(ffi::AnyBuffer values, ffi::AnyBuffer result, Attributes attributes,
                        ReduceArgs& args);

ffi::Error CheckFirstPositions(ffi::BufferR2<ffi::U32> bins, ffi::BufferR2<ffi::U32> firsts);

ffi::Error AsError(Status status);

}  // namespace jaxext

template <>
struct xla::ffi::AttrDecoding<jaxext::Attributes> {
  using Type = jaxext::Attributes;
  static std::optional<Type> Decode(XLA_FFI_AttrType, void* all, DiagnosticEngine&) {
    return Type(static_cast<const XLA_FFI_Attrs*>(all));
  }
};
