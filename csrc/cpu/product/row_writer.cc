#include "csrc/cpu/product/row_writer.h"

#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/base/simd.h"
#include "csrc/cpu/product/factors.h"

namespace jaxext::cpu {

struct RowWriter::Span {
  const char *alpha, *sums, *beta, *y;
  char* result;
  int64_t bytes;
};

namespace {

template <class T, bool kComplexAlpha, bool kComplexBeta, int kVector>
void ScaleAndAdd(const RowWriter::Span& given) {
  static constexpr int kComponents = 1 + (kComplexAlpha || kComplexBeta),
                       kUnit = kComponents * sizeof(T);
  const RowWriter::Span span = given;
  ForPieces<kVector / kUnit>(span.bytes / kUnit, [&](int64_t unit, auto units) {
    constexpr int kCount = decltype(units)::value * kComponents;
    using Alpha = Arithmetic<T, kComplexAlpha, kCount>;
    using Beta = Arithmetic<T, kComplexBeta, kCount>;
    const int64_t at = unit * kUnit;
    PrefetchStream(span.y + at, 1);
    const auto sum = Alpha::Multiply(Alpha::Load(span.alpha + at), Alpha::Load(span.sums + at)) +
                     Beta::Multiply(Beta::Load(span.beta + at), Beta::Load(span.y + at));
    std::memcpy(span.result + at, &sum, sizeof(sum));
  });
}

template <class T, bool kComplexAlpha, bool kComplexBeta>
auto ChooseScaleAndAdd() {
  return DispatchVectors(
      [](auto bytes) { return &ScaleAndAdd<T, kComplexAlpha, kComplexBeta, bytes>; });
}

}  // namespace

RowWriter::RowWriter(const SparseMatmulArgs& args)
    : args_(args),
      bytes_(RowBytes(args.shape, args.dtype)),
      span_bytes_(bytes_ * Min(args.shape.rows, CeilDiv(8 * kCacheLine, bytes_))) {
  if (!args.addend.y) return;
  const bool is_complex = IsComplex(args.dtype);
  scale_and_add_ = WithArithmetic(
      args.dtype, is_complex && !args.addend.real_alpha, [&](auto zero, auto complex_alpha) {
        using T = decltype(zero);
        return is_complex && !args.addend.real_beta ? ChooseScaleAndAdd<T, complex_alpha, true>()
                                                    : ChooseScaleAndAdd<T, complex_alpha, false>();
      });
}

void RowWriter::Repeat(const void* factors, bool is_real, int64_t batch, char* repeated) const {
  const int64_t heads = args_.shape.heads, each = FactorBytes(args_.dtype, is_real);
  for (int64_t head = 0; head < heads; ++head) {
    FillRow(repeated + head * (bytes_ / heads), bytes_ / heads,
            static_cast<const char*>(factors) + (batch * heads + head) * each, each);
  }
  for (int64_t at = bytes_; at < span_bytes_; at += bytes_)
    CopyRow(repeated + at, repeated, bytes_);
}

void RowWriter::Write(int64_t batch, int64_t row, int64_t count, const char* sums) {
  char* const result = Result(batch, row);
  const Addend& addend = args_.addend;
  if (!addend.y) return Narrow(args_.dtype, result, sums, count * bytes_);
  char *const alpha = factors_.Reserve(2 * span_bytes_), *const beta = alpha + span_bytes_;
  if (batch != std::exchange(batch_, batch)) {
    Repeat(addend.alpha, addend.real_alpha, batch, alpha);
    Repeat(addend.beta, addend.real_beta, batch, beta);
  }
  const char* y = static_cast<const char*>(addend.y) + (result - static_cast<char*>(args_.result));
  for (int64_t at = 0, all = count * bytes_; at < all; at += span_bytes_) {
    scale_and_add_({alpha, sums + at, beta, y + at, result + at, Min(span_bytes_, all - at)});
  }
}

}  // namespace jaxext::cpu
