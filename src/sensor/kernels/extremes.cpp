/// The extremes of the maps, for which the default black level must make room.
#include <algorithm>

#include "sensor/kernels/effects.hpp"
#include "sensor/rules.hpp"

namespace dekko::sensor {
namespace {

/// Of sign * value, among the finite values above `floor`. Infinite or huge if there are none.
double least_of(const ExecutionSpace& exec, const Image& map, double sign, double floor) {
  const Plane values = plane_of(map);
  double lowest = 0;
  Kokkos::parallel_reduce(
      "dekko::sensor::lowest_offset",
      Kokkos::RangePolicy<ExecutionSpace, Kokkos::IndexType<std::int64_t>>(exec, 0,
                                                                           map.shape.size()),
      KOKKOS_LAMBDA(std::int64_t i, double& least) {
        const double value = values.at(i);
        if (sign * value < least && value > floor && core::is_finite(value)) least = sign * value;
      },
      Kokkos::Min<double>(lowest));
  return lowest;
}

}  // namespace

double lowest_value(const ExecutionSpace& exec, const Image& map) {
  return std::min(least_of(exec, map, 1, -core::double_infinity), 0.);
}

void find_extremes(const ExecutionSpace& exec, const Scene& scene, MapExtremes& extremes) {
  if (!scene.offset.empty()) {
    extremes.lowest_offset = std::min(extremes.lowest_offset, lowest_value(exec, scene.offset));
  }
  if (!scene.read_noise.empty()) {
    extremes.highest_read_noise =
        std::max(extremes.highest_read_noise.value_or(0), -least_of(exec, scene.read_noise, -1, 0));
  }
  if (!scene.gain.empty()) {
    const double lowest = least_of(exec, scene.gain, 1, 0);
    extremes.lowest_gain = std::min(extremes.lowest_gain.value_or(lowest), lowest);
  }
}

}  // namespace dekko::sensor
