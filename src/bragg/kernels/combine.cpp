#include "bragg/kernels/combine.hpp"

#include "bragg/kernels/slice_runs.hpp"
#include "core/special_functions.hpp"
#include "kernel/kokkos_compat.hpp"

namespace dekko::bragg {

using namespace kernel;

inline constexpr double least_fraction = 1e-12;

struct JoinKernel {
  SliceRuns runs;
  Span<const double> sigma_m;
  double gain, min_mass;
  bool sums_footprint;
  Span<double> fractions;
  Intensities<Spans> out;

  /// Stores the share of the rocking curve on each frame, and returns their sum.
  DEKKO_INLINE double share_out(const SliceRun& run) const {
    const double speed = run.is_still() ? 0 : run.speed(sigma_m[run.experiment]);
    const auto curve = [&](std::int64_t j) { return 0.5 * core::erf(run.distance(j) * speed); };
    double sum = 0, below = curve(run.begin);
    for (std::int64_t j = run.begin; j < run.end; ++j) {
      const double above = curve(j + 1);
      fractions[j] = run.is_still() ? 1 : max(above - below, least_fraction);
      sum += fractions[j];
      below = above;
    }
    return sum;
  }

  /// A slice's variance without a signal, if its background were `level`. A weight that followed
  /// the slice's own estimate would favour those that are too low, and so lift the intensity.
  DEKKO_INLINE double blank_variance(std::int64_t j, double level) const {
    const Slices<ConstSpans>& s = runs.slices;
    const double n = s.n_signal[j], pixel = s.blank_var_sum[j] / (n * (1 + n / s.n_background[j]));
    return s.blank_var_prf[j] * max(1 + gain * (level - s.background[j]) / pixel, 0.1);
  }

  /// Three rounds of weights from the reflection's own intensity.
  DEKKO_INLINE void fit(const SliceRun& run, double partiality, double intensity) const {
    const Slices<ConstSpans>& s = runs.slices;
    double variance = 0;
    for (int round = 0; round < (run.end - run.begin > 1 ? 3 : 1); ++round) {
      double norm = 0, sum = 0, squares = 0;
      const double counts = gain * max(intensity, 0.);
      for (std::int64_t j = run.begin; j < run.end; ++j) {
        if ((s.flags[j] & flag::failed) != 0) continue;
        const double p = fractions[j] / partiality, mass = s.mass[j];
        const double blank = blank_variance(j, out.background[run.row]);
        const double weight = p * mass / (blank * mass + counts * p);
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

  /// Whether the fit misses much of the counts out to the ring, and surely so. That of a strong
  /// spot is close to its sum wherever it lies, so there the gap alone tells.
  DEKKO_INLINE bool is_displaced(const SliceRun& run) const {
    const Slices<ConstSpans>& s = runs.slices;
    double all = 0, missed = 0, beside = 0, variance = 0;
    for (std::int64_t j = run.begin; j < run.end; ++j) {
      if ((s.flags[j] & flag::failed) != 0) continue;
      const double share = fractions[j], counts = s.rescale[j] * s.i_sum[j] + s.i_beside[j];
      all += share * counts;
      beside += share * s.i_beside[j];
      missed += share * (counts - s.i_prf[j]);
      // The gap has about as many pixels as the signal region, and one background serves both.
      variance += share * share * (2.5 * s.blank_var_sum[j] + gain * max(counts - s.i_prf[j], 0.));
    }
    const double sure = 3.5 * core::sqrt(variance);
    return missed > max(0.25 * all, sure) || (sums_footprint && beside > max(0.08 * all, sure));
  }

  /// The centroid and the correlation with the profile, from the slices that have not failed.
  DEKKO_INLINE void locate(const SliceRun& run, bool is_seen) const {
    const Slices<ConstSpans>& s = runs.slices;
    double filled = 0, x = 0, y = 0, fitted = 0, z = 0, pixels = 0, profile = 0, products = 0;
    for (std::int64_t j = run.begin; j < run.end; ++j) {
      if ((s.flags[j] & flag::failed) != 0) continue;
      filled += s.i_filled[j];
      x += s.moment_x[j];
      y += s.moment_y[j];
      fitted += s.i_prf[j];
      z += s.i_prf[j] * (run.distance(j) + 0.5);
      pixels += s.pixel_squares[j];
      profile += fractions[j] * fractions[j] * s.profile_squares[j];
      products += fractions[j] * s.products[j];
    }
    const auto ratio = [](bool is_known, double top, double bottom) {
      return stored(is_known && bottom > 0 ? top / bottom : not_obtained());
    };
    out.x_offset[run.row] = ratio(is_seen, x, filled);
    out.y_offset[run.row] = ratio(is_seen, y, filled);
    out.z_offset[run.row] = ratio(is_seen, run.is_still() ? 0 : z, fitted);
    out.correlation[run.row] = ratio(true, products, core::sqrt(max(pixels * profile, 0.)));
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
    flags |= is_displaced(run) ? flag::displaced : 0;
    locate(run, sum > 0 && sum * sum > 9 * (blank + gain * max(counts, 0.)));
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

Combiner::Combiner(Workspace& workspace, const Rules& rules, bool fit_rocking)
    : rules_(rules),
      fit_rocking_(fit_rocking),
      scores_(workspace, "dekko::integrate::scores"),
      fractions_(workspace, "dekko::integrate::fractions") {}

void Combiner::reserve(const ExecutionSpace& exec, std::int64_t experiments, std::int64_t slices) {
  if (experiments > INT_MAX / rocking_slots) throw MemoryLimitError("has too many experiments");
  scores_.reserve(exec, experiments * rocking_slots);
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

  fit_rocking_curves(exec, runs, rules_, fit_rocking_ && n_slices > targets.rows, scores_.span(),
                     spans_of(rocking));
  Kokkos::parallel_for("dekko::integrate::join", range_policy(exec, targets.rows),
                       JoinKernel{runs, span_of(rocking.sigma_m), rules_.gain, rules_.min_mass,
                                  rules_.measured, fractions_.span(), spans_of(intensities)});
}

}  // namespace dekko::bragg
