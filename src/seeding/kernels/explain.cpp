#include "dekko/seeding/explain.hpp"

#include <algorithm>
#include <optional>

#include "core/text.hpp"
#include "seeding/kernels/extra_cuts.hpp"
#include "seeding/kernels/strip_formulas.hpp"
#include "seeding/point_checks.hpp"

namespace dekko::seeding {
namespace {

using core::concat;

/// Why something is removed, or nothing if it stays.
using Cut = std::optional<std::string>;

std::string outside(std::string_view what, float value, std::string_view options, Interval range) {
  return concat(what, " = ", value, " is outside ", options, " [", range.low, ", ", range.high,
                "]");
}

/// Retraces one middle with the kernels' formulas, one pair at a time.
class Explainer {
 public:
  Explainer(const SeedOptions& options, const HostTable<SpacePoints>& points, std::int64_t event)
      : o_(options),
        cuts_(make_cuts(options)),
        z_bins_(make_z_bins(options)),
        points_(points),
        first_(points.offsets[event]),
        count_(static_cast<int>(points.offsets[event + 1] - first_)) {}

  int count() const { return count_; }

  /// The first cut before selection, or else the weight with which the triplet enters it.
  Cut trace(int bottom, int middle, int top, float& weight) const {
    for (const auto& [role, point] :
         {std::pair{"bottom", bottom}, {"middle", middle}, {"top", top}}) {
      if (const Cut cut = point_cut(point)) return concat("the ", role, " is not accepted: ", *cut);
    }
    if (const Cut cut = middle_cut(middle)) return concat("the middle does not qualify: ", *cut);
    const Middle nominal(position(middle), detail(middle));
    const Pivot m{nominal, middle};
    if (const Cut cut = doublet_cut(m, bottom, bottom_side)) return "no bottom doublet: " + *cut;
    if (const Cut cut = doublet_cut(m, top, top_side)) return "no top doublet: " + *cut;
    const Trial trial =
        try_pair(m, {bottom, doublet(m, bottom, bottom_side)}, {top, doublet(m, top, top_side)});
    if (const Cut cut = triplet_cut(m, trial)) return "no triplet: " + *cut;
    return selection_cut(m, bottom, top, weight);
  }

 private:
  struct Partner {
    int point;
    Doublet<float> doublet;
  };

  struct Pivot : Middle {
    int point;
  };

  /// A bottom and a top under all tests. With strips, its doublets are those of the placed points.
  struct Trial {
    int bottom_point, top_point;
    Doublet<float> bottom, top;
    float middle_r;
    TripletVerdict<float> verdict;
    const char* missed_strips = nullptr;  ///< The first point whose strips the track misses.

    Circle<float> circle() const { return {bottom.u, bottom.v, top.u, top.v}; }
    float impact() const { return circle().impact(middle_r); }
  };

  StripPair<float> strips(int point) const {
    return strips_of(cuts_.grid, points_, first_ + point);
  }

  Time<float> time(int point) const {
    if (!cuts_.extra.timed()) return {};
    const std::int64_t row = first_ + point;
    return as_length(points_.t[row],
                     points_.variance_t.empty() ? *o_.variance_t : points_.variance_t[row]);
  }

  Time<float> lag(const Pivot& m, int point, float side) const {
    return lag_of(m, time(m.point), position(point), time(point), side);
  }

  Trial try_pair(const Pivot& m, const Partner& b, const Partner& t) const {
    Trial trial{b.point,   t.point, b.doublet,
                t.doublet, m.at.r,  TripletTest<float>(cuts_.triplet, m, b.doublet)(t.doublet)};
    if (o_.strips && b.doublet.u != t.doublet.u) {
      const auto with_strips = [&](int point, float side) {
        return make_strip_doublet(m, position(point), detail(point), strips(point), side);
      };
      const PlacedTriplet<float> placed(cuts_, {m, strips(m.point)},
                                        with_strips(b.point, bottom_side),
                                        with_strips(t.point, top_side));
      trial = {b.point, t.point, placed.bottom, placed.top, placed.middle_r, placed.verdict};
      if (placed.misses_top) trial.missed_strips = "top";
      if (placed.misses_bottom) trial.missed_strips = "bottom";
      if (placed.misses_middle) trial.missed_strips = "middle";
    }
    apply_extra_cuts(cuts_, trial.bottom, trial.top, lag(m, b.point, bottom_side), time(m.point),
                     lag(m, t.point, top_side), trial.verdict);
    return trial;
  }

