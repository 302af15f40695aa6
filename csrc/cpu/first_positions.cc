#include "csrc/cpu/first_positions.h"

#include "csrc/cpu/bin_table.h"

namespace jaxext::cpu {

void FirstPositions(const uint32_t* bins, int64_t batch, int64_t m, uint32_t* firsts) {
  BinTable table;
  for (; batch > 0; --batch, bins += m, firsts += m) {
    table.Reset(8 * m);
    for (uint32_t j = 0; j < m; ++j) firsts[j] = table.FirstPlace(bins, bins[j], j);
  }
}

}  // namespace jaxext::cpu
