#include "csrc/cpu/product/factors.h"

#include <algorithm>

namespace jaxext::cpu {
namespace {

template <class Code>
void CopyCodes(const Code* __restrict codes, int count, uint32_t last, uint32_t* __restrict found) {
  PrefetchNear(reinterpret_cast<const char*>(codes + count), count * sizeof(Code));
  for (int i = 0; i < count; ++i) found[i] = Min<uint32_t>(codes[i], last);
}

void WidenSingles(const float* __restrict singles, int64_t count, double* __restrict doubles) {
  for (int64_t i = 0; i < count; ++i) doubles[i] = singles[i];
}

// Copies `bytes` of row_of(i) for each i, or zeros where that is null. Returns `to`.
template <class RowOf>
const char* CopyRows(int count, int64_t bytes, char* to, RowOf row_of) {
  WithKnownWidth(bytes, [=](auto size) {
    const int ahead = PrefetchDistance(size);
    for (int i = 0; i < count; ++i) {
      if (i + ahead < count) {
        if (const char* later = row_of(i + ahead)) PrefetchRow(later, size);
      }
      const char* row = row_of(i);
      row ? CopyRow(to + i * size, row, size) : void(std::memset(to + i * size, 0, size));
    }
  });
  return to;
}

}  // namespace

void ReadCodes(const Codes& codes, Positions block, uint32_t* found) {
  WithUnsigned(codes.bytes, [&](auto zero) {
    using Code = decltype(zero);
    Dispatch<&CopyCodes<Code>>()(static_cast<const Code*>(codes.data) + block.first, block.count,
                                 codes.count - 1, found);
  });
}

void ReadEntries(const SparseMatmulArgs& args, Positions block, uint32_t* rows, uint32_t* cols) {
  const Entries& entries = args.entries;
  const uint32_t n_rows = args.shape.rows, n_cols = args.shape.cols;
  ReadBins(entries.rows, entries.stride, n_rows, block, rows);
  if (!ReadBins(entries.cols, entries.stride, n_cols, block, cols) && ColsCanPad(args)) {
    for (int i = 0; i < block.count; ++i) rows[i] = cols[i] < n_cols ? rows[i] : n_rows;
  }
}

PickedRows RowPicker::Pick(int64_t batch, Positions block, int64_t first_byte, int64_t bytes) {
  dropped_any_ = !ReadBins(indices_, index_stride_, n_, block, bins_);
  const int64_t step = index_stride_ * ElementBytes(indices_.dtype);
  if (!block.picked)  // The next block's indices arrive while this one's rows are multiplied.
    PrefetchAll(static_cast<const char*>(indices_.data) + (block.first + block.count) * step,
                block.count * step);
  const char* const table = table_ + batch * n_ * row_bytes_ + first_byte;
  if (!dropped_any_ && !IsHalf(dtype_)) {
    std::fill_n(bins_ + block.count, kRowsAhead, 0);
    // Narrow rows need no help: the processor has many of their loads in flight by itself.
    return {table, row_bytes_, bins_,
            row_bytes_ >= kCacheLine && n_ * row_bytes_ > kPolicy.cache / 2};
  }
  const int64_t all = block.count * bytes, beside = IsHalf(dtype_) ? 2 * all : 0;
  char* const copies = copies_.Reserve(beside + all);
  CopyRows(block.count, bytes, copies + beside,
           [&](int i) { return dropped(i) ? nullptr : table + bins_[i] * row_bytes_; });
  if (IsHalf(dtype_)) Widen(dtype_, copies, copies + beside, all);
  return {copies, WideBytes(dtype_, bytes), EveryRow(), false};
}

Weights PickWeights(const SparseMatmulArgs& args, int64_t batch, Positions block, Scratch& memory) {
  static constexpr float kFloatOne = 1;
  static constexpr double kDoubleOne = 1;
  if (!args.weights) {
    const void* one =
        ComponentBytes(args.dtype) == 8 ? static_cast<const void*>(&kDoubleOne) : &kFloatOne;
    return {static_cast<const char*>(one), 0};
  }
  const char* const weights = static_cast<const char*>(args.weights);
  const int64_t bytes = args.shape.heads * StoredWeightBytes(args), m = args.shape.m;
  const uint32_t* const positions = args.weight_positions;
  const bool is_narrow = IsHalf(args.dtype) || args.single_weights;
  if (args.codes.bytes || (positions && !is_narrow)) {
    auto* places = memory.Reserve<uint32_t>(block.count + kWeightsAhead);
    std::fill_n(places + block.count, kWeightsAhead, 0);
    if (!positions) {
      ReadCodes(args.codes, block, places);
      return {weights + batch * args.codes.count * bytes, bytes, places};
    }
    ReadBins({positions, DType::kUint32, false, OutOfRange::kClip}, 1, m, block, places);
    return {weights + batch * m * bytes, bytes, places};
  }
  const bool is_in_order = !positions && !block.picked;
  if (is_in_order && !is_narrow) return {weights + block.first * bytes, bytes};

  const int64_t all = block.count * bytes;
  char* const wide = memory.Reserve(is_narrow ? 3 * all : all);
  const char* picked = weights + block.first * bytes;
  if (is_in_order) {
    PrefetchStream(picked + all - kStreamAheadBytes, all);
  } else {
    picked = CopyRows(block.count, bytes, is_narrow ? wide + 2 * all : wide, [=](int i) {
      return weights +
             (positions ? batch * m + Min<int64_t>(positions[block[i]], m - 1) : block[i]) * bytes;
    });
  }
  if (IsHalf(args.dtype)) Widen(args.dtype, wide, picked, all);
  if (args.single_weights) {
    Dispatch<&WidenSingles>()(reinterpret_cast<const float*>(picked), all / 4,
                              reinterpret_cast<double*>(wide));
  }
  return {wide, bytes << is_narrow};
}

}  // namespace jaxext::cpu
