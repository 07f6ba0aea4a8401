/// Each guard gets sites that are built to lie on its edge, and the same sites moved well off it.
#include <gtest/gtest.h>

#include <climits>
#include <numbers>
#include <optional>

#include "kernel/launch.hpp"
#include "sensor/kernels/guarded.hpp"
#include "sensor/oracle.hpp"

namespace dekko::sensor {
namespace {

using oracle::Attempt;
using oracle::HostScene;

constexpr int sites = 3000;

/// A value on the edge and one clear of it, or nothing if this site has no such edge.
using Edge = std::optional<std::pair<double, double>>;

/// The last mean from `low` on for which `holds` is as at `low`. It must differ at `high`.
template <class Predicate>
double bisect(double low, double high, const Predicate& holds) {
  const auto first = holds(low);
  for (int i = 0; i < 44; ++i) {
    const double middle = (low + high) / 2;
    (holds(middle) == first ? low : high) = middle;
  }
  return low;
}

/// Puts each site's value into `image`, and expects all on the edge to be redone, and few others.
template <class Find>
void expect_guarded(SensorOptions options, oracle::Means HostScene::*image, const Find& find) {
  const ExecutionSpace exec;
  const Shape shape{1, 1, sites};
  HostScene on_edge{.photo = {shape, std::vector<double>(sites)}};
  on_edge.*image = on_edge.photo;
  HostScene clear = on_edge;
  int built = 0;
  for (int site = 0; site < sites; ++site) {
    if (const Edge edge = find(site)) {
      // Both sides, at a distance that float32 cannot see and float64 can.
      (on_edge.*image).values[site] = edge->first * (site % 2 == 0 ? 1 + 1e-11 : 1 - 1e-11);
      (clear.*image).values[site] = edge->second;
      ++built;
    }
  }
  ASSERT_GT(built, 50);
  options.precision = Precision::guarded;
  Sensor sensor(options);
  Frames frames;
  sensor.run(exec, on_edge.upload(exec), frames);
  EXPECT_GE(frames.redone, built);
  EXPECT_EQ(oracle::download(exec, frames), oracle::frames(options, on_edge, shape));
  sensor.set_next_frame(0);
  sensor.run(exec, clear.upload(exec), frames);
  EXPECT_LE(frames.redone, built / 10);
}

const SensorOptions counting{.mode = Mode::counting, .seed = 5};

/// Seeks a mean in a range at which `decision` of a site's first attempt changes.
template <class Range, class Decision>
void expect_attempt_guarded(const Range& range, const Decision& decision) {
  expect_guarded(counting, &HostScene::photo, [&](int site) -> Edge {
    const oracle::Uniforms next = oracle::stream(counting, site, 0, 0);
    const double u = next();
    const double v = next();
    const auto attempt = [&](double mean) { return oracle::attempt(mean, u, v); };
    const Edge ends = range(site, attempt);
    if (!ends) return {};
    const double edge =
        bisect(ends->first, ends->second, [&](double mean) { return decision(attempt(mean)); });
    return {{edge, edge * 1.01 + 0.37}};
  });
}

TEST(Guard, OfTheProduct) {
  expect_guarded(counting, &HostScene::photo, [](int site) -> Edge {
    const oracle::Uniforms next = oracle::stream(counting, site, 0, 0);
    double mean = 0;
    for (int factor = 0; factor <= site % 28; ++factor) mean -= std::log(next());
    return mean < 29 ? Edge{{mean, mean + 0.1}} : Edge{};
  });
}

TEST(Guard, OfTheFloor) {
  expect_attempt_guarded(
      [](int site, const auto& attempt) {
        const double low = 30 + site * 1.7;
        return attempt(low).rule == Attempt::squeeze ? Edge{{low, low + 2}} : Edge{};
      },
      [](const Attempt& tried) { return tried.k; });
}

TEST(Guard, OfTheDensity) {
  // The decision must flip while k stays, or the floor's guard would be the one at work.
  expect_attempt_guarded(
      [](int /*site*/, const auto& attempt) {
        for (int step = 0; step < 400; ++step) {
          const double low = 30 + 0.25 * step;
          const Attempt a = attempt(low), b = attempt(low + 0.25);
          if (a.rule < Attempt::accepted) break;
          if (a.k == b.k && b.rule >= Attempt::accepted && a.rule != b.rule) {
            return Edge{{low, low + 0.25}};
          }
        }
        return Edge{};
      },
      [](const Attempt& tried) { return tried.rule; });
}

/// Gives each attempt's count if it is accepted, or one of these.
struct AttemptKernel {
  static constexpr int rejected = -1, uncertain = -2;

