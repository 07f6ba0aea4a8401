/// Regrowing one parent from its maxima, as the work of a team.
///
/// A new cluster goes by the index of its leading member. In each round, the frontier bids for the
/// members that it links to. Each of those keeps its earliest bidder, and the earliest of another
/// cluster, which no order of the bids changes.
#pragma once

#include "kernel/staged_loop.hpp"
#include "kernel/team.hpp"
#include "topo/kernels/maxima.hpp"

namespace dekko::topo {

/// A member's new clusters, and its places in them.
struct alignas(16) ChildPlaces {
  int first;
  int second;  ///< -1 unless it is shared.
  int first_place, second_place;
};

struct Child {
  GroupPlace place;
  int size;
};

/// What a team keeps of each member while it regrows their parent.
struct RegrowWords {
  static constexpr int arrays = 3;

  /// -1, then the earliest bidder, and once the member is settled, -2 less its cluster.
  Span<int> earliest;
  /// -1, then the earliest bidder of another cluster, and once the member is settled, its round.
  Span<int> other;
  /// The members in the order of their rounds. In the end, the size of the cluster that each leads.
  Span<int> queue;

  /// Of `arrays` times `stride` words, n from `first` on in each array.
  DEKKO_INLINE static RegrowWords in(Span<int> words, int stride, int first, int n) {
    const auto array = [&](int i) { return kernel::subspan(words, i * stride + first, n); };
    return {array(0), array(1), array(2)};
  }
};

struct RegrowView {
  DetectorView detector;
  BatchView batch;
  GroupsView parents;
  PeaksView peaks;
  bool share;
  /// One maximum would reach all of its parent.
  bool connected;
  Span<int> words;  ///< RegrowWords, for parents that a team has no room for.
  Span<ChildPlaces> places;
  Span<Child> children;  ///< By leading member.
};

class Regrowth {
 public:
  struct Counters {
    int queued;
    int rest;
    int task;
    GroupPlace next;
  };

  DEKKO_INLINE Regrowth(const RegrowView& all, const kernel::Team& team, int group,
                        Counters& counters, const RegrowWords& words)
      : all_(all),
        team_(team),
        group_(group),
        parent_(all.parents.segment(group)),
        row_of_(all.batch.rows_of(all.parents.groups[group].event)),
        earliest_(words.earliest - parent_.begin),
        other_(words.other - parent_.begin),
        queue_(words.queue),
        counters_(counters) {}

  /// If the parent splits, marks it and allocates its children in the status.
  DEKKO_INLINE void run() const {
    const int peaks = start();
    Group& group = all_.parents.groups[group_];
    if (peaks == 0) return;
    if (peaks == 1 && all_.connected) {
      const int lead = all_.parents.members[queue_[0]].cell;
      if (team_.leads() && lead != group.lead) {
        group.lead = lead;
        group.samplings = 0;  // Its phi depends on the lead.
      }
      return;
    }
    if (kernel::prefetches) prefetch();
    if (team_.size() == tuning::most_regrow_threads) touch_links();
    give_places(spread(peaks) < size());
    Status& status = *all_.batch.status;
    allocate_groups(
        team_, counters_.next, &status.split, &status.longest_split, parent_.begin, parent_.end,
        [&](int i) { return size_of(i); },
        [&](int i, GroupPlace given) {
          all_.children[i] = {given, size_of(i)};
        });
    if (team_.leads()) group.row = Group::split;
  }

 private:
  static constexpr int nobody = -1;
  /// Added to the round of a shared cell.
  static constexpr int shared = 1 << 30;

  DEKKO_INLINE int size() const { return parent_.end - parent_.begin; }

  /// Of a member that is settled.
  DEKKO_INLINE int cluster_of(int i) const { return -2 - earliest_[i]; }
  DEKKO_INLINE int round_of(int i) const { return other_[i]; }
  DEKKO_INLINE int& size_of(int cluster) const { return queue_[cluster - parent_.begin]; }

