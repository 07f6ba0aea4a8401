/// The samplers' decisions in float32 lanes, with the members of exact.hpp. Each has a bound on its
/// distance from the float64 value, and is uncertain within twice that; docs/sensor.md lists them.
/// Every guard is written so that NaN is uncertain.
#pragma once

#include "sensor/exact.hpp"
#include "sensor/rough_math.hpp"

namespace dekko::sensor {

struct Guarded {
  static constexpr double mean_limit = 0x1p24;

  /// As a float and what that misses.
  DEKKO_INLINE static QueuedMean queued(Doubles mean) {
    const Floats head = core::to_float(mean);
    return {core::bit_cast<Ints>(head),
            core::bit_cast<Ints>(core::to_float(mean - core::to_double(head)))};
  }

  /// Stops at the upper edge of the uncertain band, so that only the last product can lie in it.
  class Product {
   public:
    DEKKO_INLINE explicit Product(Doubles exact_mean) {
      const Floats mean = core::to_float(exact_mean);
      const Floats limit = rough::exp_of_minus(mean);
      // The bound for m factors is 3 m + 4 + 3 mean.
      most_factors_ = fma(mean, 2, 16);
      const Floats band = limit * fma(mean, 9 * twice_epsilon, 52 * twice_epsilon);
      high_ = limit + band;
      low_ = limit - band;
    }

    DEKKO_INLINE Mask multiply(Words word, Mask taking) {
      product_ = taking ? product_ * rough::uniform(word) : product_;
      return product_ > high_;
    }
    DEKKO_INLINE Mask uncertain(Ints factors) const {
      const Mask too_long = core::to_float(factors) > most_factors_;
      return too_long | !(product_ < low_);
    }

   private:
    Floats most_factors_, high_, low_;
    Floats product_ = core::splat(1.F);
  };

  DEKKO_INLINE static Verdict squeeze(QueuedMean mean, WordPair words) {
    const Candidate tried(mean, words);
    return {tried.count, static_cast<Mask>(tried.sure_count & tried.squeezed), core::no_lanes()};
  }

  DEKKO_INLINE static Verdict attempt(QueuedMean mean, WordPair words, Mask live) {
    const Candidate tried(mean, words);
    // Words decide these two exactly: s < 0.013, and v > s.
    const Mask in_tail = tried.folded <= 55834574;
    const Mask hopeless = in_tail & (words.second > core::as_words(tried.folded));
    const Mask sure = tried.sure_count & (tried.squeezed | tried.outside_squeeze);
    const Mask tested = live & sure & tried.outside_squeeze & (tried.k >= 0) & !hopeless;
    const Margin density = under_density(tried, tested);
    const Mask clear = (core::abs(density.value) > density.band) & (tried.k > 0);
    return {tried.count,
            static_cast<Mask>((sure & tried.squeezed) | (tested & clear & (density.value > 0))),
            static_cast<Mask>((!(sure | hopeless)) | (tested & !clear))};
  }

  class ReadNoise {
   public:
    DEKKO_INLINE void add(double sigma, WordPair words) {
      const Floats size = rough::radius(words.first) * static_cast<float>(sigma);
      sum_ = core::rough_fma(size, rough::cosine(words.second), sum_);
      sizes_ += size;
    }
    DEKKO_INLINE Doubles sum() const { return core::to_double(sum_); }

    DEKKO_INLINE Mask uncertain(const Plan& plan, const Conversion<Doubles>& made) const {
      if (plan.read_noise_count == 0) return core::no_lanes();
      const Converter& adc = plan.converter;
      // The last term stands for a noise that underflows in float32.
      const Doubles band = core::to_double(
          fma(sizes_, static_cast<float>(22 + plan.read_noise_count) * twice_epsilon, 0x1p-120F));
      const Doubles level_band =
          band * adc.level_per_electron +
          (core::abs(made.level) + (adc.top_code + 1)) * (0x1p-46 * adc.level_per_code);
      core::DoubleMask sure = core::abs(made.level - core::floor(made.level) - 0.5) > level_band;
      if (adc.pre_adc_limit < core::double_infinity) {
        // A signal that is surely clipped has an exact level.
        const core::DoubleMask clear =
            core::abs(made.signal - adc.pre_adc_limit) > band + 0x1p-46 * core::abs(made.signal);
        sure = clear & (sure | made.pre_adc);
      }
      return !core::as_mask(sure);
    }

