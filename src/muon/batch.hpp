/// What the stages hand to each other. A bucket has one *slot* for each of its points, sorted by
/// group and then by y, so buckets that overlap keep their own state. Sums run in slot order.
#pragma once

#include <climits>
#include <cstdint>

#include "core/crew.hpp"
#include "muon/residuals.hpp"

namespace dekko::muon {

/// All that the host needs to learn from the kernels, without padding, so that one copy fetches it.
struct Status {
  core::CountPair slots = 0;
  core::CountPair tangents = 0;  ///< Counts on beyond the pool's capacity, and so gives the need.
  int first_bad_point_offset = INT_MAX;
  int first_bad_bucket_offset = INT_MAX;
  int first_bad_point = INT_MAX;
  int first_bad_bucket = INT_MAX;
  int large_buckets = 0;
  int failed_fits = 0;
  int segments = 0;
  int segment_hits = 0;
};

/// Beyond this many points, a search looks only into a window of each layer, the tangents are
/// spread over many waves, and a whole wave shares the fit.
inline constexpr int small_bucket_size = 64;

struct Bucket {
  int first_point;  ///< In the batch.
  int start;        ///< In its event.
  int index;        ///< In its event.
  int size;
  /// The ends of the slots with straws, with precision technologies, with the eta flag, and in use.
  int straws_end, precision_end, eta_end, used_end;
  int layers;  ///< Groups with the eta flag.
  int ranks;   ///< Those that hold a precision hit.
  int need;    ///< Fewest precision layers on a segment.
  int x_hits;

  DEKKO_INLINE bool is_large() const { return size > small_bucket_size; }
};

struct alignas(8) Slot {
  int row;  ///< In the bucket.
  Kind kind;
};

/// A hit in the y-z plane.
struct alignas(16) PlaneHit {
  double y, z;
  double cut;  ///< pull-cut x sigma, or -infinity unless the hit is bending and free.
  double weight;
};

struct Layer {
  int begin, end;
  int precision_hits;
  /// In a large bucket, with room for rounding: all hits lie within `spread` of this z, can match
  /// no line further away than `reach`, and drift no faster than `speed`.
  float z, spread, reach, speed;
  double first_z;  ///< Of the precision hit in the lowest row.
};

/// A common tangent of two anchors, for one t0 hypothesis.
struct Tangent {
  int anchors;  ///< The slots, as first << 16 | second.
  int variant;  ///< hypothesis << 2 | (first side < 0) << 1 | (second side < 0)

  DEKKO_INLINE int first() const { return anchors >> 16; }
  DEKKO_INLINE int second() const { return anchors & 0xFFFF; }
  DEKKO_INLINE int hypothesis() const { return variant >> 2; }
};

struct alignas(16) PooledTangent {
  Tangent tangent;
  int bucket;
  int place;  ///< Among its bucket's.
};

/// An interval of y that covers some hits, rounded as they are.
struct Span {
  float low = core::float_infinity;
  float high = -core::float_infinity;

  DEKKO_INLINE void cover(double y) {
    low = core::min(low, static_cast<float>(y));
    high = core::max(high, static_cast<float>(y));
  }
  DEKKO_INLINE bool meets(const Span& other) const {
    return low <= other.high && other.low <= high;
  }
};

/// A tangent after its refinement.
struct alignas(16) Candidate {
  static constexpr double dropped = -core::double_infinity;

  double score;
  Tangent tangent;
  Span span;  ///< Of the hits that the result depends on. Empty if it stays dropped for good.
  double y0, b, t0_shift;
};

/// A hit of a segment: slot << 1 | (side < 0).
struct Member {
  int bits;

