/// Frames and predictions as arrays, through the decoder, the mosaic and the integrator.
#pragma once

#include "bragg/kernels/spreader.hpp"
#include "bragg/pipeline/series.hpp"
#include "dekko/bragg/integrator.hpp"
#include "run/staging.hpp"

namespace dekko::bragg {

class Device {
 public:
  /// The options, and each series that it is given, must outlive their use.
  Device(const IntegrateOptions& options, const Series& series, std::int64_t memory);

  void turn_to(const Series& next);
  /// The arrays must stay until their results are made.
  void load_frames(const Arrays& in, int first_frame);
  void load_targets(const Arrays& in);

  /// Valid until the next call. Frames that are "surveyed" are not decoded a second time.
  Frames decode();
  void survey(const Frames& frames, Survey& survey);
  void measure(const Frames& frames, const Blocks& blocks, const Survey& survey);
  /// Of the slices that were just measured, or of a table "slices".
  void combine() { combine(out_->slices); }
  void combine(const Arrays& slices) { combine(in_.table<Slices>(slices)); }

  /// "reflections", with the predictions in `in`, and "rocking".
  Arrays rows(const Arrays& in) const;
  void list_slices(Arrays& to) const { out_.list(out_->slices, to); }
  void list_profiles(Arrays& to) const { out_.list(out_->profiles, to); }
  HostTable<Rocking> rocking() { return out_->rocking.download(in_.exec()); }

 private:
  struct Results : Integrated {
    Table<Slices> slices;
    run::Staging predictions;
  };

  Integrator integrator_for(const Series& one) const;
  void combine(const TableView<Slices>& slices);

  const IntegrateOptions& options_;
  std::int64_t memory_;
  const Series* series_;
  FrameDecoder decoder_;
  Spreader spreader_;
  Integrator integrator_;
  run::Staging in_, placed_in_;
  Arrays placed_;  ///< The targets in their mosaic.
  std::optional<Frames> decoded_;
  bool reuses_decoded_ = false;
  Targets targets_, measured_;
  run::OutputPool<Results> out_;
};

/// "images" with the plain pixels of these frames, on the host.
Arrays decoded_frames(run::Source& source, run::ItemRange frames);

}  // namespace dekko::bragg
