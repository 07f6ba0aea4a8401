#include "topo/kernels/near_axis.hpp"

#include "topo/angles.hpp"

namespace dekko::topo {
namespace {

using namespace kernel;

struct Direction {
  DEKKO_INLINE Direction(double x, double y, double z)
      : eta(static_cast<float>(pseudorapidity(x, y, z))),
        phi(static_cast<float>(core::atan2(y, x))) {}

  float eta;
  float phi;
};

constexpr int all_samplings = -1;

/// Wave code. Members weigh as they do in the means of angles.
DEKKO_INLINE Direction centre_direction(const DetectorView& detector, Span<const Member> members,
                                        int n, int sampling) {
  enum { x, y, z, terms };
  const auto sums = ordered_sum<terms>(n, [&](auto& sum, Ints i, Mask live) {
    const Ints own = AddressLanes(detector.addresses, MemberLanes(members, i, live).cell).sampling;
    const MemberLanes member(members, i, sampling < 0 ? live : live & (own == sampling));
    const PositionLanes at(detector.positions, member.cell);
    const Doubles size = core::abs(member.share());
    sum.add(x, size * at.x);
    sum.add(y, size * at.y);
    sum.add(z, size * at.z);
  });
  return {sums[x], sums[y], sums[z]};
}

/// Wave code.
DEKKO_INLINE bool reaches_axis(const DetectorView& detector, Span<const Member> members, int n) {
  int traits = 0;
  for_each(n, [&](int i) { traits |= detector.addresses[members[i].cell].traits; });
  return any(splat(traits & role::near_axis) != 0);
}

}  // namespace

void direct_near_axis(const ExecutionSpace& exec, const DetectorView& detector,
                      const GroupsView& groups) {
  if (detector.cells_near_axis == 0) return;
  launch_waves(
      "dekko::cluster::direct_near_axis", exec, groups.sizes.segments, KOKKOS_LAMBDA(int index) {
        Group& group = groups.groups[index];
        if (group.row < 0 || group.samplings != 0) return;
        const Span<const Member> members = groups.members + group.begin;
        if (!reaches_axis(detector, members, group.size)) return;
        const Direction direction = centre_direction(detector, members, group.size, all_samplings);
        once([&] {
          group.near_axis = 1;
          group.eta = direction.eta;
          group.phi = direction.phi;
        });
      });
}

void redirect_moments(const ExecutionSpace& exec, const DetectorView& detector,
                      const GroupsView& groups, const RowsView& rows, Clustering& out) {
  if (detector.cells_near_axis == 0) return;
  const auto moments = spans_of(out.moments);
  const auto parts = spans_of(out.samplings);
  launch_waves(
      "dekko::cluster::redirect_moments", exec, groups.sizes.segments, KOKKOS_LAMBDA(int index) {
        const Group& group = groups.groups[index];
        const int row = group.row;
        if (row < 0 || group.near_axis == 0) return;
        once([&] {
          const Direction active(moments.center_x[row], moments.center_y[row],
                                 moments.center_z[row]);
          moments.first_eta[row] = active.eta;
          moments.first_phi[row] = active.phi;
        });
        const int first = rows.first_sampling_row(row);
        for (int part = first; part < first + group.samplings; ++part) {
          const Direction direction = centre_direction(detector, groups.members + group.begin,
                                                       group.size, parts.sampling[part]);
          once([&] {
            parts.eta[part] = direction.eta;
            parts.phi[part] = direction.phi;
          });
        }
      });
}

}  // namespace dekko::topo
