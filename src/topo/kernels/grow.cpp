#include "topo/kernels/grow.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;

DEKKO_INLINE bool precedes(const Path& a, const Path& b) {
  // Without branches, which a CPU could not predict.
  const bool outranks = (a.rank > b.rank) | ((a.rank == b.rank) & (a.seed > b.seed));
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
        lengths(all.lengths + event),
        last(batch.first_row(event + 1) - row_of.first - 1) {}

  /// Lets a node claim a G or T cell that is open, or claimed by a worse path. Each retry follows a
  /// better claim, so the loop ends. Returns the tag that it has met last.
  DEKKO_INLINE int claim(int from, int cell) const {
    int* const tag = &tags[row_of(cell)];
    const Path& path = nodes[from].path;
    int seen = ThreadGroup::peek(tag);
    const int claimed = tag::of(tag::grows(seen) ? tag::candidate : tag::edge, from);
    while (true) {
      // An open cell names node 0, which is there to be read.
      const bool wins = tag::is_open(seen) | precedes(path, nodes[tag::node(seen)].path);
      const int old = ThreadGroup::compare_exchange_if(wins, tag, seen, claimed);
      if (old == seen) return seen;
      seen = old;
    }
  }

  /// Wave code: makes nodes for cells that have had their first claim.
  DEKKO_INLINE void queue(Mask growable, Mask terminal, Ints cell) const {
    const auto first_of = [](int* length, Mask lanes) {
      const int n = count(lanes);
      return for_each_worker() == 0 && n > 0 ? ThreadGroup::add(length, n) : 0;
    };
    const int others = first_of(&lengths->others, growable),
              terminals = first_of(&lengths->terminals, terminal);
    const Ints node = select(growable, lengths->seeds + uniform(others) + set_before(growable),
                             last - uniform(terminals) - set_before(terminal));
    static_assert(offsetof(Path, cell) == 0);
    scatter(span_cast<int>(nodes), node * int{sizeof(Node) / sizeof(int)}, cell,
            growable | terminal);
  }

  /// The node of a clustered cell, where those of the core come first.
  DEKKO_INLINE int node_of(int i, int core) const { return i < core ? i : last - (i - core); }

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
  int last;  ///< Of the places for nodes.
};

/// GPU threads that an event's nodes can keep busy.
int threads_per_event(const BatchView& batch, int rows_per_thread) {
  return batch.rows / max(batch.events, 1) / rows_per_thread + 1;
}

/// Pairs that wait to be acted on, so that a GPU's lanes do the same thing together.
class WaitingPairs {
 public:
  static constexpr int room = 2 * tuning::waiting_links + lane_padding;
  static constexpr int words = 2 * room;

  DEKKO_INLINE explicit WaitingPairs(Span<int> memory)
      : firsts_(subspan(memory, 0, room)), seconds_(subspan(memory, room, room)) {}

  DEKKO_INLINE void add(Mask lanes, Ints first, Ints second) {
    const Compaction added(lanes);
    added.store(firsts_ + n_, first);
    added.store(seconds_ + n_, second);
    n_ += added.count();
  }
  DEKKO_INLINE int size() const { return n_; }

  /// Takes up to `tuning::waiting_links` out, for act(firsts, seconds, n).
  template <class Act>
  DEKKO_INLINE void take(const Act& act) {
    const int n = min(n_, +tuning::waiting_links);
    n_ -= n;
    sync_wave();
    act(firsts_ + n_, seconds_ + n_, n);
  }

 private:
  Span<int> firsts_, seconds_;
  int n_ = 0;
};

/// Wave code: follows the links of settled nodes. It claims the G and T cells that they lead to,
/// and merges the clusters that touch. Two nodes that link to one G cell touch through it.
class Expansion {
 public:
  static constexpr int width = tuning::expansion_width;
  static constexpr int nodes_per_step = wave_width / width;
  static constexpr int words = 2 * WaitingPairs::words + tuning::waiting_links;

  DEKKO_INLINE Expansion(const DetectorView& detector, const EventSearch& search, Span<int> memory)
      : detector_(detector),
        search_(search),
        claims_(memory),
        touching_(memory + WaitingPairs::words),
        met_(memory + 2 * WaitingPairs::words) {}

  /// Makes all claims of nodes `begin` to `end`. Merges may wait for a later call, unless
  /// `is_last`.
  DEKKO_INLINE void expand(int level_begin, int begin, int end, bool is_last) {
    constexpr int full = tuning::waiting_links;
    const auto cell_at = [&](int i) { return search_.nodes[i].path.cell; };
    if (begin >= end) return serve(1, is_last ? 1 : full);
    DEKKO_ROLLED
    for (int first = begin; first < end; first += nodes_per_step) {
      const int node = min(first + for_each_worker() / width, end - 1);
      detector_.prefetch_links(node, end, cell_at);
      if (node + 8 < end)
        detector_.prefetch_linked(cell_at(node + 8), search_.tags, search_.row_of);
      const LinkSpan span = detector_.spans[cell_at(node)];
      const int parent = search_.parents[node];
      // The link of lane 0, if that were among this node's lanes.
      int link = span.begin - for_each_worker() / width * width;
      const auto is_live = [&] {
        return (first + lane_index() / width < end) & (link + lane_index() < span.grow_end);
      };
      for (bool more = true; more;) {
        const Mask live = is_live();
        const Ints cell = load(detector_.targets + link, live);
        const Ints seen = only(live, gather(search_.tags, search_.row_of(cell)));
        // Node 0 is there to be read.
        const Ints other = tag::node(seen), stage = tag::stage(seen);
        const Mask is_core = stage == int{tag::merging};
        const Ints other_parent = gather(search_.parents, only(is_core, other));
        touching_.add(is_core & (other_parent != parent), splat(parent), other_parent);
        // No claim beats one of an earlier level.
        claims_.add((stage == int{tag::terminal}) | tag::grows(seen) |
                        ((stage == int{tag::edge}) & (other >= level_begin)),
                    splat(node), cell);
        link += width;
        more = any(is_live());
        const bool goes_on = more || first + nodes_per_step < end;
        serve(goes_on ? full : 1, goes_on || !is_last ? full : 1);
      }
    }
  }

