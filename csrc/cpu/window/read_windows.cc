// `patches`, `interpolate` and the gradient of weights as jobs. Each task takes a range of points.
#include <algorithm>
#include <utility>

#include "csrc/cpu/window/contract.h"
#include "csrc/cpu/window/tap_offsets.h"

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

// Calls visit(copy), where copy(to, from) moves so many bytes as two pieces that may overlap.
template <int kPiece = 32, class Visit>
void WithShortCopy(int64_t bytes, Visit visit) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return WithShortCopy<kPiece / 2>(bytes, visit);
  }
  if (bytes > 2 * kPiece)
    return visit([=](char* to, const char* from) { CopyRow(to, from, bytes); });
  visit([last = bytes - kPiece](char* to, const char* from) {
    std::memcpy(to, from, kPiece), std::memcpy(to + last, from + last, kPiece);
  });
}

// Copies some points' cells of this axis and those after it, to `at` bytes into their patches.
// Returns where the next go.
int64_t CopyByCell(const ReadWindowsArgs& args, const TapOffsets& offsets, int axis,
                   Span<int64_t> corners, char* const* patches, int64_t at) {
  const int64_t element = ElementBytes(args.dtype), cell = args.windows.channels * element;
  for (int tap = 0; tap < args.windows.size[axis]; ++tap) {
    int64_t from[kMostBlockPoints];
    AddOffsets(corners.data, offsets.Of(axis, tap), corners.size, from);
    if (axis + 1 < Min(args.windows.rank, kMaxWindowRank)) {
      at = CopyByCell(args, offsets, axis + 1, {from, corners.size}, patches, at);
      continue;
    }
    WithKnownWidth(cell, [&](auto bytes) {
      for (int p = 0; p < corners.size; ++p) {
        from[p] < 0 ? FillRow(patches[p] + at, bytes, args.fill, element)
                    : CopyRow(patches[p] + at, reinterpret_cast<const char*>(from[p]), bytes);
      }
    });
    at += cell;
  }
  return at;
}

// Takes a block of points at a time, which spares each the search for its lines.
void CopySmallPatches(const ReadWindowsArgs& args, int64_t begin, int64_t end) {
  const Windows& windows = args.windows;
  const Geometry geometry(windows);
  const Box box(geometry);
  const int64_t cell = windows.channels * ElementBytes(args.dtype);
  const int64_t line_bytes = box.last().size * cell, patch_bytes = geometry.block * cell;
  std::vector<int64_t> lines{0};  // Of a window that is inside, from its corner.
  for (int a = box.rank() - 2; a >= 0; --a) {
    for (size_t i = 0, later = lines.size(); lines.size() < later * windows.size[a]; ++i)
      lines.push_back(lines[i] + box.axes()[a].stride * cell);
  }
  TapOffsets offsets;
  Grids grids(args.grid, geometry.cells * cell, windows.points);
  for (int count; begin < end; begin += count) {
    const int64_t row = begin / windows.points, point = begin % windows.points;
    count = Min<int64_t>(Min<int64_t>(kMostBlockPoints, end - begin),
                         windows.outer > 1 ? windows.points - point : INT32_MAX);
    const Points points{row / windows.outer * windows.points + point, nullptr, count};
    int32_t starts[kMaxWindowRank][kMostBlockPoints];
    for (int a = 0; a < box.rank(); ++a) WindowStarts(windows, box.axes()[a], a, points, starts[a]);
    grids.Find(begin, count);
    const Corners corners(box, starts, grids.addresses, count, cell, 0);
    char* const first = static_cast<char*>(args.result) + begin * patch_bytes;
    if (corners.inside > 0) {
      WithShortCopy(line_bytes, [&](auto copy) {
        const int64_t *const from = lines.data(), *const stop = from + lines.size();
        const int64_t grid = grids.addresses[0], all = count, bytes = line_bytes;
        char* to = first;
        for (int64_t p = 0; p < all; ++p) {
          const char* const corner = reinterpret_cast<const char*>(grid + corners.offsets[p]);
          for (const int64_t* line = from; line < stop; ++line, to += bytes)
            copy(to, corner + *line);
        }
      });
    }
    if (corners.inside == count) continue;
    uint32_t others[kMostBlockPoints];
    const int listed = corners.ListOthers(others);
    for (int a = 0; a < box.rank(); ++a) {
      for (int i = 0; i < listed; ++i) starts[a][i] = starts[a][others[i]];
    }
    offsets.Find(box, cell, starts, listed);
    int64_t own_grids[kMostBlockPoints];
    char* patches[kMostBlockPoints];
    for (int i = 0; i < listed; ++i)
      own_grids[i] = grids.addresses[others[i]], patches[i] = first + others[i] * patch_bytes;
    CopyByCell(args, offsets, 0, {own_grids, listed}, patches, 0);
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
  const Windows& windows = args.windows;
  const bool is_small =
      *std::max_element(windows.size, windows.size + windows.rank) <= kMaxWeights &&
      GridBytes(windows, args.dtype) / Max<int64_t>(windows.batch * windows.outer, 1) <=
          UINT32_MAX &&
      Takes("small_patches", PaysToCopyAcrossPoints(windows, args.dtype));
  return JobOverPoints(args, threads, [=](int64_t begin, int64_t end) {
    (is_small ? CopySmallPatches : CopyPatches)(args, begin, end);
  });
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
  layers.starts = copy.starts.data(), layers.weighted = false, layers.coordinates = {};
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
