#include "tests/cpp/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>

namespace jaxext::test {
namespace {

using Element = const unsigned char*;

template <class T>
T Read(Element at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

bool IsReal(DType dtype) { return dtype >= DType::kFloat16; }

__int128 AsInteger(DType dtype, Element at) {
  const int bytes = ElementBytes(dtype);
  const uint64_t word = bytes == 8   ? Read<uint64_t>(at)
                        : bytes == 4 ? Read<uint32_t>(at)
                        : bytes == 2 ? Read<uint16_t>(at)
                                     : *at;
  const bool negative = dtype >= DType::kInt8 && dtype <= DType::kInt64 && at[bytes - 1] >> 7;
  return __int128{word} - (negative ? __int128{1} << 8 * bytes : 0);
}

// Indexed by its bits, for a format whose fraction has `width` of them.
std::vector<double> EveryHalf(int width) {
  std::vector<double> values;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const int top = 0x7fff >> width, exponent = bits >> width & top;
    const int fraction = bits & ((1 << width) - 1);
    double value =
        std::ldexp(fraction + (exponent ? 1 << width : 0), std::max(exponent, 1) - top / 2 - width);
    if (exponent == top) value = fraction ? NAN : INFINITY;
    values.push_back(bits >> 15 ? -value : value);
  }
  return values;
}

const std::vector<double> kFloat16s = EveryHalf(10), kBfloat16s = EveryHalf(7);

}  // namespace

// Inlined, GCC would warn of the reads that a narrower dtype never reaches.
[[gnu::noinline]] double AsReal(DType dtype, Element at) {
  if (ComponentBytes(dtype) == 8) return Read<double>(at);
  if (ComponentBytes(dtype) == 4) return Read<float>(at);
  return (dtype == DType::kFloat16 ? kFloat16s : kBfloat16s)[Read<uint16_t>(at)];
}

// Finds the neighbours by bisection, and takes the nearer or else the even one.
uint16_t RoundToHalf(DType dtype, float value) {
  if (std::isnan(value)) return 0x7fff;
  const uint16_t infinity = dtype == DType::kFloat16 ? 0x7c00 : 0x7f80;
  auto real = [&](uint16_t bits) {
    if (bits == infinity) return dtype == DType::kFloat16 ? 0x1p16 : 0x1p128;
    return AsReal(dtype, reinterpret_cast<Element>(&bits));
  };
  const double size = std::fabs(value);
  uint16_t low = 0, high = infinity;
  while (high - low > 1) (real((low + high) / 2) <= size ? low : high) = (low + high) / 2;
  const double middle = (real(low) + real(high)) / 2;
  return (size < middle || (size == middle && low % 2 == 0) ? low : high) | std::signbit(value)
                                                                                << 15;
}

namespace {

template <class T>
T OrderedSum(DType dtype, const std::vector<Element>& elements, int offset) {
  static thread_local std::vector<T> terms;
  terms.clear();
  for (Element element : elements) terms.push_back(AsReal(dtype, element + offset));
  return test::OrderedSum(terms);
}

void Add(DType dtype, const std::vector<Element>& terms, unsigned char* out) {
  const int bytes = ComponentBytes(dtype);
  if (!IsReal(dtype)) {
    __int128 sum = 0;
    for (Element term : terms) sum += AsInteger(dtype, term);
    if (dtype == DType::kBool) sum = sum != 0;
    std::memcpy(out, &sum, bytes);
    return;
  }
  for (int offset = 0; offset < ElementBytes(dtype); offset += bytes) {
    auto write = [&](auto value) { std::memcpy(out + offset, &value, bytes); };
    if (bytes == 8) write(OrderedSum<double>(dtype, terms, offset));
    if (bytes == 4) write(OrderedSum<float>(dtype, terms, offset));
    if (bytes == 2) write(RoundToHalf(dtype, OrderedSum<float>(dtype, terms, offset)));
  }
}

// A number whose sum is a product, so that OrderedSum can give the order.
template <class T>
struct Factor {
  Number<T> value;

  bool IsComplexOne() const {
    return value.is_complex && value.real == 1 && value.imag == 0 && !std::signbit(value.imag);
  }