  DEKKO_INLINE void settle(int i, int cluster, int round) const {
    earliest_[i] = -2 - cluster;
    other_[i] = round;
  }

  /// Settles and queues the maxima, and returns their number.
  DEKKO_INLINE int start() const {
    if (team_.leads()) {
      counters_.queued = 0;
      counters_.rest = INT_MAX;
    }
    team_.barrier();
    team_.for_each(parent_.begin, parent_.end, [&](int i) {
      earliest_[i] = other_[i] = nobody;
      if (all_.peaks.of_member[i] < Peak::primary) return;
      settle(i, i, 0);
      queue_[kernel::ThreadGroup::add(&counters_.queued, 1)] = i;
    });
    team_.barrier();
    const int peaks = kernel::ThreadGroup::peek(&counters_.queued);
    team_.barrier();
    return peaks;
  }

  DEKKO_INLINE void prefetch() const {
    const auto cell_at = [&](int i) { return all_.parents.members[i].cell; };
    for (int i = parent_.begin; i < parent_.end; ++i)
      kernel::prefetch(all_.detector.spans + cell_at(i));
    for (int i = parent_.begin; i < parent_.end; ++i) {
      all_.detector.prefetch_targets(cell_at(i));
      kernel::prefetch(all_.batch.tags + row_of_(cell_at(i)));
    }
  }

  /// A GPU's rounds then find them in its first cache.
  DEKKO_INLINE void touch_links() const {
    int touched = 0;
    team_.for_each_at_least_once<3>(
        parent_.begin, parent_.end, [&](int i) { return all_.parents.members[i].cell; },
        [&](int cell) { return all_.detector.spans[cell]; },
        [&](LinkSpan span) {
          const bool has_links = span.begin < span.split_end;
          touched |= kernel::touch(all_.detector.targets + span.begin, has_links) |
                     kernel::touch(all_.detector.targets + (span.split_end - 1), has_links);
        });
    kernel::await(touched);
  }

  /// The member in a cell, or `own` if that is outside the parent.
  DEKKO_INLINE kernel::Ints sibling_in(kernel::Ints cell, int own) const {
    const kernel::Ints member = ~kernel::gather(all_.batch.tags, row_of_(cell));
    return core::select(holds(parent_, member), member, kernel::Ints{} + own);
  }

  struct Bidder {
    /// Members are sorted by cell, so this is the energy order. Only the first shared frontier
    /// spans several rounds.
    DEKKO_INLINE bool precedes(const Bidder& other) const {
      const bool is_higher =
          (energy > other.energy) | ((energy == other.energy) & (member > other.member));
      return (round < other.round) | ((round == other.round) & is_higher);
    }

    int member, round;
    float energy;
  };

  DEKKO_INLINE Bidder bidder(int i) const {
    return {i, round_of(i), all_.parents.members[i].energy};
  }

  /// Wave code. If `wanted`, puts a bidder in the place of a later one, or of nobody. Returns the
  /// one that it has met there, or else itself.
  DEKKO_INLINE Bidder outbid(bool wanted, int* place, Bidder own) const {
    using kernel::ThreadGroup;
    // All threads go round together. After a loop of their own, a GPU's wave would stay in pieces.
    DEKKO_ROLLED
    for (int seen = wanted ? ThreadGroup::peek(place) : own.member;;) {
      const Bidder met = bidder(seen == nobody ? own.member : seen);
      const bool wins = wanted & ((seen == nobody) | own.precedes(met));
      const int old = ThreadGroup::compare_exchange_if(wins, place, seen, own.member);
      wanted = old != seen;
      if (!kernel::any_worker(wanted)) return {seen, met.round, met.energy};
      seen = old;
    }
  }

