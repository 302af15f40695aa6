// Spares each of many threads from reading every index. The positions are cut into pages, and each
// page's terms are sorted stably by the range of their bin. A range's terms, in their order, are
// then its piece of each page.
#pragma once

#include <mutex>

#include "csrc/cpu/base/counting_sort.h"
#include "csrc/cpu/scatter/term_source.h"

namespace jaxext::cpu {

struct ScatterCall;

class Partition {
 public:
  // Some slots of the sorted terms. In a page that was left as it is, positions to look through.
  struct Piece {
    int64_t begin, end;
    bool is_sorted;
  };

  explicit Partition(ScatterCall& call);
  ~Partition();

  void Sort(int64_t batch, int64_t page);

  // The `share`-th of so many even shares of a range's pieces.
  std::vector<Piece> PiecesOf(int64_t batch, int64_t range, int64_t share, int64_t shares) const;

  // A slot holds a bin, and then its load: its position, or if rows are carried, the row itself.
  char* Slots(const Tile& tile) const {
    return memory_->data() + (carries ? tile.row : tile.batch) * m_ * (4 + load_bytes);
  }

  const bool carries;
  const int64_t load_bytes;

 private:
  const ScatterCall& call_;
  const int64_t m_, pages_;
  CountingSort sort_;
  std::vector<Range> unsorted_;  // For each page that is left as it is, the ranges that it reaches.
  std::once_flag has_memory_;
  std::unique_ptr<Scratch> memory_;
  bool keeps_memory_ = false;
};

}  // namespace jaxext::cpu
