#include "csrc/cpu/window/cell_list.h"

#include "csrc/cpu/base/isa.h"

namespace jaxext::cpu {
namespace {

// Begins with the last axis. Each one before it makes a copy of the rows for each of its taps, and
// the first tap's goes over them.
void ListAll(const Box& box, const int32_t (*starts)[kMostBlockPoints], int count,
             ByCell<uint32_t>& cells) {
  int listed = 1;
  for (int a = box.rank() - 1; a >= 0; listed *= box.axes()[a--].size) {
    const BoxAxis along = box.axes()[a];
    const bool is_last = a + 1 == box.rank();
    for (int tap = along.size - 1; tap >= 0; --tap) {
      uint32_t offsets[kMostBlockPoints];
      int32_t places[kMostBlockPoints];
      const int32_t* at = starts[a];
      for (int step = 0; step < tap; ++step, at = places) {
        for (int p = 0; p < count; ++p) places[p] = along.Next(step ? places[p] : starts[a][p]);
      }
      uint32_t* __restrict own = is_last ? cells[tap] : offsets;
      auto place_all = [&, stride = uint32_t(along.stride)](auto whole_cell) {
        for (int p = 0; p < count; ++p) {
          const uint32_t cell = whole_cell(at[p]) - along.low;
          own[p] = cell < static_cast<uint32_t>(along.n) ? cell * stride : kNoCell;
        }
      };
      along.drops() || along.wraps()
          ? place_all([](int32_t place) { return place; })
          : place_all([=](int32_t place) { return along.WholeCell(place); });
      for (int c = 0; !is_last && c < listed; ++c) {
        auto add = [&](uint32_t* to) {
          for (int p = 0; p < count; ++p) to[p] = Min(cells[c][p] + offsets[p], kNoCell);
        };
        tap ? add(cells[tap * listed + c]) : add(cells[c]);
      }
    }
  }
}

}  // namespace

void ListCells(const Box& box, const int32_t (*starts)[kMostBlockPoints], int count,
               ByCell<uint32_t>& cells) {
  Dispatch<&ListAll>()(box, starts, count, cells);
}

}  // namespace jaxext::cpu
