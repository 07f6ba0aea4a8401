/// Judges segments by the simulated muons, and by changes of the input that must not matter.
#include <gmock/gmock.h>

#include <cmath>

#include "dekko/core/random.hpp"
#include "dekko/muon/covariance.hpp"
#include "muon/bench.hpp"

namespace dekko::muon {
namespace {

constexpr std::array all_chambers{Chambers::tubes, Chambers::twin_tubes, Chambers::strips};
constexpr int doubtful_line = Ambiguity::mirror | Ambiguity::other_line;
constexpr int doubtful_x = Ambiguity::other_x | Ambiguity::x_pairing;

SimulationOptions clean(Chambers chambers, int buckets, int muons = 1) {
  return {.buckets = buckets,
          .chambers = chambers,
          .muons = muons,
          .occupancy = 0,
          .delta_rays = 0,
          .efficiency = 1};
}

double pull_of(const HostTable<Segments>& got, std::int64_t row, const HostTable<Truth>& truth,
               std::int64_t muon, int parameter) {
  const auto value = [parameter](const auto& table, std::int64_t i) {
    return std::array{table.y0[i], table.tan_beta[i], table.x0[i], table.tan_alpha[i],
                      table.t0[i]}[parameter];
  };
  return (value(got, row) - value(truth, muon)) /
         std::sqrt(slope_covariance(got, row)[parameter][parameter]);
}

/// Of the segments that have all the bits of `fitted`.
void expect_unit_pulls(const HostTable<Segments>& got, const HostTable<Truth>& truth, int parameter,
                       int fitted) {
  SCOPED_TRACE(testing::Message() << "parameter " << parameter);
  double n = 0, sum = 0, squares = 0, outliers = 0;
  for (std::int64_t row = 0; row < got.rows(); ++row) {
    if ((got.fitted[row] & fitted) != fitted) continue;
    const double pull = pull_of(got, row, truth, got.bucket[row], parameter);
    if (std::abs(pull) > 5) {
      ++outliers;
      continue;
    }
    n += 1, sum += pull, squares += pull * pull;
  }
  EXPECT_GT(n, 950);
  EXPECT_LT(outliers, 0.005 * n);
  EXPECT_NEAR(sum / n, 0, 0.1);
  EXPECT_NEAR(std::sqrt(squares / n), 1, 0.07);
}

TEST(SegmentTruth, PullsHaveWidthOne) {
  for (const Chambers chambers : all_chambers) {
    SCOPED_TRACE(static_cast<int>(chambers));
    SimulationOptions options = clean(chambers, 3000);
    options.max_t0 = 50;
    const Events events = simulate(options, 0, 1);
    const HostTable<Segments> got = Bench({.fit_t0 = true}).find(events).segments;
    EXPECT_NEAR(got.rows(), 3000, 10);
    for (int i = 0; i < (chambers == Chambers::strips ? 4 : 5); ++i) {
      expect_unit_pulls(got, events.truth, i,
                        1 << (i == 2 ? 3 : i));  // x0 is at z = 0 only with a.
    }
  }
}

struct Turn {
  double x, y, z;
};
constexpr std::array turns{Turn{0, 0, 2},   Turn{0, -2, 0},  Turn{0, 0, -140},
                           Turn{0, 140, 0}, Turn{400, 0, 0}, Turn{-200, 90, 100}};

Events simulate_turned(SimulationOptions options, const Turn& turn) {
  options.turn_x = turn.x, options.turn_y = turn.y, options.turn_z = turn.z;
  return simulate(options, 0, 1);
}

TEST(SegmentTruth, ATurnedChamberGivesTheSameHits) {
  for (const Chambers chambers : all_chambers) {
    const SimulationOptions options{.buckets = 150, .chambers = chambers, .muons = 2};
    const Found straight = Bench().find(simulate(options, 0, 1));
    EXPECT_GT(straight.segments.rows(), 280);
    for (const Turn& turn : turns) {
      const Found turned = Bench().find(simulate_turned(options, turn));
      EXPECT_EQ(turned.hits.space_point, straight.hits.space_point);
      EXPECT_EQ(turned.hits.side, straight.hits.side);
      EXPECT_EQ(turned.segments.ambiguous, straight.segments.ambiguous);
    }
  }
}

TEST(SegmentTruth, ATurnedChamberHasPullsOfWidthOne) {
  for (const Chambers chambers : all_chambers) {
    for (const Turn& turn : turns) {
      SCOPED_TRACE(testing::Message() << static_cast<int>(chambers) << ": " << turn.x << ", "
                                      << turn.y << ", " << turn.z);
      const Events events = simulate_turned(clean(chambers, 3000), turn);
      const HostTable<Segments> got = Bench().find(events).segments;
      EXPECT_NEAR(got.rows(), 3000, 5);
      for (int i = 0; i < 4; ++i) expect_unit_pulls(got, events.truth, i, 15);
    }
  }
}

TEST(SegmentTruth, WithoutXHitsTheLineIsTheMuonsShadowAlongTheWires) {
  for (const Turn& turn : turns) {
    Events events = simulate_turned(clean(Chambers::tubes, 1500), turn);
    for (std::uint32_t& id : events.points.muon_id) {
      if (!MuonId::unpack(id).is_straw()) id = 0;
    }
    const Vector3 wire = point_at(events.points, 0, true).direction;
    HostTable<Truth>& truth = events.truth;
    for (std::int64_t i = 0; i < truth.rows(); ++i) {
      const auto shadow = [&](const Vector3& v) { return v - (v.x / wire.x) * wire; };
      const Vector3 at = shadow({truth.x0[i], truth.y0[i], 0});
      const Vector3 direction = shadow({truth.tan_alpha[i], truth.tan_beta[i], 1});
      truth.tan_beta[i] = direction.y / direction.z;
      truth.y0[i] = at.y - truth.tan_beta[i] * at.z;
    }
    const HostTable<Segments> got = Bench().find(events).segments;
    EXPECT_THAT(got.x0, testing::Each(0));
    EXPECT_THAT(got.cov_22, testing::Each(0));
    for (int i = 0; i < 2; ++i) expect_unit_pulls(got, truth, i, 3);
  }
}

TEST(SegmentTruth, ChambersOfOneBucketMayBeTurnedDifferently) {
  SimulationOptions options = clean(Chambers::tubes, 300);
  PointLists lists = simulated_buckets(options);
  options.seed = 2, options.turn_z = 4, options.turn_y = -1;
  const PointLists neighbours = simulated_buckets(options);
  const std::int64_t alone =
      Bench().find(events_of(lists)).hits.rows() + Bench().find(events_of(neighbours)).hits.rows();
  for (std::size_t i = 0; i < lists.size(); ++i) {
    for (SpacePoint point : neighbours[i]) {
      point.position.y += 2000;
      lists[i].push_back(point);
    }
  }
  const Found together = Bench().find(events_of(lists));
  EXPECT_EQ(together.segments.rows(), 600);
  EXPECT_NEAR(together.hits.rows(), alone, 0.002 * alone);
}

TEST(SegmentTruth, LayersFollowFromZWhereTheIdsDoNotGiveThem) {
  for (const Chambers chambers : all_chambers) {
    for (const double turn : {0., 100.}) {
      const PointLists given =
          simulated_buckets({.buckets = 90, .chambers = chambers, .turn_x = turn, .turn_y = turn});
      const Found want = Bench().find(events_of(given));
      for (const int numbers : {1, 3}) {
        PointLists lists = given;
        for (std::vector<SpacePoint>& bucket : lists) {
          for (SpacePoint& point : bucket) point.id.layer = (point.id.layer - 1) % numbers + 1;
        }
        const Found got = Bench().find(events_of(lists));
        EXPECT_EQ(got.hits.space_point, want.hits.space_point);
        EXPECT_EQ(got.segments.n_layers, want.segments.n_layers);
      }
    }
  }
}

SpacePoint phi_strip(double x, double z, int layer) {
  return {.id = {.technology = Technology::tgc, .measures_phi = true, .layer = layer},
          .position = {x, 0, z},
          .direction = {0, 1, 0},
          .to_next = {1, 0, 0},
          .variances = {.phi = 100}};
}

/// Of a chamber that has only tubes.
std::vector<SpacePoint> tubes_of_one_muon() {
  return simulated_buckets(clean(Chambers::tubes, 2))[1];
}

TEST(SegmentTruth, PhiStripsGetLayersOfTheirOwn) {
  std::vector<SpacePoint> bucket = tubes_of_one_muon();
  for (const double z : {-330., -322., 322., 330.}) bucket.push_back(phi_strip(70 + 0.2 * z, z, 1));
  const Found found = Bench().find(events_of({bucket}));
  EXPECT_EQ(found.hits.rows(), std::ssize(bucket));
  EXPECT_THAT(found.segments.tan_alpha, testing::ElementsAre(testing::DoubleNear(0.2, 1e-6)));
}

TEST(SegmentTruth, ABurstOfPhiStripsLeavesTheMuonWithADoubtfulX) {
  std::vector<SpacePoint> bucket = tubes_of_one_muon();
  const HostTable<Segments> quiet = Bench().find(events_of({bucket})).segments;
  core::RandomStream random(11, 0);
  for (int i = 0; i < 1500; ++i) {
    const double z = std::array{-330, -322, 322, 330}[i % 4];
    bucket.push_back(phi_strip(random.uniform(-1500, 1500), z, i % 4 + 1));
  }
  const HostTable<Segments> got = Bench().find(events_of({bucket})).segments;
  ASSERT_THAT(got.ambiguous, testing::ElementsAre(Ambiguity::other_x));
  EXPECT_NEAR(got.tan_beta[0], quiet.tan_beta[0], 1e-6);
}

struct Pairings {
  int pairs = 0;  ///< Buckets that have two segments with x0 and a.
  int same_x = 0;
  int marked = 0;
  int wrong = 0;
  int wrong_unmarked = 0;
};

Pairings pair_up(Chambers chambers) {
  const Events events = simulate(clean(chambers, 1500, 2), 0, 1);
  const HostTable<Truth>& truth = events.truth;
  const HostTable<Segments> got = Bench().find(events).segments;
  Pairings counts;
  for (std::int64_t first = 0; first + 1 < got.rows(); ++first) {
    if (got.bucket[first] != got.bucket[first + 1]) continue;
    if ((got.fitted[first] & got.fitted[first + 1]) != 15) continue;
    ++counts.pairs;
    counts.same_x +=
        static_cast<int>(std::abs(got.x0[first] - got.x0[first + 1]) < 1 &&
                         std::abs(got.tan_alpha[first] - got.tan_alpha[first + 1]) < 0.003);
    for (const std::int64_t row : {first, first + 1}) {
      const int one = 2 * got.bucket[row];
      const auto miss = [&](int muon, int i) {
        return std::abs(pull_of(got, row, truth, muon, i));
      };
      const int muon =
          miss(one, 0) + miss(one, 1) < miss(one + 1, 0) + miss(one + 1, 1) ? one : one + 1;
      const bool wrong = miss(muon, 2) > 5 || miss(muon, 3) > 5;
      const bool marked = (got.ambiguous[row] & doubtful_x) != 0;
      counts.marked += static_cast<int>(marked);
      counts.wrong += static_cast<int>(wrong);
      counts.wrong_unmarked += static_cast<int>(wrong && !marked);
    }
  }
  return counts;
}

TEST(SegmentTruth, TwoMuonsShareOutTheGhostsAndAreMarked) {
  const Pairings counts = pair_up(Chambers::tubes);
  EXPECT_GT(counts.pairs, 480);
  EXPECT_LT(counts.same_x, 0.01 * counts.pairs);
  EXPECT_GT(counts.wrong, 0.5 * counts.pairs);
  EXPECT_EQ(counts.wrong_unmarked, 0);
}

TEST(SegmentTruth, TwinTubesAndStereoStripsSettleThePairing) {
  for (const Chambers chambers : {Chambers::twin_tubes, Chambers::strips}) {
    const Pairings counts = pair_up(chambers);
    const double segments = 2 * counts.pairs;
    EXPECT_GT(segments, 2800);
    EXPECT_LT(counts.wrong, 0.05 * segments);
    EXPECT_LT(counts.marked, 0.25 * segments);
    EXPECT_LT(counts.wrong_unmarked, 0.002 * segments);
  }
}

TEST(SegmentTruth, ALoneMuonIsSeldomMarked) {
  for (const Chambers chambers : all_chambers) {
    const HostTable<Segments> got = Bench().find(simulate(clean(chambers, 1000), 0, 1)).segments;
    EXPECT_GT(std::ranges::count(got.ambiguous, 0), 985);
  }
}

TEST(SegmentTruth, TheMirrorLinesOfOneMultilayerAreMarked) {
  Events events = simulate(clean(Chambers::tubes, 3000), 0, 1);
  for (std::int64_t i = 0; i < events.points.rows(); ++i) {
    const double z = events.points.position_z[i];
    if (z < 0 || z > 300) events.points.muon_id[i] = 0;
  }
  const HostTable<Segments> got = Bench().find(events).segments;
  int wrong = 0, wrong_unmarked = 0, marked = 0;
  for (std::int64_t row = 0; row < got.rows(); ++row) {
    const bool is_wrong = std::abs(pull_of(got, row, events.truth, got.bucket[row], 1)) > 5;
    const bool is_marked = (got.ambiguous[row] & doubtful_line) != 0;
    wrong += static_cast<int>(is_wrong);
    marked += static_cast<int>(is_marked);
    wrong_unmarked += static_cast<int>(is_wrong && !is_marked);
    if ((got.ambiguous[row] & Ambiguity::mirror) == 0) {
      EXPECT_EQ(got.mirror_chi2[row], 0);
    } else {
      EXPECT_NEAR(got.mirror_chi2[row], got.chi2[row] + 8, 8.1);
    }
  }
  EXPECT_GT(got.rows(), 2700);
  EXPECT_GT(wrong, 200);
  EXPECT_LT(wrong_unmarked, 0.005 * got.rows());
  EXPECT_LT(marked, 3 * wrong);
}

// Wires in a row are symmetric, so both lines have the same chi2.
TEST(SegmentTruth, AMirrorHasItsOwnChi2) {
  std::vector<SpacePoint> bucket;
  for (const double radius : {5.1, 4.9, 4.9, 5.1}) {
    const int layer = static_cast<int>(bucket.size()) + 1;
    bucket.push_back({.id = {.measures_eta = true, .layer = layer},
                      .position = {0, 0, 30. * layer},
                      .variances = {.eta = 0.01},
                      .drift_radius = radius});
  }
  const HostTable<Segments> got = Bench().find(events_of({bucket})).segments;
  ASSERT_THAT(got.ambiguous, testing::ElementsAre(Ambiguity::mirror));
  EXPECT_NEAR(got.chi2[0], 4, 1e-6);
  EXPECT_NEAR(got.mirror_chi2[0], 4, 1e-6);
}

}  // namespace
}  // namespace dekko::muon
