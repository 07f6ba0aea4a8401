/// Each sampling's part of a cluster.
#pragma once

#include "topo/kernels/final_group.hpp"

namespace dekko::topo {

struct Located {
  float weight, energy, eta, phi;
  int sampling;
};

struct alignas(16) SamplingSums {
  kernel::Totals<kinematics::terms> totals;
  double hottest = 0;
  double cells = 0;

  DEKKO_INLINE void merge(SamplingSums other) {
    totals.merge(other.totals);
    hottest = core::max(hottest, other.hottest);
    cells += other.cells;
  }
};

/// Wave code.
template <class Waves>
DEKKO_INLINE void write_samplings(const FinalGroup& c, const Waves& team,
                                  const ClusterSamplings<kernel::Spans>& to) {
  const MeasureView& all = c.all;
  const double lead_phi = c.lead_phi();
  const auto fetch = [&](int i) {
    const Member member = c.members[i];
    const Address& address = all.detector.addresses[member.cell];
    return Located{member.weight, member.energy, address.eta, address.phi, address.sampling};
  };
  const auto add = [&](SamplingSums& sum, const Located& item) {
    const double share = double{item.weight} * item.energy;
    kinematics::add<double>(sum.totals, share, item.eta, item.phi, lead_phi);
    sum.hottest = core::max(sum.hottest, c.v_of(share));
    ++sum.cells;
  };
  c.for_each_set([&](int first, kernel::SmallSet set, int first_row) {
    kernel::ordered_sums_by_kind<SamplingSums>(
        team, c.n, set, fetch, [&](const Located& item) { return item.sampling - first; }, add,
        [&](int kind, const SamplingSums& sums) {
          const int row = first_row + set.count_below(kind);
          to.cluster[row] = c.group.row - all.rows.first_cluster[c.group.event];
          to.sampling[row] = first + kind;
          to.n_cells[row] = static_cast<int>(sums.cells);
          to.energy[row] = static_cast<float>(sums.totals[kinematics::energy]);
          to.eta[row] = static_cast<float>(kinematics::eta(sums.totals));
          to.phi[row] = static_cast<float>(kinematics::phi(sums.totals));
          all.parts[row].energy = sums.totals[kinematics::energy];
          all.parts[row].hottest = sums.hottest;
        });
  });
}

}  // namespace dekko::topo
