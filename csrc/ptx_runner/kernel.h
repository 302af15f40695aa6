// A kernel's PTX, parsed. PTX is the assembly language that nvcc writes and a GPU's driver
// compiles.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace jaxext::ptx {

// PTX that cannot be parsed, or a kernel that does what would fault or be undefined on a GPU.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Constants and addresses get registers too, so every operand is a register's number.
enum Register : int {
  kNoRegister = -1,
  kThreadIndex,
  kBlockIndex,
  kGridSize,
  kFirstOrdinaryRegister
};

inline constexpr int kLanes = 32;  // The threads of a warp.

// Shared memory starts here, so that a null address is out of bounds.
inline constexpr uint64_t kSharedBase = 1024;

enum class Space { kParameter, kGlobal, kShared };
enum class Access { kRead, kWrite, kAtomic };

struct Warp;

struct Instruction {
  enum Kind { kCompute, kBranch, kBarrier, kReturn };
  // Of those that compute. From kShuffle on, the last operand is a mask of lanes that must meet.
  enum Role { kPlain, kMove, kShuffle, kVote, kMatch, kWarpBarrier };
  using Compute = void (*)(const Instruction&, Warp&, uint32_t lanes);

  Kind kind = kCompute;
  Role role = kPlain;
  Compute compute = nullptr;
  int guard = kNoRegister;  // The predicate under which it runs.
  bool guard_negated = false;
  std::vector<int> operands;  // As written, with vectors flattened.
  int results = 0;            // How many of the first operands it writes.
  int target = 0;             // Of a branch.
  bool skips = false;         // A branch forwards, as opposed to a loop's.
  std::string_view text;

  // If it touches memory.
  int address = kNoRegister;
  int64_t offset = 0;  // Added to the address.
  Space space = Space::kParameter;
  Access access = Access::kRead;
  int bytes = 0;
};

struct Kernel {
  struct Parameter {
    int offset, bytes;
  };

  std::vector<Parameter> parameters;
  int parameter_bytes = 0, shared_bytes = 0, most_threads = 1024;
  int registers = kFirstOrdinaryRegister;
  std::map<uint64_t, int> constants;  // The register that holds each value.
  std::vector<Instruction> instructions;
};

// The text of each kernel in a file of PTX, by name.
std::map<std::string_view, std::string_view> SplitKernels(std::string_view ptx);

enum class Author { kJaxext, kXla };

// Throws a Fault at anything that it does not know. `text` must outlive the result.
Kernel Parse(std::string_view text, Author author = Author::kJaxext);

}  // namespace jaxext::ptx
