// The only scatter code that knows the dtype: adding rows to open runs, and converting values.
#include "csrc/core/combine.h"
#include "csrc/cpu/isa.h"
#include "csrc/cpu/runs.h"

namespace jaxext::cpu {
namespace {

// kCount accumulators in registers.
template <class Combiner, int kCount, class = void>
struct Lanes {
  using Acc = typename Combiner::Acc;
  Acc values[kCount];

  void Load(const char* row) { std::memcpy(values, row, sizeof(values)); }
  void Store(char* row) const { std::memcpy(row, values, sizeof(values)); }
  void Add(const char* row) {
    Acc terms[kCount];
    std::memcpy(terms, row, sizeof(terms));
    for (int i = 0; i < kCount; ++i) values[i] = Combiner::Combine(values[i], terms[i]);
  }
};

// Floating-point sums are spelt as vectors, which does not leave them to the vectoriser's mercy.
template <class T, int kCount>
struct Lanes<Sum<T>, kCount, std::enable_if_t<Sum<T>::kOrdered && (kCount > 1)>> {
  typedef T Vector __attribute__((vector_size(kCount * sizeof(T))));
  Vector values;

  void Load(const char* row) { std::memcpy(&values, row, sizeof(values)); }
  void Store(char* row) const { std::memcpy(row, &values, sizeof(values)); }
  void Add(const char* row) {
    Vector terms;
    std::memcpy(&terms, row, sizeof(terms));
    values += terms;
  }
};

// Calls piece(byte offset, Lanes) to cover a row. kBytes is its width, or 0 for any.
template <class Combiner, int kBytes, class Piece>
void ForLanes(int64_t row_bytes, Piece piece) {
  constexpr int kAcc = sizeof(typename Combiner::Acc);
  constexpr int kLargest = (kBytes ? Min(kBytes, kCacheLine) : kCacheLine) / kAcc;
  ForPieces<kLargest>((kBytes ? kBytes : row_bytes) / kAcc, [&](int64_t i, auto count) {
    piece(i * kAcc, Lanes<Combiner, decltype(count)::value>{});
  });
}

template <class Combiner, int kBytes>
void AddScattered(Runs& runs, Selection terms, const char* rows, int64_t rows_stride) {
  char* const open = runs.open;
  uint8_t* const counts = runs.counts;
  const uint32_t count_mask = runs.count_mask;
  const int64_t stride = runs.stride, bytes = kBytes ? kBytes : runs.row_bytes;
  auto add = [&](int i) {
    const uint32_t bin = terms.bins[i];
    char* run = open + bin * stride;
    const char* term = rows + terms.rows[i] * rows_stride;
    ForLanes<Combiner, kBytes>(bytes, [&](int64_t at, auto lanes) {
      lanes.Load(run + at);
      lanes.Add(term + at);
      lanes.Store(run + at);
    });
    if constexpr (Combiner::kOrdered) {
      if (__builtin_expect(++counts[bin & count_mask] == kRun, 0)) runs.Close(bin);
    }
  };
  // With nothing to prefetch, the loop below takes every term.
  const int ahead = runs.ahead;
  int i = 0;
  for (int next = 0; ahead && next < terms.count; ++next) {
    PrefetchRow(open + terms.bins[next] * stride, bytes);
    PrefetchRow(rows + terms.rows[next] * rows_stride, bytes);
    if constexpr (Combiner::kOrdered) __builtin_prefetch(counts + (terms.bins[next] & count_mask));
    if (next >= ahead) add(i++);
  }
  for (; i < terms.count; ++i) add(i);
}

// Sums kTogether whole runs at once, so that their additions overlap, and closes them.
template <class Combiner, int kBytes, int kTogether>
void AddWholeRuns(Runs& runs, uint32_t bin, const uint32_t* picked, const char* rows,
                  int64_t stride) {
  Lanes<Combiner, kBytes / sizeof(typename Combiner::Acc)> sums[kTogether];
  for (int r = 0; r < kTogether; ++r) sums[r].Load(rows + picked[r * kRun] * stride);
  for (int i = 1; i < kRun; ++i) {
    for (int r = 0; r < kTogether; ++r) sums[r].Add(rows + picked[r * kRun + i] * stride);
  }
  char totals[kTogether * kBytes];
  uint32_t bins[kTogether];
  for (int r = 0; r < kTogether; ++r) {
    sums[r].Store(totals + r * kBytes);
    bins[r] = bin;
  }
  runs.closed.Append(bins, totals, kTogether, kBytes);
}

template <class Combiner, int kBytes>
void AddStretches(Runs& runs, Selection terms, const char* rows, int64_t stride) {
  const bool one_bin = IsOneBin(terms);
  for (int i = 0, end = 0; i < terms.count;) {
    const uint32_t bin = terms.bins[i];
    if (one_bin) end = terms.count;
    while (end < terms.count && terms.bins[end] == bin) ++end;
    int count = end - i;
    if constexpr (Combiner::kOrdered) {
      const int held = runs.counts[bin & runs.count_mask];
      if constexpr (kBytes <= 16) {
        constexpr int kTogether = 4;
        if (held == 0 && count >= kTogether * kRun) {
          AddWholeRuns<Combiner, kBytes, kTogether>(runs, bin, terms.rows + i, rows, stride);
          i += kTogether * kRun;
          continue;
        }
      }
      count = Min(count, kRun - held);
    }
    char* run = runs.Open(bin);
    ForLanes<Combiner, kBytes>(kBytes, [&](int64_t at, auto lanes) {
      lanes.Load(run + at);
      for (int k = i; k < i + count; ++k) lanes.Add(rows + terms.rows[k] * stride + at);
      lanes.Store(run + at);
    });
    i += count;
    if constexpr (Combiner::kOrdered) {
      if ((runs.counts[bin & runs.count_mask] += count) == kRun) runs.Close(bin);
    }
  }
}

template <class Combiner, int kBytes>
void SetAddLoops(RowLoops& loops) {
  if constexpr (kBytes == 0) {
    // Wide rows have no chain of dependent additions to break.
    loops.add = loops.add_stretches = Dispatch<&AddScattered<Combiner, 0>>();
  } else if constexpr (kBytes <= 16) {
    loops.add = &AddScattered<Combiner, kBytes>;
    loops.add_stretches = &AddStretches<Combiner, kBytes>;
  } else {
    loops.add = Dispatch<&AddScattered<Combiner, kBytes>>();
    loops.add_stretches = Dispatch<&AddStretches<Combiner, kBytes>>();
  }
}

// Sums of reals get a loop for each width up to two cache lines, and the others up to 16 bytes.
template <class Combiner, int kBytes = sizeof(typename Combiner::Acc)>
void ChooseAddLoops(RowLoops& loops, int64_t row_bytes) {
  constexpr int kAcc = sizeof(typename Combiner::Acc);
  constexpr int kWidest = Combiner::kOrdered ? 2 * kCacheLine : kAcc == 8 ? 16 : kAcc;
  if (row_bytes == kBytes) return SetAddLoops<Combiner, kBytes>(loops);
  if constexpr (kBytes < kWidest) return ChooseAddLoops<Combiner, 2 * kBytes>(loops, row_bytes);
  SetAddLoops<Combiner, 0>(loops);
}

template <class Combiner>
void Clear(char* row, int64_t bytes) {
  const auto identity = Combiner::Identity();
  for (int64_t i = 0; i < bytes; i += sizeof(identity)) {
    std::memcpy(row + i, &identity, sizeof(identity));
  }
}

// `to` may equal `from` when the two types have one size.
template <class Combiner, bool kWiden>
void Convert(Combiner combiner, char* to, const char* from, int64_t count) {
  using Value = typename Combiner::Value;
  using Acc = typename Combiner::Acc;
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (kWiden) {
      reinterpret_cast<Acc*>(to)[i] = combiner.Widen(reinterpret_cast<const Value*>(from)[i]);
    } else {
      reinterpret_cast<Value*>(to)[i] = combiner.Narrow(reinterpret_cast<const Acc*>(from)[i]);
    }
  }
}

template <class Combiner, bool kWiden>
RowLoops::Convert Converter(Combiner combiner) {
  return [combiner, convert = Dispatch<&Convert<Combiner, kWiden>>()](
             char* to, const char* from, int64_t count) { convert(combiner, to, from, count); };
}

template <class Combiner>
RowLoops LoopsOf(Combiner combiner, int64_t row_bytes) {
  using Acc = typename Combiner::Acc;
  using Adder = std::conditional_t<Combiner::kOrdered, Sum<Acc>, Combiner>;
  RowLoops loops{};
  loops.value_bytes = sizeof(typename Combiner::Value);
  loops.acc_bytes = sizeof(Acc);
  loops.ordered = Combiner::kOrdered;
  loops.clear = &Clear<Adder>;
  ChooseAddLoops<Adder>(loops, row_bytes / loops.value_bytes * loops.acc_bytes);
  if constexpr (Combiner::kConverts) {
    loops.widen = Converter<Combiner, true>(combiner);
    loops.narrow = Converter<Combiner, false>(combiner);
  }
  return loops;
}

}  // namespace

RowLoops ChooseRowLoops(Op op, DType dtype, int64_t row_bytes) {
  if (op == Op::kSet) {
    return WithUnsigned(row_bytes & -row_bytes,
                        [&](auto zero) { return LoopsOf(Last<decltype(zero)>{}, row_bytes); });
  }
  return WithCombiner(op, dtype, [&](auto combiner) { return LoopsOf(combiner, row_bytes); });
}

}  // namespace jaxext::cpu
