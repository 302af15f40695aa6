// `patches`, `interpolate` and the gradient of weights as jobs. Each task takes a range of points.
#include <utility>

#include "csrc/cpu/window/contract.h"

namespace jaxext::cpu {
namespace {

// The patches are counted through all rows of outer.
void CopyPatches(const ReadWindowsArgs& args, int64_t begin, int64_t end) {
  const Geometry geometry(args.windows);
  const Box box(geometry);
  const int64_t element = ElementBytes(args.dtype), cell = args.windows.channels * element;
  const int64_t line_bytes = box.last().size * cell, patch_bytes = geometry.block * cell;
  Tally(end - begin);
  for (int64_t number = begin; number < end; ++number) {
    const int64_t row = number / geometry.points;
    const Corner corner(geometry,
                        row / geometry.outer * geometry.points + number % geometry.points);
    const char* const grid = static_cast<const char*>(args.grid) + row * geometry.cells * cell;
    char* const patch = static_cast<char*>(args.result) + number * patch_bytes;
    bool is_whole = true;
    for (int a = box.first; a < kMaxWindowRank; ++a) {
      is_whole &=
          (!box.all_axes[a].drops() && !geometry.offsets) || box.all_axes[a].Holds(corner.at[a]);
    }
    if (!is_whole) FillRow(patch, patch_bytes, args.fill, element);
    ForLines(box, corner, [&](const int64_t*, int64_t line, int64_t cells) {
      auto copy = [&](int64_t offset, int64_t place, int64_t length) {
        char* const to = patch + line * line_bytes + offset * cell;
        const char* const from = grid + (cells + place) * cell;
        const int64_t bytes = length * cell;
        bytes <= 2 * kCacheLine ? CopyRow(to, from, bytes) : void(std::memcpy(to, from, bytes));
      };
      box.last().ForSpans(corner.at[Geometry::kLast], copy);
    });
  }
}

template <class Args, class Work>
Job JobOverPoints(const Args& args, int64_t threads, Work work) {
  const int64_t result_bytes = ResultExtent(args).bytes;
  const Windows& windows = args.windows;
  if (result_bytes == 0) return {};
  if (windows.channels == 0) return ZerosJob(args.result, result_bytes, threads);
  AdviseHugePages(args.result, result_bytes);
  return Over(windows.batch * windows.outer * windows.points, EvenTasks(Cost(args), threads), work);
}

Job PatchesJob(const ReadWindowsArgs& args, int64_t threads) {
  return JobOverPoints(args, threads,
                       [=](int64_t begin, int64_t end) { CopyPatches(args, begin, end); });
}

// Whether a periodic grid is first copied with its first cells again at the end, so that no window
// goes round. The copy's lines are then no power of two apart, so they do not compete in the cache.
bool UnwrapsGrid(const Windows& windows) {
  int64_t cells = 1;
  for (int a = 0; a < windows.rank; ++a) {
    const int64_t side = windows.grid[a] + windows.size[a];
    if (ModeOf(windows, a) != OutOfRange::kModulo || windows.grid[a] < windows.size[a] ||
        windows.size[a] == 0 || side > kMaxWindowSide)
      return false;
    cells *= side;
  }
  return !windows.part.lows && Takes("unwrapped_grid", windows.points * Geometry(windows).block >=
                                                           kPolicy.uses_to_repay_copy * cells);
}

struct UnwrappedGrid {
  std::vector<int32_t> starts;
  Scratch cells;
};

// Copies the grid as patches, one for each cell of the first of several axes.
Job Unwrap(WeightGradientArgs& args, Box& box, UnwrappedGrid& copy, int64_t threads) {
  ReadWindowsArgs read{args.dtype, args.windows, args.grid};
  Windows& layers = read.windows;
  for (int a = 0; a < layers.rank; ++a)
    box.all_axes[box.first + a].n = layers.size[a] += layers.grid[a] - 1;
  box = box.Within(layers.size);
  layers.points = layers.rank > 1 ? std::exchange(layers.size[0], 1) : 1;
  copy.starts.resize(layers.batch * layers.points * layers.rank);
  for (int64_t i = 0; i < layers.batch * layers.points; ++i)
    copy.starts[i * layers.rank] = i % layers.points;
  layers.starts = copy.starts.data(), layers.weighted = false;
  args.grid = read.result = copy.cells.Reserve(ResultExtent(read).bytes);
  return PatchesJob(read, threads);
}

template <class Args>
Job InterpolateJob(const Args& given, WeightGradientArgs args, int64_t threads) {
  Box box{Geometry(args.windows)};
  const auto copy = UnwrapsGrid(args.windows) ? std::make_shared<UnwrappedGrid>() : nullptr;
  Job job = copy ? Unwrap(args, box, *copy, threads) : Job{};
  auto work = [args, box](int64_t begin, int64_t end) { Interpolate(args, box, begin, end); };
  job = std::move(job) + JobOverPoints(given, threads, work);
  return copy ? Keeping(copy, std::move(job)) : job;
}

}  // namespace

Job JobOf(const ReadWindowsArgs& args, int64_t threads) {
  return args.windows.weighted ? InterpolateJob(args, AsGradient(args), threads)
                               : PatchesJob(args, threads);
}

Job JobOf(const WeightGradientArgs& args, int64_t threads) {
  return InterpolateJob(args, args, threads);
}

}  // namespace jaxext::cpu
