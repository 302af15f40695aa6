#pragma once

#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

// Hands out aligned pieces of the caller's scratch memory, with a gap after each in which the
// address sanitizer catches an overrun.
class Workspace {
 public:
  Workspace(void* data, int64_t bytes) : data_(static_cast<char*>(data)), bytes_(bytes) {
    MarkUninitialised(data_, bytes_);
    MarkAddressable(data_, bytes_, false);
  }
  ~Workspace() { MarkAddressable(data_, bytes_, true); }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  template <class T>
  T* Take(int64_t count) {
    char* piece = data_ + used_;
    const int64_t bytes = count * sizeof(T);
    used_ += (bytes / kAlignment + 1) * kAlignment;
    if (used_ <= bytes_) MarkAddressable(piece, bytes, true);
    return reinterpret_cast<T*>(piece);
  }

 private:
  static constexpr int64_t kAlignment = 32;  // A sector.
  char* data_;
  int64_t bytes_, used_ = 0;
};

}  // namespace jaxext::cuda
