/// Regrowing one parent from its maxima, as the work of a team.
///
/// A new cluster goes by the index of its leading member. Most cells are reached by one cluster
/// alone, and take it. The others look back along their links and choose, which needs no atomic
/// operation.
#pragma once

#include "kernel/team.hpp"
#include "topo/kernels/maxima.hpp"

namespace dekko::topo {

struct alignas(16) RegrowState {
  static constexpr int unclaimed = INT_MAX;
  /// Added to the round of a shared cell, so that one comparison finds the cells that may spread.
  static constexpr int shared = 1 << 30;

  /// Its energy rank, with the member in place of the cell. Members are sorted, so both order
  /// alike.
  std::uint64_t rank;
  int first;  ///< Its cluster, or -1.
  int round;  ///< In which it was claimed.
};

/// What the frontier has made of a member: `open`, `contested`, `closed`, or twice the one cluster
/// that reached it plus the parity of its round.
namespace claim {
inline constexpr int open = -1;
inline constexpr int contested = -2;
inline constexpr int closed = -3;
}  // namespace claim

/// A member's places in its new clusters and, if it leads one, that cluster's.
struct ChildPlaces {
  int second = -1;  ///< Its other cluster, if it is shared.
  int first_place = 0;
  int second_place = 0;
  int size = 0;
  GroupPlace cluster = {};
};

struct EarliestMember {
  std::uint64_t rank = 0;

  DEKKO_INLINE void merge(const EarliestMember& other) { rank = core::max(rank, other.rank); }
};

struct EarliestRound {
  int round;

  DEKKO_INLINE void merge(const EarliestRound& other) { round = core::min(round, other.round); }
};

struct RegrowView {
  DetectorView detector;
  BatchView batch;
  GroupsView parents;
  PeaksView peaks;
  bool share;
  /// One maximum would reach all of its parent.
  bool connected;
  Span<RegrowState> states;
  Span<ChildPlaces> places;
  Span<int> claims;
  Span<int> queue;  ///< Each parent's members in the order of their rounds, from its `begin`.
  Span<int> split_parents;  ///< The status counts them.
};

class Regrowth {
 public:
  /// Links that each GPU thread takes at once.
  static constexpr int links_at_once = 5;

  struct Counters {
    int queued;
    int rest;
    int task;
    GroupPlace next;
  };
  /// A team's own memory. Every round waits for the queue and the claims several times over.
  struct OwnMemory {
    Counters& counters;
    Span<int> queue, claims;
    int room;  ///< In each, for a parent's members.
  };

  DEKKO_INLINE Regrowth(const RegrowView& all, const kernel::Team& team, int group,
                        const OwnMemory& own)
      : all_(all),
        team_(team),
        group_(group),
        parent_(all.parents.segment(group)),
        row_of_(all.batch.rows_of(all.parents.groups[group].event)),
        queue_(own_part(all.queue, own.queue, own.room)),
        claims_(own_part(all.claims, own.claims, own.room) - parent_.begin),
        counters_(own.counters) {}

  /// If the parent splits, lists it and allocates its children in the status.
  DEKKO_INLINE void run() const {
    const int peaks = enlist_peaks();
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
    start();
    give_places(spread(peaks) < parent_.end - parent_.begin);
    Status& status = *all_.batch.status;
    allocate_groups(
        team_, counters_.next, &status.split, &status.longest_split, parent_.begin, parent_.end,
        [&](int i) { return all_.places[i].size; },
        [&](int i, GroupPlace given) { all_.places[i].cluster = given; });
    if (!team_.leads()) return;
    group.row = -1;
    all_.split_parents[Kokkos::atomic_fetch_add(&status.split_parents, 1)] = group_;
  }

 private:
  DEKKO_INLINE Span<int> own_part(Span<int> of_all, Span<int> on_chip, int room) const {
    const int n = parent_.end - parent_.begin;
    return kernel::subspan(n <= room ? on_chip : of_all + parent_.begin, 0, n);
  }

  DEKKO_INLINE bool is_peak(int i) const { return all_.peaks.of_member[i] >= Peak::primary; }

