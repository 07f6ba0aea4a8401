#include "dekko/topo/clusterer.hpp"
#include "dekko/topo/simulate.hpp"
#include "verify/device.hpp"

namespace dekko::verify {
namespace {

enum class Stages { together, apart };

Job topo_job(const char* name, const topo::SimulationOptions& showers,
             const topo::ClusterOptions& options, Stages stages = Stages::together) {
  const auto run = [=](Hashes& hashes) {
    const ExecutionSpace exec;
    const topo::Simulator simulator(showers);
    HostTable<topo::Cells> input = simulator.events(0, 2).cells;
    // The simulator flags no cell as bad.
    for (std::size_t row = 0; row < input.status.size(); row += 97) {
      input.status[row] |= topo::status::bad;
    }
    const auto cells = upload(input, hashes);
    topo::Clusterer clusterer(exec, simulator.geometry(), options);
    topo::Clustering out;
    if (stages == Stages::together) {
      clusterer.run(exec, cells, out);
    } else {
      Table<topo::Significances> significances;
      clusterer.significance(exec, cells, significances);
      add_tables(hashes, significances);
      clusterer.grow(exec, cells, out);
      clusterer.split(exec, cells, out.clusters, out.members, out);
      clusterer.measure(exec, cells, out.clusters, out.members, out);
    }
    add_tables(hashes, out.clusters, out.members, out.moments, out.samplings);
  };
  return {name, run};
}

}  // namespace

std::vector<Job> topo_jobs() {
  return {
      topo_job("cluster-defaults", {.pile_up = 20, .n_phi = 64}, {}),
      topo_job("cluster-time-cut", {.n_phi = 32},
               {.bad_cells = topo::BadCells::edge,
                .time_cut = true,
                .time_offset = 2,
                .crosstalk = true,
                .abs_energy = true}),
      topo_job("cluster-sparse", {.jets = 30, .pile_up = 200, .n_phi = 48, .zero_suppression = 1},
               {.seed_threshold = 3, .grow_threshold = 1.2F}),
      topo_job("cluster-stages", {.n_phi = 32},
               {.abs_seed = false, .neighbours = topo::Neighbourhood::all3d, .share = false},
               Stages::apart)};
}

}  // namespace dekko::verify
