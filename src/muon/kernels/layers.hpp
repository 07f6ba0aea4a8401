/// Stage 2: one wave sorts a bucket's hits into slots, and finds and ranks its layers.
#pragma once

#include "muon/kernels/batch.hpp"

namespace dekko::muon {

/// Testing a hit in float32 errs by under 12 roundings of its coordinates' sum. This is 32.
inline constexpr double rough_margin = 0x1p-19;

struct SortIntoLayers {
  Batch batch;

  DEKKO_FLAT_KERNEL void operator()(int index) const {
    kernel::LocalWords<Kind::phi_group + kernel::wave_width> scratch;
    const Span<int> starts = scratch.span();

    BucketView view = batch.view(index);
    Bucket& bucket = view.bucket;
    bucket = Bucket::of(bucket.first_point, bucket.start, bucket.index, bucket.size);
    const bool turned = sort(view);
    find_starts(view, starts);
    kernel::for_each(bucket.layers, [&](int layer) {
      const int end = layer + 1 < bucket.layers ? starts[layer + 1] : bucket.eta_end;
      view.layers[layer] = survey(view, starts[layer], end);
    });
    kernel::for_each(bucket.layers, [&](int layer) { rank(view, view.layers[layer]); });
    kernel::once([&] {
      int precision_hits = 0;
      int fine_layers = 0;  // Of precision technologies, stereo or not.
      bucket.irregular = turned || has_uneven_phi_layer(view);
      DEKKO_ROLLED
      for (int layer = 0; layer < bucket.layers; ++layer) {
        precision_hits += view.layers[layer].precision_hits;
        fine_layers += static_cast<int>(view.layers[layer].begin < bucket.precision_end);
        bucket.irregular |= view.layers[layer].uneven;
        bucket.ranks += static_cast<int>(view.layers[layer].precision_hits > 0);
      }
      // In a turned chamber, most layers of strips look like stereo ones.
      bucket.irregular |= fine_layers > 2 * bucket.ranks;
      const double share = batch.cuts.min_layer_fraction * bucket.ranks - 1e-9;
      bucket.need = core::max(batch.cuts.min_layers, -static_cast<int>(core::floor(-share)));
      batch.bucket[index] = bucket;
      if (bucket.irregular) Kokkos::atomic_add(&batch.status->irregular_buckets, 1);
      // A segment takes at most one other hit from each group of strips.
      const int shared = core::min(bucket.used_end - precision_hits, +Kind::phi_group);
      batch.first_member[index] = precision_hits + precision_hits / bucket.need * shared;
    });
  }

  /// A hit's slot is the number of hits that precede it. True if a hit is turned.
  DEKKO_INLINE bool sort(BucketView& view) const {
    using namespace kernel;
    Bucket& bucket = view.bucket;
    const Span<const int> keys = batch.point_keys + bucket.first_point;
    const Span<const Kind> kinds = batch.kinds + bucket.first_point;
    const Span<int> rows = view.ranks;  // Free until the layers are ranked.
    bool turned = false;
    for_each_step(bucket.size, [&](int first, Mask live) {
      const Ints key = load(keys + first, live), row = first + lane_index();
      Ints slot = splat(0);
      for (int other = 0; other < bucket.size; ++other) {
        slot += one_if(keys[other] < key + one_if(row > other));
      }
      scatter(rows, slot, row, live);
      const auto before = [&](int group) { return count(live & (key >> 23 < group)); };
      bucket.straws_end += before(16);
      bucket.precision_end += before(Kind::trigger_group);
      bucket.eta_end += before(Kind::phi_group);
      bucket.used_end += before(Kind::ignored_group);
      const Ints bits = load(span_cast<const int>(kinds + first), live);
      const Ints from_end = only((bits & Kind::measures_x) != 0, bucket.size - slot);
      bucket.x_begin = min(bucket.x_begin, bucket.size - reduce_max(from_end));
      turned |= any((bits & Kind::turned) != 0);
    });
    sync_wave();
    for_each(bucket.used_end, [&](int slot) {
      const int row = rows[slot];
      view.slots[slot] = {row, kinds[row].with_set_bit(slot % HitSet::size), view.hits[row].weight};
      view.keys[slot] = keys[row];
      if (slot < bucket.eta_end) project(view, slot, view.hits[row], kinds[row]);
    });
    return turned;
  }

  DEKKO_INLINE static bool has_uneven_phi_layer(const BucketView& view) {
    bool uneven = false;
    DEKKO_ROLLED
    for (int i = view.bucket.eta_end + 1; i < view.bucket.used_end; ++i) {
      const Slot one = view.slots[i - 1], other = view.slots[i];
      const double step = view.hits[one.row].position.z - view.hits[other.row].position.z;
      uneven |= one.kind.group() == other.kind.group() && core::abs(step) > layer_gap;
    }
    return uneven;
  }

