/// A sort inside one wave, in linear time while the buckets stay small, and else in n log n.
#pragma once

#include "kernel/staged_loop.hpp"
#include "seeding/kernels/tuning.hpp"

namespace dekko::seeding {

struct KeyedLanes {
  kernel::Floats key;
  kernel::Ints item;
};

/// Keys, each with an item.
struct KeyedItems {
  Span<float> keys;
  Span<int> items;

  DEKKO_INLINE KeyedLanes operator()(int first, kernel::Mask live) const {
    return {kernel::load(keys + first, live), kernel::load(items + first, live)};
  }
};

/// What a sort does with a bucket of more than tuning::max_ranked_bucket pairs.
enum class LargeBuckets {
  rank,     ///< As with any other, in quadratic time.
  give_up,  ///< It returns false.
  merge,
};

/// Scalar code: sorts pairs `begin` to `end` of `pairs`, and overwrites those of `spare`.
template <class Order>
DEKKO_INLINE void merge_sort(KeyedItems pairs, KeyedItems spare, int begin, int end,
                             const Order& order) {
  const auto precedes = [&order](KeyedItems one, int i, KeyedItems other, int j) {
    return one.keys[i] != other.keys[j] ? one.keys[i] < other.keys[j]
                                        : order.tie(one.items[i]) < order.tie(other.items[j]);
  };
  const auto copy = [](KeyedItems from, int source, KeyedItems to, int slot) {
    to.keys[slot] = from.keys[source];
    to.items[slot] = from.items[source];
  };
  DEKKO_ROLLED
  for (int width = 1; width < end - begin; width *= 2) {
    DEKKO_ROLLED
    for (int middle = begin + width; middle < end; middle += 2 * width) {
      if (precedes(pairs, middle - 1, pairs, middle)) continue;
      int left = middle - width, right = middle;
      DEKKO_ROLLED
      for (int i = left; i < middle; ++i) copy(pairs, i, spare, i);
      const int stop = core::min(middle + width, end);
      DEKKO_ROLLED
      for (int slot = left; left < middle; ++slot) {
        const bool from_right = right < stop && precedes(pairs, right, spare, left);
        copy(from_right ? pairs : spare, from_right ? right++ : left++, pairs, slot);
      }
    }
  }
}

/// Each pair moves up for every later one of its bucket that precedes it, and down likewise.
/// Returns false if it meets a large bucket, unless those are `in_order`.
template <LargeBuckets How, class Order, class Place>
DEKKO_INLINE bool rank_in_buckets(KeyedItems pairs, int n, Span<const int> edges, bool in_order,
                                  const Order& order, const Place& place) {
  using namespace kernel;
  struct Work {
    int first;
    Ints before, after;
  };
  Mask given_up{};
  const auto measure = [&](int first, Work& w) DEKKO_INLINE_LAMBDA {
    const Mask live = lanes_before(first, n);
    const Ints slot = first + lane_index();
    const Ints bucket =
        only(live, order.bucket(load(pairs.keys + first, live), load(pairs.items + first, live)));
    const Ints begin = gather(edges, bucket), end = gather(edges + 1, bucket);
    Mask ranked = live;
    if constexpr (How != LargeBuckets::rank) {
      const Mask large = live & (end - begin > tuning::max_ranked_bucket);
      given_up |= large;
      ranked = but(live, large);
    }
    w.first = first;
    w.before = only(ranked, slot - begin);
    w.after = only(ranked, end - 1 - slot);
    return true;
  };
  const auto rank_and_place = [&](const Work& w) DEKKO_INLINE_LAMBDA {
    const int first = w.first;
    const Ints before = w.before, after = w.after;
    const Mask live = lanes_before(first, n);
    const Floats key = load(pairs.keys + first, live);
    const Ints item = load(pairs.items + first, live);
    Ints rank = first + lane_index();
    DEKKO_ROLLED
    for (int distance = 1; any(max(before, after) >= distance); ++distance) {
      const Mask has_left = before >= distance;
      const Mask has_right = after >= distance;
      const Floats left = load(pairs.keys + first - distance, has_left);
      const Floats right = load(pairs.keys + first + distance, has_right);
      Mask down = has_left & (left > key);
      Mask up = has_right & (right < key);
      const Mask left_ties = has_left & (left == key);
      const Mask right_ties = has_right & (right == key);
      if (any(left_ties | right_ties)) {
        const Ints tie = order.tie(item);
        down |= left_ties & (order.tie(load(pairs.items + first - distance, left_ties)) > tie);
        up |= right_ties & (order.tie(load(pairs.items + first + distance, right_ties)) < tie);
      }
      rank += one_if(up) - one_if(down);
    }
    place(rank, key, item, live);
  };
  for_each_staged<Work>(n, measure, rank_and_place);
  return in_order || !any(given_up);
}

/// Orders n (key, item) pairs by bucket, then key, then tie.
///
/// - `order.bucket(key, item)` is below `buckets`.
/// - `order.tie(items)` decides between equal keys and must differ for them. Keys are not NaN.
///   Both take lanes, and `tie` scalars too. Neither reads `input`.
/// - `place(rank, key, item, live)` receives the result, in lanes, and may overwrite `input`.
///   It may be told of a pair twice.
///
/// `spare` has room for n pairs. `edges` has room for buckets + 1 + lane_padding values; bucket b
/// ends up at ranks edges[b] to edges[b + 1].
template <LargeBuckets How, class Order, class Place>
DEKKO_INLINE bool bucket_sort(KeyedItems input, KeyedItems spare, int n, Span<int> edges,
                              int buckets, const Order& order, const Place& place) {
  using namespace kernel;
  for_each_step(buckets + 1,
                [&](int first, Mask live) { store_front(edges + first, splat(0), live); });
  sync_wave();
  const Span<int> cursors = edges + 1;
  const auto for_each_pair = [&](const auto& f) DEKKO_INLINE_LAMBDA {
    for_each_fetched_step(
        n, input, [&](int first, Mask /*live*/, const KeyedLanes& pair) DEKKO_INLINE_LAMBDA {
          for_first_lanes(n - first, f, order.bucket(pair.key, pair.item), pair.key, pair.item);
        });
    sync_wave();
  };
  for_each_pair([&](int bucket, float /*key*/, int /*item*/) { increment(&cursors[bucket]); });
  exclusive_scan_in_parts(cursors, buckets);
  for_each_pair([&](int bucket, float key, int item) {
    const int slot = increment(&cursors[bucket]);
    spare.keys[slot] = key;
    spare.items[slot] = item;
  });

  DEKKO_ROLLED
  for (bool in_order = false;; in_order = true) {
    const bool done = rank_in_buckets<How>(spare, n, edges, in_order, order, place);
    sync_wave();
    if (How != LargeBuckets::merge || done) return done;
    for_each(buckets, [&](int bucket) {
      if (edges[bucket + 1] - edges[bucket] <= tuning::max_ranked_bucket) return;
      merge_sort(spare, input, edges[bucket], edges[bucket + 1], order);
    });
  }
}

}  // namespace dekko::seeding
