#include <optional>

#include "bragg_detector.hpp"
#include "dekko/bragg/integrator.hpp"
#include "dekko/io/bragg_frames.hpp"
#include "dekko/muon/delay_check.hpp"
#include "dekko/muon/segment_finder.hpp"
#include "dekko/seeding/seed_finder.hpp"
#include "dekko/sensor/frame_sums.hpp"
#include "dekko/sensor/sensor.hpp"
#include "dekko/topo/clusterer.hpp"
#include "seeding/warnings.hpp"
#include "views.hpp"

namespace dekko::python {
namespace {

/// Needs Kokkos only once it is used, so that its options can be listed on import.
class DeviceStep : public Step {
 protected:
  Intake& in() { return intake_ ? *intake_ : intake_.emplace(); }

 private:
  std::optional<Intake> intake_;
};

template <class Options, class Outputs>
class Algorithm : public DeviceStep {
 public:
  std::vector<Option> options() override { return options_.describe(); }

 protected:
  template <class Fill>
  Result make(const Fill& fill) {
    return pool_.make(in().exec, fill);
  }

  Options options_;

 private:
  OutputPool<Outputs> pool_;
};

struct SeedOutputs {
  Table<seeding::Seeds> seeds;
  Table<seeding::Funnel> funnel;
  Table<seeding::Quality> quality;
  bool has_truth = false;

  void list(Listing& listing) const {
    listing.add(seeds);
    listing.add(funnel);
    if (has_truth) listing.add(quality);
  }
};

class Seed final : public Algorithm<seeding::SeedOptions, SeedOutputs> {
  Schema schema() const override { return schema_of<seeding::SpacePoints, seeding::Particles>(); }
  void set_up(const Arrays& /*fixed*/) override {
    finder_.emplace(options_);
    if (const auto warning = seeding::limit_warning(options_, given)) warnings.push_back(*warning);
  }

  Result run(const Arrays& input) override {
    const auto points = in().table<seeding::SpacePoints>(input);
    return make([&](SeedOutputs& out) {
      finder_->run(in().exec, points, out.seeds, out.funnel);
      // Only then, as reading the funnel back would slow a call on a GPU.
      if (out.seeds.rows() == 0) {
        seeding::Funnel<seeding::Totals> totals{};
        add_up(totals, out.funnel.download(in().exec));
        if (const auto warning = funnel_warning(totals)) warnings.push_back(*warning);
      }
      out.has_truth = input.find("particles/particle_id") != nullptr;
      if (!out.has_truth) return;
      finder_->measure_quality(in().exec, points, in().table<seeding::Particles>(input), out.seeds,
                               out.quality);
    });
  }

  std::optional<seeding::SeedFinder> finder_;
};

struct ClusterOutputs : topo::Clustering {
  bool has_moments = false;

  void list(Listing& listing) const {
    if (has_moments) {
      listing.add(moments);
      listing.add(samplings);
    }
    listing.add(clusters);
    listing.add(members);
  }
};

class Cluster final : public Algorithm<topo::ClusterOptions, ClusterOutputs> {
  Schema schema() const override {
    Schema schema = schema_of<topo::Cells, topo::GeometryCells, topo::Links, topo::Noise,
                              topo::Front, topo::Blocks>();
    schema.emplace(roles, Field{NumberType::of<std::int32_t>()});
    schema.emplace("unread", Field{NumberType::of<std::int64_t>()});
    return schema;
  }

  static std::vector<topo::Sampling> samplings_in(const Arrays& fixed) {
    const auto names = fixed.texts.find("geometry/samplings/name");
    if (names == fixed.texts.end()) core::refuse("/geometry/samplings/name: is missing");
    const std::vector<std::int32_t> split_roles =
        fixed.find(roles) ? host_values<std::int32_t>(roles, fixed.at(roles))
                          : std::vector<std::int32_t>(names->second.size(), 1);
    const auto text = [&](const std::string& column, std::size_t row) {
      const auto found = fixed.texts.find("geometry/samplings/" + column);
      if (found == fixed.texts.end() || found->second.size() != split_roles.size()) {
        core::refuse("/geometry/samplings/", column, ": must be a string for each sampling");
      }
      return found->second[row];
    };
    std::vector<topo::Sampling> samplings;
    for (std::size_t row = 0; row < split_roles.size(); ++row) {
      if (split_roles[row] < 0 || split_roles[row] > 2)
        core::refuse("/", roles, ", row ", row, ": must be 0, 1 or 2");
      samplings.push_back(
          {text("name", row), text("calorimeter", row), topo::SplitRole{split_roles[row]}});
    }
    return samplings;
  }

