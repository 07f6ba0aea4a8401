/// Groups: clusters as the stages hand them on, numbered in any order.
#pragma once

#include "core/crew.hpp"
#include "core/fold.hpp"
#include "core/rank_sort.hpp"
#include "topo/batch.hpp"

namespace dekko::topo {

struct alignas(16) Member {
  int cell;
  int group;
  float energy;
  float weight;

  DEKKO_INLINE int key() const { return cell; }
};

struct Group {
  int event;
  int begin;  ///< Of its members.
  int size;
  int lead;
  int seed;
  bool was_split = false;
  /// -1 if cut. Otherwise a place of its own among its event's clusters, and in the end its row.
  int row = 0;
  int samplings = 0;
  float eta = 0;
  float phi = 0;
  float et = 0;
  double energy = 0;
};

DEKKO_INLINE bool holds(core::Segment group, int member) {
  return static_cast<unsigned>(member) - group.begin <
         static_cast<unsigned>(group.end - group.begin);
}

struct GroupsView {
  Group* groups;
  Member* members;  ///< By cell within a group, once sorted.
  core::SortSizes sizes;

  DEKKO_INLINE core::Segment segment(int group) const {
    return {groups[group].begin, groups[group].begin + groups[group].size};
  }
  DEKKO_INLINE static int segment_of(const Member& member) { return member.group; }

  /// For a CPU that takes groups in turn: fetches array[cell] for the members some way ahead.
  template <class... T>
  DEKKO_INLINE void prefetch_ahead(const Group& group, const T*... array) const {
    constexpr int lead = 32;
    if (core::on_gpu) return;
    const int end = core::min(group.begin + group.size + lead, sizes.items);
    for (int i = group.begin + lead; i < end; ++i) (core::prefetch(array + members[i].cell), ...);
  }

  DEKKO_INLINE int cell_ahead(int member, int by) const {
    return members[core::min(member + by, sizes.items - 1)].cell;
  }
};

struct Allotted {
  int group;
  int begin;
};

DEKKO_INLINE Allotted allotted(Allotment counts) {
  return {static_cast<int>(counts >> 32), static_cast<int>(counts & 0xFFFFFFFF)};
}

DEKKO_INLINE Allotted allot(Allotment* counts, int* longest, int size) {
  core::raise_to(longest, size);
  return allotted(core::add_pair(counts, Allotment{1} << 32 | size));
}

class GroupStore {
 public:
  explicit GroupStore(core::Workspace& workspace)
      : groups_(workspace, "dekko::cluster::groups"),
        members_(workspace, "dekko::cluster::members"),
        spare_(workspace, "dekko::cluster::spare_members") {}

  GroupsView reserve(const ExecutionSpace& exec, core::SortSizes sizes) {
    spare_.reserve(exec, sizes.items);
    return {groups_.reserve(exec, sizes.segments), members_.reserve(exec, sizes.items), sizes};
  }
  GroupsView reserve(const ExecutionSpace& exec, Allotment total, int longest) {
    return reserve(exec, {allotted(total).begin, allotted(total).group, longest});
  }

  /// Takes what `reserve` gave.
  GroupsView sorted(const ExecutionSpace& exec, GroupsView view) const;

 private:
  core::Buffer<Group> groups_;
  core::Buffer<Member> members_;
  core::Buffer<Member> spare_;
};

DEKKO_INLINE double ratio(double numerator, double denominator) {
  return denominator == 0 ? 0 : numerator / denominator;
}

/// `phi`, moved by whole turns to within pi of `centre`.
DEKKO_INLINE double phi_near(double phi, double centre) {
  constexpr double turn = 2 * core::pi;
  if (core::abs(phi - centre) <= core::pi) return phi;
  return phi - turn * core::floor((phi - centre) / turn + 0.5);
}

/// Energy and direction, for core::fold.
struct Kinematics {
  double energy = 0;
  double weight = 0;
  double weighted_eta = 0;
  double weighted_phi = 0;

  DEKKO_INLINE void add(const Member& member, const Address& address, double lead_phi) {
    const double share = double{member.weight} * member.energy;
    merge({share, core::abs(share), core::abs(share) * address.eta,
           core::abs(share) * phi_near(address.phi, lead_phi)});
  }
  DEKKO_INLINE void merge(const Kinematics& other) {
    energy += other.energy;
    weight += other.weight;
    weighted_eta += other.weighted_eta;
    weighted_phi += other.weighted_phi;
  }
  DEKKO_INLINE double eta() const { return ratio(weighted_eta, weight); }
  DEKKO_INLINE double phi() const { return phi_near(ratio(weighted_phi, weight), 0); }
};

/// Which of 64 samplings have members.
struct SamplingSet {
  static constexpr int size = 64;
  std::uint64_t bits = 0;

  DEKKO_INLINE void merge(const SamplingSet& other) { bits |= other.bits; }
};

/// Wave code: f(sampling) for each sampling that has a member, in rising order.
template <class F>
DEKKO_INLINE void for_each_sampling(const DetectorView& detector, const Member* members, int n,
                                    const F& f) {
  for (int first = 0; first < detector.samplings; first += SamplingSet::size) {
    SamplingSet set;
    core::for_each(n, [&](int i) {
      const auto bit = static_cast<unsigned>(detector.addresses[members[i].cell].sampling - first);
      if (bit < SamplingSet::size) set.bits |= std::uint64_t{1} << bit;
    });
    const SamplingSet present = core::merge_workers(set);
    DEKKO_ROLLED
    for (int half = 0; half < SamplingSet::size; half += 32) {
      DEKKO_ROLLED
      for (auto bits = static_cast<unsigned>(present.bits >> half); bits != 0; bits &= bits - 1) {
        f(first + half + core::lowest_bit(bits));
      }
    }
  }
}

/// What is to become of the groups that `weigh_groups` measures.
struct Disposal {
  bool cut;
  bool cut_absolute;
  double et_cut;
  bool final;           ///< They are the output: count them in the batch's tallies.
  bool with_samplings;  ///< Count their samplings too.
};

/// Gives sorted groups their energy and direction.
void weigh_groups(const ExecutionSpace& exec, const DetectorView& detector, const BatchView& batch,
                  const GroupsView& groups, Disposal disposal);

/// Sorted groups from a caller's tables, for a batch without faults. Throws InputError for bad
/// tables. With `exclusive`, a cell may be in only one cluster.
GroupsView import_groups(const ExecutionSpace& exec, const BatchView& batch,
                         const TableView<Clusters>& clusters, const TableView<Members>& members,
                         bool exclusive, GroupStore& store);

}  // namespace dekko::topo
