#include "dekko/seeding/seed_finder.hpp"

#include <gmock/gmock.h>

#include <map>
#include <set>

#include "dekko/seeding/explain.hpp"
#include "kernel/kokkos_compat.hpp"
#include "rig.hpp"
#include "scenes.hpp"
#include "support/kokkos_watch.hpp"
#include "support/tables.hpp"

namespace dekko::test {

namespace {

using namespace seeding;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

TEST(Seeding, MatchesTheOracleOnRandomOptions) {
  constexpr int scenes = 200;
  int with_seeds = 0;
  for (int seed = 1; seed <= scenes && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    with_seeds += expect_oracle(random_options(seed), random_events(seed).points) > 10 ? 1 : 0;
  }
  EXPECT_GT(with_seeds, scenes * 3 / 4);
}

TEST(Seeding, MatchesTheOracleOnABusyEvent) {
  EXPECT_GT(expect_oracle({.r_max = 200}, simulate({.pile_up = 40}, 0, 1).points), 5000);
}

/// At the default min-pt and field. The scattering cut allows a kink of about 0.034 / sin(theta).
constexpr double max_curvature = 0.000299792458 * 2 / 0.4;

/// Every triplet is a seed.
SeedOptions keeping_all() {
  return {.r_max = 200, .max_phi_bins = 1, .max_seeds_per_spm = 999, .max_seeds_per_spm_conf = 999};
}

TEST(Seeding, KinkedPairsEndWindowsAsInTheOracle) {
  Chooser pick(1);
  HostTable<SpacePoints> points;
  for (int i = 0; i < 4000; ++i) {
    const double cot_theta = pick.among({0., 0.02, -1., 4.});
    points.append(
        fan(pick, {.bottoms = pick.among({2, 5, 12}),
                   .tops = pick.among({2, 5, 12}),
                   .cot_theta = cot_theta,
                   .cot_theta_spread = pick.between(0.01, 0.08) * std::hypot(1, cot_theta),
                   .curvature = pick.among({0., 0.97}) * max_curvature,
                   .curvature_spread = pick.among({0.03, 1.5}) * max_curvature,
                   .variance = pick.among({0.F, 0.03F, 1.F}),
                   .twins = pick.among({0., 0.3})}));
  }
  SeedOptions options = keeping_all();
  const std::int64_t in_windows = expect_oracle(options, points);
  options.triplet_search = TripletSearch::exhaustive;
  EXPECT_GT(expect_oracle(options, points), in_windows + 1000);
}

/// Middles that the prefilter leaves to the sorted search, with up to 200 tops in a bottom's reach.
HostTable<SpacePoints> crowded_fans(Chooser& pick, int count) {
  HostTable<SpacePoints> points;
  for (int i = 0; i < count; ++i) {
    const double cot_theta = pick.among({0., -1., 4.});
    points.append(
        fan(pick, {.bottoms = pick.among({9, 40, 130}),
                   .tops = pick.among({57, 120, 200}),
                   .cot_theta = cot_theta,
                   .cot_theta_spread = pick.among({0.01, 0.06, 0.15}) * std::hypot(1, cot_theta),
                   .curvature = pick.among({0., 0.97}) * max_curvature,
                   .curvature_spread = pick.among({1e-6, 0.03, 1.5, 4.}) * max_curvature,
                   .variance = pick.among({0.F, 0.03F, 1.F}),
                   .twins = pick.among({0., 0.3})}));
  }
  return points;
}

TEST(Seeding, CrowdedMiddlesHaveTheOraclesWindowsAndWeights) {
  Chooser pick(5);
  for (int scene = 0; scene < 40 && !HasFailure(); ++scene) {
    SCOPED_TRACE(scene);
    SeedOptions options{.r_max = 200, .max_phi_bins = 1};
    options.triplet_search = pick.chance(0.2) ? TripletSearch::exhaustive : options.triplet_search;
    options.delta_inv_helix_diameter = pick.among({0.F, 3e-7F, 3e-6F, 3e-5F});
    options.compat_seed_weight = pick.among({-1.F, 0.5F, 200.F});
    options.impact_weight_factor = pick.among({-1.F, 1.F, 100.F});
    options.compat_seed_limit = pick.among({1, 2, 3, 20});
    options.max_seeds_per_spm = pick.among({1, 5, 60});
    options.num_seed_increment = pick.among({0.F, 1.F, infinity});
    options.seed_weight_increment = pick.among({-50.F, 50.F});
    EXPECT_GT(expect_oracle(options, crowded_fans(pick, 6)), 0);
  }
}

TEST(Seeding, KeepsTripletsWithinRoundingOfMinPt) {
  Chooser pick(2);
  HostTable<SpacePoints> points;
  for (int i = 0; i < 2000; ++i) {
    points.append(fan(pick, {4, 4, 0.5, 0, pick.among({-1, 1}) * max_curvature, 1e-9}));
  }
  const std::int64_t seeds = expect_oracle(keeping_all(), points);
  EXPECT_GT(seeds, 4 * points.events());
  EXPECT_LT(seeds, 12 * points.events());
}

TEST(Seeding, CutsOnTheInteractionPointAsTheOracleDoes) {
  Chooser pick(6);
  HostTable<SpacePoints> points;
  for (int i = 0; i < 2000; ++i) {
    const double curvature = pick.among({-1, 1}) * max_curvature;
    points.append(fan(pick, {4, 20, 0.5, 0.2, curvature, pick.among({1e-9, 1e-6, 1e-3})}));
  }
  SeedOptions options = keeping_all();
  options.interaction_point_cut = true;
  for (const float impact : {1e-4F, 2.F}) {
    options.impact_max = impact;
    expect_oracle(options, points);
  }
}

/// A CPU has a bit for each of few tops, and falls back on buckets if too many bottoms reach one.
TEST(Seeding, DropsNothingAroundTheWordsOfFewTops) {
  Chooser pick(7);
  HostTable<SpacePoints> points;
  for (const int tops : {8, 16, 32, 64, 96, 128}) {
    for (const int bottoms : {15, 500, 700, 1000}) {
      for (int n = tops - 1; n <= tops + 1; ++n)
        points.append(fan(pick, {bottoms, n, 0, 1.9, 0, 6 * max_curvature}));
    }
  }
  EXPECT_GT(expect_oracle(keeping_all(), points), 1000);
}

TEST(Seeding, DropsNothingAroundTheSievesCapacities) {
  Chooser pick(3);
  HostTable<SpacePoints> points;
  for (const int capacity : {24, 32, 128, 160, 320, 512, 1024}) {
    for (int n = capacity - 2; n <= capacity + 2; ++n) {
      for (const double spread : {0., 1.5}) {
        points.append(fan(pick, {n, 1, 0, spread, 0, 0.2 * max_curvature}));
        points.append(fan(pick, {1, n, 0, spread, 0, 0.2 * max_curvature}));
      }
    }
  }
  SeedOptions options = keeping_all();
  options.compat_seed_limit = 12;
  options.delta_inv_helix_diameter = infinity;
  EXPECT_GT(expect_oracle(options, points), 10000);
}

TEST(Seeding, DropsNothingWhenListsOutgrowEveryArena) {
  const SeedOptions options{.r_max_middle = 100, .compat_seed_limit = 1};
  EXPECT_EQ(expect_oracle(options, jet(40, 2, 1500)), 12);
  EXPECT_EQ(expect_oracle(options, jet(20000, 1, 2)), 6);
}

TEST(Seeding, CoincidentAndCollinearPointsMatchTheOracle) {
  Chooser pick(4);
  for (int scene = 0; scene < 24; ++scene) {
    // Tops on a line, in a few layers of some depth, and in any order or by radius.
    const int layers = pick.among({1, 2, 3, 6});
    const float depth = pick.among({0.F, 3.F, 7.F, 40.F}), scatter = pick.among({0.F, 0.F, 0.3F});
    std::vector<float> radii{30, 30, 41, 72};
    for (int i = 0; i < 150; ++i) radii.push_back(125 + 11 * (i % layers) + pick.between(0, depth));
    if (pick.chance(0.5)) std::sort(radii.begin(), radii.end());
    HostTable<SpacePoints> points;
    for (const float r : radii) {
      points.x.push_back(r);
      points.y.push_back(pick.between(-scatter, scatter));
      points.z.push_back(r / 2);
    }
    points.offsets.push_back(std::ssize(radii));
    const SeedOptions options{.compat_seed_limit = pick.among({1, 2, 4, 100}),
                              .max_seeds_per_spm = pick.among({3, 999}),
                              .num_seed_increment = 1,
                              .seed_weight_increment = 1000};
    EXPECT_GE(expect_oracle(options, points), 4);
  }
}

TEST(Seeding, DropsNothingWhenSeedsOutgrowTheirPool) {
  SeedOptions options{.max_seeds_per_spm = 100000, .max_seeds_per_spm_conf = 100000};
  EXPECT_GT(expect_oracle(options, jet(30, 3, 60)), 3000);
  options.seed_confirmation = true;
  options.max_quality_seeds_per_spm_conf = 100000;
  EXPECT_GT(expect_oracle(options, jet(30, 3, 60)), 50);
}

TEST(Seeding, ConfirmsSectorBySectorWhenCandidatesOutgrowTheMemoryLimit) {
  HostTable<SpacePoints> points;
  for (int i = 0; i < 40; ++i) points.append(jet(20, 12, 40, 0.15F * i));
  points.offsets = {0, points.rows()};
  // The 380,000 candidates alone would take 6 MB. A GPU also needs room for its doublets.
  EXPECT_GT(expect_oracle({.r_max = 200, .seed_confirmation = true}, points, 5 << 20), 40);
}

TEST(Seeding, RefusesWorkBeyondTheMemoryLimitAndStaysUsable) {
  Rig rig({}, 2 << 20);
  EXPECT_THROW(rig.run(jet(40, 1, 6000)), MemoryLimitError);
  EXPECT_EQ(rig.run(jet(3, 1, 3)).rows(), 6);
  EXPECT_THROW(rig.run(jet(100000, 1, 1)), MemoryLimitError);
}

TEST(Seeding, ABatchEqualsItsEventsOneByOne) {
  for (const bool confirmation : {false, true}) {
    Rig rig({.r_max = 200, .seed_confirmation = confirmation});
    HostTable<SpacePoints> batch;
    HostTable<Seeds> one_by_one;
    for (const int pile_up : {5, 0, 30, 1, 0}) {
      const HostTable<SpacePoints> event = simulate({.pile_up = pile_up}, pile_up, 1).points;
      batch.append(event);
      one_by_one.append(rig.run(event));
    }
    EXPECT_TRUE(same_bits(rig.run(batch), one_by_one));
  }
}

TEST(Seeding, TakesEmptyInput) {
  Rig rig({});
  EXPECT_THAT(rig.run({}).offsets, testing::ElementsAre(0));
  rig.finder.run(rig.exec, TableView<SpacePoints>{}, rig.seeds);
  EXPECT_EQ(rig.seeds.rows(), 0);
  HostTable<SpacePoints> points;
  points.offsets = {0, 0, 0};
  EXPECT_THAT(rig.run(points).offsets, testing::ElementsAre(0, 0, 0));
}

TEST(Seeding, ExtremeValuesAreSafe) {
  HostTable<SpacePoints> points = jet(5, 2, 5);
  for (const float value : {0.F, 1e-44F, 1e-25F, 2e-25F, 3e-25F, 1e19F, 3e38F, -3e38F}) {
    points.x.insert(points.x.end(), {value, 72, value});
    points.y.insert(points.y.end(), {0, 0, value});
    points.z.insert(points.z.end(), {0, value, value});
  }
  points.offsets = {0, std::ssize(points.x)};
  Rig rig({.cot_theta_max = infinity,
           .impact_max = infinity,
           .z_bin_edges = {-3.1e38F, 3.1e38F},
           .r_min_middle = 0,
           .delta_r_min = 1e-40F,
           .collision_region_min = -infinity,
           .collision_region_max = infinity,
           .compat_seed_weight = 3e38F,
           .impact_weight_factor = 3e38F});
  const HostTable<Seeds> seeds = rig.run(points);
  EXPECT_GE(seeds.rows(), 10);
  EXPECT_THAT(seeds.weight, testing::Each(testing::Not(testing::IsNan())));
  EXPECT_THAT(seeds.top, testing::Each(testing::AllOf(testing::Ge(0), testing::Lt(points.rows()))));
}

TEST(Seeding, BadInputThrowsWithItsPlace) {
  Rig rig({});
  const HostTable<SpacePoints> good = simulate({.pile_up = 1}, 0, 3).points;
  const auto expect_refusal = [&](const auto& spoil, const std::string& words) {
    HostTable<SpacePoints> points = good;
    spoil(points);
    EXPECT_THAT([&] { rig.run(points); }, ThrowsMessage<InputError>(HasSubstr(words)));
  };
  expect_refusal([](auto& p) { p.y[p.offsets[1] + 7] = -infinity; }, "event 1, row 7: y is -inf");
  expect_refusal([](auto& p) { p.z[0] = std::nanf(""); }, "event 0, row 0: z is nan");
  expect_refusal([](auto& p) { p.variance_z[2] = -1; }, "row 2: a variance is negative");
  expect_refusal([](auto& p) { p.z.pop_back(); }, "z has");
  expect_refusal([](auto& p) { p.offsets[0] = 1; }, "entry 0");
  expect_refusal([](auto& p) { p.offsets[1] = std::int64_t{1} << 40; }, "entry 1");
  expect_refusal([](auto& p) { p.offsets[2] = -5; }, "entry 2");
  expect_refusal([](auto& p) { --p.offsets[3]; }, "entry 3");
  EXPECT_GT(rig.run(good).rows(), 0);
}

KokkosActivity activity_of_a_warm_call(bool confirmation) {
  Rig rig({.r_max = 200, .seed_confirmation = confirmation});
  rig.run(simulate({.pile_up = 10}, 0, 2).points);
  const HostTable<SpacePoints> smaller = simulate({.pile_up = 8}, 2, 2).points;
  return watch_kokkos([&] { rig.run(smaller); });
}

TEST(Seeding, WarmCallAllocatesNothing) {
  EXPECT_THAT(activity_of_a_warm_call(false).allocations, IsEmpty());
  EXPECT_THAT(activity_of_a_warm_call(true).allocations, IsEmpty());
}

TEST(Seeding, WarmCallNeverFencesGlobally) {
  if (!kernel::kokkos_reports_fences) GTEST_SKIP() << "this Kokkos does not report fences";
  ASSERT_THAT(watch_kokkos([] { Kokkos::fence(); }).global_fences, testing::Not(IsEmpty()));
  EXPECT_THAT(activity_of_a_warm_call(true).global_fences, IsEmpty());
}

TEST(Seeding, ReserveAllocatesTheWorkspaceAhead) {
  Rig rig({.r_max = 200});
  const HostTable<SpacePoints> points = simulate({.pile_up = 10}, 0, 2).points;
  rig.finder.reserve(rig.exec, 2, points.rows());
  const std::vector<std::string> labels = watch_kokkos([&] { rig.run(points); }).allocations;
  EXPECT_THAT(labels, testing::Contains("dekko::seeds::weight"));
  EXPECT_THAT(labels, testing::Each(testing::Not(HasSubstr("dekko::seed::"))));
}

TEST(Seeding, TrueSeedsHaveTheirParticlesMomentum) {
  for (const double field : {2., -1.5}) {
    const Events events =
        simulate({.pile_up = 3, .b_field = field, .layer_thickness = 0, .resolution = 0}, 0, 1);
    const auto& truth = events.particles;
    const auto& id = events.points.particle_id;
    const HostTable<Seeds> s = Rig({.b_field = field, .r_max = 200}).run(events.points);
    int checked = 0;
    for (std::int64_t i = 0; i < s.rows(); ++i) {
      const std::int64_t particle = id[s.middle[i]];
      if (particle == 0 || id[s.bottom[i]] != particle || id[s.top[i]] != particle) continue;
      const float px = truth.px[particle - 1], py = truth.py[particle - 1], pt = std::hypot(px, py);
      EXPECT_NEAR(1 / s.pt[i], 1 / pt, 2e-3);
      EXPECT_NEAR(s.theta[i], std::atan2(pt, truth.pz[particle - 1]), 1e-4);
      // From the vertex to the bottom point, a positive particle in a positive field turns right.
      const float r = std::hypot(events.points.x[s.bottom[i]], events.points.y[s.bottom[i]]);
      const double turn =
          -2 * std::asin(r / 2 * 0.000299792458 * field * s.q_over_p[i] / std::sin(s.theta[i]));
      EXPECT_NEAR(std::remainder(s.phi[i] - std::atan2(py, px) - turn, 2 * M_PI), 0, 5e-4);
      ++checked;
    }
    EXPECT_GT(checked, 100);
  }
}

TEST(Seeding, AHelixGivesItsPerigee) {
  Chooser pick(5);
  for (int track = 0; track < 60; ++track) {
    const double field = pick.among({2., -2., 0.}), cot_theta = pick.between(-1, 1);
    const double curvature = field == 0 ? 0 : pick.among({-7e-3, -1e-3, 1e-6, 4e-3});
    const double d0 = pick.between(-8, 8), z0 = pick.between(-50, 50);
    const double phi0 = pick.among({-3.13, -1., 0.3, 3.13});
    const Pair<float> beam{pick.between(-3, 3), pick.between(-3, 3)};
    HostTable<SpacePoints> points;
    for (const double path : {35., 80., 150.}) {
      const double half_turn = curvature * path / 2;
      const double chord = curvature == 0 ? path : path * std::sin(half_turn) / half_turn;
      points.x.push_back(
          static_cast<float>(beam[0] - d0 * std::sin(phi0) + chord * std::cos(phi0 + half_turn)));
      points.y.push_back(
          static_cast<float>(beam[1] + d0 * std::cos(phi0) + chord * std::sin(phi0 + half_turn)));
      points.z.push_back(static_cast<float>(z0 + cot_theta * path));
    }
    points.offsets.push_back(3);
    const HostTable<Seeds> s =
        Rig({.b_field = field, .min_pt = 0.05F, .beam_position = beam, .variance_z = 1})
            .run(points);
    ASSERT_EQ(s.rows(), 1);
    EXPECT_NEAR(s.d0[0], d0, 1e-4);
    EXPECT_NEAR(s.z0[0], z0, 1e-4);
    EXPECT_NEAR(s.phi0[0], phi0, 2e-6);
    EXPECT_NEAR(1 / s.pt[0], field == 0 ? 0 : std::abs(curvature / field) / 0.000299792458, 1e-4);
  }
}

TEST(Seeding, FindsNearlyAllSimulatedParticles) {
  const Events events = simulate({.pile_up = 20}, 0, 1);
  Rig rig({.cot_theta_max = 4,
           .r_max = 200,
           .collision_region_min = -250,
           .collision_region_max = 250});
  rig.run(events.points);
  const HostTable<Quality> quality = rig.measure(events.particles);
  EXPECT_GT(quality.n_particles[0], 50);
  EXPECT_GT(quality.n_found[0], 0.95 * quality.n_particles[0]);
}

TEST(Seeding, QualityFollowsItsDefinition) {
  for (int seed = 1; seed <= 12; ++seed) {
    SeedOptions options = random_options(seed);
    options.truth_min_pt = 0.4F;
    const Events events = random_events(seed);
    Rig rig(options);
    rig.run(events.points);
    const HostTable<Quality> got = rig.measure(events.particles);
    for (std::int64_t e = 0; e < events.points.events(); ++e) {
      const OracleResult want = seed_naively(options, events.points, e);
      const std::int64_t* const id = events.points.particle_id.data() + events.points.offsets[e];
      std::map<std::int64_t, int> hits;
      for (std::size_t i = 0; i < want.accepted.size(); ++i)
        hits[id[i]] += want.accepted[i] ? 1 : 0;
      std::multiset<std::int64_t> seeded;
      for (const OracleSeed& s : want.seeds) {
        if (id[s.top] != 0 && id[s.top] == id[s.middle] && id[s.top] == id[s.bottom])
          seeded.insert(id[s.top]);
      }
      int particles = 0, found = 0;
      const auto& p = events.particles;
      for (std::int64_t i = p.offsets[e]; i < p.offsets[e + 1]; ++i) {
        const float pt = std::hypot(p.px[i], p.py[i]);
        if (pt < 0.4F || std::abs(p.pz[i]) > options.cot_theta_max * pt ||
            hits[p.particle_id[i]] < 3)
          continue;
        ++particles;
        found += seeded.contains(p.particle_id[i]) ? 1 : 0;
      }
      EXPECT_EQ(got.n_particles[e], particles);
      EXPECT_EQ(got.n_found[e], found);
      EXPECT_EQ(got.n_true[e], seeded.size());
      EXPECT_EQ(got.n_duplicate[e], seeded.size() - std::set(seeded.begin(), seeded.end()).size());
    }
  }
}

TEST(Seeding, ExplainAgreesWithTheOracle) {
  std::map<std::string, int> verdicts;
  for (int seed = 1; seed <= 40; ++seed) {
    const SeedOptions options = random_options(seed);
    const HostTable<SpacePoints> points = random_events(seed).points;
    const HostTable<Seeds> seeds = Rig(options).run(points);
    const OracleResult want = seed_naively(options, points, 0);
    SeedOptions loose{.r_max = 200, .r_min_middle = 0, .triplet_search = TripletSearch::exhaustive};
    const std::vector<OracleSeed> asked = seed_naively(loose, points, 0).triplets;
    for (std::size_t i = 0; i < asked.size(); i += asked.size() / 20 + 1) {
      const OracleSeed& t = asked[i];
      const auto is_in = [&](const std::vector<OracleSeed>& list) {
        return std::any_of(list.begin(), list.end(), [&](const OracleSeed& s) {
          return s.bottom == t.bottom && s.middle == t.middle && s.top == t.top;
        });
      };
      const std::string text = explain(options, points, seeds, {0, t.bottom, t.middle, t.top});
      const bool reached_selection =
          text.starts_with("it is a") || (text.starts_with("seed-confirmation") &&
                                          text.find("the middle has") == std::string::npos);
      EXPECT_EQ(text.starts_with("it is a seed"), is_in(want.seeds)) << text;
      EXPECT_EQ(reached_selection, is_in(want.triplets)) << text;
      ++verdicts[text.substr(0, 10)];
    }
  }
  EXPECT_GE(verdicts.size(), 8);
}

}  // namespace
}  // namespace dekko::test