   private:
    Floats sum_{};
    Floats sizes_{};
  };

 private:
  static constexpr float twice_epsilon = 2 * rough::epsilon;

  DEKKO_INLINE static Floats fma(Floats x, float times, float plus) {
    return core::rough_fma(x, core::splat(times), core::splat(plus));
  }

  /// The count that an attempt proposes, as the mean's whole part plus a small step.
  struct Candidate {
    DEKKO_INLINE Candidate(QueuedMean queued, WordPair words)
        : mean(core::bit_cast<Floats>(queued.first)),
          folded(rough::folded(words.first)),
          s(rough::uniform(folded)),
          v(rough::uniform(words.second)),
          b(fma(core::rough_sqrt(mean), 2.53F, 0.931F)),
          a(fma(b, 0.02483F, -0.059F)) {
      const Floats whole = core::floor(mean);
      const Floats fraction = (mean - whole) + core::bit_cast<Floats>(queued.second);
      const Floats t =
          (core::rough_quotient(a + a, s) + b) * rough::uniform(core::centred(words.first));
      const Floats real_step = t + (fraction + 0.43F);
      const Floats step = core::floor(real_step);
      sure_count = core::abs(real_step - step - 0.5F) <
                   fma(core::abs(t), -25 * twice_epsilon, 0.5F - 5 * twice_epsilon);
      k = whole + step;
      deficit = fraction - step;
      count =
          core::as_ints(core::as_words(core::to_int(whole)) + core::as_words(core::to_int(step)));

      // v <= 0.9277 - 3.6224 / (b - 2), multiplied out. The word decides s >= 0.07 exactly.
      const Floats room = core::rough_fma(0.9277F - v, b - 2, core::splat(-3.6224F));
      const Floats band = (b - 2) * (9 * twice_epsilon);
      squeezed = (folded >= 300647711) & (room > band);
      outside_squeeze = (folded < 300647711) | (room < -band);
    }

    Floats mean;
    Ints folded;
    Floats s, v, b, a;
    Floats k;
    Floats deficit;  ///< mean - k, without cancellation.
    Ints count;
    Mask sure_count, squeezed, outside_squeeze;
  };

  struct Margin {
    Floats value;
    Floats band;
  };

  /// ln of the Poisson probability of k, less ln of the scaled v. The root of 2 pi k from
  /// Stirling's formula moves to the side of v, so that one logarithm serves both.
  DEKKO_INLINE static Margin under_density(const Candidate& c, Mask tested) {
    // g = k ln(mean / k) - deficit, from the series of atanh(w).
    const Floats w = core::rough_quotient(c.deficit, c.mean + c.k);
    const Floats z = w * w;
    const Floats series =
        core::rough_horner(z, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9, 2.F / 11, 2.F / 13, 2.F / 15);
    Floats g = w * core::rough_fma(c.k * z, series, -c.deficit);
    Floats bound = core::splat(48.F);
    const Floats y = core::rough_quotient(core::splat(1.F), c.k);
    const Mask far = tested & (z > 1.F / 9);
    if (core::any(far)) {
      const Floats log_ratio = rough::log(core::rough_quotient(c.mean, c.k));
      g = far ? c.k * log_ratio - c.deficit : g;
      // The last term is the first that Stirling's series leaves out; elsewhere k is at least 15.
      const Floats more = c.k * fma(core::abs(log_ratio), 5, 10) + 2 * core::abs(c.deficit) +
                          y * y * y * y * y * (1 / (1260 * rough::epsilon));
      bound = far ? bound + more : bound;
    }
    const Floats remainder = y * fma(y * y, -1.F / 360, 1.F / 12);
    const Floats shifted = c.b - 3.4F;
    const Floats s2 = c.s * c.s;
    const Floats side = rough::log(core::rough_quotient(
        c.v * fma(shifted, 1.1239F, 1.1328F) * core::rough_sqrt(6.2831853F * c.k) * s2,
        shifted * core::rough_fma(c.b, s2, c.a)));
    bound = core::rough_fma(core::abs(side), core::splat(3.F), bound);
    bound = core::rough_fma(core::abs(g), core::splat(28.F), bound);
    // The float64 formula's own rounding.
    bound = core::rough_fma(c.mean + c.k, core::splat(40 * 0x1p-24F), bound);
    return {g - remainder - side, bound * twice_epsilon};
  }
};

}  // namespace dekko::sensor
