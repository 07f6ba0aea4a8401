#include "topo/kernels/grow.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;

static_assert((tag::growable | 1) == tag::candidate, "one test finds both");

struct PathLanes {
  Ints depth;
  Floats rank;
  Ints seed;
};

/// `b` is a Path or PathLanes.
template <class Paths>
DEKKO_INLINE auto precedes(const Path& a, const Paths& b) {
  // Without branches, which a CPU could not predict.
  const auto outranks = (a.rank > b.rank) | ((a.rank == b.rank) & (a.seed > b.seed));
  return (a.depth < b.depth) | ((a.depth == b.depth) & outranks);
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
      const int old = ThreadGroup::compare_exchange(tag, seen, tag::of(claimed, from));
      if (old == seen) {
        if (old == open)
          nodes[lengths->seeds + ThreadGroup::next(&lengths->others)].path.cell = cell;
        return;
      }
      seen = old;
    }
  }

  /// Calls act(node, path, cell, tag) for the links from the nodes `begin` to `end` that
  /// wanted(node, path, lanes of tags) picks.
  template <class Wanted, class Act>
  DEKKO_INLINE void follow_links(const DetectorView& detector, const ThreadGroup& threads,
                                 int begin, int end, const Wanted& wanted, const Act& act) const {
    threads.for_each_in_subwarps<tuning::link_threads>(
        begin, end, [&](int node, const ThreadGroup& subwarp) {
          const auto cell_at = [&](int i) { return nodes[i].path.cell; };
          detector.prefetch_links(node, end, cell_at);
          if (node + 3 < end) detector.prefetch_linked(cell_at(node + 3), tags, row_of);
          const Path path = nodes[node].path;
          const LinkSpan span = detector.spans[path.cell];
          subwarp.for_each_match(
              detector.targets, span.begin, span.grow_end,
              [&](Ints cell) { return wanted(node, path, gather(tags, row_of(cell))); },
              [&](int cell) { act(node, path, cell, &tags[row_of(cell)]); });
        });
  }

  /// Proposes the paths of one level's nodes to the G cells that they link to.
  DEKKO_INLINE void expand(const DetectorView& detector, const ThreadGroup& threads, int begin,
                           int end) const {
    follow_links(
        detector, threads, begin, end,
        [](int, const Path&, Ints seen) { return (tag::stage(seen) | 1) == int{tag::candidate}; },
        [&](int node, const Path& path, int cell, int* tag) {
          claim(node, path, cell, tag, *tag, tag::growable, tag::candidate);
        });
  }

  /// Turns a cell that paths reached in this level into a node with the best of them.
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
    for (int parent = ThreadGroup::peek(&parents[node]); parent != node;) {
      const int grandparent = ThreadGroup::peek(&parents[parent]);
      if (grandparent == parent) return parent;
      parents[node] = grandparent;
      node = grandparent;
      parent = ThreadGroup::peek(&parents[node]);
    }
    return node;
  }

  /// The better seed stays the root, and so a root is its cluster's seed_cell.
  DEKKO_INLINE void unite(int a, int b) const {
    while ((a = root_of(a)) != (b = root_of(b))) {
      const bool a_leads = precedes(nodes[a].path, nodes[b].path);
      const int worse = a_leads ? b : a;
      if (ThreadGroup::compare_exchange(&parents[worse], worse, a_leads ? a : b) == worse) return;
    }
  }

  RowFinder row_of;
  Span<int> tags;
  Span<Node> nodes;
  Span<int> parents;
  Span<int> sizes;
  Span<QueueLengths> lengths;
};

/// GPU threads that an event's nodes can keep busy.
int threads_per_event(const BatchView& batch, int rows_per_thread) {
  return batch.rows / max(batch.events, 1) / rows_per_thread + 1;
}

void find_core(const ExecutionSpace& exec, const DetectorView& detector, const BatchView& batch,
               const SearchView& all) {
  for (int depth = 0; depth < wide_levels; ++depth) {
    launch_thread_groups(
        "dekko::cluster::expand_level", exec, batch.events, threads_per_event(batch, 8),
        KOKKOS_LAMBDA(int event, const ThreadGroup& threads) {
          const EventSearch search(batch, all, event);
          search.expand(detector, threads, search.lengths->end_of(depth - 1),
                        search.lengths->end_of(depth));
        });
    launch_thread_groups(
        "dekko::cluster::settle_level", exec, batch.events, threads_per_event(batch, 32),
        KOKKOS_LAMBDA(int event, const ThreadGroup& threads) {
          const EventSearch search(batch, all, event);
          const int end = search.lengths->nodes();
          threads.for_each(search.lengths->end_of(depth), end,
                           [&](int node) { search.settle(node); });
          if (threads.leads()) search.lengths->level_ends[depth] = end;
        });
  }
  launch_teams<tuning::search_threads>(
      "dekko::cluster::deeper_levels", exec, batch.events,
      KOKKOS_LAMBDA(int event, const Team& team) {
        const EventSearch search(batch, all, event);
        // A cell enters the queue once, so the levels end.
        int end = search.lengths->end_of(wide_levels);
        for (int begin = search.lengths->end_of(wide_levels - 1); begin < end;) {
          search.expand(detector, team, begin, end);
          team.barrier();
          begin = end;
          end = search.lengths->nodes();
          team.for_each(begin, end, [&](int node) { search.settle(node); });
          team.barrier();
        }
        if (team.leads()) {
          search.lengths->core_end = end;
          Kokkos::atomic_add(&batch.status->seeds, search.lengths->seeds);
        }
      });
}

