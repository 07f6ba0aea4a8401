/// Reflections with their slices, as the stages after pass B see them.
#pragma once

#include "bragg/kernels/targets.hpp"

namespace dekko::bragg {

struct SliceRun {
  const TargetSpans& targets;
  const Slices<kernel::ConstSpans>& slices;
  int row, experiment;
  std::int64_t begin, end;

  DEKKO_INLINE bool is_still() const { return targets.setups.oscillation[experiment] == 0; }
  /// Frames times this are the argument of erf.
  DEKKO_INLINE double speed(double sigma_m) const {
    const double turn = targets.zeta[row] * targets.setups.oscillation[experiment];
    return core::min(core::abs(turn) / (1.4142135623730951 * sigma_m), 1e100);
  }
  /// From the centre to the start of a slice.
  DEKKO_INLINE double distance(std::int64_t slice) const {
    return static_cast<double>(targets.frame_begin[row] + (slice - begin)) - targets.z[row];
  }
};

struct SliceRuns {
  TargetSpans targets;
  Slices<kernel::ConstSpans> slices;
  Span<const std::int64_t> offsets;

  DEKKO_INLINE SliceRun operator[](int row) const {
    return {targets, slices, row, targets.experiment_of(row), offsets[row], offsets[row + 1]};
  }
};

/// Elements of `scores` for each experiment.
inline constexpr int rocking_slots = 48;

/// Writes each experiment's width of the rocking curve: the given one, unless `fits` and its
/// reflections say enough.
void fit_rocking_curves(const ExecutionSpace& exec, const SliceRuns& runs, const Rules& rules,
                        bool fits, Span<std::int64_t> scores, const Rocking<kernel::Spans>& out);

}  // namespace dekko::bragg
