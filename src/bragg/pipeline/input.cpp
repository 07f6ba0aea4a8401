#include "bragg/pipeline/input.hpp"

#include <future>

#include "core/host_threads.hpp"
#include "run/tables.hpp"

namespace dekko::bragg {

using run::ItemRange;

namespace {

/// Adds an event for each part, and frees the parts' rows. Each column has a thread.
void append_rows(HostTable<Predictions>& all, std::vector<Predicted>& parts, int threads) {
  int columns = 0;
  all.each_column([&](const ColumnInfo&) { ++columns; });
  for (const Predicted& part : parts) all.offsets.push_back(all.rows() + part.rows.rows());
  core::on_threads(columns, threads, [&](std::int64_t own) {
    for (Predicted& part : parts) {
      int column = 0;
      all.each_column(
          [&](const ColumnInfo&, auto& to, auto& from) {
            if (column++ != own || from.empty()) return;
            to.reserve(all.rows());
            to.insert(to.end(), from.begin(), from.end());
            from = std::decay_t<decltype(from)>();
          },
          all, part.rows);
    }
  });
}

}  // namespace

void shift_frames(Arrays& targets, int frames) {
  const auto shift = [&]<class T>(const char* name, T by) {
    Array column = targets.at(name);
    std::vector<T> values = run::values_of<T>(column);
    for (T& value : values) value += by;
    targets.add(Array::of(name, std::move(values))).unit = column.unit;
  };
  if (frames == 0) return;
  shift("reflections/frame_begin", frames);
  shift("reflections/frame_end", frames);
  shift("reflections/z", 1. * frames);
}

Input::Input(const AllOptions& options, Model& model, const Series& series, run::Source& of_run,
             bool may_grow)
    : options_(options.predict),
      model_(model),
      series_(series),
      source_(series.frames ? *series.frames : of_run),
      threads_(run::host_threads()) {
  run::Source& source = source_;
  const Detector& detector = *series.detector;
  const Arrays schema = source.schema();
  const run::Origin origin = source.origin(0);
  const Array& images = schema.at("images");
  const PixelType type{images.type.bytes, images.type.kind == 'i'};
  run::naming(origin, [&] { check_format(type, images.stack()); });
  std::optional<std::int64_t> known =
      may_grow ? std::optional<std::int64_t>(model.frames) : source.items();
  const bool is_joined = origin.items.end() < source.items();
  model.fit_to(options, series, origin.name.empty() || is_joined ? "the input" : origin.name,
               known);
  const std::int64_t low = std::max(detector.min_valid, type.lowest());
  const std::int64_t high = std::min(detector.max_valid, type.highest() - 1);
  if (low > high) {
    core::refuse(origin.prefix(), "no pixel is valid: min-valid is ", low, ", but max-valid is ",
                 high);
  }
  pixel_bytes_ = source.rows_of(0)[1];
  if (pixel_bytes_ == 0) pixel_bytes_ = images.stack().sites() * type.bytes;
  if (const Shape shape = images.stack();
      !series.experiments.empty() &&
      (shape.rows != detector.rows || shape.columns != detector.columns)) {
    core::refuse(origin.prefix(), "frames have ", shape.rows, " rows of ", shape.columns,
                 " pixels, but the detector has ", detector.rows, " of ", detector.columns);
  }
  if (series.mosaic) pixel_bytes_ += std::int64_t{4} * series.mosaic->rows * series.mosaic->columns;

  const std::vector<Experiment>& experiments = model.geometry.experiments;
  const int length = options.files.block_frames;
  if (!experiments.empty() && experiments[0].scan) {
    const Pair<int> range = frames_of(series, experiments);
    blocks_ = Blocks::of_length(
        range[0], range[1] - range[0],
        length > 0 ? length : usual_block_frames(experiments[series.experiments[0]]));
    std::vector<double> widths;
    widths.reserve(series.experiments.size());
    for (const int i : series.experiments) widths.push_back(starting_width(experiments[i]));
    predict_sweep(std::move(widths));
    return;
  }
  stills_ = series.experiments;
  std::ranges::stable_sort(stills_, {}, [&](int i) { return experiments[i].first_frame; });
  stills_in_order_ = std::ranges::is_sorted(stills_);
  if (!stills_.empty()) {
    still_slices_ = predicted(experiments[series.experiments[0]]).rows.rows();
    if (!known) known = experiments[stills_.back()].first_frame + 1 - series.first_frame;
  }
  blocks_ = Blocks::of_length(series.first_frame, static_cast<int>(known.value_or(source.items())),
                              std::max(length, 1));
  if (!stills_.empty()) return;
  if (!options.files.mtz.empty())
    core::refuse("mtz needs a geometry file: give experiments or xparm");
  if (!options.files.refl.empty()) core::refuse("refl needs an experiment list");
  if (schema.find("predictions") != nullptr) return;
  if (!origin.name.empty())
    core::refuse(origin.name, ": has no /predictions; give experiments or xparm");

  if (schema.find("reflections/panel") != nullptr) {
    core::refuse(
        "/reflections/panel: several panels need their geometry; give experiments in place "
        "of the reflections");
  }

  if (length == 0) blocks_.count = model.blocks.value_or(1);
  check_blocks(blocks_);
  sweep_slices_ = 2 * schema.at("reflections/x").size();
  for (const Array& array : schema) {
    if (array.type == NumberType{} || (array.group() != "reflections" && array.group() != "setups"))
      continue;
    sweep_.add(blocks_.frames > source.items() ? run::owned(array) : array);
  }
}

Predicted Input::predicted(const Experiment& experiment, Share share) const {
  Predicted found = predict(experiment, options_, share);
  if (model_.has_panels) found.rows.panel.resize(found.rows.rows());
  return found;
}

void Input::predict_sweep(std::vector<double> widths) {
  const int shares = threads_ > 1 ? 8 * threads_ : 1;
  const run::Origin geometry{model_.geometry_path.string()};
  widths_ = std::move(widths);
  sweep_ = {};
  sweep_rows_.reset();
  near_axis_ = sweep_slices_ = 0;
  HostTable<Predictions> all;
  HostTable<Setups> setups;
  for (const int number : series_.experiments) {
    Experiment experiment = model_.geometry.experiments[number];
    experiment.crystal.sigma_m = widths_[setups.rows()];
    std::vector<Predicted> parts(shares);
    run::naming(geometry, [&] {
      core::on_threads(shares, threads_, [&](std::int64_t i) {
        parts[i] = predicted(experiment, {static_cast<int>(i), shares});
      });
    });
    setups.append(parts[0].setup);
    for (const Predicted& part : parts) near_axis_ += part.near_axis;
    append_rows(all, parts, threads_);
    all.offsets.erase(all.offsets.end() - shares, all.offsets.end() - 1);
    for (std::int64_t row = all.offsets.end()[-2]; row < all.rows(); ++row) {
      sweep_slices_ += all.frame_end[row] - all.frame_begin[row];
    }
    run::naming(geometry, [&] { SweepRows::check_slices(sweep_slices_); });
  }
  sweep_rows_ = std::make_shared<SweepRows>(std::move(all), blocks_);
  sweep_.borrow_table(sweep_rows_->predictions());
  for (Array& column : sweep_) column.owner = sweep_rows_;
  sweep_.add_table(std::move(setups));
}

SweepRows& Input::sweep_rows() {
  if (!sweep_rows_) {
    sweep_rows_ =
        std::make_shared<SweepRows>(run::host_table<HostTable<Predictions>>(sweep_, true), blocks_);
  }
  return *sweep_rows_;
}

std::vector<int> Input::experiments_on(ItemRange items) const {
  if (is_sweep()) return series_.experiments;
  std::vector<int> chosen(items.count);
  std::iota(chosen.begin(), chosen.end(), items.first);
  if (stills_.empty()) return chosen;
  const auto from = [&](std::int64_t item) {
    return std::ranges::partition_point(stills_, [&](int i) {
      return model_.geometry.experiments[i].first_frame < frame_of(item);
    });
  };
  chosen.assign(from(items.first), from(items.end()));
  std::ranges::sort(chosen);
  return chosen;
}

std::int64_t Input::slice_bytes(std::int64_t item) {
  constexpr std::int64_t each = 1050, frame = 30'000;
  if (is_sweep()) return frame + each * sweep_slices_ / blocks_.frames;
  if (stills_.empty())
    return frame + each * std::min<std::int64_t>(source_.rows_of(item)[0], 1LL << 32);
  return frame + each * still_slices_ * std::ssize(experiments_on({item, 1}));
}

bool Input::has_targets(std::int64_t item) {
  if (is_sweep()) return true;
  return stills_.empty() ? source_.rows_of(item)[0] > 0 : !experiments_on({item, 1}).empty();
}

std::vector<ItemRange> Input::runs_in_one_file(ItemRange items) const {
  std::vector<ItemRange> runs;
  for (std::int64_t next = items.first + lead(), end = items.end() + lead(); next < end;
       next = runs.back().end()) {
    runs.push_back({next, std::min(end, source_.origin(next).items.end()) - next});
  }
  return runs;
}

Arrays Input::read_targets(ItemRange items) {
  if (is_sweep() && items.count == blocks_.frames) return sweep_;
  Arrays targets;
  if (is_sweep()) {
    targets.add_table(sweep_rows().on_frames(frame_of(items.first), static_cast<int>(items.count)));
    targets.add(sweep_.under("setups/"), "setups/");
    return targets;
  }
  if (stills_.empty()) {
    std::vector<Arrays> parts;
    for (const ItemRange frames : runs_in_one_file(items)) {
      parts.push_back(source_.read({.items = frames, .only = "predictions"}));
      shift_frames(parts.back(), static_cast<int>(source_.origin(frames.first).items.first));
    }
    return run::joined(parts);
  }
  const std::vector<int> chosen = experiments_on(items);
  std::vector<Predicted> parts(chosen.size());
  core::on_threads(std::ssize(chosen), threads_, [&](std::int64_t i) {
    parts[i] = predicted(model_.geometry.experiments[chosen[i]]);
  });
  HostTable<Predictions> all;
  HostTable<Setups> setups;
  append_rows(all, parts, threads_);
  for (const Predicted& part : parts) setups.append(part.setup);
  targets.add_table(std::move(all));
  targets.add_table(std::move(setups));
  return targets;
}

Arrays Input::panel_centres(ItemRange items) const {
  if (!series_.has_panels()) return {};
  std::vector<double> centres;
  for (const int i : experiments_on(items)) {
    for (const Pair<double>& centre : beam_centres(model_.geometry.experiments[i]))
      centres.insert(centres.end(), centre.begin(), centre.end());
  }
  return {Array::of("beam_centres", std::move(centres))};
}

Arrays Input::read_frames(ItemRange items, bool keeps) {
  const bool is_all = items.count == blocks_.frames;
  if (is_all && !kept_frames_.empty()) return std::exchange(kept_frames_, {});
  std::vector<Arrays> parts;
  for (const ItemRange frames : runs_in_one_file(items)) {
    run::Selection selection{frames};
    for (std::int64_t i = frames.first; i < frames.end(); ++i)
      selection.wanted.push_back(has_targets(i - lead()));
    parts.push_back(source_.read(selection));
  }
  Arrays frames =
      run::naming(source_.origin(items.first + lead()), [&] { return joined_frames(parts); });
  if (is_all && keeps) (kept_frames_ = frames).add(Array{"surveyed"});
  return frames;
}

Arrays Input::read(ItemRange items) {
  // Predicting and reading each leave cores idle, so they go side by side.
  const bool predicts = !model_.geometry.experiments.empty();
  auto targets = std::async(predicts ? std::launch::async : std::launch::deferred,
                            &Input::read_targets, this, items);
  Arrays in = read_frames(items);
  in.add(targets.get());
  in.add(panel_centres(items));
  return in;
}

}  // namespace dekko::bragg
