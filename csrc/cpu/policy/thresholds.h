// The thresholds by which the CPU kernels choose a path or divide their work. None affects the
// bits, and no kernel's arrays are sized by one. `tools/cpu-scaling --paths` shows what each path
// gains.
#pragma once

#include <cstdint>

namespace jaxext::cpu {

// Sizes are in bytes, unless they count something else. A cost is the bytes that could be moved in
// the same time.
inline constexpr struct {
  int64_t cache = 512 << 10;        // What a core can count on keeping near.
  int64_t shared_cache = 32 << 20;  // What is larger will have left it before it is read.
  int64_t staging = 8 << 10;        // Rearranged at a time, to stay in the first-level cache.
  int64_t rows_ahead = 4 << 10;     // Wide rows are prefetched this far, to keep memory busy.

  int64_t serial_cost = 1 << 20;      // A smaller call has ended before another thread would wake.
  int64_t waking_cost = 16 << 10;     // The caller wakes the threads one by one.
  int64_t task_cost = 64 << 10;       // Setting up a task would be much of a smaller one.
  int64_t tasks_for_each_thread = 8;  // They make up for a thread that starts late.

  int64_t small_call = 16 << 10;  // Below it, checking indices in vectors costs more than it saves.
  int64_t few_rows = 8;           // So it does with this many indices for each row of outer.
  int64_t few_terms = 1024;       // Up to here, a plain loop beats setting up runs,
  int64_t few_sparse_terms = 1 << 15;  // or to here if most bins get none,
  int64_t few_halves = 176;            // or to here in values that must first be widened.
  int64_t few_for_each_row = 4 << 10;  // A larger row of outer is better copied by several threads.

  int64_t sparse_bins = 16;   // For each term. With more, their counters cost more than the terms.
  int64_t segment = 12;       // Equal indices in a row that repay being summed in registers.
  int64_t surveyed = 128;     // The bins of a block that show whether its indices are in order.
  int64_t closed_runs = 256;  // Fewer are not worth a level of their own.
  int64_t by_bin_row = 512;   // Narrower rows do not repay a sort.
  int64_t overwritten = 32;   // Updates for each bin, of which a `set` may then skip most.
  int64_t widest_tile = 16 << 10;    // A wider row's open runs would not stay in the cache.
  int64_t narrowest_tile = 1 << 10;  // Narrower ones are not read at the speed of a stream.

  int64_t scans = 3;         // Threads that each read every index sooner than they would sort them,
  int64_t scan_cost = 24;    // or more for wide rows, as each pays this for an index.
  int64_t page = 256 << 10;  // Of terms that are sorted together, within a core's cache.
  int64_t kept = 128 << 20;  // Of a sort's memory, for the next: one thread alone would free it.
  int64_t ordered_join = 256;  // A chunk needs so many terms for each bin to repay its joining,
  int64_t unordered_join = 2;  // or so many if their order does not matter.
  int64_t enough_chunks = 6;   // So many do less work than a partition, and keep memory as busy.
  int64_t listed_terms = 1 << 18;  // More are too many for one thread to list their shared bins.

  int64_t sorted_row = 128;         // A product of rows this wide repays a sort of its entries.
  int64_t folded = 1 << 10;         // An extreme takes narrower rows several at a time.
  int64_t uses_to_repay_copy = 16;  // Of each cell of a grid.
  int64_t surveyed_window = 128;    // Cells. Smaller windows gain little without their counters.
  int64_t window_share = 512;  // A slab's least share of a window that repays finding the point.
  int64_t cells_for_a_line = 512;  // Counters that are reset in the time that a line's are found.
  int64_t short_line = 4;     // Cells. A longer one fills a vector better than a few points do.
  int64_t small_patch = 256;  // Up to this, a patch is prefetched whole.
} kPolicy;

}  // namespace jaxext::cpu
