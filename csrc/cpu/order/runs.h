// The summation order as a stream. Each bin has an open run and a count of its terms. A run that
// reaches kRun terms is closed, and the closed runs are the terms of the next level.
#pragma once

#include <functional>
#include <vector>

#include "csrc/cpu/base/terms.h"
#include "csrc/cpu/base/tile_view.h"

namespace jaxext::cpu {

struct Runs;

// A counter starts here, so that its top bit is set just as the run is full.
inline constexpr uint8_t kNoTerms = 128 - kRun;
constexpr bool IsFull(uint8_t count) { return static_cast<int8_t>(count) < 0; }

// A tile's positions, sorted by bin. Those of a bin are [starts[bin], starts[bin + 1]).
struct SortedRows {
  static constexpr int kPadding = 32;  // So many follow the last, for a loop that looks ahead.

  TileView operand, updates, result;
  int64_t bins;
  const uint32_t *starts, *positions;
};

// The loops for one operation, dtype and row width. All else about runs deals in bytes.
struct RowLoops {
  using Add = void (*)(Runs& runs, Terms terms, const char* rows, int64_t stride);
  using Convert = std::function<void(char* to, const char* from, int64_t values)>;

  int64_t value_bytes, acc_bytes;
  bool ordered;
  Add add;           // For scattered bins.
  Add add_segments;  // For long segments: terms in a row that have one bin.
  void (*add_group)(Runs& runs, Terms terms, const TileView& updates);  // May be null.
  // For bins with less than a run of terms. Null for values that are converted, or very narrow.
  void (*add_by_bin)(const SortedRows& rows);
  void (*clear)(char* row, int64_t bytes);  // Writes the identity.
  Convert widen, narrow;                    // Empty if values are summed as they are.
};

// `row_bytes` is the width of the rows of values that will be combined. Rows that are not
// whole have gaps between them.
RowLoops ChooseRowLoops(Op op, DType dtype, int64_t row_bytes, bool whole_rows = true);

// Terms with their bins, in order.
class TermList {
 public:
  int64_t size() const { return size_; }
  const uint32_t* bins() const { return reinterpret_cast<const uint32_t*>(bins_.data()); }
  const char* rows() const { return rows_.data(); }

  void Clear() { size_ = capacity_ = 0; }
  void Append(const TermList& other, int64_t row_bytes);

  // Adds a term, and returns where to write it.
  char* Next(uint32_t bin, int64_t row_bytes) {
    if (size_ == capacity_) Grow(1, row_bytes);
    reinterpret_cast<uint32_t*>(bins_.data())[size_] = bin;
    return rows_.data() + size_++ * row_bytes;
  }

 private:
  [[gnu::noinline]] void Grow(int64_t more, int64_t row_bytes);

  LocalScratch bins_, rows_;
  int64_t size_ = 0, capacity_ = 0;
};

struct Runs {
  const RowLoops* loops;
  char* open;  // The open run of each bin.
  int64_t bins, stride, row_bytes;
  uint8_t* counts;      // Indexed by `bin & count_mask`.
  uint32_t count_mask;  // Bins may share a counter when it is known that none will fill.
  bool beyond_cache, far_counters;
  int ahead;  // The prefetch distance, or 0.
  TermList closed;

  // `rows` has each bin's first term, widened. If it is null, they are to be written to `open`.
  void Begin(const RowLoops& loops, int64_t bins, int64_t row_bytes, char* rows, int64_t stride);
  // Sets so many counters to `terms`.
  void Count(int64_t counters, int terms);
  // For a chunk: terms that follow others, which are summed elsewhere. `earlier` counts those for
  // each bin, if their order matters. The terms that end an earlier chunk's run are its heads.
  void BeginChunk(const RowLoops& loops, int64_t bins, int64_t row_bytes,
                  std::vector<int64_t> earlier);

  char* Open(uint32_t bin) const { return open + bin * stride; }
  void Add(Terms terms, const char* rows, int64_t rows_stride);
  // Continues with the chunk that follows these terms.
  void Join(Runs& chunk);
  // Sums the upper levels, which leaves each bin's total as its open run.
  [[gnu::noinline]] void Finish();

  // The rest is for loops that add and count by themselves. They call Close for each full run, and
  // now and then PassOn, which gives the closed runs to the next level if they are many.
  void Close(uint32_t bin);
  void PassOn();
  // Returns where to write a full run. Each head is a run by itself, and goes to another list.
  char* SetAside(uint32_t bin, int64_t bytes) {
    const bool is_head = !heads_due_.empty() && heads_due_[bin];
    counts[bin] = kNoTerms + (is_head && --heads_due_[bin] ? kRun - 1 : 0);
    return (is_head ? heads_ : closed).Next(bin, bytes);
  }

 private:
  Terms TakeHeads(Terms terms, const char* rows, int64_t rows_stride, TermsBuffer& rest);
  void Add(const TermList& terms);
  void AddOpenRuns(const Runs& other);
  Runs& Upper();

  std::vector<int64_t> earlier_;
  std::vector<uint8_t> heads_due_;
  TermList heads_;
  bool has_many_heads_ = false;
  std::unique_ptr<Runs> upper_;
  LocalScratch open_memory_, count_memory_;
};

}  // namespace jaxext::cpu
