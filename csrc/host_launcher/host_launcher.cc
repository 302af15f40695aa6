#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "csrc/cuda/launcher.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace jaxext::cuda {
namespace {

thread_local std::minstd_rand generator;
thread_local bool is_one_thread = false;

// `count` is a power of two, so an odd step visits all.
template <class Visit>
void InAnyOrder(size_t count, Visit visit) {
  const size_t first = generator(), step = generator() | 1;
  for (size_t i = 0; i < count; ++i) visit((first + i * step) & (count - 1));
}

void RunAlone(int thread, Visitor work, int argument) {
  if (observer) observer->OnThread(thread);
  const bool was_one = std::exchange(is_one_thread, true);
  work.call(work.work, argument);
  is_one_thread = was_one;
}

}  // namespace

void MarkUninitialised(void* data, int64_t bytes) {
  if (bytes) std::memset(data, 0xfe + generator() % 2, bytes);
}

void MarkAddressable([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes,
                     [[maybe_unused]] bool addressable) {
#ifdef __SANITIZE_ADDRESS__
  (addressable ? __asan_unpoison_memory_region : __asan_poison_memory_region)(data, bytes);
#endif
}

std::vector<int64_t> Shuffled(int64_t count) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator);
  return order;
}

PerLane<uint32_t> Warp::Match(const PerLane<uint32_t>& keys) const {
  PerLane<uint32_t> peers;
  Lanes([&](int lane) {
    peers[lane] = 0;
    for (int i = 0; i < kWarp; ++i) peers[lane] |= uint32_t{keys[i] == keys[lane]} << i;
  });
  return peers;
}

void Warp::Sync() const {
  if (is_one_thread) stream->Fail({Status::kInternal, "a warp operation that some lanes miss"});
}

void Warp::ExecuteLanes(Visitor work) const {
  Sync();
  InAnyOrder(kWarp, [&](int lane) { RunAlone(index * kWarp + lane, work, lane); });
}

void Block::ExecutePhase(Visitor work) const {
  if (observer) observer->OnPhase(index);
  InAnyOrder(threads->size(), [&](int i) { RunAlone((*threads)[i], work, (*threads)[i]); });
}

void Stream::Initialise(void* to, const void* from, int64_t bytes) {
  if (bytes == 0 || to == from || !status().ok()) return;
  if (observer) observer->OnInitialise(from ? 2 * bytes : bytes);
  from ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
}

}  // namespace jaxext::cuda
