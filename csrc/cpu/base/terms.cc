#include "csrc/cpu/base/terms.h"

#include <array>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "csrc/cpu/base/isa.h"

namespace jaxext::cpu {
namespace {

void Compact(TermsBuffer& buffer, int count, uint32_t size) {
  for (int i = 0, kept = 0; i < count; ++i) {
    const uint32_t bin = buffer.bins[i];
    buffer.bins[kept] = bin;
    buffer.rows[kept] = i;
    kept += bin < size;
  }
}

#ifdef __x86_64__
[[JAXEXT_AVX512]] void CompactAvx512(TermsBuffer& buffer, int count, uint32_t size) {
  const __m512i limit = _mm512_set1_epi32(size);
  const uint32_t* every_row = EveryRow();
  for (int i = 0, kept = 0; i < count; i += 16) {
    const __mmask16 present = _bzhi_u32(0xffff, Min(count - i, 16));
    const __m512i bins = _mm512_maskz_load_epi32(present, buffer.bins + i);
    const __mmask16 inside = _mm512_mask_cmplt_epu32_mask(present, bins, limit);
    const __m512i rows = _mm512_loadu_si512(every_row + i);
    _mm512_storeu_si512(buffer.bins + kept, _mm512_maskz_compress_epi32(inside, bins));
    _mm512_storeu_si512(buffer.rows + kept, _mm512_maskz_compress_epi32(inside, rows));
    kept += __builtin_popcount(inside);
  }
}

// For each mask of eight lanes, the numbers of its set lanes, a byte each.
constexpr std::array<uint64_t, 256> kSetLanes = [] {
  std::array<uint64_t, 256> table{};
  for (int mask = 0; mask < 256; ++mask) {
    for (int lane = 7; lane >= 0; --lane) {
      if (mask >> lane & 1) table[mask] = table[mask] << 8 | lane;
    }
  }
  return table;
}();

[[JAXEXT_AVX2]] void CompactAvx2(TermsBuffer& buffer, int count, uint32_t size) {
  for (int i = count; i % 8; ++i) buffer.bins[i] = size;
  const __m256i limit = _mm256_set1_epi32(size);
  for (int i = 0, kept = 0; i < count; i += 8) {
    const __m256i bins = _mm256_load_si256(reinterpret_cast<__m256i*>(buffer.bins + i));
    const int inside = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(limit, bins)));
    const __m256i lanes = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kSetLanes[inside]));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(buffer.bins + kept),
                        _mm256_permutevar8x32_epi32(bins, lanes));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(buffer.rows + kept),
                        _mm256_add_epi32(lanes, _mm256_set1_epi32(i)));
    kept += __builtin_popcount(inside);
  }
}
#endif

auto ChooseCompact() {
#ifdef __x86_64__
  if (ActiveIsa() == Isa::kAvx512) return &CompactAvx512;
  if (ActiveIsa() == Isa::kAvx2) return &CompactAvx2;
#endif
  return &Compact;
}

int Jumps(const uint32_t* places, int count, uint32_t reach) {
  int jumps = 0;
  for (int i = 1; i < count; ++i) jumps += places[i] - places[i - 1] > reach;
  return jumps;
}

}  // namespace

const uint32_t* EveryRow() {
  alignas(kCacheLine) static constexpr auto kRows = [] {
    std::array<uint32_t, kTermsAtOnce + 16> rows{};
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = i;
    return rows;
  }();
  return kRows.data();
}

Terms FindTerms(const Indices& indices, int64_t first, int count, int64_t n, Range range,
                TermsBuffer& buffer) {
  const int inside = ReadBins(indices, 1, n, {first, count}, range, buffer.bins);
  const uint32_t* const upcoming = WithIndexType(indices, [&](const auto* typed) {
    return reinterpret_cast<const uint32_t*>(typed + first + count);
  });
  if (inside == count || inside == 0) return {buffer.bins, EveryRow(), inside, upcoming};
  ChooseCompact()(buffer, count, range.size);
  return {buffer.bins, buffer.rows, inside, upcoming};
}

int CountJumps(const uint32_t* places, int count, uint32_t reach) {
  return Dispatch<&Jumps>()(places, count, reach);
}

}  // namespace jaxext::cpu
