/// What the stages hand to each other. A bucket has one *slot* for each of its points, sorted
/// by group and then by y, so buckets that overlap keep their own state. Sums run in slot order.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>

#include "kernel/lanes.hpp"
#include "kernel/team.hpp"
#include "muon/kernels/tuning.hpp"
#include "muon/residuals.hpp"

namespace dekko::muon {

/// The step that a small bucket waits for. Only a review has a list unless the steps of a round are
/// launched apart.
enum Sequel { review_next, open_next, fit_next, refit_next, sequels, finished = sequels };

/// All that the host needs to learn from the kernels, without padding, so that one copy fetches it.
struct Status {
  kernel::CountPair slots = 0;
  kernel::CountPair tangents = 0;  ///< Blocks, also those beyond the pool's capacity.
  std::int64_t members = 0;        ///< Room for the hits of all segments.
  int first_bad_point_offset = INT_MAX;
  int first_bad_bucket_offset = INT_MAX;
  int first_bad_point = INT_MAX;
  int first_bad_bucket = INT_MAX;
  int large_buckets = 0;
  int irregular_buckets = 0;
  int failed_fits = 0;
  int segments = 0;
  int segment_hits = 0;
  Kokkos::Array<int, sequels> queued = {};  ///< The length of each Sequel's list.
  int unused = 0;  ///< In place of padding, which the copy would read uninitialized.
};

/// Beyond this many points, a search looks only into a window of each layer, the tangents are
/// spread over many waves, and a whole wave shares the fit.
inline constexpr int small_bucket_size = 64;

/// Hits of one technology that are further apart than this in z, in mm, can be told to lie in
/// different layers.
inline constexpr double layer_gap = 3;

struct Bucket {
  int first_point;  ///< In the batch.
  int start;        ///< In its event.
  int index;        ///< In its event.
  int size;
  /// The ends of the slots with straws, with precision technologies, with the eta flag, and in use.
  int straws_end, precision_end, eta_end, used_end;
  int layers;      ///< Groups with the eta flag.
  int ranks;       ///< Those that hold a precision hit.
  int need;        ///< Fewest precision layers on a segment.
  int x_begin;     ///< The first slot with an x hit, or `size`.
  bool irregular;  ///< It may be turned, or have ids that do not give its layers.

  DEKKO_INLINE static Bucket of(int first_point, int start, int index, int size) {
    return {first_point, start, index, size, 0, 0, 0, 0, 0, 0, 0, size, false};
  }
  DEKKO_INLINE bool is_large() const { return size > small_bucket_size; }
};

struct alignas(16) Slot {
  int row;  ///< In the bucket.
  Kind kind;
  double weight;  ///< Of the first row.
};

/// A hit in the y-z plane.
struct alignas(16) PlaneHit {
  double y, z;
  double drift;  ///< As in Hit, but 0 for a strip.
  double cut;    ///< pull-cut x sigma, or -infinity unless the hit is bending and free.
};

struct Layer {
  int begin, end;
  int precision_hits;
  /// In a large bucket, with room for rounding: all hits lie within `spread` of this z, can match
  /// no line further away than `reach`, and drift no faster than `speed`.
  float z, spread, reach, speed;
  bool uneven;     ///< Its hits may not all lie in one plane.
  double first_z;  ///< Of the precision hit in the lowest row.
};

/// A common tangent of two anchors, for one t0 hypothesis. `Int` is an int, or a block of them.
template <class Int>
struct TangentOf {
  Int anchors;  ///< The slots, as first << 16 | second.
  Int variant;  ///< hypothesis << 2 | (first side < 0) << 1 | (second side < 0)

  DEKKO_INLINE Int first() const { return anchors >> 16; }
  DEKKO_INLINE Int second() const { return anchors & 0xFFFF; }
  DEKKO_INLINE Int first_side() const { return 1 - (variant & 2); }
  DEKKO_INLINE Int second_side() const { return 1 - 2 * (variant & 1); }
  DEKKO_INLINE Int hypothesis() const { return variant >> 2; }

