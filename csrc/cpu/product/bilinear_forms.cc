// The bilinear forms of matrices whose entries lie together. A task sums blocks of entries, into
// partial sums for each matrix that stay in the cache, and a reduction adds up the blocks.
#include <algorithm>
#include <array>

#include "csrc/cpu/base/simd.h"
#include "csrc/cpu/product/factors.h"

namespace jaxext::cpu {
namespace {

constexpr int kFormStripBytes = 32;

// Some columns of the entries [begin, end) of one block.
struct FormStrip {
  const BilinearFormsArgs& args;
  const uint32_t* starts;
  int64_t row, begin, end;  // `row` is that of the first.
  const char *a, *b;
  const uint32_t *cols, *codes, *owners;  // The first two begin where the block does.
  const char* values;
  char* partials;  // (matrices, kDotPartials, columns). Each matrix's first gets its sum.
};

template <class T, bool kComplex, bool kComplexValues, int kCount>
void SumFormStrip(const FormStrip& given) {
  using Math = Arithmetic<T, kComplex, kCount>;
  using Vector = typename Math::Vector;
  const FormStrip strip = given;
  const int64_t rows = strip.args.shape.rows,
                row_bytes = RowBytes(strip.args.shape, strip.args.dtype);
  const uint32_t matrices = strip.args.codes.matrices, n = strip.args.shape.cols;
  Vector* const partials = reinterpret_cast<Vector*>(strip.partials);
  std::fill_n(partials, int64_t{matrices} * kDotPartials, Vector{});
  const int64_t base = strip.begin & -kFormBlock, last = strip.end - base;
  const uint32_t *const cols = strip.cols, *const codes = strip.codes;
  for (int64_t row = strip.row, i = strip.begin - base; i < last && row < rows; ++row) {
    const Vector a = Math::Load(strip.a + row * row_bytes);
    PrefetchStream(reinterpret_cast<const char*>(cols + i), 1);
    for (const int64_t end = Min<int64_t>(strip.starts[row + 1] - base, last); i < end; ++i) {
      const uint64_t code = codes[i], col = cols[i], owner = strip.owners[code];
      const char* value = strip.values + code * sizeof(T) * (1 + kComplexValues);
      const Vector b =
          __builtin_expect(col < n, 1) ? Math::Load(strip.b + col * row_bytes) : Vector{};
      const Vector term = Arithmetic<T, kComplexValues, kCount>::Scale(value, b);
      partials[Min<uint64_t>(owner, matrices - 1) * kDotPartials + (i & (kDotPartials - 1))] +=
          Math::Multiply(a, term);
    }
  }
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    Vector* const own = partials + matrix * kDotPartials;
    for (int half = kDotPartials / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) own[i] += own[i + half];
    }
  }
}

// For 1, 2, 4, ... elements at once.
using FormLoops = std::array<void (*)(const FormStrip&), 4>;

template <class T, bool kComplex, bool kComplexValues, int kPower = 0>
void SetFormLoops(FormLoops& loops) {
  constexpr int kCount = (1 + kComplex) << kPower;
  if constexpr (kCount * sizeof(T) <= kFormStripBytes) {
    loops[kPower] =
        Dispatch<&SumFormStrip<T, kComplex, kComplexValues, kCount>, kCount * sizeof(T)>();
    SetFormLoops<T, kComplex, kComplexValues, kPower + 1>(loops);
  }
}

class FormTask {
 public:
  FormTask(const BilinearFormsArgs& args, char* sums)
      : args_(args), sums_(sums), row_bytes_(RowBytes(args.shape, args.dtype)) {
    WithArithmetic(args.dtype, IsComplex(args.dtype), [&](auto zero, auto is_complex) {
      using T = decltype(zero);
      args.codes.real_values ? SetFormLoops<T, is_complex, false>(loops_)
                             : SetFormLoops<T, is_complex, is_complex>(loops_);
    });
    partials_.Reserve(args.codes.matrices * kDotPartials * kFormStripBytes);
  }

  void Sum(int64_t batch, int64_t block) {
    const auto [batches, rows, cols, m, heads, width] = args_.shape;
    const Codes& codes = args_.codes;
    const uint32_t* const starts = args_.starts + batch * (rows + 1);
    const int64_t end = Min(m, (block + 1) * kFormBlock);
    const int64_t begin = std::clamp<int64_t>(starts[0], block * kFormBlock, end);
    const int64_t row = std::upper_bound(starts + 1, starts + rows + 1, begin) - (starts + 1);
    const Positions entries{batch * m + block * kFormBlock,
                            static_cast<int>(end - block * kFormBlock)};
    uint32_t own_codes[kFormBlock];
    ReadCodes(codes, entries, own_codes);
    Tally(entries.count);
    const char* const b = static_cast<const char*>(args_.b) + batch * cols * row_bytes_;
    const char* const a = static_cast<const char*>(args_.a) + batch * rows * row_bytes_;
    const int64_t element = ElementBytes(args_.dtype), blocks = CeilDiv(m, kFormBlock);
    const int64_t value_bytes = FactorBytes(args_.dtype, codes.real_values);
    for (int64_t column = 0; column < heads * width;) {
      int power = loops_.size() - 1;
      while (!loops_[power] || column + (1 << power) > heads * width) --power;
      loops_[power]({args_, starts, row, begin, end, a + column * element, b + column * element,
                     args_.cols + entries.first, own_codes, codes.owners + batch * codes.count,
                     static_cast<const char*>(codes.values) + batch * codes.count * value_bytes,
                     partials_.data()});
      for (int i = 0; i < 1 << power; ++i, ++column) {
        for (int64_t matrix = 0; matrix < codes.matrices; ++matrix) {
          const int64_t form = (batch * codes.matrices + matrix) * heads + column / width;
          CopyRow(sums_ + ((form * blocks + block) * width + column % width) * element,
                  partials_.data() + ((matrix * kDotPartials << power) + i) * element, element);
        }
      }
    }
  }

 private:
  const BilinearFormsArgs& args_;
  char* const sums_;
  const int64_t row_bytes_;
  FormLoops loops_{};
  Scratch partials_;
};

}  // namespace

Job JobOf(const BilinearFormsArgs& args, int64_t threads) {
  const ProductShape& shape = args.shape;
  const int64_t result_bytes = ResultExtent(args).bytes;
  if (result_bytes == 0) return {};
  if (Min(Min(shape.rows, shape.cols), Min(shape.m, shape.width)) == 0)
    return ZerosJob(args.result, result_bytes, threads);
  const int64_t blocks = CeilDiv(shape.m, kFormBlock), all = shape.batch * blocks;
  const auto memory = std::make_shared<Scratch>();
  char* const sums = memory->Reserve(result_bytes * blocks * shape.width);
  auto sum = [=](int64_t i, int64_t end) {
    for (FormTask forms(args, sums); i < end; ++i) forms.Sum(i / blocks, i % blocks);
  };
  return Keeping(memory, Over(all, EvenTasks(Cost(args), threads), sum) +
                             JobOf(SumOfBlocks(args, sums), threads));
}

}  // namespace jaxext::cpu
