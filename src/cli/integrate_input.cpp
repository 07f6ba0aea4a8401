#include "cli/integrate_input.hpp"

#include <numeric>

#include "core/host_threads.hpp"
#include "core/text.hpp"

namespace dekko::cli {
namespace {

std::filesystem::path existing_file(const std::filesystem::path& path) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) {
    core::refuse(path.string(), error ? ": cannot be read: " + error.message() : ": is not a file");
  }
  return path;
}

}  // namespace

IntegrateInput::IntegrateInput(const AllIntegrateOptions& options, const JobContext& context,
                               int threads)
    : predict_options_(options.predict), threads_(threads), file_(existing_file(context.input)) {
  read_geometry(options, context);
  set_detector(options.files, context);
  const std::vector<bragg::Experiment>& experiments = geometry_.experiments;
  const int length = options.files.block_frames;
  if (!experiments.empty() && experiments[0].scan) {
    const bragg::Scan& scan = *experiments[0].scan;

    blocks_ = bragg::Blocks::of_length(experiments[0].first_frame, scan.frames,
                                       length > 0 ? length : usual_block_frames(experiments[0]));
    predict_sweep();
    return;
  }
  blocks_ =
      bragg::Blocks::of_length(0, static_cast<int>(file_.shape().frames), std::max(length, 1));
  stills_.resize(experiments.size());
  std::iota(stills_.begin(), stills_.end(), 0);
  std::stable_sort(stills_.begin(), stills_.end(), [&](int a, int b) {
    return experiments[a].first_frame < experiments[b].first_frame;
  });
  stills_in_order_ = std::is_sorted(stills_.begin(), stills_.end());
  if (!stills_.empty())
    still_slices_ = bragg::predict(experiments[0], predict_options_).rows.rows();
}

std::vector<std::string> IntegrateInput::warnings() const {
  std::vector<std::string> all = file_.warnings();
  all.insert(all.end(), geometry_.warnings.begin(), geometry_.warnings.end());
  return all;
}

void IntegrateInput::read_geometry(const AllIntegrateOptions& options, const JobContext& context) {
  const IntegrateFileOptions& files = options.files;
  const Shape& shape = file_.shape();
  if (!files.experiments.empty() && !files.xparm.empty())
    core::refuse("give experiments or xparm, not both");
  if (!files.experiments.empty()) {
    geometry_path_ = files.experiments;
    geometry_ = io::read_experiments(existing_file(geometry_path_));
  } else if (!files.xparm.empty()) {
    geometry_path_ = files.xparm;
    geometry_ = io::read_xparm(existing_file(geometry_path_), static_cast<int>(shape.frames));
  } else if (!file_.has_predictions()) {
    core::refuse(context.input.string(), ": has no /predictions; give experiments or xparm");
  } else if (!files.mtz.empty()) {
    core::refuse("mtz needs a geometry file: give experiments or xparm");
  }

  for (std::size_t i = 0; i < geometry_.experiments.size(); ++i) {
    bragg::Experiment& e = geometry_.experiments[i];
    try {
      bragg::override_model(e, options.model);
      bragg::validate(e, predict_options_);
      if (e.panel.rows != shape.rows || e.panel.columns != shape.columns) {
        core::refuse("its image size is ", e.panel.columns, " x ", e.panel.rows,
                     ", but the frames of ", context.input.string(), " have ", shape.columns,
                     " columns and ", shape.rows, " rows");
      }
      if (e.first_frame + e.frames() > shape.frames) {
        core::refuse("it needs frame ", e.first_frame + e.frames() - 1, ", counting from 0, but ",
                     context.input.string(), " has ", shape.frames, " frames");
      }
    } catch (const InputError& error) {
      core::refuse(geometry_path_.string(), ": experiment ", i, ": ", error.what());
    }
  }
}

void IntegrateInput::set_detector(const IntegrateFileOptions& options, const JobContext& context) {
  detector_ = file_.detector();
  if (!options.mask.empty()) file_.add_mask(existing_file(options.mask), detector_);
  geometry_.pixels.apply_to(detector_);
  detector_.gain = options.gain.value_or(detector_.gain);
  detector_.min_valid = options.min_valid.value_or(detector_.min_valid);
  detector_.max_valid = options.max_valid.value_or(detector_.max_valid);
  if (!(detector_.gain >= bragg::valid_gain.low && detector_.gain <= bragg::valid_gain.high)) {
    core::refuse(geometry_path_.string(), ": gain must be from ", bragg::valid_gain.low, " to ",
                 bragg::valid_gain.high, ", got ", detector_.gain);
  }
  const std::int64_t low = std::max(detector_.min_valid, file_.type().lowest());
  const std::int64_t high = std::min(detector_.max_valid, file_.type().highest() - 1);
  if (low > high) {
    core::refuse(context.input.string(), ": no pixel is valid: min-valid is ", low,
                 ", but max-valid is ", high);
  }
}

