/// Groups: clusters as the stages hand them on, numbered in any order.
#pragma once

#include "kernel/crew.hpp"
#include "kernel/fold.hpp"
#include "kernel/rank_sort.hpp"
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
  int event;
  int begin;  ///< Of its members.
  int size;
  int lead;
  int seed;
  /// -1 if cut or split. Otherwise a place of its own among its event's clusters, and in the end
  /// its row.
  int row = 0;
  int has_peak = 0;
  /// 0 until the group is weighed. Then the samplings in which it has members, and which of the
  /// first 64 those are.
  int samplings = 0;
  core::SmallSet first_samplings = {};
  float eta = 0;
  float phi = 0;
  float et = 0;
  int near_axis = 0;  ///< If 1, eta and phi are those of the centre, and are set before weighing.
  double energy = 0;
};

/// For a scalar or for lanes.
template <class Index>
DEKKO_INLINE auto holds(core::Segment group, Index member) {
  return (member >= group.begin) & (member < group.end);
}

/// Members in lanes. Idle ones weigh nothing.
struct MemberLanes {
  DEKKO_INLINE MemberLanes(const Member* members, core::Ints i, core::Mask live) {
    const core::Quad<core::Floats> words = core::gather_words(members, i);
    cell = core::whole(words.a);
    energy = words.c;
    weight = core::select(live, words.d, core::splat(0.F));
  }

  DEKKO_INLINE core::Doubles share() const {
    return core::to_double(weight) * core::to_double(energy);
  }

  core::Ints cell;
  core::Floats energy;
  core::Floats weight;
};

struct GroupsView {
  Group* groups;
  Member* members;  ///< By cell within a group, once sorted.
  core::SortSizes sizes;
  int first_shared;  ///< No member before this one shares its cell.

  DEKKO_INLINE core::Segment segment(int group) const {
    return {groups[group].begin, groups[group].begin + groups[group].size};
  }
  DEKKO_INLINE static int segment_of(const Member& member) { return member.group; }

  /// For a CPU that takes members in turn, and prefetches.
  DEKKO_INLINE int cell_ahead(int member, int by) const {
    return members[core::min(member + by, sizes.items - 1)].cell;
  }

  /// For a CPU's lanes: f(cell) for a step's worth of members from `next`, which moves on.
  template <class F>
  DEKKO_INLINE void look_ahead(int& next, const F& f) const {
    const int count = core::on_gpu || next > sizes.items - core::wave_width ? 0 : +core::wave_width;
    for (int lane = 0; lane < count; ++lane) f(members[next++].cell);
  }
};

struct Allotted {
  int group;
  int begin;
};

DEKKO_INLINE Allotted allotted(Allotment counts) {
  return {static_cast<int>(counts >> 32), static_cast<int>(counts & 0xFFFFFFFF)};
}

/// Calls give(i, allotted) for each begin <= i < end with size_of(i) > 0. The team's groups lie
/// together, and cost one atomic operation on `total`. Ends with no barrier.
template <class SizeOf, class Give>
DEKKO_INLINE void allot(const core::Team& team, Allotment* total, int* longest, int begin, int end,
                        const SizeOf& size_of, const Give& give) {
  // Two words, as on-chip memory has fast atomic operations for 32 bits only.
  struct Next {
    int group, begin;
  } on_stack{};
  Next& next = team.shared(on_stack);
  if (team.leads()) next = {0, 0};
  team.barrier();
  Next own{0, 0};
  int largest = 0;
  team.for_each(begin, end, [&](int i) {
    own.group += static_cast<int>(size_of(i) > 0);
    own.begin += size_of(i);
    largest = core::max(largest, size_of(i));
  });
  if (own.group > 0) {
    team.add(&next.group, own.group);
    team.add(&next.begin, own.begin);
    core::raise_to(longest, largest);
  }
  team.barrier();
  if (team.leads()) {
    const Allotted first =
        allotted(core::add_pair(total, static_cast<Allotment>(next.group) << 32 | next.begin));
    next = {first.group, first.begin};
  }
  team.barrier();
  team.for_each(begin, end, [&](int i) {
    const int size = size_of(i);
    if (size > 0) give(i, Allotted{team.add(&next.group, 1), team.add(&next.begin, size)});
  });
}

