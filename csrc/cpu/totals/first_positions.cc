// Each page of positions finds its own repeats, in the cache, and sorts the rest into groups by a
// hash of their bins. Each group then finds the repeats between pages.
#include "csrc/cpu/base/counting_sort.h"
#include "csrc/cpu/base/repeats.h"
#include "csrc/cpu/totals/totals.h"

namespace jaxext::cpu {

Job JobOf(const FirstPositionsArgs& args, int64_t threads) {
  const int64_t m = args.m, pages = CeilDiv(m * 16, kPolicy.page),
                groups = Min(pages, 4 * threads + 64);
  if (pages <= 1 || !Takes("partition", args.batch < threads || IsBeyondCache(m * 16))) {
    return Over(args.batch, threads, [=](int64_t batch, int64_t end) {
      for (; batch < end; ++batch)
        FirstPositions(args.bins + batch * m, m, args.firsts + batch * m);
    });
  }
  const auto sort = std::make_shared<CountingSort>();
  const auto memory = std::make_shared<Scratch>();
  sort->Reset(args.batch * pages, 1, groups);
  struct Entry {
    uint32_t position, bin;
  };
  Entry* const sorted = memory->Reserve<Entry>(args.batch * m);
  auto page_start = [=](int64_t page) { return EvenCut(m, pages, page); };
  auto sort_page = [=](int64_t task) {
    const int64_t at = task / pages * m, begin = page_start(task % pages),
                  end = page_start(task % pages + 1);
    FirstPositions(args.bins + at + begin, end - begin, args.firsts + at + begin, begin);
    auto for_firsts = [=](auto visit) {
      for (uint32_t j = begin; j < end; ++j) {
        const uint32_t bin = args.bins[at + j];
        if (args.firsts[at + j] == j) visit(bin * 0x85ebca6bu * groups >> 32, Entry{j, bin});
      }
    };
    sort->Count(task, for_firsts), sort->Scan(task);
    sort->Place(task, for_firsts,
                [=](uint32_t slot, Entry entry) { sorted[at + begin + slot] = entry; });
  };
  auto search_group = [=](int64_t task) {
    const int64_t batch = task / groups;
    std::vector<uint32_t> positions, bins;
    for (int64_t page = 0; page < pages; ++page) {
      const uint32_t* const starts = sort->Starts(batch * pages + page) + task % groups;
      for (const Entry entry :
           Span<Entry>{sorted + batch * m + page_start(page) + starts[0], starts[1] - starts[0]})
        positions.push_back(entry.position), bins.push_back(entry.bin);
    }
    Scratch table;
    for (const auto [later, first] : FindRepeats(bins.data(), bins.size(), table))
      args.firsts[batch * m + positions[later]] = positions[first];
  };
  auto follow_page = [=](int64_t task) {
    uint32_t* const firsts = args.firsts + task / pages * m;
    const int64_t begin = page_start(task % pages), end = page_start(task % pages + 1);
    for (int64_t j = begin; j < end; ++j) firsts[j] = firsts[firsts[j] < begin ? j : firsts[j]];
  };
  return Keeping(memory, Tasks(args.batch * pages, sort_page) +
                             Tasks(args.batch * groups, search_group) +
                             Tasks(args.batch * pages, follow_page));
}

}  // namespace jaxext::cpu
