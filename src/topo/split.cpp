#include "topo/split.hpp"

namespace dekko::topo {
namespace {

using namespace core;

/// GPU threads for one walk of the veto, for one parent, and for the links of one cell.
constexpr int walk_threads = 128;
constexpr int walk_squad = 4;
constexpr int regrow_threads = 1024;
constexpr int regrow_squad = 4;

constexpr Claim no_claim = ~Claim{0};
DEKKO_INLINE Claim claim_of(int best, int other) {
  return Claim{static_cast<unsigned>(other)} << 32 | static_cast<unsigned>(best);
}
DEKKO_INLINE int best_of(Claim claim) { return static_cast<int>(claim); }
DEKKO_INLINE int other_of(Claim claim) { return static_cast<int>(claim >> 32); }

/// The visited cells of one walk: a hash table that is at most half full, and a queue of its
/// places. All words are -1 between walks.
struct Arena {
  static constexpr int words_per_cell = 6;

  DEKKO_INLINE Arena(int* words, int cells)
      : capacity(cells), table(words), queue(table + 4 * cells), last(queue + 2 * cells - 2) {}

  /// False if the cell was visited before, or if there is no room.
  DEKKO_INLINE bool visit(int cell) const {
    if (Crew::peek(last) + 1 >= capacity) return false;
    const unsigned mask = 4U * capacity - 1;
    for (unsigned place = (cell * 0x9E3779B1U >> 12) + cell;; ++place) {
      const int old = Crew::compare_exchange(table + (place & mask), -1, cell);
      if (old == cell) return false;
      if (old >= 0) continue;
      queue[Crew::next(last) + 1] = static_cast<int>(place & mask);
      return true;
    }
  }
  DEKKO_INLINE int* hit() const { return last + 1; }

  int capacity;
  int* table;
  int* queue;
  int* last;  ///< Of the queue.
};

struct Split {
  DetectorView detector;
  BatchView batch;
  GroupsView parents;
  SplitCuts cuts;
  Standing* standings;
  Berth* berths;
  Claim* claims;
  int* queue;  ///< First the secondary maxima; then each parent's frontiers, from its `begin`.
  ParentState* states;
  int* peaked;

  DEKKO_INLINE void start(int i) const {
    const Member member = parents.members[i];
    const Group& parent = parents.groups[member.group];
    if (i == 0) {
      Status& status = *batch.status;
      status.split = 0;
      status.shared_cells = status.secondary_maxima = status.peaked_parents = 0;
      status.walk_overflowed = 0;
    }
    if (parent.row < 0) return;
    if (i == parent.begin) states[member.group] = {};
    const RowFinder row_of = batch.rows_of(parent.event);
    if (!on_gpu) prefetch(batch.tags + row_of(parents.cell_ahead(i, 24)));
    batch.tags[row_of(member.cell)] = ~i;
    standings[i] = {member.energy};
    berths[i] = {};
  }

  /// role::primary, role::secondary, or 0 for a cell whose height is 0.
  DEKKO_INLINE int role_of(int cell, int row, float energy) const {
    if (!(energy > 0 || cuts.abs_energy) || is_bad(batch.status_of(row), cuts.predicted_as_good)) {
      return 0;
    }
    return detector.addresses[cell].traits & (role::primary | role::secondary);
  }

  DEKKO_INLINE void test_for_maximum(int i) const {
    const Member member = parents.members[i];
    const float height = core::abs(member.energy);
    if (height < cuts.energy) return;
    const Group& parent = parents.groups[member.group];
    const RowFinder row_of = batch.rows_of(parent.event);
    const int role = role_of(member.cell, row_of(member.cell), member.energy);
    if (role == 0 || parent.row < 0) return;
    const int rivals = role | role::primary;
    const Segment siblings = parents.segment(member.group);
    const LinkSpan span = detector.spans[member.cell];
    int neighbours = 0;
    for (int link = span.begin; link < span.end; ++link) {
      const int cell = detector.targets[link];
      const int row = row_of(cell);
      if (!holds(siblings, ~batch.tags[row])) continue;
      ++neighbours;
      const float energy = batch.in.energy[row];
      if (core::abs(energy) >= height && (role_of(cell, row, energy) & rivals) != 0) return;
    }
    if (neighbours < cuts.neighbours) return;
    berths[i].peak = role == role::primary ? Peak::primary : Peak::secondary;
    if (role != role::primary) {
      queue[Kokkos::atomic_fetch_add(&batch.status->secondary_maxima, 1)] = i;
    }
    if (Kokkos::atomic_exchange(&states[member.group].has_peak, 1) == 0) {
      peaked[Kokkos::atomic_fetch_add(&batch.status->peaked_parents, 1)] = member.group;
    }
  }

