#include "tools/cpu_scaling/workloads.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "csrc/cpu/calls.h"
#include "csrc/cpu/scatter/slice_bins.h"

namespace jaxext::scaling {
namespace {

using std::to_string;
constexpr int64_t kMany = 4'000'000;
constexpr DType kF32 = DType::kFloat32, kC128 = DType::kComplex128;

// Ordinary numbers in any dtype. The call touches at most `touched` bytes of them.
template <class T = char>
T* Array(Call& call, int64_t bytes, int64_t touched = INT64_MAX) {
  const auto memory = std::make_shared<cpu::Scratch>();
  std::fill_n(memory->Reserve(bytes + 1), bytes, 0x3f);
  call.arrays.push_back(memory), call.bytes += Min(bytes, touched);
  return reinterpret_cast<T*>(memory->data());
}

// "skewed" follows Zipf's law, with a fifth of all in the first bin.
Indices IndicesOf(Call& call, const std::string& spread, int64_t n, int64_t m) {
  std::mt19937_64 random(call.arrays.size());
  int32_t* const data = Array<int32_t>(call, 4 * m);
  const bool is_skewed = spread == "skewed", is_sorted = spread == "sorted",
             wraps = spread == "wrapped";
  for (int64_t i = 0; i < m; ++i) {
    const double u = std::generate_canonical<double, 53>(random);
    data[i] = is_skewed   ? std::fmod(std::pow(1 - u, -1 / 0.3) - 1, n)
              : is_sorted ? (i + u) / m * n
              : wraps     ? (8 * u - 4) * n
                          : u * n;
  }
  return {data, DType::kInt32, true, wraps ? OutOfRange::kModulo : OutOfRange::kDrop};
}

template <class Args>
void Set(Call& call, int64_t terms, const Args& args) {
  call.terms = terms;
  call.start = [args](int64_t& threads) -> cpu::Job {
    if (const auto status = cpu::DoAtOnce(args))
      return status->ok() ? threads = 1, cpu::Job{} : throw status->message;
    return cpu::JobOf(args, threads = cpu::UsefulThreads(cpu::Cost(args), threads));
  };
}

ScatterArgs ScatterOf(Call& call, Op op, DType dtype, Shape shape, const std::string& spread,
                      bool in_place = false) {
  const int64_t row = shape.outer * shape.inner * ElementBytes(dtype);
  in_place |= shape.n * row > 256 << 20;  // Zeroing would be all of the work.
  char* const result =
      Array(call, shape.n * row, in_place ? shape.m * Max<int64_t>(row, 64) : INT64_MAX);
  return {op,
          dtype,
          shape,
          in_place ? result : nullptr,
          IndicesOf(call, spread, shape.n, shape.m),
          Array(call, shape.m * row),
          result};
}

std::string NameOf(const std::string& what, Shape shape, const std::string& spread) {
  return what + (shape.outer > 1 ? "/outer=" + to_string(shape.outer) : "") +
         "/bins=" + to_string(shape.n) + "/m=" + to_string(shape.m) +
         "/row=" + to_string(shape.inner) + "/" + spread;
}

int64_t TermsOf(Shape shape) { return shape.outer * shape.m * shape.inner; }

Workload Scatter(const std::string& what, Op op, DType dtype, Shape shape,
                 const std::string& spread = "uniform", bool in_place = false) {
  return {NameOf(what, shape, spread), [=](Call& call) {
            Set(call, TermsOf(shape), ScatterOf(call, op, dtype, shape, spread, in_place));
          }};
}

Workload Gather(Shape shape, const std::string& spread = "uniform") {
  return {NameOf("gather", shape, spread), [=](Call& call) {
            const int64_t row = shape.outer * shape.inner * 4;
            char* const table = Array(call, shape.n * row, shape.m * Max<int64_t>(row, 64));
            Set(call, TermsOf(shape),
                GatherArgs{shape, 4, table, IndicesOf(call, spread, shape.n, shape.m),
                           Array(call, shape.m * row)});
          }};
}

// `what` is the custom call's name.
Workload Total(const std::string& what, Shape shape, const std::string& spread = "uniform") {
  return {
      NameOf(what, shape, spread), [=](Call& call) {
        if (what == "first_positions") {
          const auto* bins =
              static_cast<const uint32_t*>(IndicesOf(call, spread, shape.n, shape.m).data);
          return Set(call, shape.m,
                     cpu::FirstPositionsArgs{bins, 1, shape.m, Array<uint32_t>(call, 4 * shape.m)});
        }
        if (what == "add_sums")
          return Set(call, TermsOf(shape),
                     cpu::AddSumsArgs{ScatterOf(call, Op::kAdd, kF32, shape, spread, true)});
        const int64_t bytes = 4 * TermsOf(shape);
        const Indices indices = IndicesOf(call, spread, shape.n, shape.m);
        const Shape merged{1, 1, shape.m, shape.m, shape.inner};
        Set(call, TermsOf(shape),
            cpu::MergeArgs{
                {Op::kAdd, kF32, merged, nullptr, indices, Array(call, bytes), Array(call, bytes)},
                shape.n});
      }};
}

Workload ScatterSlices(int64_t side, int64_t m) {
  return {"scatter_slices/bins=" + to_string(side * side) + "/m=" + to_string(m), [=](Call& call) {
            const Indices down = IndicesOf(call, "uniform", side, m),
                          across = IndicesOf(call, "uniform", side, m);
            const ScatterArgs given{Op::kAdd,
                                    kF32,
                                    {1, 1, side * side, m, 1},
                                    nullptr,
                                    down,
                                    Array(call, 4 * m),
                                    Array(call, 4 * side * side)};
            call.terms = m;
            call.start = [=](int64_t& threads) {
              ScatterArgs args = given;
              const auto bins = std::make_shared<cpu::SliceBins>(
                  Slices{m, 2, {{side, 1, down.data}, {side, 1, across.data}}}, args);
              return cpu::AfterBins(bins, args,
                                    threads = cpu::UsefulThreads(cpu::Cost(args), threads));
            };
          }};
}

Workload Reduce(const std::string& what, Op op, int64_t outer, int64_t m, int64_t inner) {
  return {NameOf(what, {1, outer, 1, m, inner}, "all"), [=](Call& call) {
            Set(call, outer * m * inner,
                ReduceArgs{op, kF32, outer, m, inner, Array(call, 4 * outer * m * inner),
                           Array(call, 4 * outer * inner)});
          }};
}

// `what` is sampled_dot, bilinear_forms, or a product from "triplets", "compressed" rows or "coded"
// ones.
Workload Product(const std::string& what, Shape shape, const std::string& spread) {
  return {
      NameOf(what, shape, spread), [=](Call& call) {
        const auto [batch, outer, n, m, inner] = shape;
        const int64_t cols = 100'000, row = 4 * outer * inner;
        const ProductShape sizes{1, n, cols, m, 1, inner};
        const Entries entries{IndicesOf(call, spread, n, m), IndicesOf(call, "uniform", cols, m)};
        char *const x = Array(call, cols * row), *const by_row = Array(call, n * row);
        if (what == "sampled_dot")
          return Set(call, TermsOf(shape),
                     SampledDotArgs{kF32, sizes, entries, by_row, x, Array(call, 4 * m)});
        const bool is_coded = what == "coded" || what == "bilinear_forms";
        SparseMatmulArgs args{kF32, sizes, entries, Array(call, is_coded ? 4 : 4 * m), x, by_row};
        if (what == "triplets") return Set(call, TermsOf(shape), args);
        auto* const rows = static_cast<int32_t*>(const_cast<void*>(entries.rows.data));
        uint32_t* const starts = Array<uint32_t>(call, 4 * (n + 1));
        std::fill_n(starts, n + 1, 0);
        for (int64_t i = 0; i < m; ++i) ++starts[rows[i] + 1];
        std::partial_sum(starts, starts + n + 1, starts);
        args.starts = starts, args.outer = outer, call.bytes -= 4 * m;
        if (is_coded)
          args.codes = {1, Array(call, m), 256, 1, Array(call, 1024), Array<uint32_t>(call, 1024)};
        if (what != "bilinear_forms") return Set(call, TermsOf(shape), args);
        const auto* const columns = static_cast<const uint32_t*>(entries.cols.data);
        Set(call, TermsOf(shape),
            BilinearFormsArgs{kF32, sizes, starts, columns, args.codes, by_row, x, Array(call, 4)});
      }};
}

// Points are "uniform", "sorted" along the rows of the grid, or "clustered" with a deviation of a
// sixteenth of its side. `what` is the name of a Python function, or "coordinate_gradient".
Workload OfWindows(const std::string& what, int rank, int64_t side, int64_t size, int64_t points,
                   const std::string& spread, DType dtype = kF32) {
  const std::string name = what + "/grid=" + to_string(side) + "^" + to_string(rank) +
                           "/width=" + to_string(size) + "/points=" + to_string(points);
  return {
      name + "/" + spread, [=](Call& call) {
        const bool has_weights = what == "spread" || what == "interpolate",
                   is_patch = what == "patches" || what == "add_patches";
        Windows windows{rank, 1, 1, points};
        windows.weighted = !is_patch,
        windows.mode = is_patch ? OutOfRange::kDrop : OutOfRange::kModulo;
        auto* const places = Array<float>(call, 4 * rank * points);
        auto* const starts = reinterpret_cast<int32_t*>(places);
        std::mt19937 random;
        std::normal_distribution<float> clustered(side / 2, side / 16.0);
        std::uniform_real_distribution<float> uniform(0, side - is_patch * size);
        for (int a = 0; a < rank; ++a) {
          windows.grid[a] = side, windows.size[a] = size;
          if (has_weights) windows.weights[a] = Array(call, points * size * ComponentBytes(dtype));
          for (int64_t i = 0; i < points; ++i) {
            const float place = spread == "sorted"
                                    ? std::fmod(i * std::pow(side, a + 1) / points, side)
                                : spread == "clustered" ? clustered(random)
                                                        : uniform(random);
            has_weights || is_patch ? void(starts[i * rank + a] = place)
                                    : void(places[a * points + i] = place);
          }
        }
        has_weights || is_patch ? void(windows.starts = starts)
                                : void(windows.coordinates.data = places);
        char *const grid = Array(call, GridBytes(windows, dtype)), *const values = Array(
                                                                       call,
                                                                       ValueBytes(windows, dtype));
        const int64_t terms = points * Geometry(windows).block;
        if (what == "spread" || what == "deposit" || what == "add_patches")
          return Set(call, terms, AddWindowsArgs{Op::kAdd, dtype, windows, nullptr, values, grid});
        if (what != "coordinate_gradient")
          return Set(call, terms, ReadWindowsArgs{dtype, windows, grid, values});
        Set(call, terms,
            WeightGradientArgs{dtype, windows, grid, values, 0, Array(call, 4 * rank * points)});
      }};
}

Workload SplineFilter(int64_t outer, int64_t inner) {
  return {NameOf("spline_filter", {1, outer, 2048, 2048, inner}, "all"), [=](Call& call) {
            const int64_t cells = outer * 2048 * inner;
            Set(call, cells,
                SplineFilterArgs{kF32, 3, OutOfRange::kMirror, outer, 2048, inner,
                                 Array(call, 4 * cells), Array(call, 4 * cells)});
          }};
}

std::vector<Workload> ForPaths() {
  std::vector<Workload> all = {
      Gather({1, 1, 100, 4, 1}),
      Gather({1, 5000, 16, 2, 1}),
      Gather({1, 1, 100'000, 100'000, 256}),
      Scatter("add", Op::kAdd, kF32, {1, 1, 100, 16, 1}),
      Scatter("add", Op::kAdd, kF32, {1, 1, 100, 256, 1}),
      Scatter("add", Op::kAdd, kF32, {1, 1, 2, 256, 1}),
      Scatter("add-f16", Op::kAdd, DType::kFloat16, {1, 1, 100, 16, 1}),
      Scatter("add-f16", Op::kAdd, DType::kFloat16, {1, 1, 100'000, 2000, 1}, "uniform", true),
      Scatter("add", Op::kAdd, kF32, {1, 1, kMany, 5000, 1}, "uniform", true),
      Scatter("add", Op::kAdd, kF32, {1, 2048, 4, 1296, 1}),
      Scatter("add", Op::kAdd, kF32, {1, 2, 12, 500'000, 1}),
      Scatter("add", Op::kAdd, kF32, {1, 1, 100'000, 100'000, 256}),
      Scatter("set", Op::kSet, kF32, {1, 1, 24, 500'000, 1}, "skewed"),
      Total("add_sums", {1, 1, 100, 1000, 1}),
      Total("add_sums", {1, 1, kMany, 200'000, 1}),
      Total("merge", {1, 1, kMany, 1000, 1}),
      Product("compressed", {1, 16, 100'000, 500'000, 1}, "uniform"),
      Product("triplets", {1, 1, 200'000, 1'000'000, 32}, "uniform"),
      Product("triplets", {1, 1, 50'000, 400'000, 256}, "uniform"),
      OfWindows("deposit", 2, 256, 1, 500'000, "uniform"),
      OfWindows("map_coordinates", 2, 1024, 1, 1 << 20, "sorted"),

      OfWindows("spread", 3, 128, 12, 40'000, "uniform", DType::kComplex64),
      OfWindows("interpolate", 3, 64, 8, 20'000, "uniform", kC128),
      OfWindows("add_patches", 2, 1024, 16, 4000, "uniform"),
      OfWindows("add_patches", 2, 512, 64, 100, "uniform"),
      OfWindows("add_patches", 1, 1 << 20, 2048, 2000, "sorted")};
  for (Workload& each : all) each.is_for_a_path = true;
  return all;
}

}  // namespace

std::vector<Workload> Workloads() {
  std::vector<Workload> all;
  auto add = [&](std::vector<Workload> more) { all.insert(all.end(), more.begin(), more.end()); };
  for (int64_t n : {int64_t{1}, int64_t{1000}, int64_t{100'000}, kMany}) {
    for (const std::string spread : {"uniform", "sorted", "skewed", "wrapped"}) {
      if (n == 1 && spread != "uniform") continue;
      const Shape narrow{1, 1, n, kMany, 1}, wide{1, 1, n, kMany / 16, 64};
      add({Scatter("add", Op::kAdd, kF32, narrow, spread), Gather(narrow, spread)});
      if (spread == "wrapped") continue;
      add({Scatter("add", Op::kAdd, kF32, {1, 1, n, kMany / 2, 3}, spread),
           Scatter("add", Op::kAdd, kF32, wide, spread),
           Scatter("add-c128", Op::kAdd, kC128, {1, 1, n, kMany / 2, 1}, spread),
           Scatter("max", Op::kMax, kF32, narrow, spread),
           Scatter("set", Op::kSet, kF32, narrow, spread), Product("triplets", narrow, spread),
           Product("compressed", narrow, spread)});
      if (n < kMany) add({Product("triplets", wide, spread)});
      if (spread != "uniform") continue;
      add({Scatter("add-i32", Op::kAdd, DType::kInt32, narrow),
           Scatter("multiply", Op::kMultiply, kF32, narrow), Gather({1, 1, n, kMany / 2, 3}),
           Gather(wide), Scatter("max", Op::kMax, kF32, wide), Total("add_sums", narrow),
           Product("sampled_dot", {1, 1, n, kMany / 2, 3}, spread),
           Product("coded", narrow, spread), Product("bilinear_forms", narrow, spread)});
      // These take about a millisecond.
      add({Scatter("add", Op::kAdd, kF32, {1, 1, n, kMany / 4, 1}),
           Gather({1, 1, n, kMany / 4, 1})});
    }
  }
  for (const std::string spread : {"uniform", "skewed"}) {
    for (const char* what : {"add_sums", "merge", "first_positions"})
      add({Total(what, {1, 1, 16 * kMany, kMany / 2, 1}, spread)});
  }
  add({Scatter("add-c128", Op::kAdd, kC128, {1, 16, 100, 80'000, 1}),
       Scatter("add-c128", Op::kAdd, kC128, {1, 2048, 36, 1296, 1}),
       Scatter("add", Op::kAdd, kF32, {1, 3, 100'000, kMany / 2, 1}), ScatterSlices(1000, kMany),
       Reduce("sum", Op::kAdd, 1, kMany, 1), Reduce("sum", Op::kAdd, 1, kMany / 16, 64),
       Reduce("greatest", Op::kMax, 1, kMany, 1), Reduce("greatest", Op::kMax, 2000, 2000, 1),
       SplineFilter(2048, 1), SplineFilter(1, 2048)});
  for (const std::string spread : {"uniform", "sorted", "clustered"}) {
    for (const char* what : {"deposit", "map_coordinates", "coordinate_gradient"})
      add({OfWindows(what, 3, 128, 2, 1'000'000, spread),
           OfWindows(what, 2, 1024, 2, 1 << 20, spread)});
    for (const char* what : {"spread", "interpolate"})
      add({OfWindows(what, 2, 1024, 6, 500'000, spread, kC128)});
    for (const char* what : {"add_patches", "patches"})
      add({OfWindows(what, 2, 1024, 64, 2000, spread)});
  }
  add(ForPaths());
  return all;
}

}  // namespace jaxext::scaling
