#include "dekko/bragg/integrator.hpp"

#include <gmock/gmock.h>

#include "core/special_functions.hpp"
#include "dekko/sensor/samplers.hpp"
#include "kernel/kokkos_compat.hpp"
#include "oracle.hpp"
#include "support/kokkos_watch.hpp"
#include "support/tables.hpp"

namespace dekko::bragg::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

PixelType type_for(int seed) { return {1 << seed % 3, seed % 2 == 0}; }

IntegrateOptions random_options(core::RandomStream& random) {
  IntegrateOptions o;
  o.r1 = random.uniform(1.5, 4.5);
  o.r2 = o.r1 + random.uniform(0, 2);
  // Some rings span several strips.
  o.r3 = o.r2 + random.uniform(2, random.below(4) == 0 ? 16 : 5);
  o.max_radius = o.r1 + random.uniform(1, 15);
  o.footprint = random.below(3) == 0 ? Footprint::fixed : Footprint::measured;
  o.footprint_sigmas = random.uniform(2.5, 5);
  o.bandwidth = random.below(3) == 0 ? random.uniform(0, 0.06) : 0;
  o.profile = random.below(4) == 0 ? Profile::gaussian : Profile::learned;
  o.overlap = static_cast<Overlap>(std::min(random.below(6), 3));
  o.shells = 1 + random.below(5);
  o.strong = random.uniform(3, 8);
  o.min_references = 1 + random.below(6);
  o.min_mass = random.uniform(0.3, 0.9);
  o.clip_sigma = random.uniform(1, 4);
  return o;
}

/// Adds a reflection and its photons.
void add_spot(Scene& scene, std::vector<double>& photons, core::RandomStream& random,
              double oscillation) {
  const Detector& d = scene.detector;
  HostTable<Predictions>& p = scene.predictions;
  const int first = scene.blocks.first_frame, end = first + scene.blocks.frames;
  const bool twin = !p.x.empty() && random.below(12) == 0;  // Shares pixels, or all of them.
  const double x = twin ? p.x.back() + 2.7 * random.below(2) : random.uniform(-12, d.columns + 12);
  const double y = twin ? p.y.back() : random.uniform(-12, d.rows + 12);
  const double z = twin ? p.z.back() : random.uniform(first, end), zeta = random.uniform(0.4, 1);
  const double half = oscillation != 0 ? 3 * 0.1 / (zeta * std::abs(oscillation)) : 0;
  p.x.push_back(x);
  p.y.push_back(y);
  p.z.push_back(z);
  p.d.push_back(random.uniform(1, 5));
  p.zeta.push_back(zeta);
  p.frame_begin.push_back(std::max(first, static_cast<int>(std::floor(z - half))));
  p.frame_end.push_back(std::min(end, static_cast<int>(std::ceil(z + half))));
  const double intensity = 500 * random.exponential() * random.below(2);
  for (int n = p.frame_begin.back(); n < p.frame_end.back(); ++n) {
    const double speed = zeta * std::abs(oscillation) / (0.08 * std::sqrt(2));
    const double share =
        half > 0 ? (std::erf((n + 1 - z) * speed) - std::erf((n - z) * speed)) / 2 : 1;
    for (int i = 0; i < d.rows * d.columns; ++i) {
      const std::div_t at = std::div(i, d.columns);
      const double r2 = std::pow(at.rem + 0.5 - x, 2) + 0.7 * std::pow(at.quot + 0.5 - y, 2);
      if (r2 < 50)
        photons[(n - first) * d.rows * d.columns + i] +=
            share * intensity / 8 * std::exp(-r2 / 2.2);
    }
  }
}

