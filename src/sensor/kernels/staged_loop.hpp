/// A long loop body of wave code, cut into stages.
#pragma once

#include "sensor/kernels/tuning.hpp"

namespace dekko::sensor {

/// Covers elements 0 to n in steps. For each, opening(first, work) starts a `Work`, and if it
/// returns true, each of `later` goes on with it. A stage must not depend on what later stages do
/// in other steps.
///
/// A CPU overlaps the steps of a loop only while their chains of dependent operations are short,
/// so it takes a stage at a time through many steps. A GPU has other waves to run meanwhile.
template <class Work, class Opening, class... Later>
DEKKO_INLINE void for_each_staged(int n, const Opening& opening, const Later&... later) {
  using core::min, kernel::wave_width;
  constexpr int steps = tuning::staged_steps;
  DEKKO_ROLLED
  for (int begin = 0; begin < n; begin += steps * wave_width) {
    Work works[steps];
    if constexpr (steps == 1) {
      if (opening(begin, works[0])) (later(works[0]), ...);
    } else {
      Work* end = works;
      const int last = min(n, begin + steps * wave_width);
      for (int first = begin; first < last; first += wave_width) {
        if (opening(first, *end)) ++end;
      }
      const auto run = [&](const auto& stage) DEKKO_INLINE_LAMBDA {
        for (Work* work = works; work != end; ++work) stage(*work);
      };
      (run(later), ...);
    }
  }
}

}  // namespace dekko::sensor
