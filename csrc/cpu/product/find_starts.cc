// Compresses rows that turn out to be sorted.
#include <algorithm>

#include "csrc/cpu/product/factors.h"
#include "csrc/cpu/product/paths.h"

namespace jaxext::cpu {
namespace {

// The row of an entry, with padding after all rows. Before the first entry it is -1.
int64_t RowAt(const SparseMatmulArgs& args, int64_t batch, int64_t entry) {
  if (entry < 0) return -1;
  uint32_t row;
  const Positions one{batch * args.shape.m + entry, 1};
  ReadBins(args.entries.rows, args.entries.stride, args.shape.rows, one, &row);
  return row;
}

bool Ascend(const uint32_t* rows, int count) {
  int descents = 0;
  for (int i = 1; i < count; ++i) descents += rows[i] < rows[i - 1];
  return descents == 0;
}

// Writes the starts of the rows after that of entry `begin - 1`, up to that of entry `end - 1`.
bool FindPiece(const SparseMatmulArgs& args, int64_t batch, int64_t begin, int64_t end,
               uint32_t* starts) {
  const int64_t m = args.shape.m, n = args.shape.rows, last = RowAt(args, batch, end - 1);
  int64_t done = RowAt(args, batch, begin - 1);
  uint32_t rows[kTermsAtOnce];
  for (int64_t first = begin; first < end; first += kTermsAtOnce) {
    const int count = Min<int64_t>(kTermsAtOnce, end - first);
    ReadBins(args.entries.rows, args.entries.stride, n, {batch * m + first, count}, rows);
    const int64_t top = rows[count - 1];
    if (rows[0] < done || top > last || !Dispatch<&Ascend>()(rows, count)) return false;
    // With no branch to mispredict: each entry writes its row's start, and the first one stays.
    std::fill(starts + done + 1, starts + top + 1, UINT32_MAX);
    const int continued = std::upper_bound(rows, rows + count, done) - rows;
    for (int i = count; i-- > continued;) starts[rows[i]] = first + i;
    uint32_t next = UINT32_MAX;
    for (int64_t row = top; row > done; --row) starts[row] = next = Min(starts[row], next);
    done = top;
  }
  if (end == m) std::fill(starts + last + 1, starts + n + 1, m);
  return true;
}

}  // namespace

Job FindStarts(const SparseMatmulArgs& args, int64_t threads, uint32_t* starts,
               std::atomic<bool>* unfit) {
  const int64_t m = args.shape.m, batches = args.shape.batch,
                pieces = CeilDiv(threads == 1 ? 1 : 2 * threads, batches);
  // Unless the rows ascend from piece to piece, two tasks could write one start.
  for (int64_t i = 0; pieces > 1 && i < batches * pieces && !*unfit; ++i) {
    auto row_before = [&](int64_t piece) {
      return RowAt(args, i / pieces, EvenCut(m, pieces, piece) - 1);
    };
    *unfit = row_before(i % pieces + 1) < row_before(i % pieces);
  }
  return Over(batches * pieces, 2 * threads, [=](int64_t i, int64_t end) {
    for (; i < end && !*unfit; ++i) {
      if (!FindPiece(args, i / pieces, EvenCut(m, pieces, i % pieces),
                     EvenCut(m, pieces, i % pieces + 1),
                     starts + i / pieces * (args.shape.rows + 1)))
        *unfit = true;
    }
  });
}

}  // namespace jaxext::cpu
