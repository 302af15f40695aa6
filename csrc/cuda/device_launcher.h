// The launcher on a real GPU. Include launcher.h, which describes it.
#pragma once

#include <cuda_runtime.h>

#include <type_traits>
#include <vector>

#define JAXEXT_NO_UNROLL _Pragma("unroll 1")

namespace jaxext::cuda {

#ifdef __CUDA_ARCH__
#define JAXEXT_ON_DEVICE(call) call
#else
#define JAXEXT_ON_DEVICE(call) 0u
#endif

template <class T>
struct Private {
  T value;
  JAXEXT_HD T& operator[](int) { return value; }
  JAXEXT_HD const T& operator[](int) const { return value; }
};

template <class T>
using PerLane = Private<T>;

struct Warp {
  static constexpr uint32_t kAll = ~0u;

  int index, lane;  // Only the index is for kernels.

  template <class Work>
  JAXEXT_HD void Lanes(Work work) const {
    work(lane);
  }

  template <class Vote>
  JAXEXT_HD uint32_t Ballot([[maybe_unused]] Vote vote) const {
    return JAXEXT_ON_DEVICE(__ballot_sync(kAll, vote(lane)));
  }

  JAXEXT_HD PerLane<uint32_t> Match([[maybe_unused]] const PerLane<uint32_t>& keys) const {
    return {JAXEXT_ON_DEVICE(__match_any_sync(kAll, keys.value))};
  }

  template <class T, class Source>
  JAXEXT_HD PerLane<T> Shuffle(const PerLane<T>& values, [[maybe_unused]] Source source) const {
    struct Words {
      uint32_t at[sizeof(T) / 4];
    };
    auto words = BitCast<Words>(values.value);
    JAXEXT_UNROLL
    for (uint32_t& word : words.at) word = JAXEXT_ON_DEVICE(__shfl_sync(kAll, word, source(lane)));
    return {BitCast<T>(words)};
  }

  JAXEXT_HD void Sync() const { (void)JAXEXT_ON_DEVICE(__syncwarp()); }
};

template <bool kBarriers>
struct Block {
  int64_t index;

  template <class Work>
  JAXEXT_HD void Phase(Work work) const {
#ifdef __CUDA_ARCH__
    work(static_cast<int>(threadIdx.x));
    if (kBarriers) __syncthreads();
#endif
  }

  JAXEXT_HD Warp OwnWarp() const {
    const unsigned thread = JAXEXT_ON_DEVICE(threadIdx.x);
    return {static_cast<int>(thread / kWarp), static_cast<int>(thread % kWarp)};
  }

  template <class Work>
  JAXEXT_HD void Warps(Work work) const {
    Phase([&](int) { work(OwnWarp()); });
  }
};

// Going through a built-in type of the same size makes each of these a single instruction.
template <class T>
using Word = std::conditional_t<sizeof(T) == 16 && alignof(T) == 16, uint4,
                                std::conditional_t<sizeof(T) == 8 && alignof(T) == 8, uint2, T>>;

template <class T>
JAXEXT_HD T Load(const T* from) {
#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(from));  // nvcc forgets that of a pointer that has been shuffled.
#endif
  return BitCast<T>(*reinterpret_cast<const Word<T>*>(from));
}

template <class T>
JAXEXT_HD void Store(T* to, const T& value) {
  *reinterpret_cast<Word<T>*>(to) = BitCast<Word<T>>(value);
}

// `from[index]` if it is wanted, and else `otherwise`. A plain `if` lets the compiler put a branch
// around the load and its use, and then no other load can be in flight meanwhile.
template <class T>
JAXEXT_HD T LoadIf(bool wanted, const T* from, int64_t index, T otherwise = {}) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) >= 4 && sizeof(T) == alignof(T)) {
    auto words = BitCast<Vector<uint32_t, sizeof(T) / 4>>(otherwise);
    uint32_t* w = words.at;
    const size_t address = __cvta_generic_to_global(from) + index * sizeof(T);
    const int guard = wanted;
    if constexpr (sizeof(T) == 4) {
      asm volatile("{.reg .pred p; setp.ne.s32 p, %2, 0; @p ld.global.u32 %0, [%1];}"
                   : "+r"(w[0])
                   : "l"(address), "r"(guard));
    } else if constexpr (sizeof(T) == 8) {
      asm volatile("{.reg .pred p; setp.ne.s32 p, %3, 0; @p ld.global.v2.u32 {%0, %1}, [%2];}"
                   : "+r"(w[0]), "+r"(w[1])
                   : "l"(address), "r"(guard));
    } else {
      asm volatile(
          "{.reg .pred p; setp.ne.s32 p, %5, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4];}"
          : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])
          : "l"(address), "r"(guard));
    }
    otherwise = BitCast<T>(words);
    wanted = false;
  }
#endif
  return wanted ? Load(from + index) : otherwise;
}