  DEKKO_INLINE TangentOf<int> operator[](int lane) const {
    return {kernel::in_block(anchors, lane), kernel::in_block(variant, lane)};
  }
};
using Tangent = TangentOf<int>;
/// Of one bucket and hypothesis. The last may be repeated to fill the block.
using Tangents = TangentOf<kernel::Ints>;

struct alignas(std::max<std::size_t>(16, alignof(Tangents))) TangentBlock {
  Tangents tangents;
  int bucket;
  int place;  ///< Among its bucket's blocks.
};

/// In a small bucket, each slot has a bit of its own. In a large one, a bit stands for a 64th of
/// each layer, by y, and so a set may seem to hold more.
struct HitSet {
  static constexpr int size = 64;
  static_assert(small_bucket_size <= size);

  DEKKO_INLINE static HitSet of(int bit) { return {std::uint64_t{1} << bit}; }
  DEKKO_INLINE void merge(const HitSet& other) { bits |= other.bits; }
  /// For a block.
  DEKKO_INLINE kernel::Mask has(kernel::Ints bit) const {
    using kernel::splat;
    return (kernel::blend(bit < 32, splat(low()), splat(high())) >> (bit & 31) & 1) != 0;
  }
  DEKKO_INLINE int low() const { return static_cast<int>(bits); }
  DEKKO_INLINE int high() const { return static_cast<int>(bits >> 32); }

  std::uint64_t bits = 0;
};

/// One for each lane of a block.
struct HitSets {
  DEKKO_INLINE void add(kernel::Mask lanes, HitSet hits) {
    low |= kernel::only(lanes, kernel::splat(hits.low()));
    high |= kernel::only(lanes, kernel::splat(hits.high()));
  }
  /// A bit for each lane that has one of these hits.
  DEKKO_INLINE unsigned meet(HitSet hits) const {
    return kernel::block_bits(((low & hits.low()) | (high & hits.high())) != 0);
  }

  kernel::Ints low, high;
};

/// Tangents after their refinement.
struct alignas(TangentBlock) CandidateBlock {
  static constexpr double dropped = -core::double_infinity;

  kernel::Doubles score;
  Tangents tangents;
  HitSets selected;  ///< The result depends on no other hit. Empty if it is dropped for good.
  kernel::Doubles y0, b, t0_shift;
};

struct CandidatePlace {
  int block, lane;
};

/// What a bucket's rounds, and the steps of one, hand on.
struct alignas(16) RoundState {
  Line line{};
  CandidatePlace winner{};
  int segments = 0, members = 0, failed_fits = 0;
  int choices = 0;  ///< The number of hits that the next fit starts from.
  bool has_x_rival = false;
  bool fitted = false;
};

/// A hit of a segment: row << 16 | slot << 1 | (side < 0), which orders as the rows do.
template <class Int>
struct MemberOf {
  Int bits;

  DEKKO_INLINE static MemberOf of(Int row, Int slot, bool negative = false) {
    return {row << 16 | slot << 1 | static_cast<int>(negative)};
  }
  DEKKO_INLINE Int row() const { return bits >> 16; }
  DEKKO_INLINE Int slot() const { return (bits & 0xFFFF) >> 1; }
  DEKKO_INLINE Int side() const { return 1 - 2 * (bits & 1); }
};
using Member = MemberOf<int>;

struct alignas(16) FittedSegment {
  Line line;
  double chi2;
  double covariance[15];  // NOLINT(modernize-avoid-c-arrays): the upper triangle.
  double mirror_chi2;
  struct {
    double y0, b, t0;
  } rival;  ///< In the y-z plane, if there is Ambiguity::other_line.
  int ndf, layers, fitted, ambiguous;
  bool shares_x;              ///< It has an x hit that another segment could take too.
  int first_member, members;  ///< In its bucket's list.
  int first_row;              ///< The lowest of its precision hits.
};

/// An x hit as seen from a line in the y-z plane: its gain is `gain` - `weight` (miss in x)^2.
struct alignas(16) XPoint {
  double x, z, weight, gain;
};

/// A bucket's scratch: for each slot one number, one point, and `list_count` entries.
struct Scratch {
  static constexpr int list_count = 3;

