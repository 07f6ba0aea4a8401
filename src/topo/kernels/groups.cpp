#include "topo/kernels/groups.hpp"

#include "core/special_functions.hpp"
#include "topo/kernels/group_shares.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;

struct GroupWeigher {
  DetectorView detector;
  BatchView batch;
  GroupsView groups;
  WeighOptions options;

  struct Sums {
    Totals<kinematics::terms> totals;
    SmallSet first_samplings;
    int samplings = 0;
  };

  DEKKO_INLINE static bool is_new(const Group& group) {
    return group.row >= 0 && group.samplings == 0;
  }

  /// The wave sums each group in turn. What follows from the sums is scalar code, so there each of
  /// a GPU's threads takes a group.
  DEKKO_INLINE void operator()(const GroupShare& share) const {
    Sums own;
    share.for_each_if(
        groups, [](const Group& group) { return is_new(group); },
        [&](int index, int lane) {
          const Sums sums = add_up(groups.groups[index], OneWave());
          if (lane == for_each_worker()) own = sums;
        });
    const int index = share.index_of(for_each_worker());
    const bool is_kept = own.samplings > 0 && conclude(groups.groups[index], own);
    if (options.final && index < groups.sizes.segments) tally(groups.groups[index]);
    for_each_lane(workers_where(is_kept && options.tag_cells),
                  [&](int lane) { tag_cells(groups.groups[share.index_of(lane)], OneWave()); });
  }

  DEKKO_INLINE int size_of(int index) const { return groups.groups[index].size; }

  /// The same for one group.
  DEKKO_INLINE void operator()(int /*pass*/, int index, const Team& team) const {
    Group& group = groups.groups[index];
    if (uniform(is_new(group))) {
      int touched = 0;
      team.for_each_at_least_once<8>(
          group.begin, group.begin + group.size, [&](int i) { return groups.members[i].cell; },
          [&](int cell) { touched |= touch(detector.addresses + cell); });
      await(touched);
      const Sums sums = add_up(group, team);
      if (team.leads()) conclude(group, sums);
      team.barrier();
      if (ThreadGroup::peek(&group.row) >= 0 && options.tag_cells) tag_cells(group, team);
    }
    if (options.final && team.leads()) tally(group);
  }

  /// Wave code.
  template <class Waves>
  DEKKO_INLINE Sums add_up(const Group& group, const Waves& team) const {
    const int begin = group.begin;
    const int n = group.size;
    const Span<const Member> members = subspan(groups.members, begin, n);
    const RowFinder row_of = batch.rows_of(group.event);
    const double lead_phi = detector.addresses[group.lead].phi;
    Ints low_samplings{}, high_samplings{};
    int ahead = begin;
    const auto sums = ordered_sum<kinematics::terms, SumLoop::unrolled>(
        team, n, [&](auto& sum, Ints i, Mask live) {
          groups.look_ahead(ahead, [&](int cell) {
            prefetch(detector.addresses + cell);
            prefetch(batch.tags + row_of(cell));
          });
          const MemberLanes member(members, i, live);
          const AddressLanes address(detector.addresses, member.cell);
          kinematics::add(sum, member.share(), address.eta, address.phi, lead_phi);
          const Ints bit = as_ints(splat_word(1) << as_words(address.sampling & 31));
          low_samplings |= only(address.sampling >> 5 == 0, bit);
          high_samplings |= only(address.sampling >> 5 == 1, bit);
        });
    const SmallSet first_samplings = merge_waves(
        team, SmallSet{std::uint64_t{union_of(high_samplings)} << 32 | union_of(low_samplings)});
    int samplings = 0;
    for_each_sampling_set(detector, members, n, first_samplings,
                          [&](int, SmallSet set) { samplings += set.count(); });
    return {sums, first_samplings, samplings};
  }

  /// False if the group is cut.
  DEKKO_INLINE bool conclude(Group& group, const Sums& sums) const {
    const double energy = sums.totals[kinematics::energy];
    const double eta = group.near_axis != 0 ? group.eta : kinematics::eta(sums.totals);
    const auto et = static_cast<float>(energy / core::cosh(eta));
    const auto is_above = [&](float value, double least) {
      return (options.cut_absolute ? core::abs(value) : value) > least;
    };
    const bool is_kept = !options.cut || (is_above(et, options.et_cut) &&
                                          is_above(static_cast<float>(energy), options.energy_cut));
    if (group.near_axis == 0) group.phi = static_cast<float>(kinematics::phi(sums.totals));
    group.energy = energy;
    group.eta = static_cast<float>(eta);
    group.et = et;
    group.samplings = sums.samplings;
    group.first_samplings = sums.first_samplings;
    if (!is_kept) group.row = Group::cut;
    return is_kept;
  }

  DEKKO_INLINE void tag_cells(const Group& group, const ThreadGroup& threads) const {
    const RowFinder row_of = batch.rows_of(group.event);
    threads.for_each_at_least_once<4>(
        group.begin, group.begin + group.size,
        [&](int i) {
          return Kokkos::Array<int, 2>{i, groups.members[i].cell};
        },
        [&](const auto& at) { batch.tags[row_of(at[1])] = ~at[0]; });
  }

  DEKKO_INLINE void tally(Group& group) const {
    if (group.row < 0) return;
    EventTally& tally = batch.tallies[group.event];
    Kokkos::atomic_add(&tally.members, group.size);
    if (options.with_samplings) Kokkos::atomic_add(&tally.samplings, group.samplings);
    group.row = Kokkos::atomic_fetch_add(&tally.clusters, 1);
  }
};

}  // namespace

GroupsView GroupStore::sorted(const ExecutionSpace& exec, GroupsView view) const {
  view.members = rank_sort("dekko::cluster::sort_members", exec, view.members, spare_.span(),
                           view.sizes, view);
  return view;
}

GroupsView GroupStore::extended(const ExecutionSpace& exec, const GroupsView& view,
                                SortSizes more) {
  const SortSizes old = view.sizes;
  const SortSizes sizes{old.items + more.items, old.segments + more.segments,
                        max(old.longest, more.longest)};
  const bool in_spare = view.members == spare_.span();
  // Both grow, as the next batch's sort may end in the other.
  (in_spare ? members_ : spare_).reserve(exec, sizes.items);
  return {groups_.extend(exec, sizes.segments, old.segments),
          (in_spare ? spare_ : members_).extend(exec, sizes.items, old.items), sizes, old.items};
}

void weigh_groups(const ExecutionSpace& exec, const DetectorView& detector, const BatchView& batch,
                  const GroupsView& groups, WeighOptions options) {
  constexpr const char* label = "dekko::cluster::weigh";
  const GroupWeigher weigher{detector, batch, groups, options};
  if (tuning::has_few_groups(groups.sizes.segments, exec.concurrency()))
    return launch_group_teams<tuning::weigh_threads>(label, exec, groups.sizes.segments, 1,
                                                     weigher);
  launch_shares<Occupancy{tuning::weigh_threads, ordered_sum_words}>(label, exec, groups, weigher);
}

}  // namespace dekko::topo
