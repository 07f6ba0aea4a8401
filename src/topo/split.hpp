/// Splitting: maxima, their veto, regrowing, and the weights of shared cells.
#pragma once

#include "topo/groups.hpp"

namespace dekko::topo {

/// What regrowing reads of a parent's member. A new cluster goes by the index of its leading
/// member; members are sorted, so a higher index is a higher cell.
struct alignas(16) Standing {
  float energy;
  int first = -1;
  int second = -1;  ///< Set if the cell is shared.
  int round = 0;    ///< In which it was claimed.
};

enum class Peak { none, primary, secondary, vetoed };

/// A member's places in its new clusters and, if it leads one, that cluster's.
struct Berth {
  Peak peak = Peak::none;
  int first_place = 0;
  int second_place = 0;
  int size = 0;
  Allotted cluster = {};
};

/// The frontier members that link to a cell in one round: the earliest, and the earliest of
/// another cluster. One word, so that one atomic operation updates both.
using Claim = unsigned long long;  // NOLINT(google-runtime-int)

struct ParentState {
  int has_peak = 0;
  int queued = 0;  ///< Stays 0 if the parent stays whole.
  int rest = INT_MAX;
};

struct Centroid {
  double x, y, z, energy;
};

struct SplitCuts {
  float energy;
  int neighbours;
  bool share, abs_energy, predicted_as_good;
  double shower_scale;
};

class Splitter {
 public:
  Splitter(core::Workspace& workspace, const DetectorView& detector, const ClusterOptions& o)
      : detector_(detector),
        cuts_{o.split_energy, o.split_neighbours,  o.share,
              o.abs_energy,   o.predicted_as_good, o.shower_scale},
        workspace_(workspace) {}

  void reserve(const ExecutionSpace& exec, core::SortSizes parents, core::SortSizes children);

  /// The sorted groups that the parents which are not cut turn into.
  GroupsView run(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& parents);

 private:
  /// Returns the number of arenas.
  int reserve_walks(const ExecutionSpace& exec);

  const DetectorView& detector_;
  SplitCuts cuts_;
  core::Workspace& workspace_;
  GroupStore children_{workspace_};
  core::Buffer<Standing> standings_{workspace_, "dekko::cluster::standings"};
  core::Buffer<Berth> berths_{workspace_, "dekko::cluster::berths"};
  core::Buffer<Claim> claims_{workspace_, "dekko::cluster::claims"};
  core::Buffer<int> queue_{workspace_, "dekko::cluster::split_queue"};
  core::Buffer<ParentState> states_{workspace_, "dekko::cluster::parent_states"};
  core::Buffer<int> peaked_{workspace_, "dekko::cluster::peaked_parents"};
  core::Buffer<Centroid> centroids_{workspace_, "dekko::cluster::centroids"};
  core::Buffer<int> arenas_{workspace_, "dekko::cluster::veto_arenas"};
  int walk_capacity_ = 1024;  ///< Cells that one walk of the veto may visit. It grows at need.
  std::int64_t clean_arena_words_ = 0;
};

}  // namespace dekko::topo
