/// For a batch with irregular buckets only: measures each bucket's points again in the frame of its
/// chamber, with layers from z where the ids do not give them, and turns the segments back.
#pragma once

#include "muon/kernels/prepare.hpp"
#include "muon/kernels/rows.hpp"

namespace dekko::muon {

class BucketAlignment {
 public:
  DEKKO_INLINE BucketAlignment(const Input& input, const Batch& batch, int index,
                               const Subwarp& subwarp)
      : input_(input),
        batch_(batch),
        subwarp_(subwarp),
        index_(index),
        first_point_(batch.bucket[index].first_point),
        first_slot_(batch.first_slot[index]),
        size_(batch.bucket[index].size),
        heights_(batch.values + first_slot_),
        groups_(batch.keys + first_slot_),
        lowest_(batch.ranks + first_slot_) {}

  /// From here on the bucket has its own copy of its points, in the places of its slots.
  DEKKO_INLINE void run() const {
    const bool irregular = batch_.bucket[index_].irregular;
    const Vector3 normal = irregular ? find_normal() : Vector3{};
    if (irregular) find_groups(normal);
    const Frame frame = subwarp_.lead([&] {
      batch_.bucket[index_].first_point = first_slot_;
      return batch_.frames[index_] = irregular ? find_frame(normal) : Frame{};
    });
    subwarp_.for_each(0, size_, [&](int row) {
      SpacePoint point = point_of(row);
      if (irregular && groups_[row] >= 0) point.id.layer = groups_[row] % layers + 1;
      if (frame.is_turned()) {
        point.position = frame.into(point.position);
        point.direction = snapped(frame.into(normalised(point.direction)));
        point.to_next = snapped(frame.into(normalised(point.to_next)));
      }
      store_point(batch_, point, first_slot_ + row, 0);
    });
  }

 private:
  static constexpr int layers = 16;  ///< Groups of one technology and eta flag.
  /// A sensor tells the frame only if it lies within 41 degrees of the given one.
  static constexpr double least_cosine = 0.75;
  /// How far a layer may rise along y, in the frame that its normal gives.
  static constexpr double layer_slope = 0.2;

  DEKKO_INLINE SpacePoint point_of(int row) const {
    return point_at(input_.points, first_point_ + row, input_.points.time != nullptr);
  }

  /// Takes off what is left of rounding to float32 or to six digits, which keeps the fast paths.
  DEKKO_INLINE static Vector3 snapped(const Vector3& unit) {
    const auto snap = [](double x) {
      return core::abs(x) < 1e-6 ? 0 : core::abs(x) < 1 - 1e-12 ? x : x < 0 ? -1 : 1;
    };
    return {snap(unit.x), snap(unit.y), snap(unit.z)};
  }

  /// That of the first strip, or else of the first straw, whose `to_next` nothing else uses.
  DEKKO_INLINE Vector3 find_normal() const {
    Best<Vector3> best;
    subwarp_.for_each(0, size_, [&](int row) {
      const SpacePoint point = point_of(row);
      if (!point.id.measures_eta && !point.id.measures_phi) return;
      const Vector3 k = normalised(cross(normalised(point.direction), normalised(point.to_next)));
      if (!(core::abs(k.z) >= least_cosine)) return;
      best.merge({point.id.is_straw() ? 0. : 1., row, (k.z < 0 ? -1 : 1) * k});
    });
    best = subwarp_.merged(best);
    return best.found() && (best.payload.x != 0 || best.payload.y != 0) ? best.payload
                                                                        : Vector3{0, 0, 1};
  }

  DEKKO_INLINE void find_groups(const Vector3& normal) const {
    subwarp_.for_each(0, size_, [&](int row) {
      const SpacePoint point = point_of(row);
      const bool in_use = point.id.measures_eta || point.id.measures_phi;
      groups_[row] = in_use ? group_of(point.id) : -1;
      heights_[row] = dot(point.position, normal);
    });
    subwarp_.sync();
    if (has_stacked_hits()) number_layers();
  }