  Span<double> values;
  Span<XPoint> x_points;
  Span<Member> lists;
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
  Span<const Hit> hits;  ///< These two go by row, the others by slot.
  Span<const MoreRows> more;
  Span<Slot> slots;
  Span<int> keys;
  Span<int> ranks;  ///< Of a precision hit's layer, or -1.
  Span<PlaneHit> plane;
  Span<Layer> layers;
  /// For each hypothesis in turn: drifts, only with fit_t0; and in float32 y, z, the radius and a
  /// tolerance that covers their rounding.
  Span<Drift> drifts;
  Span<kernel::Quad<float>> rough;

  DEKKO_INLINE Span<Drift> drifts_of(int hypothesis) const {
    return cuts.fit_t0 ? drifts + hypothesis * bucket.size : nullptr;
  }
  DEKKO_INLINE double radius_of(int hypothesis, int slot) const {
    return cuts.fit_t0 ? drifts[hypothesis * bucket.size + slot].radius : plane[slot].drift;
  }

  /// For a block of slots: their y and z, and their radii.
  DEKKO_INLINE kernel::DoublePair positions_of(kernel::Ints slot) const {
    return kernel::gather_pairs(plane, slot);
  }
  DEKKO_INLINE kernel::Doubles radii_of(int hypothesis, kernel::Ints slot) const {
    return kernel::gather_doubles(slot, [&](int i) { return radius_of(hypothesis, i); });
  }

  /// The slots of a layer that may have a y from `low` to `high`, which are not NaN.
  DEKKO_INLINE SlotRange window(const Layer& layer, float low, float high) const {
    const int group = group_of_key(keys[layer.begin]);
    const int begin = first_from(sort_key(group, low), layer.begin, layer.end);
    return {begin, first_from(sort_key(group, high) + 1, begin, layer.end)};
  }

  /// What `rows_of` will read, unless the hit is a straw that is not plain.
  DEKKO_INLINE int touch_hit(int slot, int row) const {
    using kernel::touch;
    const bool is_straw = slot < bucket.straws_end;
    const auto both_halves = [&](auto record) {
      return touch(record, !is_straw) |
             touch(kernel::span_cast<const double>(record) + 4, !is_straw);
    };
    return touch(slots + slot) | touch(plane + slot, is_straw) | both_halves(hits + row) |
           both_halves(more + row);
  }

  /// As for_each_row.
  template <class Spatial, class Timed>
  DEKKO_INLINE int rows_of(int index, const Track& track, int side, const Spatial& spatial,
                           const Timed& timed) const {
    const Slot slot = slots[index];
    if (!slot.kind.is(Kind::plain)) {
      return for_each_row(cuts, slot.kind, hits[slot.row], more[slot.row], track, side, spatial,
                          timed);
    }
    const PlaneHit hit = plane[index];
    const double rise = hit.y - track.y0, distance = (rise - track.b * hit.z) * track.cosine;
    side = side_of(side, distance);
    const Drift drift = drift_on(cuts, hit.drift, track);
    const double by_y0 = -side * track.cosine;
    const double z = (rise * track.b + hit.z) * (track.cosine * track.cosine);
    spatial(
        Row{side * distance - drift.radius, slot.weight, {by_y0, by_y0 * z, 0, 0, drift.speed}});
    return side;
  }