  /// Wave code, where each thread has a bid or none. Of two bidders from different clusters, the
  /// later one bids for the other place. One from the winner's cluster gets there only after losing
  /// to an earlier one, which gets there too.
  DEKKO_INLINE void bid(bool has_bid, const Bidder& own, int to) const {
    const Bidder met = outbid(has_bid, &earliest_[to], own);
    const bool is_first = met.member == nobody;
    kernel::ThreadGroup::append_if(is_first, queue_, &counters_.queued, size(), to);
    const bool is_contested =
        cluster_of(is_first ? own.member : met.member) != cluster_of(own.member) && all_.share &&
        own.round < shared;
    if (!kernel::any_worker(is_contested)) return;
    const Bidder later = (own.precedes(met) & is_contested) ? Bidder(met) : Bidder(own);
    outbid(is_contested, &other_[to], later);
  }

  /// For one thread. A member's first bid needs no comparison, so those are made first.
  DEKKO_INLINE void make_listed_bids(Span<int> bidders, Span<int> wanted, int n) const {
    using kernel::ThreadGroup;
    const Span<int> earliest = earliest_, queue = queue_;
    const int room = size();
    int queued = counters_.queued, later = 0;
    for (int i = 0; i < n; ++i) {
      const int from = bidders[later] = bidders[i], to = wanted[later] = wanted[i];
      const bool is_first = ThreadGroup::take_if_free(&earliest[to], from) == nobody;
      ThreadGroup::append_if(is_first, queue, &queued, room, to);
      later += static_cast<int>(!is_first);
    }
    counters_.queued = queued;
    for (int i = 0; i < later; ++i) bid(true, bidder(bidders[i]), wanted[i]);
  }

  /// Wave code: this wave's part of the queue from `begin` to `end` bids, if it is of one kind. A
  /// step takes some links of each of a few members.
  DEKKO_INLINE void bid_for_links(int begin, int end, bool from_shared) const {
    using namespace kernel;
    constexpr int width = tuning::bid_width, steps = tuning::bid_steps,
                  per_wave = wave_width / width;
    static_assert(tuning::lists_bids ? steps == 1 : block_width == 1);
    struct Work {
      int member;
      Kokkos::Array<Ints, steps> linked;
      unsigned open;  ///< A bit for each of those that is not settled.
    };
    const int nth = for_each_worker() / width, stride = team_.waves() * per_wave;
    int first = uniform(begin) + team_.wave() * per_wave, links_done = 0;
    const auto find_links = [&](Work& w) DEKKO_INLINE_LAMBDA {
      const int member = queue_[min(first + nth, end - 1)];
      const bool bids = first + nth < end && (round_of(member) >= shared) == from_shared;
      if (!any_worker(bids)) {
        first += stride;
        return false;
      }
      w.member = member;
      const int cell = all_.parents.members[member].cell;
      const LinkSpan span = all_.detector.spans[cell];
      // That of lane 0, if that were among this member's lanes.
      const int link = span.begin + links_done - nth * width;
      const auto live = [&](int step) {
        return lanes_before(link + step * width, bids ? span.split_end : span.begin);
      };
      // An idle lane has the member's own cell, which is settled.
      for (int k = 0; k < steps; ++k)
        w.linked[k] =
            blend(live(k), load(all_.detector.targets, link + k * width, live(k)), splat(cell));
      const bool has_more = any(live(steps));
      links_done = has_more ? links_done + steps * width : 0;
      first += has_more ? 0 : stride;
      return true;
    };
    if constexpr (tuning::lists_bids) {
      FixedArray<int, staged_steps * wave_width + lane_padding> bidders, wanted;
      while (first < end) {
        int steps_left = staged_steps, n = 0;
        while_staged<Work>(
            [&] { return first < end && steps_left > 0; },
            [&](Work& w) DEKKO_INLINE_LAMBDA { return find_links(w) && steps_left-- > 0; },
            [&](Work& w) DEKKO_INLINE_LAMBDA { w.linked[0] = sibling_in(w.linked[0], w.member); },
            [&](const Work& w) DEKKO_INLINE_LAMBDA {
              const Compaction open(gather(earliest_, w.linked[0]) >= +nobody);
              open.store(bidders + n, splat(w.member));
              open.store(wanted + n, w.linked[0]);
              n += open.count();
            });
        make_listed_bids(bidders + 0, wanted + 0, n);
      }
    } else {
      const auto find_open = [&](Work& w) DEKKO_INLINE_LAMBDA {
        for (int k = 0; k < steps; ++k) w.linked[k] = sibling_in(w.linked[k], w.member);
        w.open = 0;
        for (int k = 0; k < steps; ++k)
          w.open |= block_bits(gather(earliest_, w.linked[k]) >= +nobody) << k;
      };
      const auto make_bids = [&](const Work& w) DEKKO_INLINE_LAMBDA {
        const Bidder own = bidder(w.member);
        DEKKO_ROLLED
        for (unsigned open = w.open; any_worker(open != 0); open &= open - 1) {
          const unsigned bit = open & -open;
          int to = in_block(w.linked[0], 0);
          for (int k = 1; k < steps; ++k) to = bit >> k != 0 ? in_block(w.linked[k], 0) : to;
          bid(open != 0, own, to);
        }
      };
      while_staged<Work>([&] { return first < end; }, find_links, find_open, make_bids);
    }
  }