  /// By round, then in energy order. Members of different parents compare by cell in `vetoes`.
  DEKKO_INLINE static bool earlier(const Standing& a, int a_index, const Standing& b, int b_index) {
    if (a.round != b.round) return a.round < b.round;
    return (a.energy > b.energy) | ((a.energy == b.energy) & (a_index > b_index));
  }

  DEKKO_INLINE bool vetoes(int tag, int cell, const Member& maximum) const {
    if (tag >= 0) return false;
    // A vetoed maximum counts as a secondary one, so it is no matter which walk ends first.
    const Peak peak = berths[~tag].peak;
    return peak == Peak::primary ||
           (peak != Peak::none && earlier(standings[~tag], cell, {maximum.energy}, maximum.cell));
  }

  /// A cell is visited once, so the walk ends on any graph.
  DEKKO_INLINE void walk(const Team& team, const Arena& arena, int from, LinksView links) const {
    const Member maximum = parents.members[from];
    const RowFinder row_of = batch.rows_of(parents.groups[maximum.group].event);
    if (team.leads()) arena.visit(maximum.cell);
    team.barrier();
    int end = 1;
    bool hit = false;
    for (int begin = 0; begin < end && !hit;) {
      team.for_each_in_squads<walk_squad>(begin, end, [&](int i, const Crew& squad) {
        const int source = Crew::peek(arena.table + arena.queue[i]);
        squad.for_each(links.offsets[source], links.offsets[source + 1], [&](int link) {
          const int cell = links.targets[link];
          const int tag = batch.tags[row_of(cell)];
          if (arena.visit(cell) && vetoes(tag, cell, maximum)) *arena.hit() = 1;
        });
      });
      team.barrier();
      begin = end;
      end = Crew::peek(arena.last) + 1;
      hit = Crew::peek(arena.hit()) == 1;
      team.barrier();
    }
    team.for_each(0, end, [&](int i) {
      arena.table[arena.queue[i]] = -1;
      arena.queue[i] = -1;
    });
    if (team.leads()) {
      if (hit) berths[from].peak = Peak::vetoed;
      if (!hit && end >= arena.capacity) batch.status->walk_overflowed = 1;
      *arena.last = *arena.hit() = -1;
    }
    team.barrier();
  }

  /// `claim` with frontier member `from` added. The order of the additions does not matter.
  DEKKO_INLINE Claim with_member(Claim claim, int from, const Standing& own) const {
    // The first offer meets itself, which spares a CPU a branch that it could not predict.
    const int best = best_of(claim) + ((from + 1) & (best_of(claim) >> 31));
    const int other = other_of(claim);
    const Standing leader = standings[best];
    const bool leads = earlier(own, from, leader, best);
    if (leader.first == own.first) return claim_of(best + ((from - best) & -int{leads}), other);
    if (leads) return claim_of(from, best);
    return other < 0 || earlier(own, from, standings[other], other) ? claim_of(best, from) : claim;
  }

  /// True for the first offer to a cell. Each retry follows another's success, so the loop ends.
  DEKKO_INLINE bool offer(int to, int from, const Standing& own) const {
    for (Claim seen = claims[to];;) {
      const Claim wanted = with_member(seen, from, own);
      if (on_gpu && wanted == seen) return false;
      const Claim old = Crew::compare_exchange(claims + to, seen, wanted);
      if (old == seen) return seen == no_claim;
      seen = old;
    }
  }