  void set_up(const Arrays& fixed) override {
    topo::Geometry geometry;
    geometry.samplings = samplings_in(fixed);
    const bool gridded = fixed.has_group("geometry/grid") && !fixed.has_group("geometry/cells");
    if (gridded) {
      geometry = expand_grid(geometry.samplings, host_table<topo::Vectors<topo::Blocks>>(fixed));
    } else {
      geometry.cells = host_table<topo::Vectors<topo::GeometryCells>>(fixed);
      geometry.links = host_table<HostTable<topo::Links>>(fixed);
    }
    if (!gridded || fixed.has_group("geometry/noise")) {
      geometry.noise = host_table<HostTable<topo::Noise>>(fixed);
    }
    if (fixed.has_group("geometry/front")) {
      geometry.front = host_table<topo::Vectors<topo::Front>>(fixed);
    }
    clusterer_.emplace(in().exec, geometry, options_);
    geometry_cells_ = geometry.size();
    warnings = clusterer_->warnings();
  }

  Result run(const Arrays& input) override {
    const auto cells = in().table<topo::Cells>(input);
    std::vector<std::string> lines = check_columns(input);
    Result result = make([&](ClusterOutputs& out) {
      out.has_moments = options_.moments;
      clusterer_->run(in().exec, cells, out);
    });
    warnings.insert(warnings.end(), lines.begin(), lines.end());
    // Only the first call with energies pays for the pass that judges their unit.
    if (summary_.rows == 0) {
      summary_ = clusterer_->summarize(in().exec, cells);
      lines = clusterer_->warnings(summary_);
      warnings.insert(warnings.end(), lines.begin(), lines.end());
    }
    return result;
  }

  /// The group "unread" has the other columns of the cells, empty unless they hold whole numbers.
  std::vector<std::string> check_columns(const Arrays& input) const {
    if (!input.numbers.rbegin()->first.starts_with("unread/")) return {};
    std::vector<std::string> columns;
    columns.reserve(input.numbers.size());
    for (const auto& entry : input.numbers) {
      columns.push_back(entry.first.substr(entry.first.find('/') + 1));
    }
    return topo::check_cell_columns(columns, [&](const std::string& column) {
      std::vector<std::int64_t> values =
          host_values<std::int64_t>(column, input.at("unread/" + column));
      const bool in_each_row = std::ssize(values) == input.at("cells/energy").size();
      values.resize(in_each_row ? std::min<std::int64_t>(std::ssize(values), geometry_cells_) : 0);
      return values;
    });
  }

  static constexpr const char* roles = "geometry/samplings/split_role";
  std::optional<topo::Clusterer> clusterer_;
  std::int64_t geometry_cells_ = 0;
  topo::CellSummary summary_;
};

struct SensorOutputs : sensor::Frames {
  void list(Listing& listing) const {
    if (codes.size() > 0) listing.add("codes", codes, lengths_of(shape));
    if (counts.size() > 0) listing.add("counts", counts, lengths_of(shape));
    listing.add("flags", flags, lengths_of(shape));
    listing.add(tallies);
  }
};

class Expose final : public Algorithm<sensor::SensorOptions, SensorOutputs> {
  void set_up(const Arrays& /*fixed*/) override {
    validate(options_, given);
    sensor_.emplace(options_);
  }

  void set_next_frame(std::int64_t number) override { sensor_->set_next_frame(number); }
  std::map<std::string, OptionScalar> state() const override {
    return {{"seed", *sensor_->options().seed}, {"first_frame", sensor_->next_frame()}};
  }

  void warn_once(const std::string& warning) {
    if (told_.insert(warning).second) warnings.push_back(warning);
  }

  /// The generator's faults add up over the calls. They are costly to find, so they are sought
  /// whenever the frames have doubled.
  void warn_of_generator(const Shape& made) {
    frames_made_ += made.frames;
    if (frames_made_ < 2 * frames_checked_) return;
    frames_checked_ = frames_made_;
    const Shape all{frames_made_, made.rows, made.columns};
    for (const std::string& warning : generator_warnings(sensor_->options(), all))
      warn_once(warning);
  }

  void warn_of_unread(const Arrays& input) {
    const auto names = input.texts.find("names");
    if (names == input.texts.end()) return;
    std::vector<std::string> unread;
    for (const std::string& name : names->second) unread.push_back("/" + name);
    for (const char* name : {"/photo", "/dark", "/response", "/offset", "/exposures"})
      std::erase(unread, name);
    for (const std::string& name : options_.extra) std::erase(unread, "/extra/" + name);
    if (!unread.empty()) warn_once(sensor::unread_warning(unread));
  }