  /// Gives a member that was reached in `round` the clusters of its bidders.
  DEKKO_INLINE void accept_bids(int own, int round) const {
    const int best = earliest_[own], other = other_[own];
    const int second = round >= shared   ? all_.places[best].second
                       : other != nobody ? cluster_of(other)
                                         : -1;
    if (second >= 0) all_.places[own].second = second;
    settle(own, cluster_of(best), second >= 0 ? round | shared : round);
  }

  /// Rounds from the unshared cells, then rounds from the shared ones. A member enters the queue
  /// once, so they end. Returns the number of members that were reached.
  DEKKO_INLINE int spread(int peaks) const {
    int end = peaks;
    for (int round = 1, begin = 0; begin < end && end < size(); ++round) {
      bid_for_links(begin, end, round >= shared);
      team_.barrier();
      begin = end;
      end = kernel::ThreadGroup::peek(&counters_.queued);
      team_.for_each(begin, end, [&](int at) { accept_bids(queue_[at], round); });
      team_.barrier();
      if (begin == end && all_.share && round < shared) {
        begin = 0;
        round += shared;
      }
    }
    return end;
  }

  /// What was not reached forms the rest cluster.
  DEKKO_INLINE void give_places(bool has_rest) const {
    using kernel::ThreadGroup;
    team_.for_each(parent_.begin, parent_.end, [&](int i) {
      size_of(i) = 0;
      if (has_rest && earliest_[i] == nobody && i < ThreadGroup::peek(&counters_.rest))
        Kokkos::atomic_fetch_min(&counters_.rest, i);
    });
    team_.barrier();
    int shared_cells = 0;
    team_.for_each(parent_.begin, parent_.end, [&](int i) {
      const int first = earliest_[i] == nobody ? counters_.rest : cluster_of(i);
      const int second = round_of(i) >= shared ? all_.places[i].second : -1;
      all_.places[i] = {first, second, ThreadGroup::add(&size_of(first), 1),
                        second >= 0 ? ThreadGroup::add(&size_of(second), 1) : 0};
      shared_cells += static_cast<int>(second >= 0);
    });
    if (shared_cells > 0) Kokkos::atomic_add(&all_.batch.status->shared_cells, shared_cells);
  }

  const RegrowView& all_;
  const kernel::Team& team_;
  int group_;
  kernel::Segment parent_;
  RowFinder row_of_;
  Span<int> earliest_, other_;  ///< By member.
  Span<int> queue_;
  Counters& counters_;
};

}  // namespace dekko::topo
