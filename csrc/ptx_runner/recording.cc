#include "csrc/ptx_runner/recording.h"

#include <optional>
#include <sstream>

#include "csrc/ffi/arrays_of_call.h"
#include "jaxext/types.h"

namespace jaxext::ptx {
namespace {

struct Recording {
  int64_t cache_bytes;
  std::ostringstream lines = {};
};

// The model runs one call at a time, though not always on the same thread.
std::optional<Recording> recording;

void Record(std::string_view name, int64_t blocks, int threads, int shared_bytes, const Counts& c) {
  std::ostream& line = recording->lines << name;
  for (int64_t value : {blocks, int64_t{threads}, int64_t{shared_bytes}, c.instructions, c.lines,
                        c.sectors, c.atomic_sectors, c.most_atomics, c.distinct_bytes,
                        c.reread_bytes, c.shared_passes, c.bank_conflicts, c.barriers, c.chains,
                        c.longest_chain, c.most_instructions, c.most_accesses, c.hit_sectors}) {
    line << ' ' << value;
  }
  line << '\n';
}

}  // namespace

bool IsRecording() { return recording.has_value(); }

void LaunchAndRecord(std::string_view name, const Kernel& kernel, uint32_t blocks, int threads,
                     void** arguments) {
  if (!recording) return Launch(kernel, blocks, threads, arguments);
  Counter counter(recording->cache_bytes, arrays_of_call);
  Launch(kernel, blocks, threads, arguments, &counter);
  Record(name, blocks, threads, kernel.shared_bytes, counter.counts());
}

void RecordTransfer(std::string_view name, int64_t bytes) {
  Counts counts;
  counts.distinct_bytes = bytes;
  if (recording) Record(name, 0, 0, 0, counts);
}

extern "C" {

JAXEXT_EXPORT void JaxextPtxBeginRecording(int64_t cache_bytes) { recording = {cache_bytes}; }

// A line for each launch, with the fields of `Launch` in tools/gpu_model/cost.py.
JAXEXT_EXPORT const char* JaxextPtxEndRecording() {
  static std::string lines;
  lines = recording->lines.str();
  recording.reset();
  return lines.c_str();
}

// Runs a kernel of XLA's, whose parameters are all arrays. Returns what went wrong, or null.
JAXEXT_EXPORT const char* JaxextPtxRunXla(const char* ptx, const char* name, uint32_t blocks,
                                          int threads, void** arrays, size_t count) {
  static std::string fault;
  try {
    const Kernel kernel = Parse(SplitKernels(ptx).at(name), Author::kXla);
    if (kernel.parameters.size() != count) throw Fault("it has another number of parameters");
    std::vector<void*> arguments;
    for (size_t i = 0; i < count; ++i) arguments.push_back(arrays + i);
    arrays_of_call.clear();
    LaunchAndRecord(name, kernel, blocks, threads, arguments.data());
    return nullptr;
  } catch (const std::exception& error) {
    return (fault = error.what()).c_str();
  }
}

}  // extern "C"

}  // namespace jaxext::ptx
