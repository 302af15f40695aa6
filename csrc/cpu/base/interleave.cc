// Transposes groups of narrow rows, in vectors.
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/base/tile_view.h"

namespace jaxext::cpu {
namespace {

// The compiler turns this into vector shuffles.
template <int kBytes, int kGroup>
void Interleave(const TileView& tile, int64_t count, char* __restrict packed) {
  const char* members[kGroup];
  for (int g = 0; g < kGroup; ++g) members[g] = tile.Member(g);
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 16
    for (int g = 0; g < kGroup; ++g) {
      std::memcpy(packed + (i * kGroup + g) * kBytes, members[g] + i * kBytes, kBytes);
    }
  }
}

template <int kBytes, int kGroup>
void DeinterleaveFew(const TileView& tile, int64_t count, const char* __restrict packed) {
  for (int g = 0; g < kGroup; ++g) {
    char* __restrict member = tile.Member(g);
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(member + i * kBytes, packed + (i * kGroup + g) * kBytes, kBytes);
  }
}

#ifdef __x86_64__
// Transposes two squares of 16 bytes a side. It reads from(i) for each of their rows, and writes
// their columns side by side, at to(k). AVX2 is slow to shuffle between the halves of a vector, so
// here the loads do that.
template <int kBytes, class From, class To>
[[JAXEXT_AVX2]] inline void TransposeSquares(From from, To to) {
  constexpr int kSide = 16 / kBytes;
  __m256i in[kSide];
  auto load = [&](int i) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from(i))); };
  for (int i = 0; i < kSide; ++i) in[i] = _mm256_set_m128i(load(i + kSide), load(i));
  if constexpr (kBytes == 4) {
    const __m256i a = in[0], b = in[1], c = in[2], d = in[3];
    in[0] = _mm256_unpacklo_epi32(a, b);
    in[1] = _mm256_unpacklo_epi32(c, d);
    in[2] = _mm256_unpackhi_epi32(a, b);
    in[3] = _mm256_unpackhi_epi32(c, d);
  }
  for (int k = 0; k < kSide; k += 2) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to(k)), _mm256_unpacklo_epi64(in[k], in[k + 1]));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to(k + 1)),
                        _mm256_unpackhi_epi64(in[k], in[k + 1]));
  }
}

template <int kBytes>
[[JAXEXT_AVX2, gnu::flatten]] int64_t DeinterleaveAvx2(const TileView& tile, int64_t count,
                                                       const char* packed) {
  constexpr int kSide = 16 / kBytes;
  const int64_t whole = count / (2 * kSide) * 2 * kSide, row = tile.PackedBytes();
  for (int first = 0; first < tile.group; first += kSide, packed += 16) {
    char* members[kSide];
    for (int g = 0; g < kSide; ++g) members[g] = tile.Member(first + g);
    for (int64_t i = 0; i < whole; i += 2 * kSide) {
      if (i * kBytes % kCacheLine == 0) {  // The next call's rows.
        for (const char* member : members) __builtin_prefetch(member + (i + count) * kBytes, 1, 2);
      }
      TransposeSquares<kBytes>([&](int k) { return packed + (i + k) * row; },
                               [&](int g) { return members[g] + i * kBytes; });
    }
  }
  return whole;
}

template <int kBytes, int kGroup>
[[JAXEXT_AVX2, gnu::flatten]] void InterleaveAvx2(const TileView& tile, int64_t count,
                                                  char* packed) {
  constexpr int kSide = 16 / kBytes;
  const int64_t whole = count / kSide * kSide;
  for (int first = 0; first < kGroup; first += 2 * kSide) {
    const char* members[2 * kSide];
    for (int g = 0; g < 2 * kSide; ++g) members[g] = tile.Member(first + g);
    for (int64_t i = 0; i < whole; i += kSide) {
      if (i * kBytes % kCacheLine == 0) {  // The next call's rows.
        for (const char* member : members) __builtin_prefetch(member + (i + count) * kBytes, 0, 2);
      }
      TransposeSquares<kBytes>([&](int g) { return members[g] + i * kBytes; },
                               [&](int k) { return packed + ((i + k) * kGroup + first) * kBytes; });
    }
  }
  if (whole < count) {
    Interleave<kBytes, kGroup>(tile.From(whole), count - whole, packed + whole * kGroup * kBytes);
  }
}
#endif

template <int kBytes, int kGroup = 2>
Interleaver ForGroup(int64_t group) {
  if constexpr (kGroup < kMostInGroup) {
    if (group > kGroup) return ForGroup<kBytes, 2 * kGroup>(group);
  }
#ifdef __x86_64__
  if constexpr ((kBytes == 4 || kBytes == 8) && kGroup * kBytes >= 32) {
    if (ActiveIsa() == Isa::kAvx2) return &InterleaveAvx2<kBytes, kGroup>;
  }
#endif
  return Dispatch<&Interleave<kBytes, kGroup>>();
}

}  // namespace

Interleaver ChooseInterleaver(const TileView& tile) {
  if (tile.bytes == 2) return ForGroup<2>(tile.group);
  if (tile.bytes == 4) return ForGroup<4>(tile.group);
  if (tile.bytes == 8) return ForGroup<8>(tile.group);
  if (tile.bytes == 16) return ForGroup<16>(tile.group);
  return nullptr;
}

int64_t Deinterleave(const TileView& tile, int64_t count, const char* packed) {
  if (tile.members == tile.group && tile.bytes == 4 && (tile.group == 2 || tile.group == 4)) {
    (tile.group == 2 ? Dispatch<&DeinterleaveFew<4, 2>>() : Dispatch<&DeinterleaveFew<4, 4>>())(
        tile, count, packed);
    return count;
  }
#ifdef __x86_64__
  if (ActiveIsa() >= Isa::kAvx2 && tile.members == tile.group && tile.PackedBytes() >= 32) {
    if (tile.bytes == 4) return DeinterleaveAvx2<4>(tile, count, packed);
    if (tile.bytes == 8) return DeinterleaveAvx2<8>(tile, count, packed);
  }
#endif
  return 0;
}

}  // namespace jaxext::cpu
