// The readers and the simulators. A reader also takes its algorithm's options, as some of them say
// what must be read.
#include "bragg_detector.hpp"
#include "cli/backend.hpp"
#include "cli/integrate_input.hpp"
#include "core/host_threads.hpp"
#include "dekko/bragg/simulate.hpp"
#include "dekko/io/seeding_input.hpp"
#include "dekko/io/topo_files.hpp"
#include "dekko/muon/simulate.hpp"
#include "dekko/seeding/options.hpp"
#include "dekko/seeding/simulate.hpp"
#include "dekko/sensor/simulate.hpp"
#include "dekko/topo/simulate.hpp"
#include "muon/files/muon_input.hpp"
#include "sensor/files/sensor_input.hpp"
#include "steps.hpp"

namespace dekko::python {
namespace {

// clang-format off
#define DEKKO_EVENT_RANGE_OPTIONS(OPTION) \
  OPTION(std::int64_t, first_event, 0, "", valid::between(0, io::OffsetReader::max_events), "The first event") \
  OPTION(std::optional<std::int64_t>, events, {}, "", valid::between(0, io::OffsetReader::max_events), \
         "How many; by default all the rest of a file, or one of a simulation")

#define DEKKO_CELL_FILE_OPTIONS(OPTION) \
  OPTION(std::filesystem::path, geometry, {}, "", valid::any, "The file that holds /geometry, if another") \
  OPTION(std::string, energy_dataset, {}, "", valid::any, "An [event, cell] array to read in place of /cells")
// clang-format on

struct EventRange {
  DEKKO_DECLARE_OPTIONS(DEKKO_EVENT_RANGE_OPTIONS)

  std::int64_t count_in(const Step& reader, std::int64_t all) const {
    if (first_event + events.value_or(0) > all)
      core::refuse(reader.path.string(), ": has only ", all, " events");
    return events.value_or(all - first_event);
  }
};

struct CellFiles {
  DEKKO_DECLARE_OPTIONS(DEKKO_CELL_FILE_OPTIONS)
};

/// A step whose options are these structs', and which is one function of them.
template <class... Options>
class Source final : public Step {
 public:
  using Make = void (*)(Step&, Arrays&, Options&...);
  explicit Source(Make make) : make_(make) {}

  std::vector<Option> options() override {
    return std::apply([](Options&... each) { return joined({each.describe()...}); }, options_);
  }
  Result run(const Arrays& /*input*/) override {
    Arrays arrays;
    std::apply([&](Options&... each) { make_(*this, arrays, each...); }, options_);
    return result_of(std::move(arrays));
  }

