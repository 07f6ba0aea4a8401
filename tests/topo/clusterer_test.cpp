#include "dekko/topo/clusterer.hpp"

#include <gmock/gmock.h>

#include <set>

#include "dekko/core/random.hpp"
#include "dekko/topo/simulate.hpp"
#include "kernel/kokkos_compat.hpp"
#include "support/kokkos_watch.hpp"
#include "support/tables.hpp"
#include "topo/automaton.hpp"

namespace dekko::topo {
namespace {

using core::RandomStream;
using test::same_bits;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

struct Result {
  HostTable<Clusters> clusters;
  HostTable<Members> members;
  HostTable<Moments> moments;
  HostTable<ClusterSamplings> samplings;
};

void expect_same(const Result& a, const Result& b) {
  EXPECT_TRUE(same_bits(a.clusters, b.clusters));
  EXPECT_TRUE(same_bits(a.members, b.members));
  EXPECT_TRUE(same_bits(a.moments, b.moments));
  EXPECT_TRUE(same_bits(a.samplings, b.samplings));
}

struct Rig {
  Rig(const Geometry& geometry, const ClusterOptions& options,
      std::int64_t limit = unlimited_memory)
      : clusterer(exec, geometry, options, limit) {}

  Result fetch() const {
    return {out.clusters.download(exec), out.members.download(exec), out.moments.download(exec),
            out.samplings.download(exec)};
  }
  Result run(const HostTable<Cells>& events) {
    cells.upload(exec, events);
    clusterer.run(exec, cells, out);
    return fetch();
  }

