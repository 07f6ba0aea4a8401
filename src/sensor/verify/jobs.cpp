#include "dekko/core/random.hpp"
#include "dekko/sensor/emva.hpp"
#include "dekko/sensor/frame_sums.hpp"
#include "dekko/sensor/sensor.hpp"
#include "dekko/sensor/simulate.hpp"
#include "verify/device.hpp"

namespace dekko::verify {
namespace {

/// Each third row is flat, and the others have means of all sizes. Rows end inside a wave.
void expose(Hashes& hashes, const sensor::SensorOptions& options, double peak) {
  const Shape shape{1, 12, 2101};
  std::vector<float> means(shape.size());
  core::RandomStream random(1, 0);
  for (std::int64_t site = 0; site < shape.size(); ++site) {
    const double u = site / shape.columns % 3 == 0 ? 1 : random.uniform();
    means[site] = static_cast<float>(peak * u * u * u * u);
  }
  sensor::Frames frames;
  sensor::Sensor camera(options);
  camera.run(ExecutionSpace(), {.photo = {View<const float>(upload(means, hashes)), shape}},
             frames);
  add_view(hashes, "codes", frames.codes);
  add_view(hashes, "counts", frames.counts);
  add_view(hashes, "flags", frames.flags);
  add_tables(hashes, frames.tallies);
}

void add_sensor_jobs(std::vector<Job>& jobs, const std::string& name, sensor::SensorOptions options,
                     double peak) {
  using sensor::Generator, sensor::Precision;
  options.seed = 7;
  options.frames = 2;
  for (const Generator generator : {Generator::philox, Generator::xorshift}) {
    for (const Precision precision : {Precision::guarded, Precision::float64}) {
      options.generator = generator;
      options.precision = precision;
      jobs.push_back({name + (generator == Generator::philox ? "-philox" : "-xorshift") +
                          (precision == Precision::guarded ? "-guarded" : "-float64"),
                      [=](Hashes& hashes) { expose(hashes, options, peak); }});
    }
  }
}

/// The default black level must find the lowest offset.
void expose_through_maps(Hashes& hashes, bool maps_readout) {
  const Shape shape{1, 9, 333};
  std::vector<double> values(shape.size());
  core::RandomStream random(2, 0);
  const auto map = [&](double lowest, double highest) {
    for (double& value : values) value = lowest + (highest - lowest) * random.uniform();
    return sensor::Image{View<const double>(upload(values, hashes)), shape};
  };
  sensor::Scene scene{.photo = map(0, 500)};
  sensor::SensorOptions options{.seed = 7};
  if (maps_readout) {
    scene.read_noise = map(0.5, 6);
    scene.gain = map(0.4, 3);
    scene.black = map(0, 60);
  } else {
    scene.dark = map(0, 5);
    scene.response = map(0.5, 1);
    scene.offset = map(-40, 10);
    options = {.seed = 7, .prnu = 0.3, .dsnu = 1, .read_noise = {3}};
  }
  sensor::Frames frames;
  sensor::Sensor(options).run(ExecutionSpace(), scene, frames);
  add_view(hashes, "codes", frames.codes);
}

/// The memory is so small that the frames are made in several windows.
void expose_with_effects(Hashes& hashes, sensor::SensorOptions options) {
  const Shape shape{1, 12, 70};
  std::vector<double> means(shape.size());
  core::RandomStream random(3, 0);
  for (double& mean : means) mean = 300 * random.uniform();
  options.seed = 7;
  options.frames = 2;
  options.first_frame = 1;
  options.diffusion = 0.3;
  sensor::Frames frames;
  sensor::Sensor(options, 1 << 16)
      .run(ExecutionSpace(), {.photo = {View<const double>(upload(means, hashes)), shape}}, frames);
  add_view(hashes, "codes", frames.codes);
  add_view(hashes, "counts", frames.counts);
  add_view(hashes, "flags", frames.flags);
}

void characterise(Hashes& hashes) {
  const ExecutionSpace exec;
  constexpr int side = 40;
  const sensor::ExposureSeries light = sensor::simulate_series({.steps = 20, .spatial_frames = 4});
  const Shape by_frame{light.exposures.rows(), 1, 1};
  sensor::Sensor camera({.seed = 7,
                         .size = {side, side},
                         .prnu = 0.01,
                         .pixel_offset = 3,
                         .full_well = 17000,
                         .read_noise = {5},
                         .gain = 2,
                         .black_level = 100});
  sensor::Frames frames;
  camera.run(exec,
             {.photo = {View<const double>(upload(light.photo, hashes)), by_frame},
              .dark = {View<const double>(upload(light.dark, hashes)), by_frame}},
             frames);
  sensor::EmvaSeries series(light.exposures, side, side);
  sensor::FrameSummer summer;
  for (std::size_t group = 0; group < series.groups().size(); ++group) {
    // The simulator keeps a group's frames together.
    const std::vector<std::int64_t>& own = series.groups()[group].frames;
    const Shape shape{std::ssize(own), side, side};
    sensor::FrameSums sums;
    const View<const std::uint16_t> codes(frames.codes.data() + own[0] * shape.sites(),
                                          shape.size());
    summer.run(exec, codes, shape, sums);
    series.add(group, sums);
  }
  const sensor::Characterisation found = series.characterise();
  hashes.add(found.curve);
  hashes.add(found.results);
}

}  // namespace

std::vector<Job> sensor_jobs() {
  std::vector<Job> jobs;
  add_sensor_jobs(jobs, "sensor-camera",
                  {.dark = 3,
                   .prnu = 0.01,
                   .dsnu = 0.2,
                   .hot_fraction = 0.01,
                   .hot_multiplier = 20,
                   .row_offset = 1,
                   .column_offset = 1,
                   .pixel_offset = 1,
                   .full_well = 20000,
                   .read_noise = {2.5},
                   .gain = 0.8,
                   .black_level = 100,
                   .inl_codes = {0, 20000, 65535},
                   .inl_offsets = {0, 12.5, 0}},
                  21000);
  // Some sites have each flag of a linear readout.
  add_sensor_jobs(jobs, "sensor-plain",
                  {.dark = 1.5,
                   .row_offset = 1,
                   .full_well = 4500.5,
                   .read_noise = {2.5},
                   .gain = 1.05,
                   .bits = 12,
                   .black_level = 0},
                  5000);
  add_sensor_jobs(jobs, "sensor-dim", {.read_noise = {1.5, 1}, .black_level = 10}, 25);
  add_sensor_jobs(jobs, "sensor-counting", {.mode = sensor::Mode::counting}, 9);
  jobs.push_back({"sensor-maps", [](Hashes& hashes) { expose_through_maps(hashes, false); }});
  jobs.push_back(
      {"sensor-readout-maps", [](Hashes& hashes) { expose_through_maps(hashes, true); }});
  jobs.push_back({"sensor-emva", characterise});
  const auto add_effects = [&](const char* name, const sensor::SensorOptions& options) {
    jobs.push_back({name, [=](Hashes& hashes) { expose_with_effects(hashes, options); }});
  };
  add_effects("sensor-ramp", {.row_offset = 2,
                              .pixel_offset = 3,
                              .full_well = 500,
                              .read_noise = {3},
                              .cosmic_rays = 0.002,
                              .reads = 3,
                              .ipc = {0.02},
                              .read_noise_spread = 0.3,
                              .row_noise = 2,
                              .gain_spread = 0.02,
                              .column_gain_spread = 0.02});
  add_effects("sensor-emccd",
              {.scale = 0.01, .cic = 0.1, .em_gain = 300, .em_stages = 500, .em_full_well = 2000});
  add_effects("sensor-dead-time", {.mode = sensor::Mode::counting, .dead_time = 0.002});
  return jobs;
}

}  // namespace dekko::verify
