// A few terms in half precision. A bin is summed as floats in its slot, which is the last position
// that names it. There are under 2^16 positions.
#include <algorithm>

#include "csrc/cpu/base/convert.h"
#include "csrc/cpu/scatter/scatter.h"

namespace jaxext::cpu {
namespace {

// Calls visit(position, its row in `x`) for those that are not dropped.
template <class Visit>
void ForRowsOf(uint16_t* x, const Shape shape, const uint32_t* bins, Visit visit) {
  WithKnown<1>(shape.inner, [=](auto width) {
    for (int64_t j = 0; j < shape.m; ++j) {
      if (bins[j] < shape.n) visit(j, x + int64_t{bins[j]} * width, width);
    }
  });
}

}  // namespace

void SumFewHalves(const ScatterArgs& args, int64_t first_row, int64_t end_row) {
  const Shape& shape = args.shape;
  const int64_t m = shape.m, values = m * shape.inner, bytes = values * sizeof(uint16_t);
  LocalScratch memory;
  auto* const bins = reinterpret_cast<uint32_t*>(memory.Reserve(2 * m * 4 + 5 * bytes));
  uint32_t* const slots = bins + m;
  char* const sums = reinterpret_cast<char*>(slots + m);
  char* const terms = sums + 2 * bytes;
  char* const halves = terms + 2 * bytes;
  auto* const picked = reinterpret_cast<uint16_t*>(halves);
  const Shape slotted{1, 1, m, m, shape.inner};
  const ScatterArgs by_slot{
      Op::kAdd, DType::kFloat32, slotted, sums, {slots, DType::kUint32}, terms, sums};
  for (int64_t row = first_row, batch_end = 0; row < end_row; ++row) {
    uint16_t* const x = static_cast<uint16_t*>(args.result) + row * shape.n * shape.inner;
    const bool is_new_batch = row >= batch_end;
    if (is_new_batch) {
      const int64_t batch = row / shape.outer;
      batch_end = (batch + 1) * shape.outer;
      if (!ReadBins(args.indices, 1, shape.n, {batch * m, static_cast<int>(m)}, bins)) {
        std::fill_n(slots, m, m);
        std::memset(halves, 0, bytes);
      }
    }
    ForRowsOf(x, shape, bins, [=](int64_t j, const uint16_t* bin, auto width) {
      for (int64_t k = 0; k < width; ++k) picked[j * width + k] = bin[k];
    });
    if (is_new_batch) {  // The bins are free until they get their sums, so they find the slots.
      ForRowsOf(x, shape, bins, [](int64_t j, uint16_t* bin, auto) { *bin = j; });
      ForRowsOf(x, shape, bins, [=](int64_t j, const uint16_t* bin, auto) { slots[j] = *bin; });
    }
    Widen(args.dtype, sums, halves, bytes);
    Widen(args.dtype, terms, static_cast<const char*>(args.updates) + row * bytes, bytes);
    DoWithoutJob(by_slot);
    Narrow(args.dtype, halves, sums, bytes);
    ForRowsOf(x, shape, bins, [=](int64_t j, uint16_t* bin, auto width) {
      for (int64_t k = 0; k < width; ++k) bin[k] = picked[j * width + k];
    });
  }
}

}  // namespace jaxext::cpu
