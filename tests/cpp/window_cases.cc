#include "tests/cpp/window_cases.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "csrc/core/spline.h"
#include "csrc/core/spline_filter.h"
#include "csrc/core/window.h"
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
  // With coordinates, `starts` and `weights` are what they stand for, and these their derivatives.
  bool has_coordinates = false, is_part = false, has_visits = false, has_fill = false;
  Bytes coordinates, slopes[kMaxWindowRank], fill = Bytes(16);
  int32_t lows[kMaxWindowRank] = {};
  std::vector<uint32_t> visits;

  static constexpr int64_t kOutside = -1, kElsewhere = -2;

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

int64_t WholeCell(int64_t at, int64_t n, OutOfRange mode) {
  auto modulo = [&](int64_t period) { return at = (at % period + period) % period; };
  if (n && mode == OutOfRange::kModulo) modulo(n);
  if (n && mode == OutOfRange::kClip) at = std::clamp<int64_t>(at, 0, n - 1);
  if (n && mode == OutOfRange::kMirror && modulo(std::max<int64_t>(2 * n - 2, 1)) >= n)
    at = 2 * n - 2 - at;
  if (n && mode == OutOfRange::kReflect && modulo(2 * n) >= n) at = 2 * n - 1 - at;
  return at >= 0 && at < n ? at : WindowCase::kOutside;
}

// Moves the starts to those of coordinates near them, and gives those. Python's tests check the
// steps of SplineWeights.
template <class T>
std::vector<int64_t> DrawCoordinates(WindowCase& c, std::mt19937_64& random) {
  Windows& w = c.windows;
  const bool in_doubles = sizeof(T) == 8 || random() % 3 == 0;
  const DType dtype = w.coordinates.dtype = in_doubles ? DType::kFloat64 : DType::kFloat32;
  std::vector<int64_t> starts(c.starts.size());
  for (int a = 0; a < w.rank; ++a) {
    const int order = w.size[a] - 1, origin = w.coordinates.origins[a] = random() % 4 ? 0 : 12;
    const int derivative = w.coordinates.derivatives[a] = random() % 3 ? 0 : random() % 4;
    c.weights[a].clear();
    for (int64_t point = 0; point < w.batch * w.points; ++point) {
      const int64_t near = c.starts[point * w.rank + a];
      double x = (std::abs(near) > 1 << 30 ? near * 999 : near) +
                 (random() % 4 ? random() % 9999 / 9999. : random() % 2 / 2.);
      if (random() % 999 == 0) x = NAN;
      in_doubles ? AppendPart(dtype, x, c.coordinates)
                 : AppendPart<float>(dtype, x = float(x), c.coordinates);
      const double anchor =
          order == 0 ? std::round(x) : std::floor(x) + (order % 2 == 0 && x - std::floor(x) >= 0.5);
      starts[point * w.rank + a] = x != x ? 0 : int64_t(anchor) - order / 2 + origin;
      for (int slope = 0; slope < 2; ++slope) {
        T taps[kMaxSplineOrder + 1] = {};
        SplineWeights<T>(order, derivative + slope, T(x - anchor), taps);
        for (int i = 0; i <= order; ++i)
          AppendPart(sizeof(T) == 8 ? DType::kFloat64 : DType::kFloat32, taps[i],
                     slope ? c.slopes[a] : c.weights[a]);
      }
    }
  }
  w.coordinates.data = c.coordinates.data(), w.starts = nullptr;
  return starts;
}

