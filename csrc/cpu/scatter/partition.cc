#include "csrc/cpu/scatter/partition.h"

#include <atomic>

#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/scatter/call.h"

namespace jaxext::cpu {
namespace {

std::atomic<Scratch*> kept_memory{nullptr};

void Enclose(uint32_t& least, uint32_t& most, const uint32_t* bins, int count) {
  uint32_t low = least, high = most;
  for (int i = 0; i < count; ++i) low = Min(low, bins[i]), high = Max(high, bins[i]);
  least = low, most = high;
}

bool CanCarry(const ScatterCall& call) {
  return call.split.group == 1 && call.split.column_tiles == 1 &&
         (call.args.updates || !IsHalf(call.args.dtype));
}

}  // namespace

Partition::Partition(ScatterCall& call)
    : carries(CanCarry(call) && Takes("carried", RowBytes(call.args) < kCacheLine)),
      load_bytes(carries ? RowBytes(call.args) : sizeof(uint32_t)),
      call_(call),
      m_(call.args.shape.m),
      pages_(call.split.pages),
      unsorted_(call.args.shape.batch * pages_) {
  call.split.cuts.Tabulate();
  sort_.Reset(unsorted_.size(), 1, call.split.cuts.ranges.size());
}

Partition::~Partition() {
  if (keeps_memory_) delete kept_memory.exchange(memory_.release());
}

void Partition::Sort(int64_t batch, int64_t page) {
  const Shape& shape = call_.args.shape;
  const int64_t number = batch * pages_ + page;
  const int64_t begin = EvenCut(m_, pages_, page), end = EvenCut(m_, pages_, page + 1);
  const auto range_of = call_.split.cuts.Finder();
  TermsBuffer buffer;
  // Calls visit(terms, their first position) for as long as that returns true.
  auto for_blocks = [&](auto visit) {
    for (int64_t first = begin; first < end; first += kTermsAtOnce) {
      const int count = Min<int64_t>(kTermsAtOnce, end - first);
      const Terms terms =
          call_.source.Find(call_.args, batch * m_ + first, count, {0, shape.n}, buffer);
      if (terms.count && !visit(terms, first)) return false;
    }
    return true;
  };

  uint32_t least = UINT32_MAX, most = 0;
  const bool has_few_ranges = for_blocks([&](Terms terms, int64_t) {
    Dispatch<&Enclose>()(least, most, terms.bins, terms.count);
    unsorted_[number] = {range_of(least), range_of(most) + 1 - range_of(least)};
    return unsorted_[number].size <= kPolicy.scans;
  });
  if (has_few_ranges) return;
  unsorted_[number].size = -1;

  std::call_once(has_memory_, [&] {
    const int64_t bytes = (carries ? Rows(shape) : shape.batch) * m_ * (4 + load_bytes);
    if ((keeps_memory_ = Takes("kept_memory", bytes <= kPolicy.kept)))
      memory_.reset(kept_memory.exchange(nullptr));
    if (!memory_) memory_ = std::make_unique<Scratch>();
    memory_->Reserve(bytes);
  });
  Staging staging;
  for (int64_t outer = 0; outer < (carries ? shape.outer : 1); ++outer) {
    const Tile tile = call_.TileAt(batch * call_.split.tiles / shape.batch + outer);
    char* const slots = Slots(tile) + begin * (4 + load_bytes);
    sort_.Count(number, [&](auto count) {
      for_blocks([=](Terms terms, int64_t) {
        for (int i = 0; i < terms.count; ++i) count(range_of(terms.bins[i]));
        return true;
      });
    });
    sort_.Scan(number);
    for_blocks([&](Terms terms, int64_t first) {
      uint32_t positions[kTermsAtOnce];
      const int spanned = terms.rows[terms.count - 1] + 1;
      for (int i = 0; !carries && i < spanned; ++i) positions[i] = first + i;
      const char* const rows = carries ? call_.source.RowsAt(tile, first, spanned, staging)
                                       : reinterpret_cast<const char*>(positions);
      WithKnown<4, 8, 12, 16>(load_bytes, [&](auto bytes) {
        auto for_terms = [=](auto place) {
          for (int i = 0; i < terms.count; ++i)
            place(range_of(terms.bins[i]), terms.bins[i], rows + terms.rows[i] * bytes);
        };
        sort_.Place(number, for_terms, [=](uint64_t slot, uint32_t bin, const char* load) {
          char* const to = slots + slot * (4 + bytes);
          __builtin_prefetch(to + 2 * kCacheLine, 1);  // The hardware cannot follow so many pieces.
          PrefetchStream(load, 1);
          CopyRow(to + 4, load, bytes);
          std::memcpy(to, &bin, 4);
        });
      });
      return true;
    });
  }
}

std::vector<Partition::Piece> Partition::PiecesOf(int64_t batch, int64_t range, int64_t share,
                                                  int64_t shares) const {
  std::vector<Piece> pieces;
  int64_t all = 0;
  for (int64_t page = 0; page < pages_; ++page) {
    const Range reached = unsorted_[batch * pages_ + page];
    Piece piece{EvenCut(m_, pages_, page), EvenCut(m_, pages_, page + 1), reached.size < 0};
    if (piece.is_sorted) {
      const uint32_t* const starts = sort_.Starts(batch * pages_ + page) + range;
      piece = {piece.begin + starts[0], piece.begin + starts[1], true};
    } else if (range < reached.first || range >= reached.first + reached.size) {
      continue;
    }
    pieces.push_back(piece), all += piece.end - piece.begin;
  }
  int64_t skipped = EvenCut(all, shares, share), wanted = EvenCut(all, shares, share + 1) - skipped;
  for (Piece& piece : pieces) {
    const int64_t skip = Min(skipped, piece.end - piece.begin);
    piece.begin += skip, piece.end = Min(piece.end, piece.begin + wanted);
    skipped -= skip, wanted -= piece.end - piece.begin;
  }
  return pieces;
}

}  // namespace jaxext::cpu
