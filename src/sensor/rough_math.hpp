/// Float32 functions for the guarded path. Errors are in units of `epsilon`, and
/// tests/sensor/guard_test.cpp measures them.
#pragma once

#include "core/wide_lanes.hpp"

namespace dekko::sensor::rough {

using core::Floats;
using core::Ints;
using core::rough_fma;
using core::rough_horner;
using core::splat;
using core::Words;

inline constexpr float epsilon = 0x1p-23F;

/// (word + 1/2) / 2^32, within 1, relative. The word may be signed.
template <class Word>
DEKKO_INLINE Floats uniform(Word word) {
  return rough_fma(core::to_float(word), splat(0x1p-32F), splat(0x1p-33F));
}

/// The word whose uniform is the lesser of u and 1 - u.
DEKKO_INLINE Ints folded(Words word) { return core::as_ints(word) ^ (core::as_ints(word) >> 31); }

/// x = 2^exponent (1 + excess), with 1 + excess between the roots of 1/2 and 2.
struct Reduced {
  DEKKO_INLINE explicit Reduced(Floats x)
      : exponent(core::as_ints(core::bit_cast<Words>(x) - 0x3F3504F3U) >> 23),
        excess(core::bit_cast<Floats>(core::bit_cast<Words>(x) - (core::as_words(exponent) << 23)) -
               1) {}

  DEKKO_INLINE Floats log() const {
    const Floats s = core::rough_quotient(excess + excess, 2 + excess);
    const Floats z = s * s;
    const Floats series = rough_horner(z, 1.F / 12, 1.F / 80, 1.F / 448, 1.F / 2304);
    return rough_fma(core::to_float(exponent), splat(0.69314718F), rough_fma(s * z, series, s));
  }

  Ints exponent;
  Floats excess;
};

/// Of a positive, normal x, within 3, relative.
DEKKO_INLINE Floats log(Floats x) { return Reduced(x).log(); }

/// sqrt(-2 ln u) of a word's uniform, within 4, relative. Near 1 it starts from 1 - u.
DEKKO_INLINE Floats radius(Words word) {
  Reduced u(uniform(word));
  u.excess = u.exponent == 0 ? uniform(core::as_ints(word)) : u.excess;
  return core::rough_sqrt(-2 * u.log());
}

/// cos(2 pi u) of a word's uniform, within 4, absolute.
DEKKO_INLINE Floats cosine(Words word) {
  const Floats x = core::to_float(0x40000000 - folded(word)) * (6.2831853F * 0x1p-32F);
  const Floats z = x * x;
  return rough_fma(
      x * z, rough_horner(z, -1.F / 6, 1.F / 120, -1.F / 5040, 1.F / 362880, -1.F / 39916800), x);
}

/// exp(-x) for x from 0 to 30, within 3 + x, relative.
DEKKO_INLINE Floats exp_of_minus(Floats x) {
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
  const Floats shifted = rough_fma(x, splat(-1.44269504F), splat(0x1.8p23F));
  const Floats r = rough_fma(shifted - 0x1.8p23F, splat(-0.69314718F), -x);
  const Floats series = rough_horner(r, 1.F, 1.F, 0.5F, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720);
  return core::bit_cast<Floats>(core::bit_cast<Words>(series) +
                                (core::bit_cast<Words>(shifted) << 23));
}

}  // namespace dekko::sensor::rough
