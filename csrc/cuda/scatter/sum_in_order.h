// Launches the levels of the summation order, for terms from any source.
#pragma once

#include "csrc/cuda/scatter/staged_level.h"

namespace jaxext::cuda {

// Whether there are kernels for rows of one such packet.
template <class Packets>
inline constexpr bool kHasNarrowKernels = kIsRealSum<typename Packets::Combiner>;

template <class Packets>
bool IsNarrow(const Packets& packets) {
  return kHasNarrowKernels<Packets> && packets.columns == 1;
}

template <class Packets, class Source>
void LaunchFirstLevel(const Level<Packets>& level, const Source& source, const ScatterArgs& args,
                      const ScatterChoice& choice, Stream& stream) {
  const Shape& shape = args.shape;
  const bool by_slot = choice.path == ScatterPath::kRunsBySlot;
  if (by_slot) InitialiseResult(args, stream);
  using First = FirstLevel<Packets, Source>;
  First first{level, source, choice.even_runs, by_slot ? shape.m : shape.n * choice.even_runs};
  if constexpr (kHasNarrowKernels<Packets>) {
    if (choice.path == ScatterPath::kRunsTransposed) {
      const TransposedFirstLevel<Packets, Source> kernel{first, Rows(shape)};
      return stream.Launch(kernel, kernel.blocks());
    }
    if constexpr (std::is_same_v<Source, StoredTerms<Packets>>) {
      if (choice.path == ScatterPath::kRunsStaged) {
        using Staged = StagedFirstLevel<Packets>;
        first.leading = 0;
        return LaunchBoth(stream,
                          Staged{first, shape.batch, choice.group, Staged::SpanBitsFor(shape.n)},
                          Each<First, kStagedThreads>{first, Rows(shape) * first.items()});
      }
    }
  }
  LaunchEach(stream, Rows(shape) * first.items() * level.packets.columns, first);
}

// `choice` is one of the paths by runs, and `order` comes from it.
template <class Packets, class Source>
void SumInOrder(const Packets& packets, const Source& source, const ScatterArgs& args,
                const ScatterChoice& choice, const Order& order, Workspace& workspace,
                Stream& stream, const Finish& finish = {}) {
  const int64_t lines = Rows(args.shape) * packets.columns;
  const auto out = TakePartials<typename Packets::Acc>(lines, packets.m / kRun, workspace);
  LaunchFirstLevel(Level<Packets>{packets, order, out, finish}, source, args, choice, stream);
  SumUpperLevels(args, sizeof(typename Packets::Packet), order, {out.firsts, out.rest, out.size},
                 finish, workspace, stream);
}

}  // namespace jaxext::cuda
