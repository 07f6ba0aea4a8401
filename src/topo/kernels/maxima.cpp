#include "topo/kernels/maxima.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;
using tuning::members_per_wave;

/// The visited cells of one walk: a hash table that is at most half full, and a queue of its
/// places. All words are -1 between walks.
struct Arena {
  static constexpr int words_per_cell = 6;

  DEKKO_INLINE Arena(Span<int> words, int cells)
      : capacity(cells),
        table(subspan(words, 0, 4 * cells)),
        queue(subspan(words, 4 * cells, 2 * cells)),
        last(&queue[2 * cells - 2]) {}

  /// False if the cell was visited before, or if there is no room.
  DEKKO_INLINE bool visit(int cell) const {
    if (ThreadGroup::peek(last) + 1 >= capacity) return false;
    const unsigned mask = 4U * capacity - 1;
    for (unsigned place = (cell * 0x9E3779B1U >> 12) + cell;; ++place) {
      const int old = ThreadGroup::compare_exchange(&table[place & mask], -1, cell);
      if (old == cell) return false;
      if (old >= 0) continue;
      queue[ThreadGroup::next(last) + 1] = static_cast<int>(place & mask);
      return true;
    }
  }
  DEKKO_INLINE int* hit() const { return last + 1; }

  int capacity;
  Span<int> table;
  Span<int> queue;
  int* last;  ///< Of the queue.
};

struct Maxima {
  DetectorView detector;
  BatchView batch;
  GroupsView parents;
  PeakCuts cuts;
  PeaksView peaks;

  /// role::primary, role::secondary, or 0 for a cell whose height is 0.
  DEKKO_INLINE int role_of(int cell, int row, float energy) const {
    if (!(energy > 0 || cuts.abs_energy) || is_bad(batch.status_of(row), cuts.predicted_as_good)) {
      return 0;
    }
    return detector.addresses[cell].traits & (role::primary | role::secondary);
  }

  DEKKO_INLINE Peak peak_of(int i) const {
    const Member member = parents.members[i];
    const float height = core::abs(member.energy);
    const Group& parent = parents.groups[member.group];
    const RowFinder row_of = batch.rows_of(parent.event);
    const LinkSpan span = detector.spans[member.cell];
    const int role = role_of(member.cell, row_of(member.cell), member.energy);
    if (role == 0 || parent.row < 0) return Peak::none;
    const Segment siblings = parents.segment(member.group);
    const auto member_in = [&](auto cell) { return ~gather(batch.tags, row_of(cell)); };
    bool beaten = false;
    ThreadGroup(0, 1).for_each_match(
        detector.targets, span.begin, span.end, member_in,
        [&](Ints other) {
          const Mask inside = holds(siblings, other);
          const Floats energy = gather_words(parents.members, select(inside, other, splat(i))).c;
          return inside & (core::abs(energy) >= height);
        },
        [&](int cell) {
          if (beaten) return;
          const Member rival = parents.members[member_in(cell)];
          beaten =
              (role_of(rival.cell, row_of(rival.cell), rival.energy) & (role | role::primary)) != 0;
        });
    if (beaten) return Peak::none;
    int neighbours = 0;
    for (int link = span.begin; link < span.end && neighbours < cuts.neighbours; ++link) {
      neighbours += holds(siblings, member_in(detector.targets[link]));
    }
    if (neighbours < cuts.neighbours) return Peak::none;
    return role == role::primary ? Peak::primary : Peak::secondary;
  }

  /// Wave code. Lists the secondary maxima among n members, and the parents that they are the first
  /// to find a maximum in. Spoils `members`.
  DEKKO_INLINE void list_peaks(Span<int> members, int n) const {
    LocalWords<WaveList::words(members_per_wave)> scratch;
    const auto append = [&](Span<int> list, int* length, const auto& test) {
      const WaveList listed(scratch.span());
      for_each(n, [&](int k) {
        if (test(members[k])) listed.add(members[k]);
      });
      listed.append_to(list, length);
      sync_wave();
    };
    Status& status = *batch.status;
    append(peaks.secondary, &status.secondary_maxima,
           [&](int i) { return peaks.of_member[i] == Peak::secondary; });
    for_each(n, [&](int k) {
      const int group = parents.members[members[k]].group;
      const bool is_first = peaks.of_member[members[k]] != Peak::none &&
                            Kokkos::atomic_exchange(&parents.groups[group].has_peak, 1) == 0;
      members[k] = is_first ? group : -1;
    });
    const auto size_of = [&](int group) { return group < 0 ? 0 : parents.groups[group].size; };
    append(peaks.large_parents, &status.large_peaked,
           [&](int group) { return size_of(group) > tuning::regrown_by_a_wave; });
    append(peaks.small_parents, &status.small_peaked,
           [&](int group) { return group >= 0 && size_of(group) <= tuning::regrown_by_a_wave; });
  }

