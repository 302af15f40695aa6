// A thread filters one piece, and keeps the sums of the way up in shared memory.
#include "csrc/core/spline_filter.h"
#include "csrc/cuda/each.h"

namespace jaxext::cuda {
namespace {

template <class T>
struct FilterChunks {
  static constexpr int kThreads = 64, kInFlight = 16;
  struct Shared {
    T gathered[kFilterChunk][kThreads];
  };

  FilterPieces pieces;
  FilterPoles<T> filter;
  const T* input;
  T* result;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    block.Phase([&](int thread) {
      int64_t row = block.index * kThreads + thread;
      if (row >= pieces.all) return;
      const WindowAxis& axis = pieces.axis;
      const int64_t column = Peel(row, pieces.columns);
      const int32_t first = Peel(row, pieces.chunks) * kFilterChunk, margin = filter.margin;
      const int64_t offset = row * axis.n * pieces.columns + column;
      const int32_t length = Min(axis.n, kFilterChunk), start = axis.Near(first - margin);
      auto sample = [&](int step, bool wanted) {
        return LoadIf(wanted, input,
                      offset + axis.WholeCell(axis.After(start, step)) * pieces.columns);
      };
      T up[2] = {}, down[2] = {};
      InBatches<kInFlight>(margin + length, sample, [&](int i, T value) {
        const T sum = filter.Up(value, up[0], up[1]);
        if (i >= margin) shared.gathered[i - margin][thread] = sum;
      });
      const int last = length + margin - 1;
      InBatches<kInFlight>(
          margin + length,
          [&](int i, bool wanted) { return sample(wanted ? margin + last - i : 0, wanted); },
          [&](int i, T value) {
            const T sum = filter.Down(value, down[0], down[1]);
            if (i < margin || first + last - i >= axis.n) return;
            Store(result + offset + (first + last - i) * pieces.columns,
                  shared.gathered[last - i][thread] + sum);
          });
    });
  }
};

}  // namespace

Status LaunchSplineFilter(const SplineFilterArgs& args, CUstream_st* native_stream) {
  if (Status status = Validate(args); !status.ok()) return status;
  if (WidestAccess(args.input, args.result) < ComponentBytes(args.dtype)) return Misaligned();
  Stream stream(native_stream);
  auto launch = [&](auto zero) {
    using T = decltype(zero);
    const FilterChunks<T> kernel{FilterPieces(args), PolesOf<T>(args.order),
                                 static_cast<const T*>(args.input), static_cast<T*>(args.result)};
    stream.Launch(kernel, CeilDiv(kernel.pieces.all, kernel.kThreads));
  };
  ComponentBytes(args.dtype) == 8 ? launch(0.0) : launch(0.0f);
  return stream.status();
}

}  // namespace jaxext::cuda
