// Several threads sum the same bins, each taking a chunk of their terms. The first starts from the
// operand. A later one is told how many terms each bin has had, so it knows where runs begin.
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

void JoinChunks(Chunk* chunks) {
  for (int64_t i = 1; i < chunks->of; ++i) chunks->runs->Join(*chunks[i].runs);
  chunks->runs->StoreResult();
}

}  // namespace

Job ChunksJob(const ScatterCall& call, Stage others) {
  const auto chunks = std::make_shared<std::vector<Chunk>>();
  std::vector<int64_t> counted, firsts;
  for (int64_t range = 0; range < int64_t(call.split.cuts.ranges.size()); ++range) {
    const int64_t shares = call.split.cuts.ranges[range].shares;
    for (int64_t i = 0; shares > 1 && i < call.split.tiles * shares; ++i) {
      if (i % shares == 0) firsts.push_back(chunks->size());
      if (i % shares + 1 < shares && call.loops.ordered) counted.push_back(chunks->size());
      chunks->push_back({range, i / shares, i % shares, shares});
    }
  }
  const int64_t all = chunks->size();
  auto count = [=, &call](int64_t i) {
    CountHalf(call, (*chunks)[counted[i / kHalves]], i % kHalves);
  };
  auto sum = [=, &call](int64_t i) {
    i < others.tasks ? others.work(i) : SumChunk(call, (*chunks)[i - others.tasks]);
  };
  return Tasks(kHalves * counted.size(), count) + Tasks(others.tasks + all, sum) +
         Tasks(firsts.size(), [=](int64_t i) { JoinChunks(&(*chunks)[firsts[i]]); });
}

}  // namespace jaxext::cpu
