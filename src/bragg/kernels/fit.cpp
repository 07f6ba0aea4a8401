// Pass B: one wave fits a slice. It lists the fit region's pixels, strip by strip and row by row,
// and takes every float sum over that list.
#include "bragg/kernels/passes.hpp"
#include "bragg/kernels/regions.hpp"

namespace dekko::bragg {

using namespace kernel;

/// For x <= 0, within 1.3 ulp.
DEKKO_INLINE Floats exp_of_negative(Floats exponent) {
  const Floats x = max(exponent, splat(-87.F));
  const Floats n = core::floor(1.44269504F * x + 0.5F);
  const Floats y = (x - 0.693359375F * n) + 2.12194440e-4F * n;
  const Floats tail = 1.F / 24 + y * (1.F / 120 + y * (1.F / 720 + y * (1.F / 5040)));
  const Floats series = 1.F + y * (1.F + y * (0.5F + y * (1.F / 6 + y * tail)));
  return select(exponent < -87.F, splat(0.F), series * bit_cast<Floats>((to_int(n) + 127) << 23));
}

class SliceFitter {
 public:
  DEKKO_INLINE SliceFitter(const SliceBatch& batch, int place, Span<int> memory)
      : batch_(batch),
        site_(batch.sites[place]),
        stencil_(batch.stencils[place]),
        summed_(batch.summed[place]),
        regions_(batch, place, stencil_.fit_box, memory),
        codes_(memory + Regions::words(stencil_.fit_box)),
        profile_(span_cast<float>(codes_ + fit_list_words(stencil_.fit_box))),
        excess_(profile_ + fit_list_words(stencil_.fit_box)) {}

  DEKKO_INLINE void run(const Slices<Spans>& out) {
    const Rules& rules = batch_.rules;
    regions_.draw<false>();
    if (rules.overlap != Overlap::off &&
        (!rules.measured || (summed_.flags & flag::overlap) != 0)) {
      regions_.mark_neighbours();
    }
    list_pixels();
    const bool has_table = batch_.shapes[batch_.shape_of(site_)].has_table != 0;
    const Masses masses = shape_profile(read_pixels(), has_table);
    const float mass = masses.all > 0 ? masses.counted / masses.all : 0;
    const bool low_mass = !(mass >= rules.min_mass) || masses.signal_used == 0 || masses.peak_lost;
    const int flags = summed_.flags | stencil_.capped | (has_table ? 0 : flag::gaussian) |
                      (low_mass ? flag::low_mass : 0);
    const bool failed = (flags & flag::failed) != 0;
    const Fit fit = failed ? Fit{not_obtained(), not_obtained(), not_obtained()} : solve(masses);
    once([&] {
      const int at = site_.slice;
      out.flags[at] = flags;
      out.n_signal[at] = summed_.n_signal;
      out.n_background[at] = summed_.n_background;
      out.mass[at] = mass;
      out.background[at] = summed_.background;
      out.rescale[at] = failed ? not_obtained() : double{masses.signal} / masses.signal_used;
      out.i_sum[at] = summed_.intensity;
      out.blank_var_sum[at] = summed_.blank_variance;
      out.i_prf[at] = canonical(fit.intensity);
      out.var_prf[at] = canonical(fit.variance);
      out.blank_var_prf[at] = canonical(fit.blank_variance);
    });
  }

 private:
  /// A pixel's code has these bits, and below them its row and column in the box, 11 bits each.
  /// Once the pixel is read, its cell of the table takes their place.
  static constexpr int in_signal = 1 << 22, unreadable = 1 << 23, foreign = 1 << 24;

  /// Sums of the profile before it is scaled to 1.
  struct Masses {
    float all, counted, signal, signal_used, used, used_squares;
    bool peak_lost;
  };

  struct Fit {
    double intensity, variance, blank_variance;
  };

  DEKKO_INLINE void list_pixels() {
    const Box& box = stencil_.fit_box;
    regions_.for_each_strip(box, [&](const Regions::Strip& strip) {
      DEKKO_ROLLED
      for (int row = 0; row < box.height(); ++row) {
        const auto bits = static_cast<unsigned>(strip.outer[row]);
        if (bits == 0) continue;
        const int length = popcount(bits), start = lowest_bit(bits);
        for_each_step(length, [&](int first, Mask live) {
          const Ints column = start + first + lane_index();
          const auto code_of = [&](Span<const int> plane, int code) {
            return select(((splat(plane[row]) >> (column & 31)) & 1) != 0, splat(code), splat(0));
          };
          store_front(codes_ + n_ + first,
                      (column + (strip.left - box.left + (row << 11))) |
                          code_of(strip.signal, in_signal) | code_of(strip.bad, unreadable) |
                          code_of(strip.foreign, foreign),
                      live);
        });
        n_ += length;
      }
    });
    sync_wave();
  }

