#pragma once

#include "csrc/core/product.h"
#include "csrc/cuda/index_view.h"
#include "csrc/cuda/multiply.h"

namespace jaxext::cuda {

// Reads the rows or the columns of entries, which may alternate in one array.
struct EntryView {
  IndexView view;
  int64_t stride;

  EntryView(const Indices& indices, int64_t n, int64_t m, int64_t stride)
      : view{indices, n, m * stride}, stride(stride) {}

  // A dropped index gives n.
  JAXEXT_HD int64_t Key(int64_t batch, int64_t entry) const {
    return view.Key(batch, entry * stride);
  }
  JAXEXT_HD bool IsDropped(int64_t batch, int64_t entry) const {
    return Key(batch, entry) == view.n;
  }
};

template <class Args>
EntryView RowsOf(const Args& args) {
  return {args.entries.rows, args.shape.rows, args.shape.m, args.entries.stride};
}

template <class Args>
EntryView ColsOf(const Args& args) {
  return {args.entries.cols, args.shape.cols, args.shape.m, args.entries.stride};
}

// The codes of all batches. One out of range reads as the last.
struct CodeView {
  const void* data;
  int32_t bytes;
  uint32_t last;

  explicit CodeView(const Codes& codes)
      : data(codes.data), bytes(codes.bytes), last(codes.count - 1) {}

  JAXEXT_HD uint32_t operator()(int64_t entry) const {
    const uint32_t code = bytes == 1   ? Load(static_cast<const uint8_t*>(data) + entry)
                          : bytes == 2 ? Load(static_cast<const uint16_t*>(data) + entry)
                                       : Load(static_cast<const uint32_t*>(data) + entry);
    return Min(code, last);
  }
};

}  // namespace jaxext::cuda
