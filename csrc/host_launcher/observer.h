// Lets a test watch what the kernels do under the host launcher.
#pragma once

#include <cstdint>
#include <typeinfo>

namespace jaxext::cuda {

enum class Access { kRead, kWrite, kAtomic };

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void OnLaunch(const std::type_info& kernel, int64_t blocks) = 0;
  virtual void OnInitialise(int64_t bytes_moved) = 0;
  virtual void OnPhase(int64_t block) = 0;
  virtual void OnThread(int thread) = 0;
  virtual void OnAccess(const void* address, int bytes, Access access) = 0;  // To global memory.
};

inline thread_local Observer* observer = nullptr;

}  // namespace jaxext::cuda