  Span<const double> means;
  Span<const int> first_words;
  Span<const int> second_words;
  Span<int> results;

  DEKKO_INLINE void operator()(int wave) const {
    const SlotRun at{wave * kernel::wave_width, INT_MAX};
    Guarded::Attempt attempt;
    attempt.start(at.load_doubles(means), {kernel::as_words(at.load(first_words)),
                                           kernel::as_words(at.load(second_words))});
    attempt.shape_hat();
    attempt.propose();
    attempt.find_deviance();
    attempt.find_odds();
    const Verdict verdict = attempt.judge();
    const Ints result = blend(verdict.accepted, verdict.count, kernel::splat(rejected));
    at.store(results, blend(verdict.certain, result, kernel::splat(uncertain)));
  }
};

template <class T>
View<T> uploaded(const ExecutionSpace& exec, const std::vector<T>& values) {
  View<T> view("test::values", values.size());
  dekko::detail::copy_in(exec, view, values);
  return view;
}

double uniform_of(int word) { return (static_cast<std::uint32_t>(word) + 0.5) * 0x1p-32; }

int word_of(double u) {
  return static_cast<int>(static_cast<std::uint32_t>(std::clamp(u * 0x1p32, 0., 0x1p32 - 1)));
}

/// The largest v that an attempt accepts, by all of its rules.
double largest_accepted(double mean, double u) {
  const double b = 0.931 + 2.53 * std::sqrt(mean), s = 0.5 - std::abs(u - 0.5);
  const double k = oracle::attempt(mean, u, 1).k;
  if (k < 0) return 0;
  const double odds = std::exp(k * std::log(mean) - mean - oracle::log_factorial(k)) *
                      ((-0.059 + 0.02483 * b) / (s * s) + b) / (1.1239 + 1.1328 / (b - 3.4));
  if (s >= 0.07) return std::max(odds, 0.9277 - 3.6224 / (b - 2));
  return s < 0.013 ? std::min(odds, s) : odds;
}

/// Uncertain at one bound from the edge on both sides, so the error is below the bound. The sweep
/// is densest at small means, where the series is worst and the squeeze exceeds the density.
TEST(Guard, OfAcceptanceHoldsForAllMeansAndUniforms) {
  constexpr std::array bounds_from_edge{-4, -1, 1, 4};
  constexpr int n = 1 << 19;
  core::RandomStream random(1, 0);
  std::vector<double> means;
  std::vector<int> firsts, seconds;
  while (means.size() < n) {
    const double mean = 30 * std::pow(Guarded::mean_limit / 30, std::pow(random.uniform(), 4));
    const double s = 0.5 * std::pow(random.uniform(), 1 + random.below(4));
    const int first = word_of(random.below(2) == 0 ? s : 1 - s);
    const double edge = largest_accepted(mean, uniform_of(first));
    if (edge > 0.999) continue;
    for (const int bounds : bounds_from_edge) {
      means.push_back(mean);
      firsts.push_back(first);
      seconds.push_back(word_of(edge + bounds * Guarded::Attempt::bound * kernel::approx_epsilon));
    }
  }
  const ExecutionSpace exec;
  const View<double> mean_view = uploaded(exec, means);
  const View<int> first_view = uploaded(exec, firsts), second_view = uploaded(exec, seconds);
  const View<int> results("test::results", n);
  kernel::launch_waves("test::attempts", exec, n / kernel::wave_width,
                       AttemptKernel{kernel::span_of(mean_view), kernel::span_of(first_view),
                                     kernel::span_of(second_view), kernel::span_of(results)});
  std::vector<int> found;
  dekko::detail::copy_out(exec, found, results);
  exec.fence();
  int uncertain_beyond = 0;
  for (int i = 0; i < n; ++i) {
    const double u = uniform_of(firsts[i]);
    const int bounds = bounds_from_edge[i % 4];
    if (found[i] == AttemptKernel::uncertain) {
      uncertain_beyond += bounds == 4;
      continue;
    }
    ASSERT_EQ(std::abs(bounds), 4) << means[i] << " " << u;
    const Attempt tried = oracle::attempt(means[i], u, uniform_of(seconds[i]));
    const bool accepted = tried.rule == Attempt::squeeze || tried.rule == Attempt::accepted;
    ASSERT_EQ(found[i], accepted ? tried.k : AttemptKernel::rejected) << means[i] << " " << u;
  }
  EXPECT_LT(uncertain_beyond, n / 4 / 50);
}

double read_noise_of(const SensorOptions& options, int site) {
  const oracle::Uniforms next = oracle::stream(options, site, 1, 0);
  double noise = 0;
  for (const double sigma : options.read_noise) noise += oracle::normal(next) * sigma;
  return noise;
}

TEST(Guard, OfTheRounding) {
  SensorOptions options{.seed = 1, .read_noise = {40, 3}, .gain = 0.7, .black_level = 500};
  // A digital gain takes the converter off its linear form.
  for (const std::optional<double> digital_gain : {std::optional<double>{}, {1}}) {
    options.digital_gain = digital_gain;
    expect_guarded(options, &HostScene::offset, [&](int site) -> Edge {
      const double offset = (site + 0.5) * options.gain - read_noise_of(options, site);
      return {{offset, offset + 0.3}};
    });
  }
}

/// A huge charge rounds the noise to a grid, on which float32 may pick the neighbour.
TEST(Guard, OfAChargeThatTheOffsetCancels) {
  constexpr double charge = 0x1p37;
  const SensorOptions options{
      .seed = 1, .extra = {"bias"}, .deterministic = {"bias"}, .read_noise = {1}, .black_level = 9};
  const Shape shape{1, 1, 10 * sites};
  HostScene scene;
  scene.photo = {{}, {0}};
  scene.extra.push_back({{}, {charge}});
  scene.offset.shape = shape;
  for (int site = 0; site < shape.columns; ++site) {
    scene.offset.values.push_back(0.5 - (charge + read_noise_of(options, site)));
  }
  const ExecutionSpace exec;
  Frames frames;
  Sensor(options).run(exec, scene.upload(exec), frames);
  EXPECT_EQ(oracle::download(exec, frames), oracle::frames(options, scene, shape));
}

TEST(Guard, OfAUniformThatFloat32RoundsToOne) {
  const SensorOptions options{
      .generator = Generator::xorshift, .seed = 9853440, .read_noise = {1e5}, .black_level = 500};
  ASSERT_EQ(static_cast<float>(oracle::stream(options, 0, 1, 0)()), 1);
  const HostScene scene{.photo = {{}, {0}}};
  const ExecutionSpace exec;
  Frames frames;
  Sensor(options).run(exec, scene.upload(exec), frames);
  EXPECT_EQ(frames.redone, 1);
  EXPECT_EQ(oracle::download(exec, frames), oracle::frames(options, scene, {}));
}

TEST(Guard, OfLevelsFarOutsideTheCodes) {
  const SensorOptions options{.seed = 1, .read_noise = {2}, .gain = 1.3, .black_level = 0};
  HostScene scene{.photo = {{}, {5}}};
  for (int exponent = 10; exponent < 1024; exponent += exponent < 60 ? 1 : 107) {
    for (const double sign : {-1., 1.}) scene.offset.values.push_back(std::ldexp(sign, exponent));
  }
  scene.offset.shape = {1, 1, std::ssize(scene.offset.values)};
  const ExecutionSpace exec;
  Frames frames;
  Sensor(options).run(exec, scene.upload(exec), frames);
  EXPECT_EQ(oracle::download(exec, frames), oracle::frames(options, scene, scene.offset.shape));
}

TEST(Guard, OfThePreAdcLimit) {
  const SensorOptions options{
      .seed = 1, .read_noise = {25}, .pre_adc_limit = 1000, .black_level = 0};
  expect_guarded(options, &HostScene::offset, [&](int site) -> Edge {
    const double offset = 1000 - read_noise_of(options, site);
    return {{offset, offset + 0.1}};
  });
}

TEST(Guard, OfANoiseThatFloat32CannotHold) {
  for (const double sigma : {1e-50, 1e50}) {
    const SensorOptions options{
        .seed = 1, .read_noise = {sigma}, .gain = sigma / 9, .black_level = 99};
    const HostScene scene{.photo = {{1, 1, 100}, std::vector<double>(100)}};
    const ExecutionSpace exec;
    Frames frames;
    Sensor(options).run(exec, scene.upload(exec), frames);
    EXPECT_EQ(frames.redone, 100);
    EXPECT_EQ(oracle::download(exec, frames), oracle::frames(options, scene, scene.photo.shape));
  }
}

/// Words from all over their range, and from very near both ends.
DEKKO_INLINE kernel::Words test_words(kernel::Words i) {
  const kernel::Words spread = i * 0x9E3779B9U >> (i >> 1 & 31);
  return (i & 1) != 0 ? ~spread : spread;
}

struct RoughKernel {
  static constexpr int n = 1 << 18;
  Span<int> results;

