// The updates in stable order of their bins. A place in that order is a slot.
#pragma once

#include "csrc/cuda/index_view.h"
#include "csrc/cuda/search.h"
#include "csrc/cuda/tuning.h"
#include "csrc/cuda/workspace.h"

namespace jaxext::cuda {

// The slots [start, start + count) of one bin.
struct Segment {
  int64_t bin, start, count;
};

// From the slots of one batch to positions.
struct Positions {
  const uint32_t* data;  // Null if each slot is its own position.
  uint32_t last;

  JAXEXT_HD uint32_t operator()(uint32_t slot, bool wanted = true) const {
    return Min(LoadIf(wanted && data, data, slot, slot), last);
  }
};

// A false hint or a bad plan can leave anything in these arrays, so what is read is clamped.
struct Order {
  int64_t n, m;
  const uint32_t* positions;        // (batch, m); null if each slot is its own position.
  const uint32_t* bins;             // (batch, m); unused if there are offsets.
  const uint32_t* offsets;          // (batch, n + 1), where bins are few; else null.
  const uint32_t* sizes = nullptr;  // As in SortOptions. Only offsets tell those slots apart.
  // Sorted indices are in order unless the first is negative, and their positions are then not
  // written. For those, this has the word with that index's sign, for each batch.
  const int32_t* signs = nullptr;
  int64_t sign_stride = 0;

  JAXEXT_HD Positions PositionsOf(int64_t batch) const {
    const bool is_written = LoadIf(signs, signs, batch * sign_stride, -1) < 0;
    return {positions && is_written ? positions + batch * m : nullptr,
            static_cast<uint32_t>(m - 1)};
  }
  JAXEXT_HD int64_t BinAt(int64_t batch, int64_t slot) const {
    return Load(bins + batch * m + slot);
  }
  // Any slot may be asked about.
  JAXEXT_HD int64_t BinOrNone(int64_t batch, int64_t slot) const {
    return LoadIf(slot >= 0 && slot < m, bins, batch * m + slot, ~0u);
  }
  JAXEXT_HD int64_t Offset(int64_t batch, int64_t bin) const {
    return Min<uint32_t>(Load(offsets + batch * (n + 1) + bin), m);
  }

  JAXEXT_HD Segment OfBin(int64_t batch, int64_t bin) const {
    const int64_t start = Offset(batch, bin);
    return {bin, start, Max<int64_t>(Offset(batch, bin + 1) - start, 0)};
  }

  // With no offsets: the segment that begins at `slot`, cut at `most` slots, or else an empty one.
  template <class Search>
  JAXEXT_HD Segment BeginningAt(int64_t batch, int64_t slot, int64_t most, Search search) const {
    const int64_t bin = BinAt(batch, slot);
    const int64_t before = BinOrNone(batch, slot - 1), after = BinOrNone(batch, slot + 1);
    if (bin >= n || before == bin) return {};
    if (after != bin) return {bin, slot, 1};
    // Most end soon.
    auto has_ended = [&](int64_t s) { return BinAt(batch, s) != bin; };
    const int64_t limit = Min(slot + most, m), near = Min(slot + 5, limit);
    const int64_t end = search(slot + 2, near, has_ended);
    return {bin, slot, (end < near ? end : search(end, limit, has_ended)) - slot};
  }

  // The segment that holds `slot`, if that has kRun updates or more. If not, a smaller one.
  template <class Search>
  JAXEXT_HD Segment LongAround(int64_t batch, int64_t slot, Search search) const {
    if (offsets) {
      const int64_t bin = search(0, n, [&](int64_t b) { return Offset(batch, b + 1) > slot; });
      return bin < n ? OfBin(batch, bin) : Segment{};
    }
    const int64_t bin = BinAt(batch, slot), reach = kRun / 2;
    const int64_t before = BinOrNone(batch, slot - reach), after = BinOrNone(batch, slot + reach);
    if (bin >= n || (before != bin && after != bin)) return {};
    const int64_t start = search(0, slot, [&](int64_t s) { return BinAt(batch, s) >= bin; });
    const int64_t end = search(slot, m, [&](int64_t s) { return BinAt(batch, s) > bin; });
    return {bin, start, end - start};
  }
};

// Some of the ranges of 2^bits bins.
struct Ranges {
  const uint32_t* is_among = nullptr;  // (batch, count)
  int bits = 0, count = 0;
};

struct SortOptions {
  const uint32_t* payload = nullptr;  // (batch, m): what takes the place of each position.
  const uint32_t* sizes = nullptr;    // How many of each batch's indices there are, if not m.
  Ranges kept = {};                   // The other bins' indices are dropped.
  bool may_overwrite = false;         // The indices, which are uint32, and the payload.
};

// Enqueues what is needed to order the indices. Sizes are not zero.
Order MakeOrder(OrderPath path, const Shape& shape, const Indices& indices, const Plan& plan,
                Workspace& workspace, Stream& stream, const SortOptions& options = {});

// Finds where each bin starts, unless that is known.
void AddOffsets(Order& order, int64_t batches, Workspace& workspace, Stream& stream);

// The general case of MakeOrder. Leaves `offsets` null unless it gets them for nothing.
Order CountingSort(const Shape& shape, const Indices& indices, Workspace& workspace, Stream& stream,
                   const SortOptions& options = {});

}  // namespace jaxext::cuda
