#include "dekko/muon/container.hpp"

#include <gmock/gmock.h>

#include <stdexcept>

#include "dekko/io/hdf5_reader.hpp"
#include "support/kokkos_watch.hpp"

namespace dekko::muon {
namespace {

template <class F>
void expect_out_of_range(const std::string& words, const F& f) {
  EXPECT_THAT(f, testing::ThrowsMessage<std::out_of_range>(testing::HasSubstr(words)));
}

constexpr MuonId example_id{Station::bol, -1, Technology::tgc, 43, true, false, true, 11, 1500};
constexpr std::uint32_t example_bits =
    5 | 0 << 4 | 3 << 5 | 42 << 8 | 1 << 14 | 1 << 16 | 10 << 17 | 1499U << 21;

/// Writes each point's place in its bucket as its time, and repacks its id one layer higher.
void stamp_on_device(const ExecutionSpace& exec, const SpacePointHandle& handle) {
  Kokkos::parallel_for(
      "stamp", Kokkos::RangePolicy<>(exec, 0, handle.bucket_count), KOKKOS_LAMBDA(int bucket) {
        const BucketRange range = handle.bucket(bucket);
        for (const PointProxy point : handle) {
          if (point.index() < range.start || point.index() >= range.end) continue;
          MuonId id = point.id();
          ++id.layer;
          handle.points.muon_id[point.index()] = id.pack_wrapping();
          handle.points.time[point.index()] = point.position().y + (point.index() - range.start);
        }
      });
}

TEST(MuonId, PacksEachFieldIntoItsBits) {
  EXPECT_EQ(example_id.pack(), example_bits);
  const MuonId id = MuonId::unpack(example_bits);
  EXPECT_EQ(std::tie(id.side, id.sector, id.layer, id.channel), std::tuple(-1, 43, 11, 1500));
  EXPECT_TRUE(id.same_station({.station = Station::bol, .side = -1, .sector = 43}));
  EXPECT_FALSE(id.same_station({.station = Station::bol, .side = 1, .sector = 43}));
  for (std::uint32_t i = 0; i < 10000; ++i) {
    ASSERT_EQ(MuonId::unpack(i * 2654435761U).pack(), i * 2654435761U);
  }
}

TEST(MuonId, AgreesWithActs) {
  const char* const cases = std::getenv("DEKKO_CASES");
  if (cases == nullptr) GTEST_SKIP() << "DEKKO_CASES does not name the reference cases";
  const io::Hdf5Reader file(std::filesystem::path(cases) / "muon/edges/expected.h5");
  const std::int64_t n = file.length("/muon_ids/muon_id");
  ASSERT_GT(n, 0);
  for (std::int64_t i = 0; i < n; ++i) {
    const auto field = [&](const std::string& name) {
      return static_cast<int>(file.integers("/muon_ids/" + name, i, 1)[0]);
    };
    const MuonId id{static_cast<Station>(field("station") & 15),
                    field("side"),
                    static_cast<Technology>(field("technology") & 7),
                    field("sector"),
                    field("measures_eta") != 0,
                    field("measures_phi") != 0,
                    field("has_time") != 0,
                    field("layer"),
                    field("channel")};
    ASSERT_EQ(static_cast<int>(id.pack()), field("muon_id")) << "row " << i;
  }
}

TEST(MuonId, RefusesAFieldThatDoesNotFit) {
  expect_out_of_range("sector must be from 1 to 64, got 65", [] { MuonId{.sector = 65}.pack(); });
  expect_out_of_range("layer", [] { MuonId{.layer = 0}.pack(); });
  expect_out_of_range("channel", [] { MuonId{.channel = 2049}.pack(); });
  expect_out_of_range("side", [] { MuonId{.side = 0}.pack(); });
  expect_out_of_range("station", [] { MuonId{.station = static_cast<Station>(16)}.pack(); });
}

TEST(SpacePointContainer, StartsAsZerosAndReturnsWhatWasSet) {
  SpacePointContainer points(3);
  EXPECT_EQ(points.bucket_count(), 0);
  EXPECT_EQ(points[1].muon_id() + points[1].normal().z + points[1].direction().x, 0);
  points.set_geometry_id(1, ~0ULL);
  points.set_id(1, example_id);
  points.set_coordinates(1, {1, 2, 3}, {2, 0, 0}, {1, -3, 0});
  points.set_radius(1, 4);
  points.set_time(1, 5);
  points.set_variances(1, {6, 7, 8});
  points.set_layer_index(1, 2);
  const PointProxy p = points.at(1);
  EXPECT_EQ(p.geometry_id(), ~0ULL);
  EXPECT_EQ(p.muon_id(), example_bits - (8 << 17));
  EXPECT_EQ(p.layer_index(), 2);
  EXPECT_TRUE(!p.is_straw() && p.measures_eta() && !p.measures_phi() && p.has_time());
  EXPECT_THAT((std::array{p.position().z, p.direction().x, p.to_next().y, p.normal().z,
                          p.drift_radius(), p.time(), p.variances().phi, p.variances().time}),
              testing::ElementsAre(3, 2, -3, -1, 4, 5, 6, 8));
  EXPECT_EQ(std::distance(points.begin(), points.end()), 3);
}

TEST(SpacePointContainer, ChecksIndicesAndRanges) {
  SpacePointContainer points(3);
  expect_out_of_range("point 3 is out of range for size 3", [&] { points.at(3); });
  expect_out_of_range("point -1", [&] { points.set_radius(-1, 0); });
  expect_out_of_range("layer 16", [&] { points.set_layer_index(0, 16); });
  expect_out_of_range("bucket 0 is out of range for size 0", [&] { points.bucket(0); });
  expect_out_of_range("[2, 1)", [&] { points.add_bucket(2, 1); });
  expect_out_of_range("size 3", [&] { points.add_bucket(0, 4); });
  points.add_bucket(3, 3);
  EXPECT_EQ(points.bucket(0).size(), 0);
}

TEST(SpacePointContainer, MovesAndLeavesNothingBehind) {
  static_assert(!std::is_copy_constructible_v<SpacePointContainer>);
  SpacePointContainer from({{{.time = 7}}, {}});
  from.copy_to_device(ExecutionSpace());
  const SpacePointContainer to = std::move(from);
  EXPECT_TRUE(to.device_is_current());
  EXPECT_EQ(std::tuple(to.size(), to.bucket_count(), to[0].time()), std::tuple(1, 2, 7));
  // NOLINTNEXTLINE(bugprone-use-after-move): that is the promise.
  EXPECT_TRUE(from.empty() && from.bucket_count() == 0 && !from.device_is_current());
}

TEST(SpacePointContainer, MirrorsOnlyWhenAsked) {
  const ExecutionSpace exec;
  const SpacePoint point{.id = example_id, .position = {0, 10, 0}};
  SpacePointContainer points({{point, point}, {}, {point}});
  points.copy_to_host(exec);
  EXPECT_FALSE(points.device_is_current());
  EXPECT_THROW(points.device_handle(), std::logic_error);

  const test::KokkosActivity copying = test::watch_kokkos([&] { points.copy_to_device(exec); });
  EXPECT_EQ(copying.allocations.empty(), (std::is_same_v<MemorySpace, Kokkos::HostSpace>));
  EXPECT_EQ(points.device_buckets().start.size(), 3U);
  stamp_on_device(exec, points.device_handle());
  points.copy_to_host(exec);
  EXPECT_THAT((std::array{points[0].time(), points[1].time(), points[2].time()}),
              testing::ElementsAre(10, 11, 10));
  EXPECT_EQ(points[2].muon_id(), example_bits + (1 << 17));

  points.set_time(0, 1);
  EXPECT_FALSE(points.device_is_current());
  points.copy_to_host(exec);
  EXPECT_EQ(points[0].time(), 1);
  points.copy_to_device(exec);
  points.release_device();
  EXPECT_THROW(points.device_points(), std::logic_error);
}

}  // namespace
}  // namespace dekko::muon