  /// Wave code for n members from `first`. Few are high enough, so it lists those first.
  DEKKO_INLINE void mark_all(int first, int n, Span<int> high) const {
    for_each(n, [&](int i) { peaks.of_member[first + i] = Peak::none; });
    const int count = parents.list_members_if(first, n, high, [&](const MemberLanes& member) {
      return (cuts.abs_energy ? core::abs(member.energy) : member.energy) >= cuts.energy;
    });
    for_each(count, [&](int k) {
      const auto cell_at = [&](int j) { return parents.members[high[j]].cell; };
      detector.prefetch_links(k, count, cell_at);
      if (prefetches && k + 3 < count) prefetch_for(parents.members[high[k + 3]]);
      peaks.of_member[high[k]] = peak_of(high[k]);
    });
    list_peaks(high, count);
  }

  DEKKO_INLINE void prefetch_for(const Member& member) const {
    const RowFinder row_of = batch.rows_of(parents.groups[member.group].event);
    detector.prefetch_linked(member.cell, batch.tags, row_of);
    prefetch(detector.addresses + member.cell);
    if (batch.in.status != nullptr) prefetch(batch.in.status + row_of(member.cell));
  }

  DEKKO_INLINE bool vetoes(int tag, const Member& maximum) const {
    if (tag >= 0) return false;
    // A vetoed maximum counts as a secondary one, so it is no matter which walk ends first.
    const Peak peak = peaks.of_member[~tag];
    return peak == Peak::primary ||
           (peak != Peak::none && energy_rank(parents.members[~tag]) > energy_rank(maximum));
  }

  /// The first steps of the walks that follow the nth, a load further for each that is nearer.
  DEKKO_INLINE void prefetch_walks(int nth, LinksView links) const {
    const auto member = [&](int later) { return parents.members + peaks.secondary[nth + later]; };
    prefetch(member(8));
    prefetch(links.offsets + member(6)->cell);
    prefetch(parents.groups + member(6)->group);
    prefetch(links.targets + links.offsets[member(4)->cell]);
    const int cell = member(2)->cell;
    const RowFinder row_of = batch.rows_of(parents.groups[member(2)->group].event);
    for (int link = links.offsets[cell]; link < links.offsets[cell + 1]; ++link) {
      prefetch(batch.tags + row_of(links.targets[link]));
      prefetch(links.offsets + links.targets[link]);
    }
    const int next = member(1)->cell;
    for (int link = links.offsets[next]; link < links.offsets[next + 1]; ++link)
      prefetch(links.targets + links.offsets[links.targets[link]]);
  }

  /// A cell is visited once, so the walk ends on any graph. False if the arena is too small.
  DEKKO_INLINE bool walk(const Team& team, const Arena& arena, int from, LinksView links) const {
    const Member maximum = parents.members[from];
    const RowFinder row_of = batch.rows_of(parents.groups[maximum.group].event);
    if (team.leads()) arena.visit(maximum.cell);
    team.barrier();
    int end = 1;
    bool hit = false;
    for (int begin = 0; begin < end && !hit;) {
      team.for_each_in_subwarps<tuning::link_threads>(
          begin, end, [&](int i, const ThreadGroup& subwarp) {
            const int source = ThreadGroup::peek(&arena.table[arena.queue[i]]);
            subwarp.for_each(links.offsets[source], links.offsets[source + 1], [&](int link) {
              const int cell = links.targets[link];
              const int tag = batch.tags[row_of(cell)];
              if (arena.visit(cell) && vetoes(tag, maximum)) *arena.hit() = 1;
            });
          });
      team.barrier();
      begin = end;
      end = ThreadGroup::peek(arena.last) + 1;
      hit = ThreadGroup::peek(arena.hit()) == 1;
      team.barrier();
    }
    team.for_each(0, end, [&](int i) {
      arena.table[arena.queue[i]] = -1;
      arena.queue[i] = -1;
    });
    if (team.leads()) {
      if (hit) peaks.of_member[from] = Peak::vetoed;
      *arena.last = *arena.hit() = -1;
    }
    team.barrier();
    return hit || end < arena.capacity;
  }
};