  Position<float> position(int point) const {
    const std::int64_t row = first_ + point;
    return beam_frame(cuts_.grid, points_.x[row], points_.y[row], points_.z[row]);
  }

  Detail<float> detail(int point) const {
    const std::int64_t row = first_ + point;
    const Position<float> p = position(point);
    return {points_.variance_r.empty() ? o_.variance_r : points_.variance_r[row],
            points_.variance_z.empty() ? o_.variance_z : points_.variance_z[row],
            static_cast<float>(phi_bin_of(cuts_.grid, azimuth(p))),
            static_cast<float>(z_bin_of(kernel::span_of(z_bins_), cuts_.grid.z_bins, p.z))};
  }

  Doublet<float> doublet(const Middle& m, int point, float side) const {
    return make_doublet(m, position(point), detail(point), side);
  }

  Cut point_cut(int point) const {
    if (!o_.volumes.empty()) {
      const int volume = points_.volume_id.at(first_ + point);
      if (std::count(o_.volumes.begin(), o_.volumes.end(), volume) == 0) {
        return concat("volume_id ", volume, " is not in volumes");
      }
    }
    if (o_.strips && is_pixel(strips(point)))
      return "it has no strips, but the option strips is set";
    const GridCuts& grid = cuts_.grid;
    const Position<float> p = position(point);
    if (!grid.r.contains(p.r)) return outside("r", p.r, "r-min, r-max", grid.r);
    if (!grid.phi.contains(azimuth(p)))
      return outside("phi", azimuth(p), "phi-min, phi-max", grid.phi);
    if (!grid.z.contains(p.z)) {
      return outside("z", p.z, o_.z_bin_edges.empty() ? "z-min, z-max" : "z-bin-edges", grid.z);
    }
    if (grid.itk_fast && fails_itk_fast_cut(p)) {
      return concat("itk-fast-cuts refuses r = ", p.r, " at z = ", p.z);
    }
    return std::nullopt;
  }

  Cut middle_cut(int point) const {
    const int bin = static_cast<int>(detail(point).z_bin);
    if (z_bins_[bin].loop_position < 0) {
      return concat("its z bin ", bin + 1, " is not in z-bins-custom-looping");
    }
    Interval event_r{infinity, -infinity};
    for (int other = 0; other < count_; ++other) {
      if (point_cut(other)) continue;
      event_r = {std::min(event_r.low, position(other).r),
                 std::max(event_r.high, position(other).r)};
    }
    const Interval radii = middle_radii(cuts_.grid, z_bins_[bin], event_r);
    if (radii.contains(position(point).r)) return std::nullopt;
    const char* fixed = o_.r_range_middle.empty() ? "r-min-middle, r-max-middle" : "r-range-middle";
    return outside("r", position(point).r,
                   o_.variable_middle_range ? "variable-middle-range" : fixed, radii);
  }

  Cut doublet_cut(const Pivot& m, int point, float side) const {
    const DoubletCuts& cuts = cuts_.doublet;
    const bool is_top = side > 0;
    const std::string role = is_top ? "top" : "bottom";
    const Position<float> p = position(point);
    if (!are_phi_neighbors(cuts_.grid, m.detail.phi_bin, detail(point).phi_bin)) {
      return concat("phi bins ", m.detail.phi_bin, " and ", detail(point).phi_bin, " of ",
                    cuts_.grid.phi_bins, " are more than num-phi-neighbors apart");
    }
    const ZBin& bin = z_bins_[static_cast<int>(m.detail.z_bin)];
    if (const Interval z = is_top ? bin.top_z : bin.bottom_z; !z.contains(p.z)) {
      return outside("z", p.z, "z-bin-neighbors-" + role, z);
    }
    const float dr = (p.r - m.at.r) * side;
    const float dz = (p.z - m.at.z) * side;
    if (const Interval range = is_top ? cuts.top_delta_r : cuts.bottom_delta_r;
        !range.contains(dr)) {
      return outside("delta r", dr, concat("delta-r-min-", role, ", delta-r-max-", role), range);
    }
    if (!cuts.delta_z.contains(dz)) {
      return outside("delta z", dz, "delta-z-min, delta-z-max", cuts.delta_z);
    }
    if (!meets_collision_region(cuts, m, dr, dz)) {
      return outside("z at the beam line", m.at.z - m.at.r * dz / dr,
                     "collision-region-min, collision-region-max", cuts.collision_region);
    }
    const Offset<float> offset(m, p, side);
    if (!within_cot_theta(cuts, dr, dz) || !core::is_finite(offset.cot_theta)) {
      return concat("the slope ", dz / dr, " is beyond cot-theta-max (", cuts.cot_theta_max, ")");
    }
    if (cuts.interaction_point &&
        misses_interaction_point(cuts_.triplet, m, offset, side, min_diameter2_of(cuts_, offset))) {
      return "interaction-point-cut: no track above min-pt and within impact-max joins the points";
    }
    if (cuts.itk_fast && !is_top && fails_itk_fast_bottom_cut(p.r, offset.cot_theta)) {
      return concat("itk-fast-cuts refuses cot theta = ", offset.cot_theta, " at r = ", p.r);
    }
    const Time<float> late = lag(m, point, side), own = time(m.point);
    if (cuts_.extra.doublet_time && fails_doublet_time(cuts_.extra, own, late)) {
      return concat("the time of flight is off by ",
                    static_cast<float>(side * late.value / mm_per_ns), " ns, or ",
                    std::abs(late.value) / std::sqrt(late.variance + own.variance),
                    " sigma, beyond doublet-time-sigmas (", *o_.doublet_time_sigmas, ")");
    }
    return std::nullopt;
  }