 private:
  /// Until fewer than so many wait.
  DEKKO_INLINE void serve(int claims, int merges) {
    DEKKO_ROLLED
    while (claims_.size() >= claims || touching_.size() >= merges) {
      if (touching_.size() >= tuning::waiting_links || claims_.size() < claims) {
        touching_.take([&](Span<int> one, Span<int> other, int n) {
          for_each(n, [&](int i) { search_.unite(one[i], other[i]); });
        });
        continue;
      }
      claims_.take([&](Span<int> from, Span<int> cells, int n) {
        for_each(n, [&](int i) { met_[i] = search_.claim(from[i], cells[i]); });
        for_each_step(n, [&](int first, Mask live) {
          const Ints met = load(met_ + first, live);
          search_.queue(met == int{tag::growable}, met == int{tag::terminal},
                        load(cells + first, live));
          const Mask touches = tag::stage(met) == int{tag::candidate};
          const Ints one = gather(search_.parents, load(from + first, touches)),
                     other = gather(search_.parents, only(touches, tag::node(met)));
          touching_.add(one != other, one, other);
        });
        sync_wave();
      });
    }
  }

  const DetectorView& detector_;
  const EventSearch& search_;
  WaitingPairs claims_;    ///< Of a node on a cell.
  WaitingPairs touching_;  ///< Nodes.
  Span<int> met_;          ///< The tags that claims have met.
};

/// One of the wide levels.
struct ExpandLevel {
  DetectorView detector;
  BatchView batch;
  SearchView all;
  int depth;
  int waves_per_event;

  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    const EventSearch search(batch, all, wave / waves_per_event);
    const int first = search.lengths->end_of(depth - 1), end = search.lengths->end_of(depth);
    const int share = ceil_div(end - first, waves_per_event * Expansion::nodes_per_step) *
                      Expansion::nodes_per_step;
    const int begin = first + wave % waves_per_event * share;
    LocalWords<Expansion::words> scratch;
    Expansion(detector, search, scratch.span()).expand(first, begin, min(begin + share, end), true);
  }
};

/// A team for each event. A cell enters the queue once, so the levels end.
struct DeeperLevels {
  DetectorView detector;
  BatchView batch;
  SearchView all;

  struct Shared {
    FixedArray<int,
               (on_gpu ? tuning::search_threads / wave_width : 1) * Expansion::words + lane_padding>
        words;
  };

  DEKKO_FLAT_KERNEL void operator()(int event, const Team& team) const {
    const EventSearch search(batch, all, event);
    const int wave = uniform(team.rank() / for_each_workers),
              waves = team.size() / for_each_workers;
    Shared on_stack;
    Expansion expansion(detector, search, team.shared(on_stack).words + wave * Expansion::words);
    int end = search.lengths->end_of(wide_levels);
    for (int begin = search.lengths->end_of(wide_levels - 1);;) {
      const int share =
          ceil_div(end - begin, waves * Expansion::nodes_per_step) * Expansion::nodes_per_step;
      expansion.expand(begin, begin + wave * share, min(begin + (wave + 1) * share, end),
                       begin == end);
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
  const int waves_per_event = tuning::shares_levels ? min(wanted, enough) : 1;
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

void place_nodes(const ExecutionSpace& exec, const BatchView& batch, const SearchView& all) {
  launch_thread_groups(
      "dekko::cluster::placement", exec, batch.events, threads_per_event(batch, 4),
      KOKKOS_LAMBDA(int event, const ThreadGroup& threads) {
        const EventSearch search(batch, all, event);
        const int core_end = search.lengths->core();
        const int nodes = core_end + search.lengths->terminals;
        threads.for_each(0, nodes, [&](int i) {
          const int node = search.node_of(i, core_end),
                    later = search.node_of(min(i + 48, nodes - 1), core_end);
          if (prefetches) prefetch(search.tags + search.row_of(search.nodes[later].path.cell));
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
  find_clusters(exec, detector_, batch, search);
  place_nodes(exec, batch, search);
}

void Grower::collect(const ExecutionSpace& exec, const BatchView& batch, const SearchView& search,
                     const GroupsView& groups) {
  launch_thread_groups(
      "dekko::cluster::collect_grown", exec, batch.events, threads_per_event(batch, 4),
      KOKKOS_LAMBDA(int event, const ThreadGroup& threads) {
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
