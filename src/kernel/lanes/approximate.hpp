/// Elementary functions in float32 lanes: an instruction each on an NVIDIA GPU, and short minimax
/// polynomials elsewhere. Their bits differ between backends, so only a result that is guarded by
/// an error bound may depend on them. Errors are in units of `approx_epsilon`. They cover the
/// limits that PTX states, and tests/sensor/guard_test.cpp measures them.
#pragma once

#include "kernel/lanes.hpp"

namespace dekko::kernel {

inline constexpr float approx_epsilon = 0x1p-23F;

/// Adding it rounds a value below 2^22 to a whole number, and leaves that in the low bits.
inline constexpr float float_rounder = 0x1.8p23F;

/// a b + c, fused or not.
DEKKO_INLINE Doubles approx_fma(Doubles a, Doubles b, Doubles c) {
#if defined(__CUDA_ARCH__)
  return ::fma(a, b, c);
#else
  return a * b + c;
#endif
}

/// c0 + x (c1 + x (c2 + ...)).
DEKKO_INLINE Floats approx_horner(Floats /*x*/, float last) { return splat(last); }
template <class... Rest>
DEKKO_INLINE Floats approx_horner(Floats x, float first, float second, Rest... rest) {
  return approx_fma(x, approx_horner(x, second, rest...), splat(first));
}

/// A word's uniform u, or u - 1 if that is nearer to 0. Within 1, relative.
DEKKO_INLINE Floats approx_signed_uniform(Words word) {
  return approx_fma(to_float(as_ints(word)), splat(0x1p-32F), splat(0x1p-33F));
}

/// For |x| <= 125, within 3, relative.
DEKKO_INLINE Floats approx_exp2(Floats x) {
#if defined(__CUDA_ARCH__)
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  const Floats rounded = x + float_rounder;
  const Floats power = approx_horner(x - (rounded - float_rounder), 1.00000007F, 0.693146967F,
                                     0.240221196F, 0.0555071328F, 0.00967554671F, 0.00132764874F);
  return bit_cast<Floats>(bit_cast<Words>(power) + (bit_cast<Words>(rounded) << 23));
#endif
}

/// Of a positive, normal x, within 2 max(1, |result|).
DEKKO_INLINE Floats approx_log2(Floats x) {
#if defined(__CUDA_ARCH__)
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  // x = 2^exponent m, with m between the roots of 1/2 and 2.
  const Ints exponent = as_ints(bit_cast<Words>(x) - 0x3F3504F3U) >> 23;
  const auto m = bit_cast<Floats>(bit_cast<Words>(x) - (as_words(exponent) << 23));
  const Floats s = approx_quotient(m - 1, m + 1);
  return approx_fma(s, approx_horner(s * s, 2.88539129F, 0.961470555F, 0.59898251F),
                    to_float(exponent));
#endif
}

/// cos(2 pi u) of a word's uniform, within 10, absolute.
DEKKO_INLINE Floats approx_cosine(Words word) {
  const Floats scaled_turns = to_float(as_ints(word));
#if defined(__CUDA_ARCH__)
  return __cosf(scaled_turns * (6.2831853F * 0x1p-32F));
#else
  const Floats x = approx_fma(abs(scaled_turns), splat(-0x1p-32F), splat(0.25F));
  return x * approx_horner(x * x, 6.28318516F, -41.341655F, 81.6010037F, -76.5497742F, 39.5366411F);
#endif
}

}  // namespace dekko::kernel
