/// The samplers' decisions in float32 lanes, with the members of exact.hpp. Each has a bound on its
/// distance from the float64 value, and is uncertain within twice that; docs/sensor-method.md lists
/// them. Every guard is written so that NaN is uncertain.
#pragma once

#include "kernel/lanes/approximate.hpp"
#include "sensor/kernels/exact.hpp"
#include "sensor/kernels/narrow_mean.hpp"

namespace dekko::sensor {

struct Guarded {
  static constexpr double mean_limit = 0x1p24;
  static constexpr bool squeezes_first = false;
  static constexpr bool reads_linear = true;

  /// exp(mean) times the uniforms, on its way down to 1.
  class Product {
   public:
    static constexpr int words = 1;
    static constexpr int most_factors = 60;

    Product() = default;
    DEKKO_INLINE Product(Doubles mean, Mask active)
        : product_(blend(active, kernel::approx_exp2(kernel::to_float(mean) * log2_e), Floats{})) {}

    template <class Store>
    DEKKO_INLINE void park(const Store& store) const {
      store(0, core::bit_cast<Ints>(product_));
    }
    template <class Load>
    DEKKO_INLINE static Product resumed(const Load& load) {
      Product made;
      made.product_ = core::bit_cast<Floats>(load(0));
      return made;
    }

    DEKKO_INLINE void multiply(Words word) { product_ *= kernel::approx_uniform(word); }
    DEKKO_INLINE void become(const Product& other, Mask lanes) {
      product_ = blend(lanes, other.product_, product_);
    }
    DEKKO_INLINE Mask is_above() const { return product_ > 1 + band; }
    /// Adds a sign bit, and as words, since an idle lane may hold any n.
    DEKKO_INLINE void count_if_above(Ints& n) const {
      n = kernel::as_ints(kernel::as_words(n) + (core::bit_cast<Words>(1 - product_) >> 31));
    }
    DEKKO_INLINE Mask is_certain() const { return core::abs(1 - product_) > band; }

   private:
    static constexpr float band = 2 * 128 * kernel::approx_epsilon;

    Floats product_;
  };

  class Attempt {
   public:
    /// Of the largest v that is accepted; absolute, in units of approx_epsilon.
    static constexpr float bound = 192;

    DEKKO_INLINE void start(Doubles mean, WordPair words) {
      const Doubles rounded = mean + 0x1p52;
      count_ = kernel::low_word(rounded);
      rest_ = kernel::to_float(mean - (rounded - 0x1p52));
      first_ = words.first;
      second_ = words.second;
    }

    DEKKO_INLINE void start(const NarrowMean& mean, WordPair words) {
      count_ = mean.whole();
      rest_ = mean.less(count_);
      first_ = words.first;
      second_ = words.second;
    }

    DEKKO_INLINE void shape_hat() {
      mean_ = kernel::to_float(count_) + rest_;
      b_ = fma(kernel::approx_sqrt(mean_), 2.53F, 0.931F);
      const Floats signed_s = kernel::approx_signed_uniform(first_);
      centred_u_ = signed_s - kernel::with_sign_of(kernel::splat(0.5F), signed_s);
      // Below this s the density is nil whatever the count, and the limit keeps all terms in range.
      const Floats per_s = kernel::approx_quotient(
          kernel::splat(1.F), kernel::approx_max(core::abs(signed_s), kernel::splat(0x1p-7F)));
      const Floats a_per_s = fma(b_, 0.02483F, -0.059F) * per_s;
      width_ = kernel::approx_fma(a_per_s, kernel::splat(2.F), b_);
      hat_ = kernel::approx_fma(a_per_s, per_s, b_);
    }

    /// The count k, as the mean's whole part plus a small step.
    DEKKO_INLINE void propose() {
      // The floor of x + 0.43 is the nearest whole number to x - 0.07.
      const Floats real_step = kernel::approx_fma(width_, centred_u_, rest_ - 0.07F);
      const Floats rounded = real_step + kernel::float_rounder;
      const Floats step = rounded - kernel::float_rounder;
      sure_ = kernel::approx_fma(width_, kernel::splat(5 * twice_epsilon),
                                 core::abs(real_step - step)) < 0.5F;
      count_ = kernel::as_ints(kernel::as_words(count_) + core::bit_cast<Words>(rounded) -
                               core::bit_cast<Words>(kernel::splat(kernel::float_rounder)));
      // A negative count is as unlikely as 0.
      excess_ = kernel::approx_max(step - rest_, -mean_);
    }

