#include "topo/grow.hpp"

namespace dekko::topo {
namespace {

using namespace core;

/// GPU threads for the search of one event, and for the links of one cell.
constexpr int search_threads = 1024;
constexpr int search_squad = 4;
constexpr int edge_squad = 16;

DEKKO_INLINE bool precedes(const Path& a, const Path& b) {
  if (a.depth != b.depth) return a.depth < b.depth;
  return a.rank != b.rank ? a.rank > b.rank : a.seed > b.seed;
}

/// One event's part of the search.
struct EventSearch {
  DEKKO_INLINE EventSearch(const BatchView& batch, const SearchView& all, int event)
      : row_of(batch.rows_of(event)),
        tags(batch.tags),
        nodes(all.nodes + row_of.first),
        parents(all.parents + row_of.first),
        sizes(all.sizes + row_of.first),
        lengths(all.lengths + event) {}

  /// Lets node `from` claim a cell that is `open`, or `claimed` by a worse path. The first claim
  /// appends the cell to the queue. Each retry follows a better claim, so the loop ends.
  DEKKO_INLINE void claim(int from, const Path& path, int cell, int* tag, int seen, tag::Stage open,
                          tag::Stage claimed) const {
    while (seen == open ||
           (tag::stage(seen) == claimed && precedes(path, nodes[tag::node(seen)].path))) {
      const int old = Crew::compare_exchange(tag, seen, tag::of(claimed, from));
      if (old == seen) {
        if (old == open) nodes[Crew::add(&lengths->nodes, 1)].path.cell = cell;
        return;
      }
      seen = old;
    }
  }

  /// Turns a cell that was offered paths in this level into a node with the best of them.
  DEKKO_INLINE void settle(int node) const {
    const int cell = nodes[node].path.cell;
    int& tag = tags[row_of(cell)];
    const int from = tag::node(tag);
    const Path best = nodes[from].path;
    nodes[node].path = {cell, best.depth + 1, best.rank, best.seed};
    parents[node] = parents[from];
    tag = tag::of(tag::merging, node);
  }

  /// A parent always outranks its child, so the forest has no cycle. Halves the path it walks.
  DEKKO_INLINE int root_of(int node) const {
    for (int parent = Crew::peek(parents + node); parent != node;) {
      const int grandparent = Crew::peek(parents + parent);
      if (grandparent == parent) return parent;
      parents[node] = grandparent;
      node = grandparent;
      parent = Crew::peek(parents + node);
    }
    return node;
  }

  /// The better seed stays the root, and so a root is its cluster's seed_cell.
  DEKKO_INLINE void unite(int a, int b) const {
    while ((a = root_of(a)) != (b = root_of(b))) {
      const bool a_leads = precedes(nodes[a].path, nodes[b].path);
      const int worse = a_leads ? b : a;
      if (Crew::compare_exchange(parents + worse, worse, a_leads ? a : b) == worse) return;
    }
  }