  Factor& operator+=(const Factor& other) {
    if (IsComplexOne()) {
      value = other.value;
    } else if (!other.IsComplexOne()) {
      value = Times(value, other.value);
    }
    return *this;
  }
};

template <class T>
Number<T> OrderedProduct(DType dtype, const std::vector<Element>& elements) {
  static thread_local std::vector<Factor<T>> factors;
  factors.clear();
  for (Element at : elements) factors.push_back({AsNumber<T>(dtype, at)});
  return test::OrderedSum(factors).value;
}

void Multiply(DType dtype, const std::vector<Element>& terms, unsigned char* out) {
  auto write = [&](auto value) {
    std::memcpy(out, &value, std::min<size_t>(sizeof(value), ElementBytes(dtype)));
  };
  if (!IsReal(dtype)) {
    uint64_t product = 1;
    for (Element term : terms) product *= static_cast<uint64_t>(AsInteger(dtype, term));
    return write(product);
  }
  if (ComponentBytes(dtype) == 8) write(OrderedProduct<double>(dtype, terms));
  if (ComponentBytes(dtype) == 4) write(OrderedProduct<float>(dtype, terms));
  if (ComponentBytes(dtype) == 2)
    write(RoundToHalf(dtype, OrderedProduct<float>(dtype, terms).real));
}

Element Extreme(bool least, DType dtype, const std::vector<Element>& terms) {
  auto key = [&](Element at) {
    if (!IsReal(dtype)) return std::tuple(AsInteger(dtype, at), 0.0, 0.0, false, false);
    const auto [real, imag, is_complex] = AsNumber<double>(dtype, at);
    return std::tuple(__int128{0}, real, imag, !std::signbit(real), !std::signbit(imag));
  };
  Element best = terms[0];
  for (Element term : terms) {
    if (std::isnan(std::get<1>(key(term))) || std::isnan(std::get<2>(key(term)))) return term;
    if (least ? key(term) < key(best) : key(term) > key(best)) best = term;
  }
  return best;
}

}  // namespace

std::vector<int64_t> ReferenceBins(const Case& c, int64_t batch) {
  const __int128 n = c.shape.n;
  std::vector<int64_t> bins;
  for (int64_t j = batch * c.shape.m; j < (batch + 1) * c.shape.m; ++j) {
    __int128 index = AsInteger(c.rule.dtype, &c.indices[j * ElementBytes(c.rule.dtype)]);
    if (c.rule.wrap_negative && index < 0) index += n;
    if (n && c.rule.out_of_range == OutOfRange::kModulo) index = (index % n + n) % n;
    if (n && c.rule.out_of_range == OutOfRange::kClip)
      index = std::clamp<__int128>(index, 0, n - 1);
    bins.push_back(index >= 0 && index < n ? index : n);
  }
  return bins;
}

Bytes ReferenceGather(const Case& c) {
  const auto [batches, outer, n, m, inner] = c.shape;
  const int64_t bytes = ElementBytes(c.dtype), width = inner * bytes;
  Bytes result, fill;
  for (int64_t i = 0; i < width; ++i) fill.push_back(1 + i % bytes);
  result.reserve(c.updates.size());
  for (int64_t batch = 0; batch < batches; ++batch) {
    const std::vector<int64_t> bins = ReferenceBins(c, batch);
    for (int64_t row = batch * outer; row < (batch + 1) * outer; ++row) {
      for (int64_t bin : bins) {
        const Element picked = bin < n ? c.operand.data() + (row * n + bin) * width : fill.data();
        result.insert(result.end(), picked, picked + width);
      }
    }
  }
  return result;
}

Bytes ReferenceScatter(const Case& c) {
  const auto [batches, outer, n, m, inner] = c.shape;
  const int64_t bytes = ElementBytes(c.dtype);
  const Bytes operand = c.has_operand ? c.operand : Bytes(c.operand.size());
  Bytes result = operand;
  std::vector<Element> terms;
  for (int64_t batch = 0; batch < batches; ++batch) {
    const std::vector<int64_t> bins = ReferenceBins(c, batch);
    std::vector<std::vector<int64_t>> positions(n + 1);
    for (int64_t j = 0; j < m; ++j) positions[bins[j]].push_back(j);
    for (int64_t cell = batch * outer * n * inner; cell < (batch + 1) * outer * n * inner; ++cell) {
      const int64_t row = cell / inner / n, bin = cell / inner % n;
      if (positions[bin].empty()) continue;
      terms = {&operand[cell * bytes]};
      for (int64_t j : positions[bin]) {
        terms.push_back(&c.updates[((row * m + j) * inner + cell % inner) * bytes]);
      }
      unsigned char* out = &result[cell * bytes];
      switch (c.op) {
        case Op::kAdd:
          Add(c.dtype, terms, out);
          break;
        case Op::kMultiply:
          Multiply(c.dtype, terms, out);
          break;
        case Op::kSet:
          std::memcpy(out, terms.back(), bytes);
          break;
        case Op::kMin:
        case Op::kMax:
          std::memcpy(out, Extreme(c.op == Op::kMin, c.dtype, terms), bytes);
          break;
      }
    }
  }
  return result;
}

bool SameBits(DType dtype, const Bytes& a, const Bytes& b) {
  if (a == b) return true;
  if (!IsReal(dtype) || a.size() != b.size()) return false;
  for (size_t at = 0; at < a.size(); at += ComponentBytes(dtype)) {
    if (std::memcmp(&a[at], &b[at], ComponentBytes(dtype)) == 0) continue;
    if (!std::isnan(AsReal(dtype, &a[at])) || !std::isnan(AsReal(dtype, &b[at]))) return false;
  }
  return true;
}

}  // namespace jaxext::test
