#include "tests/cpp/operator_cases.h"

#include <algorithm>
#include <cstring>

#include "tests/cpp/expect.h"
#include "tests/cpp/reference.h"

namespace jaxext::test {
namespace {

struct Factors {
  DType dtype = DType::kFloat32;
  Bytes data;

  Factors() = default;
  Factors(std::mt19937_64& random, DType dtype, int64_t count) : dtype(dtype) {
    Case source;
    source.dtype = dtype;
    source.shape = {1, 1, 1, count + 1, 1};  // So that no array is null.
    source.Fill(random);
    data = source.updates;
  }

  template <class T>
  Number<T> At(int64_t i) const {
    return AsNumber<T>(dtype, &data[i * ElementBytes(dtype)]);
  }
};

struct OperatorCase {
  DType dtype;
  ProductShape shape;
  int64_t outer, count, matrices;
  int32_t code_bytes;
  bool adds, in_place, is_single;
  std::vector<uint32_t> starts, cols, codes, owners;
  Factors x, y, weights, values, alpha, beta;

  OperatorCase(std::mt19937_64& random, int64_t elements) {
    auto size = [&](int64_t most) {
      return random() % 40 ? 1 + int64_t(random() % std::max<int64_t>(most >> random() % 6, 1)) : 0;
    };
    dtype = DType(int(DType::kFloat32) + random() % 4);
    auto& [batch, rows, n, m, heads, width] = shape;
    batch = random() % 4 ? 1 : 2, outer = random() % 2 ? 1 : size(70);
    heads = random() % 4 ? 1 : size(9), width = random() % 2 ? 1 : size(20);
    elements /= std::max<int64_t>(batch * outer * heads * width, 1);
    m = size(elements), rows = size(random() % 4 ? m : 3), n = size(elements);
    code_bytes = random() % 3 ? 1 << random() % 3 : 0;
    count = 1 + size(code_bytes == 1 ? 255 : 2000), matrices = 1 + size(20);
    adds = random() % 2, in_place = adds && random() % 2;
    is_single = !code_bytes && ComponentBytes(dtype) == 8 && random() % 2;

    auto words = [&](int64_t length, int64_t below) {
      std::vector<uint32_t> made(length + 1);
      for (uint32_t& word : made) word = random() % std::max<int64_t>(below, 1);
      return made;
    };
    starts = words(batch * (rows + 1), m + 1);
    for (int64_t b = 0; b < batch; ++b)
      std::sort(&starts[b * (rows + 1)], &starts[(b + 1) * (rows + 1)]);
    cols = words(batch * m, n + (random() % 4 == 0));
    codes = words(batch * m, count), owners = words(batch * count, matrices);

    auto or_real = [&](DType own) { return random() % 2 ? own : RealOf(own); };
    const DType single = IsComplex(dtype) ? DType::kComplex64 : DType::kFloat32;
    x = {random, dtype, batch * outer * n * heads * width};
    y = {random, dtype, batch * std::max<int64_t>(outer, 1) * rows * heads * width};
    weights = {random, or_real(is_single ? single : dtype), batch * std::max(m, matrices) * heads};
    values = {random, or_real(is_single ? dtype : weights.dtype), batch * count};
    alpha = {random, or_real(dtype), batch * heads};
    beta = {random, or_real(dtype), batch * heads};
  }

  std::string Describe() const {
    std::string text = "dtype " + std::to_string(int(dtype)) + ", sizes";
    for (int64_t size :
         {shape.batch, outer, shape.rows, shape.cols, shape.m, shape.heads, shape.width}) {
      text += " " + std::to_string(size);
    }
    return text + ", code bytes " + std::to_string(code_bytes) + (adds ? ", adds" : "");
  }

  Codes Packed(Bytes& memory) const {
    const int32_t bytes = std::max(code_bytes, 2 * !code_bytes);
    memory.resize(codes.size() * bytes);
    for (size_t i = 0; i < codes.size(); ++i) std::memcpy(&memory[i * bytes], &codes[i], bytes);
    return {bytes,         memory.data(),           count, matrices, values.data.data(),
            owners.data(), !IsComplex(values.dtype)};
  }

