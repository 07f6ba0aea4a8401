#include "bragg/kernels/combine.hpp"

#include "core/special_functions.hpp"
#include "kernel/kokkos_compat.hpp"

namespace dekko::bragg {

using namespace kernel;

/// Trial i multiplies the given width by 2^((i - 32) / 16). An experiment's misfits are followed by
/// its number of references.
inline constexpr int trial_widths = 41;
inline constexpr int unchanged_trial = 32;
inline constexpr int misfit_slots = trial_widths + 1;
inline constexpr double least_fraction = 1e-12;

template <class Real>
DEKKO_INLINE Real trial_factor(Real trial) {
  return exp_in_range((trial - unchanged_trial) * (0.6931471805599453 / 16));
}

/// One reflection and its slices.
struct SliceRun {
  const TargetSpans& targets;
  const Slices<ConstSpans>& slices;
  int row, experiment;
  std::int64_t begin, end;

  DEKKO_INLINE bool is_still() const { return targets.setups.oscillation[experiment] == 0; }
  /// Frames times this are the argument of erf.
  DEKKO_INLINE double speed(double sigma_m) const {
    const double turn = targets.zeta[row] * targets.setups.oscillation[experiment];
    return min(core::abs(turn) / (1.4142135623730951 * sigma_m), 1e100);
  }
  /// From the centre to the start of a slice.
  DEKKO_INLINE double distance(std::int64_t slice) const {
    return static_cast<double>(targets.frame_begin[row] + (slice - begin)) - targets.z[row];
  }

  /// Whether the rocking curve may be fitted to it. Gives the sum of its slices.
  DEKKO_INLINE bool is_reference(double strong, double& total) const {
    if (is_still() || end - begin < 2) return false;
    double variance = 0;
    for (std::int64_t j = begin; j < end; ++j) {
      if ((slices.flags[j] & (flag::failed | flag::overlap)) != 0) return false;
      total += slices.i_prf[j];
      variance += slices.var_prf[j];
    }
    if (!(total > 0 && total * total >= strong * strong * variance)) return false;
    const double given = speed(targets.setups.sigma_m[experiment]);
    return signed_erf(distance(end) * given) - signed_erf(distance(begin) * given) >= 2 * 0.99;
  }

  DEKKO_INLINE Doubles misfit(Doubles speed, double total) const {
    Doubles below = signed_erf(distance(begin) * speed);
    const Doubles per_whole =
        1 / max(signed_erf(distance(end) * speed) - below, Doubles(least_fraction));
    Doubles sum = 0;
    DEKKO_ROLLED
    for (std::int64_t j = begin; j < end; ++j) {
      const Doubles above = signed_erf(distance(j + 1) * speed);
      const Doubles miss = slices.i_prf[j] / total - (above - below) * per_whole;
      sum = sum + miss * miss;
      below = above;
    }
    return sum;
  }
};

struct SliceRuns {
  TargetSpans targets;
  Slices<ConstSpans> slices;
  Span<const std::int64_t> offsets;

  DEKKO_INLINE SliceRun operator[](int row) const {
    return {targets, slices, row, targets.experiment_of(row), offsets[row], offsets[row + 1]};
  }
};

/// A wave takes some reflections, and a lane a trial width. Misfits are summed in fixed point.
struct MisfitKernel {
  static constexpr int rows_per_wave = tuning::reflections_per_wave;
  SliceRuns runs;
  double strong;
  Span<std::int64_t> misfits;

  DEKKO_INLINE void operator()(int wave) const {
    const int begin = wave * rows_per_wave, end = min(begin + rows_per_wave, runs.targets.rows);
    constexpr int steps = (misfit_slots + wave_width - 1) / wave_width;
    Kokkos::Array<Doubles, steps> per_factor, sums;
    for (int step = 0; step < steps; ++step) {
      per_factor[step] = 1 / trial_factor(to_double(step * wave_width + lane_index()));
      sums[step] = 0;
    }
    int held = -1;  // The experiment whose sums these are.
    const auto flush = [&] {
      for (int step = 0; step < steps && held >= 0; ++step) {
        const int first = step * wave_width;
        add_rounded<true>(misfits + std::int64_t{held} * misfit_slots, first + lane_index(),
                          sums[step], lanes_before(first, misfit_slots));
        sums[step] = 0;
      }
    };
    DEKKO_ROLLED
    for (int row = begin; row < end; ++row) {
      if (runs.offsets[row + 1] - runs.offsets[row] < 2) continue;
      const SliceRun run = runs[row];
      double total = 0;
      if (!run.is_reference(strong, total)) continue;
      if (run.experiment != held) flush();
      held = run.experiment;
      const double speed = run.speed(runs.targets.setups.sigma_m[held]);
      for (int step = 0; step < steps; ++step) {
        const Doubles misfit = min(run.misfit(speed * per_factor[step], total), Doubles(256));
        const Mask is_trial = lanes_before(step * wave_width, trial_widths);
        sums[step] = sums[step] + select(is_trial, core::floor(misfit * 0x1p34 + 0.5), Doubles(1));
      }
    }
    flush();
  }
};

struct JoinKernel {
  SliceRuns runs;
  Span<const double> sigma_m;
  double gain, min_mass;
  Span<double> fractions;
  Intensities<Spans> out;

