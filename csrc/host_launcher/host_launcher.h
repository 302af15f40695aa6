// Runs the CUDA kernels' source on the calling thread, for tests. Blocks, and the threads of each
// phase, run in shuffled order, and memory that a GPU would leave undefined is poisoned.
// Include csrc/cuda/launcher.h, which describes the interface.
#pragma once

#include <memory>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "csrc/core/subnormals.h"
#include "csrc/host_launcher/observer.h"

#define JAXEXT_NO_UNROLL

namespace jaxext::cuda {

inline constexpr int kMostThreads = 512;

// Fills memory with bytes that make NaNs and huge indices.
void MarkUninitialised(void* data, int64_t bytes);
// Tells the address sanitizer, if there is one, whether memory may be touched.
void MarkAddressable(void* data, int64_t bytes, bool addressable);

// 0 to count - 1, in a different order each time.
std::vector<int64_t> Shuffled(int64_t count);

// A callable that takes a number, with its type erased.
struct Visitor {
  void* work;
  void (*call)(void*, int);

  template <class Work>
  static Visitor Of(Work& work) {
    return {&work, [](void* erased, int number) { (*static_cast<Work*>(erased))(number); }};
  }
};

template <class T>
struct PerLane {
  T values[kWarp];

  PerLane() { MarkUninitialised(values, sizeof(values)); }
  T& operator[](int lane) { return values[lane]; }
  const T& operator[](int lane) const { return values[lane]; }
};

struct Warp {
  int index;
  StreamState* stream;

  template <class Work>
  void Lanes(Work work) const {
    ExecuteLanes(Visitor::Of(work));
  }

  template <class Vote>
  uint32_t Ballot(Vote vote) const {
    uint32_t mask = 0;
    Lanes([&](int lane) { mask |= uint32_t{vote(lane)} << lane; });
    return mask;
  }

  PerLane<uint32_t> Match(const PerLane<uint32_t>& keys) const;

  template <class T, class Source>
  PerLane<T> Shuffle(const PerLane<T>& values, Source source) const {
    PerLane<T> found;
    Lanes([&](int lane) { found[lane] = values[source(lane) & (kWarp - 1)]; });
    return found;
  }

  // Fails the stream if one thread comes here by itself. On a GPU its mask would name the others.
  void Sync() const;
  void ExecuteLanes(Visitor work) const;
};

struct Block {
  int64_t index;
  const std::vector<int64_t>* threads;  // Shuffled; each phase starts from a random place in it.
  StreamState* stream;

  template <class Work>
  void Phase(Work work) const {
    ExecutePhase(Visitor::Of(work));
  }

  Warp OwnWarp() const { return {0, stream}; }

  template <class Work>
  void Warps(Work work) const {
    if (observer) observer->OnPhase(index);
    for (int warp : Shuffled(threads->size() / kWarp)) work(Warp{warp, stream});
  }

  void ExecutePhase(Visitor work) const;
};

template <class T>
class Private {
 public:
  Private() { MarkUninitialised(values_.get(), kMostThreads * sizeof(T)); }
  T& operator[](int thread) const { return values_[thread]; }

 private:
  std::unique_ptr<T[]> values_{new T[kMostThreads]};
};

template <class T>
void Observe(const T* address, Access access) {
  if (observer) observer->OnAccess(address, sizeof(T), access);
}

template <class T>
T Load(const T* from) {
  Observe(from, Access::kRead);
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
T LoadIf(bool wanted, const T* from, int64_t index, T otherwise = {}) {
  return wanted ? Load(from + index) : otherwise;
}

template <class T>
void Store(T* to, const T& value) {
  Observe(to, Access::kWrite);
  std::memcpy(to, &value, sizeof(T));
}

inline int CountBits(uint32_t bits) { return __builtin_popcount(bits); }
inline int LowestBit(uint32_t bits) { return __builtin_ctz(bits); }

#define JAXEXT_ATOMIC(name, is_global, next)        \
  template <class Bits>                             \
  Bits name(Bits* cell, std::decay_t<Bits> value) { \
    if (is_global) Observe(cell, Access::kAtomic);  \
    return std::exchange(*cell, next);              \
  }
JAXEXT_ATOMIC(AtomicAdd, true, *cell + value)
JAXEXT_ATOMIC(AtomicMax, true, Max(*cell, value))
JAXEXT_ATOMIC(AtomicClaim, true, *cell ? *cell : value)
JAXEXT_ATOMIC(SharedAdd, false, *cell + value)
JAXEXT_ATOMIC(SharedMax, false, Max(*cell, value))
JAXEXT_ATOMIC(SharedClaim, false, *cell ? *cell : value)
JAXEXT_ATOMIC(SharedOr, false, *cell | value)
JAXEXT_ATOMIC(SharedExchange, false, value)

template <class Bits>
Bits AtomicExtreme(Bits* cell, Bits value, bool is_signed, bool is_least) {
  using Signed = std::make_signed_t<Bits>;
  Observe(cell, Access::kAtomic);
  const bool is_less = is_signed ? Signed(value) < Signed(*cell) : value < *cell;
  return std::exchange(*cell, is_less == is_least ? value : *cell);
}

class Stream : public StreamState {
 public:
  explicit Stream(CUstream_st*) {}

  template <class Kernel>
  void Launch(const Kernel& kernel, int64_t blocks) {
    using Shared = typename Kernel::Shared;
    static_assert(Kernel::kThreads <= kMostThreads && std::is_trivially_copyable_v<Kernel>);
    if (blocks == 0 || !status().ok()) return;
    if (observer) observer->OnLaunch(typeid(Kernel), blocks);
    if (wanted_ && !*wanted_) return;
    const auto shared = std::make_unique<Shared>();
    const std::vector<int64_t> threads = Shuffled(Kernel::kThreads);
    for (int64_t index : Shuffled(blocks)) {
      MarkUninitialised(shared.get(), sizeof(Shared));
      kernel.Execute(Block{index, &threads, this}, *shared);
    }
  }

  void Initialise(void* to, const void* from, int64_t bytes);

 private:
  KeepSubnormals mode_;
};

}  // namespace jaxext::cuda
