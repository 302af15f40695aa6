// Scatter without ordering, where no bin takes more than two updates: set, which takes the last,
// and unique indices, of which i and i - n can still meet. The updates claim their bins in a hash
// table, which records each bin's last position, or the sum of its two. The last then writes it.
#include "csrc/cuda/each.h"
#include "csrc/cuda/index_view.h"
#include "csrc/cuda/internal.h"
#include "csrc/cuda/scatter/gathered_atomics.h"
#include "csrc/cuda/scatter/paths.h"
#include "csrc/cuda/scatter/term_source.h"

namespace jaxext::cuda {
namespace {

// What a bin's mark is: the largest of its positions' marks, or for a pair their sum.
enum class Mark { kLast, kFirst, kPair };

// Zero means unclaimed in both arrays.
struct Claims {
  IndexView indices;
  int64_t capacity;
  Mark mark;
  uint32_t* marks = nullptr;    // (batch, capacity), or null if no two indices can meet.
  uint32_t* holders = nullptr;  // Each entry's bin, plus one. Null if each bin has its own entry.

  // `holder_of(word)` gives what that entry holds.
  template <class HolderOf>
  JAXEXT_HD uint32_t* MarkOf(int64_t batch, uint32_t bin, HolderOf holder_of) const {
    int64_t entry = holders ? uint64_t{bin * 2654435761u} * capacity >> 32 : bin;
    for (; holders; entry = entry + 1 < capacity ? entry + 1 : 0) {
      const uint32_t holder = holder_of(holders + batch * capacity + entry);
      if (holder == 0 || holder == bin + 1) break;
    }
    return marks + batch * capacity + entry;
  }

  JAXEXT_HD uint32_t Find(int64_t batch, uint32_t bin) const {
    return Load(MarkOf(batch, bin, [](uint32_t* word) { return Load(word); }));
  }

  template <class WordOf>
  JAXEXT_HD void Gather(int64_t batch, WordOf word_of) const {
    const uint32_t position = Peel(batch, indices.m), bin = indices.Key(batch, position);
    if (bin == indices.n) return;
    uint32_t* word = word_of(batch * indices.n + bin + 1);
    const uint32_t own = mark == Mark::kFirst ? ~position : position + 1;
    mark == Mark::kPair ? SharedAdd(word, own) : SharedMax(word, own);
  }

  JAXEXT_HD void Apply(uint64_t key, uint32_t value) const {
    int64_t batch = key - 1;
    const uint32_t bin = Peel(batch, indices.n);
    uint32_t* word = MarkOf(batch, bin, [&](uint32_t* each) { return AtomicClaim(each, bin + 1); });
    mark == Mark::kPair ? AtomicAdd(word, value) : AtomicMax(word, value);
  }
};

void ClaimBins(Claims& claims, int64_t batches, Workspace& workspace, Stream& stream) {
  const int64_t entries = batches * claims.capacity,
                arrays = 1 + (claims.capacity < claims.indices.n);
  claims.marks = workspace.Take<uint32_t>(arrays * entries);
  if (claims.marks && arrays == 2) claims.holders = claims.marks + entries;
  stream.Initialise(claims.marks, nullptr, arrays * entries * sizeof(uint32_t));
  LaunchAtomics<uint32_t>(stream, batches * claims.indices.m, batches * claims.indices.n, claims);
}

struct WriteFirstPosition {
  Claims claims;
  uint32_t* firsts;

  JAXEXT_HD void operator()(int64_t item) const {
    int64_t batch = item;
    const int64_t position = Peel(batch, claims.indices.m);
    Store<uint32_t>(firsts + item, ~claims.Find(batch, claims.indices.Key(batch, position)));
  }
};

template <class Packets, bool kSet>
struct WriteClaimed {
  Claims claims;
  Packets packets;
  StoredTerms<Packets> source;

  JAXEXT_HD void operator()(int64_t row) const {
    const int64_t column = Peel(row, packets.columns), position = Peel(row, packets.m);
    int64_t batch = row;
    Peel(batch, packets.outer);
    const int64_t bin = claims.indices.Key(batch, position);
    if (bin == packets.n) return;
    // The mark of the other position in this bin, or 0. A false hint can make it anything.
    const uint32_t other = claims.marks ? claims.Find(batch, bin) - (position + 1) : 0;
    if (other > (kSet ? 0 : position)) return;
    auto sum = kSet ? packets.Identity() : packets.Operand(row, bin, column);
    if (!kSet && other) packets.Add(sum, source.Term(packets, row, other - 1, column, true));
    packets.Add(sum, source.Term(packets, row, position, column, true));
    packets.StoreResult(row, bin, column, sum);
  }
};

template <bool kSet, class Packets>
void Write(const Packets& packets, const ScatterArgs& args, const Claims& claims, Stream& stream) {
  LaunchEach(stream, Rows(args.shape) * packets.m * packets.columns,
             WriteClaimed<Packets, kSet>{claims, packets, StoredTerms<Packets>(args)});
}

}  // namespace

void ScatterByClaims(const ScatterArgs& args, const ScatterChoice& choice, Workspace& workspace,
                     Stream& stream) {
  const Shape& shape = args.shape;
  Claims claims{{args.indices, shape.n, shape.m},
                Min(shape.n, 2 * shape.m),
                KeepsLast(args.op) ? Mark::kLast : Mark::kPair};
  InitialiseResult(args, stream);
  if (choice.path == ScatterPath::kClaims) ClaimBins(claims, shape.batch, workspace, stream);
  if (KeepsLast(args.op)) {
    WithUnit(WidestPacket(args), [&](auto unit) {
      Write<true>(Packets<Last<decltype(unit)>, 1>({}, args), args, claims, stream);
    });
  } else {
    WithPacketsOf(args, [&](auto packets) { Write<false>(packets, args, claims, stream); });
  }
}

Status LaunchFirstPositions(const uint32_t* bins, int64_t batch, int64_t m, uint32_t* firsts,
                            void* workspace_data, int64_t workspace_bytes,
                            CUstream_st* native_stream) {
  Stream stream(native_stream);
  Workspace workspace(workspace_data, workspace_bytes, stream);
  // Clipping drops nothing, so every position makes a claim.
  const Indices indices{bins, DType::kUint32, false, OutOfRange::kClip};
  Claims claims{{indices, kMaxBins, m}, 2 * m, Mark::kFirst};
  ClaimBins(claims, batch, workspace, stream);
  LaunchEach(stream, batch * m, WriteFirstPosition{claims, firsts});
  return stream.status();
}

}  // namespace jaxext::cuda
