/// What follows from the options of the further effects.
#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "dekko/core/math.hpp"
#include "sensor/rules.hpp"

namespace dekko::sensor {

std::vector<std::string> effects_in(const SensorOptions& o) {
  std::vector<std::string> names;
  const auto add = [&](const char* name, bool is_on) {
    if (is_on) names.emplace_back(name);
  };
  add("diffusion", o.diffusion > 0);
  add("cosmic-rays", o.cosmic_rays > 0);
  add("cic", o.cic > 0);
  add("reads", o.reads > 1);
  add("em-gain", o.em_gain > 1);
  add("em-full-well", o.em_full_well.has_value());
  add("ipc", has_coupling(o));
  add("read-noise-spread", o.read_noise_spread > 0);
  add("row-noise", o.row_noise > 0);
  add("gain-spread", o.gain_spread > 0);
  add("column-gain-spread", o.column_gain_spread > 0);
  add("dead-time", o.dead_time > 0);
  return names;
}

void check_effects(const SensorOptions& o) {
  if (o.ipc.size() > 3) core::refuse("ipc takes at most 3 shares, got ", o.ipc.size());
  if (const auto effects = effects_in(o); !effects.empty() && !o.deterministic.empty()) {
    core::refuse("deterministic cannot be given with ", effects[0]);
  }
  if (o.reads > 1 && (o.em_gain > 1 || o.cic > 0)) {
    core::refuse(
        "reads cannot be given with em-gain or cic, as a CCD's read takes the charge away");
  }
  if (o.em_gain > 1 && !(em_excess(o) > 1e-9)) {
    core::refuse("em-gain must be below 2^em-stages, as a stage at most doubles an electron");
  }
}

double em_excess(const SensorOptions& o) {
  if (o.em_stages == 0) return 1;
  const double gain = o.em_gain;
  return 2 * (gain - 1) / gain * core::exp(-core::log(gain) / o.em_stages) + 1 / gain - 1;
}

bool has_coupling(const SensorOptions& options) {
  return std::ranges::any_of(options.ipc, [](double share) { return share > 0; });
}

std::array<double, 9> coupling_of(const SensorOptions& o) {
  const double across = o.ipc.empty() ? 0 : o.ipc[0];
  const double down = o.ipc.size() > 1 ? o.ipc[1] : across;
  const double corner = o.ipc.size() > 2 ? o.ipc[2] : 0;
  const double own = 1 - 2 * across - 2 * down - 4 * corner;
  return {corner, down, corner, across, own, across, corner, down, corner};
}

int diffusion_radius(const SensorOptions& options) {
  return options.diffusion > 0 ? static_cast<int>(4 * options.diffusion) + 1 : 0;
}

std::vector<double> diffusion_taps(const SensorOptions& options) {
  // An electron that starts anywhere in its site and moves by x is shared between the two sites
  // around x by their nearness. The midpoint rule sums that over the Gaussian, to 4 sigma.
  constexpr int steps = 1 << 12;
  const int radius = diffusion_radius(options);
  std::vector<double> taps(2 * radius + 1);
  for (int step = 0; step < steps; ++step) {
    const double z = 4 * (step + 0.5) / steps, weight = core::exp(-z * z / 2);
    const double x = z * options.diffusion;
    const auto near = static_cast<int>(x);
    for (const int side : {-1, 1}) {
      taps[radius + side * near] += weight * (near + 1 - x);
      taps[radius + side * (near + 1)] += weight * (x - near);
    }
  }
  const double total = std::accumulate(taps.begin(), taps.end(), 0.);
  for (double& tap : taps) tap /= total;
  return taps;
}

Margin margin_of(const SensorOptions& o, const std::optional<Slab>& slab) {
  const std::int64_t radius = diffusion_radius(o) + (has_coupling(o) ? 1 : 0);
  const std::vector<std::int64_t>& sensor = o.sensor_size.empty() ? o.size : o.sensor_size;
  if (radius == 0 || sensor.empty()) return {};
  const std::vector<std::int64_t>& size = o.size.empty() ? sensor : o.size;
  const std::int64_t top = o.origin[1] + (slab ? slab->first_row : 0);
  const std::int64_t bottom = top + (slab ? slab->shape.rows : size[1]);
  const auto within = [&](std::int64_t room) {
    return static_cast<int>(std::clamp<std::int64_t>(room, 0, radius));
  };
  return {within(top), within(sensor[1] - bottom), within(o.origin[0]),
          within(sensor[0] - o.origin[0] - size[0])};
}

}  // namespace dekko::sensor
