/// A cluster of the output, as the passes that measure it see it.
#pragma once

#include "topo/kernels/rows.hpp"

namespace dekko::topo {

struct MomentCuts {
  bool abs_energy;
  double max_axis_angle;  ///< In radians.
  double min_r_lateral;
  double min_l_longitudinal;
};

/// What the moments need of one row of samplings, beyond the stored columns.
struct SamplingPart {
  double energy;
  double hottest;  ///< The largest v, or 0.
  int perimeter;
  int free_perimeter;  ///< Perimeter cells without an owner.
};

struct MeasureView {
  DetectorView detector;
  BatchView batch;
  GroupsView groups;
  RowsView rows;
  MomentCuts cuts;
  Span<SamplingPart> parts;
};

struct FinalGroup {
  DEKKO_INLINE FinalGroup(const MeasureView& view, int index)
      : all(view),
        group(view.groups.groups[index]),
        members(kernel::subspan(view.groups.members, group.begin, group.size)),
        n(group.size),
        row_of(view.batch.rows_of(group.event)) {}

  /// From a member's weight times its energy. For a scalar or for lanes.
  template <class Real>
  DEKKO_INLINE Real v_of(Real share) const {
    return all.cuts.abs_energy ? core::abs(share) : share;
  }
  /// If not, it owns all its cells.
  DEKKO_INLINE bool may_share() const { return group.begin >= all.groups.first_shared; }
  DEKKO_INLINE double lead_phi() const { return all.detector.addresses[group.lead].phi; }

  /// Wave code: f(first, set, row) as in `for_each_sampling_set`, with the set's first row of
  /// samplings.
  template <class F>
  DEKKO_INLINE void for_each_set(const F& f) const {
    int row = all.rows.first_sampling_row(group.row);
    for_each_sampling_set(all.detector, members, n, group.first_samplings,
                          [&](int first, kernel::SmallSet set) {
                            f(first, set, row);
                            row += set.count();
                          });
  }

  const MeasureView& all;
  const Group& group;
  Span<const Member> members;
  int n;
  RowFinder row_of;
};

}  // namespace dekko::topo
