// The operand and result of a scatter, as rows of packets.
#pragma once

#include "csrc/core/validate.h"
#include "csrc/cuda/packet.h"

namespace jaxext::cuda {

template <class Combiner, int kCount>
struct Packets : PacketCombiner<Combiner, kCount> {
  using typename PacketCombiner<Combiner, kCount>::Packet;
  using typename PacketCombiner<Combiner, kCount>::Acc;

  int64_t outer, n, m, columns;
  const Packet* operand;
  Packet* result;

  Packets(Combiner combiner, const ScatterArgs& args)
      : PacketCombiner<Combiner, kCount>{combiner},
        outer(args.shape.outer),
        n(args.shape.n),
        m(args.shape.m),
        columns(args.shape.inner * ElementBytes(args.dtype) / sizeof(Packet)),
        operand(static_cast<const Packet*>(args.operand)),
        result(static_cast<Packet*>(args.result)) {}

  // A row is a pair of batch and outer.
  JAXEXT_HD Acc Operand(int64_t row, int64_t bin, int64_t column) const {
    return this->Widen(LoadIf(operand, operand, (row * n + bin) * columns + column));
  }

  JAXEXT_HD void StoreResult(int64_t row, int64_t bin, int64_t column, const Acc& sum) const {
    Store(result + (row * n + bin) * columns + column, this->Narrow(sum));
  }
};

inline int WidestPacket(const ScatterArgs& args) {
  return WidestAccess(args.operand, args.updates, args.result,
                      args.shape.inner * ElementBytes(args.dtype));
}

// Calls `visit` with the widest Packets of at most `widest` bytes.
template <class Combiner, class Visit>
void WithPackets(Combiner combiner, const ScatterArgs& args, int widest, Visit visit) {
  constexpr int kBytes = sizeof(typename Combiner::Value);
  if constexpr (kIsRealSum<Combiner>) {
    if (widest == 16) return visit(Packets<Combiner, 16 / kBytes>(combiner, args));
  }
  if constexpr (std::is_same_v<Combiner, Sum<float>>) {
    if (widest == 8) return visit(Packets<Combiner, 2>(combiner, args));
  }
  visit(Packets<Combiner, 1>(combiner, args));
}

template <class Visit>
void WithPacketsOf(const ScatterArgs& args, Visit visit) {
  auto with = [&](auto combiner) { WithPackets(combiner, args, WidestPacket(args), visit); };
  WithKernelCombiner(args.op, args.dtype, with);
}

inline void InitialiseResult(const ScatterArgs& args, Stream& stream) {
  stream.Initialise(args.result, args.operand, ExtentsOf(args).result.bytes);
}

}  // namespace jaxext::cuda
