/// Stage 4: moves each tangent by one Gauss-Newton step in the y-z plane, and scores it. A thread
/// takes a block of tangents through the hits together. A hit that a line does not select adds an
/// exact zero to its sums, so its result does not depend on its neighbours.
#pragma once

#include "muon/kernels/normal_equations.hpp"
#include "muon/kernels/selection.hpp"
#include "muon/kernels/tuning.hpp"

namespace dekko::muon {

/// A block of lines in the y-z plane, with the radii of one t0 hypothesis. NaN makes a line idle.
class PlaneLines {
  using Doubles = kernel::Doubles;
  using Lines = kernel::DoubleMask;

 public:
  using Equations = NormalEquations<3, Doubles>;

  struct Tally {
    Doubles score;
    kernel::Mask enough;
    HitSets hits;
  };

  /// The delay lies within `slack` of the hypothesis plus `shift`.
  DEKKO_INLINE PlaneLines(const BucketView& view, int hypothesis, const Doubles& y0,
                          const Doubles& b, const Doubles& shift, double slack)
      : y0_(y0),
        b_(b),
        secant_(core::sqrt(1 + b * b)),
        cosine_(1 / secant_),
        shift_(shift),
        t0_(view.cuts.t0_of(hypothesis) + shift),
        slack_(slack),
        view_(view),
        drifts_(view.drifts_of(hypothesis)) {}

  /// Calls take(slot, lines) for each selected hit.
  template <class Take>
  DEKKO_INLINE Tally select(const Take& take) const {
    const Bucket& bucket = view_.bucket;
    HitSets hits{};
    kernel::Ints layers{}, last_layer = kernel::splat(-1);
    const auto keep = [&](int slot, const Lines& lines) {
      using namespace kernel;
      take(slot, lines);
      const Kind kind = view_.slots[slot].kind;
      // Segments take no other hits.
      if (!kind.is(Kind::precision)) return;
      const Mask lanes = as_mask(lines);
      hits.add(lanes, HitSet::of(kind.set_bit()));
      count_if(layers, lanes & (last_layer < kind.group()));
      last_layer = blend(lanes, splat(kind.group()), last_layer);
    };
    Selection<Doubles, decltype(keep)> selection(view_.slots, keep);
    // A small bucket is two runs, of straws and of strips.
    const int runs = bucket.is_large() ? bucket.layers : 2;
    DEKKO_ROLLED
    for (int run = 0; run < runs; ++run) {
      const SlotRange range = bucket.is_large() ? window(view_.layers[run])
                              : run == 0        ? SlotRange{0, bucket.straws_end}
                                                : SlotRange{bucket.straws_end, bucket.eta_end};
      const Doubles scale = range.begin < bucket.straws_end ? cosine_ : Doubles(1);
      for_each_passing(
          range, [&](int i) { return kernel::any_in_block(within(i, residual(i, scale))); },
          [&](int i) { consider(i, residual(i, scale), selection); });
    }
    selection.finish();
    return {selection.score(), layers >= bucket.need, hits};
  }

  /// Adds the rows of a hit, in the parameters y0, b and t0.
  DEKKO_INLINE void add(int i, const Lines& lines, Equations& equations) const {
    using core::select;
    const PlaneHit& hit = view_.plane[i];
    const Slot& slot = view_.slots[i];
    const Doubles above = hit.y - y0_ - b_ * hit.z;
    const Doubles weight = select(lines, Doubles(slot.weight), Doubles(0));
    if (slot.kind.is(Kind::straw)) {
      const Doubles by_y0 = select(above >= 0., 0. - cosine_, cosine_);
      const Doubles by_b = by_y0 * (((hit.y - y0_) * b_ + hit.z) * (cosine_ * cosine_));
      const Doubles miss = residual(i, cosine_);
      equations.add<2>({by_y0, by_b, 0.}, miss, weight);
      if (view_.cuts.fit_t0) equations.add_to_row(2, {by_y0, by_b, drifts_[i].speed}, miss, weight);
      return;
    }
    equations.add<2>({-1., -hit.z, 0.}, above, weight);
    if (!slot.kind.is(Kind::time_row)) return;
    equations.add_to_row(2, {0., 0., -1.}, view_.hits[slot.row].drift - t0_,
                         select(lines, Doubles(view_.more[slot.row].time_weight), Doubles(0)));
  }

 private:
  /// A strip has no radius and a scale of 1, so this is its residual but for the sign.
  DEKKO_INLINE Doubles residual(int i, const Doubles& scale) const {
    const PlaneHit& hit = view_.plane[i];
    const Doubles distance = core::abs(hit.y - y0_ - b_ * hit.z) * scale;
    if (!view_.cuts.fit_t0) return distance - hit.drift;
    return distance - (drifts_[i].radius - drifts_[i].speed * shift_);
  }

  DEKKO_INLINE Lines within(int i, const Doubles& miss) const {
    const double cut = view_.plane[i].cut;
    return core::abs(miss) < (view_.cuts.fit_t0 ? cut + core::abs(drifts_[i].speed) * slack_ : cut);
  }

