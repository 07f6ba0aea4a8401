#include "dekko/sensor/simulate.hpp"

#include "dekko/core/random.hpp"

namespace dekko::sensor {
namespace {

void check(SimulationOptions options) {
  for (const Option& option : options.describe()) option.check();
}

/// The sky has a star in each square cell, and drifts to the left by a site in each frame. A star
/// ends at 4 sigma, and so inside its cell.
double star_field(const SimulationOptions& options, std::int64_t x, std::int64_t y) {
  constexpr int cell = 40;
  const double reach = 4 * options.seeing;
  core::RandomStream random(options.seed, (y / cell) << 32 | x / cell);
  const double dx = static_cast<double>(x % cell) - random.uniform(reach, cell - 1 - reach);
  const double dy = static_cast<double>(y % cell) - random.uniform(reach, cell - 1 - reach);
  const double squared = dx * dx + dy * dy;
  if (squared > reach * reach) return options.sky;
  // Over 7.5 magnitudes, with more faint stars than bright ones.
  const double fading = 6.9 * core::sqrt(random.uniform());
  return options.sky +
         options.peak * core::exp(-fading - squared / (2 * options.seeing * options.seeing));
}

/// Four by four patches, each half as bright as the one before.
double chart(const SimulationOptions& options, std::int64_t x, std::int64_t y) {
  return options.peak / (1 << (4 * y / options.size[1] * 4 + 4 * x / options.size[0]));
}

}  // namespace

std::vector<float> simulate(const SimulationOptions& options, const Slab& slab) {
  check(options);
  std::vector<float> means;
  means.reserve(slab.shape.size());
  for (std::int64_t f = slab.first_frame; f < slab.first_frame + slab.shape.frames; ++f) {
    for (std::int64_t y = slab.first_row; y < slab.first_row + slab.shape.rows; ++y) {
      for (std::int64_t x = 0; x < slab.shape.columns; ++x) {
        const double mean = options.scene == SceneKind::stars ? star_field(options, x + f, y)
                            : options.scene == SceneKind::chart
                                ? chart(options, x % options.size[0], y % options.size[1])
                                : options.peak;
        means.push_back(static_cast<float>(mean));
      }
    }
  }
  return means;
}

ExposureSeries simulate_series(const SimulationOptions& options) {
  check(options);
  constexpr double longest_time = 0.1;
  ExposureSeries series;
  HostTable<Exposures>& table = series.exposures;
  const auto add_groups = [&](double share, bool spatial, int frames) {
    for (const double electrons : {share * options.peak, 0.}) {
      for (int f = 0; f < frames; ++f) {
        table.offsets.push_back(table.rows() + 1);
        table.time.push_back(share * longest_time);
        table.photons.push_back(electrons / options.quantum_efficiency);
        table.spatial.push_back(spatial ? 1 : 0);
        series.photo.push_back(electrons);
        series.dark.push_back(options.dark_current * table.time.back());
      }
    }
  };
  for (int step = 1; step <= options.steps; ++step) add_groups(1. * step / options.steps, false, 2);
  // About half of saturation, for a peak a little above the full well.
  add_groups(0.4, true, options.spatial_frames);
  return series;
}

}  // namespace dekko::sensor
