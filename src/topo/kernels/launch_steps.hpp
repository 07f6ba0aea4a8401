/// Tasks that reduce a list, solve something long and scalar, and then visit the list again.
#pragma once

#include <climits>

#include "kernel/launch.hpp"
#include "topo/kernels/tuning.hpp"

namespace dekko::topo {

template <class Steps>
struct GatherStep {
  Steps steps;
  int tasks;
  int first_pass;
  int waves;  ///< Of one pass.

  DEKKO_INLINE void operator()(int wave) const {
    DEKKO_ROLLED
    for (int task = wave % waves; task < tasks; task += waves) {
      if (steps.has_work(task)) steps.gather(first_pass + wave / waves, task);
      kernel::sync_wave();
    }
  }
};

template <class Steps>
struct SolveStep {
  Steps steps;

  DEKKO_INLINE void operator()(int task) const {
    if (steps.has_work(task)) steps.solve(task);
  }
};

template <class Steps>
struct FinishStep {
  Steps steps;

  DEKKO_INLINE void operator()(int task) const {
    if (steps.has_work(task)) steps.finish(task);
  }
};

template <class Steps>
struct AllSteps {
  Steps steps;

  DEKKO_INLINE void operator()(int task) const {
    if (!steps.has_work(task)) return;
    for (int pass = 0; pass < Steps::passes; ++pass) steps.gather(pass, task);
    steps.solve(task);
    steps.finish(task);
  }
};

/// For each task < tasks that `has_work`: gather(pass, task) for each of `Steps::passes`, which do
/// not depend on each other, then solve(task), then finish(task). `solve` is scalar code, and the
/// others are wave code. `gather` takes `Steps::on_chip_words`.
///
/// A CPU takes a task through all steps while its list is in the cache. A GPU runs the passes side
/// by side, and solves a task in each thread, where a wave would idle all lanes but one.
template <class Steps>
void launch_steps(const char* label, const ExecutionSpace& exec, int tasks, const Steps& steps) {
  using namespace kernel;
  if constexpr (tuning::launches_steps_apart) {
    constexpr Occupancy gathering{tuning::gather_threads, Steps::on_chip_words};
    const int at_once = tasks <= INT_MAX / 2 / Steps::passes ? Steps::passes : 1;
    const int waves = ceil_div(tasks, tuning::tasks_per_wave(tasks, exec.concurrency()));
    for (int pass = 0; pass < Steps::passes; pass += at_once) {
      launch_waves<gathering>(label, exec, at_once * waves,
                              GatherStep<Steps>{steps, tasks, pass, waves});
    }
    Kokkos::parallel_for(label, range_policy(exec, tasks), SolveStep<Steps>{steps});
    launch_waves(label, exec, tasks, FinishStep<Steps>{steps});
  } else {
    launch_waves(label, exec, tasks, AllSteps<Steps>{steps});
  }
}

}  // namespace dekko::topo
