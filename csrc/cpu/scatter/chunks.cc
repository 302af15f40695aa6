// Several threads sum the same bins, each taking a chunk of their terms. The first starts from the
// operand. A later one is told how many terms each bin has had, so it knows where runs begin.
// Neighbours are then joined in pairs, round after round.
#include <array>

#include "csrc/cpu/scatter/task.h"

namespace jaxext::cpu {
namespace {

// The last chunk is not counted, so the others are counted in halves to occupy every thread.
constexpr int kHalves = 2;

// A tile's chunks lie one after another.
struct Chunk {
  int64_t range, tile, number, of;
  std::array<std::vector<uint32_t>, kHalves> counts = {};  // Of each bin's terms.
  std::unique_ptr<ResultRuns> runs = nullptr;
};

void CountBins(Terms terms, uint32_t* counts) {
  if (IsOneBin(terms)) return void(counts[terms.bins[0]] += terms.count);
  constexpr int kTogether = 8;
  int i = 0;
  for (; i + kTogether <= terms.count; i += kTogether) {
    terms.PrefetchUpcoming(i);
    uint32_t bins[kTogether];
    for (int k = 0; k < kTogether; ++k) bins[k] = terms.bins[i + k];
    for (int k = 0; k < kTogether; ++k) ++counts[bins[k]];
  }
  for (; i < terms.count; ++i) ++counts[terms.bins[i]];
}

void CountHalf(const ScatterCall& call, Chunk& chunk, int half) {
  Task task(call, chunk.range, 0, 0);
  std::vector<uint32_t> counts(task.range.size);
  task.ForTerms(
      call.TileAt(chunk.tile), [&](Terms terms) { CountBins(terms, counts.data()); },
      kHalves * chunk.number + half, kHalves * chunk.of);
  chunk.counts[half] = std::move(counts);
}

void SumChunk(const ScatterCall& call, Chunk& chunk) {
  Task task(call, chunk.range, 0, 0);
  const int64_t bins = task.range.size;
  const Tile tile = call.TileAt(chunk.tile, task.range.first);
  chunk.runs.reset(new ResultRuns);
  if (chunk.number == 0) {
    Initialise(tile.result, tile.operand, bins);
    task.Open(*chunk.runs, tile, bins);
    chunk.runs->Count(bins, 1);
  } else {
    std::vector<int64_t> earlier(call.loops.ordered ? bins : 0, 1);  // The operand is a term too.
    for (const Chunk* other = &chunk - chunk.number; other < &chunk; ++other) {
      for (size_t bin = 0; bin < earlier.size(); ++bin)
        earlier[bin] += int64_t{other->counts[0][bin]} + other->counts[1][bin];
    }
    chunk.runs->BeginChunk(*tile.loops, bins, RunBytes(tile), std::move(earlier));
  }
  task.ForTerms(
      tile, [&](const FoundTerms& terms) { task.Add(*chunk.runs, tile, terms); }, chunk.number,
      chunk.of);
}

// Of a chunk that has taken in `step` - 1 others, with the one after those.
void JoinPair(Chunk& left, int64_t step, bool keeps_last) {
  const Chunk& right = (&left)[step];
  Runs &earlier = *left.runs, &later = *right.runs;
  if (!keeps_last) earlier.Join(later);
  for (int64_t bin = 0; keeps_last && bin < later.bins; ++bin) {  // A `set` has no identity.
    if (!right.counts[0][bin] && !right.counts[1][bin]) continue;
    CopyRow(earlier.Open(bin), later.Open(bin), later.row_bytes);
    if (left.number) left.counts[0][bin] = 1;
  }
  if (2 * step >= left.of) left.runs->StoreResult();
}

}  // namespace

Job ChunksJob(const ScatterCall& call, Stage others) {
  const bool keeps_last = KeepsLast(call.args.op);
  const auto chunks = std::make_shared<std::vector<Chunk>>();
  for (int64_t range = 0; range < int64_t(call.split.cuts.ranges.size()); ++range) {
    const int64_t shares = call.split.cuts.ranges[range].shares;
    for (int64_t i = 0; shares > 1 && i < call.split.tiles * shares; ++i)
      chunks->push_back({range, i / shares, i % shares, shares});
  }
  // So many tasks for each chunk that `is_wanted`.
  auto for_chunks = [&](int64_t each, auto is_wanted, auto work) {
    std::vector<Chunk*> wanted;
    for (Chunk& chunk : *chunks) {
      if (is_wanted(chunk)) wanted.push_back(&chunk);
    }
    return Tasks(each * wanted.size(),
                 [=, kept = chunks](int64_t i) { work(*wanted[i / each], i % each); });
  };
  auto is_counted = [&](const Chunk& chunk) {
    return keeps_last ? chunk.number > 0 : call.loops.ordered && chunk.number + 1 < chunk.of;
  };
  const int64_t all = chunks->size();
  Job job = for_chunks(kHalves, is_counted,
                       [&call](Chunk& chunk, int half) { CountHalf(call, chunk, half); }) +
            Tasks(all + others.tasks, [=, &call](int64_t i) {
              i < all ? SumChunk(call, (*chunks)[i]) : others.work(i - all);
            });
  for (int64_t step = 1; job.stages.back().tasks > 0; step *= 2) {
    auto is_left = [=](const Chunk& chunk) {
      return chunk.number % (2 * step) == 0 && chunk.number + step < chunk.of;
    };
    job = std::move(job) +
          for_chunks(1, is_left, [=](Chunk& left, int) { JoinPair(left, step, keeps_last); });
  }
  return job;
}

}  // namespace jaxext::cpu