struct Walks {
  Span<int> words;
  int arenas;
  int capacity;
};

/// Most walks fit a team's own memory. The others start again in its arena.
struct Veto {
  Maxima maxima;
  Walks walks;

  struct Shared {
    FixedArray<int, Arena::words_per_cell * tuning::walked_on_chip> words;
    int task;
  };

  DEKKO_INLINE void operator()(int first, const Team& team) const {
    Status& status = *maxima.batch.status;
    const int tasks = 2 * status.secondary_maxima;
    if (first >= tasks) return;
    Shared on_stack;
    Shared& shared = team.shared(on_stack);
    const Span<int> own = shared.words + 0;
    team.for_each(0, Arena::words_per_cell * tuning::walked_on_chip, [&](int i) { own[i] = -1; });
    team.barrier();
    const Span<int> words =
        walks.words + std::int64_t{first} * Arena::words_per_cell * walks.capacity;
    DEKKO_ROLLED
    for (int task = first; task < tasks;
         task = walks.arenas + team.take(&status.walks_taken, shared.task)) {
      const bool inward = task < tasks / 2;
      const int nth = inward ? task : task - tasks / 2, from = maxima.peaks.secondary[nth];
      const LinksView links = inward ? maxima.detector.inward : maxima.detector.outward;
      if (prefetches && nth + 8 < tasks / 2) maxima.prefetch_walks(nth, links);
      if (maxima.walk(team, Arena(own, tuning::walked_on_chip), from, links)) continue;
      if (!maxima.walk(team, Arena(words, walks.capacity), from, links) && team.leads())
        status.walk_overflowed = 1;
    }
  }
};

void veto(const ExecutionSpace& exec, const Maxima& maxima, Walks walks) {
  launch_teams<tuning::most_walk_threads>(
      "dekko::cluster::veto", exec, walks.arenas, Veto{maxima, walks},
      tuning::walk_threads(maxima.parents.sizes.items, exec.concurrency()));
}

}  // namespace

int PeakFinder::arenas(const ExecutionSpace& exec, int members) const {
  const int cells_of_all_walks = max(1 << 20, members / 2), concurrency = exec.concurrency();
  return clamp(cells_of_all_walks / walk_capacity_, 1,
               tuning::walk_teams(concurrency, tuning::walk_threads(members, concurrency)));
}

PeaksView PeakFinder::reserve(const ExecutionSpace& exec, SortSizes parents) {
  const std::int64_t words =
      std::int64_t{arenas(exec, parents.items)} * Arena::words_per_cell * walk_capacity_;
  if (words > clean_arena_words_) {
    fill("dekko::cluster::clear_arenas", exec, arenas_.reserve(exec, words),
         static_cast<int>(words), -1);
    clean_arena_words_ = words;
  }
  return {peaks_.reserve(exec, parents.items), large_parents_.reserve(exec, parents.segments),
          small_parents_.reserve(exec, parents.segments), secondary_.reserve(exec, parents.items)};
}

PeaksView PeakFinder::find(const ExecutionSpace& exec, const BatchView& batch,
                           const GroupsView& parents) {
  const Maxima maxima{detector_, batch, parents, cuts_, reserve(exec, parents.sizes)};
  launch_runs<members_per_wave>(
      "dekko::cluster::maxima", exec, parents.sizes.items, KOKKOS_LAMBDA(int first, int n) {
        LocalWords<members_per_wave> scratch;
        maxima.mark_all(first, n, scratch.span());
      });
  veto(exec, maxima, {arenas_.span(), arenas(exec, parents.sizes.items), walk_capacity_});
  return maxima.peaks;
}

void PeakFinder::veto_again(const ExecutionSpace& exec, const BatchView& batch,
                            const GroupsView& parents) {
  walk_capacity_ *= 4;
  const Maxima maxima{detector_, batch, parents, cuts_, reserve(exec, parents.sizes)};
  Kokkos::parallel_for(
      "dekko::cluster::restart_walks", range_policy(exec, 1),
      KOKKOS_LAMBDA(int) { batch.status->walk_overflowed = batch.status->walks_taken = 0; });
  veto(exec, maxima, {arenas_.span(), arenas(exec, parents.sizes.items), walk_capacity_});
}

}  // namespace dekko::topo
