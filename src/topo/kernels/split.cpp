#include "topo/kernels/split.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;
using tuning::most_regrow_threads;

/// Whole teams take the large parents. Then their waves part, and each takes small ones.
struct RegrowParents {
  RegrowView all;

  struct Shared {
    FixedArray<Regrowth::Counters, most_regrow_threads / wave_width> counters;
    FixedArray<int, RegrowWords::arrays * tuning::regrown_on_chip> words;
  };

  /// For the two that follow.
  DEKKO_INLINE void prefetch_parents(Span<const int> listed) const {
    prefetch(all.parents.groups + listed[2]);
    const Group& next = all.parents.groups[listed[1]];
    prefetch_lines(all.parents.members + next.begin, next.size);
    prefetch_lines(all.peaks.of_member + next.begin, next.size);
  }

  DEKKO_INLINE void operator()(int /*team*/, const Team& whole) const {
    Status& status = *all.batch.status;
    if (status.walk_overflowed != 0) return;
    Shared on_stack;
    Shared& shared = whole.shared(on_stack);
    DEKKO_ROLLED
    for (int kind = 0; kind < 2; ++kind) {
      const bool large = kind == 0;
      const Team team = large ? whole : Team();
      const int part = large ? 0 : whole.rank() / for_each_workers;
      const int room = tuning::regrown_on_chip / (large ? 1 : whole.size() / for_each_workers);
      Regrowth::Counters& counters = shared.counters[part];
      const int parents = large ? status.large_peaked : status.small_peaked;
      DEKKO_ROLLED
      while (true) {
        const int task =
            team.take(large ? &status.taken_large : &status.taken_small, counters.task);
        if (task >= parents) break;
        const Span<const int> listed =
            (large ? all.peaks.large_parents : all.peaks.small_parents) + task;
        if (prefetches && task + 2 < parents) prefetch_parents(listed);
        const int group = *listed;
        const Group& parent = all.parents.groups[group];
        // A GPU is slow to read what it has just written to main memory.
        const bool fits = parent.size <= room;
        const RegrowWords on_chip = RegrowWords::in(shared.words + 0, tuning::regrown_on_chip,
                                                    part * room, min(parent.size, room));
        const RegrowWords in_memory =
            RegrowWords::in(all.words, all.parents.sizes.items, parent.begin, parent.size);
        if (tuning::regrows_on_chip_apart && fits) {
          Regrowth(all, team, group, counters, on_chip).run();
        } else {
          const bool uses_chip = !tuning::regrows_on_chip_apart && fits;
          Regrowth(all, team, group, counters, uses_chip ? on_chip : in_memory).run();
        }
      }
    }
  }
};

void regrow(const ExecutionSpace& exec, const RegrowView& all) {
  const SortSizes parents = all.parents.sizes;
  const int threads = tuning::regrow_threads(parents.items, parents.longest, exec.concurrency());
  const int teams = min(parents.segments, tuning::regrow_teams(exec.concurrency(), threads));
  launch_teams<most_regrow_threads>("dekko::cluster::regrow", exec, teams, RegrowParents{all},
                                    threads);
}

/// For each member of the parents, if the children have room. A shared one gets the weight 0 for
/// now.
struct CollectChildren {
  RegrowView all;
  GroupsView children;

  DEKKO_INLINE void operator()(int i) const {
    const Member member = all.parents.members[i];
    const Group& parent = all.parents.groups[member.group];
    if (parent.row != Group::split || !has_room(children, all.batch.status->split)) return;
    const ChildPlaces own = all.places[i];
    const auto put = [&](int leader, int place) {
      const GroupPlace child = all.children[leader].place;
      children.members[child.begin + place] = {member.cell, child.group, member.energy,
                                               own.second < 0 ? 1.F : 0.F};
    };
    put(own.first, own.first_place);
    if (own.second >= 0) put(own.second, own.second_place);
    if (own.first != i) return;
    const Child led = all.children[i];
    children.groups[led.place.group] = {parent.event, led.place.begin, led.size, member.cell,
                                        parent.seed};
  }
};

void collect_children(const ExecutionSpace& exec, const RegrowView& all,
                      const GroupsView& children) {
  Kokkos::parallel_for("dekko::cluster::collect_split", range_policy(exec, all.parents.sizes.items),
                       CollectChildren{all, children});
}

struct Sharing {
  DetectorView detector;
  BatchView batch;
  GroupsView children;
  Span<const ChildPlaces> places;
  Span<const Child> by_leader;
  Span<Centroid> centroids;
  bool abs_energy;
  double shower_scale;

  /// Wave code.
  DEKKO_INLINE Centroid centroid_of(const Group& group) const {
    enum { x, y, z, weight, energy, terms };
    int ahead = group.begin;
    const auto sums =
        ordered_sum<terms, SumLoop::unrolled>(group.size, [&](auto& sum, Ints i, Mask live) {
          children.look_ahead(ahead, [&](int cell) { prefetch(detector.positions + cell); });
          const MemberLanes member(children.members + group.begin, i, live);
          const PositionLanes at(detector.positions, member.cell);
          const Doubles size = core::abs(member.share());
          sum.add(x, size * at.x);
          sum.add(y, size * at.y);
          sum.add(z, size * at.z);
          sum.add(weight, size);
          sum.add(energy, member.share());
        });
    const double total = abs_energy ? core::abs(sums[energy]) : sums[energy];
    return {ratio(sums[x], sums[weight]), ratio(sums[y], sums[weight]),
            ratio(sums[z], sums[weight]), total > 0 ? total : 1};
  }

