/// Exact Poisson, normal and gamma numbers for any kernel, with the same bits on every backend.
///
///     sensor::PhiloxStream stream(seed, item);
///     const double count = sensor::poisson(stream, mean);
///
/// Link `dekko::device`: it turns off fused multiply-add, on which the bits depend.
#pragma once

#include <cstdint>

#include "dekko/core/math.hpp"
#include "dekko/core/random.hpp"
#include "dekko/sensor/log_factorials.hpp"

namespace dekko::sensor {

/// The formulas, for scalars and for the library's lanes.
namespace detail {

using core::abs;
using core::floor;
using core::look_up;
using core::select;
using core::sqrt;

/// Poisson numbers come from multiplication below the first, and from a normal from the second on.
inline constexpr double rejection_from = 30;
inline constexpr double normal_from = 1e9;

template <class Word>
DEKKO_INLINE Word rotate_left(Word x, int by) {
  return x << by | x >> (32 - by);
}

/// Its own inverse.
template <class Word>
DEKKO_INLINE Word fold(Word h) {
  return h ^ h >> 16;
}

/// MurmurHash3's finalizer is a fold, this, and a fold.
template <class Word>
DEKKO_INLINE Word scramble(Word h) {
  h *= 0x85EBCA6BU;
  return (h ^ h >> 13) * 0xC2B2AE35U;
}

template <class Hash, class Word, class... Rest>
DEKKO_INLINE auto absorb(Hash h, Word word, Rest... rest) {
  const auto mixed = h ^ rotate_left(word * 0xCC9E2D51U, 15) * 0x1B873593U;
  const auto next = rotate_left(mixed, 13) * 5U + 0xE6546B64U;
  if constexpr (sizeof...(rest) == 0) {
    return next;
  } else {
    return absorb(next, rest...);
  }
}

/// MurmurHash3_x86_32 of the words, with seed 0, xored with a constant and finalized again. The two
/// folds that meet between the finalizers cancel.
template <class... Word>
DEKKO_INLINE auto xorshift_start(Word... words) {
  const auto hashed = scramble(fold(absorb(0U, words...) ^ std::uint32_t{4 * sizeof...(words)}));
  const auto state = fold(scramble(hashed ^ fold(0x9E3779B9U)));
  return state == 0 ? state + 0x6D2B79F5U : state;
}

template <class Word>
DEKKO_INLINE Word xorshift_step(Word state) {
  state ^= state << 13;
  state ^= state >> 17;
  return state ^ state << 5;
}

template <class Real>
DEKKO_INLINE Real box_muller_of_log(Real log_of_first, Real second) {
  return sqrt(-2 * log_of_first) * core::cos_of_turns(second);
}

template <class Real>
DEKKO_INLINE Real box_muller(Real first, Real second) {
  return box_muller_of_log(core::log_of_normal(first), second);
}

template <class Real>
DEKKO_INLINE Real log_factorial(Real k) {
  const Real last = tabulated_factorials - 1;
  const Real y = 1 / k;
  const Real stirling = (k + 0.5) * core::log_of_normal(k) - k + 0.5 * core::log(2 * core::pi) +
                        y / 12 - y * y * y / 360;
  return select(k > last, stirling, look_up(log_factorials(), core::clamp(k, Real(0), last)));
}

/// One attempt of transformed rejection with a squeeze (PTRS; Hörmann, 1993).
template <class Real>
struct Attempt {
  DEKKO_INLINE Attempt(Real mean, Real u, Real v)
      : mean(mean),
        v(v),
        b(0.931 + 2.53 * sqrt(mean)),
        a(-0.059 + 0.02483 * b),
        s(0.5 - abs(u - 0.5)),
        k(floor((2 * a / s + b) * (u - 0.5) + mean + 0.43)) {}

  /// For a mean from `rejection_from` on, k is positive wherever this holds.
  DEKKO_INLINE auto squeezed() const {
    const Real top = 0.9277 - 3.6224 / (b - 2);
    return (s >= 0.07) & (v <= top);
  }
  DEKKO_INLINE auto hopeless() const { return (k < 0) | ((s < 0.013) & (v > s)); }
  DEKKO_INLINE auto under_density() const {
    const Real alpha = 1.1239 + 1.1328 / (b - 3.4);
    return core::log_of_normal(v * alpha / (a / (s * s) + b)) <=
           k * core::log_of_normal(mean) - mean - log_factorial(k);
  }

