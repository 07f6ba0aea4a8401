// Backgrounds that are not flat. One wave lists a slice's ring, and fits a plane to it. On a powder
// ring it fits a spline along the radius, which carries the pixels on both sides of the spot
// through under it.
#include "bragg/kernels/passes.hpp"
#include "bragg/kernels/regions.hpp"
#include "bragg/kernels/slice_queue.hpp"

namespace dekko::bragg {

using namespace kernel;

class BackgroundFitter {
 public:
  DEKKO_INLINE BackgroundFitter(const SliceBatch& batch, int place, Span<int> memory)
      : batch_(batch),
        place_(place),
        site_(batch.sites[place]),
        stencil_(batch.stencils[place]),
        regions_(batch, place, stencil_.ring_box, memory),
        xs_(span_cast<float>(memory + Regions::words(stencil_.ring_box))),
        ys_(xs_ + list_words(stencil_.ring_box)),
        excess_(ys_ + list_words(stencil_.ring_box)),
        weights_(excess_ + list_words(stencil_.ring_box)),
        flat_(batch.summed[place]),
        gain_(static_cast<float>(batch.rules.gain)),
        dispersion_(batch.blocks[site_.block].dispersion) {}

  DEKKO_INLINE void run() {
    regions_.draw<true>();
    regions_.mark_neighbours();
    list_ring();
    Summed out = flat_;
    const bool is_on_ring = batch_.is_on_ring[batch_.bin_of(site_)] != 0;
    fit_plane(out);
    if (uniform(is_on_ring || (flat_.is_suspect && has_contrast(out)))) fit_spline(out, is_on_ring);
    once([&] { batch_.summed[place_] = out; });
  }

 private:
  static constexpr int knots = RadialBackground::knots;
  using Knots = Kokkos::Array<float, knots>;

  DEKKO_INLINE static Floats where(Mask mask, Floats x) { return select(mask, x, splat(0.F)); }
  DEKKO_INLINE bool is_noisy() const { return dispersion_ > noisy_dispersion; }
  DEKKO_INLINE double poisson(double level) const {
    return batch_.rules.poisson(level, flat_.n_background);
  }
  /// The variance of a pixel where the model fits, and leaves this scatter.
  DEKKO_INLINE double expected(double level, double scatter) const {
    return is_noisy() ? max(poisson(level), scatter) : poisson(level) * max(dispersion_, 1.);
  }
  DEKKO_INLINE bool is_scattered(double scatter, double variance, double pixels) const {
    return scatter > variance * (1 + 4 * core::sqrt((2 + gain_ * gain_ / variance) / pixels));
  }

  /// Offsets, and values less the flat background, of the readable pixels that nobody owns.
  DEKKO_INLINE void list_ring() {
    const Pixels& pixels = batch_.pixels;
    const Box& box = stencil_.ring_box;
    const auto x = static_cast<float>(site_.x - box.left);
    regions_.for_each_strip(box, [&](const Regions::Strip& strip) {
      DEKKO_ROLLED
      for (int row = 0; row < box.height(); ++row) {
        const int bits = uniform(strip.outer[row] & ~(strip.bad[row] | strip.foreign[row]));
        if (bits == 0) continue;
        const int start = lowest_bit(static_cast<unsigned>(bits));
        const auto dy = static_cast<float>(box.top + row - site_.y);
        for_each_step(
            min(32, box.right - strip.left) - start, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
              const Ints bit = start + first + lane_index(), column = strip.left + bit;
              const Mask wanted = live & (((splat(bits) >> (bit & 31)) & 1) != 0);
              const Ints key = pixels.keys_at(
                  site_.frame, only(wanted, (box.top + row) * pixels.extent.right + column));
              const Compaction kept(
                  but(wanted, (key < pixels.lowest_key) | (key > pixels.highest_key)));
              kept.store(xs_ + n_, to_float(column - box.left) - x);
              kept.store(ys_ + n_, splat(dy));
              kept.store(excess_ + n_, to_float(pixels.value_of(key) - flat_.background));
              n_ += kept.count();
            });
      }
    });
    sync_wave();
  }

