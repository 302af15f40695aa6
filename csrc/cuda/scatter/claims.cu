// Scatter without ordering, where no bin takes more than two updates: set, which takes the last,
// and unique indices, of which i and i - n can still meet. The updates claim their bins in a hash
// table, which records each bin's first and last position. The last then writes the bin.
#include "csrc/cuda/each.h"
#include "csrc/cuda/first_positions.h"
#include "csrc/cuda/index_view.h"
#include "csrc/cuda/scatter/paths.h"
#include "csrc/cuda/scatter/term_source.h"

namespace jaxext::cuda {
namespace {

// Zero means unclaimed in every field, and a larger number wins.
struct Claim {
  uint32_t bin_plus_one, last_plus_one, first_inverted;
};

struct Claims {
  IndexView indices;
  Claim* table;       // (batch, capacity), or null if no two indices can meet.
  uint32_t* entries;  // (batch, m): where in the table each index's bin is.
  int64_t capacity;
};

struct MakeClaim {
  Claims claims;

  JAXEXT_HD void operator()(int64_t item) const {
    int64_t batch = item;
    const int64_t position = Peel(batch, claims.indices.m);
    const int64_t bin = claims.indices.Key(batch, position);
    if (bin == claims.indices.n) return;
    Claim* table = claims.table + batch * claims.capacity;
    int64_t entry = bin;
    if (claims.capacity < claims.indices.n) {
      entry = uint64_t{static_cast<uint32_t>(bin) * 2654435761u} * claims.capacity >> 32;
      for (;; entry = entry + 1 < claims.capacity ? entry + 1 : 0) {
        const uint32_t holder = AtomicClaim(&table[entry].bin_plus_one, bin + 1);
        if (holder == 0 || holder == bin + 1) break;
      }
    }
    AtomicMax(&table[entry].last_plus_one, position + 1);
    AtomicMax(&table[entry].first_inverted, ~position);
    Store<uint32_t>(claims.entries + item, entry);
  }
};

void ClaimBins(Claims& claims, int64_t batches, Workspace& workspace, Stream& stream) {
  claims.table = workspace.Take<Claim>(batches * claims.capacity);
  claims.entries = workspace.Take<uint32_t>(batches * claims.indices.m);
  stream.Initialise(claims.table, nullptr, batches * claims.capacity * sizeof(Claim));
  LaunchEach(stream, batches * claims.indices.m, MakeClaim{claims});
}

struct WriteFirstPosition {
  Claims claims;
  uint32_t* firsts;

  JAXEXT_HD void operator()(int64_t item) const {
    int64_t batch = item;
    Peel(batch, claims.indices.m);
    const Claim* claim = claims.table + batch * claims.capacity + Load(claims.entries + item);
    Store<uint32_t>(firsts + item, ~Load(&claim->first_inverted));
  }
};

template <class Cells, bool kSet>
struct WriteClaimed {
  Claims claims;
  Cells cells;
  StoredTerms<Cells> source;

  JAXEXT_HD void operator()(int64_t row) const {
    const int64_t column = Peel(row, cells.columns), position = Peel(row, cells.m);
    int64_t batch = row;
    Peel(batch, cells.outer);
    const int64_t bin = claims.indices.Key(batch, position);
    if (bin == cells.n) return;
    int64_t first = position;
    if (claims.table) {
      const Claim* claim = claims.table + batch * claims.capacity +
                           Load(claims.entries + batch * cells.m + position);
      if (Load(&claim->last_plus_one) != position + 1) return;
      if (!kSet) first = ~Load(&claim->first_inverted);
    }
    auto sum = kSet ? Cells::Identity() : cells.Operand(row, bin, column);
    if (first != position) Cells::Add(sum, source.Term(cells, row, first, column, true));
    Cells::Add(sum, source.Term(cells, row, position, column, true));
    cells.StoreResult(row, bin, column, sum);
  }
};

template <bool kSet, class Cells>
void Write(const Cells& cells, const ScatterArgs& args, const Claims& claims, Stream& stream) {
  LaunchEach(stream, Rows(args.shape) * cells.m * cells.columns,
             WriteClaimed<Cells, kSet>{claims, cells, StoredTerms<Cells>(args)});
}

}  // namespace

void ScatterByClaims(const ScatterArgs& args, const ScatterChoice& choice, Workspace& workspace,
                     Stream& stream) {
  const Shape& shape = args.shape;
  Claims claims{{args.indices, shape.n, shape.m}, nullptr, nullptr, Min(shape.n, 2 * shape.m)};
  InitialiseResult(args, stream);
  if (choice.path == ScatterPath::kClaims) ClaimBins(claims, shape.batch, workspace, stream);
  if (KeepsLast(args.op)) {
    WithUnit(WidestCell(args), [&](auto unit) {
      Write<true>(Cells<Last<decltype(unit)>, 1>({}, args), args, claims, stream);
    });
  } else {
    WithCellsOf(args, [&](auto cells) { Write<false>(cells, args, claims, stream); });
  }
}

Status LaunchFirstPositions(const uint32_t* bins, int64_t batch, int64_t m, uint32_t* firsts,
                            void* workspace_data, int64_t workspace_bytes,
                            CUstream_st* native_stream) {
  Stream stream(native_stream);
  Workspace workspace(workspace_data, workspace_bytes, stream);
  // Clipping drops nothing, so every position makes a claim.
  const Indices indices{bins, DType::kUint32, false, OutOfRange::kClip};
  Claims claims{{indices, kMaxBins, m}, nullptr, nullptr, 2 * m};
  ClaimBins(claims, batch, workspace, stream);
  LaunchEach(stream, batch * m, WriteFirstPosition{claims, firsts});
  return stream.status();
}

}  // namespace jaxext::cuda