  sensor::Image image(const Arrays& input, const std::string& name, bool needed) {
    const Array* const array = needed ? &input.at(name) : input.find(name);
    if (array == nullptr) return {};
    if (array->type == NumberType::of<float>())
      return {in().view<float>(name, *array), shape_of(name, *array)};
    return {in().view<double>(name, *array), shape_of(name, *array)};
  }

  Result run(const Arrays& input) override {
    if (given.contains("dark") && input.find("dark"))
      core::refuse("the option dark cannot be given with /dark");
    sensor::Scene scene{image(input, "photo", true),
                        image(input, "dark", false),
                        {},
                        image(input, "response", false),
                        image(input, "offset", false)};
    for (const std::string& name : options_.extra)
      scene.extra.push_back(image(input, "extra/" + name, true));
    return make([&](SensorOutputs& out) {
      const std::int64_t first_frame = sensor_->next_frame();
      sensor_->run(in().exec, scene, out);
      chosen["seed"] = *sensor_->options().seed;
      chosen["first_frame"] = first_frame;
      if (options_.mode == sensor::Mode::adc) chosen["black_level"] = std::int64_t{out.black_level};
      warn_of_generator(out.shape);
      warn_of_unread(input);
    });
  }

  std::optional<sensor::Sensor> sensor_;
  std::set<std::string> told_;
  std::int64_t frames_made_ = 0, frames_checked_ = 0;
};

class Characterise final : public DeviceStep {
  std::vector<Option> options() override { return {}; }
  Schema schema() const override {
    Schema schema = schema_of<sensor::Exposures>();
    schema.emplace("codes", Field{NumberType::of<std::uint16_t>()});
    return schema;
  }

  Result run(const Arrays& input) override {
    const Shape shape = shape_of("codes", input.at("codes"));
    const auto exposures = host_table<HostTable<sensor::Exposures>>(input);
    if (exposures.rows() != shape.frames)
      core::refuse("/exposures: has ", exposures.rows(), " rows for ", shape.frames, " frames");
    const View<const std::uint16_t> codes = in().view<std::uint16_t>("codes", input.at("codes"));
    sensor::EmvaSeries series(exposures, shape.rows, shape.columns);
    View<std::uint16_t> storage;
    sensor::FrameSummer summer;
    for (std::size_t group = 0; group < series.groups().size(); ++group) {
      const std::vector<std::int64_t>& frames = series.groups()[group].frames;
      const Shape together{std::ssize(frames), shape.rows, shape.columns};
      const View<std::uint16_t> own =
          detail::front_of(in().exec, storage, together.size(), "dekko::python::group");
      for (std::int64_t i = 0, n = shape.sites(); i < together.frames; ++i) {
        Kokkos::deep_copy(in().exec, View<std::uint16_t>(own.data() + i * n, n),
                          View<const std::uint16_t>(codes.data() + frames[i] * n, n));
      }
      sensor::FrameSums sums;
      summer.run(in().exec, own, together, sums);
      series.add(group, sums);
    }
    sensor::Characterisation found = series.characterise();
    for (const std::string& warning : found.warnings) warnings.push_back("emva: " + warning);
    Arrays arrays;
    if (!found.reasons().empty()) arrays.texts["emva_reasons"] = found.reasons();
    arrays.put(std::move(found.curve));
    arrays.put(std::move(found.results));
    return result_of(std::move(arrays));
  }
};

struct IntegrateOutputs : bragg::Integrated {
  void list(Listing& listing) const {
    listing.add(intensities);
    listing.add(rocking);
    listing.add(profiles);
  }
};

class Integrate final : public Algorithm<bragg::IntegrateOptions, IntegrateOutputs> {
  Schema schema() const override {
    return schema_of<bragg::Predictions, bragg::Setups, DetectorRow>();
  }

  void set_up(const Arrays& fixed) override {
    const Shape shape = shape_of("images", fixed.at("images"));
    bragg::check_format({}, shape);
    bragg::Detector detector{static_cast<int>(shape.rows), static_cast<int>(shape.columns)};
    if (const Array* mask = fixed.find("mask")) {
      if (shape_of("mask", *mask) != Shape{1, shape.rows, shape.columns})
        core::refuse("/mask: must have the shape of a frame");
      detector.mask = host_values<std::uint8_t>("mask", *mask);
    }
    const auto row = host_table<DetectorRow<detail::VectorStorage>>(fixed);
    const auto take = [](auto& value, const auto& column) {
      if (column.size() > 1) core::refuse("/detector: must have one row");
      if (!column.empty()) value = column[0];
    };
    take(detector.gain, row.gain);
    take(detector.min_valid, row.min_valid);
    take(detector.max_valid, row.max_valid);
    take(blocks_.first_frame, row.first_frame);
    take(blocks_.count, row.blocks);
    integrator_.emplace(options_, detector);
  }

