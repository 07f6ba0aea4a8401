/// What is to be measured on which frames of a source: from a geometry, from a file's table, or
/// from a caller's own predictions.
#pragma once

#include "bragg/pipeline/image_file.hpp"
#include "bragg/pipeline/model.hpp"
#include "bragg/sweep_rows.hpp"

namespace dekko::bragg {

/// One series. Items are the frames of `blocks()`, counted from its first.
class Input {
 public:
  /// A series with frames of its own does not use the source `of_run`. With `may_grow`,
  /// the source need not have all its frames yet.
  Input(const AllOptions& options, Model& model, const Series& series, run::Source& of_run,
        bool may_grow);

  const Series& series() const { return series_; }
  run::Source& source() const { return source_; }
  const Blocks& blocks() const { return blocks_; }
  /// The source's item that is item 0 here.
  std::int64_t lead() const { return blocks_.first_frame - series_.first_frame; }
  int frame_of(std::int64_t item) const { return static_cast<int>(blocks_.first_frame + item); }

  /// Whether predictions may span blocks. A caller's own count as a sweep.
  bool is_sweep() const { return !sweep_.empty(); }
  /// All of a sweep's "reflections" and "setups", and how many rows min-zeta dropped.
  const Arrays& sweep() const { return sweep_; }
  std::int64_t near_axis() const { return near_axis_; }
  SweepRows& sweep_rows();
  /// Whether the sweep is predicted from a geometry.
  bool predicts_sweep() const { return !widths_.empty(); }
  /// For each of its experiments, the width of the rocking curve that gave the rows their frames.
  const std::vector<double>& widths() const { return widths_; }
  void predict_sweep(std::vector<double> widths);

  /// The experiments on these frames, in order; for a table, the frames themselves.
  std::vector<int> experiments_on(run::ItemRange items) const;
  /// Whether stills come in the order of their frames.
  bool stills_in_order() const { return stills_in_order_; }

  /// Memory that a frame takes on its way: for its pixels, and for its slices.
  std::int64_t pixel_bytes() const { return pixel_bytes_; }
  std::int64_t slice_bytes(std::int64_t item);

  Arrays read_targets(run::ItemRange items);
  /// "beam_centres" for several panels, and otherwise nothing.
  Arrays panel_centres(run::ItemRange items) const;
  /// With `keeps`, all the frames of the series are kept for one more call, which marks them as
  /// "surveyed".
  Arrays read_frames(run::ItemRange items, bool keeps = false);
  /// All three.
  Arrays read(run::ItemRange items);

 private:
  Predicted predicted(const Experiment& experiment, Share share = {}) const;
  std::vector<run::ItemRange> runs_in_one_file(run::ItemRange items) const;
  bool has_targets(std::int64_t item);

  const PredictOptions& options_;
  const Model& model_;
  const Series& series_;
  run::Source& source_;
  int threads_;
  Blocks blocks_;
  std::int64_t pixel_bytes_ = 0;

  std::vector<int> stills_;        ///< Experiments, by frame.
  std::int64_t still_slices_ = 0;  ///< Of the first.
  bool stills_in_order_ = true;
  Arrays kept_frames_;
  std::vector<double> widths_;
  Arrays sweep_;
  std::shared_ptr<SweepRows> sweep_rows_;
  std::int64_t sweep_slices_ = 0;
  std::int64_t near_axis_ = 0;
};

/// Moves predictions that many frames on.
void shift_frames(Arrays& targets, int frames);

}  // namespace dekko::bragg
