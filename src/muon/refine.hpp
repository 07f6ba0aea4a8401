/// Stage 4: one thread moves a tangent by one Gauss-Newton step in the y-z plane, and scores it.
#pragma once

#include "muon/normal_equations.hpp"
#include "muon/selection.hpp"

namespace dekko::muon {

/// A line in the y-z plane, with the radii of one t0 hypothesis.
class PlaneLine {
 public:
  struct Tally {
    double score;
    bool enough;
  };

  /// The delay lies within `slack` of the hypothesis plus `shift`.
  DEKKO_INLINE PlaneLine(const BucketView& view, int hypothesis, double y0, double b, double shift,
                         double slack)
      : view_(view),
        drifts_(view.drifts + hypothesis * view.bucket.size),
        y0_(y0),
        b_(b),
        secant_(core::sqrt(1 + b * b)),
        cosine_(1 / secant_),
        shift_(shift),
        slack_(slack),
        t0_(view.cuts.t0_of(hypothesis) + shift) {}

  /// Calls take(slot) for each selected hit.
  template <class Take>
  DEKKO_INLINE Tally select(const Take& take) const {
    const Bucket& bucket = view_.bucket;
    Selection<Take> selection(take);
    // A small bucket is two runs, of straws and of strips.
    const int runs = bucket.is_large() ? bucket.layers : 2;
    DEKKO_ROLLED
    for (int run = 0; run < runs; ++run) {
      const SlotRange range = bucket.is_large() ? window(view_.layers[run])
                              : run == 0        ? SlotRange{0, bucket.straws_end}
                                                : SlotRange{bucket.straws_end, bucket.eta_end};
      const double scale = range.begin < bucket.straws_end ? cosine_ : 1;
      for_each_passing(
          range, [&](int i) { return core::abs(residual(i, scale)) < tolerance(i); },
          [&](int i) { offer(i, scale, selection); });
    }
    selection.finish();
    return {selection.score(), selection.layers() >= bucket.need};
  }

  /// Adds the rows of a hit, in the parameters y0, b and t0.
  DEKKO_INLINE void add(int i, NormalEquations<3>& equations) const {
    const PlaneHit& hit = view_.plane[i];
    const double above = hit.y - y0_ - b_ * hit.z;
    if (i < view_.bucket.straws_end) {
      const double by_y0 = above >= 0 ? -cosine_ : cosine_;
      const double z = ((hit.y - y0_) * b_ + hit.z) * (cosine_ * cosine_);
      const double by[3] = {by_y0, by_y0 * z, drifts_[i].speed};  // NOLINT(*-avoid-c-arrays)
      equations.add<2>(by, residual(i, cosine_), hit.weight);
      if (view_.cuts.fit_t0) equations.add_to_row(2, by, residual(i, cosine_), hit.weight);
      return;
    }
    equations.add<2>({-1, -hit.z, 0}, above, hit.weight);
    const Slot slot = view_.slots[i];
    if (!slot.kind.is(Kind::time_row)) return;
    equations.add_to_row(2, {0, 0, -1}, view_.hits[slot.row].drift - t0_,
                         view_.more[slot.row].time_weight);
  }

 private:
  /// A strip has no radius and a scale of 1, so this is its residual but for the sign.
  DEKKO_INLINE double residual(int i, double scale) const {
    const PlaneHit& hit = view_.plane[i];
    const double radius =
        view_.cuts.fit_t0 ? drifts_[i].radius - drifts_[i].speed * shift_ : drifts_[i].radius;
    return core::abs(hit.y - y0_ - b_ * hit.z) * scale - radius;
  }

  DEKKO_INLINE double tolerance(int i) const {
    const double cut = view_.plane[i].cut;
    return view_.cuts.fit_t0 ? cut + core::abs(drifts_[i].speed) * slack_ : cut;
  }

  template <class Take>
  DEKKO_INLINE void offer(int i, double scale, Selection<Take>& selection) const {
    const Cuts& cuts = view_.cuts;
    const Slot slot = view_.slots[i];
    const double miss = residual(i, scale);
    double gain = cuts.pull_squared - miss * miss * view_.plane[i].weight;
    if (slot.kind.is(Kind::time_row)) {
      const double late = view_.hits[slot.row].drift - t0_;
      const double weight = view_.more[slot.row].time_weight;
      if (!(core::abs(late) < cuts.pull / core::sqrt(weight) + slack_)) return;
      gain += cuts.pull_squared - late * late * weight;
    }
    selection.offer(i, slot, gain);
  }

  DEKKO_INLINE SlotRange window(const Layer& layer) const {
    const double centre = y0_ + b_ * layer.z;
    const double half = (layer.reach + layer.spread + layer.speed * core::abs(shift_)) * secant_;
    return view_.window(layer, static_cast<float>(centre - half),
                        static_cast<float>(centre + half));
  }

  const BucketView& view_;
  const Drift* drifts_;
  double y0_, b_, secant_, cosine_;
  double shift_, slack_, t0_;
};

DEKKO_INLINE PlaneLine moved_line(const BucketView& view, const Candidate& candidate) {
  return {view, candidate.tangent.hypothesis(), candidate.y0, candidate.b, candidate.t0_shift, 0};
}

DEKKO_INLINE Candidate refine(const BucketView& view, Tangent tangent) {
  const Cuts& cuts = view.cuts;
  Candidate candidate{Candidate::dropped, tangent, {}, 0, 0, 0};
  const Drift* const drifts = view.drifts + tangent.hypothesis() * view.bucket.size;
  const PlaneHit &first = view.plane[tangent.first()], &second = view.plane[tangent.second()];
  const double r1 = (1 - (tangent.variant & 2)) * drifts[tangent.first()].radius;
  const double r2 = (1 - 2 * (tangent.variant & 1)) * drifts[tangent.second()].radius;
  const double dy = second.y - first.y, dz = second.z - first.z, step = r2 - r1;
  const double square = dy * dy + dz * dz - step * step;
  const double length = core::sqrt(square), run = length * dz + step * dy;
  const double b = (length * dy - step * dz) / run;
  if (!(square > 0 && run > 0 && core::abs(b) <= cuts.max_slope)) return candidate;
  const double y0 = first.y - b * first.z - r1 * core::sqrt(1 + b * b);

  Span span;
  NormalEquations<3> equations;
  const PlaneLine line(view, tangent.hypothesis(), y0, b, 0, cuts.t0_cell);
  const auto add = [&](int slot) {
    span.cover(view.plane[slot].y);
    line.add(slot, equations);
  };
  if (!line.select(add).enough) return candidate;
  equations.add_to_diagonal(2, cuts.fit_t0 ? 1 / (cuts.t0_cell * cuts.t0_cell) : 1);
  if (equations.factor()) {
    double move[3];  // NOLINT(modernize-avoid-c-arrays)
    equations.solve(move);
    candidate.y0 = y0 + move[0];
    candidate.b = b + move[1];
    candidate.t0_shift = move[2];
    const PlaneLine::Tally tally =
        moved_line(view, candidate).select([&](int slot) { span.cover(view.plane[slot].y); });
    if (tally.enough) candidate.score = tally.score;
  }
  candidate.span = span;
  return candidate;
}

struct RefineTangents {
  Batch batch;

  KOKKOS_FUNCTION void operator()(int i) const {
    const PooledTangent pooled = batch.tangents[i];
    batch.candidates[batch.first_candidate[pooled.bucket] + pooled.place] =
        refine(batch.view(pooled.bucket), pooled.tangent);
  }
};

}  // namespace dekko::muon