  DEKKO_INLINE void settle(int i, int round, bool spreading) const {
    const Claim claim = Crew::peek(claims + i);
    const Standing best = standings[best_of(claim)];
    Standing& own = standings[i];
    own.first = best.first;
    own.round = round;
    if (spreading) {
      own.second = best.second;
    } else if (cuts.share && other_of(claim) >= 0) {
      own.second = standings[other_of(claim)].first;
    }
  }

  /// Rounds from the unshared cells, then rounds from the shared ones. A member enters the queue
  /// once, so they end.
  DEKKO_INLINE void regrow(const Team& team, int group) const {
    const Segment parent = parents.segment(group);
    const RowFinder row_of = batch.rows_of(parents.groups[group].event);
    int* const frontier = queue + parent.begin;
    int* const queued = &states[group].queued;
    team.for_each(parent.begin, parent.end, [&](int i) {
      detector.prefetch_links(i, parent.end, [&](int j) { return parents.members[j].cell; });
      prefetch(batch.tags + row_of(parents.members[i].cell));
      claims[i] = no_claim;
      if (berths[i].peak != Peak::primary && berths[i].peak != Peak::secondary) return;
      standings[i].first = i;
      frontier[Crew::next(queued)] = i;
    });
    team.barrier();
    int end = Crew::peek(queued);
    team.barrier();
    if (end == 0) return;
    bool spreading = false;
    for (int round = 1, begin = 0; begin < end; ++round) {
      team.for_each_in_squads<regrow_squad>(begin, end, [&](int at, const Crew& squad) {
        const int from = frontier[at];
        const Standing own = standings[from];
        const int cell = parents.members[from].cell;
        if ((own.second >= 0) != spreading) return;
        const LinkSpan span = detector.spans[cell];
        const auto member_at = [&](int link) {
          return ~batch.tags[row_of(detector.targets[link])];
        };
        squad.for_each_where(
            span.begin, span.split_end,
            [&](int link) {
              // A cell of another parent reads as `from`, which is claimed.
              const int to = member_at(link);
              return standings[from ^ ((to ^ from) & -int{holds(parent, to)})].first < 0;
            },
            [&](int link) {
              if (offer(member_at(link), from, own)) frontier[Crew::next(queued)] = member_at(link);
            });
      });
      team.barrier();
      begin = end;
      end = Crew::peek(queued);
      team.for_each(begin, end, [&](int at) { settle(frontier[at], round, spreading); });
      team.barrier();
      if (begin == end && cuts.share && !spreading && end < parent.end - parent.begin) {
        spreading = true;
        begin = 0;
      }
    }
    give_places(team, group, end < parent.end - parent.begin);
  }

  DEKKO_INLINE void give_places(const Team& team, int group, bool has_rest) const {
    const Segment parent = parents.segment(group);
    int* const rest = &states[group].rest;
    if (has_rest) {
      team.for_each(parent.begin, parent.end, [&](int i) {
        if (standings[i].first < 0 && i < Crew::peek(rest)) Kokkos::atomic_fetch_min(rest, i);
      });
      team.barrier();
    }
    int shared = 0;
    team.for_each(parent.begin, parent.end, [&](int i) {
      Standing& own = standings[i];
      if (own.first < 0) own.first = Crew::peek(rest);
      berths[i].first_place = Crew::next(&berths[own.first].size);
      if (own.second < 0) return;
      berths[i].second_place = Crew::next(&berths[own.second].size);
      ++shared;
    });
    if (shared > 0) Kokkos::atomic_add(&batch.status->shared_cells, shared);
  }

  DEKKO_INLINE void allot_child(int i) const {
    const int group = parents.members[i].group;
    const Group& parent = parents.groups[group];
    if (parent.row < 0) return;
    const int size = states[group].queued > 0 ? berths[i].size
                     : i == parent.begin      ? parent.size
                                              : 0;
    if (size > 0)
      berths[i].cluster = allot(&batch.status->split, &batch.status->longest_split, size);
  }