  /// The length of the queue, once all have added to it.
  DEKKO_INLINE int queued() const {
    team_.barrier();
    const int length = kernel::ThreadGroup::peek(&counters_.queued);
    team_.barrier();
    return length;
  }

  DEKKO_INLINE int enlist_peaks() const {
    if (team_.leads()) {
      counters_.queued = 0;
      counters_.rest = INT_MAX;
    }
    team_.barrier();
    team_.for_each(parent_.begin, parent_.end, [&](int i) {
      if (is_peak(i)) queue_[kernel::ThreadGroup::next(&counters_.queued)] = i;
    });
    return queued();
  }

  DEKKO_INLINE void start() const {
    const Span<const Member> members = all_.parents.members;
    team_.for_each(parent_.begin, parent_.end, [&](int i) {
      all_.detector.prefetch_links(i, parent_.end, [&](int j) { return members[j].cell; });
      kernel::prefetch(all_.batch.tags + row_of_(members[i].cell));
      all_.states[i] = {energy_rank(members[i].energy, i), is_peak(i) ? i : -1,
                        is_peak(i) ? 0 : +RegrowState::unclaimed};
      all_.places[i] = {};
      claims_[i] = is_peak(i) ? +claim::closed : +claim::open;
    });
    team_.barrier();
  }

  // These two take a scalar or lanes.
  template <class Cell>
  DEKKO_INLINE Cell tag_of(Cell cell) const {
    return kernel::gather(all_.batch.tags, row_of_(cell));
  }
  /// The member that a tag names. A cell outside the parent reads as `own`.
  template <class Tag>
  DEKKO_INLINE Tag sibling(Tag tag, int own) const {
    return core::select(holds(parent_, ~tag), ~tag, Tag{} + own);
  }

  /// f(state) for each member that links to `own`, whose cell has these sources.
  template <class F>
  DEKKO_INLINE void look_back(const kernel::Subwarp& subwarp, int own, LinkSpan span,
                              const F& f) const {
    subwarp.for_each_at_least_once<links_at_once>(
        span.begin, span.end, [&](int link) { return all_.detector.sources[link]; },
        [&](int cell) { return tag_of(cell); },
        [&](int tag) { return all_.states[sibling(tag, own)]; }, f);
  }

  struct Choice {
    int first;
    int second;
  };

  /// A member of an earlier round that links to `own` and may spread is of the last round, or it
  /// would have claimed it sooner. Only the first shared frontier spans several rounds.
  DEKKO_INLINE Choice choose(const kernel::Subwarp& subwarp, int own, int cell, int round) const {
    const LinkSpan span = all_.detector.source_spans[cell];
    const bool spreading = round >= RegrowState::shared;
    int before = round;
    if (spreading) {
      EarliestRound earliest{round};
      look_back(subwarp, own, span, [&](const RegrowState& from) { earliest.merge({from.round}); });
      before = subwarp.merged(earliest).round + 1;
    }
    const auto earliest_but = [&](int cluster) {
      EarliestMember earliest;
      look_back(subwarp, own, span, [&](const RegrowState from) {
        const bool counts = (from.round < before) & (from.first != cluster);
        earliest.merge({from.rank & -static_cast<std::uint64_t>(counts)});
      });
      return static_cast<int>(subwarp.merged(earliest).rank & 0xFFFFFFFF);
    };
    const int best = earliest_but(-1);
    const int first = all_.states[best].first;
    if (spreading) return {first, all_.places[best].second};
    return {first, all_.share ? all_.states[earliest_but(first)].first : -1};
  }

  /// Gives a member that was reached in `round` its clusters. Returns the first, or -1 if it is not
  /// to spread now.
  DEKKO_INLINE int settle(const kernel::Subwarp& subwarp, int own, int cell, int round) const {
    const int claimed = kernel::ThreadGroup::peek(&claims_[own]);
    const bool spreading = round >= RegrowState::shared;
    const Choice choice = spreading || claimed == claim::contested
                              ? choose(subwarp, own, cell, round)
                              : Choice{claimed >> 1, -1};
    subwarp.sync();
    if (subwarp.leads()) {
      kernel::ThreadGroup::publish(&claims_[own], claim::closed);
      all_.states[own].first = choice.first;
      all_.states[own].round = choice.second >= 0 ? round | RegrowState::shared : round;
      if (choice.second >= 0) all_.places[own].second = choice.second;
    }
    return spreading || choice.second < 0 ? choice.first : -1;
  }

