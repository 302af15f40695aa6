#include "tests/cpp/product_cases.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "csrc/core/combine.h"
#include "tests/cpp/expect.h"
#include "tests/cpp/reference.h"

namespace jaxext::test {
namespace {

DType WeightDtype(const ProductCase& c) {
  return c.weighting == Weights::kReal ? RealOf(c.rows.dtype) : c.rows.dtype;
}

// Compressed entries hold no padding among their columns, so a dropped one reads zeros.
void Compress(ProductCase& c) {
  const int64_t m = c.shape.m;
  c.reads_zeros = true;
  const int64_t weight_bytes = c.shape.heads * ElementBytes(WeightDtype(c));
  for (int64_t batch = 0; batch < c.shape.batch; ++batch) {
    const auto rows = ReferenceBins(c.rows, batch), cols = ReferenceBins(c.cols, batch);
    std::vector<uint32_t> order(m);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return rows[a] < rows[b]; });
    for (int64_t row = 0, slot = 0; row <= c.shape.rows; ++row) {
      while (slot < m && rows[order[slot]] < row) ++slot;
      c.starts.push_back(slot);
    }
    for (uint32_t entry : order) {
      c.partners.push_back(cols[entry]);
      c.positions.push_back(entry);
      const auto weight = c.weights.begin() + (batch * m + entry) * weight_bytes;
      c.sorted_weights.insert(c.sorted_weights.end(), weight, weight + weight_bytes);
    }
  }
}

void Fill(ProductCase& c, std::mt19937_64& random) {
  const auto [batch, rows, cols, m, heads, width] = c.shape;
  c.cols.dtype = c.rows.dtype;
  if (c.storage == Storage::kPairs) c.cols.rule.dtype = c.rows.rule.dtype;
  c.rows.shape = {batch, 1, rows, m, heads * width};
  c.cols.shape = {batch, 1, cols, m, heads * width};
  c.rows.Fill(random);
  c.cols.Fill(random);
  Case weights;
  weights.dtype = WeightDtype(c);
  weights.shape = {batch, 1, 1, m, heads};
  weights.Fill(random);
  c.weights = weights.updates;
  if (c.storage >= Storage::kCompressed) Compress(c);
  const size_t bytes = ElementBytes(c.rows.rule.dtype);
  for (size_t at = 0; c.storage == Storage::kPairs && at < c.rows.indices.size(); at += bytes) {
    for (const Case* side : {&c.rows, &c.cols}) {
      c.pairs.insert(c.pairs.end(), &side->indices[at], &side->indices[at] + bytes);
    }
  }
}

Entries EntriesOf(const ProductCase& c) {
  Entries entries{c.rows.rule, c.cols.rule};
  entries.rows.data = c.rows.indices.data();
  entries.cols.data = c.cols.indices.data();
  if (c.storage == Storage::kPairs && !c.pairs.empty()) {
    entries.rows.data = c.pairs.data();
    entries.cols.data = c.pairs.data() + ElementBytes(c.rows.rule.dtype);
    entries.stride = 2;
  }
  return entries;
}

template <class T>
Number<T> Read(DType dtype, const Bytes& array, int64_t element) {
  return AsNumber<T>(dtype, &array[element * ElementBytes(dtype)]);
}