  DEKKO_INLINE int slot() const { return bits >> 1; }
  DEKKO_INLINE int side() const { return 1 - 2 * (bits & 1); }
};

struct alignas(16) FittedSegment {
  Line line;
  double chi2;
  double covariance[15];  // NOLINT(modernize-avoid-c-arrays): the upper triangle.
  int ndf, layers, fitted;
  int first_member, members;  ///< In its bucket's list.
  int first_row;              ///< The lowest of its precision hits.
};

/// Segments never share a precision hit.
inline constexpr int min_segment_hits = 3;

/// Orders hits by group, then roughly by y; it never falls as y rises.
DEKKO_INLINE int sort_key(int group, float y) {
  return group << 23 | ((core::to_ordered(y + 0.F) >> 9) + (1 << 22));
}
DEKKO_INLINE int group_of_key(int key) { return key >> 23; }

struct SlotRange {
  int begin, end;
};

/// One bucket's part of the batch's arrays.
struct BucketView {
  const Cuts& cuts;
  Bucket bucket;
  const Hit* hits;  ///< These two go by row, the others by slot.
  const MoreRows* more;
  Slot* slots;
  int* keys;
  int* ranks;  ///< Of a precision hit's layer, or -1.
  PlaneHit* plane;
  Layer* layers;
  /// For each hypothesis in turn. The quads are float32 y, z, radius and a tolerance that covers
  /// their rounding.
  Drift* drifts;
  core::Quad<float>* rough;

  /// The slots of a layer that may have a y from `low` to `high`. NaN sets no bound.
  DEKKO_INLINE SlotRange window(const Layer& layer, float low, float high) const {
    if (!(low <= high)) return {layer.begin, layer.end};
    const int group = group_of_key(keys[layer.begin]);
    const int begin = first_from(sort_key(group, low), layer.begin, layer.end);
    return {begin, first_from(sort_key(group, high) + 1, begin, layer.end)};
  }

  template <class Spatial, class Timed>
  DEKKO_INLINE int rows_of(Slot slot, const Line& line, int side, const Spatial& spatial,
                           const Timed& timed) const {
    return for_each_row(cuts, slot.kind, hits[slot.row], more[slot.row], line, side, spatial,
                        timed);
  }

  /// Sum over the hit's rows of pull-cut^2 - chi2. Sets the side of a straw.
  DEKKO_INLINE double gain_of(Slot slot, const Line& line, int& side) const {
    double gain = 0;
    const auto add = [&](const Row& row) { gain += cuts.pull_squared - row.chi2(); };
    side = rows_of(slot, line, 0, add, add);
    return gain;
  }

 private:
  DEKKO_INLINE int first_from(int key, int begin, int end) const {
    DEKKO_ROLLED
    for (int length = end - begin; length > 0;) {
      const int half = length / 2;
      const bool below = keys[begin + half] < key;
      begin += below ? half + 1 : 0;
      length = below ? length - half - 1 : half;
    }
    return begin;
  }
};

struct Batch {
  Cuts cuts;
  Status* status;
  int buckets;
  int large_buckets;

  // By point.
  Kind* kinds;
  int* point_keys;
  Hit* hits;
  MoreRows* more;

  // By bucket. Each `first_` array holds counts until it is scanned, and has one entry more.
  Bucket* bucket;
  int* large;  ///< The large buckets, in any order.
  int* first_slot;
  int* first_member;
  int* first_candidate;
  int* first_segment;
  int* first_hit;

  // By slot, as in BucketView.
  Slot* slots;
  int* keys;
  int* ranks;
  PlaneHit* plane;
  Layer* layers;
  Drift* drifts;
  core::Quad<float>* rough;
  double* values;  ///< Scratch: one number and two list entries for each slot.
  Member* lists;
  FittedSegment* segments;  ///< One for every `min_segment_hits` slots.

  PooledTangent* tangents;
  std::int64_t tangent_capacity;
  Candidate* candidates;
  Member* members;

  DEKKO_INLINE BucketView view(int index) const {
    const Bucket b = bucket[index];
    const int first = first_slot[index];
    const std::int64_t first_drift = std::int64_t{first} * cuts.hypotheses;
    return {cuts,
            b,
            hits + b.first_point,
            more + b.first_point,
            slots + first,
            keys + first,
            ranks + first,
            plane + first,
            layers + first,
            drifts + first_drift,
            rough + first_drift};
  }

  DEKKO_INLINE FittedSegment* segments_of(int index) const {
    return segments + first_slot[index] / min_segment_hits;
  }
};

}  // namespace dekko::muon