  /// Stores the share of the rocking curve on each frame, and returns their sum.
  DEKKO_INLINE double share_out(const SliceRun& run) const {
    const double speed = run.is_still() ? 0 : run.speed(sigma_m[run.experiment]);
    const auto curve = [&](std::int64_t j) {
      const double x = run.distance(j) * speed;
      return x < 0 ? -0.5 * core::erf(-x) : 0.5 * core::erf(x);
    };
    double sum = 0, below = curve(run.begin);
    for (std::int64_t j = run.begin; j < run.end; ++j) {
      const double above = curve(j + 1);
      fractions[j] = run.is_still() ? 1 : max(above - below, least_fraction);
      sum += fractions[j];
      below = above;
    }
    return sum;
  }

  /// Four rounds of weights from the reflection's own intensity.
  DEKKO_INLINE void fit(const SliceRun& run, double partiality, double intensity) const {
    const Slices<ConstSpans>& s = runs.slices;
    double variance = 0;
    for (int round = 0; round < 4; ++round) {
      double norm = 0, sum = 0, squares = 0;
      const double counts = gain * max(intensity, 0.);
      for (std::int64_t j = run.begin; j < run.end; ++j) {
        if ((s.flags[j] & flag::failed) != 0) continue;
        const double p = fractions[j] / partiality, mass = s.mass[j];
        const double weight = p * mass / (s.blank_var_prf[j] * mass + counts * p);
        norm += weight * p;
        sum += weight * s.i_prf[j];
        squares += weight * weight * s.var_prf[j];
      }
      intensity = sum / norm;
      variance = squares / (norm * norm);
    }
    out.i_prf[run.row] = canonical(intensity);
    out.var_prf[run.row] = canonical(variance);
  }

