// What XLA's kernels use beyond jaxext's, so that the cost model can run them too.
#include <cmath>
#include <functional>

#include "csrc/ptx_runner/table.h"

namespace jaxext::ptx {
namespace {

template <class Real, class Bits>
struct Arithmetic {
  static Real Of(Bits bits) { return BitCast<Real>(bits); }
  static Bits Fused(Bits a, Bits b, Bits c) { return BitCast<Bits>(std::fma(Of(a), Of(b), Of(c))); }
  static Bits Floor(Bits a) { return BitCast<Bits>(std::floor(Of(a))); }
  static Bits AddTo(Bits old, Bits value, Bits) { return BitCast<Bits>(Of(old) + Of(value)); }

  static void DefineAll(Table& table, const std::string& type) {
    Define<&Fused>(table, "fma.rn" + type);
    Define<&Floor>(table, "cvt.rmi" + type + type);
    table["atom.global.add" + type + " r[r]r"] = &Update<Space::kGlobal, Bits, &AddTo>;
  }
};

template <int kCount>
void AddAtomically(const Instruction& instruction, Warp& warp, uint32_t lanes) {
  for (int i = 0; i < kCount; ++i) {
    Instruction one = instruction;
    const auto& all = instruction.operands;
    one.operands = {all[i], all[kCount], all[kCount + 1 + i]};
    one.offset += i * sizeof(float);
    Update<Space::kGlobal, uint32_t, &Arithmetic<float, uint32_t>::AddTo>(one, warp, lanes);
  }
}

}  // namespace

void DefineForXla(Table& table) {
  Arithmetic<float, uint32_t>::DefineAll(table, ".f32");
  Arithmetic<double, uint64_t>::DefineAll(table, ".f64");
  table["atom.global.v2.f32.add {rr}[r]{rr}"] = &AddAtomically<2>;
  table["atom.global.v4.f32.add {rrrr}[r]{rrrr}"] = &AddAtomically<4>;
  // The launch before this one has always ended.
  table["griddepcontrol.wait "] = [](const Instruction&, Warp&, uint32_t) {};
}

}  // namespace jaxext::ptx
