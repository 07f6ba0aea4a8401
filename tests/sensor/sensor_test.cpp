#include <gmock/gmock.h>

#include "dekko/sensor/frame_sums.hpp"
#include "kernel/kokkos_compat.hpp"
#include "sensor/oracle.hpp"
#include "sensor/rules.hpp"
#include "support/kokkos_watch.hpp"

namespace dekko::sensor {
namespace {

using oracle::HostScene;
using oracle::Means;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

/// Options and images in which each feature is on or off by chance.
struct RandomCase {
  explicit RandomCase(int seed) : random(seed, 0) {
    shape = {1 + random.below(3), 1 + random.below(4), 1 + random.below(coin() ? 40 : 1100)};
    options.frames = shape.frames;
    options.size = {shape.columns, shape.rows};
    options.origin = {random.below(50), random.below(50)};
    options.sensor_size = {2000, 100};
    options.pattern_origin = {random.word() / 2, random.word() / 2};
    options.seed = random.word();
    options.sensor_seed = random.word();
    options.first_frame = random.word() >> (1 + random.below(31));
    options.generator = coin() ? Generator::philox : Generator::xorshift;
    if (options.generator == Generator::xorshift && coin()) {
      options.frame_seeding = FrameSeeding::burst;
    }
    options.mode = seed % 4 == 0 ? Mode::counting : Mode::adc;
    options.scale = coin() ? 1 : random.uniform(0, 3);
    options.prnu = maybe(0.5);
    options.dsnu = maybe(2);
    options.hot_fraction = maybe(0.1);
    options.hot_multiplier = 80;
    scene.photo = means(seed % 8 < 2 ? 25 : 9);
    if (coin()) {
      scene.dark = means(4);
    } else {
      options.dark = maybe(coin() ? 2 : 60);
    }
    if (coin()) scene.response = means(1, 1);
    for (int i = 0, n = coin() ? 0 : random.below(9); i < n; ++i) {
      options.extra.push_back(std::to_string(i));
      scene.extra.push_back(means(5));
      if (options.mode == Mode::adc && coin()) options.deterministic.push_back(options.extra[i]);
    }
    if (options.mode == Mode::adc) add_converter();
    if (options.mode == Mode::counting && coin()) options.count_limit = 1 + random.below(5000);
  }

  void add_converter() {
    options.row_offset = maybe(30);
    options.column_offset = maybe(30);
    options.pixel_offset = maybe(30);
    if (coin()) scene.offset = means(5, 1);
    for (double& offset : scene.offset.values) offset -= 50;
    for (int i = random.below(8); i > 0; --i) options.read_noise.push_back(maybe(20));
    if (coin()) options.full_well = random.uniform(1000, 5000);
    if (coin()) options.pre_adc_limit = random.uniform(1000, 5000);
    if (coin()) options.digital_gain = random.uniform(1, 3);
    options.gain = random.uniform(0.3, 3);
    options.bits = 12;
    options.black_level = random.below(30);
    if (coin()) options.white_level = 3000;
    for (int knot = 0, knots = coin() ? 0 : 2 + random.below(20); knot < knots; ++knot) {
      options.inl_codes.push_back(4095. * knot / (knots - 1));
      options.inl_offsets.push_back(random.uniform(-9, 9));
    }
  }

  bool coin() { return random.below(2) == 0; }
  double maybe(double most) { return coin() ? 0 : random.uniform(0, most); }

  /// Some axes are repeated; the values go up to exp(largest_log), with some zeros.
  Means means(double largest_log, std::int64_t frames = 0) {
    const auto axis = [&](std::int64_t length) { return random.below(4) == 0 ? 1 : length; };
    Means made{{frames > 0 ? frames : axis(shape.frames), axis(shape.rows), axis(shape.columns)}};
    while (std::ssize(made.values) < made.shape.size()) {
      made.values.push_back(random.below(20) == 0 ? 0 : std::exp(random.uniform(-3, largest_log)));
    }
    return made;
  }

