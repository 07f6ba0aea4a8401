/// Tasks that reduce a group's members, solve something long, and then visit the members
/// again.
#pragma once

#include "topo/kernels/group_shares.hpp"

namespace dekko::topo {

struct IsKept {
  DEKKO_INLINE bool operator()(const Group& group) const { return group.row >= 0; }
};

template <class Steps, int Pass>
struct GatherStep {
  Steps steps;

  DEKKO_INLINE void operator()(const GroupShare& share) const {
    share.for_each_if(steps.groups(), IsKept{}, [&](int group, int /*lane*/) {
      steps.gather(Pass, group, kernel::OneWave());
    });
  }
};

/// By rows, so that most of the large groups come first.
template <class Steps, bool Finishes>
struct TeamStep {
  Steps steps;

  DEKKO_INLINE int size_of(int row) const {
    return steps.groups().groups[steps.rows().group_of(row)].size;
  }

  DEKKO_INLINE void operator()(int pass, int row, const kernel::Team& team) const {
    if constexpr (Finishes) {
      steps.finish(steps.rows().group_of(row), team);
    } else {
      steps.gather(pass, steps.rows().group_of(row), team);
    }
  }
};

template <class Steps>
struct SolveStep {
  Steps steps;

  /// By rows, so that neighbouring threads write neighbouring results.
  DEKKO_INLINE void operator()(int wave) const {
    const int first = wave / 2 * kernel::wave_width;
    const int n = core::min(steps.rows().clusters - first, +kernel::wave_width);
    const auto group_at = [&](int i) { return steps.rows().group_of(first + i); };
    if (wave % 2 == 0) return steps.solve(n, group_at);
    kernel::for_each(n, [&](int i) { steps.describe(group_at(i)); });
  }
};

template <class Steps>
struct FinishStep {
  Steps steps;

  DEKKO_INLINE void operator()(const GroupShare& share) const {
    share.for_each_if(steps.groups(), IsKept{},
                      [&](int group, int /*lane*/) { steps.finish(group, kernel::OneWave()); });
  }
};

template <class Steps>
struct AllSteps {
  Steps steps;

  /// Or of the last row.
  DEKKO_INLINE int group_of(int row) const {
    return steps.rows().group_of(core::min(row, steps.rows().clusters - 1));
  }

  void operator()(int first, int n) const {
    const GroupsView& all = steps.groups();
    for (int row = first; row < first + n; ++row) {
      kernel::prefetch(all.groups + group_of(row + 4));
      const Group& later = all.groups[group_of(row + 2)];
      kernel::prefetch_lines(all.members + later.begin, later.size + 3);
      gather_from<0>(group_of(row), group_of(row + 1));
    }
    conclude(first, n);
  }

  /// A function for each pass, so that it has all registers to itself.
  template <int Pass>
  DEKKO_FLAT_KERNEL __attribute__((noinline)) void gather_from(int group, int next) const {
    steps.prefetch(Pass, next);
    steps.gather(Pass, group, kernel::OneWave());
    if constexpr (Pass + 1 < Steps::passes) gather_from<Pass + 1>(group, next);
  }

  DEKKO_FLAT_KERNEL void conclude(int first, int n) const {
    steps.solve(n, [&](int i) { return group_of(first + i); });
    for (int row = first; row < first + n; ++row) {
      steps.describe(group_of(row));
      steps.finish(group_of(row), kernel::OneWave());
    }
  }
};

template <int Pass, class Steps>
void launch_passes_from(const char* label, const ExecutionSpace& exec, const Steps& steps) {
  if constexpr (Pass < Steps::passes) {
    constexpr kernel::Occupancy wanted{Steps::threads_of(Pass), Steps::on_chip_words(Pass)};
    launch_shares<wanted>(label, exec, steps.groups(), GatherStep<Steps, Pass>{steps});
    launch_passes_from<Pass + 1>(label, exec, steps);
  }
}

/// For each group that is kept: gather(pass, group, team) for each of `Steps::passes`, which do not
/// depend on each other, then solve(n, group_at) and describe(group), then finish(group, team).
/// `describe` is scalar code. The others are wave code, and `solve` has a group in each lane.
///
/// A CPU takes a few groups through all steps while their members are in the cache. Before each
/// pass, prefetch(step, next) asks for a part of the next group's data. A GPU runs the passes of a
/// few events side by side. Those of many have a launch each, with no more registers or on-chip
/// memory than each needs.
template <class Steps>
void launch_steps(const char* label, const ExecutionSpace& exec, const Steps& steps) {
  using namespace kernel;
  const int rows = steps.rows().clusters;
  if constexpr (tuning::launches_steps_apart) {
    const int groups = steps.groups().sizes.segments;
    const bool are_few = tuning::has_few_groups(groups, exec.concurrency());
    if (are_few) {
      launch_group_teams<tuning::gather_threads>(label, exec, rows, Steps::passes,
                                                 TeamStep<Steps, false>{steps});
    } else {
      launch_passes_from<0>(label, exec, steps);
    }
    launch_waves(label, exec, 2 * ceil_div(rows, +wave_width), SolveStep<Steps>{steps});
    if (are_few) {
      launch_group_teams<tuning::one_pass_threads>(label, exec, rows, 1,
                                                   TeamStep<Steps, true>{steps});
    } else {
      launch_shares(label, exec, steps.groups(), FinishStep<Steps>{steps});
    }
  } else {
    launch_runs<wave_width>(label, exec, rows, AllSteps<Steps>{steps});
  }
}

}  // namespace dekko::topo