    /// The Poisson probability is exp(-deviance) / sqrt(2 pi (k + 1/6)), after Gosper. The
    /// deviance, k ln(k / mean) - excess, comes from the series of atanh(w).
    DEKKO_INLINE void find_deviance() {
      const Floats w =
          kernel::approx_quotient(excess_, kernel::approx_fma(mean_, kernel::splat(2.F), excess_));
      const Floats z = w * w;
      const Floats series =
          kernel::approx_horner(z, -log2_e / 3, -log2_e / 5, -log2_e / 7, -log2_e / 9);
      log2_falloff_ = excess_ * w * kernel::approx_fma(w + z, series, kernel::splat(-log2_e));
    }

    DEKKO_INLINE void find_odds() {
      over_ = kernel::approx_exp2(log2_falloff_) * (hat_ * (b_ - 3.4F));
      under_ =
          alpha_times() * kernel::approx_sqrt(fma(mean_ + excess_, 6.2831853F, 6.2831853F / 6));
    }

    /// The rule for s < 0.013 needs no test: the density test rejects all that it does.
    DEKKO_INLINE Verdict judge() const {
      const Floats v = kernel::approx_uniform(second_);
      const Floats by_density = kernel::approx_fma(-v, under_, over_);
      // v <= 0.9277 - 3.6224 / (b - 2), multiplied out to about the same scale.
      const Floats by_squeeze =
          kernel::approx_fma(0.9277F - v, b_ - 2, kernel::splat(-3.6224F)) * alpha_times();
      // The word decides s < 0.07 exactly.
      const Mask outer =
          kernel::as_ints(first_ + (0x80000000U - 300647711U)) > 0x7FFFFFFF - 2 * 300647711;
      const Floats margin = blend(outer, by_density, kernel::approx_max(by_squeeze, by_density));
      const Mask clear = core::abs(margin) > under_ * (bound * twice_epsilon);
      return {count_, margin > 0, static_cast<Mask>(sure_ & clear)};
    }

   private:
    /// alpha (b - 3.4).
    DEKKO_INLINE Floats alpha_times() const { return fma(b_, 1.1239F, 1.1328 - 3.4 * 1.1239); }

    Words first_, second_;
    Floats rest_;  ///< The mean less its nearest whole number.
    Floats mean_, b_;
    Floats hat_;     ///< a / s^2 + b.
    Floats excess_;  ///< k - mean, without cancellation.
    Floats width_, centred_u_, log2_falloff_;
    Floats over_, under_;  ///< The density test accepts a v up to over / under.
    Ints count_;
    Mask sure_;  ///< Of the count.
  };

  class ReadNoise {
   public:
    DEKKO_INLINE void clear() { sum_ = sizes_ = Floats{}; }
    /// The two factors of a normal number, from the words of its pair. The radius is in units of
    /// RoughConverter::unit_radius.
    DEKKO_INLINE static Floats radius_of(Words word) {
      // Not the negative, which is -0 for a u that rounds to 1.
      return kernel::approx_sqrt(core::abs(kernel::approx_log2(kernel::approx_uniform(word))));
    }
    DEKKO_INLINE static Floats cosine_of(Words word) { return kernel::approx_cosine(word); }

    DEKKO_INLINE void add(const Plan& plan, int source, Floats radius, Floats cosine) {
      const Floats sigma = kernel::splat(plan.rough.read_noise[source]);
      sum_ = kernel::approx_fma(sigma * radius, cosine, sum_);
      // A small radius has lost its leading digits to the rounding of u.
      const Floats inverse = kernel::approx_quotient(kernel::splat(1.F), radius);
      sizes_ = kernel::approx_fma(
          sigma, kernel::approx_fma(inverse, kernel::splat(log2_e / 8), radius), sizes_);
    }

    /// For a RoughConverter that is linear.
    DEKKO_INLINE Reading read_linear(const Plan& plan, Doubles charge, Doubles offset) const {
      Doubles full_well = plan.converter.full_well;
      Reading reading = read_fixed_point(
          plan.rough, fixed_point_of(plan.rough, core::min(charge, full_well), offset),
          fixed_point_band(plan.rough));
      reading.flags |= flag_if(kernel::as_mask(charge > full_well), flag::full_well);
      return reading;
    }

