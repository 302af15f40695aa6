#include "tests/cpp/cases.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <sstream>

#include "csrc/core/combine.h"
#include "tests/cpp/reference.h"

namespace jaxext::test {
namespace {

template <class T, class Random>
T Pick(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random() % choices.size()];
}

// For long arrays. It is quicker than the generator that seeds it.
struct QuickRandom {
  using result_type = uint64_t;
  uint64_t state;

  static constexpr uint64_t min() { return 0; }
  static constexpr uint64_t max() { return UINT64_MAX; }
  uint64_t operator()() {
    state += 0x9e3779b97f4a7c15;
    const auto product = static_cast<unsigned __int128>(state) * (state ^ 0xd1b54a32d192ed03);
    return product >> 64 ^ product;
  }
};

// A copy whose size is not a constant would be slow.
void WriteLowBytes(uint64_t word, int bytes, unsigned char* to) {
  WithUnsigned(bytes, [&](auto zero) { std::memcpy(to, &word, sizeof(zero)); });
}

std::vector<int64_t> DrawIndices(const Case& c, QuickRandom& random) {
  const int64_t n = std::max<int64_t>(c.shape.n, 1), m = c.shape.m;
  const bool is_signed = c.rule.dtype == DType::kInt32 || c.rule.dtype == DType::kInt64;
  const int64_t low = is_signed && random() % 2 ? -n - 2 : 0, hot = random() % n;
  std::vector<int64_t> drawn(m);
  for (int64_t j = 0; j < m; ++j) {
    const int64_t wide = low + random() % (n + 2 - low);
    switch (c.spread) {
      case Spread::kZipf:
        drawn[j] = (hot + (int64_t{1} << 20) / (1 + random() % (1 << 20))) % n;
        break;
      case Spread::kOneBin:
        drawn[j] = hot;
        break;
      case Spread::kSorted:
        drawn[j] = wide;
        break;
      case Spread::kUnique:
        drawn[j] = low + j * std::max<int64_t>((n - low) / m, 1);
        break;
      case Spread::kPermutations:
        drawn[j] = j % n;
        std::swap(drawn[j], drawn[j - random() % (j % n + 1)]);
        break;
      case Spread::kHostile:
        drawn[j] = random() % 4 ? wide
                                : Pick<int64_t>(random, {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX,
                                                         (int64_t{1} << 32) + 1, -1, -n, n});
        break;
      default:
        drawn[j] = random() % n;
    }
  }
  if (c.spread == Spread::kSorted) std::sort(drawn.begin(), drawn.end());
  if (c.spread == Spread::kUnique) std::shuffle(drawn.begin(), drawn.end(), random);
  return drawn;
}

// Reals have exponents close enough for the order of a sum to matter. One array in four has
// zeros, subnormals, infinities and NaNs as well.
Bytes DrawValues(DType dtype, int64_t count, QuickRandom& random) {
  const bool real = dtype >= DType::kFloat16;
  const int bytes = ElementBytes(dtype) / (dtype >= DType::kComplex64 ? 2 : 1), bits = 8 * bytes;
  const int fraction = bytes == 8 ? 52 : bytes == 4 ? 23 : dtype == DType::kFloat16 ? 10 : 7;
  const int flavour = random() % 8;
  Bytes values(count * ElementBytes(dtype));
  for (size_t at = 0; at < values.size(); at += bytes) {
    uint64_t word = random();
    if (dtype == DType::kBool) word = word % 64 == 0;
    if (real) {
      const uint64_t top = (uint64_t{1} << (bits - 1 - fraction)) - 1, sign = word >> 63;
      uint64_t exponent = flavour == 0 ? word >> 62 & 1 : top / 2 - (word >> 56 & 7);
      word &= (uint64_t{1} << fraction) - 1;
      if (flavour == 1 && random() % 16) exponent = word = 0;
      if (flavour == 1 && random() % 256 == 0) exponent = top;
      word |= exponent << fraction | sign << (bits - 1);
    }
    WriteLowBytes(word, bytes, &values[at]);
  }
  return values;
}

// Most factors are brought near 1, or made odd, so that a long product is not 0 or infinite.
void MakeFactors(DType dtype, Bytes& values, QuickRandom& random) {
  const int bytes = ComponentBytes(dtype);
  const bool keeps_some = random() % 4 == 0;
  for (size_t at = 0; at < values.size(); at += bytes) {
    if (keeps_some && random() % 16 == 0) continue;
    const double noise = random() % 3 ? static_cast<int64_t>(random()) * 0x1p-69 : 0;
    const double value = (at % ElementBytes(dtype) == 0) + noise;
    auto write = [&](auto part) { std::memcpy(&values[at], &part, sizeof(part)); };
    if (dtype < DType::kFloat16) {
      values[at] |= 1;
    } else if (bytes == 2) {
      write(RoundToHalf(dtype, value));
    } else {
      bytes == 4 ? write(static_cast<float>(value)) : write(value);
    }
  }
}

}  // namespace

