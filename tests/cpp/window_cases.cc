#include "tests/cpp/window_cases.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "csrc/core/combine.h"
#include "tests/cpp/expect.h"
#include "tests/cpp/reference.h"

namespace jaxext::test {
namespace {

struct WindowCase {
  Windows windows;
  std::vector<int32_t> starts;
  Bytes weights[kMaxWindowRank], values;
  Case cells;  // The same as a gather or scatter, with an index for each cell of each window.
  int64_t block = 1;

  int64_t Cell(int64_t point, int64_t number) const {
    return reinterpret_cast<const int64_t*>(cells.indices.data())[point * block + number];
  }

  // Of cell `number` of a window.
  int64_t Offset(int64_t number, int axis) const {
    for (int a = windows.rank - 1; a > axis; --a) number /= windows.size[a];
    return number % windows.size[axis];
  }
};

Bytes Draw(DType dtype, int64_t count, std::mt19937_64& random) {
  Case c;
  c.dtype = dtype, c.shape = {1, 1, count, 0, 1};
  c.Fill(random);
  return c.operand;
}

// `reach` is how far from the middle of an axis the starts may lie, in its lengths.
void Fill(WindowCase& c, double reach, std::mt19937_64& random) {
  Windows& w = c.windows;
  int64_t n = 1;
  for (int a = 0; a < w.rank; ++a) n *= w.grid[a], c.block *= w.size[a];
  c.cells.shape = {w.batch, w.outer, n, w.points * c.block, w.channels};
  c.cells.rule = {nullptr, DType::kInt64, false};
  c.cells.Fill(random);
  for (int64_t i = 0; i < w.batch * w.points * w.rank; ++i) {
    const int64_t side = w.grid[i % w.rank], span = (side + w.size[i % w.rank]) * reach;
    c.starts.push_back((side - w.size[i % w.rank]) / 2 - span + random() % (2 * span + 1));
    if (reach > 1 && random() % 9 == 0) c.starts.back() = random() % 2 ? INT32_MAX : INT32_MIN;
  }
  w.starts = c.starts.data();
  auto* index = reinterpret_cast<int64_t*>(c.cells.indices.data());
  for (int64_t k = 0; k < w.batch * w.points * c.block; ++k) {
    int64_t flat = 0;
    for (int a = 0; a < w.rank && flat >= 0; ++a) {
      const int64_t side = w.grid[a];
      int64_t at = c.starts[k / c.block * w.rank + a] + c.Offset(k % c.block, a);
      if (side && w.mode == OutOfRange::kModulo) at = (at % side + side) % side;
      if (side && w.mode == OutOfRange::kClip) at = std::clamp<int64_t>(at, 0, side - 1);
      flat = at >= 0 && at < side ? flat * side + at : -1;
    }
    index[k] = flat;
  }
  c.values =
      w.weighted ? Draw(c.cells.dtype, w.batch * w.points * w.channels, random) : c.cells.updates;
  for (int a = 0; w.weighted && a < w.rank; ++a) {
    c.weights[a] = Draw(RealOf(c.cells.dtype), w.batch * w.points * w.size[a], random);
    w.weights[a] = c.weights[a].data();
  }
}

template <class T>
struct Weighted {
  const WindowCase& c;
  const Windows& w = c.windows;
  const DType dtype = c.cells.dtype;
  const int64_t n = c.cells.shape.n, parts = 1 + IsComplex(dtype), reals = w.channels * parts;

  T Part(const Bytes& array, int64_t at) const {
    return AsReal(dtype, &array[at * PartBytes(dtype)]);
  }
  T Weight(int64_t point, int axis, int64_t offset) const {
    return Part(c.weights[axis], point * w.size[axis] + offset);
  }

  Bytes Spread() const {
    std::vector<std::vector<T>> terms(w.batch * n * reals);
    for (size_t i = 0; i < terms.size(); ++i)
      terms[i] = {c.cells.has_operand ? Part(c.cells.operand, i) : 0};
    for (int64_t k = 0; k < w.batch * w.points * c.block; ++k) {
      const int64_t point = k / c.block, cell = c.Cell(0, k);
      for (int64_t r = 0; r < reals && cell >= 0; ++r) {
        T term = Part(c.values, point * reals + r);
        for (int a = w.rank - 1; a >= 0; --a)
          term = Weight(point, a, c.Offset(k % c.block, a)) * term;
        terms[(point / w.points * n + cell) * reals + r].push_back(term);
      }
    }
    Bytes result;
    for (auto& of_cell : terms) AppendPart(dtype, OrderedSum(of_cell), result);
    return result;
  }

