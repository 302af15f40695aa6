// A hash table with no probing. Each slot keeps the first position that hashes to it. Positions
// that find another bin's there try again in a later round, with another hash.
#include "csrc/cpu/base/repeats.h"

#include <numeric>

namespace jaxext::cpu {
namespace {

// The table for so many positions has 2^bits slots, of which at most a quarter get used.
int SlotBits(int64_t count) { return Min(64 - __builtin_clzll(4 * count | 2), 32); }

// Lists the positions that find their slot taken, each with the one that took it.
template <class Slot, class PositionOf>
Repeat* ListLatecomers(const uint32_t* bins, int64_t count, PositionOf position_of,
                       uint32_t multiplier, Slot* table, Repeat* list) {
  const int bits = SlotBits(count);
  std::memset(table, 0xff, sizeof(Slot) << bits);
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t j = position_of(i);
    Slot& slot = table[bins[j] * multiplier >> (32 - bits)];
    const uint32_t first = Min<uint32_t>(slot, j);
    slot = first;
    list->position = j;
    list->first = first;
    list += first != j;
  }
  return list;
}

template <class Slot>
Span<Repeat> FindWith(const uint32_t* bins, int64_t m, Scratch& memory) {
  auto* const repeats = reinterpret_cast<Repeat*>(
      memory.Reserve(m * (sizeof(Repeat) + sizeof(uint32_t)) + (sizeof(Slot) << SlotBits(m))));
  auto* const left = reinterpret_cast<uint32_t*>(repeats + m);
  auto* const table = reinterpret_cast<Slot*>(left + m);
  constexpr uint32_t kOdd = 0x9e3779b1;
  Repeat* found = repeats;
  Repeat* end = ListLatecomers(bins, m, [](int64_t i) { return i; }, kOdd, table, found);
  for (uint32_t multiplier = kOdd * kOdd; found < end; multiplier *= kOdd) {
    int64_t count = 0;
    for (const Repeat* next = found; next < end; ++next) {
      const Repeat late = *next;
      const bool repeats_it = bins[late.position] == bins[late.first];
      *found = late;
      found += repeats_it;
      left[count] = late.position;
      count += !repeats_it;
    }
    end = ListLatecomers(bins, count, [=](int64_t i) { return left[i]; }, multiplier, table, found);
  }
  return {repeats, found - repeats};
}

}  // namespace

Span<Repeat> FindRepeats(const uint32_t* bins, int64_t m, Scratch& memory) {
  Tally(m);
  return (m <= UINT16_MAX ? FindWith<uint16_t> : FindWith<uint32_t>)(bins, m, memory);
}

void FirstPositions(const uint32_t* bins, int64_t m, uint32_t* firsts, uint32_t offset) {
  LocalScratch memory;
  std::iota(firsts, firsts + m, offset);
  for (const auto [position, first] : FindRepeats(bins, m, memory))
    firsts[position] = offset + first;
}

}  // namespace jaxext::cpu
