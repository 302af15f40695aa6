// What each call costs, and so how many threads and tasks it is worth.
#pragma once

#include "csrc/core/spline_filter.h"
#include "csrc/core/window.h"
#include "csrc/cpu/base/job.h"
#include "csrc/cpu/base/memory.h"
#include "csrc/cpu/policy/paths.h"
#include "csrc/cpu/policy/thresholds.h"

namespace jaxext::cpu {

constexpr int64_t AtLeastOne(int64_t value, int64_t most) {
  return Max<int64_t>(1, Min(value, most));
}

constexpr bool IsBeyondCache(int64_t bytes) { return bytes > 2 * kPolicy.cache; }

constexpr int RowsToStage(int64_t row_bytes) { return CeilDiv(kPolicy.staging, row_bytes); }

// How many rows ahead to prefetch, when they are picked at random from beyond the cache.
constexpr int PrefetchDistance(int64_t row_bytes) {
  return row_bytes <= 64 ? 32 : row_bytes <= 256 ? 12 : 4;
}

// An element costs at least as much as moving 8 bytes, and a miss costs a whole cache line.
constexpr int64_t CostOfRow(int64_t row_bytes, int64_t n) {
  return Max<int64_t>(row_bytes, n * row_bytes > kPolicy.cache ? kCacheLine : 8);
}

inline int64_t RowBytes(const ScatterArgs& args) {
  return args.shape.inner * ElementBytes(args.dtype);
}

// Whether the order of the terms affects the bits.
inline bool IsOrdered(Op op, DType dtype) {
  return !KeepsLast(op) && WithCombiner(op, dtype, [](auto combiner) { return combiner.kOrdered; });
}

inline int64_t CostOfCopy(const ScatterArgs& args) {
  return args.operand == args.result ? 0 : ExtentsOf(args).result.bytes;
}

// The least that it reads and writes.
inline int64_t BytesMoved(const ScatterArgs& args) {
  return 2 * ExtentsOf(args).updates.bytes + CostOfCopy(args);
}

inline int64_t Cost(const GatherArgs& args) {
  const Shape& shape = args.shape;
  return Rows(shape) * shape.m * CostOfRow(shape.inner * args.element_bytes, shape.n);
}

inline int64_t Cost(const ScatterArgs& args) {
  return Rows(args.shape) * args.shape.m * CostOfRow(RowBytes(args), args.shape.n) +
         CostOfCopy(args);
}

inline int64_t Cost(const ReduceArgs& args) { return Cost(AsScatter(args)); }

inline int64_t Cost(const SparseMatmulArgs& args) {
  return Max(Cost(AsScatter(args)), args.shape.batch * args.outer * args.shape.m * 16);
}

inline int64_t Cost(const SampledDotArgs& args) {
  return args.shape.batch * args.shape.m * Max<int64_t>(2 * RowBytes(args.shape, args.dtype), 16);
}

inline int64_t Cost(const BilinearFormsArgs& args) {
  return args.shape.batch * args.shape.m * Max<int64_t>(RowBytes(args.shape, args.dtype), 16);
}

inline int64_t WindowBytes(const Windows& windows, DType dtype) {
  return Geometry(windows).block * windows.channels * ElementBytes(dtype);
}

inline int64_t Cost(const Windows& windows, DType dtype) {
  const int64_t each = Max<int64_t>(WindowBytes(windows, dtype), 2 * kCacheLine);
  return windows.batch * windows.outer * windows.points * each;
}

inline int64_t Cost(const ReadWindowsArgs& args) { return Cost(args.windows, args.dtype); }
inline int64_t Cost(const WeightGradientArgs& args) { return Cost(args.windows, args.dtype); }
inline int64_t Cost(const AddWindowsArgs& args) {
  return Cost(args.windows, args.dtype) + (args.grid == args.result ? 0 : ResultExtent(args).bytes);
}
inline int64_t Cost(const SplineFilterArgs& args) { return 8 * ResultExtent(args).bytes; }

inline bool WakesPool(int64_t cost) { return Takes("threads", cost >= kPolicy.serial_cost); }

// Beyond this many, waking one more takes longer than it saves the others.
inline int64_t UsefulThreads(int64_t cost, int64_t pool) {
  return cost < kPolicy.serial_cost ? pool
                                    : AtLeastOne(__builtin_sqrt(cost / kPolicy.waking_cost), pool);
}

// For work that can be cut anywhere.
constexpr int64_t EvenTasks(int64_t cost, int64_t threads) {
  return threads == 1 ? 1
                      : Min(cost / kPolicy.task_cost + 2, kPolicy.tasks_for_each_thread * threads);
}

inline Job ZerosJob(void* result, int64_t bytes, int64_t threads) {
  return Over(bytes, EvenTasks(bytes, threads), [=](int64_t begin, int64_t end) {
    std::memset(static_cast<char*>(result) + begin, 0, end - begin);
  });
}

// Whether a thread sums its share of a result in memory of its own. In the result, the cache lines
// at the ends of a small share would pass between threads all the time.
inline bool SumsApart(int64_t share_bytes, int64_t term_bytes) {
  return Takes("summed_apart", share_bytes <= kPolicy.cache / 8 && term_bytes >= 8 * share_bytes);
}

}  // namespace jaxext::cpu