  /// A shared member gets the weight 0 for now.
  DEKKO_INLINE void collect(int i, const GroupsView& children) const {
    const Member member = parents.members[i];
    const Group& parent = parents.groups[member.group];
    if (parent.row < 0) return;
    const auto put = [&](int leader, int place, float weight) {
      const Allotted child = berths[leader].cluster;
      children.members[child.begin + place] = {member.cell, child.group, member.energy, weight};
    };
    const auto lead = [&](int size, int cell, bool was_split) {
      const Allotted child = berths[i].cluster;
      children.groups[child.group] = {parent.event, child.begin, size,
                                      cell,         parent.seed, was_split};
    };
    if (states[member.group].queued == 0) {
      put(parent.begin, i - parent.begin, 1);
      if (i == parent.begin) lead(parent.size, parent.lead, false);
      return;
    }
    const Standing own = standings[i];
    put(own.first, berths[i].first_place, own.second < 0 ? 1 : 0);
    if (own.second >= 0) put(own.second, berths[i].second_place, 0);
    if (own.first == i) lead(berths[i].size, member.cell, true);
  }

  /// Wave code.
  DEKKO_INLINE Centroid centroid_of(const Member* members, int n) const {
    enum { x, y, z, weight, energy, terms };
    const auto sums = fold<Totals<terms>>(n, [&](Totals<terms>& sum, int i) {
      const Member member = members[i];
      const Position at = detector.positions[member.cell];
      const double unshared = double{member.weight} * member.energy;
      sum[x] += core::abs(unshared) * at.x;
      sum[y] += core::abs(unshared) * at.y;
      sum[z] += core::abs(unshared) * at.z;
      sum[weight] += core::abs(unshared);
      sum[energy] += unshared;
    });
    const double total = cuts.abs_energy ? core::abs(sums[energy]) : sums[energy];
    return {ratio(sums[x], sums[weight]), ratio(sums[y], sums[weight]),
            ratio(sums[z], sums[weight]), total > 0 ? total : 1};
  }