void Case::Fill(std::mt19937_64& seeds) {
  QuickRandom random{seeds()};
  const int64_t width = ElementBytes(rule.dtype), columns = shape.batch * shape.outer * shape.inner;
  indices.assign(shape.batch * shape.m * width, 0);
  for (int64_t batch = 0; batch < shape.batch; ++batch) {
    const std::vector<int64_t> drawn = DrawIndices(*this, random);
    for (int64_t j = 0; j < shape.m; ++j) {
      WriteLowBytes(drawn[j], width, &indices[(batch * shape.m + j) * width]);
    }
  }
  rule.sorted = spread == Spread::kSorted || spread == Spread::kOneBin;
  rule.unique = spread == Spread::kUnique;
  operand = DrawValues(dtype, columns * shape.n, random);
  updates = DrawValues(dtype, columns * shape.m, random);
  if (op == Op::kMultiply) MakeFactors(dtype, updates, random);
}

std::string Case::Describe() const {
  std::ostringstream text;
  text << "op " << int(op) << ", dtype " << int(dtype) << ", shape (" << shape.batch << ", "
       << shape.outer << ", " << shape.n << ", " << shape.m << ", " << shape.inner << "), spread "
       << int(spread) << ", index dtype " << int(rule.dtype) << ", wrap " << rule.wrap_negative
       << ", out_of_range " << int(rule.out_of_range) << ", sorted " << rule.sorted << ", unique "
       << rule.unique << ", operand " << has_operand << ", in place " << in_place;
  return text.str();
}

ScatterArgs Case::Scatter(Bytes& result) const {
  result = has_operand && in_place ? operand : Bytes(operand.size(), 0xfd);
  ScatterArgs args{op, dtype, shape, nullptr, rule, updates.data(), result.data()};
  args.indices.data = indices.data();
  if (has_operand) args.operand = in_place ? result.data() : operand.data();
  return args;
}

GatherArgs Case::Gather(Bytes& result) const {
  result = Bytes(updates.size(), 0xfd);
  GatherArgs args{shape, ElementBytes(dtype), operand.data(), rule, result.data()};
  args.indices.data = indices.data();
  std::iota(args.fill, args.fill + 16, 1);
  return args;
}

ReduceArgs Case::Reduce(Bytes& result) const {
  result = Bytes(operand.size(), 0xfd);
  return {op, dtype, shape.outer, shape.m, shape.inner, updates.data(), result.data()};
}