  Cut triplet_cut(const Pivot& m, const Trial& trial) const {
    const TripletVerdict<float>& verdict = trial.verdict;
    if (verdict.passes) return std::nullopt;
    if (trial.missed_strips != nullptr) {
      return concat("its helix misses the ", trial.missed_strips,
                    "'s strips by more than strip-tolerance (", o_.strip_tolerance, ") allows");
    }
    const Doublet<float>&b = trial.bottom, &t = trial.top;
    const auto pt = static_cast<float>(std::abs(o_.b_field / trial.circle().curvature()) *
                                       gev_per_tesla_mm / 2);
    const std::string kink = concat("the kink from cot theta ", b.cot_theta, " to ", t.cot_theta,
                                    " is beyond sigma-scattering at ");
    if (verdict.kinked_at_min_pt) return kink + "min-pt";
    if (b.u == t.u) return "its points define no circle";
    if (verdict.below_min_pt) return concat("pT = ", pt, " GeV is below min-pt (", o_.min_pt, ")");
    const TimeChi2<float> chi2(lag(m, trial.bottom_point, bottom_side), time(m.point),
                               lag(m, trial.top_point, top_side));
    if (cuts_.extra.triplet_time && chi2.exceeds(cuts_.extra.triplet_time_chi2)) {
      return concat("the chi-square of its times, ", chi2.numerator / chi2.denominator,
                    ", exceeds triplet-time-chi2 (", *o_.triplet_time_chi2, ")");
    }
    if (verdict.kinked_at_measured_pt) return concat(kink, "its pT of ", pt, " GeV");
    const Turn<float> turn(b, t);
    const auto angle =
        static_cast<float>(std::abs(core::atan2(turn.scaled_sine, turn.scaled_cosine)));
    if (cuts_.extra.unbinned && turn.goes_back()) {
      return concat("it turns by ", angle,
                    " rad at the middle, more than half a turn of a helix can");
    }
    if (cuts_.extra.straight && turn.is_kink(cuts_.triplet, verdict.kink_error)) {
      return concat("the kink of ", angle, " rad in phi is beyond sigma-scattering at min-pt");
    }
    return concat("the impact parameter ", trial.impact(), " exceeds impact-max (", o_.impact_max,
                  ")");
  }

  std::vector<Partner> partners(const Pivot& m, float side) const {
    std::vector<Partner> list;
    for (int point = 0; point < count_; ++point) {
      if (!point_cut(point) && !doublet_cut(m, point, side)) {
        list.push_back({point, doublet(m, point, side)});
      }
    }
    std::stable_sort(list.begin(), list.end(), [](const Partner& a, const Partner& b) {
      return a.doublet.cot_theta < b.doublet.cot_theta;
    });
    return list;
  }

  /// The tops that make a triplet with `bottom` inside its window, in order.
  std::vector<Trial> paired_tops(const Pivot& m, int bottom,
                                 const std::vector<Partner>& tops) const {
    std::size_t cursor = 0;
    std::vector<Trial> paired;
    for (const Partner& b : partners(m, bottom_side)) {
      paired.clear();
      for (std::size_t j = cursor; j < tops.size(); ++j) {
        const Trial trial = try_pair(m, b, tops[j]);
        const TripletVerdict<float>& verdict = trial.verdict;
        if (verdict.passes) paired.push_back(trial);
        if (cuts_.triplet.exhaustive) continue;
        if (!verdict.kinked_at_min_pt && !verdict.kinked_at_measured_pt) continue;
        if (tops[j].doublet.cot_theta > b.doublet.cot_theta) break;
        cursor = verdict.kinked_at_min_pt ? j + 1 : j;
      }
      if (b.point == bottom) break;
    }
    return paired;
  }