class GroupStore {
 public:
  explicit GroupStore(core::Workspace& workspace)
      : groups_(workspace, "dekko::cluster::groups"),
        members_(workspace, "dekko::cluster::members"),
        spare_(workspace, "dekko::cluster::spare_members") {}

  GroupsView reserve(const ExecutionSpace& exec, core::SortSizes sizes) {
    spare_.reserve(exec, sizes.items);
    return {groups_.reserve(exec, sizes.segments), members_.reserve(exec, sizes.items), sizes,
            sizes.items};
  }
  GroupsView reserve(const ExecutionSpace& exec, Allotment total, int longest) {
    return reserve(exec, {allotted(total).begin, allotted(total).group, longest});
  }

  /// Takes what `reserve` gave.
  GroupsView sorted(const ExecutionSpace& exec, GroupsView view) const;

  /// Makes room behind this store's groups for more, which may share cells.
  GroupsView extended(const ExecutionSpace& exec, const GroupsView& view, core::SortSizes more);

 private:
  core::Buffer<Group> groups_;
  core::Buffer<Member> members_;
  core::Buffer<Member> spare_;
};

DEKKO_INLINE double ratio(double numerator, double denominator) {
  return denominator == 0 ? 0 : numerator / denominator;
}

/// `phi`, moved by whole turns to within pi of `centre`. For a scalar or for lanes.
template <class Real>
DEKKO_INLINE Real phi_near(Real phi, double centre) {
  constexpr double turn = 2 * core::pi;
  const auto near = core::abs(phi - centre) <= +core::pi;
  if constexpr (std::is_same_v<Real, double>) {
    if (near) return phi;
  } else if (!core::any(core::as_mask(!near))) {
    return phi;
  }
  return core::select(near, phi, phi - turn * core::floor((phi - centre) / turn + 0.5));
}

/// Energy and direction, as the terms of a fold.
namespace kinematics {
enum { energy, weight, weighted_eta, weighted_phi, terms };

/// `share` is a member's weight times its energy.
template <class Real>
DEKKO_INLINE void add(core::Totals<terms, Real>& sums, Real share, Real eta, Real phi,
                      double lead_phi) {
  sums.add(energy, share);
  sums.add(weight, core::abs(share));
  sums.add(weighted_eta, core::abs(share) * eta);
  sums.add(weighted_phi, core::abs(share) * phi_near(phi, lead_phi));
}
DEKKO_INLINE double eta(const core::Totals<terms>& sums) {
  return ratio(sums[weighted_eta], sums[weight]);
}
DEKKO_INLINE double phi(const core::Totals<terms>& sums) {
  return phi_near(ratio(sums[weighted_phi], sums[weight]), 0);
}
}  // namespace kinematics

/// Wave code: f(first, set) in rising order, where the set holds k if the group has a member in
/// sampling first + k. No set is empty.
template <class F>
DEKKO_INLINE void for_each_sampling_set(const DetectorView& detector, const Member* members, int n,
                                        core::SmallSet first_samplings, const F& f) {
  DEKKO_ROLLED
  for (int first = 0; first < detector.samplings; first += core::SmallSet::size) {
    core::SmallSet set = first_samplings;
    if (first > 0) {
      set = {};
      core::for_each(n,
                     [&](int i) { set.add(detector.addresses[members[i].cell].sampling - first); });
      set = core::merge_workers(set);
    }
    if (set.bits != 0) f(first, set);
  }
}

/// What is to become of the groups that `weigh_groups` measures.
struct Disposal {
  bool cut;
  bool cut_absolute;
  double et_cut;
  bool final;           ///< They are the output: count them in the batch's tallies.
  bool with_samplings;  ///< Tally their samplings too.
  bool tag_cells;       ///< Tag each cell with one of its members.
};

/// Gives sorted groups their energy, direction and samplings, unless they have them.
void weigh_groups(const ExecutionSpace& exec, const DetectorView& detector, const BatchView& batch,
                  const GroupsView& groups, Disposal disposal);

}  // namespace dekko::topo