template <class T>
Bytes Matmul(const ProductCase& c) {
  const auto [batches, n_rows, n_cols, m, heads, width] = c.shape;
  const DType dtype = c.rows.dtype;
  Bytes result;
  std::vector<T> reals, imags;
  for (int64_t batch = 0; batch < batches; ++batch) {
    const auto rows = ReferenceBins(c.rows, batch), cols = ReferenceBins(c.cols, batch);
    std::vector<std::vector<int64_t>> entries(n_rows + 1);
    for (int64_t k = 0; k < m && n_cols > 0; ++k) {
      if (cols[k] < n_cols || c.reads_zeros) entries[rows[k]].push_back(k);
    }
    for (int64_t cell = 0; cell < n_rows * heads * width; ++cell) {
      const int64_t column = cell % (heads * width);
      reals = imags = {0};
      for (int64_t k : entries[cell / (heads * width)]) {
        Number<T> term{0, 0, IsComplex(dtype)};
        if (cols[k] < n_cols) {
          term =
              Read<T>(dtype, c.cols.operand, (batch * n_cols + cols[k]) * heads * width + column);
        }
        if (c.weighting != Weights::kNone) {
          term = Times(Read<T>(WeightDtype(c), c.weights, (batch * m + k) * heads + column / width),
                       term);
        }
        reals.push_back(term.real), imags.push_back(term.imag);
      }
      AppendPart(dtype, OrderedSum(reals), result);
      if (IsComplex(dtype)) AppendPart(dtype, OrderedSum(imags), result);
    }
  }
  return result;
}

template <class T>
Bytes Dot(const ProductCase& c) {
  const auto [batches, n_rows, n_cols, m, heads, width] = c.shape;
  const DType dtype = c.rows.dtype;
  Bytes result;
  std::vector<T> reals, imags;
  for (int64_t batch = 0; batch < batches; ++batch) {
    const auto rows = ReferenceBins(c.rows, batch), cols = ReferenceBins(c.cols, batch);
    for (int64_t cell = 0; cell < m * heads; ++cell) {
      const int64_t k = cell / heads, head = cell % heads;
      reals.clear(), imags.clear();
      for (int64_t j = 0; j < width && rows[k] < n_rows && cols[k] < n_cols; ++j) {
        const auto term = Times(
            Read<T>(dtype, c.rows.operand, ((batch * n_rows + rows[k]) * heads + head) * width + j),
            Read<T>(dtype, c.cols.operand,
                    ((batch * n_cols + cols[k]) * heads + head) * width + j));
        reals.push_back(term.real), imags.push_back(term.imag);
      }
      AppendPart(dtype, DotSum(reals), result);
      if (IsComplex(c.DotDtype())) AppendPart(dtype, DotSum(imags), result);
    }
  }
  return result;
}

}  // namespace

std::string ProductCase::Describe() const {
  return "heads " + std::to_string(shape.heads) + ", weights " + std::to_string(int(weighting)) +
         ", storage " + std::to_string(int(storage)) + (reads_zeros ? ", reads zeros" : "") +
         "; rows: " + rows.Describe() + "; cols: " + cols.Describe();
}

void ProductCase::Spoil(std::mt19937_64& random) {
  rows.rule.sorted = true;
  for (auto* words : {&starts, &positions}) {
    // Only a few, as each false start may give its row all the entries to sum.
    for (size_t count = std::min<size_t>(words->size(), 1 + random() % 16); count > 0; --count) {
      const uint32_t word = random() >> random() % 64;
      (*words)[random() % words->size()] = word;
    }
  }
}

DType ProductCase::DotDtype() const { return WeightDtype(*this); }

SparseMatmulArgs ProductCase::Matmul(Bytes& result) const {
  result.assign(rows.operand.size(), 0xfe);
  SparseMatmulArgs args{rows.dtype,
                        shape,
                        EntriesOf(*this),
                        nullptr,
                        cols.operand.data(),
                        result.data(),
                        weighting == Weights::kReal,
                        reads_zeros};
  if (weighting != Weights::kNone) {
    args.weights = (storage == Storage::kCompressed ? sorted_weights : weights).data();
  }
  if (storage >= Storage::kCompressed) {
    args.entries = {{}, {partners.data(), DType::kUint32, false}};
    args.starts = starts.data();
  }
  if (storage == Storage::kPermuted) args.weight_positions = positions.data();
  return args;
}

SampledDotArgs ProductCase::Dot(Bytes& result) const {
  result.assign(weights.size(), 0xfe);
  return {rows.dtype,          shape,         EntriesOf(*this),           rows.operand.data(),
          cols.operand.data(), result.data(), weighting == Weights::kReal};
}

