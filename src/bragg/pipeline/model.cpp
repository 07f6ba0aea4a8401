#include "bragg/pipeline/model.hpp"

#include "bragg/pipeline/image_file.hpp"
#include "run/tables.hpp"

namespace dekko::bragg {

using core::refuse;

Model::Model(const AllOptions& options, run::Source& source) {
  const FileOptions& files = options.files;
  if (!files.experiments.empty() && !files.xparm.empty())
    refuse("give experiments or xparm, not both");
  geometry_path = files.experiments.empty() ? files.xparm : files.experiments;
  if (!files.experiments.empty()) geometry = io::read_experiments(existing_file(geometry_path));
  if (!files.xparm.empty()) geometry = io::read_xparm(existing_file(geometry_path), 1);
  if (!files.mask.empty() && source.files().empty()) {
    refuse("the option mask goes with files of frames; give frames in memory the array mask");
  }

  const Array images = source.schema().at("images");
  const Shape shape = images.stack();
  check_format({}, shape);
  detector = {static_cast<int>(shape.rows), static_cast<int>(shape.columns)};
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
  take(first_frame, row.first_frame);
  take(frames, row.frames);
  take(blocks, row.blocks);

  if (!geometry_path.empty()) geometry.pixels.apply_to(detector);
  if (const Array* const highest = fixed.find("highest_count")) {
    detector.max_valid = std::min(detector.max_valid, highest->span<std::int64_t>()[0]);
  }
  detector.gain = files.gain.value_or(detector.gain);
  detector.min_valid = files.min_valid.value_or(detector.min_valid);
  detector.max_valid = files.max_valid.value_or(detector.max_valid);
  if (!(detector.gain >= valid_gain.low && detector.gain <= valid_gain.high)) {
    refuse(run::Origin{geometry_path.string()}.prefix(), "gain must be from ", valid_gain.low,
           " to ", valid_gain.high, ", got ", detector.gain);
  }
}

void Model::fit_to(const AllOptions& options, const std::string& input,
                   std::optional<std::int64_t> frames) {
  if (!options.files.xparm.empty()) {
    if (!frames) refuse("xparm does not say how many frames will come; give /detector/frames");
    geometry = io::read_xparm(geometry_path, static_cast<int>(*frames));
  }
  for (std::size_t i = 0; i < geometry.experiments.size(); ++i) {
    Experiment& e = geometry.experiments[i];
    try {
      override_model(e, options.model);
      validate(e, options.predict);
      if (e.panel.rows != detector.rows || e.panel.columns != detector.columns) {
        refuse("its image size is ", e.panel.columns, " x ", e.panel.rows, ", but the frames of ",
               input, " have ", detector.columns, " columns and ", detector.rows, " rows");
      }
      if (e.first_frame < first_frame) {
        refuse("it needs frame ", e.first_frame, ", but ", input, " starts at ", first_frame);
      }
      if (frames && e.first_frame + e.frames() > first_frame + *frames) {
        refuse("it needs frame ", e.first_frame + e.frames() - 1, ", counting from 0, but ", input,
               " has ", *frames, " frames");
      }
    } catch (const InputError& error) {
      refuse(geometry_path.string(), ": experiment ", i, ": ", error.what());
    }
  }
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
