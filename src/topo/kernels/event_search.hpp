/// The nodes of one event's search: their claims on cells, and the union-find over them.
#pragma once

#include <cstddef>

#include "topo/kernels/grow.hpp"

namespace dekko::topo {

DEKKO_INLINE bool precedes(const Path& a, const Path& b) {
  // Without branches, which a CPU could not predict.
  return (a.depth < b.depth) | ((a.depth == b.depth) & (a.seed_rank > b.seed_rank));
}

/// One event's part of the search.
struct EventSearch {
  using ThreadGroup = kernel::ThreadGroup;

  DEKKO_INLINE EventSearch(const BatchView& batch, const SearchView& all, int event)
      : row_of(batch.rows_of(event)),
        tags(batch.tags),
        nodes(all.nodes + row_of.first),
        parents(all.parents + row_of.first),
        sizes(all.sizes + row_of.first),
        lengths(all.lengths + event),
        last(static_cast<int>(std::int64_t{batch.first_row(event + 1)} - row_of.first - 1)) {}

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
  DEKKO_INLINE void queue(kernel::Mask growable, kernel::Mask terminal, kernel::Ints cell) const {
    using namespace kernel;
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

  /// Gives a node the next place in its cluster.
  DEKKO_INLINE void place(int node, int cell, int root) const {
    nodes[node].placement = {cell, ThreadGroup::next(&sizes[root]), root, -1};
  }

  /// Turns a cell that paths reached in this level into a node with the best of them.
  DEKKO_INLINE void settle(int node) const {
    const int cell = nodes[node].path.cell;
    int& tag = tags[row_of(cell)];
    const int from = tag::node(tag);
    const Path best = nodes[from].path;
    nodes[node].path = {cell, best.depth + 1, best.seed_rank};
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

}  // namespace dekko::topo
