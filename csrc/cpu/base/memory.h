// Scratch memory, huge pages, prefetching and short copies.
#pragma once

#include <sys/mman.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>

namespace jaxext::cpu {

inline constexpr int kCacheLine = 64, kHugePage = 2 << 20;
// How far to prefetch an array that is read in order, to hide a trip to memory.
inline constexpr int64_t kStreamAheadBytes = 2048;

template <class T>
struct Span {
  const T* data;
  int64_t size;

  const T* begin() const { return data; }
  const T* end() const { return data + size; }
};

// Fresh memory faults on first touch, which costs more than the kernels do unless pages are huge.
inline void AdviseHugePages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < 2 * kHugePage) return;    // It may not hold a whole one.
  constexpr uintptr_t kPage = 1 << 16;  // A multiple of every base page size.
  const uintptr_t begin = (reinterpret_cast<uintptr_t>(data) + kPage - 1) & ~(kPage - 1);
  const uintptr_t end = (reinterpret_cast<uintptr_t>(data) + bytes) & ~(kPage - 1);
  // Advice waits for any thread that is unmapping memory, which can take milliseconds. Looking
  // does not, and memory that is being reused needs no advice.
  unsigned char resident = 0;
  void* const middle = reinterpret_cast<void*>((begin + end) / 2 & ~(kPage - 1));
  if (mincore(middle, 1, &resident) == 0 && resident & 1) return;
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// Uninitialised bytes, aligned to a cache line, that are kept for the next use.
class Scratch {
 public:
  // Room for `count` values. It keeps the first `keep`.
  template <class T = char>
  T* Reserve(int64_t count, int64_t keep = 0) {
    if (count * int64_t{sizeof(T)} > capacity_) Grow(count * sizeof(T), keep * sizeof(T));
    return reinterpret_cast<T*>(data_);
  }

  char* data() const { return data_; }

 protected:
  [[gnu::noinline]] void Grow(int64_t bytes, int64_t keep) {
    // Small pages at the ends of a large block would take longer to fault in than all the rest.
    const int64_t unit = bytes < 2 * kHugePage ? kCacheLine : kHugePage;
    bytes = (bytes + unit - 1) & -unit;
    std::unique_ptr<char[]> grown(new char[bytes + unit]);
    char* aligned = grown.get() + (-reinterpret_cast<uintptr_t>(grown.get()) & (unit - 1));
    AdviseHugePages(aligned, bytes);
    if (keep) std::memcpy(aligned, data_, keep);
    storage_ = std::move(grown), data_ = aligned, capacity_ = bytes;
  }

  std::unique_ptr<char[]> storage_;
  char* data_ = nullptr;
  int64_t capacity_ = 0;
};

// Has its first bytes inside it, which spares a small call an allocation.
class LocalScratch : public Scratch {
 public:
  LocalScratch() { data_ = own_, capacity_ = sizeof(own_); }
  LocalScratch(const LocalScratch&) = delete;

 private:
  alignas(kCacheLine) char own_[2 << 10];
};

// GCC takes a function that only prefetches to have no effect, and drops calls to it.
inline void KeepPrefetches() { asm volatile(""); }

template <int kNearness = 2>
void PrefetchAll(const void* data, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kCacheLine)
    __builtin_prefetch(static_cast<const char*>(data) + i, 0, kNearness);
  KeepPrefetches();
}

// Asks for the start of a row; the hardware follows on from there.
inline void PrefetchRow(const char* row, int64_t bytes) {
  PrefetchAll(row, bytes < kStreamAheadBytes / 2 ? bytes : kStreamAheadBytes / 2);
}

// Into the first-level cache, for a row that is needed soon.
inline void PrefetchNear(const void* row, int bytes) { PrefetchAll<3>(row, bytes); }

// Asks for what comes a little after these bytes of an array that is read or written in order. The
// hardware's own prefetcher stops at each page, and hardly runs ahead of stores.
inline void PrefetchStream(const void* now, int64_t bytes) {
  PrefetchAll<3>(static_cast<const char*>(now) + kStreamAheadBytes, bytes);
}

inline bool CanStream(const char* rows, int64_t stride) {
  return (reinterpret_cast<uintptr_t>(rows) | stride) % 16 == 0;
}

// Stores past the cache, which saves reading the line first. CanStream must hold, and EndStreaming
// must come before another thread reads the bytes.
template <int kBytes>
inline void StreamOut(char* to, const void* from) {
#ifdef __x86_64__
  if constexpr (kBytes % 16 == 0) {
    for (int i = 0; i < kBytes / 16; ++i) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i,
                       _mm_loadu_si128(static_cast<const __m128i*>(from) + i));
    }
    return;
  }
#endif
  std::memcpy(to, from, kBytes);
}

inline void EndStreaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// Covers [0, size) with pieces whose sizes are compile-time powers of two, up to kLargest:
// piece(offset, std::integral_constant). Rows of any width then become straight vector code. If the
// size is known, kSize spares compiling the pieces that it does not have.
template <int kLargest, bool kRepeats = true, int kSize = 0, class Piece>
inline void ForPieces(int64_t size, Piece piece, int64_t offset = 0) {
  if constexpr (!kSize || kSize >= kLargest) {
    while (offset + kLargest <= size) {
      piece(offset, std::integral_constant<int, kLargest>{});
      offset += kLargest;
      if (!kRepeats) break;
    }
  }
  if constexpr (kSize ? kSize % kLargest > 0 : kLargest > 1) {
    if (offset < size) ForPieces<kLargest / 2, false, kSize % kLargest>(size, piece, offset);
  }
}

// Unlike memcpy with a variable size, this is not a call.
inline void CopyRow(char* to, const char* from, int64_t bytes) {
  ForPieces<kCacheLine>(bytes, [&](int64_t i, auto size) { std::memcpy(to + i, from + i, size); });
}

template <int kBytes>
void CopyRow(char* to, const char* from, std::integral_constant<int, kBytes>) {
  std::memcpy(to, from, kBytes);
}

inline void FillRow(char* row, int64_t bytes, const void* element, int64_t element_bytes) {
  ForPieces<16, false>(element_bytes, [&](int64_t, auto size) { std::memcpy(row, element, size); });
  for (int64_t filled = element_bytes; filled < bytes; filled *= 2) {
    CopyRow(row + filled, row, filled < bytes - filled ? filled : bytes - filled);
  }
}

// Calls `visit` with `number`, as a compile-time constant if it is one of kNumbers.
template <int... kNumbers, class Visit>
void WithKnown(int64_t number, Visit visit) {
  if (!((number == kNumbers && (visit(std::integral_constant<int, kNumbers>{}), true)) || ...))
    visit(number);
}

// That for the bytes of a usual element.
template <class Visit>
void WithKnownWidth(int64_t bytes, Visit visit) {
  WithKnown<2, 4, 8, 16>(bytes, visit);
}

}  // namespace jaxext::cpu
