// The paths: ways to the same bits that are faster than the general one for some calls.
#pragma once

namespace jaxext::cpu {

inline constexpr const char* kPaths[] = {
    "threads",           // The call is shared between the pool's threads.
    "few_rows",          // A gather follows its indices one by one, with nothing to set up.
    "prefetched_rows",   // It prefetches from a table beyond the cache.
    "streamed_rows",     // It writes its result past the cache.
    "few_terms",         // A scatter is a plain loop, as no run can fill.
    "few_sums",          // The same with a counter for each of a few bins.
    "few_halves",        // The same for half precision, whose sums are kept aside as floats.
    "groups",            // Narrow rows of outer are packed side by side, to fill a vector.
    "unpacked_groups",   // Those of 16 bytes are added where they lie.
    "segments",          // Equal indices in a row are summed in registers.
    "real_extremes",     // An extreme compares rows as reals, with no conversion to keys.
    "upper_levels",      // Full runs go on to the next level early, which bounds their memory.
    "sparse",            // Nothing is spent on the bins that the terms miss.
    "shared_counters",   // They are then summed in place, and not renumbered.
    "by_bin",            // The positions are sorted, and each row of the result is written once.
    "from_the_end",      // A `set` finds the last update of each bin, and reads no other.
    "chunks",            // Threads share the positions, and their sums are joined.
    "partition",         // The terms are first sorted by which thread's bins they go to.
    "carried",           // That sort moves narrow rows themselves, and not their positions.
    "kept_memory",       // It reuses the memory of the last sort.
    "summed_apart",      // A thread's few bins are kept away from its neighbours' cache lines.
    "every_bin_apart",   // Sums that are added to a total are first made for all bins.
    "bins_aside",        // They are made in place, but for the bins that have several terms.
    "moved_repeats",     // A merge copies all updates, and then moves those that share a bin.
    "found_starts",      // A product's entries turn out to lie row by row.
    "sorted_entries",    // They are sorted, and each row is summed in registers.
    "narrow_rows",       // With a vector, it reads the entries where they lie.
    "narrow_scatter",    // Unsorted entries of narrow rows are multiplied and added in one loop.
    "outer_groups",      // Rows of outer are multiplied side by side.
    "spread_by_cell",    // Small windows are added cell by cell, in vectors across the points.
    "read_by_line",      // Windows inside the grid are read where they lie, a line at a time.
    "linear_windows",    // Those of linear splines are contracted in vectors across the points.
    "mostly_edges",      // That is skipped for a block of points with few such windows.
    "copied_lines",      // Windows that are read by cell keep their last axis for the end.
    "planned_points",    // Points are read in their plan's order.
    "small_patches",     // Patches are copied line by line, in a loop across the points.
    "folded_batches",    // Many grids with a few points each are added to as one.
    "unwrapped_grid",    // A periodic grid is read from a copy in which no window goes round.
    "uncounted_cells",   // A survey of large windows shows that no cell's run can fill.
    "touched_counters",  // Only the counters of the cells that the windows cover are reset.
    "sorted_slabs",      // The points are first sorted by slab.
};

// A test may set this, to force a path or forbid it. It is asked only where the path is correct.
inline bool (*choose_path)(const char* path, bool pays) = nullptr;

inline bool Takes(const char* path, bool pays) {
  return choose_path ? choose_path(path, pays) : pays;
}

}  // namespace jaxext::cpu