Case RandomCase(std::mt19937_64& random, int64_t elements) {
  Case c;
  c.op = Pick(random, {Op::kAdd, Op::kAdd, Op::kAdd, Op::kSet, Op::kMin, Op::kMax, Op::kMultiply});
  c.dtype = static_cast<DType>(random() % 2 ? random() % 15 : 9 + random() % 6);
  c.spread = static_cast<Spread>(random() % 7);
  c.rule.dtype =
      Pick(random, {DType::kInt32, DType::kInt32, DType::kInt64, DType::kUint32, DType::kUint64});
  c.rule.wrap_negative = random() % 4;
  c.rule.out_of_range = static_cast<OutOfRange>(std::max<int>(0, random() % 5 - 2));
  c.has_operand = random() % 4;
  c.in_place = random() % 2;
  Shape& shape = c.shape;
  shape.batch = Pick<int64_t>(random, {1, 1, 1, 2, 3});
  shape.outer = Pick<int64_t>(random, {1, 1, 1, 2, 5, 16, 19});
  shape.inner = Pick<int64_t>(random, {1, 1, 1, 1, 2, 3, 4, 8, 16, 37, 1100});
  const double most = std::max<double>(4, elements / (shape.batch * shape.outer * shape.inner));
  auto log_uniform = [&](double least) {
    return static_cast<int64_t>(std::pow(most, least + (1 - least) * (random() % 1000) / 999));
  };
  shape.n = log_uniform(0);
  shape.m = log_uniform(random() % 2 ? 0.8 : 0);
  if (random() % 16 == 0) {
    *Pick(random, {&shape.batch, &shape.outer, &shape.n, &shape.m, &shape.inner}) = 0;
  }
  c.Fill(random);
  c.rule.sorted &= random() % 4 != 0;
  return c;
}

Case RandomReduction(std::mt19937_64& random, int64_t elements) {
  Case c = RandomCase(random, elements);
  c.op = Pick(random, {Op::kAdd, Op::kMin, Op::kMax});
  c.shape = {1, c.shape.batch * c.shape.outer, 1, c.shape.m + (c.op != Op::kAdd), c.shape.inner};
  c.spread = Spread::kOneBin, c.has_operand = c.op != Op::kAdd;
  c.Fill(random);
  // Starting from the first term again changes no minimum or maximum.
  const int64_t row = c.shape.inner * ElementBytes(c.dtype);
  for (int64_t i = 0; c.has_operand && i < c.shape.outer; ++i) {
    std::copy_n(c.updates.begin() + i * c.shape.m * row, row, c.operand.begin() + i * row);
  }
  return c;
}

std::vector<Case> BoundaryCases(std::mt19937_64& random) {
  std::vector<Case> cases;
  for (int64_t edge : {64, 128, 4096, 262144}) {
    for (int64_t m = edge - 2; m <= edge + 1; ++m) {
      for (int64_t n : {1, 5000}) {
        Case& c = cases.emplace_back();
        c.shape = {1, edge < 5000 ? 3 : 1, n, m, 1};
        c.spread = Spread::kOneBin;
        c.Fill(random);
        c.rule.sorted = edge > 5000;
      }
    }
  }
  // Few terms, of which several bins fill several runs.
  for (DType dtype : {DType::kBfloat16, DType::kFloat32, DType::kComplex128}) {
    for (const Shape& shape : {Shape{1, 2, 1, 150, 1},
                               {2, 1, 2, 160, 1},
                               {1, 1, 3, 1000, 1},
                               {1, 1, 2, 130, 2},
                               {1, 2, 50000, 2500, 1}}) {
      Case& c = cases.emplace_back();
      c.dtype = dtype, c.shape = shape;
      c.spread = shape.n > 3 ? Spread::kZipf : Spread::kUniform;
      c.Fill(random);
    }
  }
  return cases;
}

std::vector<std::pair<Case, bool>> BucketCases(std::mt19937_64& random) {
  std::vector<std::pair<Case, bool>> cases;
  // The first indices go to `bins` adjacent bins, which have no others.
  for (auto [count, bins] : {std::pair(0, 1), {63, 1}, {64, 1}, {4200, 200}, {70000, 3}}) {
    Case c;
    c.dtype = DType(int(DType::kFloat32) + cases.size() % 4);
    c.shape = {1 + (count == 0), 1, 150001, 131100, count == 64 ? 3 : 1};
    c.has_operand = count % 2 == 0, c.in_place = count == 4200;
    c.rule = {nullptr, DType::kInt32};
    c.Fill(random);
    auto* index = reinterpret_cast<int32_t*>(c.indices.data());
    for (int i = 0; i < c.shape.m; ++i) index[i] = i < count ? i % bins : bins + random() % 151000;
    std::shuffle(index, index + c.shape.m, random);
    cases.emplace_back(c, count >= 64);
  }
  return cases;
}

}  // namespace jaxext::test