Bytes ProductCase::ExpectedMatmul() const {
  return RealOf(rows.dtype) == DType::kFloat64 ? test::Matmul<double>(*this)
                                               : test::Matmul<float>(*this);
}

Bytes ProductCase::ExpectedDot() const {
  return RealOf(rows.dtype) == DType::kFloat64 ? test::Dot<double>(*this) : test::Dot<float>(*this);
}

ProductCase RandomProduct(std::mt19937_64& random, int64_t elements) {
  auto size = [&](int64_t most) {
    return random() % 60 ? 1 + int64_t(random() % std::max<int64_t>(most >> random() % 8, 1)) : 0;
  };
  ProductCase c;
  ProductShape& shape = c.shape;
  shape.batch = random() % 4 ? 1 : 3;
  shape.heads = random() % 3 ? 1 : size(24);
  shape.width = random() % 3 == 0 ? 1 : random() % 2 ? 1 << random() % 7 : size(150);
  elements /= std::max<int64_t>(shape.batch * shape.heads * shape.width, 1);
  shape.m = size(elements), shape.rows = size(shape.m), shape.cols = size(elements);
  c.weighting = Weights(random() % 3);
  c.storage = random() % 2 ? Storage::kTriplets : Storage(random() % 4);
  c.reads_zeros = random() % 4 == 0;
  for (Case* side : {&c.rows, &c.cols}) {
    side->rule = RandomCase(random, 1).rule;
    if (random() % 2) side->rule = {nullptr, side->rule.dtype, false};
    side->spread = random() % 2      ? Spread(random() % 7)
                   : side == &c.rows ? Spread::kSorted
                                     : Spread::kUniform;
  }
  c.rows.dtype = DType(int(DType::kFloat16) + random() % 6);
  Fill(c, random);
  return c;
}

std::vector<ProductCase> BoundaryProducts(std::mt19937_64& random) {
  std::vector<ProductCase> cases;
  for (int64_t m : {62, 63, 64, 127, 128, 4094, 4095, 4096, 8191, 8192, 262144}) {
    for (Storage storage : {Storage::kTriplets, Storage::kCompressed}) {
      ProductCase& c = cases.emplace_back();
      c.shape = {1, 3, 50, m, 1, 1};
      c.storage = storage;
      c.rows.spread = Spread::kOneBin;
      Fill(c, random);
    }
  }
  for (int64_t width : {1, 32}) {
    ProductCase& c = cases.emplace_back();
    c.shape = {1, 300, 50, 9000, 1, width};
    Fill(c, random);
  }
  return cases;
}

void TestProductRefusals(std::mt19937_64& random,
                         std::function<Status(const SparseMatmulArgs&)> matmul,
                         std::function<Status(const SampledDotArgs&)> dot) {
  ProductCase c;
  c.shape = {1, 8, 8, 8, 1, 1};
  Fill(c, random);
  Bytes result;
  auto refused = [&](const char* message, auto spoil) {
    SparseMatmulArgs product = c.Matmul(result);
    spoil(product);
    Expect(std::strstr(matmul(product).message, message), message);
    SampledDotArgs dots = c.Dot(result);
    spoil(dots);
    Expect(std::strstr(dot(dots).message, message), message);
  };
  for (Bytes* input : {&c.cols.operand, &c.rows.indices, &c.cols.indices}) {
    refused("overlaps an input", [&](auto& args) { args.result = input->data() + 28; });
  }
  refused("an input is null", [](auto& args) { args.entries.cols.data = nullptr; });
  refused("floating-point", [](auto& args) { args.dtype = DType::kInt32; });
  refused("at most 2^31 - 1", [](auto& args) { args.shape.cols = int64_t{1} << 31; });
  refused("negative", [](auto& args) { args.shape.heads = -1; });
  refused("stride", [](auto& args) { args.entries.stride = 0; });
}

}  // namespace jaxext::test
