// The loop that gather and scatter share when each row of outer has only a few positions.
#pragma once

#include "csrc/core/bin.h"
#include "csrc/core/extent.h"
#include "csrc/cpu/job.h"
#include "csrc/cpu/tuning.h"

namespace jaxext::cpu {

// Calls visit(row of outer, position, bin) in row-major order. A dropped index has bin -1.
template <class Visit>
void ForEachIndex(const Shape shape, const Indices& rule, int64_t first_row, int64_t end_row,
                  Visit visit) {
  WithIndexType(rule, [=, &rule](const auto* indices) {
    int64_t outer = first_row ? first_row % shape.outer : 0;
    if (first_row) indices += first_row / shape.outer * shape.m;
    for (int64_t row = first_row; row < end_row; ++row) {
      for (int64_t j = 0; j < shape.m; ++j) {
        int64_t bin = indices[j];
        if (__builtin_expect(static_cast<uint64_t>(bin) >= static_cast<uint64_t>(shape.n), 0)) {
          bin = BinOf(indices[j], shape.n, rule);
          if (bin == shape.n) bin = -1;
        } else if (bin < 0) {
          __builtin_unreachable();  // This spares `visit` its test.
        }
        visit(row, j, bin);
      }
      if (++outer == shape.outer) outer = 0, indices += shape.m;
    }
  });
}

// Calls `visit` with a row's count of reals, as a constant if it is small.
template <class Visit>
void WithWidthOfSum(int64_t reals, Visit visit) {
  if (reals == 1) return visit(std::integral_constant<int, 1>{});
  if (reals == 2) return visit(std::integral_constant<int, 2>{});
  if (reals == 4) return visit(std::integral_constant<int, 4>{});
  visit(reals);
}

// Shares out work(args, first row, end row).
template <class Args>
Job JobOverRows(void (*work)(const Args&, int64_t, int64_t), const Args& args, int64_t threads) {
  const int64_t rows = Rows(args.shape), tasks = TasksOverRows(rows, BytesMoved(args), threads);
  return {{tasks, [=](int64_t task) {
             work(args, TileStart(rows, tasks, task), TileStart(rows, tasks, task + 1));
           }}};
}

}  // namespace jaxext::cpu