  Result run(const Arrays& input) override {
    const Array& images = input.at("images");
    if (images.type.kind == 'f') core::refuse("/images: pixels must be integers, not floats");
    const Shape shape = shape_of("images", images);
    const bragg::Frames frames{in().bytes("images", images),
                               {images.type.bytes, images.type.kind == 'i'},
                               shape,
                               shape.sites(),
                               blocks_.first_frame};
    blocks_.frames = static_cast<int>(shape.frames);
    const bragg::Targets targets{
        in().table<bragg::Predictions>(input,
                                       {"x", "y", "z", "d", "zeta", "frame_begin", "frame_end"}),
        in().table<bragg::Setups>(input)};
    return make(
        [&](IntegrateOutputs& out) { integrator_->run(in().exec, frames, blocks_, targets, out); });
  }

  bragg::Blocks blocks_;
  std::optional<bragg::Integrator> integrator_;
};

// clang-format off
#define DEKKO_FRAME_RANGE_OPTIONS(OPTION) \
  OPTION(int, first, 0, "", valid::non_negative, "The first frame to read") \
  OPTION(std::optional<int>, count, {}, "", valid::between(1, bragg::Blocks::max_frames), "How many; by default all the rest")
// clang-format on

struct FrameRange {
  DEKKO_DECLARE_OPTIONS(DEKKO_FRAME_RANGE_OPTIONS)
};

/// A reader, but one that needs the device.
class ReadFrames final : public Step {
  std::vector<Option> options() override { return range_.describe(); }

  Result run(const Arrays& /*input*/) override {
    io::FrameFile file(path);
    Shape shape = file.shape();
    const std::int64_t rest = shape.frames - range_.first;
    if (range_.count.value_or(1) > rest)
      core::refuse(path.string(), ": has only ", shape.frames, " frames");
    shape.frames = range_.count.value_or(rest);
    const bragg::PixelType type = file.type();
    const std::int64_t frame_bytes = shape.sites() * type.bytes;
    const auto pixels = std::make_shared<std::vector<std::byte>>(shape.frames * frame_bytes);
    const ExecutionSpace exec;
    bragg::FrameDecoder decoder;
    bragg::StoredFrames stored;
    for (int i = 0; i < shape.frames; ++i) {
      file.read(range_.first + i, {true}, stored);
      decoder.upload(exec, stored);
      Kokkos::deep_copy(exec,
                        detail::HostSpan<std::byte>(pixels->data() + i * frame_bytes, frame_bytes),
                        View<const std::byte>(decoder.run(exec).pixels, frame_bytes));
      exec.fence();
    }
    Arrays arrays;
    arrays.numbers.emplace("images", Array{pixels->data(),
                                           {type.is_signed ? 'i' : 'u', type.bytes},
                                           lengths_of(shape),
                                           false,
                                           pixels});
    return result_of(std::move(arrays));
  }

  FrameRange range_;
};

struct SegmentOutputs {
  Table<muon::Segments> segments;
  Table<muon::SegmentHits> hits;

  void list(Listing& listing) const {
    listing.add(segments);
    listing.add(hits);
  }
};

class FindSegments final : public Algorithm<muon::SegmentOptions, SegmentOutputs> {
  Schema schema() const override { return schema_of<muon::SpacePoints, muon::Buckets>(); }
  void set_up(const Arrays& /*fixed*/) override {
    finder_.emplace(options_);
    delay_check_.emplace(options_);
  }

  Result run(const Arrays& input) override {
    const auto points = in().table<muon::SpacePoints>(input);
    const auto buckets = in().table<muon::Buckets>(input);
    return make([&](SegmentOutputs& out) {
      finder_->run(in().exec, points, buckets, out.segments, out.hits);
      if (!delays_.warnings().empty()) return;  // An earlier call has warned.
      delays_ += delay_check_->run(in().exec, points, buckets);
      warnings = delays_.warnings();
    });
  }

  std::optional<muon::SegmentFinder> finder_;
  std::optional<muon::DelayCheck> delay_check_;
  muon::DelayCheck::Counts delays_;
};

}  // namespace

std::unique_ptr<Step> algorithm_named(std::string_view name) {
  if (name == "seed") return std::make_unique<Seed>();
  if (name == "cluster") return std::make_unique<Cluster>();
  if (name == "sensor") return std::make_unique<Expose>();
  if (name == "characterise") return std::make_unique<Characterise>();
  if (name == "integrate") return std::make_unique<Integrate>();
  if (name == "read_frames") return std::make_unique<ReadFrames>();
  if (name == "segments") return std::make_unique<FindSegments>();
  return nullptr;
}

}  // namespace dekko::python
