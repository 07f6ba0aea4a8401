// Pass B: one wave fits a slice. Slices with close neighbours have a launch of their own, so that
// the usual one stays small.
#include "bragg/kernels/joint_fit.hpp"
#include "bragg/kernels/passes.hpp"
#include "bragg/kernels/slice_queue.hpp"

namespace dekko::bragg {

using namespace kernel;

/// Sums of the density.
struct Masses {
  float all, counted, signal, summed, used, used_squares;
  bool peak_lost;
};

/// All that a wave finds for a slice's row. The rest is scalar code.
struct alignas(16) FittedSlice {
  Fit fit;
  double intensity;     ///< Of the sum.
  double under_sum;     ///< What the uneven background adds in the summed pixels.
  double sum_variance;  ///< Of a pixel of background there.
  Masses masses;
  float mass, per_all;
  Kokkos::Array<float, 7> sums;  ///< As in SliceFitter::report.
  int flags, place;

  DEKKO_INLINE void write(const SliceBatch& batch, const Slices<Spans>& out) const {
    const Summed& summed = batch.summed[place];
    const int at = batch.sites[place].slice, n = summed.n_signal;
    const double blank = n * sum_variance * (1 + n * double{summed.sum_lever});
    const float per_used = 1 / max(sums[3], 1.F);
    out.flags[at] = flags;
    out.n_signal[at] = n;
    out.n_background[at] = summed.n_background;
    out.mass[at] = mass;
    out.background[at] = canonical(summed.background + under_sum / max(n, 1));
    out.rescale[at] =
        (flags & flag::failed) != 0 ? not_obtained() : double{masses.signal} / masses.summed;
    out.i_sum[at] = canonical(intensity - fit.foreign_counts);
    out.blank_var_sum[at] = canonical(max(blank + fit.foreign_variance, 0.25 * blank));
    out.i_prf[at] = canonical(fit.intensity);
    out.var_prf[at] = canonical(fit.variance);
    out.blank_var_prf[at] = canonical(fit.blank_variance);
    out.i_beside[at] = summed.beside;
    out.i_filled[at] = sums[0];
    out.moment_x[at] = sums[1];
    out.moment_y[at] = sums[2];
    out.pixel_squares[at] = sums[5] - sums[4] * sums[4] * per_used;
    out.profile_squares[at] =
        (masses.used_squares - masses.used * masses.used * per_used) * per_all * per_all;
    out.products[at] = (sums[6] - sums[4] * masses.used * per_used) * per_all;
  }
};

template <bool Joint>
class SliceFitter {
 public:
  DEKKO_INLINE SliceFitter(const SliceBatch& batch, int place, Span<int> memory)
      : batch_(batch),
        place_(place),
        site_(batch.sites[place]),
        stencil_(batch.stencils[place]),
        summed_(batch.summed[place]),
        regions_(batch, place, stencil_.fit_box, memory),
        profile_(batch, place, stencil_.fit_box),
        lists_(stencil_.fit_box, memory) {}

  /// False while the batch is learning, when there is no result.
  DEKKO_INLINE bool run(FittedSlice& result) {
    const Rules& rules = batch_.rules;
    regions_.draw<false>();
    if (rules.overlap != Overlap::off &&
        (!rules.measured || (summed_.flags & flag::overlap) != 0)) {
      regions_.mark_neighbours();
    }
    lists_.list(regions_, stencil_.fit_box);
    Fit fit{not_obtained(), not_obtained(), not_obtained()};
    Span<const float> foreign_counts = nullptr;
    if constexpr (Joint) {
      const JointFit joint(batch_, regions_, stencil_.fit_box, lists_);
      if (prepare()) fit = joint.solve(start_);
      foreign_counts = joint.foreign_counts();
    } else {
      if (prepare()) fit = solve();
    }
    if ((flags_ & flag::failed) == 0 && !is_finite(fit.intensity)) flags_ |= flag::low_mass;
    if (batch_.is_learning) {
      stack_residuals(fit, foreign_counts);
      return false;
    }
    report(fit, result);
    return true;
  }