  DEKKO_INLINE void prefetch_weights(Span<const int> listed, int n) const {
    for (int i = 0; i < n; ++i) {
      prefetch(children.tag_of(batch, children.members[listed[i]]));
      prefetch(detector.positions + children.members[listed[i]].cell);
    }
    for (int i = 0; i < n; ++i)
      prefetch(places + ~*children.tag_of(batch, children.members[listed[i]]));
  }

  /// The other new cluster of a shared member's cell.
  DEKKO_INLINE int partner_of(const Member& member) const {
    const ChildPlaces in = places[~*children.tag_of(batch, member)];
    const int first = by_leader[in.first].place.group, second = by_leader[in.second].place.group;
    return first != member.group ? first : second;
  }

  /// Wave code. Each of a shared cell's two members has a formula of its own, so the smaller stays
  /// precise.
  DEKKO_INLINE Floats weights_of(Ints i) const {
    const Quad<Floats> member = gather_words(children.members, i);
    const PositionLanes at(detector.positions, as_ints(member.a));
    struct Seen {
      Doubles distance, energy;
    };
    const auto seen = [&](Ints group) DEKKO_INLINE_LAMBDA {
      const auto halves = span_cast<const Quad<float>>(centroids);
      const auto [x, y] = gather_pairs(halves, 2 * group);
      const auto [z, energy] = gather_pairs(halves, 2 * group + 1);
      const VectorLanes d{at.x - x, at.y - y, at.z - z};
      return Seen{core::sqrt(d.x * d.x + d.y * d.y + d.z * d.z), energy};
    };
    const Seen own = seen(as_ints(member.b));
    const Seen other = seen(map_lanes([&](int k) { return partner_of(children.members[k]); }, i));
    const Doubles q =
        clamp((own.distance - other.distance) / shower_scale, Doubles(-10), Doubles(10));
    return to_float(own.energy / (own.energy + other.energy * core::exp_in_range(q)));
  }
};

struct FindCentroids {
  Sharing sharing;

  DEKKO_INLINE void operator()(int child) const {
    const Centroid centroid = sharing.centroid_of(sharing.children.groups[child]);
    once([&] { sharing.centroids[child] = centroid; });
  }
};

/// Copies the children to the end of `all`, with their weights.
struct AppendChildren {
  Sharing sharing;
  GroupsView all;

  /// Wave code. Few members are shared, so it lists those first.
  DEKKO_INLINE void operator()(int first, int n) const {
    const GroupsView& children = sharing.children;
    const int first_member = all.sizes.items - children.sizes.items;
    const int first_group = all.sizes.segments - children.sizes.segments;
    LocalWords<tuning::items_per_wave> scratch;
    const Span<int> shared = scratch.span();
    const int count = children.list_members_if(
        first, n, shared, [](const MemberLanes& member) { return member.weight == 0.F; });
    if (prefetches) sharing.prefetch_weights(shared, count);
    for_each(n, [&](int k) {
      const int i = first + k;
      Member member = children.members[i];
      member.group += first_group;
      all.members[first_member + i] = member;
      if (i >= children.sizes.segments) return;
      Group& child = all.groups[first_group + i] = children.groups[i];
      child.begin += first_member;
    });
    for_each_step(count, [&](int step, Mask /*live*/) {
      const Ints i = gather(shared, min(step + lane_index(), splat(count - 1)));
      for_first_lanes(
          count - step, [&](int k, float weight) { all.members[first_member + k].weight = weight; },
          i, sharing.weights_of(i));
    });
  }
};

}  // namespace

void Splitter::reserve(const ExecutionSpace& exec, SortSizes parents, SortSizes children) {
  peak_finder_.reserve(exec, parents);
  words_.reserve(exec, std::int64_t{RegrowWords::arrays} * parents.items);
  places_.reserve(exec, parents.items);
  by_leader_.reserve(exec, parents.items);
  children_.reserve(exec, children);
  centroids_.reserve(exec, children.segments);
}

GroupsView Splitter::run(const ExecutionSpace& exec, const BatchView& batch,
                         const GroupsView& parents, Origin origin, GroupStore& store) {
  if (parents.sizes.items == 0) return parents;
  reserve(exec, parents.sizes, {});
  const RegrowView view{.detector = detector_,
                        .batch = batch,
                        .parents = parents,
                        .peaks = peak_finder_.find(exec, batch, parents),
                        .share = options_.share,
                        .connected = origin == Origin::grown && detector_.splits_both_ways,
                        .words = words_.span(),
                        .places = places_.span(),
                        .children = by_leader_.span()};
  const GroupsView room = children_.room();
  Status found;
  for (;; peak_finder_.veto_again(exec, batch, parents)) {
    regrow(exec, view);
    found = read_back(exec, batch.status, [&] { collect_children(exec, view, room); });
    if (found.walk_overflowed == 0) break;
  }
  if (found.split == 0) return parents;

  const GroupsView unsorted = children_.reserve(exec, found.split, found.longest_split);
  if (!has_room(room, found.split)) collect_children(exec, view, unsorted);
  const Sharing sharing{.detector = detector_,
                        .batch = batch,
                        .children = children_.sorted(exec, unsorted),
                        .places = view.places,
                        .by_leader = view.children,
                        .centroids = centroids_.reserve(exec, unsorted.sizes.segments),
                        .abs_energy = options_.abs_energy,
                        .shower_scale = options_.shower_scale};
  if (found.shared_cells > 0)
    launch_waves("dekko::cluster::centroids", exec, unsorted.sizes.segments,
                 FindCentroids{sharing});
  const GroupsView all = store.extended(exec, parents, unsorted.sizes);
  launch_runs<tuning::items_per_wave>("dekko::cluster::share", exec, unsorted.sizes.items,
                                      AppendChildren{sharing, all});
  return all;
}

}  // namespace dekko::topo