  /// Claims what `own` links to for its cluster, and queues what was open.
  DEKKO_INLINE void reach_out(const kernel::Subwarp& subwarp, int own, int cell,
                              int claimed) const {
    const LinkSpan span = all_.detector.spans[cell];
    subwarp.for_each_match<links_at_once>(
        all_.detector.targets, span.begin, span.split_end,
        [&](kernel::Ints target) { return tag_of(target); },
        [&](kernel::Ints tag) {
          const kernel::Ints seen = kernel::gather(claims_, sibling(tag, own));
          // Or another cluster's of this round: not negative, of the same parity, and not the same.
          const kernel::Ints differs = seen ^ claimed;
          return (seen == +claim::open) | (((differs & (INT_MIN | 1)) == 0) & (differs != 0));
        },
        [&](int target) {
          const int to = ~tag_of(target);
          const int old =
              kernel::ThreadGroup::compare_exchange(&claims_[to], +claim::open, claimed);
          if (old == claim::open) {
            queue_[kernel::ThreadGroup::next(&counters_.queued)] = to;
          } else if (old != claimed) {
            kernel::ThreadGroup::publish(&claims_[to], claim::contested);
          }
        });
  }

  /// Rounds from the unshared cells, then rounds from the shared ones. A member enters the queue
  /// once, so they end. Returns the number of members that were reached.
  DEKKO_INLINE int spread(int peaks) const {
    const kernel::Subwarp subwarp(core::min(tuning::link_threads, kernel::for_each_workers));
    bool settled = true;  // True of the frontier with which either kind of rounds starts.
    int end = peaks;
    for (int round = 0, begin = 0; begin < end; ++round) {
      team_.for_each_in_subwarps<tuning::link_threads>(
          begin, end, [&](int at, const kernel::ThreadGroup&) {
            const int own = queue_[at];
            const int cell = all_.parents.members[own].cell;
            const bool waits = settled && round > 0 && all_.states[own].round < RegrowState::shared;
            const int first = waits     ? -1
                              : settled ? all_.states[own].first
                                        : settle(subwarp, own, cell, round);
            if (first >= 0) reach_out(subwarp, own, cell, 2 * first + (round & 1));
          });
      begin = end;
      end = queued();
      settled = begin == end && all_.share && round < RegrowState::shared &&
                end < parent_.end - parent_.begin;
      if (settled) {
        begin = 0;
        round += RegrowState::shared;
      }
    }
    return end;
  }

  /// What is unclaimed forms the rest cluster.
  DEKKO_INLINE void give_places(bool has_rest) const {
    using kernel::ThreadGroup;
    if (has_rest) {
      team_.for_each(parent_.begin, parent_.end, [&](int i) {
        if (all_.states[i].first < 0 && i < ThreadGroup::peek(&counters_.rest)) {
          Kokkos::atomic_fetch_min(&counters_.rest, i);
        }
      });
      team_.barrier();
    }
    int shared = 0;
    team_.for_each(parent_.begin, parent_.end, [&](int i) {
      const Span<ChildPlaces> places = all_.places;
      int& first = all_.states[i].first;
      if (first < 0) first = ThreadGroup::peek(&counters_.rest);
      places[i].first_place = ThreadGroup::next(&places[first].size);
      if (places[i].second < 0) return;
      places[i].second_place = ThreadGroup::next(&places[places[i].second].size);
      ++shared;
    });
    if (shared > 0) Kokkos::atomic_add(&all_.batch.status->shared_cells, shared);
  }

  const RegrowView& all_;
  const kernel::Team& team_;
  int group_;
  kernel::Segment parent_;
  RowFinder row_of_;
  Span<int> queue_;
  Span<int> claims_;  ///< By member.
  Counters& counters_;
};

}  // namespace dekko::topo
