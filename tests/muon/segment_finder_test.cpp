#include "dekko/muon/segment_finder.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "dekko/core/random.hpp"
#include "dekko/muon/covariance.hpp"
#include "dekko/muon/simulate.hpp"
#include "kernel/kokkos_compat.hpp"
#include "kernel/lanes.hpp"
#include "muon/bench.hpp"
#include "muon/oracle.hpp"
#include "support/kokkos_watch.hpp"
#include "support/tables.hpp"

namespace dekko::muon {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

/// Takes hits off every fast path, and into every class.
void roughen(std::vector<SpacePoint>& bucket, core::RandomStream& random) {
  for (std::size_t i = 0, n = bucket.size(); i < n; ++i) {
    SpacePoint point = bucket[i];
    const int change = random.below(16);
    if (change == 0) point.id.measures_eta = false;
    if (change == 1) point.direction = -2.5 * point.direction;
    if (change == 2) point.drift_radius = -point.drift_radius;
    if (change == 3) point.id.has_time = false;
    if (change == 4) point.position.z += 0.05;
    if (change == 5) point.direction.y += 1e-4;
    if (change == 6) point.direction.z += 1e-4;
    if (point.id.technology == Technology::rpc) {
      if (change == 7) point.to_next = {0.3, 1, 0};
      if (change == 8) point.direction = {1, 0.1, 0};
      if (change == 9) point.id.technology = Technology::tgc;
      if (change == 10) bucket.push_back(point);
      if (change > 12) {
        SpacePoint phi_strip = point;
        std::swap(phi_strip.direction, phi_strip.to_next);
        phi_strip.id.measures_eta = point.id.measures_phi = false;
        bucket.push_back(phi_strip);
      }
    }
    bucket[i] = point;
  }
  for (int i = 1; i < std::ssize(bucket); ++i) std::swap(bucket[i], bucket[random.below(i + 1)]);
}

void expect_segment(const Found& found, std::int64_t row, const test::OracleSegment& want) {
  const HostTable<Segments>& got = found.segments;
  const auto hits_of = [&](const auto& column) {
    return std::vector<int>(column.begin() + found.hits.offsets[row],
                            column.begin() + found.hits.offsets[row + 1]);
  };
  ASSERT_EQ(hits_of(found.hits.space_point), want.rows);
  ASSERT_EQ(hits_of(found.hits.side), want.sides);
  EXPECT_EQ(std::tie(got.ndf[row], got.n_layers[row], got.fitted[row]),
            std::tie(want.ndf, want.layers, want.fitted));
  EXPECT_NEAR(got.chi2[row], want.chi2, 1e-5);
  EXPECT_NEAR(std::accumulate(&found.hits.chi2[found.hits.offsets[row]],
                              found.hits.chi2.data() + found.hits.offsets[row + 1], 0.),
              want.chi2, 1e-5);
  const std::array line{got.y0[row], got.tan_beta[row], got.x0[row], got.tan_alpha[row],
                        got.t0[row]};
  const Covariance covariance = slope_covariance(got, row);
  const auto sigma = [&](int i) { return std::sqrt(want.covariance[i][i]); };
  for (int i = 0; i < 5; ++i) {
    EXPECT_NEAR(line[i], want.parameters[i], 1e-3 * sigma(i));
    for (int j = 0; j < 5; ++j) {
      EXPECT_NEAR(covariance[i][j], want.covariance[i][j], 1e-4 * sigma(i) * sigma(j));
    }
  }
}

struct Coverage {
  std::int64_t segments = 0;
  std::int64_t failed_fits = 0;
};

Coverage expect_oracle(const PointLists& lists, const SegmentOptions& options) {
  const Found found = Bench(options).find(events_of(lists));
  std::int64_t failed_fits = 0;
  for (std::size_t event = 0; event < lists.size(); ++event) {
    SCOPED_TRACE(testing::Message() << "bucket " << event);
    const test::OracleResult want = test::find_plainly(lists[event], options);
    failed_fits += want.failed_fits;
    std::int64_t row = found.segments.offsets[event];
    const std::int64_t count = found.segments.offsets[event + 1] - row;
    EXPECT_EQ(count, std::ssize(want.segments));
    if (count != std::ssize(want.segments)) continue;
    for (const test::OracleSegment& segment : want.segments) expect_segment(found, row++, segment);
  }
  EXPECT_EQ(found.failed_fits, failed_fits);
  return {found.segments.rows(), failed_fits};
}

TEST(SegmentFinder, MatchesTheOracleOnRandomChambersAndOptions) {
  Coverage all;
  for (int seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    core::RandomStream random(7, seed);
    const bool timed = seed % 4 == 3;
    PointLists lists = simulated_buckets({.seed = seed,
                                          .buckets = 12,
                                          .chambers = static_cast<Chambers>(seed % 3),
                                          .muons = random.below(3),
                                          .width = random.uniform(60, 400),
                                          .occupancy = random.uniform(0, 0.15),
                                          .delta_rays = 0.1,
                                          .max_t0 = timed ? 70. : 0.});
    for (std::size_t i = 0; i < lists.size(); i += 2) roughen(lists[i], random);
    const Coverage one = expect_oracle(lists, {.pull_cut = random.uniform(2, 6),
                                               .min_layers = 3 + random.below(2),
                                               .min_layer_fraction = random.uniform(0.3, 0.7),
                                               .max_slope = random.uniform(0.8, 3),
                                               .max_slope_x = random.uniform(0.1, 1),
                                               .min_lever_x = random.uniform(5, 300),
                                               .max_chi2_ndf = random.uniform(1, 6),
                                               .max_iterations = 2 + random.below(10),
                                               .extra_sigma = seed % 5 == 0 ? 0.2 : 0,
                                               .fit_t0 = timed,
                                               .t0_range = {-60, 65},
                                               .t0_step = random.uniform(20, 70)});
    all = {all.segments + one.segments, all.failed_fits + one.failed_fits};
  }
  EXPECT_GT(all.segments, 1000);
  EXPECT_GT(all.failed_fits, 30);
}

TEST(SegmentFinder, WindowsAndKeptScoresChangeNothingInShowers) {
  for (int seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    core::RandomStream random(8, seed);
    const bool timed = seed % 4 == 3;
    PointLists lists = simulated_buckets({.seed = seed,
                                          .buckets = 3,
                                          .chambers = static_cast<Chambers>(seed % 3),
                                          .muons = 3,
                                          .width = 1300,
                                          .occupancy = seed % 3 == 2 ? 0.08 : 0.22,
                                          .max_t0 = timed ? 20. : 0.});
    roughen(lists[1], random);
    EXPECT_GT(lists[0].size(), 64U);
    const SegmentOptions options{.max_slope = 1.3, .fit_t0 = timed, .t0_range = {-25, 25}};
    EXPECT_GT(expect_oracle(lists, options).segments, 5);
  }
}

TEST(SegmentFinder, SortingManyPhiStripsChangesNothing) {
  PointLists lists = simulated_buckets({.buckets = 9, .muons = 2});
  core::RandomStream random(10, 0);
  for (std::vector<SpacePoint>& bucket : lists) {
    for (int i = 0; i < 70; ++i) {
      const int layer = random.below(4);
      const double z = std::array{-330, -322, 322, 330}[layer] + random.uniform(0, 1);
      bucket.push_back(
          {.id = {.technology = Technology::tgc, .measures_phi = true, .layer = layer + 1},
           .position = {random.uniform(-900, 900), 0, z},
           .direction = {0, 1, 0},
           .to_next = {1, 0, 0},
           .variances = {.phi = random.uniform(20, 400)}});
    }
  }
  EXPECT_GT(expect_oracle(lists, {}).segments, 15);
}

// Float32 resolves only 0.25 mm there, which is as wide as the cut.
TEST(SegmentFinder, TheSieveLosesNothingFarFromTheOrigin) {
  PointLists lists = simulated_buckets({.buckets = 30, .occupancy = 0.1});
  const Found near = Bench().find(events_of(lists));
  for (std::vector<SpacePoint>& bucket : lists) {
    for (SpacePoint& point : bucket) point.position.y += 4e6;
  }
  const Found far = Bench().find(events_of(lists));
  EXPECT_GE(near.segments.rows(), 28);
  EXPECT_EQ(far.hits.space_point, near.hits.space_point);
  EXPECT_EQ(far.hits.side, near.hits.side);
}

TEST(SegmentFinder, TheAnglesCovarianceFollowsTheirDerivatives) {
  const HostTable<Segments> got = Bench().find(simulate({.buckets = 1}, 0, 1)).segments;
  ASSERT_THAT(got.fitted, testing::ElementsAre(15));
  const double a = got.tan_alpha[0], b = got.tan_beta[0], h = 1e-7;
  const auto theta = [](double x, double y) { return std::atan(std::hypot(x, y)); };
  EXPECT_NEAR(got.theta[0], theta(a, b), 1e-15);
  EXPECT_NEAR(got.phi[0], std::atan2(b, a), 1e-15);
  Covariance by{{{1}, {}, {0, 0, 1}, {}, {0, 0, 0, 0, 1}}};
  by[1] = {0, (theta(a, b + h) - theta(a, b)) / h, 0, (theta(a + h, b) - theta(a, b)) / h};
  by[3] = {0, (std::atan2(b + h, a) - got.phi[0]) / h, 0, (std::atan2(b, a + h) - got.phi[0]) / h};
  const Covariance slopes = slope_covariance(got, 0), angles = angle_covariance(got, 0);
  for (int entry = 0; entry < 25; ++entry) {
    const int i = entry / 5, j = entry % 5;
    double want = 0;
    for (int k = 0; k < 25; ++k) want += by[i][k / 5] * slopes[k / 5][k % 5] * by[j][k % 5];
    EXPECT_NEAR(angles[i][j], want, 1e-4 * std::sqrt(angles[i][i] * angles[j][j]));
  }
  HostTable<Segments> upright = got;
  upright.tan_alpha[0] = upright.tan_beta[0] = 0;
  EXPECT_TRUE(std::isnan(angle_covariance(upright, 0)[1][1]));
  EXPECT_EQ(angle_covariance(upright, 0)[0][2], got.cov_02[0]);
  EXPECT_THROW(angle_covariance(got, 1), std::out_of_range);
}

TEST(SegmentFinder, ABatchGivesTheBitsOfItsEventsAlone) {
  PointLists lists = simulated_buckets({.buckets = 40, .muons = 2, .occupancy = 0.1});
  lists[3].clear();
  lists[7] = simulated_buckets({.buckets = 1, .muons = 3, .width = 4000, .occupancy = 0.35})[0];
  lists[9] = simulated_buckets({.buckets = 1, .turn_y = 30, .turn_z = 2})[0];
  for (SpacePoint& point : lists[11]) point.id.layer = 1;
  Bench bench;
  Found alone{};
  for (const std::vector<SpacePoint>& list : lists) {
    const Found one = bench.find(events_of({list}));
    alone.segments.append(one.segments);
    alone.hits.append(one.hits);
  }
  const Found together = bench.find(events_of(lists));
  EXPECT_GT(together.segments.rows(), 70);
  EXPECT_TRUE(test::same_bits(together.segments, alone.segments));
  EXPECT_TRUE(test::same_bits(together.hits, alone.hits));
}

// A GPU takes so many through their rounds step by step.
TEST(SegmentFinder, AHugeBatchGivesTheBitsOfItsParts) {
  for (const bool fit_t0 : {false, true}) {
    PointLists lists = simulated_buckets({.buckets = 100, .muons = 3, .max_t0 = fit_t0 ? 30. : 0.});
    lists[3].clear();
    lists[7] = simulated_buckets({.buckets = 1, .muons = 3, .width = 4000, .occupancy = 0.2})[0];
    Bench bench({.fit_t0 = fit_t0});
    const Events part = events_of(lists);
    const Found one = bench.find(part);
    Events whole;
    Found alone{};
    for (int copy = 0; copy < (kernel::on_gpu ? 200 : 3); ++copy) {
      whole.points.append(part.points);
      whole.buckets.append(part.buckets);
      alone.segments.append(one.segments);
      alone.hits.append(one.hits);
    }
    const Found together = bench.find(whole);
    EXPECT_GT(one.segments.rows(), 200);
    EXPECT_TRUE(test::same_bits(together.segments, alone.segments));
    EXPECT_TRUE(test::same_bits(together.hits, alone.hits));
  }
}

TEST(SegmentFinder, BucketsMayBeEmptyOverlapAndComeInAnyOrder) {
  Events events = simulate({.buckets = 3, .occupancy = 0, .efficiency = 1}, 0, 1);
  const Found plain = Bench().find(events);
  ASSERT_EQ(plain.segments.rows(), 3);
  const std::vector<std::int64_t> start = events.buckets.start, end = events.buckets.end;
  events.buckets.start = {start[2], 4, start[0], start[2], end[2]};
  events.buckets.end = {end[2], 4, end[0], end[2], end[2]};
  events.buckets.offsets = {0, 5};
  const Found found = Bench().find(events);
  EXPECT_THAT(found.segments.bucket, testing::ElementsAre(0, 2, 3));
  const std::vector<double>& y0 = plain.segments.y0;
  EXPECT_THAT(found.segments.y0, testing::ElementsAre(y0[2], y0[0], y0[2]));
  EXPECT_EQ(found.hits.space_point.back(), plain.hits.space_point.back());
}

TEST(SegmentFinder, TakesNoEventsAndEmptyOnes) {
  Bench bench;
  bench.finder.run(bench.exec, {}, {}, bench.segments, bench.hits);
  EXPECT_THAT(bench.segments.download(bench.exec).offsets, testing::ElementsAre(0));
  const Found found = bench.find(simulate({.buckets = 0}, 0, 2));
  EXPECT_THAT(found.segments.offsets, testing::ElementsAre(0, 0, 0));
  EXPECT_THAT(found.hits.offsets, testing::ElementsAre(0));
}

// Each of the 40 x 40 pairs of outer layers gives a candidate.
TEST(SegmentFinder, GrowsItsPoolOrNamesTheLimit) {
  std::vector<SpacePoint> bucket;
  for (int i = 0; i < 120; ++i) {
    const int layer = i % 3, muon = i / 3;
    bucket.push_back(
        {.id = {.technology = Technology::mm, .measures_eta = true, .layer = layer + 1},
         .position = {0, 0.01 * muon * (muon + 100), 100. * layer},
         .variances = {.eta = 1}});
  }
  const Events events = events_of({bucket});
  const Found found = Bench().find(events);
  EXPECT_EQ(found.segments.rows(), 40);
  EXPECT_EQ(found.hits.rows(), 120);
  EXPECT_THROW(Bench({}, 70'000).find(events), MemoryLimitError);
}

TEST(SegmentFinder, AWarmCallNeverFencesGlobally) {
  if (!kernel::kokkos_reports_fences) GTEST_SKIP() << "this Kokkos does not report fences";
  Bench warm({.fit_t0 = true});
  warm.find(simulate({.max_t0 = 50}, 0, 4));
  EXPECT_THAT(test::watch_kokkos([&] { warm.run(); }).global_fences, IsEmpty());
}

TEST(SegmentFinder, AReservedOrWarmCallAllocatesNothing) {
  const Events events = simulate({.max_t0 = 50}, 0, 4);
  Bench warm({.fit_t0 = true});
  warm.find(events);
  EXPECT_THAT(test::watch_kokkos([&] { warm.run(); }).allocations, IsEmpty());

  warm.finder = SegmentFinder({.fit_t0 = true});
  warm.finder.reserve(warm.exec, events.buckets.rows(), events.points.rows());
  EXPECT_THAT(test::watch_kokkos([&] { warm.run(); }).allocations, IsEmpty());
}

TEST(SegmentFinder, NamesBadInputAndStaysUsable) {
  const Events good = simulate({.buckets = 2, .occupancy = 0, .efficiency = 1}, 0, 2);
  const std::int64_t straw = good.points.offsets[1] + 3;
  Bench bench({.max_bucket_size = 15});
  const auto refuses = [&](const std::string& words, const std::function<void(Events&)>& spoil) {
    Events events = good;
    spoil(events);
    EXPECT_THAT([&] { bench.find(events); }, ThrowsMessage<InputError>(HasSubstr(words)));
  };
  refuses("event 1, row 3, time: is not finite", [&](Events& e) { e.points.time[straw] = NAN; });
  refuses("row 3, variance_eta", [&](Events& e) { e.points.variance_eta[straw] = 0; });
  refuses("row 3, muon_id: technology 1", [&](Events& e) { e.points.muon_id[straw] |= 1 << 5; });
  refuses("event 1, row 0, start: -1", [](Events& e) { e.buckets.start[2] = -1; });
  refuses("event 0, row 1, end: 99 lies beyond", [](Events& e) { e.buckets.end[1] = 99; });
  refuses("max-bucket-size (15)", [](Events& e) { e.buckets.start[1] = 0; });
  refuses("space_points: offsets", [](Events& e) { e.points.offsets[1] = -5; });
  refuses("buckets: offsets", [](Events& e) { e.buckets.offsets[1] = 9; });
  refuses("buckets: has 1 events", [](Events& e) { e.buckets.offsets = {0, 4}; });
  refuses("drift_radius has", [](Events& e) { e.points.drift_radius.pop_back(); });
  EXPECT_EQ(bench.find(good).segments.rows(), 4);
}

TEST(SegmentFinder, ExtremeButFiniteValuesGiveOnlyFiniteSegments) {
  constexpr std::array extremes{1e308, -1e308, 1e150, 1e39, -1e20, 1e-320};
  core::RandomStream random(9, 0);
  for (const double width : {450., 3000.}) {
    Events events = simulate({.buckets = 60, .width = width, .occupancy = 0.1}, 0, 1);
    HostTable<SpacePoints>& p = events.points;
    for (auto* column :
         {&p.position_x, &p.position_y, &p.position_z, &p.drift_radius, &p.time, &p.variance_eta}) {
      for (int i = 0; i < 20; ++i) {
        const double value = extremes[random.below(extremes.size())];
        (*column)[random.below(p.rows())] = column == &p.variance_eta ? std::abs(value) : value;
      }
    }
    for (const bool timed : {false, true}) {
      const Found found = Bench({.fit_t0 = timed}).find(events);
      EXPECT_GT(found.segments.rows(), 40);
      found.segments.each_column(
          [](const ColumnInfo& info, const auto& column) {
            for (const double value : column) EXPECT_TRUE(std::isfinite(value)) << info.name;
          },
          found.segments);
    }
  }
}

}  // namespace
}  // namespace dekko::muon
