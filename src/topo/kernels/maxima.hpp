/// The local maxima of clusters, and the veto of secondary ones.
#pragma once

#include "topo/kernels/groups.hpp"

namespace dekko::topo {

enum class Peak : std::uint8_t { none, vetoed, primary, secondary };

struct PeakCuts {
  float energy;
  int neighbours;
  bool abs_energy, predicted_as_good;
};

struct PeaksView {
  Span<Peak> of_member;
  /// Those with a maximum, of which the large ones are to start first. The status counts them.
  Span<int> large_parents, small_parents;
  Span<int> secondary;  ///< Members; the status counts them.
};

class PeakFinder {
 public:
  PeakFinder(kernel::Workspace& workspace, const DetectorView& detector, const ClusterOptions& o)
      : detector_(detector),
        cuts_{o.split_energy, o.split_neighbours, o.abs_energy, o.predicted_as_good},
        workspace_(workspace) {}

  PeaksView reserve(const ExecutionSpace& exec, kernel::SortSizes parents);

  /// Takes parents whose cells are tagged. If the status then says that a walk overflowed, the veto
  /// is not complete until `veto_again` has run.
  PeaksView find(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& parents);
  /// With more room. No walk overflows once that is above the number of cells.
  void veto_again(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& parents);

 private:
  int arenas(const ExecutionSpace& exec, int members) const;

  const DetectorView& detector_;
  PeakCuts cuts_;
  kernel::Workspace& workspace_;
  kernel::Buffer<Peak> peaks_{workspace_, "dekko::cluster::peaks"};
  kernel::Buffer<int> large_parents_{workspace_, "dekko::cluster::large_parents"};
  kernel::Buffer<int> small_parents_{workspace_, "dekko::cluster::small_parents"};
  kernel::Buffer<int> secondary_{workspace_, "dekko::cluster::secondary_maxima"};
  kernel::Buffer<int> arenas_{workspace_, "dekko::cluster::veto_arenas"};
  int walk_capacity_ = 1024;  ///< Cells that one walk of the veto may visit.
  std::int64_t clean_arena_words_ = 0;
};

}  // namespace dekko::topo
