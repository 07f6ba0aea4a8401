#include "bragg/pipeline/model.hpp"

#include "bragg/pipeline/panel_places.hpp"
#include "formats/text/numbers.hpp"
#include "run/tables.hpp"

namespace dekko::bragg {

using core::refuse;

namespace {

std::vector<Pair<int>> frame_ranges(const std::vector<std::string>& texts) {
  std::vector<Pair<int>> ranges;
  for (const std::string& text : texts) {
    const std::size_t dash = text.find('-');
    const std::int64_t first = io::parse_integer(text.substr(0, dash)).value_or(-1);
    const std::int64_t last = io::parse_integer(text.substr(dash + 1)).value_or(-1);
    if (first < 0 || last < first || last >= Blocks::max_frames) {
      refuse("exclude-frames takes frames from 0 and ranges FIRST-LAST, got ", core::quote(text));
    }
    ranges.push_back({static_cast<int>(first), static_cast<int>(last + 1)});
  }
  return ranges;
}

}  // namespace

Model::Model(const AllOptions& options, run::Source& source, int threads)
    : opener(threads), excluded(frame_ranges(options.files.exclude_frames)) {
  read_geometry(options.files, source);
  series = series_of(geometry, geometry_path, source, opener);
  const auto facts = [](const Series& one) {
    const Detector& d = *one.detector;
    return std::tie(d.rows, d.columns, d.min_valid, d.max_valid, d.gain, d.mask);
  };
  for (std::size_t i = 0; i < series.size(); ++i) {
    describe(options, series[i].frames ? *series[i].frames : source, series[i]);
    // The masks of a thousand like files would fill the memory.
    if (i > 0 && facts(series[i]) == facts(series[i - 1]))
      series[i].detector = series[i - 1].detector;
  }
  opener.close();
  masks_.clear();
}

void Model::read_geometry(const FileOptions& options, run::Source& source) {
  if (!options.experiments.empty() && !options.xparm.empty())
    refuse("give experiments or xparm, not both");
  if (!options.mask.empty() && source.files().empty()) {
    refuse("the option mask goes with files of frames; give frames in memory the array mask");
  }
  geometry_path = options.experiments.empty() ? options.xparm : options.experiments;
  if (source.schema().find("format/expt") != nullptr) {
    const std::filesystem::path list = source.origin(0).name;
    if (source.items() > 1)
      refuse("give one experiment list at a time; dials.combine_experiments joins several");
    if (std::error_code missing;
        !geometry_path.empty() && !std::filesystem::equivalent(geometry_path, list, missing)) {
      refuse(list.string(), ": is a geometry itself, so it cannot go with ",
             geometry_path.string());
    }
    geometry_path = list;
  }
  if (geometry_path.empty()) return;
  files = {existing_file(geometry_path)};
  geometry = options.xparm.empty() ? io::read_experiments(geometry_path)
                                   : io::read_xparm(geometry_path, 1);
  for (const Experiment& e : geometry.experiments) has_panels |= e.panels() > 1;
  if (options.xparm.empty()) return;
  const Panel& panel = geometry.experiments[0].panel;
  geometry.pixels[0].panels = {{.size = {panel.columns, panel.rows}}};
}

void Model::describe(const AllOptions& options, run::Source& source, Series& one) {
  const Shape shape = source.schema().at("images").stack();
  check_format({}, shape);
  Detector detector{static_cast<int>(shape.rows), static_cast<int>(shape.columns)};
  const Arrays fixed = source.fixed();
  if (const Array* const mask = fixed.find("mask")) {
    if (mask->stack() != Shape{1, shape.rows, shape.columns})
      refuse("/mask: must have the shape of a frame");
    detector.mask = run::values_of<std::uint8_t>(*mask);
  }
  const auto row = run::host_table<DetectorRow<detail::VectorStorage>>(fixed);
  const auto take = [](auto& value, const auto& column) {
    if (column.size() > 1) refuse("/detector: must have one row");
    if (!column.empty()) value = column[0];
  };
  take(detector.gain, row.gain);
  take(detector.min_valid, row.min_valid);
  take(detector.max_valid, row.max_valid);
  take(one.first_frame, row.first_frame);
  take(frames, row.frames);
  take(blocks, row.blocks);
  if (const Array* const thickness = fixed.find("sensor/thickness"))
    sensor_ = {fixed.at("sensor/material").texts().at(0), thickness->span<double>()[0]};
  if (one.frames) {
    for (const std::filesystem::path& file : source.files()) files.push_back(file);
    run::append(warnings, source.warnings());
  }

  const FileOptions& given = options.files;
  const int first = one.experiments.empty() ? 0 : one.experiments[0];
  const io::Exposure& exposure = geometry.exposures[first];
  const io::PixelModel& pixels = geometry.pixels[exposure.pixels];
  const run::Origin origin = source.origin(0);
  detector.gain = given.gain.value_or(pixels.gain.value_or(detector.gain));
  if (!(detector.gain >= valid_gain.low && detector.gain <= valid_gain.high)) {
    refuse((pixels.gain ? run::Origin{geometry_path.string()} : origin).prefix(),
           "gain must be from ", valid_gain.low, " to ", valid_gain.high, ", got ", detector.gain);
  }
  if (fixed.find("has_floats") != nullptr && detector.gain < 0.5) {
    refuse(origin.prefix(),
           "floats are rounded to whole counts, which would lose photons at a gain of ",
           detector.gain, "; scale the frames to a gain of 1 or more");
  }

  std::vector<Tile> tiles =
      run::naming({core::concat(geometry_path.string(), ": experiment ", first)}, [&] {
        return place_panels(pixels, detector, fixed,
                            origin.name.empty() ? "the input" : origin.name);
      });
  for (Tile& tile : tiles) {
    if (const Array* const highest = fixed.find("highest_count"))
      tile.max_valid = std::min(tile.max_valid, highest->span<std::int64_t>()[0]);
    tile.min_valid = given.min_valid.value_or(tile.min_valid);
    tile.max_valid = given.max_valid.value_or(tile.max_valid);
  }
  detector.min_valid = tiles[0].min_valid;
  detector.max_valid = tiles[0].max_valid;
  mask_rectangles(pixels, tiles, detector);
  if (!given.mask.empty()) {
    for (const auto& file : io::add_mask_file(existing_file(given.mask), detector))
      files.push_back(file);
  }
  if (!pixels.mask_file.empty()) {
    const bool has_own =
        !given.mask.empty() || (source.files().empty() && fixed.find("mask") != nullptr);
    if (std::error_code unknown; has_own && !std::filesystem::exists(pixels.mask_file, unknown)) {
      warnings.push_back(pixels.mask_file.string() +
                         " is missing, so the given mask takes its place");
    } else {
      apply_mask_file(pixels.mask_file, tiles, detector);
    }
  }

  const bool is_whole = tiles[0].columns == detector.columns && tiles[0].rows == detector.rows;
  std::vector<Pair<int>> left_out = excluded;
  for (const Pair<int>& range : exposure.excluded) {
    const int lead = geometry.experiments[first].first_frame;
    left_out.push_back({lead + range[0], lead + range[1]});
  }
  if (!is_whole || tiles[0].pedestal != 0 || !left_out.empty())
    one.mosaic.emplace(std::move(tiles), options.engine).excluded = std::move(left_out);
  one.detector = std::make_shared<Detector>(std::move(detector));
}

void Model::apply_mask_file(const std::filesystem::path& path, const std::vector<Tile>& tiles,
                            Detector& detector) {
  if (path != mask_path_) {
    masks_ = io::read_dials_mask(path);
    files.push_back(mask_path_ = path);
  }
  run::naming({path.string()}, [&] { mask_panels(masks_, tiles, detector); });
}

/// XPARM.XDS says nothing of the sensor.
void Model::take_sensor(const ModelOptions& options, const std::string& input) {
  Experiment& e = geometry.experiments[0];
  e.panel.thickness = options.sensor_thickness.value_or(sensor_.thickness);
  if (!(e.panel.thickness >= 0))
    refuse(input, ": the sensor's thickness is no length in a known unit; give sensor-thickness");
  if (options.sensor_mu || e.panel.thickness == 0 ||
      (sensor_.thickness == 0 && sensor_.material.empty()))
    return;
  const std::optional<double> mu = io::absorption_coefficient(sensor_.material, e.beam.wavelength);
  if (!mu) {
    refuse(input, ": the absorption of a sensor of ", core::quote(sensor_.material), " at ",
           e.beam.wavelength, " angstrom is not known; give sensor-mu");
  }
  e.panel.mu = *mu;
}

void Model::fit_to(const AllOptions& options, const Series& one, const std::string& input,
                   std::optional<std::int64_t> frames) {
  if (!options.files.xparm.empty()) {
    if (!frames) refuse("xparm does not say how many frames will come; give /detector/frames");
    // Its frames count from image 1.
    const int before = one.frames ? one.first_frame : 0;
    Experiment& e = geometry.experiments[0];
    e = io::read_xparm(geometry_path, static_cast<int>(*frames)).experiments[0];
    e.first_frame = before;
    if (e.scan) e.scan->start += before * e.scan->oscillation;
    take_sensor(options.model, input);
  }
  for (const int i : one.experiments) {
    Experiment& e = geometry.experiments[i];
    try {
      override_model(e, options.model);
      Experiment started = e;
      started.crystal.sigma_m = starting_width(e);
      validate(started, options.predict);
      if (e.first_frame < one.first_frame) {
        refuse("it needs frame ", e.first_frame, ", but ", input, " starts at ", one.first_frame);
      }
      if (frames && e.first_frame + e.frames() > one.first_frame + *frames) {
        refuse("it needs frame ", e.first_frame + e.frames() - 1, ", counting from 0, but ", input,
               " has ", *frames, " frames");
      }
    } catch (const InputError& error) {
      refuse(geometry_path.string(), ": experiment ", i, ": ", error.what());
    }
  }
}

Arrays Model::layout(bool with_experiments) const {
  SweepNumbers<detail::VectorStorage> numbers;
  PanelPlaces<detail::VectorStorage> places;
  numbers.sweep.resize(geometry.experiments.size());
  for (int sweep = 0; sweep < std::ssize(series); ++sweep) {
    const Series& one = series[sweep];
    for (const int i : one.experiments) numbers.sweep[i] = sweep;
    if (!one.mosaic) continue;
    for (const Tile& tile : one.mosaic->tiles) {
      places.sweep.push_back(sweep);
      places.left.push_back(tile.left);
      places.top.push_back(tile.top);
      places.width.push_back(tile.columns);
      places.height.push_back(tile.rows);
    }
  }
  Arrays tables;
  if (with_experiments && series.size() > 1) tables.add_table(std::move(numbers));
  if (has_panels) tables.add_table(std::move(places));
  return tables;
}

Arrays detector_arrays(Detector detector, const Blocks& blocks) {
  Arrays arrays;
  arrays.add_table(DetectorRow<detail::VectorStorage>{{detector.gain},
                                                      {detector.min_valid},
                                                      {detector.max_valid},
                                                      {blocks.first_frame},
                                                      {},
                                                      {blocks.count}});
  if (detector.mask.empty()) return arrays;
  arrays.add(Array::of("mask", std::move(detector.mask), {{detector.rows, detector.columns}}));
  return arrays;
}

}  // namespace dekko::bragg