  /// Whether two hits have one layer in their ids, but lie above each other.
  DEKKO_INLINE bool has_stacked_hits() const {
    const Span<const double> y = input_.points.position_y + first_point_;
    Any stacked;
    subwarp_.for_each(0, size_, [&](int row) {
      if (groups_[row] < 0) return;
      DEKKO_ROLLED
      for (int other = 0; other < row && stacked.set == 0; ++other) {
        if (groups_[other] != groups_[row]) continue;
        const double room = layer_gap + layer_slope * core::abs(y[other] - y[row]);
        stacked.set = static_cast<int>(core::abs(heights_[other] - heights_[row]) > room);
      }
    });
    return subwarp_.merged(stacked).set != 0;
  }

  DEKKO_INLINE bool same_technology(int row, int other) const {
    return groups_[other] >= 0 && groups_[other] / layers == groups_[row] / layers;
  }

  /// A layer starts at each hit that has none of its technology just below it. Beyond 16 layers,
  /// neighbours share a number.
  DEKKO_INLINE void number_layers() const {
    subwarp_.for_each(0, size_, [&](int row) {
      bool lowest = groups_[row] >= 0;
      DEKKO_ROLLED
      for (int other = 0; other < size_ && lowest; ++other) {
        const double depth = heights_[row] - heights_[other];
        const bool below = depth > 0 || (depth == 0 && other < row);
        lowest = !(same_technology(row, other) && below && depth <= layer_gap);
      }
      lowest_[row] = static_cast<int>(lowest);
    });
    subwarp_.sync();
    const Span<Member> numbers = batch_.scratch_of(index_).lists;
    subwarp_.for_each(0, size_, [&](int row) {
      int all = 0, up_to = 0;
      DEKKO_ROLLED
      for (int other = 0; other < size_; ++other) {
        if (lowest_[other] == 0 || !same_technology(row, other)) continue;
        ++all;
        up_to += static_cast<int>(heights_[other] <= heights_[row]);
      }
      numbers[row].bits = core::max(up_to - 1, 0) * layers / core::max(all, +layers);
    });
    subwarp_.sync();
    subwarp_.for_each(0, size_, [&](int row) {
      if (groups_[row] >= 0) groups_[row] += numbers[row].bits - groups_[row] % layers;
    });
  }

  /// The wires of each layer, or without wires its precision strips, have one vote on the x axis.
  /// The median outvotes stereo layers.
  DEKKO_INLINE Frame find_frame(const Vector3& normal) const {
    const Span<XPoint> votes = batch_.scratch_of(index_).x_points;
    int count = 0;
    DEKKO_ROLLED
    for (int end = layers; end <= Kind::trigger_group && count == 0; end *= 4) {
      std::uint64_t voted = 0;
      DEKKO_ROLLED
      for (int row = 0; row < size_; ++row) {
        const int group = groups_[row];
        if (group < 0 || group >= end || (voted >> group & 1) != 0) continue;
        const Vector3 e = normalised(point_of(row).direction);
        if (!(core::abs(e.x) >= least_cosine)) continue;
        voted |= std::uint64_t{1} << group;
        votes[count++] = {e.y / e.x, e.z / e.x, 0, 0};
      }
    }
    const Vector3 along{1, median(count, [&](int i) { return votes[i].x; }),
                        median(count, [&](int i) { return votes[i].z; })};
    // The search does not mind a slight turn about the wires.
    if (along.y == 0 && along.z == 0 && core::abs(normal.y) <= negligible_component) return {};
    const Vector3 x = normalised(along), y = normalised(cross(normal, x));
    return {x, y, cross(x, y)};
  }

  /// Of two middle values, the one nearer to 0.
  template <class Value>
  DEKKO_INLINE static double median(int count, const Value& value) {
    double found = count > 0 ? core::double_infinity : 0;
    DEKKO_ROLLED
    for (int i = 0; i < count; ++i) {
      const double own = value(i);
      if (!(core::abs(own) < core::abs(found))) continue;
      int below = 0, above = 0;
      DEKKO_ROLLED
      for (int other = 0; other < count; ++other) {
        below += static_cast<int>(value(other) < own);
        above += static_cast<int>(value(other) > own);
      }
      if (2 * core::max(below, above) <= count) found = own;
    }
    return found;
  }

  const Input& input_;
  const Batch& batch_;
  const Subwarp& subwarp_;
  int index_, first_point_, first_slot_, size_;
  // By row, in arrays that the next stage overwrites.
  Span<double> heights_;
  Span<int> groups_;  ///< -1 for a masked point.
  Span<int> lowest_;
};

struct AlignBuckets : EveryBucket {
  Input input;
  Batch batch;