/// Two lattices, with gaps, dead and hot pixels, overloads and spots off the edges.
Scene random_scene(int seed) {
  core::RandomStream random(6, seed);
  const PixelType type = type_for(seed);
  Scene scene;
  scene.options = random_options(random);
  Detector& d = scene.detector;
  d = {70 + random.below(40), seed % 11 == 10 ? 5 : 90 + random.below(60)};
  d.gain = random.uniform(0.5, 2);
  d.min_valid = type.is_signed ? -random.below(3) : 0;
  d.max_valid = std::min<std::int64_t>(type.highest() - 1, 300);
  const int gap = random.below(d.columns);
  for (int i = 0; i < d.rows * d.columns; ++i)
    d.mask.push_back(i % d.columns == gap || random.below(900) == 0 ? 1 : 0);
  scene.blocks = Blocks::of_length(random.below(5), 4 + random.below(4), 2 + random.below(3));

  std::vector<double> photons(d.mask.size() * scene.blocks.frames, std::exp(random.uniform(-3, 2)));
  const double oscillation = random.below(2) * random.uniform(0.2, 0.4) * (seed % 4 == 0 ? -1 : 1);
  for (int event = 0; event < 2; ++event) {
    for (int i = oscillation != 0 ? 40 : 80; i > 0; --i)
      add_spot(scene, photons, random, oscillation);
    scene.predictions.offsets.push_back(std::ssize(scene.predictions.x));
    scene.setups.offsets.push_back(event + 1);
    scene.setups.beam_x.push_back(event == 0 ? scene.predictions.x[0]
                                             : random.uniform(0, d.columns));
    scene.setups.beam_y.push_back(event == 0 ? scene.predictions.y[0] : random.uniform(0, d.rows));
    scene.setups.oscillation.push_back(oscillation);
    scene.setups.sigma_m.push_back(0.1);
  }
  for (const double mean : photons) {
    const int fault = random.below(2000);
    const auto count = static_cast<std::int64_t>(sensor::poisson(random, mean));
    scene.pixels.push_back(std::clamp(fault == 0   ? 100
                                      : fault == 1 ? type.highest()
                                      : fault == 2 ? -2
                                                   : count,
                                      type.lowest(), type.highest()));
  }
  return scene;
}

struct Outcome {
  HostTable<Intensities> intensities;
  HostTable<Profiles> profiles;
  std::vector<double> sigma_m;
};

struct OnDevice {
  OnDevice(const Scene& scene, PixelType type)
      : blocks(scene.blocks), integrator(scene.options, scene.detector) {
    stored.type = type;
    stored.shape = {blocks.frames, scene.detector.rows, scene.detector.columns};
    stored.first_frame = blocks.first_frame;
    stored.bytes.resize(scene.pixels.size() * type.bytes);
    for (std::size_t i = 0; i < scene.pixels.size(); ++i)
      std::memcpy(&stored.bytes[i * type.bytes], &scene.pixels[i], type.bytes);
    decoder.upload(exec, stored);
    predictions.upload(exec, scene.predictions);
    setups.upload(exec, scene.setups);
    frames = decoder.run(exec);
  }

  HostTable<Slices> slices() {
    Table<Slices> all;
    integrator.measure(exec, frames, blocks, {predictions, setups}, all, out.profiles);
    integrator.combine(exec, {predictions, setups}, all, out.intensities, out.rocking);
    return all.download(exec);
  }
  void run() { integrator.run(exec, frames, blocks, {predictions, setups}, out); }
  Outcome outcome() {
    run();
    return {out.intensities.download(exec), out.profiles.download(exec),
            out.rocking.download(exec).sigma_m};
  }

  ExecutionSpace exec;
  Blocks blocks;
  StoredFrames stored;
  FrameDecoder decoder;
  Frames frames;
  Table<Predictions> predictions;
  Table<Setups> setups;
  Integrator integrator;
  Integrated out;
};

/// Floating-point values agree as float32 sums allow. An unknown dispersion leaves NaN to compare.
void expect_slice(const HostTable<Slices>& found, std::size_t i, const PlainSlice& wanted) {
  SCOPED_TRACE(i);
  ASSERT_EQ(found.n_background[i], wanted.n_background);
  EXPECT_NEAR(found.mass[i], wanted.mass, 1e-4);
  if (std::isnan(wanted.blank_var_sum)) return;
  ASSERT_EQ(found.flags[i] & ~flag::rough_background, wanted.flags);
  if ((wanted.flags & flag::failed) != 0) return;
  const double share = wanted.is_joint ? 0.02 : 1e-3, sigma = std::sqrt(wanted.var_prf);
  const double sum_sigma = std::sqrt(found.blank_var_sum[i] + wanted.var_prf);
  EXPECT_NEAR(found.rescale[i], wanted.rescale, 1e-4 * wanted.rescale);
  EXPECT_NEAR(found.i_sum[i], wanted.i_sum, share * sum_sigma);
  EXPECT_NEAR(found.i_prf[i], wanted.i_prf, share * sigma);
  EXPECT_NEAR(found.var_prf[i], wanted.var_prf, share * wanted.var_prf);
  EXPECT_NEAR(found.blank_var_prf[i], wanted.blank_var_prf, share * wanted.blank_var_prf);
  EXPECT_NEAR(found.moment_x[i], wanted.moment_x, 10 * share * sum_sigma);
  EXPECT_NEAR(found.products[i], wanted.products, share * sigma);
  if (wanted.is_joint) return;
  EXPECT_NEAR(found.blank_var_sum[i], wanted.blank_var_sum, share * wanted.blank_var_sum);
}

