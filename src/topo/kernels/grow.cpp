#include "topo/kernels/grow.hpp"

#include "topo/kernels/expansion.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;

/// GPU threads that an event's nodes can keep busy.
int threads_per_event(const BatchView& batch, int rows_per_thread) {
  return batch.rows / max(batch.events, 1) / rows_per_thread + 1;
}

/// One of the wide levels.
struct ExpandLevel {
  DetectorView detector;
  BatchView batch;
  SearchView all;
  int depth;
  int waves_per_event;

  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    const EventSearch search(batch, all, wave / waves_per_event);
    LocalWords<Expansion::words> scratch;
    Expansion(detector, search, scratch.span())
        .expand({search.lengths->end_of(depth - 1), search.lengths->end_of(depth)},
                wave % waves_per_event, waves_per_event, true);
  }
};

/// A team for each event. A cell enters the queue once, so the levels end.
struct DeeperLevels {
  DetectorView detector;
  BatchView batch;
  SearchView all;

  struct Shared {
    FixedArray<int, tuning::search_waves * Expansion::words> words;
  };

  DEKKO_FLAT_KERNEL void operator()(int event, const Team& team) const {
    const EventSearch search(batch, all, event);
    const int wave = team.wave(), waves = team.waves();
    Shared on_stack;
    Expansion expansion(detector, search, team.shared(on_stack).words + wave * Expansion::words);
    int end = search.lengths->end_of(wide_levels);
    for (int begin = search.lengths->end_of(wide_levels - 1);;) {
      expansion.expand({begin, end}, wave, waves, begin == end);
      if (begin == end) break;
      team.barrier();
      begin = end;
      end = uniform(search.lengths->core());
      team.for_each(begin, end, [&](int node) { search.settle(node); });
      team.barrier();
    }
    if (team.leads()) Kokkos::atomic_add(&batch.status->seeds, search.lengths->seeds);
  }
};

void find_clusters(const ExecutionSpace& exec, const DetectorView& detector, const BatchView& batch,
                   const SearchView& all) {
  const int wanted = ceil_div(threads_per_event(batch, 8), +wave_width);
  const int enough = ceil_div(2 * resident_waves(exec, full_occupancy), max(batch.events, 1));
  const int waves_per_event = min(wanted, enough);
  for (int depth = 0; depth < wide_levels; ++depth) {
    launch_waves("dekko::cluster::expand_level", exec, batch.events * waves_per_event,
                 ExpandLevel{detector, batch, all, depth, waves_per_event});
    launch_thread_groups(
        "dekko::cluster::settle_level", exec, batch.events, threads_per_event(batch, 32),
        KOKKOS_LAMBDA(int event, const ThreadGroup& threads) {
          const EventSearch search(batch, all, event);
          const int end = search.lengths->core();
          threads.for_each(search.lengths->end_of(depth), end,
                           [&](int node) { search.settle(node); });
          if (threads.leads()) search.lengths->level_ends[depth] = end;
        });
  }
  launch_teams<tuning::search_threads>("dekko::cluster::deeper_levels", exec, batch.events,
                                       DeeperLevels{detector, batch, all});
}

DEKKO_INLINE void place_by_node(const EventSearch& search, const ThreadGroup& threads) {
  const int core_end = search.lengths->core();
  threads.for_each(0, core_end + search.lengths->terminals, [&](int i) {
    const int node = search.node_of(i, core_end), cell = search.nodes[node].path.cell;
    const int in_core = node < core_end ? node : tag::node(search.tags[search.row_of(cell)]);
    search.place(node, cell, search.root_of(in_core));
  });
}

/// For one thread. The members of a cluster then need no sort, if the rows are in order.
DEKKO_INLINE void place_by_row(const BatchView& batch, const EventSearch& search) {
  if (!batch.is_sound()) return;
  for (int node = 0; node < search.lengths->core(); ++node)
    search.parents[node] = search.root_of(node);
  constexpr int stretch = 1024;
  const int first_row = search.row_of.first, end = first_row + search.last + 1;
  LocalWords<stretch> scratch;
  const Span<int> clustered = scratch.span();
  int terminal = search.last;
  for (int begin = first_row; begin < end; begin += stretch) {
    int n = 0;
    for_each_step(min(stretch, end - begin), [&](int step, Mask live) {
      prefetch(search.tags + begin + step + stretch);
      const Ints stage = tag::stage(load(search.tags + begin + step, live));
      const Compaction reached(stage >= int{tag::merging});
      reached.store(clustered + n, begin + step + lane_index());
      n += reached.count();
    });
    for (int i = 0; i < n; ++i) {
      const int row = clustered[i], own = search.tags[row];
      const int is_edge = static_cast<int>(tag::stage(own) == tag::edge);
      search.place(tag::node(own) + is_edge * (terminal - tag::node(own)),
                   batch.cell_of_row != nullptr ? batch.cell_of_row[row] : row - first_row,
                   search.parents[tag::node(own)]);
      terminal -= is_edge;
    }
  }
}

void place_nodes(const ExecutionSpace& exec, const BatchView& batch, const SearchView& all) {
  launch_thread_groups(
      "dekko::cluster::placement", exec, batch.events, threads_per_event(batch, 4),
      KOKKOS_LAMBDA(int event, const ThreadGroup& threads) {
        const EventSearch search(batch, all, event);
        tuning::places_by_row ? place_by_row(batch, search) : place_by_node(search, threads);
      });
  launch_teams<tuning::search_threads>(
      "dekko::cluster::allocate_grown", exec, batch.events,
      KOKKOS_LAMBDA(int event, const Team& team) {
        const EventSearch search(batch, all, event);
        GroupPlace on_stack{};
        allocate_groups(
            team, team.shared(on_stack), &batch.status->grown, &batch.status->longest_grown, 0,
            search.lengths->seeds, [&](int node) { return search.sizes[node]; },
            [&](int node, GroupPlace given) {
              search.nodes[node].placement.group = given.group;
              search.parents[node] = given.begin;
            });
      });
}

}  // namespace

void Grower::search(const ExecutionSpace& exec, const BatchView& batch,
                    const SearchView& search) const {
  find_clusters(exec, detector_, batch, search);
  place_nodes(exec, batch, search);
}

void Grower::collect(const ExecutionSpace& exec, const BatchView& batch, const SearchView& search,
                     const GroupsView& groups) {
  launch_thread_groups(
      "dekko::cluster::collect_grown", exec, batch.events, threads_per_event(batch, 4),
      KOKKOS_LAMBDA(int event, const ThreadGroup& threads) {
        if (!has_room(groups, batch.status->grown)) return;
        const EventSearch own(batch, search, event);
        const int core_end = own.lengths->core(), nodes = core_end + own.lengths->terminals;
        threads.for_each(0, nodes, [&](int i) {
          const int node = own.node_of(i, core_end),
                    later = own.node_of(min(i + 48, nodes - 1), core_end);
          if (prefetches) prefetch(batch.in.energy + own.row_of(own.nodes[later].placement.cell));
          const Placement placement = own.nodes[node].placement;
          const int group = own.nodes[placement.root].placement.group;
          const int begin = own.parents[placement.root];
          groups.members[begin + placement.place] = {
              placement.cell, group, batch.in.energy[own.row_of(placement.cell)], 1};
          if (node == placement.root) {
            groups.groups[group] = {event, begin, own.sizes[node], placement.cell, placement.cell};
          }
        });
      });
}

}  // namespace dekko::topo
