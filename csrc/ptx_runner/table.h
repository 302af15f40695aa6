// The table of instructions, and what the files that fill it share.
#pragma once

#include <unordered_map>

#include "csrc/ptx_runner/warp.h"

namespace jaxext::ptx {

// The key is an opcode and then its operands, each as `r` and without commas:
// "ld.global.v2.u32 {rr}[r]".
using Table = std::unordered_map<std::string, Instruction::Compute>;

// What jaxext's kernels may use. XLA's may also use what would change a result's bits.
const Table& TableOf(Author author);

void DefineWarpOperations(Table& table);
void DefineForXla(Table& table);

// Sets operand 0 to `kFunction` of the others.
template <auto kFunction>
struct Lanewise;

template <class Result, class... Inputs, Result (*kFunction)(Inputs...)>
struct Lanewise<kFunction> {
  template <size_t... kInput>
  static void Apply(const Instruction& instruction, Warp& warp, uint32_t lanes,
                    std::index_sequence<kInput...>) {
    uint64_t* result = warp.Operand(instruction, 0);
    const uint64_t* inputs[] = {warp.Operand(instruction, 1 + kInput)...};
    ForLanes(lanes, [&](int lane) {
      result[lane] = kFunction(static_cast<Inputs>(inputs[kInput][lane])...);
    });
  }
  static void Compute(const Instruction& instruction, Warp& warp, uint32_t lanes) {
    Apply(instruction, warp, lanes, std::index_sequence_for<Inputs...>{});
  }
  static std::string Pattern() { return std::string(1 + sizeof...(Inputs), 'r'); }
};

// These run once. Marking them cold keeps the compiler from spending a minute on them.
template <auto kFunction>
[[gnu::cold]] void Define(Table& table, const std::string& opcode,
                          const std::string& pattern = "") {
  using Form = Lanewise<kFunction>;
  table[opcode + " " + (pattern.empty() ? Form::Pattern() : pattern)] = &Form::Compute;
}

// In single and half precision a GPU gives one canonical NaN, whatever the inputs were.
inline uint32_t Canonical(float a) { return a != a ? 0x7fffffff : BitCast<uint32_t>(a); }
template <class Operator>
uint32_t InSingle(uint32_t a, uint32_t b) {
  return Canonical(Operator{}(BitCast<float>(a), BitCast<float>(b)));
}
template <class Operator>
uint64_t InDouble(uint64_t a, uint64_t b) {
  return BitCast<uint64_t>(Operator{}(BitCast<double>(a), BitCast<double>(b)));
}

// An atomic, which sets a cell to `kNext` of its value and of the last two operands. The last lane
// goes first, because code that is wrong is likeliest to expect the opposite.
template <Space kSpace, class T, T (*kNext)(T, T, T)>
void Update(const Instruction& instruction, Warp& warp, uint32_t lanes) {
  for (int lane = kLanes; lane-- > 0;) {
    if (!(lanes >> lane & 1)) continue;
    auto operand = [&](int i) -> uint64_t& { return warp.Operand(instruction, i)[lane]; };
    T* cell = reinterpret_cast<T*>(warp.memory->At<kSpace, Access::kAtomic, sizeof(T)>(
        operand(1) + instruction.offset, warp.first_thread + lane));
    const T old = *cell;
    *cell = kNext(old, operand(2), operand(instruction.operands.size() - 1));
    operand(0) = old;
  }
}

template <class T>
T SwapIfEqual(T old, T expected, T value) {
  return old == expected ? value : old;
}

}  // namespace jaxext::ptx