  template <class Take>
  DEKKO_INLINE void consider(int i, const Doubles& miss,
                             Selection<Doubles, Take>& selection) const {
    const Cuts& cuts = view_.cuts;
    const Slot& slot = view_.slots[i];
    Lines passes = within(i, miss);
    Doubles gain = cuts.pull_squared - miss * miss * slot.weight;
    if (slot.kind.is(Kind::time_row)) {
      const Doubles late = view_.hits[slot.row].drift - t0_;
      const double weight = view_.more[slot.row].time_weight;
      passes = passes & (core::abs(late) < cuts.pull / core::sqrt(weight) + slack_);
      if (!kernel::any_in_block(passes)) return;
      gain = gain + (cuts.pull_squared - late * late * weight);
    }
    selection.consider(i, gain, passes);
  }

  DEKKO_INLINE SlotRange window(const Layer& layer) const {
    const Doubles centre = y0_ + b_ * layer.z;
    const Doubles half = (layer.reach + layer.spread + layer.speed * core::abs(shift_)) * secant_;
    const Doubles far = core::double_infinity;
    const double low = kernel::block_min(core::min(centre - half, far));
    const double high = kernel::block_max(core::max(centre + half, 0. - far));
    return view_.window(layer, static_cast<float>(low), static_cast<float>(high));
  }

  Doubles y0_, b_, secant_, cosine_, shift_, t0_;
  double slack_;
  const BucketView& view_;
  Span<const Drift> drifts_;
};

/// Sets all of `block` but its tangents.
DEKKO_INLINE void refine(const BucketView& view, CandidateBlock& block) {
  using namespace kernel;
  const Cuts& cuts = view.cuts;
  const Tangents& tangents = block.tangents;
  const int hypothesis = tangents[0].hypothesis();
  const auto [y, z] = view.positions_of(tangents.first());
  const DoublePair other = view.positions_of(tangents.second());
  const Doubles dy = other.first - y, dz = other.second - z;
  const Doubles radius =
      to_double(tangents.first_side()) * view.radii_of(hypothesis, tangents.first());
  const Doubles step =
      to_double(tangents.second_side()) * view.radii_of(hypothesis, tangents.second()) - radius;
  const Doubles square = dy * dy + dz * dz - step * step;
  const Doubles length = sqrt(square), run = length * dz + step * dy;
  const Doubles b = (length * dy - step * dz) / run;
  // NOLINTNEXTLINE(misc-redundant-expression): a NaN.
  const Doubles idle = double_infinity - double_infinity;
  const Doubles y0 = select((square > 0.) & (run > 0.) & (abs(b) <= cuts.max_slope),
                            y - b * z - radius * sqrt(1 + b * b), idle);

  PlaneLines::Equations equations(cuts.fit_t0);
  const PlaneLines start(view, hypothesis, y0, b, 0., cuts.t0_cell);
  const PlaneLines::Tally first =
      start.select([&](int slot, const DoubleMask& lines) { start.add(slot, lines, equations); });
  block.score = CandidateBlock::dropped;
  block.selected = HitSets{};
  if (block_bits(first.enough) == 0) return;

  if (cuts.fit_t0) equations.add_to_diagonal(2, 1 / (cuts.t0_cell * cuts.t0_cell));
  const Mask moves = first.enough & as_mask(equations.factor());
  Doubles move[3];  // NOLINT(modernize-avoid-c-arrays)
  equations.solve(move);
  block.y0 = select(moves, y0 + move[0], idle);
  block.b = b + move[1];
  block.t0_shift = move[2];
  const PlaneLines::Tally second =
      PlaneLines(view, hypothesis, block.y0, block.b, block.t0_shift, 0)
          .select([](int /*slot*/, const DoubleMask& /*lines*/) {});
  block.score = select(second.enough, second.score, block.score);
  block.selected = HitSets{only(first.enough, first.hits.low | second.hits.low),
                           only(first.enough, first.hits.high | second.hits.high)};
}

template <bool FitT0>
struct RefineTangents {
  Batch batch;

  DEKKO_FLAT_KERNEL void operator()(int first, int n) const {
    kernel::for_each(n, [&](int i) {
      const Cuts cuts = batch.known_cuts<FitT0>();
      const TangentBlock& pooled = batch.tangents[first + i];
      CandidateBlock block{};
      block.tangents = pooled.tangents;
      const BucketView view = batch.view(pooled.bucket, cuts);
      // A bucket's blocks lie together, and share the touching of its hits.
      const auto touch_slot = [&](int slot) {
        const bool exists = slot < view.bucket.eta_end;
        return kernel::touch(view.plane + slot, exists) | kernel::touch(view.slots + slot, exists);
      };
      const int own = pooled.place % tuning::touched_slots;
      kernel::await(touch_slot(own) | touch_slot(own + tuning::touched_slots) |
                    kernel::touch(batch.first_candidate + pooled.bucket));
      refine(view, block);
      batch.candidates_of(pooled) = block;
    });
  }
};

}  // namespace dekko::muon