  Cut selection_cut(const Pivot& m, int bottom, int top, float& weight_value) const {
    const std::vector<Partner> tops = partners(m, top_side);
    const int tops_needed = cuts_.selection.region(m.at.z).tops_needed(m.at.r);
    if (o_.seed_confirmation && static_cast<int>(tops.size()) < tops_needed) {
      return concat("seed-confirmation: the middle has ", tops.size(),
                    " tops, but conf-n-top asks for ", tops_needed);
    }
    std::vector<Trial> paired = paired_tops(m, bottom, tops);
    std::stable_sort(paired.begin(), paired.end(), [](const Trial& x, const Trial& y) {
      return x.circle().curvature() < y.circle().curvature();
    });
    std::vector<float> curvatures, separations, members(paired.size());
    int self = -1;
    for (const Trial& t : paired) {
      if (t.top_point == top) self = static_cast<int>(curvatures.size());
      curvatures.push_back(t.circle().curvature());
      separations.push_back(top_separation(cuts_.weight, m, position(t.top_point)));
    }
    if (self < 0) {
      return "it passes every cut, but lies outside the window of tops that ACTS tests; "
             "triplet-search = exhaustive tests it";
    }

    const int n = static_cast<int>(paired.size());
    const float impact = paired[self].impact();
    Weight weight = weigh(cuts_.weight, kernel::span_of(curvatures), kernel::span_of(separations),
                          0, n, self, impact, kernel::span_of(members));
    const int result =
        o_.seed_confirmation ? grade(cuts_, m, position(bottom), n, impact, weight) : +high_grade;
    weight_value = weight.value;
    if (result == too_few_triplets) {
      return "seed-confirmation: it is the only triplet of a bottom within conf-r-max";
    }
    if (result == too_few_compatible) {
      return concat("seed-confirmation: it has ", weight.compatible,
                    " compatible triplets, too few for conf-n-top");
    }
    if (result == displaced) {
      return concat("seed-confirmation: it is barely confirmed, and its impact parameter ", impact,
                    " exceeds conf-min-impact");
    }
    return std::nullopt;
  }

  const SeedOptions& o_;
  Cuts cuts_;
  std::vector<ZBin> z_bins_;
  const HostTable<SpacePoints>& points_;
  std::int64_t first_;
  int count_;
};

}  // namespace

std::string explain(const SeedOptions& options, const HostTable<SpacePoints>& points,
                    const HostTable<Seeds>& seeds, const TripletIndices& triplet) {
  validate(options);
  if (triplet.event < 0 || triplet.event >= std::min(points.events(), seeds.events())) {
    core::refuse("explain: there is no event ", triplet.event);
  }
  const Explainer explainer(options, points, triplet.event);
  for (const std::int64_t point : {triplet.bottom, triplet.middle, triplet.top}) {
    if (point < 0 || point >= explainer.count()) {
      core::refuse("explain: there is no point ", point, " in an event of ", explainer.count());
    }
  }
  check_columns(options, points);
  float weight = 0;
  if (const Cut cut =
          explainer.trace(static_cast<int>(triplet.bottom), static_cast<int>(triplet.middle),
                          static_cast<int>(triplet.top), weight)) {
    return *cut;
  }

  std::vector<float> rivals;
  for (std::int64_t row = seeds.offsets[triplet.event]; row < seeds.offsets[triplet.event + 1];
       ++row) {
    if (seeds.middle[row] != triplet.middle) continue;
    if (seeds.bottom[row] == triplet.bottom && seeds.top[row] == triplet.top) {
      return concat("it is a seed, of weight ", weight);
    }
    rivals.push_back(seeds.weight[row]);
  }
  return concat("it is a triplet of weight ", weight, ", but ",
                options.seed_confirmation
                    ? "seed-confirmation prefers other triplets or vetoes it for sharing its points"
                : options.max_seeds_per_spm_conf
                    ? "max-seeds-per-spm and max-seeds-per-spm-conf leave no room for it"
                    : "max-seeds-per-spm leaves no room for it",
                rivals.empty() ? "; the middle has no seeds"
                               : "; the middle's seeds weigh " + core::join(rivals, ", "));
}

}  // namespace dekko::seeding
