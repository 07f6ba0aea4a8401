// Draws Poisson numbers inside a host program's own kernel, and then reads a camera out.
#include <Kokkos_Core.hpp>
#include <dekko/sensor/samplers.hpp>  // Needs dekko::device.
#include <dekko/sensor/sensor.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  using namespace dekko;
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const ExecutionSpace exec;
  const int rows = 200;
  const int columns = 300;

  // The host program's own physics: each site sees 4 fluorophores on average, of 250 electrons.
  const View<float> electrons("electrons", rows * columns);
  Kokkos::parallel_for(
      "shine", Kokkos::RangePolicy<>(exec, 0, rows * columns), KOKKOS_LAMBDA(int site) {
        sensor::PhiloxStream stream(/*seed=*/7, site);
        electrons(site) = 250 * static_cast<float>(sensor::poisson(stream, 4));
      });

  // Keep the sensor and its output between calls: they then allocate nothing, and each call goes on
  // to the next frames. Without a seed, the sensor draws one.
  sensor::Sensor camera({.seed = 1,
                         .frames = 8,
                         .prnu = 0.01,
                         .full_well = 2400,
                         .read_noise = {2.5},
                         .gain = 0.8,
                         .black_level = 100});
  sensor::Frames frames;
  camera.run(exec, {.photo = {View<const float>(electrons), {1, rows, columns}}}, frames);

  // The codes are a View, ready for the next kernel on `exec`.
  const View<const std::uint16_t> codes = frames.codes;
  std::int64_t total = 0;
  Kokkos::parallel_reduce(
      "sum_codes", Kokkos::RangePolicy<>(exec, 0, codes.size()),
      KOKKOS_LAMBDA(int i, std::int64_t& sum) { sum += codes(i); }, total);

  const std::int64_t mean = total / frames.shape.size();
  std::cout << frames.shape.frames << " frames of mean " << mean << " DN, with "
            << frames.tallies.download(exec).full_well[0] << " full wells in the first\n";
  return mean > 1330 && mean < 1370 ? 0 : 1;  // 100 + 4 x 250 / 0.8
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