  // Over `axis` and those before it, where `number` holds the later offsets. False if it has no
  // term.
  bool Contract(int64_t point, int64_t r, int axis, int64_t number, int64_t step, int kept,
                int64_t offset, T& sum) const {
    if (axis < 0) {
      const int64_t cell = c.Cell(point, number);
      if (cell >= 0) sum = Part(c.cells.operand, (point / w.points * n + cell) * reals + r);
      return cell >= 0;
    }
    bool has_term = false;
    sum = 0;
    for (int64_t i = 0; i < w.size[axis]; ++i) {
      T inner = 0;
      if (axis == kept && i != offset) continue;
      if (!Contract(point, r, axis - 1, number + i * step, step * w.size[axis], kept, offset,
                    inner))
        continue;
      sum += axis == kept ? inner : Weight(point, axis, i) * inner;
      has_term = true;
    }
    return has_term;
  }

  Bytes Interpolate() const {
    Bytes result;
    for (int64_t i = 0; i < w.batch * w.points * reals; ++i) {
      T sum = 0;
      Contract(i / reals, i % reals, w.rank - 1, 0, 1, -1, 0, sum);
      AppendPart(dtype, sum, result);
    }
    return result;
  }

  Bytes Gradient(int axis) const {
    Bytes result;
    std::vector<T> terms;
    for (int64_t i = 0; i < w.batch * w.points * w.size[axis]; ++i) {
      const int64_t point = i / w.size[axis];
      terms.clear();
      T sum = 0;
      for (int64_t r = 0;
           r < reals && Contract(point, r, w.rank - 1, 0, 1, axis, i % w.size[axis], sum); ++r) {
        const T product = sum * Part(c.values, point * reals + r);
        r % parts ? void(terms.back() -= product) : terms.push_back(product);
      }
      AppendPart(dtype, DotSum(terms), result);
    }
    return result;
  }
};

template <class T>
void Check(const WindowCase& c, int axis, const std::vector<WindowKernels>& all_kernels) {
  const Windows& w = c.windows;
  const DType dtype = c.cells.dtype;
  const Weighted<T> weighted{c};
  const Bytes read = w.weighted ? weighted.Interpolate() : ReferenceGather(c.cells);
  const Bytes added = w.weighted ? weighted.Spread() : ReferenceScatter(c.cells);
  const Bytes gradient = w.weighted ? weighted.Gradient(axis) : Bytes();
  std::string what = c.cells.Describe() + ", mode " + std::to_string(int(w.mode)) +
                     (w.weighted ? ", weighted" : "");
  for (int a = 0; a < w.rank; ++a)
    what += ", " + std::to_string(w.size[a]) + " of " + std::to_string(w.grid[a]);

  for (const WindowKernels& kernels : all_kernels) {
    Bytes result(read.size(), 0xfd);
    ReadWindowsArgs args{dtype, w, c.cells.operand.data(), result.data()};
    std::iota(args.fill, args.fill + 16, 1);
    Status status = kernels.read(args);
    Expect(status.ok() && SameBits(dtype, result, read), "read: " + what + status.message);
    const ScatterArgs scatter = c.cells.Scatter(result);
    status = kernels.add({scatter.op, dtype, w, scatter.operand, c.values.data(), scatter.result});
    Expect(status.ok() && SameBits(dtype, result, added), "add: " + what + status.message);
    if (!w.weighted) continue;
    result.assign(gradient.size(), 0xfd);
    status = kernels.weight_gradient(
        {dtype, w, c.cells.operand.data(), c.values.data(), axis, result.data()});
    Expect(status.ok() && SameBits(RealOf(dtype), result, gradient),
           "gradient: " + what + status.message);
  }
}

}  // namespace

void CheckRandomWindows(std::mt19937_64& random, int64_t elements,
                        const std::vector<WindowKernels>& kernels) {
  auto size = [&](int64_t most) {
    return random() % 100 ? 1 + int64_t(random() % std::max<int64_t>(most, 1)) : 0;
  };
  WindowCase c;
  c.cells = RandomCase(random, 1);
  c.cells.spread = Spread::kUniform;
  Windows& w = c.windows;
  w.rank = 1 + random() % 4, w.mode = OutOfRange(random() % 3), w.weighted = random() % 2;
  w.batch = random() % 4 ? 1 : 3, w.outer = w.weighted || random() % 4 ? 1 : 2;
  w.channels = random() % 3 ? 1 : size(random() % 4 ? 3 : 40);
  if (w.weighted) c.cells.op = Op::kAdd, c.cells.dtype = DType(int(DType::kFloat16) + random() % 6);
  // One small size along every axis takes the CPU's unrolled loops.
  const int64_t cube =
      w.weighted && w.rank < 4 && random() % 2 ? 2 + random() % (w.rank < 3 ? 7 : 3) : 0;
  if (cube) w.channels = 1 + random() % 3;
  elements /= std::max<int64_t>(w.batch * w.outer * w.channels, 1);
  const int64_t side = std::pow(elements, 1.0 / w.rank);
  for (int a = 0; a < w.rank; ++a) {
    w.grid[a] = size(side >> random() % 3),
    w.size[a] = size(w.rank == 1 && !w.weighted   ? 300
                     : w.rank == 1                ? 60
                     : w.rank == 2 && !w.weighted ? 25
                                                  : 19 / w.rank + 2 * (a == 2));
    if (cube) w.size[a] = cube;
    elements /= std::max<int64_t>(w.size[a], 1);
  }
  w.points = size(elements);
  const double reaches[] = {0.02, 0.3, 0.55, 1.5};
  Fill(c, reaches[random() % 4], random);
  (PartBytes(c.cells.dtype) == 8 ? Check<double> : Check<float>)(c, random() % w.rank, kernels);
}

void CheckCrowdedWindows(std::mt19937_64& random, const std::vector<WindowKernels>& kernels) {
  for (int64_t points : {62, 63, 64, 4094, 4095, 4096, 4160, 262144}) {
    WindowCase c;
    c.windows = {1, 1, 1, points, 1, {2}, {2}, nullptr, OutOfRange::kDrop, points % 2 == 0};
    Fill(c, 0, random);
    Check<float>(c, 0, kernels);
  }
  // On a GPU, each cell of a crowded tile has a block. Edges and small grids give it several terms.
  for (int i = 0; i < 12; ++i) {
    WindowCase c;
    const bool weighted = i % 2;
    c.cells.dtype = i % 4 < 2 ? DType::kComplex64 : DType::kFloat32;
    c.cells.op = weighted ? Op::kAdd : i % 4 ? Op::kSet : Op::kMultiply;
    c.windows = {1 + i / 8,         1,       1, 2500, 2, {i < 6 ? 2 : 19, 9}, {3, 2}, nullptr,
                 OutOfRange(i % 3), weighted};
    Fill(c, i < 6 ? 0.6 : 0.2, random);
    Check<float>(c, 0, kernels);
  }
}

void TestWindowRefusals(const WindowKernels& kernels) {
  float grid[4] = {}, values[2] = {}, weights[2] = {};
  const int32_t start = 0;
  const AddWindowsArgs good{Op::kAdd,
                            DType::kFloat32,
                            {1, 1, 1, 1, 1, {4}, {2}, &start, OutOfRange::kDrop, true, {weights}},
                            grid,
                            values,
                            grid};
  Expect(kernels.add(good).ok(), "accepts the windows that are then spoilt");
  auto refused = [&](const char* message, auto spoil) {
    AddWindowsArgs args = good;
    spoil(args);
    Expect(std::strstr(kernels.add(args).message, message), message);
  };
  refused("overlaps an input", [&](auto& args) { args.values = grid + 3; });
  refused("overlaps an input", [&](auto& args) { args.windows.weights[0] = grid + 2; });
  refused("is null", [](auto& args) { args.windows.starts = nullptr; });
  refused("one to four", [](auto& args) { args.windows.rank = 5; });
  refused("64 weights", [](auto& args) { args.windows.size[0] = 65; });
  refused("negative", [](auto& args) { args.windows.grid[0] = -1; });
  refused("dtype", [](auto& args) { args.dtype = DType::kInt32; });
  refused("op must be", [](auto& args) { args.op = Op::kMax; });
  const Status in_place = kernels.read({good.dtype, good.windows, grid, grid});
  Expect(std::strstr(in_place.message, "overlaps an input"), "a read may not be in place");
  Expect(!kernels.weight_gradient({good.dtype, good.windows, grid, values, 1, weights}).ok(),
         "no such axis");
}

}  // namespace jaxext::test
