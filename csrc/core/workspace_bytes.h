// How much scratch memory each CUDA call needs, and the choices of path that decide it.
//
// Exported JAX programs hold workspaces of these sizes, so none may ever grow. `Size` is int64_t in
// the kernels. Python passes its own numbers, which can be symbolic.
#pragma once

#include "csrc/core/combine.h"
#include "csrc/core/window.h"
#include "jaxext/cuda.h"

namespace jaxext::cuda {

inline constexpr int64_t kPaddingBytes = 1024;  // For the gaps between a workspace's pieces.

// Clipping and modulo can send any number of unique indices to one bin. Wrapping, at most two.
inline bool StayUnique(const Indices& indices) {
  return indices.unique && indices.out_of_range == OutOfRange::kDrop;
}

inline bool NeedsNoOrder(Op op, const Indices& indices, bool planned) {
  return KeepsLast(op) || (StayUnique(indices) && !planned);
}

// A modulo turns a sorted sequence into arbitrarily many.
inline bool CanMerge(const Indices& indices) {
  return indices.sorted && indices.out_of_range != OutOfRange::kModulo;
}

// How a product's entries are put in order of their rows.
enum class EntryOrder {
  kCompressed,  // They lie so.
  kPlanned,
  kCompacted,  // A plan or a hint orders them, and the padding is moved to the end.
  kSorted,
};

inline EntryOrder ChooseEntryOrder(const SparseMatmulArgs& args, bool planned) {
  if (args.starts) return EntryOrder::kCompressed;
  if (planned) return ColsCanPad(args) ? EntryOrder::kCompacted : EntryOrder::kPlanned;
  const Indices& rows = args.entries.rows;
  return CanMerge(rows) && !rows.wrap_negative ? EntryOrder::kCompacted : EntryOrder::kSorted;
}

// Others are first resolved to such, so that the loop over terms has no branches.
inline bool ReadsColsDirectly(const SparseMatmulArgs& args) {
  const Indices& cols = args.entries.cols;
  return args.entries.stride == 1 && ElementBytes(cols.dtype) == 4 && !cols.wrap_negative &&
         cols.out_of_range == OutOfRange::kDrop;
}

// Of the tiles into which `add_windows` cuts a grid.
constexpr int64_t LeastTileSide(int rank) { return rank == 1 ? 32 : rank == 2 ? 8 : 4; }

// Each batch has `m` terms, and a term is `row` values.
template <class Size>
struct TermSizes {
  int64_t value_bytes;
  Size batch, m, row;

  // What all levels of the summation order need.
  Size PartialSumBytes() const {
    return batch * (m / (kRun - 1)) * row * (2 * Max<int64_t>(value_bytes, 4));
  }
};

// For the hash table in which updates claim their bins.
template <class Size>
Size ClaimsBytes(Size indices) {
  return indices * 28 + kPaddingBytes;
}

template <class Size>
Size ScatterBytes(Op op, const Indices& indices, bool planned, const TermSizes<Size>& terms) {
  if (NeedsNoOrder(op, indices, planned)) return ClaimsBytes(terms.batch * terms.m);
  const int64_t for_each_index = planned ? 1 : CanMerge(indices) ? 9 : 20;
  return terms.batch * terms.m * for_each_index + terms.PartialSumBytes() + kPaddingBytes;
}

template <class Size>
Size ReduceBytes(int64_t value_bytes, Size m, Size results) {
  return m / 32 * results * Max<int64_t>(value_bytes, 4) + kPaddingBytes;
}

// The sizes in `args` are not read. `coded_weights` counts one for each batch, code and head.
template <class Size>
Size SparseMatmulBytes(const SparseMatmulArgs& args, bool planned, const TermSizes<Size>& terms,
                       Size coded_weights) {
  constexpr int64_t kByEntryOrder[] = {0, 1, 17, 24};
  const int64_t for_each_entry = kByEntryOrder[static_cast<int>(ChooseEntryOrder(args, planned))] +
                                 (ReadsColsDirectly(args) ? 0 : 4);
  return terms.batch * terms.m * for_each_entry + terms.PartialSumBytes() +
         coded_weights * terms.value_bytes + kPaddingBytes;
}

template <class Size>
Size BilinearFormsBytes(int64_t value_bytes, Size results, Size m, Size width) {
  const Size sums = (m + (kFormBlock - 1)) / kFormBlock * width;
  return results * sums * value_bytes + kPaddingBytes + ReduceBytes(value_bytes, sums, results);
}

// Only the modes of those windows are read.
template <class Size>
Size AddWindowsBytes(const Windows& modes, Size batch, Size points, const Size* grid, int rank) {
  int64_t tiles_touched = 1;
  Size tiles = 1;
  for (int a = 0; a < rank; ++a) {
    tiles_touched *= ModeOf(modes, a) == OutOfRange::kModulo ? 3 : 2;
    tiles = tiles * (grid[a] / LeastTileSide(rank) + 1);
  }
  return batch * (points * (24 * tiles_touched + 16) + (tiles + 1) * 4) + kPaddingBytes;
}

}  // namespace jaxext::cuda
