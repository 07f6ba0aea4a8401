/// Directions of clusters at the beam axis. A mean of angles says nothing there, so they are those
/// of the centre. Neither function launches a kernel for a detector that stays clear of the axis.
#pragma once

#include "topo/kernels/rows.hpp"

namespace dekko::topo {

/// Marks the unweighed groups that have a member near the axis, and gives them eta and phi.
void direct_near_axis(const ExecutionSpace& exec, const DetectorView& detector,
                      const GroupsView& groups);

/// Replaces the angles in the measured moments and samplings of the marked groups.
void redirect_moments(const ExecutionSpace& exec, const DetectorView& detector,
                      const GroupsView& groups, const RowsView& rows, Clustering& out);

}  // namespace dekko::topo