  Real mean, v, b, a, s, k;
};

/// One attempt of Marsaglia and Tsang's rejection, from a normal z and a uniform u. It gives d v,
/// and counts only if the root is positive.
template <class Real>
struct GammaAttempt {
  DEKKO_INLINE GammaAttempt(Real d, Real z, Real u)
      : d(d), z(z), u(u), root(1 + 1 / sqrt(9 * d) * z), v(root * root * root) {}

  DEKKO_INLINE auto squeezed() const { return u < 1 - 0.0331 * (z * z) * (z * z); }
  DEKKO_INLINE auto under_density() const {
    return core::log_of_normal(u) < z * z / 2 + d * (1 - v + core::log_of_normal(v));
  }

  Real d, z, u, root, v;
};

}  // namespace detail

/// The reference generator. All seeds share 2^32 streams, and its normals are skewed beyond 4.5
/// sigma: prefer PhiloxStream unless the numbers must be Photivra's.
class XorshiftStream {
 public:
  DEKKO_INLINE XorshiftStream(std::uint32_t seed, std::uint32_t item, std::uint32_t purpose = 0)
      : state_(detail::xorshift_start(seed, item, purpose)) {}

  DEKKO_INLINE std::uint32_t word() { return state_ = detail::xorshift_step(state_); }

 private:
  std::uint32_t state_;
};

/// Philox4x32-10. Each (seed, item, purpose, frame) has a stream of its own, of 2^34 words.
class PhiloxStream {
 public:
  DEKKO_INLINE PhiloxStream(std::uint64_t seed, std::uint32_t item, std::uint32_t purpose = 0,
                            std::uint32_t frame = 0)
      : seed_(seed), counter_{0, purpose, item, frame} {}

  DEKKO_INLINE std::uint32_t word() {
    if (left_ == 0) {
      words_ = core::philox(counter_, seed_);
      ++counter_.a;
      left_ = 4;
    }
    const std::uint32_t first = words_.a;
    words_ = {words_.b, words_.c, words_.d, 0};
    --left_;
    return first;
  }

 private:
  std::uint64_t seed_;
  core::PhiloxBlock counter_;
  core::PhiloxBlock words_{};
  int left_ = 0;
};

/// Strictly inside (0, 1). A stream is anything whose `word()` gives 32 random bits.
template <class Stream>
DEKKO_INLINE double uniform(Stream& stream) {
  return (stream.word() + 0.5) * 0x1p-32;
}

/// Of mean 0 and variance 1. Takes two words.
template <class Stream>
DEKKO_INLINE double normal(Stream& stream) {
  const double first = uniform(stream);
  return detail::box_muller(first, uniform(stream));
}

/// A whole number, as a double because the mean may be huge. From a mean of 1e9 on it is a rounded
/// normal. A negative, infinite or NaN mean gives NaN.
template <class Stream>
DEKKO_INLINE double poisson(Stream& stream, double mean) {
  if (mean == 0) return 0;
  if (!(mean > 0 && core::is_finite(mean))) {
    return core::bit_cast<double>(std::uint64_t{0x7FF8000000000000});
  }
  if (mean < detail::rejection_from) {
    const double limit = core::exp_in_range(-mean);
    int count = -1;
    double product = 1;
    do {
      product *= uniform(stream);
      ++count;
    } while (product > limit);
    return count;
  }
  if (mean >= detail::normal_from) {
    return core::max(0., core::floor(mean + core::sqrt(mean) * normal(stream) + 0.5));
  }
  while (true) {
    const double first = uniform(stream);
    const detail::Attempt<double> attempt(mean, first, uniform(stream));
    if (attempt.squeezed() || (!attempt.hopeless() && attempt.under_density())) return attempt.k;
  }
}

/// Of mean and variance `shape`, by Marsaglia and Tsang's rejection (2000). A shape of 0 gives 0,
/// and a negative, infinite or NaN one gives NaN.
template <class Stream>
DEKKO_INLINE double gamma(Stream& stream, double shape) {
  if (shape == 0) return 0;
  if (!(shape > 0 && core::is_finite(shape))) {
    return core::bit_cast<double>(std::uint64_t{0x7FF8000000000000});
  }
  if (shape == 1) return -core::log_of_normal(uniform(stream));
  // A number of shape a is one of shape a + 1 times u^(1/a).
  const double boost = shape < 1 ? core::exp(core::log_of_normal(uniform(stream)) / shape) : 1;
  const double d = (shape < 1 ? shape + 1 : shape) - 1. / 3;
  while (true) {
    detail::GammaAttempt<double> attempt(d, normal(stream), 1);
    if (attempt.root <= 0) continue;
    attempt.u = uniform(stream);
    if (attempt.squeezed() || attempt.under_density()) return boost * d * attempt.v;
  }
}

}  // namespace dekko::sensor
