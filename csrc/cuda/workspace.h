#pragma once

#include "csrc/core/workspace_bytes.h"
#include "csrc/cuda/launcher.h"

namespace jaxext::cuda {

// `slots` is the size of a plan's arrays.
template <class Args>
Status ValidateScratch(const Args& args, const Extent& workspace, int64_t needed,
                       const Plan& plan = {}, int64_t slots = 0) {
  if (!plan.bins != !plan.positions) return Invalid("a plan needs both bins and positions");
  if (!workspace.data || WidestAccess(workspace.data) < 16)
    return Invalid("the workspace is null or not aligned to 16 bytes");
  if (workspace.bytes < needed) return Invalid("the workspace is smaller than WorkspaceBytes");
  const Extent used{workspace.data, needed};
  bool overlaps = OverlapsArrays(used, args);
  for (const Extent array : {Extent{plan.bins, 4 * slots}, Extent{plan.positions, 4 * slots}}) {
    if (array.Overlaps(ResultExtent(args))) return Invalid("the result overlaps the plan");
    overlaps |= used.Overlaps(array);
  }
  return overlaps ? Invalid("the workspace overlaps another array") : Status{};
}

// Hands out aligned pieces of the caller's scratch memory, with a gap after each in which the
// address sanitizer catches an overrun. A copy hands out the same pieces again.
class Workspace {
 public:
  Workspace(void* data, int64_t bytes, Stream& stream)
      : data_(static_cast<char*>(data)), bytes_(bytes), stream_(stream) {
    MarkUninitialised(data_, bytes_);
    MarkAddressable(data_, bytes_, false);
  }
  ~Workspace() { MarkAddressable(data_, bytes_, true); }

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
