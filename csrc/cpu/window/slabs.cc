#include "csrc/cpu/window/slabs.h"

namespace jaxext::cpu {

PointsBySlab::PointsBySlab(const Windows& windows, const SlabSplit& split)
    : geometry_(windows), split_(split), batches_(windows.batch) {}

// Calls visit(slab, point) for each slab that each point touches.
template <class Visit>
void PointsBySlab::ForSlabs(int64_t task, Visit visit) {
  const int64_t points = geometry_.points, ranges = split_.point_ranges, slabs = split_.slabs;
  const int64_t end = TileStart(points, ranges, task % ranges + 1);
  const WindowAxis axis = geometry_.axes[geometry_.first];
  const int32_t* const starts = geometry_.StartOf(task / ranges * points, geometry_.first);
  const int rank = kMaxWindowRank - geometry_.first, shift = split_.height_bits;
  for (int64_t point = TileStart(points, ranges, task % ranges); point < end; ++point) {
    auto [slab, count] =
        axis.Tiles(starts[point * rank], slabs, [=](int64_t cell) { return cell >> shift; });
    for (; count > 0; --count, slab = slab + 1 < slabs ? slab + 1 : 0) visit(slab, point);
  }
}

void PointsBySlab::Scan() {
  int64_t next = 0;
  for (int64_t batch = 0; batch < batches_; ++batch) next = sort_.Scan(batch, next);
  std::memset(list_.Reserve((next + kPointsAhead) * 4) + next * 4, 0, kPointsAhead * 4);
}

Job PointsBySlab::Stages(const std::shared_ptr<PointsBySlab>& self) {
  if (self->split_.slabs == 1) return {};
  const int64_t tasks = self->batches_ * self->split_.point_ranges;
  self->sort_.Reset(self->batches_, self->split_.point_ranges, self->split_.slabs);
  auto count = [self](int64_t task) {
    self->sort_.Count(task, [&](auto visit) { self->ForSlabs(task, visit); });
  };
  auto place = [self](int64_t task) {
    auto* list = reinterpret_cast<uint32_t*>(self->list_.data());
    auto put = [list](int64_t slot, int64_t point) { list[slot] = point; };
    self->sort_.Place(task, [&](auto visit) { self->ForSlabs(task, visit); }, put);
  };
  return {{tasks, count}, {1, [self](int64_t) { self->Scan(); }}, {tasks, place}};
}

SlabPoints PointsBySlab::In(int64_t batch, int64_t slab) const {
  if (split_.slabs == 1) return {nullptr, geometry_.points};
  const int64_t* start = sort_.Starts(batch) + slab;
  return {reinterpret_cast<const uint32_t*>(list_.data()) + start[0], start[1] - start[0]};
}

}  // namespace jaxext::cpu
