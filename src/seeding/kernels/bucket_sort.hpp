/// A sort inside one wave, in linear time while the buckets stay small.
#pragma once

#include "kernel/lanes.hpp"

namespace dekko::seeding {

/// Keys, each with an item.
struct KeyedItems {
  Span<float> keys;
  Span<int> items;
};

/// Orders n (key, item) pairs by bucket, then key, then tie.
///
/// - `order.bucket(key, item)` is below `buckets`. It is called with scalars and with lanes.
/// - `order.tie(items)` decides between equal keys and must differ for them. Keys are not NaN.
/// - `place(rank, key, item, live)` receives the result, in lanes, and may overwrite `input`.
///
/// `spare` has room for n pairs. `edges` has room for buckets + 1 + lane_padding values; bucket b
/// ends up at ranks edges[b] to edges[b + 1].
template <class Order, class Place>
DEKKO_INLINE void bucket_sort(KeyedItems input, KeyedItems spare, int n, Span<int> edges,
                              int buckets, const Order& order, const Place& place) {
  using namespace kernel;
  for_each_step(buckets + 1,
                [&](int first, Mask live) { store_front(edges + first, splat(0), live); });
  sync_wave();
  const Span<int> cursors = edges + 1;
  for_each(n, [&](int i) { increment(&cursors[order.bucket(input.keys[i], input.items[i])]); });
  exclusive_scan_in_wave(cursors, buckets, 0);
  for_each(n, [&](int i) {
    const float key = input.keys[i];
    const int item = input.items[i];
    const int slot = increment(&cursors[order.bucket(key, item)]);
    spare.keys[slot] = key;
    spare.items[slot] = item;
  });

  // Each pair moves up for every later one of its bucket that precedes it, and down likewise.
  for_each_step(n, [&](int first, Mask live) {
    const Ints slot = first + lane_index();
    const Floats key = load(spare.keys + first, live);
    const Ints item = load(spare.items + first, live);
    const Ints bucket = select(live, order.bucket(key, item), splat(0));
    const Ints before = select(live, slot - gather(edges, bucket), splat(0));
    const Ints after = select(live, gather(cursors, bucket) - 1 - slot, splat(0));
    Ints rank = slot;
    DEKKO_ROLLED
    for (int distance = 1; any(max(before, after) >= distance); ++distance) {
      const Mask has_left = before >= distance;
      const Mask has_right = after >= distance;
      const Floats left = load(spare.keys + first - distance, has_left);
      const Floats right = load(spare.keys + first + distance, has_right);
      Mask down = has_left & (left > key);
      Mask up = has_right & (right < key);
      const Mask left_ties = has_left & (left == key);
      const Mask right_ties = has_right & (right == key);
      if (any(left_ties | right_ties)) {
        const Ints tie = order.tie(item);
        down |= left_ties & (order.tie(load(spare.items + first - distance, left_ties)) > tie);
        up |= right_ties & (order.tie(load(spare.items + first + distance, right_ties)) < tie);
      }
      rank += one_if(up) - one_if(down);
    }
    place(rank, key, item, live);
  });
  sync_wave();
}

}  // namespace dekko::seeding