  // These size and prepare `result`, with an element to spare.
  SparseMatmulArgs Matmul(Bytes& result, Bytes& memory) const {
    result = in_place ? y.data : Bytes(y.data.size(), 0xfe);
    SparseMatmulArgs args{dtype,
                          shape,
                          {{}, {cols.data(), DType::kUint32, false}},
                          weights.data.data(),
                          x.data.data(),
                          result.data(),
                          !IsComplex(weights.dtype),
                          false,
                          starts.data(),
                          nullptr,
                          is_single,
                          outer};
    if (code_bytes) args.codes = Packed(memory);
    if (adds) {
      args.addend = {in_place ? result.data() : y.data.data(), alpha.data.data(), beta.data.data(),
                     !IsComplex(alpha.dtype), !IsComplex(beta.dtype)};
    }
    return args;
  }

  // They are of y and x, as if there were no outer.
  BilinearFormsArgs Forms(Bytes& result, Bytes& memory) const {
    result.assign((shape.batch * matrices * shape.heads + 1) * ElementBytes(dtype), 0xfe);
    return {dtype,          shape,         starts.data(), cols.data(),
            Packed(memory), y.data.data(), x.data.data(), result.data()};
  }

  template <class T>
  Number<T> ReadX(int64_t block, uint32_t col, int64_t column) const {
    if (col >= shape.cols) return {0, 0, IsComplex(dtype)};
    return x.At<T>((block * shape.cols + col) * shape.heads * shape.width + column);
  }

  template <class T>
  void Append(const Number<T>& number, Bytes& array) const {
    AppendPart(dtype, number.real, array);
    if (IsComplex(dtype)) AppendPart(dtype, number.imag, array);
  }

  template <class T>
  Bytes ExpectedMatmul() const {
    const auto [batches, rows, n, m, heads, width] = shape;
    Bytes result;
    std::vector<T> reals, imags;
    for (int64_t cell = 0; cell < batches * outer * rows * heads * width; ++cell) {
      const int64_t column = cell % (heads * width), row = cell / (heads * width) % rows;
      const int64_t block = cell / (heads * width) / rows, batch = block / outer,
                    head = column / width;
      const uint32_t* start = &starts[batch * (rows + 1) + row];
      reals = imags = {0};
      for (int64_t k = batch * m + start[0]; k < batch * m + start[1] && n > 0; ++k) {
        const int64_t code = batch * count + codes[k];
        const Number<T> weight =
            code_bytes ? Times(values.At<T>(code),
                               weights.At<T>((batch * matrices + owners[code]) * heads + head))
                       : weights.At<T>(k * heads + head);
        const Number<T> term = Times(weight, ReadX<T>(block, cols[k], column));
        reals.push_back(term.real), imags.push_back(term.imag);
      }
      Number<T> sum{OrderedSum(reals), OrderedSum(imags), IsComplex(dtype)};
      if (adds) {
        sum = Times(alpha.At<T>(batch * heads + head), sum);
        const Number<T> other = Times(beta.At<T>(batch * heads + head), y.At<T>(cell));
        sum.real += other.real, sum.imag += other.imag;
      }
      Append(sum, result);
    }
    return result;
  }