  DEKKO_INLINE static void project(const BucketView& view, int slot, const Hit& hit, Kind kind) {
    const Cuts& cuts = view.cuts;
    const double y = hit.position.y, z = hit.position.z;
    const double cut = cuts.pull / core::sqrt(hit.weight);
    const double measured = kind.is(Kind::straw) ? hit.drift : 0;
    view.plane[slot] = {y, z, measured, kind.is(Kind::bending) ? cut : -core::double_infinity};
    DEKKO_ROLLED
    for (int hypothesis = 0; hypothesis < cuts.hypotheses; ++hypothesis) {
      Drift drift{measured, 0};
      if (cuts.fit_t0 && kind.is(Kind::straw))
        drift = cuts.rt.at(hit.drift - cuts.t0_of(hypothesis));
      const double tolerance = cut + core::abs(drift.speed) * cuts.t0_cell;
      const double scale = 1 + core::abs(y) + core::abs(z) + core::abs(drift.radius) + tolerance;
      const int at = hypothesis * view.bucket.size + slot;
      if (cuts.fit_t0) view.drifts[at] = drift;
      view.rough[at] = {
          static_cast<float>(y), static_cast<float>(z), static_cast<float>(drift.radius),
          kind.is(Kind::bending) ? static_cast<float>(tolerance + rough_margin * scale) : -1};
    }
  }

  DEKKO_INLINE static void find_starts(BucketView& view, Span<int> starts) {
    using namespace kernel;
    for_each_step(view.bucket.eta_end, [&](int first, Mask live) {
      const Ints slot = first + lane_index();
      const Ints key = load(view.keys + first, live);
      const Ints previous = shift_up(key, 1, first > 0 ? view.keys[first - 1] : -1);
      const Compaction opens(live & (key >> 23 != previous >> 23));
      opens.store(starts + view.bucket.layers, slot);
      view.bucket.layers += opens.count();
    });
    sync_wave();
  }

  DEKKO_INLINE static Layer survey(const BucketView& view, int begin, int end) {
    Layer layer{begin, end, 0, 0, 0, 0, 0, false, 0};
    const double z = view.plane[begin].z;
    int first = INT_MAX;
    DEKKO_ROLLED
    for (int i = begin; i < end; ++i) {
      const Slot slot = view.slots[i];
      const bool precise = slot.kind.is(Kind::precision);
      layer.precision_hits += static_cast<int>(precise);
      layer.uneven |= !(core::abs(view.plane[i].z - z) <= layer_gap / 2);
      first = core::min(first, precise ? slot.row : INT_MAX);
    }
    if (layer.precision_hits > 0) layer.first_z = view.hits[first].position.z;
    if (!view.bucket.is_large()) return layer;

    layer.z = view.rough[begin].b;
    DEKKO_ROLLED
    for (int hypothesis = 0; hypothesis < view.cuts.hypotheses; ++hypothesis) {
      DEKKO_ROLLED
      for (int i = begin; i < end; ++i) {
        const int at = hypothesis * view.bucket.size + i;
        const kernel::Quad<float> hit = view.rough[at];
        layer.spread = core::max(layer.spread, core::abs(hit.b - layer.z));
        layer.reach = core::max(layer.reach, core::abs(hit.c) + hit.d);
        if (!view.cuts.fit_t0) continue;
        layer.speed = core::max(layer.speed, static_cast<float>(core::abs(view.drifts[at].speed)));
      }
    }
    layer.spread *= 1.001F;
    layer.reach *= 1.001F;
    layer.speed *= 1.001F;
    return layer;
  }

  DEKKO_INLINE static void rank(const BucketView& view, const Layer& layer) {
    int rank = 0;
    DEKKO_ROLLED
    for (int i = 0; i < view.bucket.layers; ++i) {
      const Layer& other = view.layers[i];
      const bool tied_before = (other.first_z == layer.first_z) & (other.begin < layer.begin);
      rank += static_cast<int>((other.precision_hits > 0) &
                               ((other.first_z < layer.first_z) | tied_before));
    }
    DEKKO_ROLLED
    for (int i = layer.begin; i < layer.end; ++i) {
      view.ranks[i] = view.slots[i].kind.is(Kind::precision) ? rank : -1;
      if (!view.bucket.is_large()) continue;
      Kind& kind = view.slots[i].kind;
      kind = kind.with_set_bit((i - layer.begin) * HitSet::size / (layer.end - layer.begin));
    }
  }
};

struct CountMembers {
  Batch batch;

  KOKKOS_FUNCTION void operator()(int /*only*/) const {
    batch.status->members = batch.first_member[batch.buckets];
  }
};

}  // namespace dekko::muon
