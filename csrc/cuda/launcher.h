// What a kernel may use, so that the same source runs on a GPU and under the host launcher.
//
// A kernel is a struct of arguments with `kThreads`, a `Shared` type and `Execute(block, shared)`,
// which is a sequence of `block.Phase([&](int thread) {...})`, each followed by a barrier. Threads
// keep state between phases in `Private<T>`, and reach global memory only through Load, Store and
// atomics. Code between phases runs on every thread, and may read but not write shared memory.
//
// `block.Warps([&](Warp warp) {...})` is a phase in which the 32 lanes of each warp cooperate. Its
// code must take the same course on all of them. What differs goes in `warp.Lanes([&](int lane)
// {...})` and is kept in `PerLane<T>`. So these always find the whole warp there:
//   Ballot(vote)             the mask of the lanes for which `vote(lane)` holds;
//   Match(keys)              for each lane, the mask of those with its key;
//   Shuffle(values, source)  for each lane, the value of lane `source(lane)`;
//   Sync()                   a barrier of the warp, for its accesses to shared memory.
// Between phases, `block.OwnWarp()` lets every warp work out the same thing.
#pragma once

#include "csrc/core/combine.h"
#include "csrc/cuda/family.h"
#include "jaxext/cuda.h"

namespace jaxext::cuda {

inline constexpr int kWarp = 32;

struct NoShared {};

// What both kinds of Stream share. After the first failure a stream enqueues nothing.
class StreamState {
 public:
  void Fail(Status failure) {
    if (status_.ok()) status_ = failure;
  }
  Status status() const { return status_; }

  // The kernels that are launched from now on do nothing if, by their turn, `*wanted` is 0.
  void OnlyIf(const uint32_t* wanted) { wanted_ = wanted; }

 protected:
  const uint32_t* wanted_ = nullptr;

 private:
  Status status_;
};

// `kCount` values that move as one access.
template <class T, int kCount>
struct alignas(Min<int>(sizeof(T) * kCount, 16)) Vector {
  T at[kCount];
};

// The widest access, up to 16 bytes, that divides these sizes and addresses.
template <class... Values>
int WidestAccess(Values... values) {
  const uint64_t bits = (16 | ... | (uint64_t)(values));
  return bits & -bits;
}

// Calls `visit` with a value of a type that moves `bytes`, a power of two up to 16, in one access.
template <class Visit>
void WithUnit(int bytes, Visit visit) {
  bytes == 16 ? visit(Vector<uint32_t, 4>{}) : WithUnsigned(bytes, visit);
}

}  // namespace jaxext::cuda

#ifdef JAXEXT_HOST_LAUNCHER
#include "csrc/host_launcher/host_launcher.h"
#else
#include "csrc/cuda/device_launcher.h"
#endif
