// Clusters calorimeter cells that a host program already holds on the device.
#include <Kokkos_Core.hpp>
#include <dekko/topo/clusterer.hpp>
#include <dekko/topo/simulate.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  using namespace dekko;
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const ExecutionSpace exec;

  // This stands in for the host program's own detector and data: four events.
  const topo::Simulator simulator({.pile_up = 20, .n_phi = 128});
  const topo::Events events = simulator.events(0, 4);
  Table<topo::Cells> own;
  own.upload(exec, events.cells);

  // Energies alone will do if each event lists every cell in order. Nothing is copied.
  TableView<topo::Cells> cells;
  cells.offsets = own.offsets;
  cells.energy = View<const float>(own.energy.data(), own.energy.size());

  // The geometry is prepared once. Keep the clusterer and its output: calls then allocate nothing.
  topo::Clusterer clusterer(exec, simulator.geometry(), {.et_cut = 1000});
  topo::Clustering out;

  // A trigger may stop after growing.
  clusterer.grow(exec, cells, out);
  std::cout << out.clusters.rows() << " grown clusters in " << cells.events() << " events\n";

  // The whole chain. The columns are Views, ready for the next kernel on `exec`.
  clusterer.run(exec, cells, out);
  const View<const float> et = out.clusters.et;
  const View<const float> em_share = out.moments.eng_frac_em;
  int candidates = 0;
  Kokkos::parallel_reduce(
      "count_em_clusters", Kokkos::RangePolicy<>(exec, 0, out.clusters.rows()),
      KOKKOS_LAMBDA(int row, int& sum) { sum += et(row) > 15000 && em_share(row) > 0.9F ? 1 : 0; },
      candidates);
  std::cout << out.clusters.rows() << " after splitting, " << candidates
            << " of them electromagnetic and above 15 GeV\n";
  return candidates > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