  /// Leaves the flat background unless the slope is sure.
  DEKKO_INLINE void fit_plane(Summed& out) const {
    float level = 0;
    DEKKO_ROLLED
    for (int round = 0; round < 2; ++round) {
      const auto limit =
          static_cast<float>(batch_.rules.clip_sigma * core::sqrt(out.variance) + 2 * gain_);
      const auto s = striped_sums<10>(n_, [&](int first, Mask live) {
        const Floats dx = load(xs_ + first, live), dy = load(ys_ + first, live);
        const Floats excess = load(excess_ + first, live);
        const Mask kept = live & (excess - (level + out.slope_x * dx + out.slope_y * dy) <= limit);
        const Floats x = where(kept, dx), y = where(kept, dy), e = where(kept, excess);
        return Kokkos::Array<Floats, 10>{
            where(kept, splat(1.F)), x, y, e, x * x, x * y, y * y, e * x, e * y, e * e};
      });
      const double n = s[0];
      if (n < 10) return;
      const double x = s[1] / n, y = s[2] / n, e = s[3] / n;
      const double xx = s[4] - n * x * x, xy = s[5] - n * x * y, yy = s[6] - n * y * y;
      const double ex = s[7] - n * e * x, ey = s[8] - n * e * y, determinant = xx * yy - xy * xy;
      if (!uniform(determinant > 1e-3 * xx * yy)) return;
      const double slope_x = (ex * yy - ey * xy) / determinant;
      const double slope_y = (ey * xx - ex * xy) / determinant;
      const double explained = slope_x * ex + slope_y * ey;
      const double scatter = (s[9] - n * e * e - explained) / (n - 3);
      const double variance = expected(flat_.background + e, scatter);
      // A stray spot tilts the plane too, but leaves the pixels scattered about it.
      if (uniform(explained < 14 * variance || scatter > 3 * variance)) return;
      level = static_cast<float>(e - slope_x * x - slope_y * y);
      out.background = flat_.background + level;
      out.intensity = flat_.intensity - double{level} * flat_.n_signal;
      out.variance =
          is_scattered(scatter, variance, n) ? scatter : expected(out.background, scatter);
      out.slope_x = static_cast<float>(slope_x);
      out.slope_y = static_cast<float>(slope_y);
      out.sum_lever = out.fit_lever =
          static_cast<float>(1 / n + (x * x * yy - 2 * x * y * xy + y * y * xx) / determinant);
      out.n_background = static_cast<int>(n);
    }
  }

  /// Whether the band still stands out from the plane, if there is one.
  DEKKO_INLINE bool has_contrast(const Summed& plane) const {
    const double limit = 4.5 * core::sqrt(expected(plane.background, plane.variance));
    if (uniform(core::abs(flat_.contrast) <= limit)) return false;
    const auto level = static_cast<float>(plane.background - flat_.background);
    const auto ux = static_cast<float>(site_.ux), uy = static_cast<float>(site_.uy);
    const auto reach = static_cast<float>(band_reach(stencil_));
    const auto sums = striped_sums<2>(n_, [&](int first, Mask live) {
      const Floats dx = load(xs_ + first, live), dy = load(ys_ + first, live);
      const Mask in_band = live & (abs(dx * ux + dy * uy) < reach);
      const Floats rest =
          load(excess_ + first, live) - (level + plane.slope_x * dx + plane.slope_y * dy);
      return Kokkos::Array<Floats, 2>{where(in_band, splat(1.F)), where(in_band, rest)};
    });
    return core::abs(sums[1]) > 0.8 * limit * core::sqrt(sums[0]);
  }

  /// Turns the list of x into places among the knots, and keeps the pixels that lie between them.
  /// The list of y becomes their offsets across the radius, and the plane's slope comes off.
  DEKKO_INLINE void list_along_radius(const RadialBackground& spline, const Summed& plane) {
    const auto ux = static_cast<float>(site_.ux), uy = static_cast<float>(site_.uy);
    int n = 0;
    for_each_step(n_, [&](int first, Mask live) {
      const Floats dx = load(xs_ + first, live), dy = load(ys_ + first, live);
      const Floats excess = load(excess_ + first, live) - (plane.slope_x * dx + plane.slope_y * dy);
      const Floats t = dy * ux - dx * uy,
                   at = spline.place_of(dx * ux + dy * uy, t, site_.curvature);
      const Compaction kept(live & (at > 0.F) & (at < knots - 1.F));
      sync_wave();
      kept.store(xs_ + n, at);
      kept.store(ys_ + n, t);
      kept.store(weights_ + n, splat(1.F));
      kept.store(excess_ + n, excess);
      n += kept.count();
    });
    sync_wave();
    n_ = n;
  }

  struct Splines {
    Knots excess, across;   ///< That fit the pixels, and their offsets across the radius.
    Knots diagonal, upper;  ///< The normal equations, after the elimination.