TEST(Integrator, SlicesAgreeWithThePlainMethod) {
  int flags = 0, all = 0, uneven = 0, joint = 0;
  for (int seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Scene scene = random_scene(seed);
    scene.options.profile = Profile::gaussian;
    OnDevice d(scene, type_for(seed));
    const HostTable<Slices> found = d.slices();
    const std::vector<PlainSlice> wanted = measure_plainly(scene, d.out.profiles.download(d.exec));
    ASSERT_EQ(found.flags.size(), wanted.size());
    for (std::size_t i = 0; i < wanted.size(); ++i, ++all) {
      flags |= found.flags[i];
      ASSERT_EQ(found.n_signal[i], wanted[i].n_signal) << i;
      if ((found.flags[i] & flag::powder_ring) != 0 ||
          (wanted[i].n_background >= 10 && found.background[i] != wanted[i].background)) {
        ++uneven;
        continue;
      }
      joint += wanted[i].is_joint && (wanted[i].flags & flag::failed) == 0 ? 1 : 0;
      expect_slice(found, i, wanted[i]);
    }
  }
  EXPECT_EQ(flags & 511, 511 & ~(flag::summed | flag::fitted));
  EXPECT_LT(uneven, all / 20);
  EXPECT_GT(joint, 100);
}

TEST(Integrator, JoinsSlicesAsThePlainMethodDoes) {
  int refitted = 0;
  for (int seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    const Scene scene = random_scene(seed);
    OnDevice d(scene, type_for(seed));
    const HostTable<Slices> slices = d.slices();
    const std::vector<double> sigma_m = d.out.rocking.download(d.exec).sigma_m;
    refitted += sigma_m[0] > 0.07 && sigma_m[0] < 0.09 ? 1 : 0;
    HostTable<Intensities> found = d.out.intensities.download(d.exec);
    for (int& bits : found.flags) bits &= ~flag::displaced;
    const HostTable<Intensities> wanted = join_plainly(scene, slices, sigma_m);
    found.each_column(
        [](const ColumnInfo& info, const auto& a, const auto& b) {
          for (std::size_t i = 0; i < b.size(); ++i) {
            if (std::isnan(a[i]) && std::isnan(b[i])) continue;
            ASSERT_NEAR(a[i], b[i], 1e-6 * (1 + std::abs(b[i]))) << info.name << ", row " << i;
          }
        },
        found, wanted);
  }
  EXPECT_GT(refitted, 2);
}

TEST(Integrator, SumsTheHighestPixelsExactly) {
  Scene scene = random_scene(5);
  scene.detector.max_valid = (std::int64_t{1} << 32) - 2;
  scene.options.profile = Profile::gaussian;
  for (std::int64_t& pixel : scene.pixels)
    pixel = std::min<std::int64_t>(pixel, 300) + 4'294'000'000;
  OnDevice d(scene, {4, false});
  const HostTable<Slices> found = d.slices();
  const std::vector<PlainSlice> wanted = measure_plainly(scene, d.out.profiles.download(d.exec));
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    EXPECT_THAT(found.background[i], testing::NanSensitiveDoubleEq(
                                         wanted[i].n_background < 10 ? NAN : wanted[i].background));
  }
}

TEST(Survey, AsksOnlyForFramesThatItIsGiven) {
  const Scene scene = random_scene(1);
  OnDevice d(scene, type_for(1));
  const int first = scene.blocks.first_frame;
  EXPECT_EQ(Survey({first, 100, 1}).frames(), 0);
  EXPECT_EQ(Survey({first, 100, 4}).frames(), 8);
  Survey survey({first, scene.blocks.frames, scene.blocks.frames});
  const Targets targets{d.predictions, d.setups};
  d.integrator.survey(d.exec, d.frames.part(first, 1), targets, survey);
  ASSERT_EQ(survey.first_frame(), first + 1);
  Survey later({first + 1, 2, 2});
  EXPECT_THAT([&] { d.integrator.survey(d.exec, d.frames.part(first, 1), targets, later); },
              ThrowsMessage<InputError>(HasSubstr("the survey needs frames")));
}

TEST(Integrator, BlockByBlockGivesTheSameSlices) {
  for (int seed = 0; seed < 6; ++seed) {
    const Scene scene = random_scene(seed);
    OnDevice d(scene, type_for(seed));
    Table<Slices> slices;
    Survey survey(d.blocks);
    while (survey.frames() > 0)
      d.integrator.survey(d.exec, d.frames, {d.predictions, d.setups}, survey);
    const auto measure = [&](int first_block, int end_block) {
      const int first = d.blocks.start(first_block);
      const Frames part = d.frames.part(first, d.blocks.start(end_block) - first);
      d.integrator.measure(d.exec, part, d.blocks, {d.predictions, d.setups}, slices,
                           d.out.profiles, survey);
      return slices.download(d.exec);
    };
    const HostTable<Slices> whole = measure(0, d.blocks.count);
    HostTable<Slices> joined = whole;
    joined.each_column([](const ColumnInfo&, auto& column) { column.assign(column.size(), 0); },
                       joined);
    std::vector<std::int64_t> cursors = whole.offsets;
    for (int block = 0; block < d.blocks.count; ++block) {
      const HostTable<Slices> part = measure(block, block + 1);
      for (std::int64_t row = 0; row < part.events(); ++row) {
        for (std::int64_t i = part.offsets[row]; i < part.offsets[row + 1]; ++i, ++cursors[row]) {
          part.each_column(
              [&](const ColumnInfo&, auto& to, const auto& from) { to[cursors[row]] = from[i]; },
              joined, part);
        }
      }
    }
    EXPECT_TRUE(dekko::test::same_bits(joined, whole)) << seed;
  }
}

