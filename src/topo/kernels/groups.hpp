/// Groups: clusters as the stages hand them on, numbered in any order.
#pragma once

#include "kernel/ordered_sum.hpp"
#include "kernel/sort.hpp"
#include "kernel/team.hpp"
#include "topo/kernels/batch.hpp"

namespace dekko::topo {

struct alignas(16) Member {
  int cell;
  int group;
  float energy;
  float weight;

  DEKKO_INLINE int key() const { return cell; }
};

/// Energy order: falling E, then the higher cell. The earlier of two cells ranks higher, and each
/// above 0.
DEKKO_INLINE std::uint64_t energy_rank(float energy, int cell) {
  const auto ordered = static_cast<unsigned>(core::to_ordered(energy + 0.F));  // -0 + 0 is +0.
  return std::uint64_t{ordered ^ 0x80000000U} << 32 | static_cast<unsigned>(cell);
}
DEKKO_INLINE std::uint64_t energy_rank(const Member& member) {
  return energy_rank(member.energy, member.cell);
}

struct Group {
  static constexpr int cut = -1, split = -2;

  int event;
  int begin;  ///< Of its members.
  int size;
  int lead;
  int seed;
  /// Negative if cut or split. Otherwise a place of its own among its event's clusters, and in the
  /// end its row.
  int row = 0;
  int has_peak = 0;
  /// 0 until the group is weighed. Then the samplings in which it has members, and which of the
  /// first 64 those are.
  int samplings = 0;
  kernel::SmallSet first_samplings = {};
  float eta = 0;
  float phi = 0;
  float et = 0;
  int near_axis = 0;  ///< If 1, eta and phi are those of the centre, and are set before weighing.
  double energy = 0;
};

/// For a scalar or for lanes.
template <class Index>
DEKKO_INLINE auto holds(kernel::Segment group, Index member) {
  return (member >= group.begin) & (member < group.end);
}

/// Members in lanes. Idle ones weigh nothing.
struct MemberLanes {
  DEKKO_INLINE MemberLanes(Span<const Member> members, kernel::Ints i, kernel::Mask live) {
    const kernel::Quad<kernel::Floats> words = kernel::gather_words(members, i);
    cell = kernel::as_ints(words.a);
    energy = words.c;
    weight = core::select(live, words.d, kernel::splat(0.F));
  }

  DEKKO_INLINE kernel::Doubles share() const {
    return kernel::to_double(weight) * kernel::to_double(energy);
  }

  kernel::Ints cell;
  kernel::Floats energy;
  kernel::Floats weight;
};

struct GroupsView {
  Span<Group> groups;
  Span<Member> members;  ///< By cell within a group, once sorted.
  kernel::SortSizes sizes;
  int first_shared;  ///< No member before this one shares its cell.

  DEKKO_INLINE kernel::Segment segment(int group) const {
    return {groups[group].begin, groups[group].begin + groups[group].size};
  }
  DEKKO_INLINE static int segment_of(const Member& member) { return member.group; }
  DEKKO_INLINE Span<int> tag_of(const BatchView& batch, const Member& member) const {
    return batch.tags + batch.rows_of(groups[member.group].event)(member.cell);
  }

  /// Wave code: lists those of n members from `first` whose MemberLanes pass a test, and returns
  /// their number.
  template <class Test>
  DEKKO_INLINE int list_members_if(int first, int n, Span<int> list, const Test& test) const {
    using namespace kernel;
    int count = 0;
    for_each_step(n, [&](int step, Mask live) {
      const Ints i = first + min(step + lane_index(), splat(n - 1));
      const Compaction picked(live & test(MemberLanes(members, i, all_lanes())));
      picked.store(list + count, i);
      count += picked.count();
    });
    sync_wave();
    return count;
  }

  /// For a CPU's pass over a group: f(cell) for a step's worth of later members. `next` starts at
  /// the group's first member, and moves on.
  template <class F>
  DEKKO_INLINE void look_ahead(int& next, const F& f) const {
    constexpr int lead = tuning::members_ahead, width = kernel::wave_width;
    if (!kernel::prefetches || next > sizes.items - lead - width) return;
    kernel::prefetch_lines(members + next + 2 * lead, width);
    for (int lane = 0; lane < width; ++lane) f(members[lead + next++].cell);
  }
};

struct GroupPlace {
  int group;
  int begin;
};

DEKKO_INLINE GroupPlace place_after(GroupCounts counts) {
  return {static_cast<int>(counts >> 32), static_cast<int>(counts & 0xFFFFFFFF)};
}

DEKKO_INLINE bool has_room(const GroupsView& groups, GroupCounts counts) {
  const GroupPlace end = place_after(counts);
  return end.group <= groups.sizes.segments && end.begin <= groups.sizes.items;
}

/// Calls give(i, place) for each begin <= i < end with size_of(i) > 0. The team's groups lie
/// together, and cost one atomic operation on `total`. The team shares `next`, which has two words
/// as on-chip memory has fast atomic operations for 32 bits only. Ends with no barrier.
template <class SizeOf, class Give>
DEKKO_INLINE void allocate_groups(const kernel::Team& team, GroupPlace& next, GroupCounts* total,
                                  int* longest, int begin, int end, const SizeOf& size_of,
                                  const Give& give) {
  if (team.leads()) next = {0, 0};
  team.barrier();
  GroupPlace own{0, 0};
  int largest = 0;
  team.for_each(begin, end, [&](int i) {
    own.group += static_cast<int>(size_of(i) > 0);
    own.begin += size_of(i);
    largest = core::max(largest, size_of(i));
  });
  if (own.group > 0) {
    team.add(&next.group, own.group);
    team.add(&next.begin, own.begin);
    kernel::raise_to(longest, largest);
  }
  team.barrier();
  if (team.leads()) {
    next = place_after(
        kernel::add_pair(total, static_cast<GroupCounts>(next.group) << 32 | next.begin));
  }
  team.barrier();
  team.for_each(begin, end, [&](int i) {
    const int size = size_of(i);
    if (size > 0) give(i, GroupPlace{team.add(&next.group, 1), team.add(&next.begin, size)});
  });
}

class GroupStore {
 public:
  explicit GroupStore(kernel::Workspace& workspace)
      : groups_(workspace, "dekko::cluster::groups"),
        members_(workspace, "dekko::cluster::members"),
        spare_(workspace, "dekko::cluster::spare_members") {}

