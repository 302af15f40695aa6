// Launches the levels of the summation order, for terms from any source.
#pragma once

#include "csrc/cuda/scatter/staged_level.h"

namespace jaxext::cuda {

// Whether there are kernels for rows of one such cell.
template <class Cells>
inline constexpr bool kHasNarrowKernels = kIsRealSum<typename Cells::Combiner>;

template <class Cells>
bool IsNarrow(const Cells& cells) {
  return kHasNarrowKernels<Cells> && cells.columns == 1;
}

template <class Cells, class Source>
void LaunchFirstLevel(const Level<Cells>& level, const Source& source, const ScatterArgs& args,
                      const ScatterChoice& choice, Stream& stream) {
  const Shape& shape = args.shape;
  const bool by_slot = choice.path == ScatterPath::kRunsBySlot;
  if (by_slot) InitialiseResult(args, stream);
  using First = FirstLevel<Cells, Source>;
  First first{level, source, choice.even_runs, by_slot ? shape.m : shape.n * choice.even_runs};
  if constexpr (kHasNarrowKernels<Cells>) {
    if (choice.path == ScatterPath::kRunsTransposed) {
      const TransposedFirstLevel<Cells, Source> kernel{first, Rows(shape)};
      return stream.Launch(kernel, kernel.blocks());
    }
    if constexpr (std::is_same_v<Source, StoredTerms<Cells>>) {
      if (choice.path == ScatterPath::kRunsStaged) {
        using Staged = StagedFirstLevel<Cells>;
        first.leading = 0;
        return LaunchBoth(stream,
                          Staged{first, shape.batch, choice.group, Staged::SpanBitsFor(shape.n)},
                          Each<First, kStagedThreads>{first, Rows(shape) * first.items()});
      }
    }
  }
  LaunchEach(stream, Rows(shape) * first.items() * level.cells.columns, first);
}

// `choice` is one of the paths by runs, and `order` comes from it.
template <class Cells, class Source>
void SumInOrder(const Cells& cells, const Source& source, const ScatterArgs& args,
                const ScatterChoice& choice, const Order& order, Workspace& workspace,
                Stream& stream, const Finish& finish = {}) {
  const int64_t lines = Rows(args.shape) * cells.columns;
  const auto out = TakePartials<typename Cells::Acc>(lines, cells.m / kRun, workspace);
  LaunchFirstLevel(Level<Cells>{cells, order, out, finish}, source, args, choice, stream);
  SumUpperLevels(args, sizeof(typename Cells::Cell), order, {out.firsts, out.rest, out.size},
                 finish, workspace, stream);
}

}  // namespace jaxext::cuda
