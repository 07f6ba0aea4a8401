/// The samplers' decisions in float64 lanes. guarded.hpp has the same members in float32.
#pragma once

#include "sensor/streams.hpp"

namespace dekko::sensor {

/// A mean as it waits in a queue.
struct QueuedMean {
  Ints first, second;
};

/// Of an attempt. A lane that is neither accepted nor uncertain needs another.
struct Verdict {
  Ints count;
  Mask accepted;
  Mask uncertain;
};

struct Exact {
  /// Larger means are left to the redo. Two counts below it still fit an int.
  static constexpr double mean_limit = detail::normal_from;

  DEKKO_INLINE static QueuedMean queued(Doubles mean) {
    return {core::high_word(mean), core::low_word(mean)};
  }

  /// A product of uniforms on its way down to exp(-mean).
  class Product {
   public:
    DEKKO_INLINE explicit Product(Doubles mean) : limit_(core::exp_in_range(0 - mean)) {}

    /// True where the product is still above the limit.
    DEKKO_INLINE Mask multiply(Words word, Mask taking) {
      product_ = core::select(taking, product_ * core::uniform_of(word), product_);
      return core::as_mask(product_ > limit_);
    }
    DEKKO_INLINE Mask uncertain(Ints /*factors*/) const { return core::no_lanes(); }

   private:
    Doubles limit_;
    Doubles product_ = 1;
  };

  /// The cheap part of an attempt. It accepts only what is certain.
  DEKKO_INLINE static Verdict squeeze(QueuedMean mean, WordPair words) {
    const detail::Attempt<Doubles> tried = start(mean, words);
    return {core::to_int(tried.k), core::as_mask(tried.squeezed()), core::no_lanes()};
  }

  DEKKO_INLINE static Verdict attempt(QueuedMean mean, WordPair words, Mask /*live*/) {
    const detail::Attempt<Doubles> tried = start(mean, words);
    const core::DoubleMask squeezed = tried.squeezed();
    const core::DoubleMask possible = !tried.hopeless();
    const core::DoubleMask under = tried.under_density();
    return {core::to_int(tried.k), core::as_mask(squeezed | (possible & under)), core::no_lanes()};
  }

  class ReadNoise {
   public:
    DEKKO_INLINE void add(double sigma, WordPair words) {
      sum_ =
          sum_ +
          detail::box_muller(core::uniform_of(words.first), core::uniform_of(words.second)) * sigma;
    }
    DEKKO_INLINE Doubles sum() const { return sum_; }
    DEKKO_INLINE Mask uncertain(const Plan& /*plan*/, const Conversion<Doubles>& /*made*/) const {
      return core::no_lanes();
    }

   private:
    Doubles sum_ = 0;
  };

 private:
  DEKKO_INLINE static detail::Attempt<Doubles> start(QueuedMean mean, WordPair words) {
    return {core::from_words(mean.first, mean.second), core::uniform_of(words.first),
            core::uniform_of(words.second)};
  }
};

}  // namespace dekko::sensor