    DEKKO_INLINE void solve(Knots& x) const {
      for (int k = 1; k < knots; ++k) x[k] -= upper[k - 1] / diagonal[k - 1] * x[k - 1];
      for (int k = knots - 1; k >= 0; --k)
        x[k] = (x[k] - (k < knots - 1 ? upper[k] * x[k + 1] : 0)) / diagonal[k];
    }
  };

  /// Least squares. A lane takes a knot, and sums over the list in its order.
  DEKKO_INLINE Splines solve_splines() const {
    Splines s{};
    Knots &diagonal = s.diagonal, &upper = s.upper;
    for_each_step(knots, [&](int first, Mask /*live*/) {
      const Floats knot = to_float(first + lane_index());
      Floats squares{}, products{}, excess{}, across{};
      DEKKO_ROLLED
      for (int i = 0; i < n_; ++i) {
        const Floats offset = xs_[i] - knot, hat = max(1.F - abs(offset), splat(0.F)) * weights_[i];
        squares += hat * hat;
        products += hat * max(offset, splat(0.F));
        excess += hat * excess_[i];
        across += hat * ys_[i];
      }
      for (int k = first; k < min(first + wave_width, +knots); ++k) {
        diagonal[k] = broadcast(squares, k - first);
        upper[k] = broadcast(products, k - first);
        s.excess[k] = broadcast(excess, k - first);
        s.across[k] = broadcast(across, k - first);
      }
    });
    // A weak tie between neighbours carries the spline across knots without pixels.
    constexpr float tie = 0.02F;
    for (int k = 0; k < knots; ++k) {
      diagonal[k] += k == 0 || k == knots - 1 ? 1.001F * tie : 2 * tie;
      upper[k] -= tie;
      if (k > 0) diagonal[k] -= upper[k - 1] * upper[k - 1] / diagonal[k - 1];
    }
    s.solve(s.excess);
    s.solve(s.across);
    return s;
  }

  /// What one round makes of the listed pixels.
  struct RadialFit {
    Splines splines;
    float slope;         ///< Across the radius; 0 unless it is sure.
    double slope_lever;  ///< What it adds to the variance in the middle, in those of a pixel.
    double kept, level, scatter;
    bool has_clipped;
  };

  /// Writes the spline, and takes the weight from the pixels that lie far above it.
  DEKKO_INLINE RadialFit fit_and_clip(RadialBackground& spline) const {
    const Splines s = solve_splines();
    const auto set_values = [&](const auto& value_at) {
      sync_wave();
      once([&] {
        for (int k = 0; k < knots; ++k) spline.values[k] = value_at(k);
      });
    };
    // The slope is fitted to what the spline leaves of the offsets.
    set_values([&](int k) { return s.across[k]; });
    const auto tilt = striped_sums<2>(n_, [&](int first, Mask live) {
      const Floats t = (load(ys_ + first, live) - spline.at(load(xs_ + first, live))) *
                       load(weights_ + first, live);
      return Kokkos::Array<Floats, 2>{t * t, t * load(excess_ + first, live)};
    });
    RadialFit fit{s, 0, 0, 0, 0, 0, false};
    const auto flat = static_cast<float>(flat_.background);
    const auto noise = static_cast<float>(is_noisy() ? flat_.variance : 0);
    if (tilt[0] > 1 && tilt[1] * tilt[1] > 14 * tilt[0] * max(poisson(flat), noise / 4.)) {
      const double middle = 0.5 * (s.across[knots / 2 - 1] + s.across[knots / 2]);
      fit.slope = tilt[1] / tilt[0];
      fit.slope_lever = middle * middle / tilt[0];
    }
    set_values([&](int k) { return s.excess[k] - fit.slope * s.across[k]; });
    const auto clip = static_cast<float>(batch_.rules.clip_sigma + 0.5);
    const auto sums = striped_sums<4>(n_, [&](int first, Mask live) {
      const Floats model = spline.at(load(xs_ + first, live)) + fit.slope * load(ys_ + first, live);
      const Floats weight = load(weights_ + first, live),
                   rest = load(excess_ + first, live) - model;
      // A hot pixel makes the spline swing below its neighbours, which must not go with it.
      const Floats sigma = sqrt(gain_ * max(flat + max(model, splat(0.F)), splat(0.F)) + noise);
      const Floats left = where(rest + min(model, splat(0.F)) <= clip * sigma + 2 * gain_, weight);
      store_front(weights_ + first, left, live);
      return Kokkos::Array<Floats, 4>{left, weight, weight * model, weight * rest * rest};
    });
    sync_wave();
    fit.kept = sums[1];
    fit.level = flat_.background + sums[2] / max(fit.kept, 1.);
    fit.scatter = sums[3] / max(fit.kept - knots, 1.);
    fit.has_clipped = sums[0] != sums[1];
    return fit;
  }