void IntegrateInput::predict_sweep() {
  const int shares = threads_ > 1 ? 8 * threads_ : 1;
  HostTable<bragg::Predictions>& all = sweep_.predictions;
  for (const bragg::Experiment& experiment : geometry_.experiments) {
    std::vector<bragg::Predicted> parts(shares);
    core::on_threads(shares, threads_, [&](std::int64_t i) {
      parts[i] = bragg::predict(experiment, predict_options_, {static_cast<int>(i), shares});
    });
    sweep_.setups.append(parts[0].setup);
    for (bragg::Predicted& part : parts) {
      near_axis_ += part.near_axis;
      all.append(std::exchange(part.rows, {}));
    }
    all.offsets.erase(all.offsets.end() - shares, all.offsets.end() - 1);
    for (std::int64_t row = all.offsets.end()[-2]; row < all.rows(); ++row) {
      sweep_slices_ += all.frame_end[row] - all.frame_begin[row];
    }
    constexpr std::int64_t most_slices = 500'000'000;
    if (sweep_slices_ > most_slices) {
      core::refuse(geometry_path_.string(), ": the sweep has more than ", most_slices,
                   " slices, which is the limit; check sigma-m, or raise d-min");
    }
  }
  block_rows_.resize(blocks_.count);
  for (int row = 0; row < all.rows(); ++row) {
    const int last = blocks_.holding(all.frame_end[row] - 1);
    for (int block = blocks_.holding(all.frame_begin[row]); block <= last; ++block)
      block_rows_[block].push_back(row);
  }
}

std::vector<std::filesystem::path> IntegrateInput::files() const {
  std::vector<std::filesystem::path> all = file_.files();
  if (!geometry_path_.empty()) all.push_back(geometry_path_);
  return all;
}

std::vector<int> IntegrateInput::sweep_rows(ItemRange items) const {
  const auto block_at = [&](std::int64_t item) {
    return blocks_.holding(static_cast<int>(blocks_.first_frame + item));
  };
  std::vector<int> rows;
  for (int block = block_at(items.first); block < block_at(items.first + items.count); ++block) {
    rows.insert(rows.end(), block_rows_[block].begin(), block_rows_[block].end());
  }
  if (!std::is_sorted(rows.begin(), rows.end())) std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return rows;
}

std::vector<int> IntegrateInput::still_experiments(ItemRange items) const {
  std::vector<int> chosen(items.count);
  std::iota(chosen.begin(), chosen.end(), items.first);
  if (stills_.empty()) return chosen;
  const auto from = [&](std::int64_t frame) {
    return std::partition_point(stills_.begin(), stills_.end(), [&](int i) {
      return geometry_.experiments[i].first_frame < frame;
    });
  };
  chosen.assign(from(items.first), from(items.first + items.count));
  std::sort(chosen.begin(), chosen.end());
  return chosen;
}

std::int64_t IntegrateInput::pixel_bytes() const {
  const std::int64_t decoded = file_.in_pieces() ? file_.shape().sites() * file_.type().bytes : 0;
  // Stored frames are held for the batch being read, for this one, and on a GPU.
  return decoded + 3 * file_.stored_frame_bytes();
}

std::int64_t IntegrateInput::slice_bytes(std::int64_t item) {
  constexpr std::int64_t each = 900, frame = 30'000;
  if (is_sweep()) return frame + each * sweep_slices_ / blocks_.frames;
  if (stills_.empty())
    return frame +
           each * std::min<std::int64_t>(file_.predictions_on(static_cast<int>(item)), 1LL << 32);
  return frame + each * still_slices_ * std::ssize(still_experiments({item, 1}));
}

HostTargets IntegrateInput::read_targets(ItemRange items) {
  HostTargets targets;
  HostTable<bragg::Predictions>& out = targets.predictions;
  if (is_sweep()) {
    const std::vector<int> rows = sweep_rows(items);
    targets.setups = sweep_.setups;
    out.offsets = sweep_.predictions.offsets;
    for (std::int64_t& offset : out.offsets)
      offset = std::lower_bound(rows.begin(), rows.end(), offset) - rows.begin();
    out.each_column(
        [&](const ColumnInfo&, auto& to, const auto& from) {
          to.reserve(rows.size());
          for (const int row : rows) to.push_back(from[row]);
        },
        out, sweep_.predictions);
  } else if (stills_.empty()) {
    file_.read_predictions(static_cast<int>(items.first), static_cast<int>(items.count), out,
                           targets.setups);
  } else {
    const std::vector<int> chosen = still_experiments(items);
    std::vector<bragg::Predicted> parts(chosen.size());
    core::on_threads(std::ssize(chosen), threads_, [&](std::int64_t i) {
      parts[i] = bragg::predict(geometry_.experiments[chosen[i]], predict_options_);
    });
    std::int64_t rows = 0;
    for (const bragg::Predicted& part : parts) rows += part.rows.rows();
    out.each_column([&](const ColumnInfo&, auto& column) { column.reserve(rows); }, out);
    for (const bragg::Predicted& part : parts) {
      out.append(part.rows);
      targets.setups.append(part.setup);
    }
  }
  return targets;
}

std::vector<bool> IntegrateInput::frames_with_targets(ItemRange items) {
  std::vector<bool> wanted(items.count, true);
  for (int i = 0; i < items.count && !is_sweep(); ++i) {
    const auto frame = static_cast<int>(items.first + i);
    wanted[i] =
        stills_.empty() ? file_.predictions_on(frame) > 0 : !still_experiments({frame, 1}).empty();
  }
  return wanted;
}

std::unique_ptr<bragg::StoredFrames> IntegrateInput::read_frames(ItemRange items,
                                                                 const std::vector<bool>& wanted) {
  const auto first = static_cast<int>(blocks_.first_frame + items.first);
  auto frames = std::make_unique<bragg::StoredFrames>();
  if (const std::lock_guard lock(spare_mutex_); !spare_.empty()) {
    frames = std::move(spare_.back());
    spare_.pop_back();
  }
  file_.read(first, wanted, *frames, threads_);
  return frames;
}

void IntegrateInput::give_back(std::unique_ptr<bragg::StoredFrames> frames) {
  const std::lock_guard lock(spare_mutex_);
  spare_.push_back(std::move(frames));
}

}  // namespace dekko::cli
