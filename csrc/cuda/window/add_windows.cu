// `add_patches` and `spread`. The points are sorted stably by the tiles that they touch, and each
// cell then takes its terms from its own tile's points, in their order.
#include "csrc/cuda/window/sum_boxes.h"
#include "csrc/cuda/window/sum_crowded.h"

namespace jaxext::cuda {
namespace {

// Gives each tile its points, in their order.
Order SortPoints(const Shape& shape, ListTiles& list, Workspace& workspace, Stream& stream) {
  constexpr int64_t kMostBlocks = 1024;  // Each adds up the counts of those before it.
  const int64_t points = list.view.points;
  list.span = CeilDiv(points, kMostBlocks * ListTiles::kThreads) * ListTiles::kThreads;
  list.blocks = CeilDiv(points, list.span);
  list.corners = workspace.Take<Corner>(shape.batch * points);
  list.counts = workspace.Take<uint32_t>(shape.batch * list.blocks);
  list.keys = workspace.Take<uint32_t>(shape.batch * shape.m);
  list.points = workspace.Take<uint32_t>(shape.batch * shape.m);
  // Offsets are all that later kernels read of the keys, if there are to be any.
  if (shape.n <= shape.m) list.sizes = workspace.Take<uint32_t>(shape.batch);
  stream.Launch(list, shape.batch * list.blocks);
  list.writes = true;
  stream.Launch(list, shape.batch * list.blocks);
  const SortOptions options{list.points, list.sizes, {}, true};
  return CountingSort(shape, {list.keys, DType::kUint32}, workspace, stream, options);
}

template <int kCount, class Combiner>
void AddByTiles(Combiner combiner, const AddWindowsArgs& args, Workspace& workspace,
                Stream& stream) {
  using Packets = PacketCombiner<Combiner, kCount>;
  using Stored = typename WindowTerms<Packets>::Stored;
  const Windows& windows = args.windows;
  const WindowView view(windows);
  const int64_t columns = windows.channels * ElementBytes(args.dtype) / sizeof(Stored);
  const WindowTiles tiles = ChooseWindowTiles(view, columns);
  const Shape shape{windows.batch, 1, tiles.all, windows.points * tiles.for_each_point, 1};
  if (shape.m > kMaxUpdates || shape.n > kMaxBins) {
    return stream.Fail(Invalid(
        "adding windows on CUDA takes at most 2^32 - 2 tiles, and 2^31 - 1 points divided by the "
        "tiles that one may touch"));
  }
  const int64_t rows = windows.batch * windows.outer;
  ListTiles list{view, tiles};
  Order order = SortPoints(shape, list, workspace, stream);
  const void* grid = args.grid;
  if (shape.n <= shape.m) {
    AddOffsets(order, shape.batch, workspace, stream);
  } else {  // Only the tiles that have points are visited.
    stream.Initialise(args.result, grid, ResultExtent(args).bytes);
    grid = args.result;
  }
  const WindowTerms<Packets> terms{{combiner},
                                   view,
                                   tiles,
                                   order,
                                   list.corners,
                                   rows,
                                   columns,
                                   CrowdedFrom(view, rows, tiles.cells * columns),
                                   windows.weighted,
                                   static_cast<const Stored*>(grid),
                                   static_cast<const Stored*>(args.values),
                                   static_cast<Stored*>(args.result)};
  LaunchBoth(stream, SumCrowded<Packets>{terms}, SumBoxes<Packets>(terms));
}

}  // namespace

int64_t AddWindowsWorkspaceBytes(const AddWindowsArgs& args) {
  const Windows& windows = args.windows;
  if (windows.rank < 1 || windows.rank > kMaxWindowRank) return 0;
  return AddWindowsBytes(windows, windows.batch, windows.points, windows.grid, windows.rank);
}

Status LaunchAddWindows(const AddWindowsArgs& args, void* workspace_data, int64_t workspace_bytes,
                        CUstream_st* native_stream) {
  if (Status status = ValidateAligned(args); !status.ok()) return status;
  const int64_t needed = AddWindowsWorkspaceBytes(args), result_bytes = ResultExtent(args).bytes;
  if (Status status = ValidateScratch(args, {workspace_data, workspace_bytes}, needed);
      !status.ok())
    return status;
  const Windows& windows = args.windows;
  Stream stream(native_stream);
  if (result_bytes == 0 || windows.points * Geometry(windows).block == 0) {
    stream.Initialise(args.result, args.grid, result_bytes);
    return stream.status();
  }
  Workspace workspace(workspace_data, needed, stream);
  const int widest = WidestAccess(args.grid, args.values, args.result,
                                  windows.channels * ElementBytes(args.dtype));
  WithKernelCombiner(args.op, args.dtype, [&](auto combiner) {
    using Combiner = decltype(combiner);
    if constexpr (kIsRealSum<Combiner> && !Combiner::kConverts) {
      if (widest >= 2 * ComponentBytes(args.dtype))
        return AddByTiles<2>(combiner, args, workspace, stream);
    }
    AddByTiles<1>(combiner, args, workspace, stream);
  });
  return stream.status();
}

}  // namespace jaxext::cuda