    /// The same in fewer operations, but not certain if a flag is set or the count is negative.
    DEKKO_INLINE Reading read_unflagged(const RoughConverter& adc, Ints count,
                                        Doubles offset) const {
      using kernel::as_words;
      const Doubles fixed_point = fixed_point_of(adc, kernel::to_double(count), offset);
      const Words code =
          as_words(kernel::high_word(fixed_point)) - RoughConverter::high_word_of_zero;
      const Mask in_range = (as_words(count) <= adc.fullest_count) & (code < adc.white_code);
      return {kernel::as_ints(code), Ints{},
              static_cast<Mask>(in_range & is_off_edge(fixed_point, fixed_point_band(adc)))};
    }

    /// Of a level that is known within half of `band`, in the units of RoughConverter.
    DEKKO_INLINE static Reading read_fixed_point(const RoughConverter& adc, Doubles fixed_point,
                                                 Floats band) {
      const Ints code = kernel::high_word(fixed_point);
      const Ints zero = kernel::splat(RoughConverter::high_word_of_zero);
      const Ints white = zero + static_cast<int>(adc.white_code);
      return {core::clamp(code, zero, white) - zero,
              flag_if(code >= white, flag::white) | flag_if(code < zero, flag::below_zero),
              is_off_edge(fixed_point, band)};
    }

    DEKKO_INLINE Reading read(const Plan& plan, Doubles charge, Doubles offset) const {
      const Converter& adc = plan.converter;
      const Conversion<Doubles> made = adc.convert(charge, kernel::to_double(sum_), offset);
      if (plan.read_noise_count == 0) return reading_of(made, kernel::all_lanes());
      // The charge rounds the noise, which shows if an offset cancels it.
      const Doubles band = this->band(plan) + 0x1p-51 * core::min(charge, Doubles(adc.full_well));
      return reading_of(made, is_certain(adc, made, band, adc.level_per_electron));
    }

    DEKKO_INLINE Doubles value() const { return kernel::to_double(sum_); }
    /// Twice the bound on its error. The constant stands for a noise that underflows in float32.
    DEKKO_INLINE Floats narrow_band(const Plan& plan) const {
      return fma(sizes_, plan.rough.noise_band, 0x1p-120F);
    }
    DEKKO_INLINE Doubles band(const Plan& plan) const {
      return kernel::to_double(narrow_band(plan));
    }

    /// Of a signal that is known within half of `band`.
    DEKKO_INLINE static Mask is_certain(const Converter& adc, const Conversion<Doubles>& made,
                                        Doubles band, Doubles level_per_electron) {
      const Doubles level_band =
          band * level_per_electron +
          (core::abs(made.level) + (adc.top_code + 1)) * (0x1p-46 * adc.level_per_code);
      kernel::DoubleMask sure = core::abs(made.level - core::floor(made.level) - 0.5) > level_band;
      if (adc.pre_adc_limit < core::double_infinity) {
        // A signal that is surely clipped has an exact level.
        const kernel::DoubleMask clear =
            core::abs(made.signal - adc.pre_adc_limit) > band + 0x1p-46 * core::abs(made.signal);
        sure = clear & (sure | made.pre_adc);
      }
      return kernel::as_mask(sure);
    }

   private:
    DEKKO_INLINE Doubles fixed_point_of(const RoughConverter& adc, Doubles charge,
                                        Doubles offset) const {
      return kernel::approx_fma(charge + kernel::to_double(sum_) + offset,
                                Doubles(adc.codes_per_electron), Doubles(adc.fixed_point_black));
    }
    DEKKO_INLINE Floats fixed_point_band(const RoughConverter& adc) const {
      return fma(sizes_, adc.band_per_size, adc.least_band);
    }
    DEKKO_INLINE static Mask is_off_edge(Doubles fixed_point, Floats band) {
      return core::abs(kernel::to_float(kernel::low_word(fixed_point))) > band;
    }

    Floats sum_;
    Floats sizes_;
  };

 private:
  static constexpr float twice_epsilon = 2 * kernel::approx_epsilon;
  static constexpr float log2_e = 1.44269504F;

  DEKKO_INLINE static Floats fma(Floats x, float times, float plus) {
    return kernel::approx_fma(x, kernel::splat(times), kernel::splat(plus));
  }
};

}  // namespace dekko::sensor
