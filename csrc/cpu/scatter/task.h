// One thread's piece of a scatter: a range of the bins, in some tiles.
#pragma once

#include "csrc/cpu/scatter/call.h"
#include "csrc/cpu/scatter/result_runs.h"

namespace jaxext::cpu {

// The i-th term is at position `first + rows[i]`. Or it is row i of `carried`, if that is not null.
struct FoundTerms : Terms {
  int64_t first = 0;
  char* carried = nullptr;
};

struct Task {
  const ScatterCall& call;
  const int64_t range_number, first_tile, end_tile;
  const Range range = call.split.cuts.ranges[range_number];
  Staging staging;  // This memory is kept from one tile to the next.
  TermsBuffer buffer;

  Task(const ScatterCall& call, int64_t range_number, int64_t first_tile, int64_t end_tile)
      : call(call), range_number(range_number), first_tile(first_tile), end_tile(end_tile) {}

  // Calls visit(tile, whether it is in another batch than the one before).
  template <class Visit>
  void ForTiles(Visit visit) const {
    for (int64_t i = first_tile, batch = -1; i < end_tile; ++i) {
      const Tile tile = call.TileAt(i, range.first);
      visit(tile, tile.batch != batch);
      batch = tile.batch;
    }
  }

  // Calls visit(FoundTerms) for the range's terms in order, or for one of their even shares.
  template <class Visit>
  void ForTerms(const Tile& tile, Visit visit, int64_t share = 0, int64_t shares = 1) {
    Read(tile, std::ref(visit), share, shares);
  }

  void Add(Runs& runs, const Tile& tile, const FoundTerms& terms) {
    if (!terms.carried) return call.source.AddTo(runs, tile, terms, terms.first, staging);
    AddRows(runs, {terms.carried, tile.result.bytes, tile.result.bytes, 1, 1, 0}, terms, staging);
  }

  // Opens runs whose first terms are what the result holds. `picked` is as for ResultRuns.
  void Open(ResultRuns& runs, const Tile& tile, int64_t bins,
            const uint32_t* picked = nullptr) const;

 private:
  void Read(const Tile& tile, const std::function<void(const FoundTerms&)>& visit, int64_t share,
            int64_t shares);

  Scratch carried_;
};

// The paths that take all of a range's terms in one task.
void SumEveryBin(Task& task);
void SumSparse(Task& task);
void SumByBin(Task& task);

// The stages for the ranges that have several shares. `others` runs beside their main one.
Job ChunksJob(const ScatterCall& call, Stage others);

}  // namespace jaxext::cpu