  DEKKO_INLINE void operator()(int index, const Subwarp& subwarp) const {
    BucketAlignment(input, batch, index, subwarp).run();
  }
};

/// Takes the written segments of one bucket from its chamber's frame to the given one.
struct TurnSegmentsBack {
  WriteRows rows;

  KOKKOS_FUNCTION void operator()(int index) const {
    const Frame frame = rows.batch.frames[index];
    if (!frame.is_turned()) return;
    const Span<const int> first = rows.batch.first_segment + index;
    DEKKO_ROLLED
    for (int row = first[0]; row < first[1]; ++row) turn(frame, rows.batch.bucket[index], row);
  }

  DEKKO_INLINE void turn(const Frame& frame, const Bucket& bucket, int row) const {
    const Segments<kernel::Spans>& out = rows.out;
    const Line line{out.y0[row], out.tan_beta[row], out.x0[row], out.tan_alpha[row], out.t0[row]};
    // A side is counted from the direction (a, b, 1), which may come out reversed.
    const int sign = frame.out_of({line.a, line.b, 1}).z < 0 ? -1 : 1;
    double z_sum = 0;
    int x_hits = 0;
    DEKKO_ROLLED
    for (std::int64_t i = rows.hit_offsets[row]; i < rows.hit_offsets[row + 1]; ++i) {
      const int point = bucket.first_point + rows.out_hits.space_point[i] - bucket.start;
      rows.out_hits.side[i] = static_cast<std::int8_t>(sign * rows.out_hits.side[i]);
      if (!rows.batch.kinds[point].is(Kind::measures_x)) continue;
      z_sum += rows.batch.hits[point].position.z;
      ++x_hits;
    }
    const double z = z_sum / core::max(x_hits, 1);
    const auto given = [&](int parameter, double step) {
      const auto by = [&](int i) { return i == parameter ? step : 0; };
      return in_given_frame(frame, out.fitted[row], z,
                            {line.y0 + by(0), line.b + by(1), line.x0 + by(2), line.a + by(3), 0});
    };

    // NOLINTBEGIN(modernize-avoid-c-arrays)
    double jacobian[5][5] = {}, old[5][5];
    // NOLINTEND(modernize-avoid-c-arrays)
    jacobian[4][4] = 1;
    DEKKO_ROLLED
    for (int k = 0; k < 4; ++k) {
      const double step = k % 2 == 0 ? 1 : 0x1p-16;  // The map is linear in y0 and x0.
      const Line up = given(k, step), down = given(k, -step);
      jacobian[0][k] = (up.y0 - down.y0) / (2 * step);
      jacobian[1][k] = (up.b - down.b) / (2 * step);
      jacobian[2][k] = (up.x0 - down.x0) / (2 * step);
      jacobian[3][k] = (up.a - down.a) / (2 * step);
    }
    for (int i = 0, entry = 0; i < 5; ++i) {
      for (int j = i; j < 5; ++j) old[i][j] = old[j][i] = rows.covariance[entry++][row];
    }
    for (int i = 0, entry = 0; i < 5; ++i) {
      for (int j = i; j < 5; ++j) {
        double sum = 0;
        DEKKO_ROLLED
        for (int k = 0; k < 25; ++k)
          sum += jacobian[i][k / 5] * old[k / 5][k % 5] * jacobian[j][k % 5];
        rows.covariance[entry++][row] = sum;
      }
    }
    Line turned = given(0, 0);
    turned.t0 = line.t0;
    rows.write_line(turned, row);
  }

  /// What is not fitted stays 0: the line slides along the wires, about its point at `z`.
  DEKKO_INLINE static Line in_given_frame(const Frame& frame, int fitted, double z,
                                          const Line& line) {
    const bool has_x0 = (fitted & 4) != 0, has_a = (fitted & 8) != 0;
    Vector3 d = frame.out_of({line.a, line.b, 1});
    Vector3 p = frame.out_of({line.x0 + line.a * z, line.y0 + line.b * z, z});
    if (!has_a) d = d - (d.x / frame.x.x) * frame.x;
    if (!has_x0) p = p - (p.x / frame.x.x) * frame.x;
    const double a = has_a ? d.x / d.z : 0, b = d.y / d.z;
    return {p.y - b * p.z, b, has_x0 ? p.x - a * p.z : 0, a, 0};
  }
};

}  // namespace dekko::muon
