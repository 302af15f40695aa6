// Stands in for the CUDA runtime. Linked with the objects that nvcc made, it lets the real launcher
// run the real kernels from their PTX, with no GPU. All work is done by the time a call returns.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <set>

#include "csrc/ptx_runner/recording.h"
#include "jaxext/types.h"

namespace jaxext::ptx {

extern const char kEmbeddedPtx[];  // The build writes it.

namespace {

// As in the CUDA runtime's headers, which a plain C++ compiler is not given.
enum Error { kSuccess = 0, kInvalidConfiguration = 9, kNoDevice = 100, kLaunchFailure = 719 };
struct Dimensions {
  unsigned x, y, z;
};

struct Entry {
  std::string_view name;
  std::once_flag parsed;
  Kernel kernel;
  std::atomic<int64_t> launches{0};
  std::atomic<int> devices{0};  // A bit for each that it was loaded onto ahead of any launch.
};

// By the address of the function that stands for each kernel on the host.
std::map<const void*, Entry>& Entries() {
  static auto& entries = *new std::map<const void*, Entry>;
  return entries;
}

std::string_view TextOf(std::string_view name) {
  static const auto texts = SplitKernels(kEmbeddedPtx);
  const auto found = texts.find(name);
  if (found == texts.end()) throw Fault("there is no PTX");
  return found->second;
}

// The limits that every supported card has.
bool IsLegal(const Kernel& kernel, Dimensions grid, Dimensions block, size_t dynamic_shared_bytes) {
  return grid.x >= 1 && grid.x <= INT32_MAX && block.x >= 1 &&
         block.x <= static_cast<unsigned>(kernel.most_threads) &&
         grid.y * grid.z * block.y * block.z == 1 && kernel.parameter_bytes <= 4096 &&
         kernel.shared_bytes + dynamic_shared_bytes <= 48 << 10;
}

// A Status's message must live as long as the program.
const char* Kept(const std::string& message) {
  static std::mutex mutex;
  static auto& messages = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return messages.insert(message).first->c_str();
}

thread_local const char* last_fault = "";
thread_local int current_device = 0;
thread_local int late_loads = 0;

}  // namespace

extern "C" {

// The names of the kernels that have not been launched, a line each.
JAXEXT_EXPORT const char* JaxextPtxUnlaunched() {
  std::string names;
  for (const auto& [function, entry] : Entries()) {
    if (entry.launches == 0) names.append(entry.name).append("\n");
  }
  return Kept(names);
}

// How many kernels have not been loaded onto the current device.
JAXEXT_EXPORT int JaxextPtxUnloaded() {
  return std::count_if(Entries().begin(), Entries().end(), [](const auto& each) {
    return !(each.second.devices >> current_device & 1);
  });
}

// How many of this thread's launches found their kernel not yet loaded.
JAXEXT_EXPORT int JaxextPtxLateLoads() { return late_loads; }

void __cudaRegisterFunction(void**, const void* function, char*, const char* name, ...) {
  Entries()[function].name = name;
}

Error cudaLaunchKernel(const void* function, Dimensions grid, Dimensions block, void** arguments,
                       size_t dynamic_shared_bytes, void*) {
  Entry& entry = Entries().at(function);
  late_loads += !(entry.devices >> current_device & 1);
  try {
    std::call_once(entry.parsed, [&] { entry.kernel = Parse(TextOf(entry.name)); });
    if (!IsLegal(entry.kernel, grid, block, dynamic_shared_bytes)) return kInvalidConfiguration;
    // The launcher lets a block take several turns, but only in a grid too large to test.
    if (++entry.launches % 2 == 0 && !IsRecording()) grid.x = (grid.x + 1) / 2;
    LaunchAndRecord(entry.name, entry.kernel, grid.x, block.x, arguments);
    return kSuccess;
  } catch (const Fault& fault) {
    last_fault = Kept(fault.what() + (" in " + std::string(entry.name)));
    return kLaunchFailure;
  }
}

Error cudaGetDevice(int* device) { return *device = current_device, kSuccess; }
Error cudaSetDevice(int device) { return current_device = device, kSuccess; }

Error cudaFuncGetAttributes(void*, const void* function) {
  Entries().at(function).devices |= 1 << current_device;
  return kSuccess;
}

Error cudaMemcpyAsync(void* to, const void* from, size_t bytes, int, void*) {
  std::memcpy(to, from, bytes);
  RecordTransfer("copy", 2 * bytes);
  return kSuccess;
}

Error cudaMemsetAsync(void* to, int value, size_t bytes, void*) {
  std::memset(to, value, bytes);
  RecordTransfer("fill", bytes);
  return kSuccess;
}

const char* cudaGetErrorString(Error error) {
  return error == kLaunchFailure ? last_fault : "invalid configuration argument";
}

// The objects refer to these too: for their machine code, for <<<...>>>, and for `doctor`.
void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
Error __cudaGetKernel() { return kNoDevice; }
Error __cudaLaunchKernel() { return kNoDevice; }
Error __cudaPopCallConfiguration() { return kNoDevice; }
Error cudaDeviceGetAttribute() { return kNoDevice; }
Error cudaDriverGetVersion() { return kNoDevice; }
Error cudaGetDeviceCount() { return kNoDevice; }
const char* cudaGetErrorName() { return "cudaErrorNoDevice"; }

}  // extern "C"

}  // namespace jaxext::ptx