  KOKKOS_FUNCTION void operator()(int row) const {
    const SliceRun run = runs[row];
    const Slices<ConstSpans>& s = runs.slices;
    const double partiality = share_out(run);
    int flags = 0, backgrounds = 0;
    std::int64_t n_signal = 0, n_background = 0;
    double background = 0, mass = 0, sum = 0, blank = 0, counts = 0, good = 0, fitted = 0;
    for (std::int64_t j = run.begin; j < run.end; ++j) {
      flags |= s.flags[j];
      n_signal += s.n_signal[j];
      n_background += s.n_background[j];
      mass += fractions[j] * s.mass[j];
      if ((s.flags[j] & flag::no_background) == 0) {
        background += s.background[j];
        ++backgrounds;
      }
      if ((s.flags[j] & flag::failed) != 0) continue;
      const double rescale = s.rescale[j];
      sum += rescale * s.i_sum[j];
      blank += rescale * rescale * s.blank_var_sum[j];
      counts += rescale * rescale * s.i_sum[j];
      good += fractions[j];
      fitted += s.i_prf[j];
    }
    const bool is_summed = (flags & flag::failed) == 0;
    const bool is_fitted = (flags & flag::overload) == 0 && good >= min_mass * partiality;
    out.flags[row] = flags | (is_summed ? flag::summed : 0) | (is_fitted ? flag::fitted : 0);
    out.n_signal[row] = static_cast<int>(min<std::int64_t>(n_signal, INT_MAX));
    out.n_background[row] = static_cast<int>(min<std::int64_t>(n_background, INT_MAX));
    out.partiality[row] = partiality;
    out.background[row] = backgrounds > 0 ? canonical(background / backgrounds) : not_obtained();
    out.mass[row] = canonical(mass / partiality);
    out.i_sum[row] = is_summed ? canonical(sum) : not_obtained();
    out.var_sum[row] = is_summed ? canonical(blank + gain * max(counts, 0.)) : not_obtained();
    out.i_prf[row] = out.var_prf[row] = not_obtained();
    if (is_fitted) fit(run, partiality, fitted * partiality / good);
  }
};

/// Throws InputError unless every prediction has a slice for each of its frames.
void check_slices(const ExecutionSpace& exec, const SliceRuns& runs, int slices,
                  Span<MeasureStatus> status) {
  fill("dekko::integrate::reset", exec, status, 1, MeasureStatus{});
  Kokkos::parallel_for(
      "dekko::integrate::check_slices", range_policy(exec, runs.targets.items()),
      KOKKOS_LAMBDA(int row) {
        const TargetSpans& t = runs.targets;
        if (t.check(row, status) &&
            (offset_fault(runs.offsets, t.rows, slices, row) >= 0 ||
             runs.offsets[row + 1] - runs.offsets[row] != t.frame_end[row] - t.frame_begin[row])) {
          Kokkos::atomic_fetch_min(&status->short_row, row);
        }
      });
  const MeasureStatus found = read_back(exec, status);
  runs.targets.refuse_faults(found);
  if (found.short_row != INT_MAX) {
    refuse("predictions, row ", found.short_row,
           ": it does not have a slice for each of its frames");
  }
}

void choose_widths(const ExecutionSpace& exec, const TargetSpans& targets,
                   Span<const std::int64_t> misfits, int min_references, Span<double> sigma_m) {
  Kokkos::parallel_for(
      "dekko::integrate::choose_widths", range_policy(exec, targets.experiments),
      KOKKOS_LAMBDA(int experiment) {
        const Span<const std::int64_t> own = misfits + std::int64_t{experiment} * misfit_slots;
        int best = 0;
        for (int trial = 1; trial < trial_widths; ++trial)
          best = own[trial] < own[best] ? trial : best;
        const double factor = own[trial_widths] >= min_references ? trial_factor<double>(best) : 1;
        const bool is_still = targets.setups.oscillation[experiment] == 0;
        sigma_m[experiment] = is_still ? 0 : targets.setups.sigma_m[experiment] * factor;
      });
}

Combiner::Combiner(Workspace& workspace, const Rules& rules, bool fit_rocking)
    : rules_(rules),
      fit_rocking_(fit_rocking),
      misfits_(workspace, "dekko::integrate::misfits"),
      fractions_(workspace, "dekko::integrate::fractions") {}

void Combiner::reserve(const ExecutionSpace& exec, std::int64_t experiments, std::int64_t slices) {
  if (experiments > INT_MAX / misfit_slots) throw MemoryLimitError("has too many experiments");
  misfits_.reserve(exec, experiments * misfit_slots);
  fractions_.reserve(exec, slices);
}

void Combiner::run(const ExecutionSpace& exec, const TargetSpans& targets,
                   const TableView<Slices>& slices, Span<MeasureStatus> status,
                   Table<Intensities>& intensities, Table<Rocking>& rocking) {
  const ScopedRegion region("dekko::integrate::combine");
  const int n_slices = checked_rows(slices, Integrator::max_batch_size);
  if (slices.events() != targets.rows) {
    refuse("slices: they belong to ", slices.events(), " predictions, not to ", targets.rows);
  }
  const SliceRuns runs{targets, spans_of(slices), span_of(slices.offsets)};
  check_slices(exec, runs, n_slices, status);
  reserve(exec, targets.experiments, n_slices);
  intensities.resize(exec, targets.rows, targets.rows);
  rocking.resize(exec, targets.experiments, targets.experiments);

  fill("dekko::integrate::clear_misfits", exec, misfits_.span(), targets.experiments * misfit_slots,
       std::int64_t{0});
  if (fit_rocking_ && n_slices > targets.rows) {
    launch_waves("dekko::integrate::misfits", exec,
                 ceil_div(targets.rows, +MisfitKernel::rows_per_wave),
                 MisfitKernel{runs, rules_.strong, misfits_.span()});
  }
  choose_widths(exec, targets, misfits_.span(), rules_.min_references, span_of(rocking.sigma_m));
  Kokkos::parallel_for("dekko::integrate::join", range_policy(exec, targets.rows),
                       JoinKernel{runs, span_of(rocking.sigma_m), rules_.gain, rules_.min_mass,
                                  fractions_.span(), spans_of(intensities)});
}

}  // namespace dekko::bragg
