// Lists the pairs of a point and a tile that it touches, in the order of the points. There is room
// for as many as each point could touch, and the rest gets a filler, one past the last tile.
#pragma once

#include "csrc/cuda/block_scan.h"
#include "csrc/cuda/window/tiles.h"
#include "csrc/cuda/window/window_view.h"

namespace jaxext::cuda {

// A cell, or where a point's window starts, as WindowAxis::Near gives that.
using Corner = Vector<int32_t, kMaxWindowRank>;

// One launch finds each point's corner and counts each block's pairs, and the next writes those.
struct ListTiles {
  static constexpr int kThreads = 256;
  struct Shared {
    BlockScan<uint32_t, kThreads> scan;
  };
  struct Spans {
    TileSpan along[kMaxWindowRank];
    uint32_t pairs;
  };

  WindowView view;
  WindowTiles tiles;
  int64_t blocks = 0, span = 0;  // The blocks of a batch, and the points of a block.
  Corner* corners = nullptr;
  uint32_t* counts = nullptr;  // (batch, blocks)
  uint32_t *keys = nullptr, *points = nullptr;
  uint32_t* sizes = nullptr;  // If given, it gets each batch's pairs, and no filler is written.
  bool writes = false;

  template <class Block>
  JAXEXT_HD void Execute(Block block, Shared& shared) const {
    int64_t batch = block.index;
    const int own = Peel(batch, blocks);
    const uint32_t begin = own * span, end = Min(begin + span, view.points);
    const int64_t first_point = batch * view.points, room = view.points * tiles.for_each_point;
    auto add_up = [&](int thread) {
      uint32_t sum = 0;
      JAXEXT_NO_UNROLL
      for (uint32_t i = begin + thread; !writes && i < end; i += kThreads)
        sum += SpansOf(FindCorner(first_point + i)).pairs;
      for (int i = thread; writes && i < own; i += kThreads)
        sum += Load(counts + batch * blocks + i);
      return sum;
    };
    shared.scan.Run(block, add_up, [](int, uint32_t) {});
    uint32_t done = shared.scan.total();
    for (uint32_t first = begin; writes && first < end; first += kThreads) {
      Private<Spans> spans;
      block.Phase([&](int thread) {
        spans[thread] =
            first + thread < end ? SpansOf(Load(corners + first_point + first + thread)) : Spans{};
      });
      shared.scan.Run(
          block, [&](int thread) { return spans[thread].pairs; },
          [&](int thread, uint32_t earlier) {
            const uint32_t point = first + thread, slot = done + earlier;
            Write(spans[thread], point, batch * room + slot);
            if (sizes || point >= end) return;
            uint32_t* last = keys + (batch + 1) * room - 1 - (point * tiles.for_each_point - slot);
            for (int i = spans[thread].pairs; i < tiles.for_each_point; ++i)
              Store<uint32_t>(last--, tiles.all);
          });
      done += shared.scan.total();
    }
    block.Phase([&](int thread) {
      if (thread == 0 && !writes) Store(counts + block.index, done);
      if (thread == 0 && writes && sizes && own == blocks - 1) Store(sizes + batch, done);
    });
  }

  JAXEXT_HD Corner FindCorner(int64_t point) const {
    Corner corner;
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a)
      corner.at[a] =
          view.has_coordinates ? view.Locate<float>(point, a).start : view.StoredStart(point, a);
    Store(corners + point, corner);
    return corner;
  }

  JAXEXT_HD Spans SpansOf(const Corner& corner) const {
    Spans spans{{}, 1};
    JAXEXT_UNROLL
    for (int a = 0; a < kMaxWindowRank; ++a) {
      const uint32_t side = tiles.side[a];
      auto tile_of = [=](uint32_t cell) -> int32_t { return cell / side; };
      spans.along[a] = a < view.first ? TileSpan{0, 1}
                                      : view.Axis(a).Tiles(corner.at[a], tiles.count[a], tile_of);
      spans.pairs *= spans.along[a].count;
    }
    return spans;
  }

  JAXEXT_HD void Write(const Spans& spans, uint32_t point, int64_t first) const {
    int32_t steps[kMaxWindowRank] = {};
    JAXEXT_NO_UNROLL
    for (uint32_t i = 0; i < spans.pairs; ++i) {
      uint32_t key = 0;
      bool carries = true;
      JAXEXT_UNROLL
      for (int a = 0; a < kMaxWindowRank; ++a) {
        const uint32_t tile = spans.along[a].first + steps[a], all = tiles.count[a];
        key = key * all + (tile < all ? tile : tile - all);
        steps[a] += carries;
        carries &= steps[a] == spans.along[a].count;
        steps[a] = carries ? 0 : steps[a];
      }
      Store(keys + first + i, key);
      Store(points + first + i, point);
    }
  }
};

}  // namespace jaxext::cuda