  /// Each of a shared cell's two members has a formula of its own, so the smaller stays precise.
  DEKKO_INLINE float weight_of(const Member& member, int event, const Centroid* centroids) const {
    const Standing standing = standings[~batch.tags[batch.rows_of(event)(member.cell)]];
    const int first = berths[standing.first].cluster.group;
    const Centroid own = centroids[member.group];
    const Centroid other =
        centroids[first != member.group ? first : berths[standing.second].cluster.group];
    const Position at = detector.positions[member.cell];
    const auto distance = [&](const Centroid& c) {
      return core::sqrt((at.x - c.x) * (at.x - c.x) + (at.y - c.y) * (at.y - c.y) +
                        (at.z - c.z) * (at.z - c.z));
    };
    const double q = clamp((distance(own) - distance(other)) / cuts.shower_scale, -10., 10.);
    return static_cast<float>(own.energy / (own.energy + other.energy * core::exp(q)));
  }
};

struct Walks {
  int* words;
  int arenas;
  int capacity;
};

/// Leaves the children allotted in the status.
void find_children(const ExecutionSpace& exec, const Split& split, Walks walks) {
  const int members = split.parents.sizes.items;
  launch_items(
      "dekko::cluster::start_split", exec, members, KOKKOS_LAMBDA(int i) { split.start(i); });
  launch_items(
      "dekko::cluster::maxima", exec, members, KOKKOS_LAMBDA(int i) { split.test_for_maximum(i); });
  launch_teams<walk_threads>(
      "dekko::cluster::veto", exec, walks.arenas, KOKKOS_LAMBDA(int first, const Team& team) {
        const Arena arena(
            walks.words + std::int64_t{first} * Arena::words_per_cell * walks.capacity,
            walks.capacity);
        const int tasks = 2 * split.batch.status->secondary_maxima;
        for (int task = first; task < tasks; task += walks.arenas) {
          const bool inward = task < tasks / 2;
          split.walk(team, arena, split.queue[inward ? task : task - tasks / 2],
                     inward ? split.detector.inward : split.detector.outward);
        }
      });
  const int teams = min(split.parents.sizes.segments,
                        on_gpu ? 4 * exec.concurrency() / regrow_threads : 16 * exec.concurrency());
  launch_teams<regrow_threads>(
      "dekko::cluster::regrow", exec, teams, KOKKOS_LAMBDA(int first, const Team& team) {
        for (int task = first; task < split.batch.status->peaked_parents; task += teams) {
          split.regrow(team, split.peaked[task]);
        }
      });
  launch_items(
      "dekko::cluster::allot_split", exec, members, KOKKOS_LAMBDA(int i) { split.allot_child(i); });
}

void weigh_shared(const ExecutionSpace& exec, const Split& split, const GroupsView& children,
                  Centroid* centroids) {
  launch_waves(
      "dekko::cluster::centroids", exec, children.sizes.segments, KOKKOS_LAMBDA(int index) {
        const Group& group = children.groups[index];
        if (!group.was_split) return;
        children.prefetch_ahead(group, split.detector.positions);
        const Centroid centroid = split.centroid_of(children.members + group.begin, group.size);
        once([&] { centroids[index] = centroid; });
      });
  launch_items(
      "dekko::cluster::share", exec, children.sizes.items, KOKKOS_LAMBDA(int i) {
        Member& member = children.members[i];
        if (member.weight != 0) return;
        member.weight = split.weight_of(member, children.groups[member.group].event, centroids);
      });
}

}  // namespace

int Splitter::reserve_walks(const ExecutionSpace& exec) {
  constexpr int cells_of_all_walks = 1 << 20;
  const int arenas = clamp(cells_of_all_walks / walk_capacity_, 1,
                           ceil_div(exec.concurrency(), on_gpu ? +walk_threads : 1));
  const std::int64_t words = std::int64_t{arenas} * Arena::words_per_cell * walk_capacity_;
  if (words > clean_arena_words_) {
    fill("dekko::cluster::clear_arenas", exec, arenas_.reserve(exec, words),
         static_cast<int>(words), -1);
    clean_arena_words_ = words;
  }
  return arenas;
}

void Splitter::reserve(const ExecutionSpace& exec, SortSizes parents, SortSizes children) {
  standings_.reserve(exec, parents.items);
  berths_.reserve(exec, parents.items);
  claims_.reserve(exec, parents.items);
  queue_.reserve(exec, parents.items);
  states_.reserve(exec, parents.segments);
  peaked_.reserve(exec, parents.segments);
  children_.reserve(exec, children);
  centroids_.reserve(exec, children.segments);
  reserve_walks(exec);
}

GroupsView Splitter::run(const ExecutionSpace& exec, const BatchView& batch,
                         const GroupsView& parents) {
  if (parents.sizes.items == 0) return parents;
  reserve(exec, parents.sizes, {});
  const Split split{detector_,         batch,          parents,        cuts_,
                    standings_.data(), berths_.data(), claims_.data(), queue_.data(),
                    states_.data(),    peaked_.data()};
  Status found;
  // No walk overflows once the capacity is above the number of cells.
  for (;; walk_capacity_ *= 4) {
    const int arenas = reserve_walks(exec);
    find_children(exec, split, {arenas_.data(), arenas, walk_capacity_});
    found = read_back(exec, batch.status);
    if (found.walk_overflowed == 0) break;
  }
  const GroupsView unsorted = children_.reserve(exec, found.split, found.longest_split);
  launch_items(
      "dekko::cluster::collect_split", exec, parents.sizes.items,
      KOKKOS_LAMBDA(int i) { split.collect(i, unsorted); });
  const GroupsView children = children_.sorted(exec, unsorted);
  Centroid* const centroids = centroids_.reserve(exec, children.sizes.segments);
  if (found.shared_cells > 0) weigh_shared(exec, split, children, centroids);
  return children;
}

}  // namespace dekko::topo
