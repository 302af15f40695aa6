// Each step of a running sum waits for the one before, so many pieces are filtered side by side.
#include "csrc/cpu/base/isa.h"
#include "csrc/cpu/policy/cost.h"

namespace jaxext::cpu {
namespace {

template <class T>
struct FilterGroup {
  static constexpr int kPieces = 2 * kCacheLine / sizeof(T);

  alignas(kCacheLine) T samples[kFilterChunk + 2 * kMostFilterMargin][kPieces] = {};
  T results[kFilterChunk][kPieces];

  // A last chunk that is short is filled up with the cells that the mode puts after it.
  void Filter(const FilterPoles<T> filter, int length) {
    const int margin = filter.margin;
    T sums[4][kPieces] = {};
    for (int i = 0; i < margin; ++i) {
      for (int k = 0; k < kPieces; ++k) {
        filter.Up(samples[i][k], sums[0][k], sums[1][k]);
        filter.Down(samples[length + 2 * margin - 1 - i][k], sums[2][k], sums[3][k]);
      }
    }
    for (int i = 0; i < length; ++i) {
      for (int k = 0; k < kPieces; ++k)
        results[i][k] = filter.Up(samples[margin + i][k], sums[0][k], sums[1][k]);
    }
    for (int i = length - 1; i >= 0; --i) {
      for (int k = 0; k < kPieces; ++k)
        results[i][k] += filter.Down(samples[margin + i][k], sums[2][k], sums[3][k]);
    }
  }
};

template <class T>
void FilterSome(const SplineFilterArgs& args, int64_t begin, int64_t end) {
  const FilterPieces pieces(args);
  const FilterPoles<T> filter = PolesOf<T>(args.order);
  const WindowAxis axis = pieces.axis;
  const int64_t columns = pieces.columns;
  const int length = Min<int>(axis.n, kFilterChunk);
  FilterGroup<T> group;
  for (; begin < end; begin += group.kPieces) {
    const int count = Min<int64_t>(group.kPieces, end - begin);
    // Calls visit(first piece, their number, their offset, first cell) for adjacent columns.
    auto for_strips = [&](auto visit) {
      for (int k = 0, width; k < count; k += width) {
        const int64_t row = (begin + k) / columns, column = (begin + k) % columns;
        width = Min<int64_t>(count - k, columns - column);
        WithKnownWidth(width * sizeof(T), [&](auto bytes) {
          visit(k, bytes, row / pieces.chunks * axis.n * columns + column,
                row % pieces.chunks * kFilterChunk);
        });
      }
    };
    auto copy = [](T* to, const T* from, int64_t bytes) {
      CopyRow(reinterpret_cast<char*>(to), reinterpret_cast<const char*>(from), bytes);
    };
    for_strips([&](int k, auto bytes, int64_t offset, int32_t first) {
      const T* const input = static_cast<const T*>(args.input) + offset;
      const int rows = length + 2 * filter.margin;
      int32_t place = axis.Near(first - filter.margin);
      if (place <= axis.n - rows) {
        for (int i = 0; i < rows; ++i)
          copy(&group.samples[i][k], input + (place + i) * columns, bytes);
        return;
      }
      for (int i = 0; i < rows; ++i, place = axis.Next(place))
        copy(&group.samples[i][k], input + axis.WholeCell(place) * columns, bytes);
    });
    group.Filter(filter, length);
    for_strips([&](int k, auto bytes, int64_t offset, int32_t first) {
      T* const result = static_cast<T*>(args.result) + offset + first * columns;
      for (int i = 0, rows = Min(length, axis.n - first); i < rows; ++i)
        copy(result + i * columns, &group.results[i][k], bytes);
    });
  }
}

}  // namespace

Job JobOf(const SplineFilterArgs& args, int64_t threads) {
  constexpr int64_t kTogether = FilterGroup<float>::kPieces;
  const int64_t all = FilterPieces(args).all, groups = CeilDiv(all, kTogether);
  const auto filter = ComponentBytes(args.dtype) == 8 ? Dispatch<&FilterSome<double>>()
                                                      : Dispatch<&FilterSome<float>>();
  AdviseHugePages(args.result, ResultExtent(args).bytes);
  return Over(groups, EvenTasks(Cost(args), threads), [=](int64_t begin, int64_t end) {
    Tally(end - begin);
    filter(args, begin * kTogether, Min(end * kTogether, all));
  });
}

}  // namespace jaxext::cpu
