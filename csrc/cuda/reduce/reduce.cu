// A reduction, a level to a launch. One thread combines one run of one column. Where the order does
// not matter, runs are interleaved, so that adjacent threads read adjacent values.
#include "csrc/core/reduce.h"
#include "csrc/cuda/scatter/levels.h"
#include "csrc/cuda/scatter/term_source.h"
#include "csrc/cuda/workspace.h"

namespace jaxext::cuda {
namespace {

template <class Packets>
struct ReduceRuns {
  using Acc = typename Packets::Acc;
  // Of complex values, the first with a NaN wins.
  static constexpr bool kInterleaves =
      !Packets::Combiner::kOrdered && !std::is_class_v<typename Packets::Combiner::Value>;

  Packets packets;
  StoredTerms<Packets> source;
  const Acc* in;  // (outer, count, columns), or null at the first level.
  Acc* out;       // (outer, runs, columns), or null at the last.
  int64_t count, runs;
  int zeros;  // How many terms of +0 come first.

  JAXEXT_HD void operator()(int64_t item) const {
    int64_t row = item;
    const int64_t column = Peel(row, packets.columns), run = Peel(row, runs);
    const int64_t step = kInterleaves ? runs : 1;
    const int64_t first = kInterleaves ? run : Max<int64_t>(run * kRun - zeros, 0);
    const int64_t end = kInterleaves ? count : Min(run * kRun + kRun - zeros, count);
    Acc sum = run == 0 && zeros ? Acc{} : packets.Identity();
    AddTerms<sizeof(Acc)>(packets, sum, CeilDiv(end - first, step), [&](int k, bool wanted) {
      const int64_t i = first + k * step;
      return LoadIf(wanted && in, in, (row * count + i) * packets.columns + column,
                    source.Term(packets, row, i, column, wanted && !in));
    });
    out ? Store(out + item, sum) : packets.StoreResult(row, 0, column, sum);
  }
};

}  // namespace

int64_t ReduceWorkspaceBytes(const ReduceArgs& args) {
  if (!ValidateShape(AsScatter(args).shape).ok()) return 0;
  if (args.dtype < DType::kBool || args.dtype > DType::kComplex128) return 0;
  return ReduceBytes(ElementBytes(args.dtype), args.m, args.outer * args.inner);
}

Status LaunchReduce(const ReduceArgs& args, void* workspace_data, int64_t workspace_bytes,
                    CUstream_st* native_stream) {
  if (Status status = Validate(args); !status.ok()) return status;
  const int64_t needed = ReduceWorkspaceBytes(args);
  if (Status status = ValidateScratch(args, {workspace_data, workspace_bytes}, needed);
      !status.ok())
    return status;
  if (WidestAccess(args.values, args.result) < ElementBytes(args.dtype)) return Misaligned();
  Stream stream(native_stream);
  Workspace workspace(workspace_data, needed, stream);
  const ScatterArgs scatter = AsScatter(args);
  auto launch = [&](auto combiner) {
    using Narrowest = Packets<decltype(combiner), 1>;
    ReduceRuns<Narrowest> level{
        {combiner, scatter}, StoredTerms<Narrowest>(scatter), nullptr, nullptr, args.m, 0,
        args.op == Op::kAdd};
    do {
      level.runs = CeilDiv(level.count + level.zeros, kRun);
      const int64_t items = args.outer * level.runs * level.packets.columns;
      level.out = level.runs > 1 ? workspace.Take<typename Narrowest::Acc>(items) : nullptr;
      LaunchEach(stream, items, level);
      level.in = level.out, level.count = level.runs, level.zeros = 0;
    } while (level.in);
  };
  args.op == Op::kAdd ? WithSum(args.dtype, launch)
                      : WithExtreme(WinnerOf(args), args.dtype, launch);
  return stream.status();
}

}  // namespace jaxext::cuda
