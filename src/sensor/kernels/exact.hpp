/// The samplers' decisions in float64 lanes. guarded.hpp has the same members in float32.
#pragma once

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
    Product() = default;
    DEKKO_INLINE Product(Doubles mean, Mask active)
        : limit_(core::select(active, core::exp_in_range(0 - mean), Doubles(1))), product_(1) {}

    /// Calls store(i, word) for up to four words, which `resume` asks of load(i).
    template <class Store>
    DEKKO_INLINE void park(const Store& store) const {
      store(0, kernel::high_word(limit_));
      store(1, kernel::low_word(limit_));
      store(2, kernel::high_word(product_));
      store(3, kernel::low_word(product_));
    }
    template <class Load>
    DEKKO_INLINE void resume(Mask active, const Load& load) {
      limit_ = kernel::from_words(only(active, load(0)), only(active, load(1)));
      product_ = kernel::from_words(only(active, load(2)), only(active, load(3)));
    }

    /// True where the product is still above the limit, and so never in an inactive lane.
    DEKKO_INLINE Mask multiply(Words word, Mask taking) {
      product_ = core::select(taking, product_ * kernel::uniform_of(word), product_);
      return kernel::as_mask(product_ > limit_);
    }
    DEKKO_INLINE Mask certain(Ints /*factors*/) const { return kernel::all_lanes(); }

   private:
    Doubles limit_;
    Doubles product_;
  };

  /// Of transformed rejection: `start`, `propose`, and then `squeeze` or `judge`.
  class Attempt {
   public:
    DEKKO_INLINE void start(Doubles mean, WordPair words) {
      mean_ = mean;
      first_ = words.first;
      second_ = words.second;
    }
    DEKKO_INLINE void propose() {}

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
    DEKKO_INLINE void add(const Plan& plan, int source, WordPair words) {
      const Doubles normal =
          detail::box_muller(kernel::uniform_of(words.first), kernel::uniform_of(words.second));
      sum_ = sum_ + normal * plan.read_noise[source];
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
