// Times, strips, and seeding without phi bins or a field.
#include <gmock/gmock.h>

#include <set>

#include "dekko/seeding/explain.hpp"
#include "rig.hpp"
#include "scenes.hpp"
#include "support/kokkos_watch.hpp"

namespace dekko::test {
namespace {

using namespace seeding;

struct Scene {
  SeedOptions options;
  HostTable<SpacePoints> points;
};

SeedOptions strip_options() {
  return {.min_pt = 0.5F,
          .r_max = 1000,
          .z_min = -3000,
          .z_max = 3000,
          .r_min_middle = 420,
          .r_max_middle = 850,
          .delta_r_min = 20,
          .delta_r_max = 300,
          .collision_region_min = -250,
          .collision_region_max = 250,
          .strips = true};
}

/// Any mixture of the extra cuts, on top of random options.
Scene random_scene(int seed) {
  Chooser pick(1000 + seed);
  SeedOptions o = random_options(seed);
  SimulationOptions made{.seed = seed, .pile_up = 3, .b_field = o.b_field, .time_resolution = 0.03};
  if (pick.chance(0.4)) {
    const SeedOptions wide = strip_options();
    made.strips = o.strips = true;
    made.eta_max = pick.among({0.5, 2.5});
    std::tie(o.r_max, o.r_max_middle, o.delta_r_max) =
        std::tuple(wide.r_max, wide.r_max_middle, wide.delta_r_max);
    o.r_range_middle.clear();
    o.volumes.clear();
    o.delta_r_max_bottom.reset();
    o.strip_tolerance = pick.among({1.1F, 1.1F, 30.F});
  }
  if (pick.chance(0.2)) o.min_pt = 0.03F;
  if (pick.chance(0.2)) made.b_field = o.b_field = 0;
  if (pick.chance(0.5)) o.doublet_time_sigmas = pick.among({1.5F, 5.F});
  if (pick.chance(0.5)) o.triplet_time_chi2 = pick.among({2.F, 15.F});
  o.allow_missing_times = pick.chance(0.2);
  HostTable<SpacePoints> points = simulate(made, 0, 2).points;
  for (std::int64_t i = 0; i < points.rows(); ++i) {
    points.variance_t[i] *= pick.among({1.F, 1.F, 9.F});
    if (o.allow_missing_times && pick.chance(0.3))
      points.t[i] = points.variance_t[i] = std::nanf("");
  }
  if (pick.chance(0.3)) {
    points.variance_t.clear();
    o.variance_t = 2e-3F;
  }
  return {o, points};
}

TEST(ExtraCuts, MatchTheOracleOnRandomOptions) {
  constexpr int scenes = 80;
  int with_seeds = 0;
  for (int seed = 1; seed <= scenes && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Scene scene = random_scene(seed);
    with_seeds += expect_oracle(scene.options, scene.points) > 10 ? 1 : 0;
  }
  EXPECT_GT(with_seeds, scenes * 3 / 4);
}

TEST(ExtraCuts, PairsOutOfTimeEndWindowsAsInTheOracle) {
  Chooser pick(6);
  HostTable<SpacePoints> points;
  for (int i = 0; i < 1500; ++i) {
    const int n = i % 100 == 0 ? 200 : 8;  // Too many for the prefilter.
    points.append(
        fan(pick, {n, n, 0.5, pick.between(0.01, 0.08), 0, 2e-3, pick.among({0.F, 1.F})}));
  }
  for (const float x : points.x) points.t.push_back(x / 268 + pick.among({0.F, 0.F, 1.F}));
  EXPECT_GT(
      expect_oracle({.r_max = 200, .max_phi_bins = 1, .triplet_time_chi2 = 15, .variance_t = 1e-3F},
                    points),
      1000);
}

TEST(Strips, ADenseJetMatchesTheOracle) {
  SeedOptions options = strip_options();
  options.max_phi_bins = 1;
  options.strip_tolerance = 100;
  options.r_max_middle = 570;
  const Events events = simulate(
      {.pile_up = 2, .mean_pt = 2, .eta_max = 0.02, .beam_sigma_z = 1, .strips = true}, 0, 1);
  EXPECT_GT(expect_oracle(options, events.points), 100);
}

TEST(Strips, KeepsTripletsWithinRoundingOfTheTolerance) {
  int checked = 0;
  for (int event = 0; event < 60; ++event) {
    const HostTable<SpacePoints> points = simulate({.pile_up = 1,
                                                    .particles_per_collision = 1,
                                                    .mean_pt = 2,
                                                    .eta_max = 2,
                                                    .noise_fraction = 0,
                                                    .strips = true},
                                                   event, 1)
                                              .points;
    SeedOptions fails = strip_options(), passes = fails;
    fails.strip_tolerance = 1e-3F;
    if (seed_naively(passes, points, 0).seeds.empty()) continue;
    while (std::nextafter(fails.strip_tolerance, 2.F) < passes.strip_tolerance) {
      SeedOptions between = passes;
      between.strip_tolerance = (fails.strip_tolerance + passes.strip_tolerance) / 2;
      (seed_naively(between, points, 0).seeds.empty() ? fails : passes) = between;
    }
    EXPECT_EQ(expect_oracle(fails, points), 0);
    checked += expect_oracle(passes, points) > 0 ? 1 : 0;
  }
  EXPECT_GT(checked, 30);
}

struct Rates {
  double efficiency, fakes;
};

Rates rates_of(const SeedOptions& options, const Events& events) {
  Rig rig(options);
  const auto seeds = static_cast<double>(rig.run(events.points).rows());
  const HostTable<Quality> quality = rig.measure(events.particles);
  EXPECT_GT(quality.n_particles[0], 100);
  return {1. * quality.n_found[0] / quality.n_particles[0], 1 - quality.n_true[0] / seeds};
}

TEST(ExtraCuts, TimesRemoveFakesAndKeepParticles) {
  const Events events = simulate({.pile_up = 50, .time_resolution = 0.03}, 0, 1);
  SeedOptions options{.impact_max = 3, .r_max = 200, .max_seeds_per_spm = 1};
  const Rates plain = rates_of(options, events);
  options.triplet_time_chi2 = 15;
  const Rates timed = rates_of(options, events);
  EXPECT_LT(timed.fakes, plain.fakes / 2);
  EXPECT_GT(timed.efficiency, plain.efficiency - 0.01);
}

TEST(Strips, PlacingFindsParticlesThatTheNominalPointsLose) {
  const Events events = simulate({.pile_up = 30, .eta_max = 2, .strips = true}, 0, 1);
  SeedOptions options = strip_options();
  const Rates placed = rates_of(options, events);
  options.strips = false;
  options.r_min = 300;
  EXPECT_GT(placed.efficiency, 0.95);
  EXPECT_LT(rates_of(options, events).efficiency, placed.efficiency - 0.1);
}

TEST(ExtraCuts, FindsSlowParticlesAndStraightOnes) {
  for (const double field : {2., 0.}) {
    // A helix of 60 MeV ends at r = 200 mm.
    const Events events = simulate({.pile_up = 4,
                                    .mean_pt = 0.15,
                                    .eta_max = 1,
                                    .b_field = field,
                                    .beam_sigma_z = 30,
                                    .layer_thickness = 0.003},
                                   0, 1);
    EXPECT_GT(rates_of({.b_field = field,
                        .min_pt = 0.05F,
                        .rad_length_per_seed = 0.003F,
                        .truth_min_pt = 0.06F},
                       events)
                  .efficiency,
              0.95)
        << field;
  }
}

TEST(ExtraCuts, WithoutPhiBinsOnlyTripletsThatTurnBackAreLost) {
  const HostTable<SpacePoints> p =
      simulate({.pile_up = 1, .mean_pt = 0.15, .eta_max = 2}, 0, 1).points;
  SeedOptions options{.min_pt = 0.06F,
                      .r_max = 200,
                      .max_phi_bins = 1,
                      .r_min_middle = 0,
                      .triplet_search = TripletSearch::exhaustive,
                      .max_seeds_per_spm = 99999};
  std::set<std::array<int, 3>> wanted, found;
  for (const OracleSeed& s : seed_naively(options, p, 0).triplets) {
    const auto along = [&](const std::vector<float>& x) {
      return (x[s.middle] - x[s.bottom]) * (x[s.top] - x[s.middle]);
    };
    if (along(p.x) + along(p.y) >= 0) wanted.insert({s.bottom, s.middle, s.top});
  }
  options = {.min_pt = 0.06F, .r_min_middle = 0, .max_seeds_per_spm = 99999};
  for (const OracleSeed& s : seeds_of(Rig(options).run(p), 0))
    found.insert({s.bottom, s.middle, s.top});
  EXPECT_GT(wanted.size(), 1000);
  EXPECT_EQ(found, wanted);
}

TEST(ExtraCuts, WithoutAFieldAKinkInPhiIsCut) {
  HostTable<SpacePoints> points;
  points.x = {32, 72, 116, 116};
  points.y = {0, 0, 1, 2};
  points.z = {0, 0, 0, 0};
  points.offsets.push_back(4);
  const HostTable<Seeds> seeds = Rig({.b_field = 0}).run(points);
  EXPECT_THAT(seeds.top, testing::ElementsAre(2));
  EXPECT_THAT(explain({.b_field = 0}, points, seeds, {0, 0, 1, 3}),
              testing::HasSubstr("the kink of 0.045"));
}

TEST(ExtraCuts, ExplainAgreesWithTheOracle) {
  std::string said;
  for (int seed = 1; seed <= 20; ++seed) {
    const auto [options, points] = random_scene(seed);
    const HostTable<Seeds> seeds = Rig(options).run(points);
    std::set<std::array<int, 3>> triplets;
    for (const OracleSeed& t : seed_naively(options, points, 0).triplets)
      triplets.insert({t.bottom, t.middle, t.top});
    SeedOptions loose = options;
    loose.doublet_time_sigmas = loose.triplet_time_chi2 = std::nullopt;
    loose.strip_tolerance *= 2;
    if (loose.b_field == 0) loose.sigma_scattering *= 1.3F;
    const std::vector<OracleSeed> asked = seed_naively(loose, points, 0).triplets;
    for (std::size_t i = 0; i < asked.size(); i += asked.size() / 15 + 1) {
      const OracleSeed& t = asked[i];
      const std::string text = explain(options, points, seeds, {0, t.bottom, t.middle, t.top});
      const bool is_triplet =
          text.starts_with("it is a") || (text.starts_with("seed-confirmation") &&
                                          text.find("the middle has") == std::string::npos);
      EXPECT_EQ(is_triplet, triplets.contains({t.bottom, t.middle, t.top})) << text;
      said += text;
    }
  }
  for (const char* cut : {"doublet-time-sigmas", "triplet-time-chi2", "strip-tolerance"}) {
    EXPECT_NE(said.find(cut), std::string::npos) << cut;
  }
}

TEST(ExtraCuts, ATopAcrossTheBeamLineMakesNoSeed) {
  HostTable<SpacePoints> points;
  points.x = {32, 72, -116};
  points.y = {0, 0, 0.01F};
  points.z = {0, 0, 0};
  points.offsets.push_back(3);
  EXPECT_EQ(Rig({.max_phi_bins = 1}).run(points).rows(), 1);
  const HostTable<Seeds> seeds = Rig({.min_pt = 0.05F}).run(points);
  EXPECT_THAT(explain({.min_pt = 0.05F}, points, seeds, {0, 0, 1, 2}),
              testing::HasSubstr("turns by 3.14"));
  EXPECT_EQ(seeds.rows(), 0);
}

TEST(ExtraCuts, BadInputThrowsWithItsPlace) {
  SeedOptions options = strip_options();
  options.doublet_time_sigmas = 5;
  Rig rig(options);
  const HostTable<SpacePoints> good =
      simulate({.pile_up = 1, .time_resolution = 0.03, .strips = true}, 0, 2).points;
  const auto expect_refusal = [&](const auto& spoil, const std::string& words) {
    HostTable<SpacePoints> points = good;
    spoil(points, points.offsets[1] + 7);
    EXPECT_THAT([&] { rig.run(points); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(words)));
  };
  using Points = HostTable<SpacePoints>;
  using Spoil = void (*)(Points&, std::int64_t);
  for (const auto& [spoil, words] : std::vector<std::pair<Spoil, std::string>>{
           {[](Points&p, std::int64_t i) { p.t[i] = std::nanf(""); },
            "event 1, row 7: t = nan is no time"},
           {[](Points&p, std::int64_t i) { p.t[i] = infinity; }, "row 7: t = inf is not finite"},
           {[](Points&p, std::int64_t i) { p.variance_t[i] = 0; }, "row 7: variance_t = 0 is not"},
           {[](Points&p, std::int64_t i) { p.strip_center_y[i] = infinity; },
            "row 7: strip_center_y is inf"},
           {[](Points&p, std::int64_t i) {
              p.inner_strip_x[i] = p.inner_strip_y[i] = p.inner_strip_z[i] = 0;
              p.outer_strip_z[i] = 1;
            },
            "row 7: its two strips are parallel"},
           {[](Points&p, std::int64_t) { p.t.clear(); }, "need the column t"},
           {[](Points&p, std::int64_t) { p.variance_t.clear(); }, "or the option variance-t"},
           {[](Points&p, std::int64_t) { p.inner_strip_z.clear(); },
            "needs the column inner_strip_z"}}) {
    expect_refusal(spoil, words);
  }
  EXPECT_GT(rig.run(good).rows(), 0);
  EXPECT_THAT(watch_kokkos([&] { rig.run(good); }).allocations, testing::IsEmpty());
}

}  // namespace
}  // namespace dekko::test