  /// Lists each pixel's Gaussian and its excess over the background. Returns the Gaussian's sum
  /// over the signal region.
  DEKKO_INLINE float read_pixels() const {
    const Pixels& pixels = batch_.pixels;
    const Box& box = stencil_.fit_box;
    const auto x = static_cast<float>(site_.x - box.left),
               y = static_cast<float>(site_.y - box.top);
    const auto rx = static_cast<float>(site_.ux * stencil_.per_sigma_r);
    const auto ry = static_cast<float>(site_.uy * stencil_.per_sigma_r);
    const auto tx = static_cast<float>(site_.uy * stencil_.per_sigma_t);
    const auto ty = static_cast<float>(site_.ux * stencil_.per_sigma_t);

    return striped_sums<1>(n_, [&](int first, Mask live) {
      const Ints code = load(codes_ + first, live);
      const Ints column = code & 2047, row = code >> 11 & 2047;
      const Floats dx = to_float(column) - x, dy = to_float(row) - y;
      const Floats r = dx * rx + dy * ry, t = dy * ty - dx * tx;
      const Floats gaussian = exp_of_negative(-0.5F * (r * r + t * t));
      const Ints index = (box.top + row) * pixels.extent.right + box.left + column;
      const Ints key =
          pixels.keys_at(site_.frame, select(live & ((code & unreadable) == 0), index, splat(0)));
      const Mask outside = (key < pixels.lowest_key) | (key > pixels.highest_key);
      store_front(
          codes_ + first,
          (code & -in_signal) | select(outside, splat(+unreadable), splat(0)) | table_cell(r, t),
          live);
      store_front(profile_ + first, gaussian, live);
      store_front(excess_ + first, to_float(pixels.value_of(key) - summed_.background), live);
      return Kokkos::Array<Floats, 1>{select((code & in_signal) != 0, gaussian, splat(0.F))};
    })[0];
  }

  /// Corrects the Gaussian, and leaves a profile that is 0 in pixels that are not used.
  DEKKO_INLINE Masses shape_profile(float gaussian_sum, bool has_table) const {
    const Span<const float> table =
        subspan(batch_.tables, batch_.shape_of(site_) * table_cells, table_cells);
    const float per_sum = 1 / gaussian_sum;
    const auto per_area = static_cast<float>(stencil_.per_sigma_r * stencil_.per_sigma_t);
    const Overlap overlap = batch_.rules.overlap;
    const int not_used = overlap == Overlap::exclude ? unreadable | foreign : +unreadable;
    const int not_counted = overlap == Overlap::off ? +unreadable : unreadable | foreign;
    Floats peak{}, lost_peak{};
    const auto sums = striped_sums<6>(n_, [&](int first, Mask live) {
      const Ints code = load(codes_ + first, live);
      const auto where = [](Mask mask, Floats value) { return select(mask, value, splat(0.F)); };
      const Mask signal = (code & in_signal) != 0;
      Floats p = load(profile_ + first, live) * per_sum;
      if (has_table) {
        p = max(p + where(signal, gather(table, code & (table_cells - 1)) * per_area), splat(0.F));
      }
      peak = max(peak, p);
      lost_peak = max(lost_peak, where((code & unreadable) != 0, p));
      const Floats used = where((code & not_used) == 0, p);
      store_front(profile_ + first, used, live);
      return Kokkos::Array<Floats, 6>{p,
                                      where((code & not_counted) == 0, p),
                                      where(signal, p),
                                      where(signal, used),
                                      used,
                                      used * used};
    });
    return {sums[0],
            sums[1],
            sums[2],
            sums[3],
            sums[4],
            sums[5],
            reduce_max(lost_peak) > 0.9F * reduce_max(peak)};
  }

  DEKKO_INLINE Fit solve(const Masses& masses) const {
    const double gain = batch_.rules.gain, per_ring = 1. / summed_.n_background;
    const double floor = max(summed_.background, gain * per_ring);
    const auto base = static_cast<float>(floor);
    const float per_all = 1 / masses.all;
    auto intensity = static_cast<float>(summed_.intensity);
    Kokkos::Array<float, 3> sums{};
    DEKKO_ROLLED
    for (int round = 0; round < 4; ++round) {
      sums = striped_sums<3>(n_, [&](int first, Mask live) {
        const Floats p = load(profile_ + first, live) * per_all;
        const Floats weighted = p / max(base + intensity * p, splat(0.5F * base));
        return Kokkos::Array<Floats, 3>{weighted * p, weighted,
                                        weighted * load(excess_ + first, live)};
      });
      intensity = sums[2] / sums[0];
    }
    const double per_den = 1. / sums[0], per_squares = double{masses.all} / masses.used_squares;
    const double lever = sums[1] * per_den, blank_lever = masses.used * per_squares;
    return {intensity, gain * (per_den + lever * lever * floor * per_ring),
            gain * floor * (masses.all * per_squares + blank_lever * blank_lever * per_ring)};
  }

  const SliceBatch& batch_;
  const Site& site_;
  const Stencil& stencil_;
  const Summed& summed_;
  Regions regions_;
  Span<int> codes_;
  Span<float> profile_;
  Span<float> excess_;
  int n_ = 0;
};

void fit_slices(const ExecutionSpace& exec, const SliceBatch& batch, Buffer<int>& scratch,
                int words, const Slices<Spans>& out) {
  const auto memory = FitScratch::reserve(exec, scratch, words, resident_waves(exec, fitting));
  launch_waves<fitting>(
      "dekko::integrate::fit", exec, memory.waves, KOKKOS_LAMBDA(int wave) {
        for_each_queued(
            &batch.status->taken_fits, batch.slices, tuning::slices_per_chunk, [&](int place) {
              fetch_ahead(batch, place + 1, &Stencil::fit_box);
              const Span<int> own = memory.of(wave, fit_words(batch.stencils[place].fit_box));
              SliceFitter(batch, place, own).run(out);
            });
      });
}

}  // namespace dekko::bragg
