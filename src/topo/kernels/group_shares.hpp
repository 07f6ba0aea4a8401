/// Launches in which each wave takes a few groups in turn, or a large group gets a team.
#pragma once

#include "topo/kernels/groups.hpp"

namespace dekko::topo {

/// A wave's share of the groups: every `waves`th, as neighbours are often alike in size.
struct GroupShare {
  /// Wave code: f(index, lane) for the groups that pass a test. A GPU asks early for the members of
  /// the last.
  template <class Test, class F>
  DEKKO_INLINE void for_each_if(const GroupsView& view, const Test& test, const F& f) const {
    const int own = index_of(kernel::for_each_worker());
    const bool passes = own < view.sizes.segments && test(view.groups[own]);
    if (per_wave > 1) {
      const Group& last = view.groups[core::min(index_of(per_wave - 1), view.sizes.segments - 1)];
      kernel::prefetch_bytes(kernel::span_cast<const std::byte>(view.members + last.begin),
                             last.size * int{sizeof(Member)});
    }
    kernel::for_each_lane(kernel::workers_where(passes), [&](int lane) {
      f(index_of(lane), lane);
      kernel::sync_wave();
    });
  }

  /// Of the group in this lane, which is past the last if there is none.
  DEKKO_INLINE int index_of(int lane) const {
    return lane < per_wave ? wave + lane * waves : INT_MAX;
  }

  int wave, waves, per_wave;
};

template <class Body>
struct GroupShareKernel {
  Body body;
  int waves, per_wave;

  DEKKO_INLINE void operator()(int wave) const { body(GroupShare{wave, waves, per_wave}); }
};

/// body(share), as wave code, for shares that cover the groups.
template <kernel::Occupancy Wanted = kernel::Occupancy{}, class Body>
void launch_shares(const char* label, const ExecutionSpace& exec, const GroupsView& groups,
                   const Body& body) {
  const int per_wave = tuning::groups_per_wave(groups.sizes.segments, exec.concurrency());
  const int waves = core::ceil_div(groups.sizes.segments, per_wave);
  kernel::launch_waves<Wanted>(label, exec, waves, GroupShareKernel<Body>{body, waves, per_wave});
}

template <class Body>
struct GroupTeamKernel {
  Body body;
  int passes;

  DEKKO_INLINE void operator()(int task, const kernel::Team& whole) const {
    const int i = task / passes, nth = task % passes;
    const bool is_short = kernel::uniform(body.size_of(i) <= kernel::short_list);
    const int pass = is_short ? nth * whole.waves() + whole.wave() : nth;
    if (pass < passes) body(pass, i, is_short ? kernel::Team() : whole);
  }
};

/// body(pass, i, team) for each of some passes and each i < groups. The team is one wave if
/// body.size_of(i) is a short list. For a GPU.
template <int Threads, class Body>
void launch_group_teams(const char* label, const ExecutionSpace& exec, int groups, int passes,
                        const Body& body) {
  if constexpr (tuning::has_group_teams) {
    kernel::launch_teams<Threads>(label, exec, groups * passes, GroupTeamKernel<Body>{body, passes},
                                  kernel::waves_per_team * kernel::wave_width);
  }
}

}  // namespace dekko::topo
