/// The caller's predictions as kernels see them, and the checks on them.
#pragma once

#include "bragg/kernels/batch.hpp"

namespace dekko::bragg {

struct TargetSpans {
  /// Throws InputError if the columns that are read disagree in length.
  explicit TargetSpans(const Targets& targets);

  /// Scalar code for item i of `items()`. False unless i is a valid row.
  DEKKO_INLINE bool check(int i, Span<MeasureStatus> status) const {
    using core::is_finite;
    if (i < experiments) {
      if (const int fault = kernel::offset_fault(offsets, experiments, rows, i); fault >= 0) {
        Kokkos::atomic_fetch_min(&status->bad_offset, fault);
      }
      const double turn = setups.oscillation[i], width = setups.sigma_m[i];
      if (!(is_finite(setups.beam_x[i]) && is_finite(setups.beam_y[i]) && is_finite(turn) &&
            (turn == 0 || (width > 0 && is_finite(width))))) {
        Kokkos::atomic_fetch_min(&status->bad_setup, i);
      }
    }
    if (i >= rows) return false;
    const bool valid = is_finite(x[i]) && is_finite(y[i]) && is_finite(z[i]) &&
                       is_finite(zeta[i]) && d[i] > 0 && is_finite(d[i]) && frame_begin[i] >= 0 &&
                       frame_begin[i] < frame_end[i];
    if (!valid) Kokkos::atomic_fetch_min(&status->bad_row, i);
    return valid;
  }

  int items() const { return core::max(rows, experiments); }
  DEKKO_INLINE int experiment_of(int row) const {
    return kernel::event_of(offsets, experiments, row);
  }

  /// Throws InputError for what `check` has found.
  void refuse_faults(const MeasureStatus& status) const;

  int rows, experiments;
  Span<const std::int64_t> offsets;
  Span<const double> x, y, z, d, zeta;
  Span<const int> frame_begin, frame_end;
  Setups<kernel::ConstSpans> setups;
};

}  // namespace dekko::bragg
