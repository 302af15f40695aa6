// Runs whose first terms are what a tile of the result holds, and whose totals go back there.
#pragma once

#include "csrc/cpu/scatter/term_source.h"

namespace jaxext::cpu {

// The bytes of a tile's row, packed and widened.
inline int64_t RunBytes(const Tile& tile) {
  return tile.result.PackedBytes() / tile.loops->value_bytes * tile.loops->acc_bytes;
}

class ResultRuns : public Runs {
 public:
  // Run i is that of bin `picked[i]`, or of bin i if that is null. Unless they are to lie apart,
  // the runs are the result itself where they can be.
  void OpenResult(const Tile& tile, int64_t count, const uint32_t* picked, bool lie_apart);

  // Finishes, and leaves each bin's total in the result.
  void StoreResult();

 private:
  TileView result_;
  const uint32_t* picked_;
  Scratch packed_;
};

}  // namespace jaxext::cpu
