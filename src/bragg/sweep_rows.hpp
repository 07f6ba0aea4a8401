#pragma once

#include "dekko/bragg/columns.hpp"
#include "dekko/bragg/frames.hpp"
#include "dekko/core/arrays.hpp"

namespace dekko::bragg {

/// The predictions of a sweep that is measured a few blocks at a time, and their slices so far.
class SweepRows {
 public:
  /// Throws InputError for more than a sweep may have.
  static void check_slices(std::int64_t slices);

  /// Throws InputError for a prediction that leaves the blocks' frames, or for too many slices.
  SweepRows(HostTable<Predictions> predictions, const Blocks& blocks);

  const HostTable<Predictions>& predictions() const { return all_; }
  std::int64_t slices() const { return slices_; }

  /// Those that touch the blocks of these frames.
  HostTable<Predictions> on_frames(int first_frame, int frames) const;
  /// Puts the table "slices" of those frames among their others. May run beside `on_frames`.
  void keep(int first_frame, int frames, const Arrays& part, int threads = 1);
  /// Once all frames have been kept.
  StagedTable<Slices> take_slices();

 private:
  std::vector<int> rows_on(int first_frame, int frames) const;

  HostTable<Predictions> all_;
  Blocks blocks_;
  std::int64_t slices_ = 0;
  std::vector<std::vector<int>> block_rows_;
  StagedTable<Slices> kept_;
};

}  // namespace dekko::bragg
