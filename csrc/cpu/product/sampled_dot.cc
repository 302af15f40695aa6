// `sampled_dot`. An entry's partial sums are the lanes of some vectors, which are then halved.
#include <algorithm>

#include "csrc/cpu/base/simd.h"
#include "csrc/cpu/product/factors.h"

namespace jaxext::cpu {
namespace {

struct Dots {
  PickedRows a, b;
  int count;
  int64_t heads, width;
  bool real_part;
  char* out;
};

// Adds the upper half of the lanes to the lower until kLeft are left.
template <class T, int kCount, int kLeft>
auto Halved(typename VectorOf<T, kCount>::Type sums) {
  if constexpr (kCount == kLeft) {
    return sums;
  } else {
    typename VectorOf<T, kCount / 2>::Type halves[2];
    std::memcpy(halves, &sums, sizeof(sums));
    return Halved<T, kCount / 2, kLeft>(halves[0] + halves[1]);
  }
}

// If kExact, each partial sum has one term. Each vector has kEach bytes.
template <class T, bool kComplex, int kPartials, bool kExact, int kEach>
void SumDots(const Dots& dots) {
  constexpr int kComponents = 1 + kComplex, kElement = kComponents * sizeof(T),
                kBytes = kPartials * kElement;
  constexpr int kVectors = kBytes / kEach, kLanes = kEach / sizeof(T);
  using Math = Arithmetic<T, kComplex, kLanes>;
  const PickedRows a = dots.a, b = dots.b;
  const int64_t heads = dots.heads, bytes = kExact ? kBytes : dots.width * kElement;
  const int64_t whole = kExact || kPartials == kDotPartials ? bytes / kBytes * kBytes : 0;
  const int out_components = dots.real_part ? 1 : kComponents;
  T* out = reinterpret_cast<T*>(dots.out);
  T tail[kPartials * kComponents];  // The last products, and then -0, which changes no sum.
  std::fill_n(tail, kPartials * kComponents, -T{0});

  const int prefetched =
      a.prefetches || b.prefetches ? Min(heads * bytes, kStreamAheadBytes / 2) : 0;
  for (int64_t i = 0, count = dots.count; i < count; ++i) {
    if (prefetched)
      PrefetchNear(a[i + kRowsAhead], prefetched), PrefetchNear(b[i + kRowsAhead], prefetched);
    const char *left = a[i], *right = b[i];
    for (int64_t head = 0; head < heads;
         ++head, left += bytes, right += bytes, out += out_components) {
      typename Math::Vector sums[kVectors];
      auto product = [&](int64_t at) {
        return Math::Multiply(Math::Load(left + at), Math::Load(right + at));
      };
#pragma GCC unroll 32
      for (int k = 0; k < kVectors; ++k)
        sums[k] = whole ? product(k * kEach) : -decltype(product(0)){};
      for (int64_t at = kBytes; kPartials == kDotPartials && at < whole; at += kBytes) {
#pragma GCC unroll 32
        for (int k = 0; k < kVectors; ++k) sums[k] += product(at + k * kEach);
      }
      if (whole < bytes) {
        ForPieces<kEach / kElement>((bytes - whole) / kElement, [&](int64_t j, auto size) {
          using Piece = Arithmetic<T, kComplex, kComponents * size>;
          const int64_t at = whole + j * kElement;
          const auto terms = Piece::Multiply(Piece::Load(left + at), Piece::Load(right + at));
          std::memcpy(tail + j * kComponents, &terms, sizeof(terms));
        });
#pragma GCC unroll 32
        for (int k = 0; k < kVectors; ++k) {
          sums[k] += Math::Load(reinterpret_cast<const char*>(tail + k * kLanes));
        }
      }
#pragma GCC unroll 32
      for (int k = kVectors - 1; k > 0; --k) {
        const int half = 1 << (31 - __builtin_clz(k));
        sums[k - half] += sums[k];
      }
      const auto sum = Halved<T, kLanes, kComponents>(sums[0]);
      out_components == 1 ? std::memcpy(out, &sum, sizeof(T)) : std::memcpy(out, &sum, kElement);
    }
  }
}

template <class T, bool kComplex, int kPartials = 1>
auto ChooseLoop(int64_t width) -> void (*)(const Dots&) {
  constexpr int kElement = sizeof(T) * (1 + kComplex);
  // A vector that is wider than the pieces of a row's tail would wait for them to reach the cache.
  const int64_t piece = kElement * (width & -width);
  auto versions = [piece](auto exact) {
    return DispatchVectors<kPartials * kElement>(
        [](auto bytes) { return &SumDots<T, kComplex, kPartials, decltype(exact)::value, bytes>; },
        piece);
  };
  if (width == kPartials) return versions(std::true_type{});
  if constexpr (kPartials >= 4) {
    if (DotPartials(width) == kPartials) return versions(std::false_type{});
  }
  if constexpr (kPartials < kDotPartials) return ChooseLoop<T, kComplex, 2 * kPartials>(width);
  __builtin_unreachable();
}

// The entries are counted through all batches.
void DotEntries(const SampledDotArgs& args, int64_t begin, int64_t end) {
  const auto& [batches, rows, cols, m, heads, width] = args.shape;
  const DType dtype = args.dtype;
  const auto loop = WithArithmetic(dtype, IsComplex(dtype), [&](auto zero, auto is_complex) {
    return ChooseLoop<decltype(zero), is_complex>(args.shape.width);
  });
  const int64_t bytes = RowBytes(args.shape, dtype),
                out_bytes = ResultExtent(args).bytes / batches / m;
  RowPicker a(args.a, dtype, rows, bytes, args.entries.rows, args.entries.stride);
  RowPicker b(args.b, dtype, cols, bytes, args.entries.cols, args.entries.stride);
  Scratch wide;
  for (int64_t first = begin, count; first < end; first += count) {
    const int64_t batch = first / m;
    count = std::min<int64_t>({EntriesAtOnce(bytes), end - first, (batch + 1) * m - first});
    const Positions block{first, int(count)};
    char* const out = static_cast<char*>(args.result) + first * out_bytes;
    loop({a.Pick(batch, block, 0, bytes), b.Pick(batch, block, 0, bytes), block.count, heads, width,
          args.real_part, IsHalf(dtype) ? wide.Reserve(2 * count * out_bytes) : out});
    if (IsHalf(dtype)) Narrow(dtype, out, wide.data(), count * out_bytes);
    for (int i = 0; i < count && (a.dropped_any() || b.dropped_any()); ++i) {
      if (a.dropped(i) || b.dropped(i)) std::memset(out + i * out_bytes, 0, out_bytes);
    }
  }
}

}  // namespace

Job JobOf(const SampledDotArgs& args, int64_t threads) {
  const ProductShape& shape = args.shape;
  const int64_t result_bytes = ResultExtent(args).bytes, entries = shape.batch * shape.m;
  if (result_bytes == 0) return {};
  if (shape.rows == 0 || shape.cols == 0 || shape.width == 0) {
    return ZerosJob(args.result, result_bytes, threads);
  }
  AdviseHugePages(args.result, result_bytes);
  return Over(entries, EvenTasks(Cost(args), threads),
              [=](int64_t begin, int64_t end) { DotEntries(args, begin, end); });
}

}  // namespace jaxext::cpu
