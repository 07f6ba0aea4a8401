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

  /// Proposes the paths of one level's nodes to the G cells that they link to.
  DEKKO_INLINE void expand(const DetectorView& detector, const ThreadGroup& threads, int begin,
                           int end) const {
    threads.for_each_in_subwarps<tuning::link_threads>(
        begin, end, [&](int node, const ThreadGroup& subwarp) {
          const auto cell_at = [&](int i) { return nodes[i].path.cell; };
          detector.prefetch_links(node, end, cell_at);
          if (node + 3 < end) detector.prefetch_linked(cell_at(node + 3), tags, row_of);
          const Path path = nodes[node].path;
          const LinkSpan span = detector.spans[path.cell];
          subwarp.for_each_match(
              detector.targets, span.begin, span.grow_end,
              [&](Ints cell) { return gather(tags, row_of(cell)); },
              [](Ints seen) { return (tag::stage(seen) | 1) == int{tag::candidate}; },
              [&](int cell) {
                int* const tag = &tags[row_of(cell)];
                claim(node, path, cell, tag, *tag, tag::growable, tag::candidate);
              });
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

  /// The better seed stays the root, and so a root is its cluster's seed_cell. Both paths are
  /// walked and split side by side, as most meet before their root.
  DEKKO_INLINE void unite(int a, int b) const {
    for (int below_a = a, below_b = b;;) {
      const int above_a = ThreadGroup::peek(&parents[a]), above_b = ThreadGroup::peek(&parents[b]);
      if (above_a != a && below_a != a) parents[below_a] = above_a;
      if (above_b != b && below_b != b) parents[below_b] = above_b;
      if (above_a == above_b) return;
      if (above_a == a && above_b == b) {
        const bool a_leads = precedes(nodes[a].path, nodes[b].path);
        const int worse = a_leads ? b : a;
        if (ThreadGroup::compare_exchange(&parents[worse], worse, a_leads ? a : b) == worse) return;
      }
      below_a = a;
      below_b = b;
      a = above_a;
      b = above_b;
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

/// Links from nodes that wait to be acted on, so that a GPU's lanes do the same thing together.
class WaitingLinks {
 public:
  static constexpr int room = tuning::waiting_links + wave_width;
  static constexpr int words = 2 * room;

  DEKKO_INLINE explicit WaitingLinks(Span<int> memory)
      : nodes_(subspan(memory, 0, room)), others_(subspan(memory, room, room)) {}

  DEKKO_INLINE void add(Mask lanes, int node, Ints other) {
    const Compaction added(lanes);
    added.store(nodes_ + n_, splat(node));
    added.store(others_ + n_, other);
    n_ += added.count();
  }

  /// act(node, other) for all, if there are more than `kept`.
  template <class Act>
  DEKKO_INLINE void drain(int kept, const Act& act) {
    if (n_ <= kept) return;
    sync_wave();
    for_each(n_, [&](int i) { act(nodes_[i], others_[i]); });
    n_ = 0;
  }

 private:
  Span<int> nodes_, others_;
  int n_ = 0;
};

/// Follows the core's links once more: merges clusters that touch, and claims the terminal cells.
struct MergeAndEdge {
  static constexpr int width = tuning::merge_width;

  DetectorView detector;
  BatchView batch;
  SearchView all;
  int waves_per_event;

  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    const EventSearch search(batch, all, wave / waves_per_event);
    const int core_end = search.lengths->core_end;
    const int share = ceil_div(core_end, waves_per_event);
    const int begin = wave % waves_per_event * share, end = min(begin + share, core_end);
    LocalWords<2 * WaitingLinks::words> scratch;
    WaitingLinks touching(scratch.span()), edging(scratch.span() + WaitingLinks::words);
    const auto cell_at = [&](int i) { return search.nodes[i].path.cell; };
    DEKKO_ROLLED
    for (int first = begin; first < end; first += wave_width / width) {
      const int node = min(first + for_each_worker() / width, end - 1);
      detector.prefetch_links(node, end, cell_at);
      if (node + 3 < end) detector.prefetch_linked(cell_at(node + 3), search.tags, search.row_of);
      const Path path = search.nodes[node].path;
      const LinkSpan span = detector.spans[path.cell];
      const int parent = search.parents[node];
      // The link of lane 0, if that were among this node's lanes.
      int link = span.begin - for_each_worker() / width * width;
      const auto is_live = [&] {
        return (first + lane_index() / width < end) & (link + lane_index() < span.grow_end);
      };
      for (bool more = true; more;) {
        const Mask live = is_live();
        const Ints cell = load(detector.targets + link, live);
        const Ints seen = only(live, gather(search.tags, search.row_of(cell)));
        // Node 0 is there to be read.
        const Ints other = tag::node(seen), stage = tag::stage(seen);
        const Quad<Floats> words = gather_words(search.nodes, only(stage == int{tag::edge}, other));
        const Mask better = precedes(path, PathLanes{as_ints(words.b), words.c, as_ints(words.d)});
        const Ints other_parent = gather(search.parents, only(stage == int{tag::merging}, other));
        touching.add((stage == int{tag::merging}) & (other_parent != parent), parent, other_parent);
        edging.add((stage == int{tag::terminal}) | ((stage == int{tag::edge}) & better), node,
                   cell);
        link += width;
        more = any(is_live());
        const int kept = more || first + wave_width / width < end ? +tuning::waiting_links : 0;
        touching.drain(kept, [&](int one, int another) { search.unite(one, another); });
        edging.drain(kept, [&](int from, int target) {
          int* const tag = &search.tags[search.row_of(target)];
          search.claim(from, search.nodes[from].path, target, tag, *tag, tag::terminal, tag::edge);
        });
      }
    }
  }
};

void merge_and_edge(const ExecutionSpace& exec, const DetectorView& detector,
                    const BatchView& batch, const SearchView& all) {
  const int wanted = ceil_div(threads_per_event(batch, 4), +wave_width);
  const int enough = ceil_div(4 * resident_waves(exec, full_occupancy), max(batch.events, 1));
  const int waves_per_event = tuning::shares_merging ? min(wanted, enough) : 1;
  launch_waves("dekko::cluster::merge_and_edge", exec, batch.events * waves_per_event,
               MergeAndEdge{detector, batch, all, waves_per_event});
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