/// Follows the core's links once more: merges clusters that touch, and claims the terminal cells.
void merge_and_edge(const ExecutionSpace& exec, const DetectorView& detector,
                    const BatchView& batch, const SearchView& all) {
  launch_thread_groups(
      "dekko::cluster::merge_and_edge", exec, batch.events, threads_per_event(batch, 6),
      KOKKOS_LAMBDA(int event, const ThreadGroup& threads) {
        const EventSearch search(batch, all, event);
        const auto wanted = [&](int node, const Path& path, Ints seen) {
          // A tag that names no node gives node 0, which is there to be read.
          const Ints other = tag::node(seen);
          const Ints stage = tag::stage(seen);
          const Quad<Floats> words = gather_words(search.nodes, other);
          const Mask better =
              precedes(path, PathLanes{as_ints(words.b), words.c, as_ints(words.d)});
          const Mask apart = search.parents[node] != gather(search.parents, other);
          return (stage == int{tag::terminal}) | ((stage == int{tag::edge}) & better) |
                 ((stage == int{tag::merging}) & apart);
        };
        search.follow_links(detector, threads, 0, search.lengths->core_end, wanted,
                            [&](int node, const Path& path, int cell, int* tag) {
                              const int seen = *tag;
                              if (tag::stage(seen) == tag::merging)
                                return search.unite(node, tag::node(seen));
                              search.claim(node, path, cell, tag, seen, tag::terminal, tag::edge);
                            });
      });
}

void place_nodes(const ExecutionSpace& exec, const BatchView& batch, const SearchView& all) {
  launch_thread_groups(
      "dekko::cluster::placement", exec, batch.events, threads_per_event(batch, 4),
      KOKKOS_LAMBDA(int event, const ThreadGroup& threads) {
        const EventSearch search(batch, all, event);
        const int core_end = search.lengths->core_end;
        const int nodes = search.lengths->nodes();
        threads.for_each(0, nodes, [&](int node) {
          if (prefetches)
            prefetch(search.tags +
                     search.row_of(search.nodes[min(node + 48, nodes - 1)].path.cell));
          const int cell = search.nodes[node].path.cell;
          const int root =
              search.root_of(node < core_end ? node : tag::node(search.tags[search.row_of(cell)]));
          search.nodes[node].placement = {cell, ThreadGroup::next(&search.sizes[root]), root, -1};
        });
      });
  launch_teams<tuning::search_threads>(
      "dekko::cluster::allocate_grown", exec, batch.events,
      KOKKOS_LAMBDA(int event, const Team& team) {
        const EventSearch search(batch, all, event);
        allocate_groups(
            team, &batch.status->grown, &batch.status->longest_grown, 0, search.lengths->seeds,
            [&](int node) { return search.sizes[node]; },
            [&](int node, GroupPlace given) {
              search.nodes[node].placement.group = given.group;
              search.parents[node] = given.begin;
            });
      });
}

}  // namespace

void Grower::search(const ExecutionSpace& exec, const BatchView& batch,
                    const SearchView& search) const {
  find_core(exec, detector_, batch, search);
  merge_and_edge(exec, detector_, batch, search);
  place_nodes(exec, batch, search);
}

void Grower::collect(const ExecutionSpace& exec, const BatchView& batch, const SearchView& search,
                     const GroupsView& groups) {
  launch_thread_groups(
      "dekko::cluster::collect_grown", exec, batch.events, threads_per_event(batch, 4),
      KOKKOS_LAMBDA(int event, const ThreadGroup& threads) {
        const EventSearch own(batch, search, event);
        const int nodes = own.lengths->nodes();
        threads.for_each(0, nodes, [&](int node) {
          if (prefetches) {
            prefetch(batch.in.energy +
                     own.row_of(own.nodes[min(node + 48, nodes - 1)].placement.cell));
          }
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