 private:
  Make make_;
  std::tuple<Options...> options_;
};

template <class... Options>
std::unique_ptr<Step> source_of(void (*make)(Step&, Arrays&, Options&...)) {
  return std::make_unique<Source<Options...>>(make);
}

void put_events(Arrays& out, seeding::Events events) {
  out.put(std::move(events.points));
  if (events.particles.events() > 0) out.put(std::move(events.particles));
  if (events.numbers.events() > 0) out.put(std::move(events.numbers));
}

void read_seeding(Step& step, Arrays& out, EventRange& range, seeding::SeedOptions& options) {
  const auto input = io::SeedingInput::open(step.path, {!options.volumes.empty()});
  put_events(out, input->read(range.first_event, range.count_in(step, input->events())));
  step.warnings = input->warnings();
}

void simulate_seeding(Step& /*step*/, Arrays& out, EventRange& range,
                      seeding::SimulationOptions& options) {
  put_events(out, seeding::simulate(options, range.first_event, range.events.value_or(1)));
}

void put_geometry(Arrays& out, topo::Geometry geometry) {
  std::vector<std::int32_t> roles;
  for (const topo::Sampling& sampling : geometry.samplings) {
    out.texts["geometry/samplings/name"].push_back(sampling.name);
    out.texts["geometry/samplings/calorimeter"].push_back(sampling.calorimeter);
    roles.push_back(static_cast<std::int32_t>(sampling.split_role));
  }
  out.put("geometry/samplings/split_role", std::move(roles));
  out.put(std::move(geometry.cells));
  out.put(std::move(geometry.links));
  out.put(std::move(geometry.noise));
  out.put(std::move(geometry.front));
}

void read_topo(Step& step, Arrays& out, EventRange& range, CellFiles& files) {
  const io::Hdf5Reader file(step.path);
  std::optional<io::Hdf5Reader> separate;
  if (!files.geometry.empty()) separate.emplace(files.geometry);
  topo::Geometry geometry = io::read_geometry(separate ? *separate : file);
  io::CellReader cells(file, geometry.size(), files.energy_dataset);
  out.put(cells.read(range.first_event, range.count_in(step, cells.events())));
  put_geometry(out, std::move(geometry));
  step.warnings = cells.warnings();
  if (!separate) return;
  for (const std::string& line : separate->warnings()) step.warnings.push_back(line);
}

void simulate_topo(Step& /*step*/, Arrays& out, EventRange& range,
                   topo::SimulationOptions& options) {
  const topo::Simulator simulator(options);
  topo::Events events = simulator.events(range.first_event, range.events.value_or(1));
  out.put(std::move(events.cells));
  out.put(std::move(events.truth));
  put_geometry(out, simulator.geometry());
}

void read_sensor(Step& step, Arrays& out, sensor::SensorOptions& options) {
  io::SensorInput input(step.path, options, true, std::int64_t{1} << 32);
  const Slab whole{0, 0, input.shape()};
  step.warnings = input.warnings();
  if (io::Hdf5Reader::is_hdf5(step.path) && io::Hdf5Reader(step.path).has("/exposures"))
    out.put(input.read_exposures());
  if (input.has_codes()) return out.put("codes", input.read_codes(whole), lengths_of(whole.shape));
  std::vector<std::string> names{"photo", "dark", "response", "offset"};
  for (const std::string& name : options.extra) names.push_back("extra/" + name);
  const io::SensorInput::Images images = input.read(whole);
  for (std::size_t i = 0; i < images.size(); ++i) {
    if (!images[i]) continue;
    std::visit(
        [&](const auto& values) {
          using T = typename std::decay_t<decltype(values)>::value_type;
          out.numbers.emplace(names[i], Array{values.data(), NumberType::of<T>(),
                                              lengths_of(images[i]->shape), false, images[i]});
        },
        images[i]->values);
  }
}

void simulate_sensor(Step& /*step*/, Arrays& out, sensor::SimulationOptions& options) {
  const Shape shape{options.frames, options.size[1], options.size[0]};
  if (options.scene != sensor::SceneKind::emva)
    return out.put("photo", sensor::simulate(options, {0, 0, shape}), lengths_of(shape));
  sensor::ExposureSeries series = sensor::simulate_series(options);
  const std::vector<std::int64_t> by_frame{series.exposures.rows(), 1, 1};
  out.put("photo", std::move(series.photo), by_frame);
  out.put("dark", std::move(series.dark), by_frame);
  out.put("response", std::vector<float>(shape.sites(), 1), {shape.rows, shape.columns});
  out.put(std::move(series.exposures));
}

void put_detector(Arrays& out, bragg::Detector detector, const bragg::Blocks& blocks) {
  out.put(DetectorRow<detail::VectorStorage>{{detector.gain},
                                             {detector.min_valid},
                                             {detector.max_valid},
                                             {blocks.first_frame},
                                             {blocks.count}});
  if (!detector.mask.empty())
    out.put("mask", std::move(detector.mask), {detector.rows, detector.columns});
  out.put("detector/frames", std::vector{blocks.frames});
}

/// All but the images, which `read_frames` gives.
void read_bragg(Step& step, Arrays& out, cli::IntegrateFileOptions& files,
                bragg::PredictOptions& predict, bragg::ModelOptions& model) {
  if (!files.mtz.empty()) core::refuse("mtz is written by the dekko program only");
  cli::JobContext context;
  context.input = step.path;
  cli::IntegrateInput input({files, predict, model, {}}, context, cli::host_threads());
  cli::HostTargets targets = input.read_targets({0, input.blocks().frames});
  out.put(std::move(targets.predictions));
  out.put(std::move(targets.setups));
  put_detector(out, input.detector(), input.blocks());
  step.warnings = input.warnings();
}

template <class T>
void put_images(Arrays& out, const bragg::Simulation& simulation, int frames) {
  const Shape shape{frames, simulation.detector().rows, simulation.detector().columns};
  std::vector<T> pixels(shape.size());
  core::on_threads(frames, cli::host_threads(), [&](std::int64_t frame) {
    const std::vector<std::int32_t> counts = simulation.frame(static_cast<int>(frame));
    std::copy(counts.begin(), counts.end(), pixels.begin() + frame * shape.sites());
  });
  out.put("images", std::move(pixels), lengths_of(shape));
}

void simulate_bragg(Step& /*step*/, Arrays& out, bragg::SimulationOptions& options,
                    bragg::PredictOptions& predict) {
  const bragg::Simulation simulation(options);
  (options.bits == 16 ? put_images<std::uint16_t> : put_images<std::int32_t>)(out, simulation,
                                                                              options.frames);
  cli::HostTargets targets;
  HostTable<bragg::Truth> truth;
  for (int i = 0; i < simulation.experiments(); ++i) {
    const bragg::Predicted predicted = bragg::predict(simulation.experiment(i), predict);
    targets.predictions.append(predicted.rows);
    targets.setups.append(predicted.setup);
    truth.append(simulation.truth(i));
  }
  out.put(std::move(targets.predictions));
  out.put(std::move(targets.setups));
  out.put(std::move(truth));
  put_detector(
      out, simulation.detector(),
      bragg::Blocks::of_length(0, options.frames, usual_block_frames(simulation.experiment(0))));
}

void put_events(Arrays& out, muon::Events events) {
  out.put(std::move(events.points));
  out.put(std::move(events.buckets));
  if (events.truth.events() > 0) out.put(std::move(events.truth));
  if (events.numbers.rows() > 0) out.put(std::move(events.numbers));
}

void read_muon(Step& step, Arrays& out, EventRange& range, muon::SegmentOptions& options) {
  const auto input = io::MuonInput::open(step.path, options);
  io::MuonInput::Part part = input->read(range.first_event, range.count_in(step, input->events()));
  put_events(out, std::move(part.events));
  step.warnings = input->warnings();
  if (!part.warning.empty()) step.warnings.push_back(part.warning);
}

void simulate_muon(Step& /*step*/, Arrays& out, EventRange& range,
                   muon::SimulationOptions& options) {
  put_events(out, muon::simulate(options, range.first_event, range.events.value_or(1)));
}

}  // namespace

std::unique_ptr<Step> source_named(std::string_view name) {
  if (name == "read_seeding") return source_of(read_seeding);
  if (name == "read_topo") return source_of(read_topo);
  if (name == "read_sensor") return source_of(read_sensor);
  if (name == "read_bragg") return source_of(read_bragg);
  if (name == "read_muon") return source_of(read_muon);
  if (name == "simulate_seeding") return source_of(simulate_seeding);
  if (name == "simulate_topo") return source_of(simulate_topo);
  if (name == "simulate_sensor") return source_of(simulate_sensor);
  if (name == "simulate_bragg") return source_of(simulate_bragg);
  if (name == "simulate_muon") return source_of(simulate_muon);
  return nullptr;
}

}  // namespace dekko::python