  /// Sum over the hit's rows of pull-cut^2 - chi2. Sets the side of a straw.
  DEKKO_INLINE double gain_of(int index, const Track& track, int& side) const {
    double gain = 0;
    const auto add = [&](const Row& row) { gain += cuts.pull_squared - row.chi2(); };
    side = rows_of(index, track, 0, add, add);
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
  Span<Status> status;
  int buckets;
  int large_buckets;

  // By point, or by slot once the buckets are aligned.
  Span<Kind> kinds;
  Span<int> point_keys;
  Span<Hit> hits;
  Span<MoreRows> more;

  // By bucket. Each `first_` array holds counts until it is scanned, and has one entry more.
  Span<Bucket> bucket;
  Span<int> large;          ///< The large buckets, in any order.
  Span<int> queues;         ///< A list of small ones for each Sequel, in any order.
  Span<RoundState> states;  ///< These two only while steps are launched apart.
  Span<int> ordered;
  Span<Frame> frames;  ///< Only once they are aligned.
  Span<int> first_slot;
  Span<int> first_member;
  Span<int> first_candidate;
  Span<int> first_segment;
  Span<int> first_hit;

  // By slot, as in BucketView.
  Span<Slot> slots;
  Span<int> keys;
  Span<int> ranks;
  Span<PlaneHit> plane;
  Span<Layer> layers;
  Span<Drift> drifts;
  Span<kernel::Quad<float>> rough;
  Span<double> values;  ///< These three as in Scratch.
  Span<XPoint> x_points;
  Span<Member> lists;
  Span<FittedSegment> segments;  ///< One for every `min_segment_hits` slots.

  Span<TangentBlock> tangents;
  std::int64_t tangent_capacity;
  Span<CandidateBlock> candidates;
  Span<Member> members;

  DEKKO_INLINE Span<int> queue(Sequel sequel) const {
    return kernel::subspan(queues, std::int64_t{sequel} * buckets, buckets);
  }
  /// Its i-th bucket, or `buckets` if there are fewer.
  DEKKO_INLINE int queued(Sequel sequel, int i) const {
    return i < status->queued[sequel] ? queue(sequel)[i] : buckets;
  }

  DEKKO_INLINE CandidateBlock& candidates_of(const TangentBlock& pooled) const {
    return candidates[first_candidate[pooled.bucket] + pooled.place];
  }

  /// With fit_t0 as a constant, which spares a compiler many tests and registers.
  template <bool FitT0>
  DEKKO_INLINE Cuts known_cuts() const {
    Cuts known = cuts;
    known.fit_t0 = FitT0;
    return known;
  }

  DEKKO_INLINE BucketView view(int index) const { return view(index, cuts); }
  DEKKO_INLINE BucketView view(int index, const Cuts& cuts) const {
    using kernel::subspan;
    const Bucket b = bucket[index];
    const int first = first_slot[index];
    const std::int64_t first_drift = std::int64_t{first} * cuts.hypotheses;
    return {cuts,
            b,
            subspan(hits, b.first_point, b.size),
            subspan(more, b.first_point, b.size),
            subspan(slots, first, b.size),
            subspan(keys, first, b.size),
            subspan(ranks, first, b.size),
            subspan(plane, first, b.size),
            subspan(layers, first, b.size),
            cuts.fit_t0 ? subspan(drifts, first_drift, b.size * cuts.hypotheses) : nullptr,
            subspan(rough, first_drift, b.size * cuts.hypotheses)};
  }

  /// Of a bucket's first hits and segments, as a CPU's own prefetcher loses track of so many
  /// arrays.
  DEKKO_INLINE void prefetch(int index) const {
    using namespace kernel;
    const BucketView next = view(index);
    const int n = min(next.bucket.size, +small_bucket_size);
    prefetch_lines(next.slots, n);
    prefetch_lines(next.plane, n);
    prefetch_lines(segments_of(index), min(n / min_segment_hits, 2));
    for (int row = 0; row < n; ++row) {
      if (kinds[next.bucket.first_point + row].is(Kind::plain)) continue;
      kernel::prefetch(next.hits + row);
      kernel::prefetch(next.more + row);
    }
  }

  DEKKO_INLINE Scratch scratch_of(int index) const {
    const int first = first_slot[index];
    const int n = bucket[index].size;
    return {kernel::subspan(values, first, n), kernel::subspan(x_points, first, n),
            kernel::subspan(lists, Scratch::list_count * first, Scratch::list_count * n)};
  }

  DEKKO_INLINE Span<FittedSegment> segments_of(int index) const {
    return segments + first_slot[index] / min_segment_hits;
  }
};

}  // namespace dekko::muon
