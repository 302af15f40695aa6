// Holds a line of reals in a few vectors, whatever its length. The last vector ends where the line
// does, so it may overlap the one before. Nothing is then masked, and nothing beyond is touched.
#pragma once

#include <type_traits>

#include "csrc/cpu/base/memory.h"
#include "csrc/cpu/base/simd.h"

namespace jaxext::cpu {

// The last vector has kTail lanes.
template <class T, int kLanes, int kVectors, int kTail = kLanes>
struct LineShape {
  using Body = Simd<T, kLanes>;
  using Tail = Simd<T, kTail>;

  struct Line {
    typename Body::Vector body[Max(kVectors - 1, 1)];
    typename Tail::Vector tail;

    Line operator+(Line other) const {
      for (int k = 0; k + 1 < kVectors; ++k) other.body[k] = body[k] + other.body[k];
      other.tail = tail + other.tail;
      return other;
    }
    friend Line operator*(T weight, Line line) {
      for (int k = 0; k + 1 < kVectors; ++k) line.body[k] = weight * line.body[k];
      line.tail = weight * line.tail;
      return line;
    }
  };

  int64_t length;

  int64_t TailOffset() const { return kVectors == 1 ? 0 : length - kTail; }

  Line Load(const T* from) const {
    Line line{};
    for (int k = 0; k + 1 < kVectors; ++k) line.body[k] = Body::Load(from + k * kLanes);
    line.tail = Tail::Load(from + TailOffset());
    return line;
  }

  void Store(T* to, const Line& line) const {
    for (int k = 0; k + 1 < kVectors; ++k) Body::Store(to + k * kLanes, line.body[k]);
    Tail::Store(to + TailOffset(), line.tail);
  }

  void Prefetch(const T* line) const {
    constexpr int kBytes = kVectors * kLanes * sizeof(T);
    for (int i = 0; i < kBytes; i += kCacheLine) __builtin_prefetch(line + i / sizeof(T));
    if (kBytes > 16) __builtin_prefetch(line + length - 1);
  }
};

inline constexpr int kMostLineVectors = 6;

// Calls visit(LineShape) for a line of at most two vectors, of kLanes values each. It fills one of
// 64 bytes, or DispatchVectors would have chosen narrower ones.
template <class T, int kLanes, bool kIsWidest = true, class Visit>
void WithShortShape(int64_t length, Visit visit) {
  if constexpr (kLanes > 1) {
    if constexpr (kLanes * sizeof(T) < 64) {
      if (length < kLanes) return WithShortShape<T, kLanes / 2, false>(length, visit);
    }
    if constexpr (kIsWidest) {
      // A wide vector would often span two cache lines for the sake of a value or two.
      constexpr int kFew = Max(kLanes / 4, 1);
      if (length > kLanes && length <= kLanes + kFew)
        return visit(LineShape<T, kLanes, 2, kFew>{length});
    }
    if (length > kLanes) return visit(LineShape<T, kLanes, 2>{length});
  }
  visit(LineShape<T, kLanes, 1>{kLanes});
}

// The same for a line of at most kVectors. If kIsLong, it has at least three.
template <class T, int kLanes, int kVectors = kMostLineVectors, bool kIsLong = false, class Visit>
void WithLineShape(int64_t length, Visit visit) {
  if constexpr (kVectors == 2) {
    WithShortShape<T, kLanes>(length, visit);
  } else {
    if constexpr (kVectors > 3 || !kIsLong) {
      if (length <= (kVectors - 1) * kLanes)
        return WithLineShape<T, kLanes, kVectors - 1, kIsLong>(length, visit);
    }
    visit(LineShape<T, kLanes, kVectors>{length});
  }
}

// Cuts a line of any length into even strips that do not overlap: visit(offset, length).
template <int kLanes, class Visit>
void ForStrips(int64_t length, Visit visit) {
  int64_t vectors = CeilDiv(length, kLanes), strips = CeilDiv(vectors, kMostLineVectors);
  for (int64_t at = 0; strips > 0; --strips) {
    const int64_t own = strips == 1                      ? vectors
                        : vectors < 2 * kMostLineVectors ? vectors / 2
                                                         : kMostLineVectors;
    visit(at, Min(own * kLanes, length - at));
    at += own * kLanes, vectors -= own;
  }
}

}  // namespace jaxext::cpu