// CUDA's name for an unsigned integer of that size.
template <class Bits>
using Native = std::conditional_t<sizeof(Bits) == 4, unsigned, unsigned long long>;

// Integer atomics. Each gives what the word held.
#define JAXEXT_ATOMIC(name, call)                                                                  \
  template <class Bits>                                                                            \
  JAXEXT_HD Bits name([[maybe_unused]] Bits* given, [[maybe_unused]] std::decay_t<Bits> operand) { \
    [[maybe_unused]] auto* word = reinterpret_cast<Native<Bits>*>(given);                          \
    [[maybe_unused]] const Native<Bits> value = operand;                                           \
    return JAXEXT_ON_DEVICE(call);                                                                 \
  }
JAXEXT_ATOMIC(AtomicAdd, atomicAdd(word, value))
JAXEXT_ATOMIC(AtomicMax, atomicMax(word, value))
JAXEXT_ATOMIC(AtomicClaim, atomicCAS(word, Native<Bits>{0}, value))
JAXEXT_ATOMIC(SharedAdd, atomicAdd(word, value))
JAXEXT_ATOMIC(SharedMax, atomicMax(word, value))
JAXEXT_ATOMIC(SharedClaim, atomicCAS(word, Native<Bits>{0}, value))
JAXEXT_ATOMIC(SharedOr, atomicOr(word, value))
JAXEXT_ATOMIC(SharedExchange, atomicExch(word, value))

template <class Bits>
JAXEXT_HD Bits AtomicExtreme(Bits* word, Bits value, bool is_signed, bool is_least) {
  auto in = [&](auto own) -> Bits {
    [[maybe_unused]] auto* typed = reinterpret_cast<decltype(own)*>(word);
    return JAXEXT_ON_DEVICE(is_least ? atomicMin(typed, own) : atomicMax(typed, own));
  };
  return is_signed ? in(std::make_signed_t<Native<Bits>>(value)) : in(Native<Bits>{value});
}

JAXEXT_HD int CountBits(uint32_t bits) { return JAXEXT_ON_DEVICE(__popc(bits)); }
JAXEXT_HD int LowestBit(uint32_t bits) { return JAXEXT_ON_DEVICE(__ffs(bits) - 1); }

// The second bound allows 128 registers, or 168 in a small block. With none, ptxas spills a few to
// reach a round number.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, CeilDiv(384, Kernel::kThreads))
    KernelEntry(const __grid_constant__ Kernel kernel, int64_t blocks, const uint32_t* wanted) {
  if (wanted && !Load(wanted)) return;
  using Shared = typename Kernel::Shared;
  __shared__ Shared shared;
  for (int64_t index = blockIdx.x; index < blocks; index += gridDim.x) {
    kernel.Execute(Block<!std::is_empty_v<Shared>>{index}, shared);
  }
}

// Every kernel that some code launches, for LoadFamilies. It is filled as the library loads.
struct Listed {
  const void* entry;
  unsigned calls;
};
inline std::vector<Listed>& AllKernels() {
  static std::vector<Listed> kernels;
  return kernels;
}
template <class Kernel, unsigned kCalls>
inline const Listed kListed =
    AllKernels().emplace_back(Listed{reinterpret_cast<const void*>(&KernelEntry<Kernel>), kCalls});

constexpr unsigned kCallsOfThisFile = CallsThatUse(__BASE_FILE__);

// The error, with its cure where one is known.
Status Explain(cudaError_t error);

class Stream : public StreamState {
 public:
  explicit Stream(CUstream_st* stream) : stream_(stream) {}

  template <class Kernel, unsigned kCalls = kCallsOfThisFile>
  void Launch(Kernel kernel, int64_t blocks) {
    if (blocks == 0 || !status().ok()) return;
    // One that is seldom wanted has few blocks, so that it ends soon.
    const unsigned grid = Min<int64_t>(blocks, wanted_ ? 1024 : kMaxGrid);
    void* arguments[] = {&kernel, &blocks, &wanted_};
    Check(cudaLaunchKernel(kListed<Kernel, kCalls>.entry, dim3(grid), dim3(Kernel::kThreads),
                           arguments, 0, stream_));
  }

  // Copies `from`, or writes zeros if it is null.
  void Initialise(void* to, const void* from, int64_t bytes) {
    if (bytes == 0 || to == from || !status().ok()) return;
    Check(from ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_)
               : cudaMemsetAsync(to, 0, bytes, stream_));
  }

 private:
  // Blocks beyond the grid are taken in turn by those in it, so any count is legal.
  static constexpr int64_t kMaxGrid = 1 << 22;

  void Check(cudaError_t error) {
    if (error != cudaSuccess) Fail(Explain(error));
  }

  cudaStream_t stream_;
};

// The host launcher's hooks: there they poison memory and guard the workspace's pieces.
inline void MarkUninitialised(void*, int64_t) {}
inline void MarkAddressable(void*, int64_t, bool) {}

}  // namespace jaxext::cuda