  ExecutionSpace exec;
  Clusterer clusterer;
  Table<Cells> cells;
  Clustering out;
};

/// A ring of cells with one-way links of random kinds to those near them, and 70 samplings.
Geometry random_graph(RandomStream& random, int size, int degree) {
  Geometry g;
  for (int i = 0; i < 70; ++i) {
    g.samplings.push_back({std::to_string(i), "calo", SplitRole{(i + 1) % 3}});
  }
  const auto coordinate = [&] { return static_cast<float>(random.uniform(900, 1100)); };
  for (int cell = 0; cell < size; ++cell) {
    g.cells.id.push_back(~std::uint64_t{0} - 7919 * cell);
    g.cells.sampling.push_back(random.below(70));
    g.cells.x.push_back(coordinate());
    g.cells.y.push_back(coordinate());
    g.cells.z.push_back(coordinate());
    const auto about = [&](float angle) {
      return angle + static_cast<float>(random.uniform(-0.05, 0.05));
    };
    const float r = std::hypot(g.cells.x.back(), g.cells.y.back());
    g.cells.eta.push_back(about(std::asinh(g.cells.z.back() / r)));
    g.cells.phi.push_back(about(std::atan2(g.cells.y.back(), g.cells.x.back())));
    g.cells.volume.push_back(1000);
    g.cells.flags.push_back(random.below(6) == 0 ? random.below(32) : 0);
    for (int step = -20; step <= 20; ++step) {
      if (step == 0 || random.below(40) >= degree) continue;
      g.links.cell.push_back((cell + step + size) % size);
      g.links.kind.push_back(1 << random.below(12) | 1 << random.below(5));
    }
    g.links.offsets.push_back(std::ssize(g.links.cell));
  }
  for (int gain = 1; gain <= 2; ++gain) {
    for (int cell = 0; cell < size; ++cell)
      g.noise.sigma.push_back(random.below(50) == 0 ? 0 : 50 * gain);
    g.noise.offsets.push_back(gain * size);
  }
  return g;
}

/// Adds the reverse of each link that has none, and gives the two the same kinds.
Geometry two_way(Geometry g) {
  std::vector<std::map<int, int>> kinds(g.size());
  for (int cell = 0; cell < g.size(); ++cell) {
    for (auto link = g.links.offsets[cell]; link < g.links.offsets[cell + 1]; ++link) {
      kinds[cell][g.links.cell[link]] |= g.links.kind[link];
      kinds[g.links.cell[link]][cell] |= g.links.kind[link];
    }
  }
  g.links = {};
  for (const auto& links : kinds) {
    for (const auto& link : links) {
      g.links.cell.push_back(link.first);
      g.links.kind.push_back(link.second);
    }
    g.links.offsets.push_back(std::ssize(g.links.cell));
  }
  return g;
}

/// Few distinct energies, so that ties are common; rows out of order; some cells absent.
HostTable<Cells> random_events(RandomStream& random, int size, int events) {
  HostTable<Cells> cells;
  for (int event = 0; event < events; ++event) {
    const double spread = random.uniform(1, 4);
    for (int i = 0; i < size && event != 1; ++i) {
      if (random.below(10) == 0) continue;
      cells.cell.push_back(i * 7 % size);
      cells.energy.push_back(50 * std::round(static_cast<float>(spread * random.normal() + 0.5)));
      cells.gain.push_back(random.below(2));
      cells.status.push_back(random.below(10) == 0 ? random.below(8) : 4);
      cells.time.push_back(static_cast<float>(random.normal()));
    }
    cells.offsets.push_back(std::ssize(cells.cell));
  }
  return cells;
}

ClusterOptions random_options(RandomStream& random) {
  ClusterOptions o{.split_energy = 100, .split_neighbours = random.below(3)};
  for (bool* option :
       {&o.abs_seed, &o.abs_grow, &o.abs_terminal, &o.predicted_as_good, &o.restrict_presampler,
        &o.restrict_forward, &o.split_restrict_forward, &o.abs_energy}) {
    *option = random.below(2) == 0;
  }
  o.split = random.below(4) > 0;
  o.share = random.below(4) > 0;
  o.neighbours = Neighbourhood{random.below(3)};
  o.bad_cells = BadCells{random.below(2)};
  o.et_cut = 100 * random.below(3) - 100;
  return o;
}

std::map<int, oracle::Cluster> by_lead(const Result& r, int event) {
  std::map<int, oracle::Cluster> found;
  for (auto i = r.members.offsets[event]; i < r.members.offsets[event + 1]; ++i) {
    const auto row = r.clusters.offsets[event] + r.members.cluster[i];
    oracle::Cluster& cluster = found[r.clusters.lead_cell[row]];
    cluster.seed = r.clusters.seed_cell[row];
    cluster.weights[r.members.cell[i]] = r.members.weight[i];
  }
  return found;
}

TEST(Topo, ReachesTheFixedPointOfTheAutomaton) {
  int shared = 0;
  int split = 0;
  for (int trial = 0; trial < 90; ++trial) {
    SCOPED_TRACE(trial);
    RandomStream random(11, trial);
    const int size = trial % 10 == 0 ? 701 : 151;
    Geometry geometry = random_graph(random, size, trial % 15 == 1 ? 38 : 2 + random.below(8));
    if (trial >= 60) geometry = two_way(random_graph(random, size, 1 + random.below(3)));
    const ClusterOptions options = random_options(random);
    const HostTable<Cells> cells = random_events(random, size, 4);
    const Result result = Rig(geometry, options).run(cells);
    for (int event = 0; event < 4; ++event) {
      const auto expected = oracle::cluster(geometry, options, cells, event);
      auto found = by_lead(result, event);
      ASSERT_EQ(found.size(), expected.size());
      for (const auto& [lead, cluster] : expected) {
        ASSERT_EQ(found[lead].seed, cluster.seed);
        ASSERT_EQ(found[lead].weights.size(), cluster.weights.size());
        split += lead != cluster.seed ? 1 : 0;
        for (const auto& [cell, weight] : cluster.weights) {
          ASSERT_NEAR(found[lead].weights[cell], weight, 2e-7 * weight);
          shared += weight < 1 ? 1 : 0;
        }
      }
    }
  }
  EXPECT_GT(split, 500);
  EXPECT_GT(shared, 500);
}

/// From the output's members and samplings, by the rule's own words.
double plain_isolation(const Geometry& g, const Result& r, int event, int cluster) {
  std::map<int, std::pair<float, int>> owners;
  for (auto i = r.members.offsets[event]; i < r.members.offsets[event + 1]; ++i) {
    auto& owner = owners.try_emplace(r.members.cell[i], -1.F, 0).first->second;
    if (r.members.weight[i] > owner.first) owner = {r.members.weight[i], r.members.cluster[i]};
  }
  const auto owns = [&](int cell) {
    return owners.contains(cell) && owners[cell].second == cluster;
  };
  std::map<int, std::set<int>> perimeters;
  for (int cell = 0; cell < g.size(); ++cell) {
    for (auto link = g.links.offsets[cell]; owns(cell) && link < g.links.offsets[cell + 1];
         ++link) {
      const int to = g.links.cell[link];
      if ((g.links.kind[link] & 0x1F) != 0 && !owns(to))
        perimeters[g.cells.sampling[to]].insert(to);
    }
  }
  double isolated = 0;
  double all = 0;
  for (auto i = r.samplings.offsets[event]; i < r.samplings.offsets[event + 1]; ++i) {
    const std::set<int>& perimeter = perimeters[r.samplings.sampling[i]];
    const double energy = r.samplings.energy[i];
    if (r.samplings.cluster[i] != cluster || perimeter.empty() || !(energy > 0)) continue;
    all += energy;
    for (const int cell : perimeter)
      isolated += owners.contains(cell) ? 0 : energy / static_cast<double>(perimeter.size());
  }
  return all > 0 ? isolated / all : 0;
}

/// Returns the number of clusters that are partly isolated.
int expect_plain_isolation(const Geometry& geometry, const Result& r) {
  int isolated = 0;
  for (int event = 0; event < r.clusters.events(); ++event) {
    for (auto row = r.clusters.offsets[event]; row < r.clusters.offsets[event + 1]; ++row) {
      const auto cluster = static_cast<int>(row - r.clusters.offsets[event]);
      const double expected = plain_isolation(geometry, r, event, cluster);
      EXPECT_NEAR(r.moments.isolation[row], expected, 1e-6) << "row " << row;
      isolated += expected > 0 && expected < 1 ? 1 : 0;
    }
  }
  return isolated;
}

/// Every fifth cell also links, within its layer, to most cells: a small cluster's perimeter then
/// overflows any table.
Geometry with_hubs(Geometry g, RandomStream& random) {
  const HostTable<Links> near = std::exchange(g.links, {});
  for (int cell = 0; cell < g.size(); ++cell) {
    std::map<int, int> kinds;
    for (auto link = near.offsets[cell]; link < near.offsets[cell + 1]; ++link)
      kinds[near.cell[link]] = near.kind[link];
    for (int to = 0; cell % 5 == 0 && to < g.size(); ++to) {
      if (to != cell && random.below(4) > 0) kinds[to] |= kind::previous_phi;
    }
    for (const auto& link : kinds) {
      g.links.cell.push_back(link.first);
      g.links.kind.push_back(link.second);
    }
    g.links.offsets.push_back(std::ssize(g.links.cell));
  }
  return g;
}

TEST(Topo, IsolationCountsEachRimCellOnce) {
  int isolated = 0;
  for (int trial = 0; trial < 24; ++trial) {
    SCOPED_TRACE(trial);
    RandomStream random(12, trial);
    constexpr int size = 701;
    Geometry geometry = random_graph(random, size, 3);
    ClusterOptions options{.split_energy = 100, .split_neighbours = 1};
    if (trial % 2 == 1) {
      geometry = with_hubs(geometry, random);
      options.seed_threshold = options.grow_threshold = options.terminal_threshold = 6;
    }
    if (trial % 4 >= 2) geometry = two_way(geometry);
    const Result r = Rig(geometry, options).run(random_events(random, size, 3));
    isolated += expect_plain_isolation(geometry, r);
  }
  EXPECT_GT(isolated, 100);
}

struct Scene {
  RandomStream random{5, 0};
  Geometry geometry = random_graph(random, 501, 6);
  HostTable<Cells> cells = random_events(random, 501, 6);
  ClusterOptions options{.split_energy = 100, .split_neighbours = 1};
};

TEST(Topo, ChainedStagesGiveTheBitsOfRun) {
  const Scene scene;
  Rig rig(scene.geometry, scene.options);
  const Result whole = rig.run(scene.cells);
  const std::int64_t clustered = rig.out.clustered_cells;
  rig.clusterer.grow(rig.exec, rig.cells, rig.out);
  EXPECT_EQ(rig.out.members.rows(), clustered);
  EXPECT_LT(clustered, whole.members.rows());
  EXPECT_EQ(rig.out.moments.rows(), 0);
  rig.clusterer.split(rig.exec, rig.cells, rig.out.clusters, rig.out.members, rig.out);
  rig.clusterer.measure(rig.exec, rig.cells, rig.out.clusters, rig.out.members, rig.out);
  expect_same(rig.fetch(), whole);
  EXPECT_EQ(rig.out.clustered_cells, clustered);
}

TEST(Topo, StagesRefuseBadClusters) {
  const Scene scene;
  Rig rig(scene.geometry, scene.options);
  const Result good = rig.run(scene.cells);
  EXPECT_THAT(
      [&] { rig.clusterer.split(rig.exec, rig.cells, rig.out.clusters, rig.out.members, rig.out); },
      ThrowsMessage<InputError>(HasSubstr("must not share")));
  const auto expect_refusal = [&](const std::function<void(Result&)>& spoil, const char* words) {
    Result bad = good;
    spoil(bad);
    Clustering in;
    in.clusters.upload(rig.exec, bad.clusters);
    in.members.upload(rig.exec, bad.members);
    EXPECT_THAT([&] { rig.clusterer.measure(rig.exec, rig.cells, in.clusters, in.members, in); },
                ThrowsMessage<InputError>(HasSubstr(words)));
  };
  expect_refusal([](Result& r) { r.members.cell[0] = -1; }, "event 0, row 0: the event has no");
  expect_refusal([](Result& r) { r.members.cluster[0] = 9999; }, "out of range");
  expect_refusal([](Result& r) { r.members.cell[1] = r.members.cell[0]; }, "must rise by cluster");
  expect_refusal([](Result& r) { r.members.weight[2] = 2; }, "row 2: weight");
  expect_refusal([](Result& r) { r.members.offsets[1] = -1; }, "members: offsets");
  expect_refusal([](Result& r) { r.clusters.lead_cell[0] = 9999; }, "row 0: lead_cell");
  expect_same(rig.run(scene.cells), good);
}

TEST(Topo, RefusesBadCellsAndRecovers) {
  const Scene scene;
  Rig rig(scene.geometry, scene.options);
  const Result good = rig.run(scene.cells);
  const auto expect_refusal = [&](const std::function<void(HostTable<Cells>&)>& spoil,
                                  const char* words) {
    HostTable<Cells> bad = scene.cells;
    spoil(bad);
    EXPECT_THAT([&] { rig.run(bad); }, ThrowsMessage<InputError>(HasSubstr(words)));
    expect_same(rig.run(scene.cells), good);
  };
  const auto row = scene.cells.offsets[2] + 3;
  expect_refusal([&](auto& c) { c.energy[row] = infinity; }, "/cells/energy, event 2, row 3");
  expect_refusal([&](auto& c) { c.time[row] = -infinity; }, "/cells/time, event 2, row 3");
  expect_refusal([&](auto& c) { c.gain[row] = 2; }, "/cells/gain, event 2, row 3");
  expect_refusal([&](auto& c) { c.cell[row] = 501; }, "row 3: 501 is out of range");
  expect_refusal([&](auto& c) { c.cell[row] = c.cell[row - 2]; }, "listed twice");
  expect_refusal([](auto& c) { c.offsets[2] = 1 << 30; }, "offsets must rise");
  expect_refusal([](auto& c) { c.cell.clear(); }, "must list all 501 cells");
  expect_refusal([](auto& c) { c.gain.pop_back(); }, "gain has");
}

TEST(Topo, TakesNoEventsAndEmptyOnes) {
  const Scene scene;
  Rig rig(scene.geometry, scene.options);
  EXPECT_EQ(rig.run({}).clusters.events(), 0);
  HostTable<Cells> empty;
  empty.offsets = {0, 0, 0};
  EXPECT_EQ(rig.run(empty).samplings.offsets, empty.offsets);
}

TEST(Topo, WarmCallAllocatesNothing) {
  const Scene scene;
  Rig rig(scene.geometry, scene.options);
  rig.clusterer.reserve(rig.exec, 6, scene.cells.rows(), 2 * scene.cells.rows(), true);
  EXPECT_THAT(test::watch_kokkos([&] { rig.run(scene.cells); }).allocations,
              testing::AllOf(testing::Contains("dekko::members::weight"),
                             testing::Each(testing::Not(HasSubstr("dekko::cluster::")))));
  const auto warm = test::watch_kokkos([&] { rig.clusterer.run(rig.exec, rig.cells, rig.out); });
  EXPECT_THAT(warm.allocations, IsEmpty());
}

TEST(Topo, WarmCallNeverFencesGlobally) {
  if (!kernel::kokkos_reports_fences) GTEST_SKIP() << "this Kokkos does not report fences";
  const Scene scene;
  Rig rig(scene.geometry, scene.options);
  rig.run(scene.cells);
  const auto warm = test::watch_kokkos([&] { rig.clusterer.run(rig.exec, rig.cells, rig.out); });
  EXPECT_THAT(warm.global_fences, IsEmpty());
}

TEST(Topo, StaysWithinItsMemoryLimit) {
  const Scene scene;
  Rig rig(scene.geometry, {.split = false}, 300'000);
  HostTable<Cells> many = scene.cells;
  for (int copy = 0; copy < 20; ++copy) many.append(scene.cells);
  EXPECT_THROW(rig.run(many), MemoryLimitError);
}

TEST(Topo, ReleasesTheWorkspaceAndKeepsTheGeometry) {
  const Scene scene;
  Rig rig(scene.geometry, scene.options);
  const Result before = rig.run(scene.cells);
  const auto again = test::watch_kokkos([&] {
    rig.clusterer.release_workspace();
    expect_same(rig.run(scene.cells), before);
  });
  EXPECT_THAT(again.allocations, testing::Contains("dekko::cluster::tags"));
  EXPECT_THAT(again.allocations, testing::Not(testing::Contains("dekko::cluster::geometry")));
}

TEST(Topo, ABadMemberOfACallersClusterAddsNoEnergy) {
  const Scene scene;
  Rig athena(scene.geometry, {.bad_cells = BadCells::edge, .split = false});
  const Result with_bad = athena.run(scene.cells);
  Rig rig(scene.geometry, {});
  rig.clusterer.measure(rig.exec, athena.cells, athena.out.clusters, athena.out.members, rig.out);
  const Result measured = rig.fetch();
  HostTable<Cells> zeroed = scene.cells;
  for (std::int64_t row = 0; row < zeroed.rows(); ++row) {
    if ((zeroed.status[row] & 3) == status::bad) zeroed.energy[row] = 0;
  }
  expect_same(measured, athena.run(zeroed));
  EXPECT_NE(measured.clusters.energy, with_bad.clusters.energy);
}

TEST(Topo, SummarizesTheGoodCellsThatHaveEnergy) {
  const Scene scene;
  HostTable<Cells> many = scene.cells;
  for (int copy = 0; copy < 4; ++copy) many.append(scene.cells);
  CellSummary expected;
  for (std::int64_t row = 0; row < many.rows(); ++row) {
    const double e = many.energy[row];
    if (e == 0 || (many.status[row] & status::bad) != 0) continue;
    const double timed = e > 0 && (many.status[row] & status::timed) != 0 ? e : 0;
    expected.merge({1, std::abs(e), std::abs(e), timed, timed * many.time[row]});
  }
  Rig rig(scene.geometry, {});
  rig.cells.upload(rig.exec, many);
  const CellSummary found = rig.clusterer.summarize(rig.exec, rig.cells);
  EXPECT_EQ(found.rows, expected.rows);
  EXPECT_EQ(found.energy, expected.energy);
  EXPECT_EQ(found.largest, expected.largest);
  EXPECT_EQ(found.timed_energy, expected.timed_energy);
  EXPECT_NEAR(found.weighted_time, expected.weighted_time, 1e-6);
}

/// Cell i links to the next sampling in i + 1, and the last to the first.
Geometry ring(int size) {
  RandomStream random(1, 0);
  Geometry g = random_graph(random, size, 0);
  g.samplings[0].split_role = SplitRole::secondary;
  g.cells.sampling.assign(size, 0);
  g.cells.flags.assign(size, 0);
  g.noise.sigma.assign(g.noise.sigma.size(), 1);
  for (int cell = 0; cell < size; ++cell) {
    g.links.cell.push_back((cell + 1) % size);
    g.links.kind.push_back(kind::next_sampling);
    g.links.offsets[cell + 1] = cell + 1;
  }
  return g;
}

TEST(Topo, TheVetoWalksAnyDistanceAndEndsOnACycle) {
  constexpr int size = 9000;
  HostTable<Cells> cells;
  cells.offsets = {0, 4};
  cells.cell = {0, 1, 6000, 6001};
  cells.energy = {1000, 100, 900, 100};
  Geometry geometry = ring(size);
  geometry.noise.sigma[1] = geometry.noise.sigma[6001] = 1e-3F;
  // The lower maximum meets the higher 3000 absent cells on, and so its parent keeps its seed.
  const Result result = Rig(geometry, {.split_neighbours = 1}).run(cells);
  EXPECT_THAT(result.clusters.lead_cell, testing::UnorderedElementsAre(0, 6001));
}

TEST(Topo, GrowsAndSplitsAChainOfAnyDepth) {
  constexpr int size = 9000;
  HostTable<Cells> cells;
  cells.offsets = {0, size};
  cells.energy.assign(size, 3);
  cells.energy[17] = 1000;
  const Result result = Rig(ring(size), {.split_neighbours = 1}).run(cells);
  EXPECT_THAT(result.clusters.n_cells, testing::ElementsAre(size));
  EXPECT_THAT(result.clusters.energy, testing::ElementsAre(1000 + 3 * (size - 1)));
  EXPECT_TRUE(std::is_sorted(result.members.cell.begin(), result.members.cell.end()));
}

HostTable<Significances> significances(const Geometry& geometry, const ClusterOptions& options,
                                       const HostTable<Cells>& cells) {
  Rig rig(geometry, options);
  Table<Significances> out;
  rig.cells.upload(rig.exec, cells);
  rig.clusterer.significance(rig.exec, rig.cells, out);
  return out.download(rig.exec);
}

/// Each cell links within its layer to those that lie some steps before and after it.
Geometry lattice(int size, const std::set<int>& steps, int cells_per_sampling) {
  Geometry g = ring(size);
  g.links = {};
  for (int cell = 0; cell < size; ++cell) {
    for (const int step : steps) {
      for (const int to : {cell + step, cell - step}) g.links.cell.push_back((to + size) % size);
    }
    g.links.offsets.push_back(std::ssize(g.links.cell));
    g.cells.sampling[cell] = cell / cells_per_sampling % 70;
  }
  g.links.kind.assign(g.links.cell.size(), kind::next_phi);
  return g;
}

// Rows of members of any length link to runs of any length, which overlap and cross samplings.
TEST(Topo, IsolationCountsTheRimOfSolidClustersInAnyLattice) {
  int isolated = 0;
  for (int trial = 0; trial < 24; ++trial) {
    SCOPED_TRACE(trial);
    RandomStream random(14, trial);
    const int size = 2000 + random.below(50), events = 3;
    std::set<int> steps{1};
    for (int run = random.below(4); run > 0; --run) {
      for (int first = 2 + random.below(60), i = random.below(5); i >= 0; --i)
        steps.insert(first + i);
    }
    const Geometry geometry = lattice(size, steps, trial % 3 == 0 ? 11 : 300);
    HostTable<Cells> cells;
    for (int event = 0; event < events; ++event) {
      for (int cell = 0, left = 0; cell < size; ++cell) {
        left = random.below(150) == 0 ? 1 + random.below(70) : left - 1;
        cells.energy.push_back(left > 0 ? 10 + random.below(90) : random.below(3) == 0 ? 1 : 0);
        if (trial % 2 == 1) cells.cell.push_back(cell);
      }
      cells.offsets.push_back(std::ssize(cells.energy));
    }
    const Result r = Rig(geometry, {.split_energy = 95, .split_neighbours = 1}).run(cells);
    isolated += expect_plain_isolation(geometry, r);
  }
  EXPECT_GT(isolated, 100);
}

// Neighbouring members share their lists of steps, and the rim overflows any table.
TEST(Topo, IsolationCountsTheRimOfARaggedClusterInAGrid) {
  constexpr int columns = 300, size = columns * columns;
  const Geometry g = lattice(size, {1, columns - 1, columns, columns + 1}, size / 3);
  RandomStream random(13, 0);
  HostTable<Cells> cells;
  cells.offsets = {0, size};
  // Small clusters own some of the terminal cells on the rim.
  for (int cell = 0; cell < size; ++cell)
    cells.energy.push_back(random.below(100) < 43 ? 10 : random.below(4) == 0 ? 1 : 0);
  const Result r = Rig(g, {.split = false}).run(cells);
  ASSERT_GT(r.clusters.n_cells[0], 4000);
  const double expected = plain_isolation(g, r, 0, 0);
  EXPECT_THAT(expected, testing::AllOf(testing::Gt(0.5), testing::Lt(0.999)));
  EXPECT_NEAR(r.moments.isolation[0], expected, 1e-6);
}

TEST(Topo, TwoGaussianNoiseKeepsTheTailProbability) {
  constexpr int size = 3000;
  Geometry g = ring(size);
  g.noise.sigma1.assign(2 * size, 20);
  g.noise.sigma2.assign(2 * size, 45);
  g.noise.ratio.assign(2 * size, 0.1F);
  HostTable<Cells> cells;
  cells.offsets = {0, size};
  for (int i = 0; i < size; ++i) cells.energy.push_back(i % 2 == 0 ? 1000 : 0.12F * i);
  const auto found = significances(g, {}, cells);
  const auto tail = [](double x) { return std::erfc(x / std::sqrt(2.)); };
  for (int i = 1; i < size; i += 2) {
    const double e = cells.energy[i];
    const double s = found.significance[i];
    if (e < 18 || e > 338) {
      EXPECT_FLOAT_EQ(s, e / (e < 18 ? 20 : 45));
    }
    if (e < 18.01 || e > 250) continue;
    EXPECT_NEAR(tail(s) / ((20 * tail(e / 20) + 4.5 * tail(e / 45)) / 24.5), 1, 1e-5);
  }
  // Each odd cell follows a seed, and joins it by the same tests as `significance` reports.
  const Result result = Rig(g, {.terminal_threshold = 1, .split = false}).run(cells);
  const std::set<int> members(result.members.cell.begin(), result.members.cell.end());
  for (int i = 0; i < size; ++i) EXPECT_EQ(members.contains(i), found.significance[i] > 1) << i;
  // The moments find sigma in lanes. Without links, each seed is a cluster.
  g.links = {};
  g.links.offsets.assign(size + 1, 0);
  const Result alone =
      Rig(g, {.seed_threshold = 0.5, .grow_threshold = 0.5, .split = false}).run(cells);
  ASSERT_GT(alone.clusters.rows(), size * 9 / 10);
  for (int row = 0; row < alone.clusters.rows(); ++row) {
    EXPECT_FLOAT_EQ(alone.moments.cell_significance[row],
                    found.significance[alone.clusters.lead_cell[row]]);
  }
}

TEST(Topo, TheTimeCutSparesWhatItShould) {
  Geometry g = ring(8);
  g.links.kind.assign(8, kind::next_phi);
  g.cells.flags = {0, 0, flag::time_unusable, 0, flag::crosstalk, 0, flag::crosstalk, 0};
  HostTable<Cells> cells;
  cells.offsets = {0, 8};
  cells.energy = {5, -30, 5, 30, 5, 21, 5, 20};
  cells.time = {13, 13, 13, 13, 20, 0, 20, 99};
  cells.status = {4, 4, 4, 4, 4, 4, 4, 0};
  const auto passes = [&](const ClusterOptions& o) { return significances(g, o, cells).passes; };
  using testing::ElementsAre;
  EXPECT_THAT(passes({}), testing::Each(7));
  EXPECT_THAT(passes({.time_cut = true}), ElementsAre(0, 0, 7, 7, 0, 7, 0, 7));
  EXPECT_THAT(passes({.time_cut = true, .crosstalk = true}), ElementsAre(0, 0, 7, 7, 7, 7, 0, 7));
  EXPECT_THAT(passes({.time_cut = true, .exclude_cut_seeds = false, .keep_significant = false}),
              ElementsAre(3, 3, 7, 3, 3, 7, 3, 7));
  cells.status[5] = status::timed | status::bad;
  EXPECT_THAT(passes({.time_cut = true, .crosstalk = true}), ElementsAre(0, 0, 7, 7, 0, 0, 0, 7));
  for (float& time : cells.time) time += 50;
  EXPECT_THAT(
      passes({.bad_cells = BadCells::edge, .time_cut = true, .time_offset = 50, .crosstalk = true}),
      ElementsAre(0, 0, 7, 7, 7, 1, 0, 7));
}

TEST(Topo, AClusterAtTheBeamAxisPointsAtItsCentre) {
  // A row of cells through the axis, long enough for several blocks of an ordered sum.
  constexpr int size = 301;
  Geometry g = ring(size);
  g.cells.eta.clear();
  g.cells.phi.clear();
  HostTable<Cells> cells;
  cells.offsets = {0, size};
  for (int cell = 0; cell < size; ++cell) {
    const int step = cell - size / 2;
    g.cells.x[cell] = static_cast<float>(3 * step);
    g.cells.y[cell] = static_cast<float>(4 * step);
    g.cells.z[cell] = -2000;
    g.cells.sampling[cell] = step >= 0 ? 1 : 2;
    cells.energy.push_back(step == 10 ? 100 * (size + 1) : 100);
  }
  const Result r = Rig(g, {.split = false}).run(cells);
  ASSERT_EQ(r.clusters.rows(), 1);
  // Half of the energy is spread evenly about the axis, and half is 50 mm from it.
  EXPECT_FLOAT_EQ(r.clusters.eta[0], std::asinh(-2000. / 25));
  EXPECT_FLOAT_EQ(r.clusters.phi[0], std::atan2(4., 3.));
  EXPECT_NEAR(r.clusters.et[0], 200 * size * 25 / std::hypot(25, 2000), 1e-3);
  EXPECT_FLOAT_EQ(r.moments.first_eta[0], r.clusters.eta[0]);
  EXPECT_FLOAT_EQ(r.samplings.eta[1], std::asinh(-2000 / (5 * 75.5)));
  EXPECT_FLOAT_EQ(r.samplings.phi[1], std::atan2(-4., -3.));
}

TEST(Topo, FindsTheSimulatedPhotons) {
  const Simulator simulator({.photons = 1, .pions = 0, .jets = 0, .pile_up = 0, .n_phi = 128});
  const Events events = simulator.events(0, 20);
  const Result r = Rig(simulator.geometry(), {}).run(events.cells);
  for (int event = 0; event < 20; ++event) {
    const auto top = r.clusters.offsets[event];
    EXPECT_NEAR(r.clusters.energy[top] / events.truth.deposit[event], 1, 0.05);
    EXPECT_NEAR(r.clusters.eta[top], events.truth.eta[event], 0.05);
    EXPECT_NEAR(std::remainder(r.clusters.phi[top] - events.truth.phi[event], 2 * core::pi), 0,
                0.05);
    EXPECT_GT(r.moments.eng_frac_em[top], 0.8);
  }
}

}  // namespace
}  // namespace dekko::topo