  GroupsView reserve(const ExecutionSpace& exec, kernel::SortSizes sizes) {
    spare_.reserve(exec, sizes.items);
    return {groups_.reserve(exec, sizes.segments), members_.reserve(exec, sizes.items), sizes,
            sizes.items};
  }
  GroupsView reserve(const ExecutionSpace& exec, GroupCounts total, int longest) {
    return reserve(exec, {place_after(total).begin, place_after(total).group, longest});
  }

  /// All the memory that the store has now. A kernel can fill that before the host knows the sizes,
  /// and `reserve` leaves it in place if there is room.
  GroupsView room() const {
    const auto members = static_cast<int>(core::min<std::int64_t>(members_.capacity(), INT_MAX));
    const auto groups = static_cast<int>(core::min<std::int64_t>(groups_.capacity(), INT_MAX));
    return {groups_.whole(), members_.whole(), {members, groups, members}, members};
  }

  /// Takes what `reserve` gave.
  GroupsView sorted(const ExecutionSpace& exec, GroupsView view) const;

  /// Makes room behind this store's groups for more, which may share cells.
  GroupsView extended(const ExecutionSpace& exec, const GroupsView& view, kernel::SortSizes more);

 private:
  kernel::Buffer<Group> groups_;
  kernel::Buffer<Member> members_;
  kernel::Buffer<Member> spare_;
};

DEKKO_INLINE double ratio(double numerator, double denominator) {
  return denominator == 0 ? 0 : numerator / denominator;
}

DEKKO_INLINE kernel::Doubles ratio_in_lanes(const kernel::Doubles& numerator,
                                            const kernel::Doubles& denominator) {
  return kernel::quotient_where(!(denominator == 0), numerator, denominator);
}

/// `phi`, moved by whole turns to within pi of `centre`. For a scalar or for lanes.
template <class Real>
DEKKO_INLINE Real phi_near(Real phi, double centre) {
  constexpr double turn = 2 * core::pi;
  const auto near = core::abs(phi - centre) <= +core::pi;
  if constexpr (std::is_same_v<Real, double>) {
    if (near) return phi;
  } else if (!kernel::any(kernel::as_mask(!near))) {
    return phi;
  }
  return core::select(near, phi, phi - turn * core::floor((phi - centre) / turn + 0.5));
}

/// Energy and direction, as the terms of an ordered sum.
namespace kinematics {
enum { energy, weight, weighted_eta, weighted_phi, terms };

/// `share` is a member's weight times its energy.
template <class Real, class Sums>
DEKKO_INLINE void add(Sums& sums, Real share, Real eta, Real phi, double lead_phi) {
  sums.add(energy, share);
  sums.add(weight, core::abs(share));
  sums.add(weighted_eta, core::abs(share) * eta);
  sums.add(weighted_phi, core::abs(share) * phi_near(phi, lead_phi));
}
DEKKO_INLINE double eta(const kernel::Totals<terms>& sums) {
  return ratio(sums[weighted_eta], sums[weight]);
}
DEKKO_INLINE double phi(const kernel::Totals<terms>& sums) {
  return phi_near(ratio(sums[weighted_phi], sums[weight]), 0);
}
}  // namespace kinematics

/// Wave code: f(first, set) in rising order, where the set holds k if the group has a member in
/// sampling first + k. No set is empty.
template <class F>
DEKKO_INLINE void for_each_sampling_set(const DetectorView& detector, Span<const Member> members,
                                        int n, kernel::SmallSet first_samplings, const F& f) {
  DEKKO_ROLLED
  for (int first = 0; first < detector.samplings; first += kernel::SmallSet::size) {
    kernel::SmallSet set = first_samplings;
    if (first > 0) {
      set = {};
      kernel::for_each(
          n, [&](int i) { set.add(detector.addresses[members[i].cell].sampling - first); });
      set = kernel::merge_workers(set);
    }
    if (set.bits != 0) f(first, set);
  }
}

/// What is to become of the groups that `weigh_groups` measures.
struct WeighOptions {
  bool cut;
  bool cut_absolute;
  double et_cut;
  double energy_cut;
  bool final;           ///< They are the output: count them in the batch's tallies.
  bool with_samplings;  ///< Tally their samplings too.
  bool tag_cells;       ///< Tag each cell with one of its members.
};

/// Gives sorted groups their energy, direction and samplings, unless they have them.
void weigh_groups(const ExecutionSpace& exec, const DetectorView& detector, const BatchView& batch,
                  const GroupsView& groups, WeighOptions options);

}  // namespace dekko::topo
