#pragma once

#include <algorithm>
#include <cstring>
#include <set>
#include <unordered_map>

#include "csrc/host_launcher/observer.h"

namespace jaxext::test {

// Counts the accesses to global memory whose outcome would depend on the order of the threads:
// two threads touch a byte with no barrier or launch between them, and one of them writes.
class RaceDetector : public cuda::Observer {
 public:
  RaceDetector() { cuda::observer = this; }
  ~RaceDetector() override { cuda::observer = nullptr; }

  int64_t races = 0, launches = 0, threads_run = 0, bytes_initialised = 0;

  // Whether a kernel with that in its name had any thread run.
  bool Ran(const char* part) const {
    return std::any_of(ran_.begin(), ran_.end(),
                       [&](auto name) { return std::strstr(name, part); });
  }

  void OnLaunch(const std::type_info& kernel, int64_t) override {
    launched_ = kernel.name();
    ++launches;
    bytes_.clear();
  }
  void OnInitialise(int64_t bytes) override { bytes_initialised += bytes; }
  void OnPhase(int64_t block) override {
    now_ = {block, now_.phase + 1, 0}, ran_.insert(launched_);
  }
  void OnThread(int thread) override {
    now_.thread = thread;
    ++threads_run;
  }

  void OnAccess(const void* address, int bytes, cuda::Access access) override {
    // Accesses are aligned, so two that overlap share a first byte or a multiple of four.
    for (int i = 0; i < bytes; i += 4) {
      History& history = bytes_[reinterpret_cast<uintptr_t>(address) + i];
      for (int kind = 0; kind < 3; ++kind) {
        const bool commutes = kind == static_cast<int>(access) && access != cuda::Access::kWrite;
        races += !commutes && IsConcurrent(history.by[kind]);
      }
      Moment& last = history.by[static_cast<int>(access)];
      if (!IsConcurrent(last)) {
        last = now_;
      } else {
        last.thread = kSeveral;
        if (last.block != now_.block) last.block = kSeveral;
      }
    }
  }

 private:
  static constexpr int kSeveral = -1;
  struct Moment {
    int64_t block, phase;  // Phase 0 is never.
    int thread;
  };
  struct History {
    Moment by[3];
  };

  bool IsConcurrent(const Moment& then) const {
    if (then.phase == 0) return false;
    return then.block != now_.block || (then.phase == now_.phase && then.thread != now_.thread);
  }

  const char* launched_ = "";
  std::set<const char*> ran_;
  Moment now_{};
  std::unordered_map<uintptr_t, History> bytes_;
};

}  // namespace jaxext::test