  template <class T>
  Bytes ExpectedForms() const {
    const auto [batches, rows, n, m, heads, width] = shape;
    Bytes result;
    std::vector<T> reals, imags, real_sums, imag_sums;
    for (int64_t form = 0; form < batches * matrices * heads; ++form) {
      const int64_t head = form % heads, matrix = form / heads % matrices,
                    batch = form / heads / matrices;
      const uint32_t* own = &starts[batch * (rows + 1)];
      real_sums = imag_sums = {0};
      for (int64_t first = 0; first < m && n > 0; first += 1024) {
        for (int64_t column = head * width; column < (head + 1) * width; ++column) {
          reals.assign(32, 0), imags.assign(32, 0);
          for (int64_t k = std::max<int64_t>(first, own[0]);
               k < std::min<int64_t>(first + 1024, own[rows]); ++k) {
            const int64_t code = batch * count + codes[batch * m + k];
            if (owners[code] != matrix) continue;
            const int64_t row = std::upper_bound(own, own + rows + 1, k) - own - 1;
            const Number<T> term =
                Times(y.At<T>((batch * rows + row) * heads * width + column),
                      Times(values.At<T>(code), ReadX<T>(batch, cols[batch * m + k], column)));
            reals[k % 32] += term.real, imags[k % 32] += term.imag;
          }
          real_sums.push_back(DotSum(reals)), imag_sums.push_back(DotSum(imags));
        }
      }
      Append(Number<T>{OrderedSum(real_sums), OrderedSum(imag_sums), true}, result);
    }
    return result;
  }
};

}  // namespace

void CheckRandomOperator(std::mt19937_64& random, int64_t elements,
                         const OperatorKernels& kernels) {
  OperatorCase c(random, elements);
  const bool is_double = ComponentBytes(c.dtype) == 8, has_forms = c.outer > 0;
  Bytes result, memory;
  auto expect = [&](const char* name, Status status, const Bytes& expected) {
    result.resize(expected.size());
    Expect(status.ok() && SameBits(c.dtype, result, expected),
           name + c.Describe() + ": " + status.message);
  };
  expect("product: ", kernels.matmul(c.Matmul(result, memory)),
         is_double ? c.ExpectedMatmul<double>() : c.ExpectedMatmul<float>());
  if (has_forms) {
    expect("forms: ", kernels.forms(c.Forms(result, memory)),
           is_double ? c.ExpectedForms<double>() : c.ExpectedForms<float>());
  }
  for (auto* words : {&c.starts, &c.codes, &c.owners}) {
    for (int i = 0; i < 3; ++i) (*words)[random() % words->size()] = random() >> random() % 64;
  }
  Expect(kernels.matmul(c.Matmul(result, memory)).ok(), "false product: " + c.Describe());
  if (has_forms)
    Expect(kernels.forms(c.Forms(result, memory)).ok(), "false forms: " + c.Describe());
}

void TestOperatorRefusals(std::mt19937_64& random, const OperatorKernels& kernels) {
  OperatorCase c(random, 100);
  while (!c.code_bytes || !c.adds ||
         c.outer * c.shape.rows * c.shape.m * c.shape.heads * c.shape.width == 0)
    c = {random, 100};
  Bytes result, memory;
  auto product_refuses = [&](const char* message, auto spoil) {
    SparseMatmulArgs args = c.Matmul(result, memory);
    spoil(args);
    Expect(std::strstr(kernels.matmul(args).message, message), message);
  };
  auto both_refuse = [&](const char* message, auto spoil) {
    product_refuses(message, spoil);
    BilinearFormsArgs args = c.Forms(result, memory);
    spoil(args);
    Expect(std::strstr(kernels.forms(args).message, message), message);
  };
  both_refuse("1, 2 or 4 bytes", [](auto& args) { args.codes.bytes = 3; });
  both_refuse("codes and matrices", [](auto& args) { args.codes.count = 0; });
  both_refuse("codes and matrices", [](auto& args) { args.codes.matrices = 0; });
  both_refuse("an input is null", [](auto& args) { args.codes.owners = nullptr; });
  both_refuse("float32 or wider", [](auto& args) { args.dtype = DType::kFloat16; });
  both_refuse("overlaps an input", [&](auto& args) { args.result = c.values.data.data(); });
  product_refuses("need starts", [](auto& args) { args.starts = nullptr; });
  product_refuses("an input is null", [](auto& args) { args.addend.beta = nullptr; });
  product_refuses("in order", [&](auto& args) { args.weight_positions = c.cols.data(); });
  product_refuses("overlaps an input", [&](auto& args) { args.addend.y = result.data() + 1; });
}

}  // namespace jaxext::test
