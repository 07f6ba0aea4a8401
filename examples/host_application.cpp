// A program that owns Kokkos, the device memory and two execution-space instances. It seeds tracks
// on one while it clusters cells on the other, and dekko reads its buffers where they are.
#include <Kokkos_Core.hpp>
#include <dekko/seeding/seed_finder.hpp>
#include <dekko/seeding/simulate.hpp>
#include <dekko/topo/clusterer.hpp>
#include <dekko/topo/simulate.hpp>
#include <future>
#include <iostream>
#include <memory>

using dekko::ExecutionSpace;
using dekko::View;

/// Stands in for a framework's event store: raw device buffers that dekko neither owns nor copies.
class EventStore {
 public:
  template <class T>
  View<const T> put(const std::vector<T>& values) {
    void* const buffer = Kokkos::kokkos_malloc<dekko::MemorySpace>(values.size() * sizeof(T));
    buffers_.emplace_back(buffer, Kokkos::kokkos_free<dekko::MemorySpace>);
    const View<T> unmanaged(static_cast<T*>(buffer), values.size());
    Kokkos::deep_copy(unmanaged,
                      Kokkos::View<const T*, Kokkos::HostSpace>(values.data(), values.size()));
    return unmanaged;
  }

 private:
  std::vector<std::shared_ptr<void>> buffers_;
};

/// Two streams on a GPU, or two teams of CPU threads. Nothing if the device cannot be split.
std::vector<ExecutionSpace> split_device() {
#if KOKKOS_VERSION >= 40200
  if (ExecutionSpace().concurrency() > 1) {
    return Kokkos::Experimental::partition_space(ExecutionSpace(), std::vector<int>{1, 1});
  }
#endif
  return {};
}

/// The program's own kernel, queued behind dekko's on the same instance.
int count_above(const ExecutionSpace& exec, const View<const float>& values, float threshold) {
  int count = 0;
  Kokkos::parallel_reduce(
      "count_above", Kokkos::RangePolicy<>(exec, 0, values.size()),
      KOKKOS_LAMBDA(int row, int& sum) { sum += values(row) > threshold ? 1 : 0; }, count);
  return count;
}

int main(int argc, char** argv) try {
  using namespace dekko;
  const Kokkos::ScopeGuard kokkos(argc, argv);

  EventStore store;
  const HostTable<seeding::SpacePoints> hits = seeding::simulate({.pile_up = 20}, 0, 4).points;
  TableView<seeding::SpacePoints> points;
  points.offsets = store.put(hits.offsets);
  points.x = store.put(hits.x);
  points.y = store.put(hits.y);
  points.z = store.put(hits.z);

  const topo::Simulator calorimeter({.pile_up = 20, .n_phi = 128});
  const HostTable<topo::Cells> readings = calorimeter.events(0, 4).cells;
  TableView<topo::Cells> cells;
  cells.offsets = store.put(readings.offsets);
  cells.energy = store.put(readings.energy);

  // Each algorithm has its object and its output, and keeps them from event to event.
  const ExecutionSpace whole;
  seeding::SeedFinder finder({.min_pt = 0.5F, .impact_max = 3, .r_max = 200});
  Table<seeding::Seeds> seeds;
  const auto track = [&](const ExecutionSpace& exec) {
    finder.run(exec, points, seeds);
    return count_above(exec, seeds.pt, 2);
  };
  topo::Clusterer clusterer(whole, calorimeter.geometry(), {});
  topo::Clustering clustering;
  const auto cluster = [&](const ExecutionSpace& exec) {
    clusterer.run(exec, cells, clustering);
    return count_above(exec, clustering.clusters.et, 1000);
  };

  // The first calls allocate, which may stop the whole device; later ones do not.
  const int stiff_seeds = track(whole);
  const int hard_clusters = cluster(whole);
  std::cout << stiff_seeds << " seeds above 2 GeV, " << hard_clusters << " clusters above 1 GeV\n";

  // A call may wait for its instance, so each instance gets a host thread.
  std::vector<ExecutionSpace> instances = split_device();
  const bool side_by_side = !instances.empty();
  instances.resize(2, whole);
  bool same = stiff_seeds > 0 && hard_clusters > 0;
  for (int round = 0; round < 5; ++round) {
    auto tracking =
        std::async(side_by_side ? std::launch::async : std::launch::deferred, track, instances[0]);
    same &= cluster(instances[1]) == hard_clusters;
    same &= tracking.get() == stiff_seeds;
  }
  std::cout << (same ? "the same" : "NOT the same")
            << (side_by_side ? " side by side\n" : " in turns, as this device cannot be split\n");
  return same ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
