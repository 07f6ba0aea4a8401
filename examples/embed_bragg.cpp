// Predicts the reflections of a short sweep, and integrates them on frames that are on the device.
#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdio>
#include <vector>

#include "dekko/bragg/integrator.hpp"
#include "dekko/bragg/simulate.hpp"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace dekko;
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const ExecutionSpace exec;

  // Stands in for your detector and your geometry.
  const Shape shape{10, 400, 400};
  const bragg::Simulation simulation({.frames = 10, .size = {400, 400}, .resolution = 3});
  const View<std::int32_t> pixels("pixels", shape.size());
  const auto on_host = Kokkos::create_mirror_view(pixels);
  for (int frame = 0; frame < shape.frames; ++frame) {
    const std::vector<std::int32_t> counts = simulation.frame(frame);
    std::copy(counts.begin(), counts.end(), on_host.data() + frame * shape.sites());
  }
  Kokkos::deep_copy(exec, pixels, on_host);

  const bragg::Predicted predicted = bragg::predict(simulation.experiment(0), {.d_min = 3});
  Table<bragg::Predictions> predictions;
  Table<bragg::Setups> setups;
  predictions.upload(exec, predicted.rows);
  setups.upload(exec, predicted.setup);

  bragg::Integrator integrator({}, simulation.detector());
  bragg::Integrated result;
  integrator.run(exec, bragg::Frames::of(pixels, shape), {.frames = 10}, {predictions, setups},
                 result);

  const HostTable<bragg::Intensities> found = result.intensities.download(exec);
  int strong = 0;
  for (std::int64_t row = 0; row < found.rows(); ++row) {
    strong += found.i_prf[row] > 10 * std::sqrt(found.var_prf[row]) ? 1 : 0;
  }
  std::printf("%d of %d reflections are above 10 sigma\n", strong, static_cast<int>(found.rows()));
  return strong > 0 ? 0 : 1;
}
