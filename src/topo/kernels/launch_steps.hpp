/// Tasks that reduce a group's members, solve something long and scalar, and then visit the members
/// again.
#pragma once

#include "topo/kernels/group_shares.hpp"

namespace dekko::topo {

struct IsKept {
  DEKKO_INLINE bool operator()(const Group& group) const { return group.row >= 0; }
};

inline constexpr int all_passes = -1;

template <class Steps, int Pass>
struct GatherStep {
  Steps steps;

  DEKKO_INLINE void operator()(int pass, const GroupShare& share) const {
    share.for_each_if(steps.groups(), IsKept{}, [&](int group, int /*lane*/) {
      steps.gather(Pass == all_passes ? pass : Pass, group);
    });
  }
};

template <class Steps>
struct SolveStep {
  Steps steps;

  /// By rows, so that neighbouring threads write neighbouring results.
  DEKKO_INLINE void operator()(int row) const { steps.solve(steps.rows().keys[row].group); }
};

template <class Steps>
struct FinishStep {
  Steps steps;

  DEKKO_INLINE void operator()(int /*pass*/, const GroupShare& share) const {
    share.for_each_if(steps.groups(), IsKept{},
                      [&](int group, int /*lane*/) { steps.finish(group); });
  }
};

template <class Steps>
struct AllSteps {
  Steps steps;

  DEKKO_FLAT_KERNEL void operator()(int group) const {
    const GroupsView& all = steps.groups();
    if (!IsKept{}(all.groups[group])) return;
    const int next = next_kept(group), later = next_kept(next);
    kernel::prefetch_lines(all.groups + core::min(later + 4, all.sizes.segments - 1), 2);
    kernel::prefetch_lines(all.members + all.groups[later].begin, all.groups[later].size);
    for (int pass = 0; pass < Steps::passes; ++pass) {
      steps.prefetch(pass, next);
      steps.gather(pass, group);
    }
    steps.prefetch(Steps::passes, next);
    steps.solve(group);
    steps.finish(group);
  }

  /// Or the last group, if there is none.
  DEKKO_INLINE int next_kept(int group) const {
    const int last = steps.groups().sizes.segments - 1;
    int next = core::min(group + 1, last);
    while (next < last && !IsKept{}(steps.groups().groups[next])) ++next;
    return next;
  }
};

template <int Pass, class Steps>
void launch_passes_from(const char* label, const ExecutionSpace& exec, const Steps& steps) {
  if constexpr (Pass < Steps::passes) {
    constexpr kernel::Occupancy wanted{Steps::threads_of(Pass), Steps::on_chip_words(Pass)};
    launch_shares<wanted>(label, exec, steps.groups(), 1, GatherStep<Steps, Pass>{steps});
    launch_passes_from<Pass + 1>(label, exec, steps);
  }
}

/// For each group that is kept: gather(pass, group) for each of `Steps::passes`, which do not
/// depend on each other, then solve(group), then finish(group). `solve` is scalar code, and the
/// others are wave code.
///
/// A CPU takes a group through all steps while its members are in the cache. Before each
/// pass, and before `solve`, prefetch(step, next) asks for a part of the next group's data. A GPU
/// solves a group in each thread, where a wave would idle all lanes but one. It runs the passes of
/// a few events side by side. Those of many have a launch each, with no more registers or on-chip
/// memory than each needs.
template <class Steps>
void launch_steps(const char* label, const ExecutionSpace& exec, const Steps& steps) {
  using namespace kernel;
  const int groups = steps.groups().sizes.segments;
  if constexpr (tuning::launches_steps_apart) {
    if (tuning::launches_passes_apart(groups, exec.concurrency())) {
      launch_passes_from<0>(label, exec, steps);
    } else {
      constexpr Occupancy wanted{tuning::gather_threads, Steps::on_chip_words(all_passes)};
      launch_shares<wanted>(label, exec, steps.groups(), Steps::passes,
                            GatherStep<Steps, all_passes>{steps});
    }
    Kokkos::parallel_for(label, range_policy(exec, steps.rows().clusters), SolveStep<Steps>{steps});
    launch_shares(label, exec, steps.groups(), 1, FinishStep<Steps>{steps});
  } else {
    launch_waves(label, exec, groups, AllSteps<Steps>{steps});
  }
}

}  // namespace dekko::topo