  core::RandomStream random;
  Shape shape;
  SensorOptions options;
  HostScene scene;
};

TEST(Sensor, EqualsTheOracleOnRandomCases) {
  const ExecutionSpace exec;
  for (int seed = 0; seed < 120; ++seed) {
    RandomCase c(seed);
    const oracle::Raw expected = oracle::frames(c.options, c.scene, c.shape);
    for (const Precision precision : {Precision::float64, Precision::guarded}) {
      c.options.precision = precision;
      Frames frames;
      // The small workspace holds the pattern of one or two rows at a time.
      Sensor(c.options, seed % 2 == 0 ? unlimited_memory : 50'000)
          .run(exec, c.scene.upload(exec), frames);
      ASSERT_EQ(oracle::download(exec, frames), expected) << seed;
      const HostTable<Tallies> tallies = frames.tallies.download(exec);
      for (int f = 0; f < c.shape.frames; ++f) {
        const auto first = expected.flags.begin() + f * c.shape.sites();
        const auto with = [&](int flag) {
          return std::count_if(first, first + c.shape.sites(), [&](int x) { return x & flag; });
        };
        ASSERT_EQ((std::array{tallies.frame[f], tallies.full_well[f], tallies.pre_adc[f],
                              tallies.white[f], tallies.below_zero[f]}),
                  (std::array{c.options.first_frame + f, with(1), with(2), with(4), with(8)}));
      }
    }
  }
}

/// A GPU scales these means in float32. The first row is dim, the second has all sizes, and the
/// third has the neighbours of the means at which the method changes.
TEST(Sensor, ThePlainChainEqualsTheOracleAtAnyScale) {
  const ExecutionSpace exec;
  const Shape shape{1, 3, 2000};
  core::RandomStream random(1, 0);
  for (const double scale : {1., 1. / 3, 0.1, 391.3, 1e-17, 1e17, 1e-25}) {
    HostScene scene{.photo = {.shape = shape, .is_narrow = true}};
    for (int site = 0; site < shape.size(); ++site) {
      const std::int64_t row = site / shape.columns;
      const double mean = row == 0   ? random.uniform(0, 30)
                          : row == 1 ? std::exp(random.uniform(-3, 17))
                                     : (site % 2 == 0 ? 30 : 0x1p24) * (1 + (site % 7 - 3) * 6e-8);
      scene.photo.values.push_back(static_cast<float>(mean / scale));
    }
    for (const Generator generator : {Generator::philox, Generator::xorshift}) {
      for (const double dark : {0., 0.5, 25.}) {
        const SensorOptions options{.mode = Mode::counting,
                                    .generator = generator,
                                    .seed = random.word(),
                                    .scale = scale,
                                    .dark = dark,
                                    .precision = Precision::guarded};
        Frames frames;
        Sensor(options).run(exec, scene.upload(exec), frames);
        ASSERT_EQ(oracle::download(exec, frames), oracle::frames(options, scene, shape))
            << scale << " " << dark;
      }
    }
  }
}

TEST(Sensor, ACallForgetsTheFaultAndTheTalliesOfTheOneBefore) {
  const ExecutionSpace exec;
  Sensor sensor({.seed = 1, .frames = 2, .size = {1500, 3}, .full_well = 10});
  Frames frames;
  const auto full_wells = [&](double mean) {
    sensor.run(exec, HostScene{.photo = {{}, {mean}}}.upload(exec), frames);
    return frames.tallies.download(exec).full_well[1];
  };
  EXPECT_THROW(full_wells(-1), InputError);
  EXPECT_EQ(full_wells(1000), 4500);
  EXPECT_EQ(full_wells(0), 0);
  EXPECT_EQ(frames.redone, 0);
}

TEST(Sensor, ASlabIsAPartOfTheWhole) {
  const ExecutionSpace exec;
  const SensorOptions options{
      .seed = 1, .prnu = 0.1, .row_offset = 9, .read_noise = {3}, .black_level = 50};
  const HostScene flat{.photo = {{}, {123}}};
  const oracle::Raw whole = oracle::frames(options, flat, {3, 7, 10});
  Frames frames;
  Sensor(options).run(exec, flat.upload(exec), {2, 4, {1, 3, 10}}, frames);
  EXPECT_EQ(oracle::download(exec, frames).values,
            std::vector(whole.values.end() - 30, whole.values.end()));
}

TEST(Sensor, AWorkspaceTooSmallForAllFramesGivesTheSame) {
  const ExecutionSpace exec;
  const SensorOptions options{
      .seed = 1, .frames = 500, .size = {5, 2}, .prnu = 0.1, .black_level = 0};
  const HostScene flat{.photo = {{}, {45}}};
  Frames frames;
  Sensor(options, 2000).run(exec, flat.upload(exec), frames);
  EXPECT_EQ(oracle::download(exec, frames), oracle::frames(options, flat, {500, 2, 5}));
  EXPECT_THROW(Sensor({.size = {1000, 1}, .prnu = 0.1}, 2000).run(exec, flat.upload(exec), frames),
               MemoryLimitError);
}

TEST(Sensor, EachCallGoesOnToTheNextFrames) {
  const ExecutionSpace exec;
  const HostScene flat{.photo = {{}, {200}}};
  SensorOptions options{
      .seed = 7, .frames = 2, .first_frame = 5, .size = {20, 3}, .black_level = 0};
  Sensor sensor(options);
  Frames frames;
  const auto expect_frames_from = [&](std::int64_t first) {
    sensor.run(exec, flat.upload(exec), frames);
    options.first_frame = first;
    EXPECT_EQ(oracle::download(exec, frames), oracle::frames(options, flat, {2, 3, 20})) << first;
  };
  expect_frames_from(5);
  expect_frames_from(7);
  EXPECT_THROW(sensor.run(exec, HostScene{.photo = {{}, {-1}}}.upload(exec), frames), InputError);
  sensor.run(exec, flat.upload(exec), {0, 0, {1, 3, 20}}, frames);
  EXPECT_EQ(frames.tallies.download(exec).frame[0], 5);
  expect_frames_from(9);
  sensor.set_next_frame(max_word - 1);
  expect_frames_from(max_word - 1);
  EXPECT_THROW(sensor.run(exec, flat.upload(exec), frames), InputError);
  EXPECT_THROW(sensor.set_next_frame(-1), InputError);
}

TEST(Sensor, DrawsASeedOfItsOwnAndTellsIt) {
  const ExecutionSpace exec;
  const HostScene flat{.photo = {{}, {200}}};
  Sensor sensor({.size = {20, 3}, .black_level = 0});
  EXPECT_NE(sensor.options().seed, Sensor({}).options().seed);
  Frames frames;
  sensor.run(exec, flat.upload(exec), frames);
  EXPECT_EQ(oracle::download(exec, frames), oracle::frames(sensor.options(), flat, {1, 3, 20}));
  const SensorOptions burst = Sensor({.frame_seeding = FrameSeeding::burst}).options();
  EXPECT_EQ(burst.generator, Generator::xorshift);
  EXPECT_LE(burst.seed.value(), max_word);
}

TEST(Sensor, TheDefaultBlackLevelMakesRoomForAMeasuredOffset) {
  const ExecutionSpace exec;
  const HostScene scene{.photo = {{}, {0}}, .offset = {{1, 1, 3}, {4, -100, 0}}};
  SensorOptions options{.seed = 1, .frames = 50, .read_noise = {3, 4}, .gain = 2};
  Sensor sensor(options);
  Frames frames;
  sensor.run(exec, scene.upload(exec), frames);
  EXPECT_EQ(frames.black_level, 68);  // (7 x 5 + 100) / 2, rounded up.
  options.black_level = 68;
  EXPECT_EQ(oracle::download(exec, frames), oracle::frames(options, scene, {50, 1, 3}));
  EXPECT_THAT(
      [&] {
        sensor.run(exec, scene.upload(exec), {0, 0, {1, 1, 3}}, frames);
      },
      ThrowsMessage<InputError>(HasSubstr("give black-level")));
}

TEST(Sensor, RoundsTiesUpwards) {
  const ExecutionSpace exec;
  const Means offsets{{1, 1, 5}, {-0.5, -0.5000000000000001, 0.49999999999999994, 0.5, 2.5}};
  Frames frames;
  HostScene scene;
  scene.photo = {{}, {0}};
  scene.offset = offsets;
  Sensor({.black_level = 0}).run(exec, scene.upload(exec), frames);
  EXPECT_EQ(oracle::download(exec, frames), (oracle::Raw{{0, 0, 0, 1, 3}, {0, 8, 0, 0, 0}}));
}

TEST(Sensor, AutoLeavesTheGuardedPathWhileMostSitesAreRedone) {
  const ExecutionSpace exec;
  const Scene ordinary = HostScene{.photo = {{}, {100}}}.upload(exec);
  const Scene huge = HostScene{.photo = {{}, {1e8}}}.upload(exec);
  Sensor sensor({.seed = 1, .size = {100, 10}});
  Frames frames;
  const auto path = [&](const Scene& scene) {
    sensor.run(exec, scene, frames);
    return frames.precision;
  };
  EXPECT_EQ(path(ordinary), Precision::guarded);
  EXPECT_EQ(path(huge), Precision::guarded);
  EXPECT_EQ(path(huge), Precision::float64);
  EXPECT_EQ(frames.redone, 0);
  for (int call = 0; call < 20; ++call) path(ordinary);
  EXPECT_EQ(frames.precision, Precision::guarded);
}

test::KokkosActivity activity_of_a_reserved_call(int seed) {
  const ExecutionSpace exec;
  RandomCase c(seed);
  if (seed % 2 != 0) c.options.black_level.reset();
  const Scene scene = c.scene.upload(exec);
  Sensor sensor(c.options);
  Frames frames;
  sensor.reserve(exec, scene, c.shape);
  frames.resize(exec, c.shape, c.options.mode);
  return test::watch_kokkos([&] { sensor.run(exec, scene, frames); });
}

TEST(Sensor, WarmCallAllocatesNothing) {
  for (int seed = 0; seed < 8; ++seed) {
    EXPECT_THAT(activity_of_a_reserved_call(seed).allocations, IsEmpty());
  }
}

TEST(Sensor, WarmCallNeverFencesGlobally) {
  if (!kernel::kokkos_reports_fences) GTEST_SKIP() << "this Kokkos does not report fences";
  for (int seed = 0; seed < 8; ++seed) {
    EXPECT_THAT(activity_of_a_reserved_call(seed).global_fences, IsEmpty());
  }
}

TEST(Sensor, WarnsWhenXorshiftRunsOutOfStreams) {
  const SensorOptions xorshift{.generator = Generator::xorshift};
  EXPECT_THAT(generator_warnings(xorshift, {16, 4096, 4096}), IsEmpty());
  EXPECT_THAT(generator_warnings(xorshift, {17, 4096, 4096}),
              testing::ElementsAre(HasSubstr("philox")));
  EXPECT_THAT(generator_warnings({}, {17, 4096, 4096}), IsEmpty());
}

TEST(Sensor, RefusesImagesThatDoNotFit) {
  const ExecutionSpace exec;
  const auto refuses = [&](const SensorOptions& options, const HostScene& scene, const char* why) {
    Frames frames;
    EXPECT_THAT([&] { Sensor(options).run(exec, scene.upload(exec), frames); },
                ThrowsMessage<InputError>(HasSubstr(why)));
  };
  const Means two{{1, 1, 2}, {1, 2}};
  refuses({}, {}, "/photo is empty");
  refuses({}, {.photo = {{1, 2, 2}, {1, 2}}}, "/photo has 2 values, but its shape has 4");
  refuses({.size = {3, 1}}, {.photo = two}, "do not broadcast");
  refuses({.dark = 1}, {.photo = two, .dark = two}, "dark cannot be given with /dark");
  refuses({.extra = {"glow"}}, {.photo = two}, "an image for each");
  refuses({}, {.photo = two, .response = {{2, 1, 1}, {1, 1}}}, "one image for all frames");
  refuses({.mode = Mode::counting, .gain = 2}, {.photo = two}, "gain has no meaning");
}

TEST(FrameSummer, DoesNotOverflowAtItsLimit) {
  const ExecutionSpace exec;
  const Shape shape{max_group_frames, 1, 3};
  const View<std::uint16_t> codes("test::codes", shape.size());
  Kokkos::deep_copy(exec, codes, 65535);
  FrameSums sums;
  FrameSummer().run(exec, codes, shape, sums);
  const std::uint64_t site = std::uint64_t{65535} * 65535;
  const SplitSum squares = sums.rows[0].site_squares;
  EXPECT_EQ(sums.columns, std::vector(3, site));
  EXPECT_THAT(sums.sites, testing::ElementsAre(site, site, site));
  EXPECT_TRUE((__uint128_t{squares.high} << 32) + squares.low == __uint128_t{site} * site * 3);
}

}  // namespace
}  // namespace dekko::sensor
