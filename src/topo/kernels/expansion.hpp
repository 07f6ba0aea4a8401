/// One level of the search from the seeds, as wave code.
#pragma once

#include "topo/kernels/event_search.hpp"

namespace dekko::topo {

/// Pairs that wait to be acted on, so that a GPU's lanes do the same thing together.
class WaitingPairs {
 public:
  static constexpr int room = 2 * tuning::waiting_links + kernel::lane_padding;
  static constexpr int words = 2 * room;

  DEKKO_INLINE explicit WaitingPairs(Span<int> memory)
      : firsts_(kernel::subspan(memory, 0, room)), seconds_(kernel::subspan(memory, room, room)) {}

  DEKKO_INLINE void add(kernel::Mask lanes, kernel::Ints first, kernel::Ints second) {
    const kernel::Compaction added(lanes);
    added.store(firsts_ + n_, first);
    added.store(seconds_ + n_, second);
    n_ += added.count();
  }
  DEKKO_INLINE int size() const { return n_; }

  /// Takes up to `tuning::waiting_links` out, for act(firsts, seconds, n).
  template <class Act>
  DEKKO_INLINE void take(const Act& act) {
    const int n = core::min(n_, +tuning::waiting_links);
    n_ -= n;
    kernel::sync_wave();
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
  static constexpr int nodes_per_step = kernel::wave_width / width;
  static constexpr int words = 2 * WaitingPairs::words + tuning::waiting_links;

  DEKKO_INLINE Expansion(const DetectorView& detector, const EventSearch& search, Span<int> memory)
      : detector_(detector),
        search_(search),
        claims_(memory),
        touching_(memory + WaitingPairs::words),
        met_(memory + 2 * WaitingPairs::words) {}

  /// Makes all claims of one wave's part of a level. Its merges may wait for a later call, unless
  /// this `is_last`.
  DEKKO_INLINE void expand(kernel::Segment level, int wave, int waves, bool is_last) {
    using namespace kernel;
    const int share = ceil_div(level.end - level.begin, waves * nodes_per_step) * nodes_per_step;
    const int begin = level.begin + wave * share, end = min(begin + share, level.end);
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
                        ((stage == int{tag::edge}) & (other >= level.begin)),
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
    using namespace kernel;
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

}  // namespace dekko::topo