  /// Off a known ring, the spline is taken only if it explains the pixels.
  DEKKO_INLINE void fit_spline(Summed& out, bool is_on_ring) {
    RadialBackground& spline = batch_.radial[place_];
    const double reach =
        max(1 / stencil_.per_a, batch_.rules.footprint_sigmas / stencil_.per_sigma_r);
    once([&] { spline.per_step = static_cast<float>(min(1., 0.5 * (knots - 1) / (reach + 1))); });
    list_along_radius(spline, out);
    RadialFit fit{};
    DEKKO_ROLLED
    for (int round = 0; round == 0 || (round < 4 && fit.has_clipped); ++round)
      fit = fit_and_clip(spline);
    const double fit_lever =
        fit.slope_lever + lever(fit.splines, spline, [&](double r) {
          return core::exp(-0.5 * r * r * stencil_.per_sigma_r * stencil_.per_sigma_r);
        });
    const bool is_covered = fit.kept >= knots + 8 && fit_lever > 0 && fit_lever < 1;
    const double variance = expected(fit.level, fit.scatter);
    const bool is_loose = is_covered && is_scattered(fit.scatter, variance, fit.kept - knots);
    const bool is_rough = !is_covered || fit.scatter > 3 * variance || fit.kept < 0.9 * n_;
    if (!is_on_ring && (is_rough || is_loose || fit.kept < n_ - 1)) return;
    out.flags |= is_rough ? flag::rough_background : 0;
    if (!is_covered) return;
    out.flags |= flag::powder_ring;
    out.background = flat_.background;
    out.intensity = flat_.intensity;
    // Pass B adds Poisson's share of the model under the spot.
    out.variance =
        gain_ * flat_.background + (is_loose ? fit.scatter : variance) - poisson(fit.level);
    out.slope_x -= fit.slope * static_cast<float>(site_.uy);
    out.slope_y += fit.slope * static_cast<float>(site_.ux);
    out.fit_lever = static_cast<float>(fit_lever);
    out.sum_lever = static_cast<float>(fit.slope_lever + lever(fit.splines, spline, [&](double r) {
                                         return core::sqrt(
                                             max(1 - r * r * stencil_.per_a * stencil_.per_a, 0.));
                                       }));
    out.n_background = static_cast<int>(fit.kept);
    out.beside = 0;
  }

  /// The variance of the spline's mean under these weights, in those of a pixel.
  template <class Weight>
  DEKKO_INLINE static double lever(const Splines& splines, const RadialBackground& spline,
                                   const Weight& weight_at) {
    Knots weights{};
    DEKKO_ROLLED
    for (int k = 0; k < knots; ++k)
      weights[k] = static_cast<float>(weight_at((k - 0.5 * (knots - 1)) / spline.per_step));
    Knots solved = weights;
    splines.solve(solved);
    double sum = 0, variance = 0;
    for (int k = 0; k < knots; ++k) {
      sum += weights[k];
      variance += weights[k] * solved[k];
    }
    return variance / (sum * sum);
  }

  const SliceBatch& batch_;
  int place_;
  const Site& site_;
  const Stencil& stencil_;
  Regions regions_;
  Span<float> xs_, ys_, excess_, weights_;
  const Summed flat_;
  float gain_;
  double dispersion_;
  int n_ = 0;
};

void model_backgrounds(const ExecutionSpace& exec, const SliceBatch& batch, Buffer<int>& scratch,
                       int words) {
  const auto memory =
      JointScratch::reserve(exec, scratch, words, resident_waves(exec, fitting_jointly));
  launch_waves<fitting_jointly>(
      "dekko::integrate::background", exec, memory.waves, KOKKOS_LAMBDA(int wave) {
        Queues& queues = batch.status->queues;
        for_each_listed(batch, batch.uneven, queues.uneven, &queues.taken_uneven,
                        &Stencil::ring_box, memory.waves, [&](int place) {
                          const int needed =
                              scratch_words(batch.stencils[place].ring_box, background_lists);
                          BackgroundFitter(batch, place, memory.of(wave, needed)).run();
                        });
      });
}

}  // namespace dekko::bragg