TEST(Integrator, WarmOrReservedCallAllocatesNothing) {
  const Scene scene = random_scene(2);
  OnDevice d(scene, type_for(2));
  d.run();
  for (int round = 0; round < 2; ++round) {
    const auto activity = dekko::test::watch_kokkos([&] { d.run(); });
    EXPECT_THAT(activity.allocations, testing::IsEmpty()) << round;
    d.integrator = Integrator(scene.options, scene.detector);
    d.integrator.reserve(d.exec, scene.blocks, 2, 1000);
  }
}

TEST(Integrator, WarmCallNeverFencesGlobally) {
  if (!kernel::kokkos_reports_fences) GTEST_SKIP() << "this Kokkos does not report fences";
  const Scene scene = random_scene(2);
  OnDevice d(scene, type_for(2));
  d.run();
  EXPECT_THAT(dekko::test::watch_kokkos([&] { d.run(); }).global_fences, testing::IsEmpty());
}

TEST(Integrator, FarAndMissingPredictionsAreNormal) {
  Scene scene = random_scene(1);
  scene.predictions.x[0] = 1e300;
  scene.predictions.y[1] = -1e300;
  scene.predictions.d[2] = 1e-320;
  const HostTable<Intensities> found = OnDevice(scene, type_for(1)).outcome().intensities;
  for (const int row : {0, 1}) {
    EXPECT_EQ(found.flags[row] & (flag::failed | flag::summed | flag::fitted),
              flag::no_background | flag::low_mass);
  }
  scene.predictions = {};
  scene.setups = {};
  const Outcome nothing = OnDevice(scene, type_for(1)).outcome();
  EXPECT_EQ(nothing.intensities.rows() + nothing.profiles.rows(), 0);
}

TEST(Integrator, RefusesBadInputAndStaysUsable) {
  const Scene good = random_scene(3);
  OnDevice d(good, type_for(3));
  const Outcome before = d.outcome();
  const auto refuses = [&](const char* words, const auto& spoil) {
    Scene scene = good;
    spoil(scene);
    d.predictions.upload(d.exec, scene.predictions);
    d.setups.upload(d.exec, scene.setups);
    d.blocks = scene.blocks;
    EXPECT_THAT([&] { d.run(); }, ThrowsMessage<InputError>(HasSubstr(words)));
  };
  refuses("row 7: values must be finite", [](Scene& s) { s.predictions.x[7] = NAN; });
  refuses("row 8: values", [](Scene& s) { s.predictions.d[8] = 0; });
  refuses("row 9: it does not have a slice", [](Scene& s) { s.predictions.frame_end[9] = 99; });
  refuses("offsets must rise", [](Scene& s) { s.predictions.offsets[1] = -1; });
  refuses("y has 3 rows", [](Scene& s) { s.predictions.y.resize(3); });
  refuses("setups, row 1", [](Scene& s) { s.setups.beam_y[1] = INFINITY; });
  refuses("not whole blocks", [](Scene& s) { s.blocks = {0, 100, 1}; });
  refuses("which is the limit", [](Scene& s) {
    HostTable<Predictions>& p = s.predictions;
    p.y.back() = p.x.back() = 20;
    p.offsets.back() += 2000;
    p.each_column(
        [](const ColumnInfo&, auto& c) {
          if (!c.empty()) c.insert(c.end(), 2000, +c.back());
        },
        p);
  });
  d.predictions.upload(d.exec, good.predictions);
  EXPECT_TRUE(dekko::test::same_bits(d.outcome().intensities, before.intensities));

  d.integrator = Integrator(good.options, good.detector, 20'000);
  EXPECT_THROW(d.run(), MemoryLimitError);
}

TEST(Integrator, SignedErfIsTheLibrarys) {
  for (int i = -800; i <= 800; ++i) EXPECT_NEAR(core::erf(i / 100.), std::erf(i / 100.), 1e-15);
}

}  // namespace
}  // namespace dekko::bragg::test
