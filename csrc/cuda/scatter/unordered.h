// Sums of integers, and extremes of integers and reals, by atomics. No order changes their bits.
#pragma once

#include "csrc/cuda/index_view.h"
#include "csrc/cuda/scatter/gathered_atomics.h"
#include "csrc/cuda/scatter/packets.h"

namespace jaxext::cuda {

template <class Bits>
struct UpdateInPlace {
  using Keys = Extreme<Bits>;

  Keys keys;  // For a sum it leaves each value as it is.
  bool adds;
  IndexView indices;
  int64_t outer, inner;
  const Bits* updates;
  Bits* result;

  template <class WordOf>
  JAXEXT_HD void Gather(int64_t item, WordOf word_of) const {
    const Bits value = keys.Widen(Load(updates + item));
    int64_t row = item;
    const int64_t column = Peel(row, inner), position = Peel(row, indices.m);
    int64_t batch = row;
    Peel(batch, outer);
    const int64_t bin = indices.Key(batch, position);
    if (bin == indices.n) return;
    Bits* word = word_of((row * indices.n + bin) * inner + column + 1);
    adds ? SharedAdd(word, value) : SharedMax(word, value);
  }

  JAXEXT_HD void Apply(uint64_t key, Bits value) const {
    Bits* word = result + (key - 1);
    if (adds) return void(AtomicAdd(word, value));
    // A NaN in the operand may have the sign that loses. Whoever displaces it puts a NaN back.
    const Bits before = Offer(word, keys.Narrow(value));
    if ((before & Keys::kMagnitude) > keys.infinity) Offer(word, keys.Narrow(Keys::kAll));
  }

  // As integers, reals lie in their own order if positive, and unsigned in the opposite one if not.
  JAXEXT_HD Bits Offer(Bits* word, Bits value) const {
    const bool is_least = keys.flip & 1, is_signed = (keys.flip >= Keys::kSign) != is_least;
    const bool is_mirrored = keys.negative_flip && value >= Keys::kSign;
    return AtomicExtreme(word, value, is_signed && !is_mirrored, is_least != is_mirrored);
  }
};

template <class Bits>
void LaunchUpdates(Extreme<Bits> keys, const ScatterArgs& args, Stream& stream) {
  const Shape& shape = args.shape;
  const auto* updates = static_cast<const Bits*>(args.updates);
  const UpdateInPlace<Bits> update{keys,
                                   args.op == Op::kAdd,
                                   {args.indices, shape.n, shape.m},
                                   shape.outer,
                                   shape.inner,
                                   updates,
                                   static_cast<Bits*>(args.result)};
  const int64_t lines = Rows(shape) * shape.inner;
  LaunchAtomics<Bits>(stream, lines * shape.m, lines * shape.n, update);
}

inline void ScatterByAtomics(const ScatterArgs& args, Stream& stream) {
  InitialiseResult(args, stream);
  const DType unsigned_dtype = ElementBytes(args.dtype) == 4 ? DType::kUint32 : DType::kUint64;
  const Winner winner = args.op == Op::kMin ? Winner::kLeast : Winner::kGreatest;
  WithExtreme(winner, args.op == Op::kAdd ? unsigned_dtype : args.dtype, [&](auto keys) {
    using Bits = typename decltype(keys)::Value;
    if constexpr (std::is_integral_v<Bits> && sizeof(Bits) >= 4) LaunchUpdates(keys, args, stream);
  });
}

}  // namespace jaxext::cuda