 private:
  /// Reads the pixels, and returns whether they can be fitted.
  DEKKO_INLINE bool prepare() {
    masses_ = read_pixels();
    mass_ = masses_.all > 0 ? masses_.counted / masses_.all : 0;
    const bool low_mass =
        uniform(!(mass_ >= batch_.rules.min_mass) || masses_.summed == 0 || masses_.peak_lost);
    flags_ = summed_.flags | stencil_.capped | (profile_.has_table() ? 0 : flag::gaussian) |
             (low_mass ? flag::low_mass : 0);
    start_ = {summed_.intensity, summed_.variance, summed_.fit_lever, 1 / masses_.all};
    sum_variance_ = summed_.variance;
    if ((flags_ & flag::failed) != 0) return false;
    if ((flags_ & flag::powder_ring) != 0 || summed_.slope_x != 0 || summed_.slope_y != 0)
      take_off_background();
    return true;
  }

  /// Lists each pixel's density and its excess over the flat background.
  DEKKO_INLINE Masses read_pixels() const {
    const Pixels& pixels = batch_.pixels;
    const Box& box = stencil_.fit_box;
    const int lost = PixelCode::unreadable, foreign = PixelCode::foreign;
    const int not_summed = batch_.rules.excludes() ? lost | foreign : lost;
    const int not_used = Joint ? lost | PixelCode::unused : not_summed;
    const int not_counted = batch_.rules.overlap == Overlap::reject ? lost | foreign : not_used;
    const auto density = [&](PixelCode code, Mask live) DEKKO_INLINE_LAMBDA {
      return only_where(live, profile_.density(profile_.offset(code.column(), code.row()), live));
    };
    if constexpr (tuning::lists_densities_first) {
      for_each_step(lists_.n, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
        store_front(lists_.profile + first, density(lists_.code(first, live), live), live);
      });
    }
    Floats peak{}, lost_peak{};
    const auto sums = striped_sums<6>(lists_.n, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      PixelCode code = lists_.code(first, live);
      const Ints index = (box.top + code.row()) * pixels.extent.right + box.left + code.column();
      const Ints key = pixels.keys_at(site_.frame, only(but(live, code.is(lost)), index));
      code = code.with(lost, (key < pixels.lowest_key) | (key > pixels.highest_key));
      const Mask signal = code.is(PixelCode::in_signal),
                 is_summed = but(signal, code.is(not_summed));
      const Mask is_unused = code.is(not_used);
      const Floats p =
          tuning::lists_densities_first ? load(lists_.profile + first, live) : density(code, live);
      const Floats used = only_where(!is_unused, p);
      peak = max(peak, p);
      lost_peak = max(lost_peak, only_where(code.is(lost), p));
      store_front(lists_.codes + first,
                  code.with(PixelCode::unused, is_unused).with(PixelCode::summed, is_summed).bits,
                  live);
      store_front(lists_.profile + first, blend(is_unused, -p, p), live);
      store_front(lists_.excess + first,
                  only_where(!is_unused, to_float(pixels.value_of(key) - summed_.background)),
                  live);
      return Kokkos::Array<Floats, 6>{p,
                                      only_where(!code.is(not_counted), p),
                                      only_where(signal, p),
                                      only_where(is_summed, p),
                                      used,
                                      used * used};
    });
    sync_wave();
    return {sums[0],
            sums[1],
            sums[2],
            sums[3],
            sums[4],
            sums[5],
            reduce_max(lost_peak) > 0.9F * reduce_max(peak)};
  }

  /// The weights stay those of one level: if they followed the model, they would follow its noise,
  /// and lift the fit.
  DEKKO_INLINE void take_off_background() {
    const bool is_radial = (flags_ & flag::powder_ring) != 0;
    const RadialBackground& spline = batch_.radial[place_];
    const auto ux = static_cast<float>(site_.ux), uy = static_cast<float>(site_.uy);
    const auto sums = striped_sums<2>(lists_.n, [&](int first, Mask live) {
      const PixelCode code = lists_.code(first, live);
      const Floats dx = profile_.dx(code.column()), dy = profile_.dy(code.row());
      Floats under = summed_.slope_x * dx + summed_.slope_y * dy;
      if (is_radial)
        under += spline.at(spline.place_of(dx * ux + dy * uy, dy * ux - dx * uy, site_.curvature));
      const Floats p = used_density(first, live);
      store_front(lists_.excess + first, load(lists_.excess + first, live) - under, live);
      return Kokkos::Array<Floats, 2>{only_where(code.is(PixelCode::summed), under), p * p * under};
    });
    sync_wave();
    const Rules& rules = batch_.rules;
    const double least = rules.poisson(0, 1) * summed_.fit_lever;
    under_sum_ = sums[0];
    start_.intensity -= under_sum_;
    start_.variance = max(summed_.variance + rules.gain * sums[1] / masses_.used_squares, least);
    sum_variance_ = max(summed_.variance + rules.gain * under_sum_ / summed_.n_signal, least);
  }

  DEKKO_INLINE Floats used_density(int first, Mask live) const {
    return at_least(load(lists_.profile + first, live), splat(0.F));
  }

  DEKKO_INLINE Fit solve() const {
    const double gain = batch_.rules.gain;
    const auto base = static_cast<float>(start_.variance / gain);
    auto intensity = static_cast<float>(start_.intensity);
    Kokkos::Array<float, 3> sums{};
    DEKKO_ROLLED
    for (int round = 0; round < 3; ++round) {
      sums = striped_sums<3>(lists_.n, [&](int first, Mask live) {
        const Floats p = used_density(first, live) * start_.per_all;
        const Floats weighted =
            quotient_where(p > 0.F, p, at_least(base + intensity * p, splat(0.5F * base)));
        return Kokkos::Array<Floats, 3>{weighted * p, weighted,
                                        weighted * load(lists_.excess + first, live)};
      });
      intensity = sums[2] / sums[0];
    }
    const double per_den = 1. / sums[0], per_squares = double{masses_.all} / masses_.used_squares;
    const double lever = sums[1] * per_den, blank_lever = masses_.used * per_squares;
    return {
        intensity, gain * per_den + lever * lever * start_.variance * start_.lever,
        start_.variance * (masses_.all * per_squares + blank_lever * blank_lever * start_.lever),
        lever};
  }

  DEKKO_INLINE bool has_hot_pixel(const Fit& fit) const {
    const auto height = static_cast<float>(fit.intensity * start_.per_all);
    Floats largest{};
    for_each_step(lists_.n, [&](int first, Mask live) {
      const Floats p = used_density(first, live);
      const Floats rest = abs(load(lists_.excess + first, live) - height * p);
      largest = max(largest, only_where(p > 0.F, rest));
    });
    return reduce_max(largest) >
           0.5 * fit.intensity + 6 * core::sqrt(start_.variance) + 3 * batch_.rules.gain;
  }

  /// A fit's residuals are independent of its intensity, so choosing and weighing slices by that
  /// leaves the stack unbiased, however weak they are.
  DEKKO_INLINE void stack_residuals(const Fit& fit, Span<const float> foreign_counts) const {
    if (uniform((flags_ & (flag::failed | flag::doubtful)) != 0 || !(fit.intensity > 0))) return;
    // Trust starts at 3 sigma and some photons. The errors of a powder ring's model must not pass
    // for a spot's shape.
    const double sigmas = (flags_ & flag::powder_ring) != 0 ? 30 : 3;
    const double per_square = 1 / (fit.intensity * fit.intensity), photons = 3 * batch_.rules.gain;
    const double noise = sigmas * sigmas * fit.blank_variance * per_square;
    const double trust = 1 - noise - photons * photons * per_square;
    if (!uniform(trust > 0) || has_hot_pixel(fit)) return;
    // Only the error of the background is shared. It lifts the intensity, the weight and the
    // residuals together, and this is the mean of their product (Stein's lemma).
    const auto shared = static_cast<float>(
        start_.lever * (fit.lever * start_.variance * (2 - trust) / fit.intensity +
                        batch_.rules.gain * (trust + noise)));
    const auto fitted = static_cast<float>(fit.lever * start_.per_all);
    const auto height = static_cast<float>(fit.intensity * start_.per_all);
    const auto gain = static_cast<float>(batch_.rules.gain);
    const auto base = static_cast<float>(start_.variance);
    // Spots differ, so none counts for more than a few thousand photons would.
    const float leeway = height * height / start_.per_all / 2500;
    const int shape = batch_.shape_of(site_);
    Residuals& stack = batch_.residuals[shape];
    for_each_step(lists_.n, [&](int first, Mask live) {
      const PixelCode code = lists_.code(first, live);
      const Floats p = used_density(first, live), own = height * p;
      Floats others{};
      if constexpr (Joint) others = load(foreign_counts + first, live);
      const Floats variance = max(base + gain * (own + others), splat(0.5F * base));
      const Floats rest = load(lists_.excess + first, live) - own;
      Floats weight = height / (variance + leeway * (p + 3e-4F));
      // Two spots would each take up the whole residual between them.
      if constexpr (Joint) weight *= (own + 1e-20F) / (own + 1e-20F + max(others, splat(0.F)));
      const Ints cell = profile_.offset(code.column(), code.row()).cell();
      const Mask counts = but(live, code.is(PixelCode::unused));
      add_rounded<true>(
          stack.sums + 0, cell,
          to_double(weight * (static_cast<float>(trust) * rest - shared * (1.F - fitted * p))) *
              Residuals::sum_scale,
          counts);
      add_rounded<true>(stack.weights + 0, cell,
                        to_double(weight * height) * (trust * Residuals::weight_scale), counts);
    });
    once([&] {
      const double share =
          batch_.shapes[shape].radial * stencil_.per_sigma_r * stencil_.per_sigma_r;
      Kokkos::atomic_add(&stack.references, std::int64_t{1});
      Kokkos::atomic_add(&stack.radial_shares,
                         static_cast<std::int64_t>(rounded_bits(share * Residuals::share_scale)));
    });
  }

  DEKKO_INLINE void report(const Fit& fit, FittedSlice& result) const {
    const bool failed = (flags_ & flag::failed) != 0;
    const auto height = static_cast<float>(fit.intensity * start_.per_all);
    const auto sums = striped_sums<7>(failed ? 0 : lists_.n, [&](int first, Mask live) {
      const PixelCode code = lists_.code(first, live);
      const Floats p = load(lists_.profile + first, live);
      const Mask is_used = p > 0.F;
      const Floats e = only_where(is_used, load(lists_.excess + first, live));
      const Floats filled = blend(is_used, e, -height * p);
      return Kokkos::Array<Floats, 7>{filled,
                                      filled * profile_.dx(code.column()),
                                      filled * profile_.dy(code.row()),
                                      only_where(is_used, splat(1.F)),
                                      e,
                                      e * e,
                                      e * p};
    });
    once([&] {
      result = {fit,
                start_.intensity,
                under_sum_,
                sum_variance_,
                masses_,
                mass_,
                failed ? 0 : start_.per_all,
                sums,
                flags_,
                place_};
    });
  }

  const SliceBatch& batch_;
  int place_;
  const Site& site_;
  const Stencil& stencil_;
  const Summed& summed_;
  Regions regions_;
  SpotProfile profile_;
  FootprintLists lists_;

  Masses masses_{};
  FitStart start_{};
  float mass_ = 0;
  int flags_ = 0;
  double under_sum_ = 0, sum_variance_ = 0;
};