  RowFinder row_of;
  int* tags;
  Node* nodes;
  int* parents;
  int* sizes;
  QueueLengths* lengths;
};

/// GPU threads that an event's nodes can keep busy.
int crew_threads(const BatchView& batch, int rows_per_thread) {
  return batch.rows / max(batch.events, 1) / rows_per_thread + 1;
}

void find_core(const ExecutionSpace& exec, const DetectorView& detector, const BatchView& batch,
               const SearchView& all) {
  const LinkSpan* const spans = detector.spans;
  const int* const targets = detector.targets;
  launch_teams<search_threads>(
      "dekko::cluster::find_core", exec, batch.events, KOKKOS_LAMBDA(int event, const Team& team) {
        const EventSearch search(batch, all, event);
        const int seeds = search.lengths->nodes;
        team.barrier();
        // A cell enters the queue once, so the levels end.
        int end = seeds;
        for (int begin = 0; begin < end;) {
          team.for_each_in_squads<search_squad>(begin, end, [&](int node, const Crew& squad) {
            const Path path = search.nodes[node].path;
            const LinkSpan span = spans[path.cell];
            squad.for_each(span.begin, span.grow_end, [&](int link) {
              const int cell = targets[link];
              int* const tag = search.tags + search.row_of(cell);
              search.claim(node, path, cell, tag, *tag, tag::growable, tag::offered);
            });
          });
          team.barrier();
          begin = end;
          end = Crew::peek(&search.lengths->nodes);
          team.for_each(begin, end, [&](int node) { search.settle(node); });
          team.barrier();
        }
        if (team.leads()) {
          search.lengths->seeds = seeds;
          search.lengths->core = end;
          Kokkos::atomic_add(&batch.status->seeds, seeds);
        }
      });
}

/// Follows the core's links once more: merges clusters that touch, and claims the terminal cells.
void merge_and_edge(const ExecutionSpace& exec, const DetectorView& detector,
                    const BatchView& batch, const SearchView& all) {
  const LinkSpan* const spans = detector.spans;
  const int* const targets = detector.targets;
  launch_crews(
      "dekko::cluster::merge_and_edge", exec, batch.events, crew_threads(batch, 2),
      KOKKOS_LAMBDA(int event, const Crew& crew) {
        const EventSearch search(batch, all, event);
        const int core = search.lengths->core;
        crew.for_each_in_squads<edge_squad>(0, core, [&](int node, const Crew& squad) {
          const Path path = search.nodes[node].path;
          const LinkSpan span = spans[path.cell];
          squad.for_each(span.begin, span.grow_end, [&](int link) {
            const int cell = targets[link];
            int* const tag = search.tags + search.row_of(cell);
            const int seen = *tag;
            if (tag::stage(seen) != tag::merging) {
              search.claim(node, path, cell, tag, seen, tag::terminal, tag::edge);
            } else if (search.parents[node] != search.parents[tag::node(seen)]) {
              search.unite(node, tag::node(seen));
            }
          });
        });
      });
}

void seat_nodes(const ExecutionSpace& exec, const BatchView& batch, const SearchView& all) {
  launch_crews(
      "dekko::cluster::seat", exec, batch.events, crew_threads(batch, 4),
      KOKKOS_LAMBDA(int event, const Crew& crew) {
        const EventSearch search(batch, all, event);
        const QueueLengths lengths = *search.lengths;
        crew.for_each(0, lengths.nodes, [&](int node) {
          const int cell = search.nodes[node].path.cell;
          const int root = search.root_of(
              node < lengths.core ? node : tag::node(search.tags[search.row_of(cell)]));
          search.nodes[node].seat = {cell, Crew::add(search.sizes + root, 1), root, -1};
        });
      });
  launch_crews(
      "dekko::cluster::allot_grown", exec, batch.events, crew_threads(batch, 32),
      KOKKOS_LAMBDA(int event, const Crew& crew) {
        const EventSearch search(batch, all, event);
        crew.for_each(0, search.lengths->seeds, [&](int node) {
          const int size = search.sizes[node];
          if (size == 0) return;
          const Allotted given = allot(&batch.status->grown, &batch.status->longest_grown, size);
          search.nodes[node].seat.group = given.group;
          search.parents[node] = given.begin;
        });
      });
}

}  // namespace

void Grower::search(const ExecutionSpace& exec, const BatchView& batch,
                    const SearchView& search) const {
  find_core(exec, detector_, batch, search);
  merge_and_edge(exec, detector_, batch, search);
  seat_nodes(exec, batch, search);
}

void Grower::collect(const ExecutionSpace& exec, const BatchView& batch, const SearchView& search,
                     const GroupsView& groups) {
  launch_crews(
      "dekko::cluster::collect_grown", exec, batch.events, crew_threads(batch, 4),
      KOKKOS_LAMBDA(int event, const Crew& crew) {
        const EventSearch own(batch, search, event);
        crew.for_each(0, own.lengths->nodes, [&](int node) {
          const Seat seat = own.nodes[node].seat;
          const int group = own.nodes[seat.root].seat.group;
          const int begin = own.parents[seat.root];
          groups.members[begin + seat.place] = {seat.cell, group,
                                                batch.in.energy[own.row_of(seat.cell)], 1};
          if (node == seat.root) {
            groups.groups[group] = {event, begin, own.sizes[node], seat.cell, seat.cell};
          }
        });
      });
}

}  // namespace dekko::topo
