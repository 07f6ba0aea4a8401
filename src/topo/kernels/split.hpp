/// Splitting: turns the parents that regrow into groups, and weighs their shared cells.
#pragma once

#include "topo/kernels/regrow.hpp"

namespace dekko::topo {

struct alignas(16) Centroid {
  double x, y, z, energy;
};

/// A grown cluster hangs together by its links; a caller's need not.
enum class Origin { grown, imported };

class Splitter {
 public:
  Splitter(kernel::Workspace& workspace, const DetectorView& detector,
           const ClusterOptions& options)
      : detector_(detector), options_(options), workspace_(workspace) {}

  void reserve(const ExecutionSpace& exec, kernel::SortSizes parents, kernel::SortSizes children);

  /// Takes weighed parents in `store`, whose cells are tagged. Returns them, with those that were
  /// split dropped, followed by their children, which are sorted but not weighed.
  GroupsView run(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& parents,
                 Origin origin, GroupStore& store);

 private:
  const DetectorView& detector_;
  const ClusterOptions& options_;
  kernel::Workspace& workspace_;
  PeakFinder peak_finder_{workspace_, detector_, options_};
  GroupStore children_{workspace_};
  kernel::Buffer<int> words_{workspace_, "dekko::cluster::regrow_words"};
  kernel::Buffer<ChildPlaces> places_{workspace_, "dekko::cluster::places"};
  kernel::Buffer<Child> by_leader_{workspace_, "dekko::cluster::children_by_leader"};
  kernel::Buffer<Centroid> centroids_{workspace_, "dekko::cluster::centroids"};
};

}  // namespace dekko::topo
