// The width of the rocking curve. A trial width scores the sum of squares that it explains, with
// each reflection's intensity free and its noise taken off. No reflection is chosen by its counts,
// so weak and partial ones have their say without a bias.
#include "bragg/kernels/slice_runs.hpp"
#include "core/special_functions.hpp"

namespace dekko::bragg {

using namespace kernel;

/// Trial i multiplies the given width by 2^((i - 27) / 8). The last slot counts the reflections.
inline constexpr int trial_widths = rocking_slots - 1;
inline constexpr int unchanged_trial = 27;
inline constexpr double score_scale = 0x1p20;

template <class Real>
DEKKO_INLINE Real trial_factor(Real trial) {
  return exp_in_range((trial - unchanged_trial) * (0.6931471805599453 / 8));
}

/// A wave takes some reflections, and a lane a trial width. Scores are summed in fixed point.
struct ScoreKernel {
  static constexpr int rows_per_wave = tuning::reflections_per_wave;
  /// An experiment with more rows gives every few, down to every eighth.
  static constexpr int ample_rows = 2500;

  SliceRuns runs;
  Rules rules;
  Span<std::int64_t> scores;

  /// 0 if the reflection has no say. None has more than a strong one.
  DEKKO_INLINE double weight_of(const SliceRun& run) const {
    const Span<const std::int64_t> ends = runs.targets.offsets + run.experiment;
    if ((run.row - ends[0]) % min<std::int64_t>((ends[1] - ends[0]) / ample_rows + 1, 8) != 0)
      return 0;
    if (run.is_still() || run.distance(run.begin) > 0 || run.distance(run.end) < 0) return 0;
    const int spoilt =
        flag::failed | flag::doubtful | (rules.overlap == Overlap::fit ? 0 : flag::overlap);
    double blank = 0, squares = 0;
    for (std::int64_t j = run.begin; j < run.end; ++j) {
      if ((runs.slices.flags[j] & spoilt) != 0) return 0;
      blank += runs.slices.blank_var_prf[j];
      squares += runs.slices.i_prf[j] * runs.slices.i_prf[j];
    }
    return 1 / (blank / static_cast<double>(run.end - run.begin) +
                squares / (rules.strong * rules.strong));
  }

  DEKKO_INLINE Doubles explained(const SliceRun& run, Doubles speed) const {
    Doubles below = erf(run.distance(run.begin) * speed);
    Doubles along = 0, noise = 0, squares = 1e-300;
    DEKKO_ROLLED
    for (std::int64_t j = run.begin; j < run.end; ++j) {
      const Doubles above = erf(run.distance(j + 1) * speed), share = above - below;
      along = along + share * runs.slices.i_prf[j];
      noise = noise + share * share * runs.slices.var_prf[j];
      squares = squares + share * share;
      below = above;
    }
    return (along * along - noise) / squares;
  }

  DEKKO_INLINE void operator()(int wave) const {
    const int begin = wave * rows_per_wave, end = min(begin + rows_per_wave, runs.targets.rows);
    constexpr int steps = (rocking_slots + wave_width - 1) / wave_width;
    Kokkos::Array<Doubles, steps> per_factor, sums;
    for (int step = 0; step < steps; ++step) {
      per_factor[step] = 1 / trial_factor(to_double(step * wave_width + lane_index()));
      sums[step] = 0;
    }
    int held = -1;  // The experiment whose sums these are.
    const auto flush = [&] {
      for (int step = 0; step < steps && held >= 0; ++step) {
        const int first = step * wave_width;
        add_rounded<true>(scores + std::int64_t{held} * rocking_slots, first + lane_index(),
                          sums[step], lanes_before(first, rocking_slots));
        sums[step] = 0;
      }
    };
    DEKKO_ROLLED
    for (int row = begin; row < end; ++row) {
      if (runs.offsets[row + 1] - runs.offsets[row] < 2) continue;
      const SliceRun run = runs[row];
      const double weight = weight_of(run);
      if (!(weight > 0)) continue;
      if (run.experiment != held) flush();
      held = run.experiment;
      const double speed = run.speed(runs.targets.setups.sigma_m[held]);
      for (int step = 0; step < steps; ++step) {
        const Doubles score = min(
            max(weight * explained(run, speed * per_factor[step]), Doubles(-1e6)), Doubles(1e6));
        const Mask is_trial = lanes_before(step * wave_width, trial_widths);
        sums[step] =
            sums[step] + select(is_trial, core::floor(score * score_scale + 0.5), Doubles(1));
      }
    }
    flush();
  }
};

struct ChooseWidth {
  Setups<ConstSpans> setups;
  Span<const std::int64_t> scores;
  double enough;
  Rocking<Spans> out;

  KOKKOS_FUNCTION void operator()(int experiment) const {
    const Span<const std::int64_t> own = scores + std::int64_t{experiment} * rocking_slots;
    const auto score = [&](int trial) { return static_cast<double>(own[trial]) / score_scale; };
    // Of equal trials, which no frame tells apart, the widest is nearest to what was given.
    int best = 0;
    for (int trial = 1; trial < trial_widths; ++trial)
      best = own[trial] >= own[best] ? trial : best;
    double top = best;
    if (best > 0 && best < trial_widths - 1) {
      const double before = score(best) - score(best - 1), after = score(best) - score(best + 1);
      top += 0.5 * (before - after) / (before + after);
    }
    const auto reflections = static_cast<double>(own[trial_widths]);
    const bool is_sure = score(best) > enough + 10 * core::sqrt(reflections);
    const double given = setups.oscillation[experiment] == 0 ? 0 : setups.sigma_m[experiment];
    out.sigma_m[experiment] = is_sure ? given * trial_factor(top) : given;
    out.significance[experiment] = is_sure ? core::sqrt(score(best)) : 0;
  }
};

void fit_rocking_curves(const ExecutionSpace& exec, const SliceRuns& runs, const Rules& rules,
                        bool fits, Span<std::int64_t> scores, const Rocking<Spans>& out) {
  const TargetSpans& targets = runs.targets;
  fill("dekko::integrate::clear_scores", exec, scores, targets.experiments * rocking_slots,
       std::int64_t{0});
  if (fits) {
    launch_waves("dekko::integrate::score_widths", exec,
                 ceil_div(targets.rows, +ScoreKernel::rows_per_wave),
                 ScoreKernel{runs, rules, scores});
  }
  Kokkos::parallel_for("dekko::integrate::choose_widths", range_policy(exec, targets.experiments),
                       ChooseWidth{targets.setups, scores, rules.enough() / 2, out});
}

}  // namespace dekko::bragg