  DEKKO_INLINE void operator()(int wave) const {
    const int first = wave * kernel::wave_width;
    const kernel::Words word = test_words(kernel::as_words(kernel::lane_index() + first));
    const kernel::Floats u = kernel::approx_uniform(word);
    Span<int> to = results + first;
    for (const kernel::Floats& value :
         {u, kernel::approx_signed_uniform(word), kernel::approx_cosine(word),
          kernel::approx_exp2(250 * u - 125), kernel::approx_log2(u)}) {
      kernel::store_whole(to, core::bit_cast<kernel::Ints>(value));
      to += n;
    }
    kernel::store_whole(to, kernel::as_ints(word));
  }
};

TEST(Guard, RoughFunctionsKeepTheErrorsThatTheBoundsAssume) {
  constexpr int n = RoughKernel::n;
  const ExecutionSpace exec;
  const View<int> results("test::results", 6 * n);
  kernel::launch_waves("test::rough", exec, n / kernel::wave_width,
                       RoughKernel{kernel::span_of(results)});
  std::vector<int> host;
  dekko::detail::copy_out(exec, host, results);
  exec.fence();
  for (int i = 0; i < n; ++i) {
    const auto value = [&](int which) { return core::bit_cast<float>(host[which * n + i]); };
    const auto within = [&](int which, double exact, double epsilons) {
      return std::abs(value(which) - exact) <= epsilons * kernel::approx_epsilon;
    };
    const double u = uniform_of(host[5 * n + i]);
    const double power = std::exp2(static_cast<double>(250 * value(0) - 125));
    const double log = std::log2(static_cast<double>(value(0)));
    ASSERT_TRUE(within(0, u, u)) << u;
    ASSERT_TRUE(within(1, u < 0.5 ? u : u - 1, std::min(u, 1 - u))) << u;
    ASSERT_TRUE(within(2, std::cos(2 * std::numbers::pi * u), 10)) << u;
    ASSERT_TRUE(within(3, power, 3 * power)) << u;
    ASSERT_TRUE(within(4, log, 2 * std::max(1., -log))) << u;
  }
}

}  // namespace
}  // namespace dekko::sensor