void fit_slices(const ExecutionSpace& exec, const SliceBatch& batch, Buffer<int>& scratch,
                int words, const Slices<Spans>& out) {
  const auto memory = FitScratch::reserve(exec, scratch, words, resident_waves(exec, fitting));
  launch_waves<fitting>(
      "dekko::integrate::fit", exec, memory.waves, KOKKOS_LAMBDA(int wave) {
        for_each_slice<FittedSlice>(
            batch, &batch.status->queues.taken_fits, &Stencil::fit_box, memory.waves,
            [&](int place, FittedSlice& result) {
              if (batch.summed[place].is_crowded) return false;
              const int needed = scratch_words(batch.stencils[place].fit_box, fit_lists);
              return SliceFitter<false>(batch, place, memory.of(wave, needed)).run(result);
            },
            [&](const FittedSlice& result) { result.write(batch, out); });
      });
}

void fit_crowded_slices(const ExecutionSpace& exec, const SliceBatch& batch, Buffer<int>& scratch,
                        int words, const Slices<Spans>& out) {
  const auto memory =
      JointScratch::reserve(exec, scratch, words, resident_waves(exec, fitting_jointly));
  launch_waves<fitting_jointly>(
      "dekko::integrate::fit_jointly", exec, memory.waves, KOKKOS_LAMBDA(int wave) {
        Queues& queues = batch.status->queues;
        for_each_listed(batch, batch.crowded, queues.crowded, &queues.taken_crowded,
                        &Stencil::fit_box, memory.waves, [&](int place) {
                          const int needed =
                              scratch_words(batch.stencils[place].fit_box, joint_lists);
                          // Only the first lane's is set.
                          FittedSlice result{};
                          if (SliceFitter<true>(batch, place, memory.of(wave, needed)).run(result))
                            once([&] { result.write(batch, out); });
                        });
      });
}

}  // namespace dekko::bragg
