/// The samplers' decisions in float64 lanes. guarded.hpp has the same members in float32.
#pragma once

#include <climits>

#include "sensor/kernels/streams.hpp"

namespace dekko::sensor {

/// Of an attempt. A lane that is certain and not accepted needs another.
struct Verdict {
  Ints count;
  Mask accepted;
  Mask certain;
};

/// What a site puts out.
struct Reading {
  Ints code;
  Ints flags;
  Mask certain;
};

DEKKO_INLINE Ints flag_if(Mask set, int flag) { return only(set, kernel::splat(flag)); }

DEKKO_INLINE Reading reading_of(const Conversion<Doubles>& made, Mask certain) {
  return {kernel::to_int(made.code),
          flag_if(kernel::as_mask(made.full_well), flag::full_well) |
              flag_if(kernel::as_mask(made.pre_adc), flag::pre_adc) |
              flag_if(kernel::as_mask(made.white), flag::white) |
              flag_if(kernel::as_mask(made.below_zero), flag::below_zero),
          certain};
}

struct Exact {
  /// Larger means are left to the redo. Two counts below it still fit an int.
  static constexpr double mean_limit = detail::normal_from;
  /// The density test costs three logarithms, so only queued sites take it.
  static constexpr bool squeezes_first = true;
  static constexpr bool reads_linear = false;

  /// A product of uniforms on its way down to exp(-mean).
  class Product {
   public:
    static constexpr int words = 4;
    static constexpr int most_factors = INT_MAX;

    Product() = default;
    DEKKO_INLINE Product(Doubles mean, Mask active)
        : limit_(core::select(active, core::exp_in_range(0 - mean), Doubles(1))), product_(1) {}

    /// Calls store(i, word) for its words, which `resumed` asks of load(i). Zeros make it inactive.
    template <class Store>
    DEKKO_INLINE void park(const Store& store) const {
      store(0, kernel::high_word(limit_));
      store(1, kernel::low_word(limit_));
      store(2, kernel::high_word(product_));
      store(3, kernel::low_word(product_));
    }
    template <class Load>
    DEKKO_INLINE static Product resumed(const Load& load) {
      Product made;
      made.limit_ = kernel::from_words(kernel::as_ints(load(0)), kernel::as_ints(load(1)));
      made.product_ = kernel::from_words(kernel::as_ints(load(2)), kernel::as_ints(load(3)));
      return made;
    }

    DEKKO_INLINE void multiply(Words word) { product_ = product_ * kernel::uniform_of(word); }
    /// Of the same mean.
    DEKKO_INLINE void become(const Product& other, Mask lanes) {
      product_ = core::select(lanes, other.product_, product_);
    }
    /// Its limit, and so never in an inactive lane. Both hold only where it is certain.
    DEKKO_INLINE Mask is_above() const { return kernel::as_mask(product_ > limit_); }
    DEKKO_INLINE void count_if_above(Ints& n) const { kernel::count_if(n, is_above()); }
    DEKKO_INLINE static Mask is_certain() { return kernel::all_lanes(); }

   private:
    Doubles limit_;
    Doubles product_;
  };

  /// Of transformed rejection: its stages in turn, and then `squeeze` or `judge`.
  class Attempt {
   public:
    DEKKO_INLINE void start(Doubles mean, WordPair words) {
      mean_ = mean;
      first_ = words.first;
      second_ = words.second;
    }
    DEKKO_INLINE void shape_hat() {}
    DEKKO_INLINE void propose() {}
    DEKKO_INLINE void find_deviance() {}
    DEKKO_INLINE void find_odds() {}

    DEKKO_INLINE Verdict squeeze() const {
      const detail::Attempt<Doubles> tried(mean_, kernel::uniform_of(first_),
                                           kernel::uniform_of(second_));
      return {kernel::to_int(tried.k), kernel::as_mask(tried.squeezed()), kernel::all_lanes()};
    }
    DEKKO_INLINE Verdict judge() const {
      const detail::Attempt<Doubles> tried(mean_, kernel::uniform_of(first_),
                                           kernel::uniform_of(second_));
      const kernel::DoubleMask squeezed = tried.squeezed();
      const kernel::DoubleMask possible = !tried.hopeless();
      const kernel::DoubleMask under = tried.under_density();
      return {kernel::to_int(tried.k), kernel::as_mask(squeezed | (possible & under)),
              kernel::all_lanes()};
    }

   private:
    Doubles mean_;
    Words first_, second_;
  };

  class ReadNoise {
   public:
    DEKKO_INLINE void clear() { sum_ = 0; }
    DEKKO_INLINE static Doubles radius_of(Words word) {
      return core::sqrt(-2 * core::log_of_normal(kernel::uniform_of(word)));
    }
    DEKKO_INLINE static Doubles cosine_of(Words word) {
      return core::cos_of_turns(kernel::uniform_of(word));
    }
    DEKKO_INLINE void add(const Plan& plan, int source, Doubles radius, Doubles cosine) {
      sum_ = sum_ + radius * cosine * plan.read_noise[source];
    }
    DEKKO_INLINE Doubles value() const { return sum_; }
    DEKKO_INLINE Reading read(const Plan& plan, Doubles charge, Doubles offset) const {
      return reading_of(plan.converter.convert(charge, sum_, offset), kernel::all_lanes());
    }

   private:
    Doubles sum_;
  };
};

}  // namespace dekko::sensor
