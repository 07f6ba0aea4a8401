/// Seeded random input and options.
#pragma once

#include <cmath>
#include <initializer_list>

#include "dekko/core/random.hpp"
#include "dekko/seeding/options.hpp"
#include "dekko/seeding/simulate.hpp"

namespace dekko::test {

class Chooser {
 public:
  explicit Chooser(int seed) : random_(2024, seed) {}

  template <class T>
  T among(std::initializer_list<T> values) {
    return values.begin()[random_.below(static_cast<int>(values.size()))];
  }
  bool chance(double p) { return random_.uniform() < p; }
  float between(double low, double high) { return static_cast<float>(random_.uniform(low, high)); }

 private:
  core::RandomStream random_;
};

inline void choose_z_bins(Chooser& pick, seeding::SeedOptions& o) {
  o.z_bin_edges = {-1400, -600, -100, 0, 250, 700, 1600};  // Two edges lie on disks.
  if (pick.chance(0.5)) o.z_bins_custom_looping = {5, 2, 4, 3, 1};
  for (int bin = 0; bin < 6; ++bin) {
    for (auto* list : {&o.z_bin_neighbors_bottom, &o.z_bin_neighbors_top}) {
      list->insert(list->end(), {pick.among({-9, -1, -1, 0}), pick.among({0, 1, 1, 2})});
    }
    o.r_range_middle.insert(o.r_range_middle.end(), {pick.between(0, 75), pick.between(110, 200)});
  }
  if (pick.chance(0.5)) o.r_range_middle.clear();
}

inline void choose_confirmation(Chooser& pick, seeding::SeedOptions& o) {
  o.seed_confirmation = true;
  o.conf_central_z = {pick.between(-400, 0), pick.between(0, 400)};
  o.conf_r_max = {pick.among({20.F, 60.F, 140.F}), pick.among({20.F, 100.F, infinity})};
  o.conf_n_top_large_r = {pick.among({0, 1}), pick.among({0, 1, 2})};
  o.conf_n_top_small_r = {pick.among({1, 2, 3}), pick.among({0, 2})};
  o.conf_min_bottom_radius = {pick.between(0, 90), pick.between(0, 90)};
  o.conf_max_z_origin = {pick.between(20, 200), pick.between(20, 200)};
  o.conf_min_impact = {pick.between(0, 3), pick.between(0, 3)};
  o.z_origin_weight_factor = pick.among({0.F, 1.F, 2.5F});
  o.max_quality_seeds_per_spm_conf = pick.among({1, 5, 30});
}

inline seeding::SeedOptions random_options(int seed) {
  Chooser pick(seed);
  seeding::SeedOptions o;
  o.b_field = pick.among({2., -2., 1.4});
  o.min_pt = pick.between(0.25, 0.9);
  if (pick.chance(0.3)) o.beam_position = {pick.between(-2, 2), pick.between(-2, 2)};
  o.cot_theta_max = pick.among({3.F, 10.F, 27.F, infinity});
  o.impact_max = pick.among({2.F, 10.F, 20.F, 60.F});
  o.r_min = pick.among({0.F, 0.F, 0.F, 33.F});
  o.r_max = pick.among({175.F, 200.F, 600.F});
  if (pick.chance(0.2)) std::tie(o.phi_min, o.phi_max) = std::pair(-2.F, 1.F);
  o.phi_bin_deflection_coverage = pick.among({1, 1, 3, 40});
  o.num_phi_neighbors = pick.among({0, 1, 1, 2, 1000}) * (o.phi_bin_deflection_coverage / 4 + 1);
  o.max_phi_bins = pick.among({1, 2, 3, 4, 7, 20, 10000, 10000, 10000});
  if (pick.chance(0.4)) choose_z_bins(pick, o);
  o.r_min_middle = pick.among({0.F, 60.F});
  o.r_max_middle = pick.among({120.F, infinity});
  o.variable_middle_range = pick.chance(0.2);
  o.delta_r_min = pick.among({1e-4F, 1.F, 5.F, 20.F});
  o.delta_r_max = pick.among({80.F, 270.F});
  if (pick.chance(0.3)) o.delta_r_max_bottom = 50;
  if (pick.chance(0.3)) o.delta_r_min_top = 10;
  if (pick.chance(0.3)) std::tie(o.delta_z_min, o.delta_z_max) = std::pair(-150.F, 400.F);
  o.collision_region_min = pick.among({-40.F, -150.F, -250.F, -infinity});
  o.collision_region_max = pick.among({10.F, 150.F, 250.F, infinity});
  o.interaction_point_cut = pick.chance(0.3);
  o.itk_fast_cuts = pick.chance(0.15);
  o.sigma_scattering = pick.among({2.F, 5.F, 30.F});
  o.helix_cut_tolerance = pick.among({1.F, 0.7F});
  if (pick.chance(0.3)) o.triplet_search = seeding::TripletSearch::exhaustive;
  o.delta_inv_helix_diameter = pick.among({3e-5F, 3e-4F, infinity});
  o.impact_weight_factor = pick.among({0.F, 1.F, 100.F});  // 0 makes most weights tie.
  o.compat_seed_limit = pick.among({1, 2, 4, 1000000});
  o.max_seeds_per_spm = pick.among({0, 1, 5, 1000000});
  o.max_seeds_per_spm_conf = pick.among({1, 5, 40, 1000000});
  o.num_seed_increment = pick.among({0.F, 1.F, infinity});
  o.seed_weight_increment = 1000;
  o.use_delta_r_instead_of_top_radius = pick.chance(0.3);
  if (pick.chance(0.4)) choose_confirmation(pick, o);
  o.variance_r = pick.among({0.F, 0.5F});
  o.variance_z = pick.among({0.F, 2.F});
  if (pick.chance(0.15)) o.volumes = {8, 9};
  if (pick.chance(0.4)) o.max_seeds_per_spm_conf.reset();
  return o;
}

/// Three events of unlike sizes. Some scenes have no variances, and some have coordinates so coarse
/// that points coincide and sort keys tie.
inline seeding::Events random_events(int seed) {
  Chooser pick(-seed);
  seeding::Events events;
  for (const int pile_up : {pick.among({3, 6}), 0, 1}) {
    const seeding::Events one = seeding::simulate({.seed = seed, .pile_up = pile_up}, pile_up, 1);
    events.points.append(one.points);
    events.particles.append(one.particles);
  }
  auto& points = events.points;
  if (pick.chance(0.4)) points.variance_r = points.variance_z = {};
  if (pick.chance(0.3)) {
    for (auto* column : {&points.x, &points.y, &points.z}) {
      for (float& value : *column) value = std::round(value / 4) * 4;
    }
  }
  return events;
}

/// A narrow bundle of nearly straight tracks, with the given numbers of points on three layers.
/// Almost every combination is a triplet.
inline HostTable<seeding::SpacePoints> jet(int bottoms, int middles, int tops, float phi = 0) {
  Chooser pick(tops);
  HostTable<seeding::SpacePoints> points;
  for (const auto& [r, count] : {std::pair{32.F, bottoms}, {72.F, middles}, {116.F, tops}}) {
    for (int i = 0; i < count; ++i) {
      const float radius = r + (r > 100 ? pick.between(0, 60) : 0);
      const float angle = phi + pick.between(-2e-3, 2e-3);
      points.x.push_back(radius * std::cos(angle));
      points.y.push_back(radius * std::sin(angle));
      points.z.push_back(0.3F * radius + pick.between(-0.02, 0.02));
    }
  }
  points.offsets.push_back(std::ssize(points.x));
  return points;
}

/// One middle, and partners on circles through it and the beam line.
struct Fan {
  int bottoms, tops;
  double cot_theta;
  double cot_theta_spread;
  double curvature;  ///< 1 / mm
  double curvature_spread;
  float variance = 0;  ///< Of one point in three.
  double twins = 0;    ///< The share of points that are entered twice.
};

inline HostTable<seeding::SpacePoints> fan(Chooser& pick, const Fan& f) {
  constexpr double middle_r = 72;
  HostTable<seeding::SpacePoints> points;
  const auto add = [&](double r) {
    const double curvature = f.curvature + f.curvature_spread * pick.between(-1, 1);
    const double phi = std::asin(r * curvature / 2) - std::asin(middle_r * curvature / 2);
    const double x = r * std::cos(phi), y = r * std::sin(phi);
    const double chord = std::copysign(std::hypot(x - middle_r, y), r - middle_r);
    const double cot_theta = f.cot_theta + f.cot_theta_spread * pick.between(-1, 1);
    for (int copies = pick.chance(f.twins) ? 2 : 1; copies > 0; --copies) {
      points.x.push_back(static_cast<float>(x));
      points.y.push_back(static_cast<float>(y));
      points.z.push_back(static_cast<float>(f.cot_theta * middle_r + cot_theta * chord));
      points.variance_r.push_back(pick.among({0.F, 0.F, f.variance}));
      points.variance_z.push_back(pick.among({0.F, 0.F, f.variance}));
    }
  };
  for (int i = 0; i < f.bottoms; ++i) add(pick.between(25, 55));
  add(middle_r);
  for (int i = 0; i < f.tops; ++i) add(pick.between(125, 190));
  points.offsets.push_back(std::ssize(points.x));
  return points;
}

}  // namespace dekko::test
