/// A long loop body of wave code, cut into stages.
///
/// A CPU overlaps the steps of a loop only while their chains of dependent operations are short,
/// so it takes a stage at a time through many steps. A GPU has other waves to run meanwhile.
#pragma once

#include <climits>

#include "kernel/lanes.hpp"

namespace dekko::kernel {

inline constexpr int staged_steps = on_gpu ? 1 : 32;

/// While goes_on(), opening(work) starts a `Work`, and if it returns true, each of `later` goes on
/// with it. No result may depend on whether a later stage of another step has run.
template <class Work, class GoesOn, class Opening, class... Later>
DEKKO_INLINE void while_staged(const GoesOn& goes_on, const Opening& opening,
                               const Later&... later) {
  DEKKO_ROLLED
  while (goes_on()) {
    Work works[staged_steps];  // NOLINT(modernize-avoid-c-arrays)
    if constexpr (staged_steps == 1) {
      if (opening(works[0])) (later(works[0]), ...);
    } else {
      Work* end = works;
      do {
        if (opening(*end)) ++end;
      } while (end != works + staged_steps && goes_on());
      const auto run = [&](const auto& stage) DEKKO_INLINE_LAMBDA {
        for (Work* work = works; work != end; ++work) stage(*work);
      };
      (run(later), ...);
    }
  }
}

/// The same for the steps that cover elements 0 to n, with opening(first, work). With a `Most` of
/// one turn, which bounds n, there is just that turn.
///
/// A GPU may take several steps `Together`, which then share their constants and their loop. There
/// `opening` may get a step past the end, and all go on if it returns true for any.
template <class Work, int Together = 1, int Most = INT_MAX, class Opening, class... Later>
DEKKO_INLINE void for_each_staged(int n, const Opening& opening, const Later&... later) {
  int first = 0;
  const auto goes_on = [&] { return Most <= Together * wave_width ? first == 0 : first < n; };
  const auto open_next = [&](Work& work) DEKKO_INLINE_LAMBDA {
    first += wave_width;
    return opening(first - wave_width, work);
  };
  if constexpr (Together == 1) {
    while_staged<Work>(goes_on, open_next, later...);
  } else {
    DEKKO_ROLLED
    while (goes_on()) {
      Kokkos::Array<Work, Together> works;
      const auto run = [&](const auto& stage) DEKKO_INLINE_LAMBDA {
        DEKKO_UNROLLED
        for (int k = 0; k < Together; ++k) stage(works[k]);
      };
      bool is_wanted = false;
      run([&](Work& work) DEKKO_INLINE_LAMBDA { is_wanted |= open_next(work); });
      if (is_wanted) (run(later), ...);
    }
  }
}

}  // namespace dekko::kernel
