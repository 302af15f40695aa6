// What the tasks of one scatter share.
#pragma once

#include "csrc/cpu/policy/scatter.h"
#include "csrc/cpu/scatter/partition.h"
#include "csrc/cpu/scatter/term_source.h"

namespace jaxext::cpu {

struct ScatterCall {
  const ScatterArgs args;
  const TermSource& source;
  ScatterSplit split;
  const RowLoops loops, last_loops;  // The last tile of columns may be narrower.
  std::unique_ptr<Partition> partition = nullptr;

  ScatterCall(const ScatterArgs& given, const TermSource& source, int64_t threads)
      : args(given),
        source(source),
        split(SplitScatter(args, threads, source.index_stride)),
        loops(LoopsFor(0)),
        last_loops(split.column_tiles == 1 ? RowLoops{} : LoopsFor(split.column_tiles - 1)) {}

  // Its bins are counted from `first_bin`.
  Tile TileAt(int64_t number, int64_t first_bin = 0) const {
    const int64_t column = number % split.column_tiles, group = number / split.column_tiles;
    const int64_t batch = group / split.groups, outer = group % split.groups * split.group;
    const int64_t row = batch * args.shape.outer + outer, first_byte = column * split.column_bytes;
    auto view = [&, stride = RowBytes(args)](const void* array, int64_t rows, int64_t from) {
      char* data = const_cast<char*>(static_cast<const char*>(array));
      if (data) data += (row * rows + from) * stride + first_byte;
      const int64_t members = Min(split.group, args.shape.outer - outer);
      return TileView{data, stride, ColumnBytes(column), split.group, members, rows * stride};
    };
    const TileView operand = view(args.operand, args.shape.n, first_bin);
    const TileView updates = view(args.updates, args.shape.m, 0);
    const TileView result = view(args.result, args.shape.n, first_bin);
    const bool is_last = column > 0 && column + 1 == split.column_tiles;
    return {batch, row, first_byte, operand, updates, result, is_last ? &last_loops : &loops};
  }

 private:
  int64_t ColumnBytes(int64_t column) const {
    return Min(split.column_bytes, RowBytes(args) - column * split.column_bytes);
  }
  RowLoops LoopsFor(int64_t column) const {
    return ChooseRowLoops(args.op, args.dtype, split.group * ColumnBytes(column),
                          split.column_tiles == 1);
  }
};

}  // namespace jaxext::cpu
