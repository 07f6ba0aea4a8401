/// Each guard gets sites that are built to lie on its edge, and the same sites moved well off it.
#include <gtest/gtest.h>

#include <numbers>
#include <optional>

#include "core/launch.hpp"
#include "sensor/oracle.hpp"
#include "sensor/rough_math.hpp"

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

TEST(Guard, OfTheSqueeze) {
  const auto squeezed = [](const Attempt& tried) { return tried.rule == Attempt::squeeze; };
  expect_attempt_guarded(
      [&](int /*site*/, const auto& attempt) {
        return squeezed(attempt(31)) != squeezed(attempt(3000)) ? Edge{{31, 3000}} : Edge{};
      },
      squeezed);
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

double read_noise_of(const SensorOptions& options, int site) {
  const oracle::Uniforms next = oracle::stream(options, site, 1, 0);
  double noise = 0;
  for (const double sigma : options.read_noise) noise += oracle::normal(next) * sigma;
  return noise;
}

TEST(Guard, OfTheRounding) {
  const SensorOptions options{.read_noise = {40, 3}, .gain = 0.7, .black_level = 500};
  expect_guarded(options, &HostScene::offset, [&](int site) -> Edge {
    const double offset = (site + 0.5) * options.gain - read_noise_of(options, site);
    return {{offset, offset + 0.3}};
  });
}

TEST(Guard, OfThePreAdcLimit) {
  const SensorOptions options{.read_noise = {25}, .pre_adc_limit = 1000};
  expect_guarded(options, &HostScene::offset, [&](int site) -> Edge {
    const double offset = 1000 - read_noise_of(options, site);
    return {{offset, offset + 0.1}};
  });
}

TEST(Guard, OfANoiseThatFloat32CannotHold) {
  for (const double sigma : {1e-50, 1e50}) {
    const SensorOptions options{.read_noise = {sigma}, .gain = sigma / 9, .black_level = 99};
    const HostScene scene{.photo = {{1, 1, 100}, std::vector<double>(100)}};
    const ExecutionSpace exec;
    Frames frames;
    Sensor(options).run(exec, scene.upload(exec), frames);
    EXPECT_EQ(frames.redone, 100);
    EXPECT_EQ(oracle::download(exec, frames), oracle::frames(options, scene, scene.photo.shape));
  }
}

/// Words from all over their range, and from very near both ends.
DEKKO_INLINE core::Words test_words(core::Words i) {
  const core::Words spread = i * 0x9E3779B9U >> (i >> 1 & 31);
  return (i & 1) != 0 ? ~spread : spread;
}

struct RoughKernel {
  static constexpr int n = 1 << 18;
  int* results;

  DEKKO_INLINE void operator()(int wave) const {
    const int first = wave * core::wave_width;
    const core::Words word = test_words(core::as_words(core::lane_index() + first));
    const core::Floats u = rough::uniform(word);
    int* to = results + first;
    for (const core::Floats& value : {u, rough::radius(word), rough::cosine(word),
                                      rough::exp_of_minus(30 * u), rough::log(3 * u)}) {
      core::store_whole(to, core::bit_cast<core::Ints>(value));
      to += n;
    }
    core::store_whole(to, core::as_ints(word));
  }
};

TEST(Guard, RoughFunctionsKeepTheErrorsThatTheBoundsAssume) {
  constexpr int n = RoughKernel::n;
  const ExecutionSpace exec;
  const View<int> results("test::results", 6 * n);
  core::launch_waves("test::rough", exec, n / core::wave_width, RoughKernel{results.data()});
  std::vector<int> host;
  dekko::detail::copy_out(exec, host, results);
  exec.fence();
  for (int i = 0; i < n; ++i) {
    const auto value = [&](int which) { return core::bit_cast<float>(host[which * n + i]); };
    const auto within = [&](int which, double exact, double epsilons) {
      return std::abs(value(which) - exact) <= epsilons * rough::epsilon;
    };
    const double u = (static_cast<std::uint32_t>(host[5 * n + i]) + 0.5) * 0x1p-32;
    const double radius = std::sqrt(-2 * std::log(u));
    const double x = 30 * value(0);
    const double log = std::log(static_cast<double>(3 * value(0)));
    ASSERT_TRUE(within(0, u, u)) << u;
    ASSERT_TRUE(within(1, radius, 4 * radius)) << u;
    ASSERT_TRUE(within(2, std::cos(2 * std::numbers::pi * u), 4)) << u;
    ASSERT_TRUE(within(3, std::exp(-x), (3 + x) * std::exp(-x))) << x;
    ASSERT_TRUE(within(4, log, 3 * std::abs(log))) << u;
  }
}

}  // namespace
}  // namespace dekko::sensor
