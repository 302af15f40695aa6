#pragma once

#include "csrc/core/workspace_bytes.h"
#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

inline Status ValidateScratch(const Plan& plan, const Extent& workspace, int64_t needed) {
  if (!plan.bins != !plan.positions) return Invalid("a plan needs both bins and positions");
  if (!workspace.data || WidestAccess(workspace.data) < 16) {
    return Invalid("the workspace is null or not aligned to 16 bytes");
  }
  if (workspace.bytes < needed) return Invalid("the workspace is smaller than WorkspaceBytes");
  return {};
}

// Hands out aligned pieces of the caller's scratch memory, with a gap after each in which the
// address sanitizer catches an overrun.
class Workspace {
 public:
  Workspace(void* data, int64_t bytes, Stream& stream)
      : data_(static_cast<char*>(data)), bytes_(bytes), stream_(stream) {
    MarkUninitialised(data_, bytes_);
    MarkAddressable(data_, bytes_, false);
  }
  ~Workspace() { MarkAddressable(data_, bytes_, true); }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  // If too little is left it returns null and fails the stream, which then launches nothing more.
  template <class T>
  T* Take(int64_t count) {
    const int64_t bytes = count * sizeof(T), with_gap = (bytes / kAlignment + 1) * kAlignment;
    if (with_gap > bytes_ - used_) {
      stream_.Fail({Status::kOutOfMemory, "the kernels need more workspace than WorkspaceBytes"});
      return nullptr;
    }
    char* piece = data_ + used_;
    used_ += with_gap;
    MarkAddressable(piece, bytes, true);
    return reinterpret_cast<T*>(piece);
  }

 private:
  static constexpr int64_t kAlignment = 32;  // A sector.
  char* data_;
  int64_t bytes_, used_ = 0;
  Stream& stream_;
};

}  // namespace jaxext::cuda