// `reach` is how far from the middle of an axis the starts may lie, in its lengths.
void Fill(WindowCase& c, double reach, std::mt19937_64& random) {
  Windows& w = c.windows;
  int64_t n = 1;
  for (int a = 0; a < w.rank; ++a) n *= w.grid[a], c.block *= w.size[a];
  c.cells.shape = {w.batch, w.outer, n, w.points * c.block, w.channels};
  c.cells.rule = {nullptr, DType::kInt64, false};
  c.cells.Fill(random);
  for (int a = 0; a < w.rank; ++a) {
    if (c.is_part) w.part.lows = c.lows, c.lows[a] = random() % 3 ? 0 : random() % 5;
    w.part.whole[a] = w.grid[a] + c.lows[a] + (c.is_part ? random() % 4 : 0);
  }
  for (int64_t i = 0; i < w.batch * w.points * w.rank; ++i) {
    const int64_t side = w.part.whole[i % w.rank], span = (side + w.size[i % w.rank]) * reach;
    c.starts.push_back((side - w.size[i % w.rank]) / 2 - span + random() % (2 * span + 1));
    if (reach > 1 && random() % 9 == 0) c.starts.back() = random() % 2 ? INT32_MAX : INT32_MIN;
  }
  w.starts = c.starts.data();
  std::vector<int64_t> starts(c.starts.begin(), c.starts.end());
  if (c.has_coordinates)
    starts = (ComponentBytes(c.cells.dtype) == 8 ? DrawCoordinates<double>
                                                 : DrawCoordinates<float>)(c, random);
  for (int64_t batch = 0; c.has_visits && batch < w.batch; ++batch) {
    for (int64_t point = 0; point < w.points; ++point) c.visits.push_back(point);
    std::shuffle(c.visits.end() - w.points, c.visits.end(), random);
    w.visits = c.visits.data();
  }
  if (c.has_fill) c.fill = Draw(c.cells.dtype, 16, random);
  auto* index = reinterpret_cast<int64_t*>(c.cells.indices.data());
  for (int64_t k = 0; k < w.batch * w.points * c.block; ++k) {
    int64_t flat = 0, gap = 0;
    for (int a = 0; a < w.rank; ++a) {
      const int64_t at = starts[k / c.block * w.rank + a] + c.Offset(k % c.block, a);
      const int64_t whole = WholeCell(at, w.part.whole[a], ModeOf(w, a)), own = whole - c.lows[a];
      if (gap != c.kOutside && (own < 0 || own >= w.grid[a]))
        gap = whole < 0 ? c.kOutside : c.kElsewhere;
      flat = flat * w.grid[a] + own;
    }
    index[k] = gap ? gap : flat;
  }
  c.values =
      w.weighted ? Draw(c.cells.dtype, w.batch * w.points * w.channels, random) : c.cells.updates;
  for (int a = 0; w.weighted && !c.has_coordinates && a < w.rank; ++a) {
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
    return AsReal(dtype, &array[at * ComponentBytes(dtype)]);
  }
  const DType wide = sizeof(T) == 8 ? DType::kFloat64 : DType::kFloat32;
  const bool fills =
      std::any_of(&c.fill[0], &c.fill[0] + ElementBytes(dtype), [](int x) { return x; }) &&
      std::count(c.lows, c.lows + w.rank, 0) == w.rank;

  T Weight(int64_t point, int axis, int64_t offset, bool is_slope = false) const {
    const int64_t at = point * w.size[axis] + offset;
    if (!c.has_coordinates) return Part(c.weights[axis], at);
    return AsReal(wide, &(is_slope ? c.slopes : c.weights)[axis][at * sizeof(T)]);
  }

  // What a point with no term gives.
  T Nothing(int64_t point) const {
    for (int a = 0; c.has_coordinates && a < w.rank; ++a) {
      if (std::isnan(Weight(point, a, 0))) return NAN;
    }
    return 0;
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
      if (cell == c.kOutside && fills) sum = Part(c.fill, r % parts);
      return cell >= 0 || fills;
    }
    bool has_term = false;
    sum = 0;
    for (int64_t i = 0; i < w.size[axis]; ++i) {
      T inner = 0;
      const bool is_kept = axis == kept && !c.has_coordinates;
      if (is_kept && i != offset) continue;
      if (!Contract(point, r, axis - 1, number + i * step, step * w.size[axis], kept, offset,
                    inner))
        continue;
      sum += is_kept ? inner : Weight(point, axis, i, axis == kept) * inner;
      has_term = true;
    }
    return has_term;
  }

  Bytes Interpolate() const {
    Bytes result;
    for (int64_t i = 0; i < w.batch * w.points * reals; ++i) {
      T sum = 0;
      if (!Contract(i / reals, i % reals, w.rank - 1, 0, 1, -1, 0, sum)) sum = Nothing(i / reals);
      AppendPart(dtype, sum, result);
    }
    return result;
  }

  Bytes Gradient(int axis) const {
    Bytes result;
    std::vector<T> terms;
    const int64_t points = w.batch * w.points;
    for (int64_t i = 0; i < points * (c.has_coordinates ? w.rank : w.size[axis]); ++i) {
      if (c.has_coordinates) axis = i / points;
      const int64_t point = c.has_coordinates ? i % points : i / w.size[axis];
      terms.clear();
      T sum = 0;
      for (int64_t r = 0;
           r < reals && Contract(point, r, w.rank - 1, 0, 1, axis, i % w.size[axis], sum); ++r) {
        const T product = sum * Part(c.values, point * reals + r);
        r % parts ? void(terms.back() -= product) : terms.push_back(product);
      }
      AppendPart(c.has_coordinates ? wide : dtype,
                 terms.empty() && reals ? Nothing(point) : DotSum(terms), result);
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
                     (w.weighted ? ", weighted" : "") + (c.has_coordinates ? ", coordinates" : "") +
                     (c.is_part ? ", part" : "") + (c.has_fill ? ", fill" : "");
  for (int a = 0; a < w.rank; ++a)
    what += ", " + std::to_string(w.size[a]) + " of " + std::to_string(w.grid[a]);

  for (const WindowKernels& kernels : all_kernels) {
    Bytes result(read.size(), 0xfd);
    ReadWindowsArgs args{dtype, w, c.cells.operand.data(), result.data()};
    w.weighted ? void(std::copy_n(c.fill.data(), 16, args.fill))
               : std::iota(args.fill, args.fill + 16, 1);
    Status status = kernels.read(args);
    Expect(status.ok() && SameBits(dtype, result, read), "read: " + what + status.message);
    const ScatterArgs scatter = c.cells.Scatter(result);
    status = kernels.add({scatter.op, dtype, w, scatter.operand, c.values.data(), scatter.result});
    Expect(status.ok() && SameBits(dtype, result, added), "add: " + what + status.message);
    if (!w.weighted) continue;
    result.assign(gradient.size(), 0xfd);
    WeightGradientArgs by_weights = AsGradient(args);
    by_weights.values = c.values.data(), by_weights.axis = axis, by_weights.result = result.data();
    status = kernels.weight_gradient(by_weights);
    Expect(status.ok() &&
               SameBits(c.has_coordinates ? weighted.wide : RealOf(dtype), result, gradient),
           "gradient: " + what + status.message);
  }
}

// Cell by cell. Python's tests check the poles against SciPy.
template <class T>
Bytes Filtered(const SplineFilterArgs& args, const Bytes& input) {
  const FilterPoles<T> filter = PolesOf<T>(args.order);
  const int64_t columns = args.inner * (1 + IsComplex(args.dtype));
  Bytes result;
  for (int64_t i = 0; i < args.outer * args.n * columns; ++i) {
    const int64_t cell = i / columns % args.n, first = cell / kFilterChunk * kFilterChunk;
    auto sample = [&](int64_t at) -> T {
      return AsReal(args.dtype,
                    &input[(i + (WholeCell(at, args.n, args.mode) - cell) * columns) * sizeof(T)]);
    };
    T sums[4] = {}, up = 0, down = 0;
    for (int64_t at = first - filter.margin; at <= cell; ++at)
      up = filter.Up(sample(at), sums[0], sums[1]);
    for (int64_t at = first + std::min<int64_t>(args.n, kFilterChunk) + filter.margin; at-- > cell;)
      down = filter.Down(sample(at), sums[2], sums[3]);
    AppendPart(args.dtype, up + down, result);
  }
  return result;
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
  w.rank = 1 + random() % 4, w.mode = OutOfRange(random() % 6), w.weighted = random() % 3;
  for (OutOfRange& mode : w.axis_modes) mode = OutOfRange(random() % 5);
  c.has_coordinates = w.weighted && random() % 2, c.is_part = random() % 5 == 0;
  c.has_visits = random() % 5 == 0, c.has_fill = w.weighted && random() % 3 == 0;
  w.batch = random() % 4 ? 1 : random() % 2 ? 3 : 70, w.outer = w.weighted || random() % 4 ? 1 : 2;
  w.channels = random() % 3 ? 1 : size(random() % 4 ? 3 : 40);
  if (w.weighted) c.cells.op = Op::kAdd, c.cells.dtype = DType(int(DType::kFloat16) + random() % 6);
  const int64_t cube = c.has_coordinates            ? 1 + random() % (random() % 2 ? 2 : 6)
                       : w.weighted && random() % 2 ? 2 + random() % (12 / w.rank)
                                                    : 0;
  if (cube && random() % 4) w.channels = 1 + random() % 4;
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
  (ComponentBytes(c.cells.dtype) == 8 ? Check<double> : Check<float>)(c, random() % w.rank,
                                                                      kernels);
}

void CheckCrowdedWindows(std::mt19937_64& random, const std::vector<WindowKernels>& kernels) {
  for (int64_t points : {62, 63, 64, 4094, 4095, 4096, 4160, 262144}) {
    WindowCase c;
    c.windows = {1, 1, 1, points, 1, {2}, {2}, nullptr, OutOfRange::kDrop, points % 2 == 0};
    Fill(c, 0, random);
    Check<float>(c, 0, kernels);
  }
  // On a CPU, many terms for each cell repay a copy of the grid, with longer sides.
  for (OutOfRange mode : {OutOfRange::kModulo, OutOfRange::kReflect}) {
    WindowCase c;
    c.cells.dtype = mode == OutOfRange::kModulo ? DType::kComplex128 : DType::kBfloat16;
    c.windows = {3,          2,         1,       1200, 8 / ComponentBytes(c.cells.dtype) * 2,
                 {3, 4, 32}, {3, 3, 2}, nullptr, mode, true};
    Fill(c, 0.6, random);
    (mode == OutOfRange::kModulo ? Check<double> : Check<float>)(c, 1, kernels);
  }
  // On a GPU, each cell of a crowded tile has a block. Edges and small grids give it several terms.
  for (int i = 0; i < 20; ++i) {
    WindowCase c;
    const bool weighted = i % 2;
    c.cells.dtype = i % 4 < 2 ? DType::kComplex64 : DType::kFloat32;
    c.cells.op = weighted ? Op::kAdd : i % 4 ? Op::kSet : Op::kMultiply;
    c.windows = {1 + i / 14,        1,       1, 2500, 2, {i < 10 ? 2 : 19, 9}, {3, 2}, nullptr,
                 OutOfRange(i % 5), weighted};
    c.has_coordinates = weighted && i % 3 == 0, c.is_part = i % 7 == 3;
    Fill(c, i < 10 ? 0.6 : 0.2, random);
    Check<float>(c, 0, kernels);
  }
}

void CheckRandomFilter(std::mt19937_64& random, int64_t elements,
                       const std::vector<WindowKernels>& kernels) {
  SplineFilterArgs args{DType(int(DType::kFloat32) + random() % 4), int(2 + random() % 4),
                        OutOfRange(2 + random() % 3)};
  args.n = random() % (random() % 2 ? 9 : 300), args.inner = 1 + random() % (random() % 2 ? 2 : 50);
  args.outer = 1 + random() % (elements / (args.n + 1) / args.inner + 1);
  const Bytes input = Draw(args.dtype, args.outer * args.n * args.inner, random);
  const Bytes expected = ComponentBytes(args.dtype) == 8 ? Filtered<double>(args, input)
                                                         : Filtered<float>(args, input);
  for (const WindowKernels& each : kernels) {
    Bytes result(input.size(), 0xfd);
    args.input = input.data(), args.result = result.data();
    Expect(
        each.filter(args).ok() && SameBits(args.dtype, result, expected),
        "filter of " + std::to_string(args.n) + " cells, " + std::to_string(args.inner) + " wide");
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
  refused("mode must be", [](auto& args) { args.windows.mode = OutOfRange{6}; });
  refused("too large", [&](auto& args) { args.windows.part = {&start, {3}}; });
  refused("from 1 to 6",
          [&](auto& args) { args.windows.coordinates.data = weights, args.windows.size[0] = 7; });
  refused("float32 or float64",
          [&](auto& args) { args.windows.coordinates = {weights, DType::kInt32}; });
  SplineFilterArgs filter{DType::kFloat32, 3, OutOfRange::kMirror, 1, 2, 1, grid, grid + 1};
  Expect(std::strstr(kernels.filter(filter).message, "overlaps"), "a filter may not be in place");
  filter.result = values, filter.order = 6;
  Expect(std::strstr(kernels.filter(filter).message, "order"), "no such order");
  const Status in_place = kernels.read({good.dtype, good.windows, grid, grid});
  Expect(std::strstr(in_place.message, "overlaps an input"), "a read may not be in place");
  Expect(!kernels.weight_gradient({good.dtype, good.windows, grid, values, 1, weights}).ok(),
         "no such axis");
}

}  // namespace jaxext::test
