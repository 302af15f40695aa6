// A hash table that finds a bin's first place in a list of bins. The caller keeps the list.
#pragma once

#include <cstdint>
#include <vector>

namespace jaxext::cpu {

class BinTable {
 public:
  // Empties it. There must be more slots than bins; spare ones save mispredicted probes.
  void Reset(int64_t least_slots) {
    for (shift_ = 63; (uint64_t{1} << (64 - shift_)) < static_cast<uint64_t>(least_slots);)
      --shift_;
    places_.assign(uint64_t{1} << (64 - shift_), kEmpty);
  }

  // A bin that is new gets `place`, where the list must hold it by the next call.
  uint32_t FirstPlace(const uint32_t* list, uint32_t bin, uint32_t place) {
    uint64_t slot = bin * 0x9e3779b97f4a7c15 >> shift_;
    while (places_[slot] != kEmpty && list[places_[slot]] != bin) {
      slot = (slot + 1) & (places_.size() - 1);
    }
    return places_[slot] = places_[slot] < place ? places_[slot] : place;
  }

 private:
  static constexpr uint32_t kEmpty = ~0u;
  int64_t shift_ = 63;
  std::vector<uint32_t> places_;
};

}  // namespace jaxext::cpu
