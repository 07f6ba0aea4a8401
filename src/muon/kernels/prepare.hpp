/// Stage 1: checks the input, and derives each point's hit and each bucket's size.
#pragma once

#include "kernel/table_access.hpp"
#include "muon/kernels/batch.hpp"

namespace dekko::muon {

struct Input {
  SpacePoints<kernel::ConstSpans> points;
  Buckets<kernel::ConstSpans> buckets;
  Span<const std::int64_t> point_offsets;
  Span<const std::int64_t> bucket_offsets;
  int events;
  int point_rows;
};

struct CheckOffsets {
  Input input;
  int buckets;
  Span<Status> status;

  KOKKOS_FUNCTION void operator()(int event) const {
    const auto check = [&](Span<const std::int64_t> offsets, int rows, int* first_bad) {
      const int fault = kernel::offset_fault(offsets, input.events, rows, event);
      if (fault >= 0) Kokkos::atomic_fetch_min(first_bad, fault);
    };
    check(input.point_offsets, input.point_rows, &status->first_bad_point_offset);
    check(input.bucket_offsets, buckets, &status->first_bad_bucket_offset);
  }
};

/// Measures a point into the batch's arrays. A faulty one is left ignored.
DEKKO_INLINE Fault store_point(const Batch& batch, const SpacePoint& point, int at,
                               double wire_cosine) {
  Measurement made;
  const Fault fault = measure(point, batch.cuts, made, wire_cosine);
  const Kind kind = made.kind;
  const bool used = kind.is(Kind::free);
  const bool turned = used && (point.direction.z != 0 || point.to_next.z != 0 ||
                               (kind.is(Kind::bending) && point.direction.y != 0));
  batch.kinds[at] = {kind.bits | (turned ? +Kind::turned : 0)};
  batch.point_keys[at] = sort_key(kind.group(), used ? static_cast<float>(point.position.y) : 0);
  if (!used) return fault;
  if (batch.cuts.fit_t0 && kind.is(Kind::straw)) {
    made.hit.drift = point.id.has_time ? point.time : batch.cuts.rt.time_of(made.hit.drift);
  }
  batch.hits[at] = made.hit;
  if (!kind.is(Kind::straw) || kind.is(Kind::second_row)) batch.more[at] = made.more;
  return fault;
}

struct MeasurePoints {
  Input input;
  Batch batch;

  KOKKOS_FUNCTION void operator()(int first, int count) const {
    kernel::for_each(count, [&](int i) {
      const int row = first + i;
      const SpacePoint point = point_at(input.points, row, input.points.time != nullptr);
      if (store_point(batch, point, row, least_wire_cosine) != Fault::none) {
        Kokkos::atomic_fetch_min(&batch.status->first_bad_point, row);
      }
    });
  }
};

/// A wave takes a run of buckets, so that few atomic operations add up their sizes.
struct MeasureBuckets {
  Input input;
  Batch batch;

  KOKKOS_FUNCTION void operator()(int first, int count) const {
    kernel::for_each(count, [&](int i) { batch.first_slot[first + i] = measure(first + i); });
    kernel::Ints sizes = kernel::splat(0);
    kernel::for_each_step(count, [&](int i, kernel::Mask live) {
      sizes += kernel::load(batch.first_slot + first + i, live);
    });
    const int slots = kernel::reduce_sum(sizes);
    kernel::once([&] { kernel::add_pair(&batch.status->slots, slots); });
  }

  /// The size. Trusts no offset, as their check is still under way.
  DEKKO_INLINE int measure(int index) const {
    const int event = kernel::event_of(input.bucket_offsets, input.events, index);
    const auto bounded = [](std::int64_t offset) {
      return static_cast<int>(core::clamp<std::int64_t>(offset, 0, INT_MAX / 2));
    };
    const int first_point = bounded(input.point_offsets[event]);
    const int points = bounded(input.point_offsets[event + 1]) - first_point;
    const std::int64_t start = input.buckets.start[index], end = input.buckets.end[index];
    if (start < 0 || start > end || end > points || end - start > batch.cuts.max_bucket_size) {
      Kokkos::atomic_fetch_min(&batch.status->first_bad_bucket, index);
      return 0;
    }
    const Bucket bucket =
        Bucket::of(first_point + static_cast<int>(start), static_cast<int>(start),
                   index - bounded(input.bucket_offsets[event]), static_cast<int>(end - start));
    batch.bucket[index] = bucket;
    if (bucket.is_large()) {
      batch.large[Kokkos::atomic_fetch_add(&batch.status->large_buckets, 1)] = index;
    }
    return bucket.size;
  }
};

/// Clears the status, and the last entry of each array of counts.
struct StartBatch {
  Batch batch;

  KOKKOS_FUNCTION void operator()(int /*only*/) const {
    *batch.status = {};
    const int last = batch.buckets;
    batch.first_slot[last] = batch.first_member[last] = 0;
    batch.first_segment[last] = batch.first_hit[last] = 0;
  }
};

}  // namespace dekko::muon
