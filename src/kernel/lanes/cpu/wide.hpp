/// Doubles and Words on a CPU. See kernel/lanes.hpp, and include that.
#pragma once

#include "kernel/lanes/cpu/wave.hpp"

namespace dekko::kernel {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and operators.
#define DEKKO_BY_HALVES(Result, op, Argument)                             \
  DEKKO_INLINE Result operator op(const Argument& a, const Argument& b) { \
    return {a.front op b.front, a.back op b.back};                        \
  }
// NOLINTEND(bugprone-macro-parentheses)
DEKKO_BY_HALVES(Doubles, +, Doubles)
DEKKO_BY_HALVES(Doubles, -, Doubles)
DEKKO_BY_HALVES(Doubles, *, Doubles)
DEKKO_BY_HALVES(Doubles, /, Doubles)
DEKKO_BY_HALVES(DoubleMask, ==, Doubles)
DEKKO_BY_HALVES(DoubleMask, <, Doubles)
DEKKO_BY_HALVES(DoubleMask, <=, Doubles)
DEKKO_BY_HALVES(DoubleMask, >, Doubles)
DEKKO_BY_HALVES(DoubleMask, >=, Doubles)
DEKKO_BY_HALVES(DoubleMask, &, DoubleMask)
DEKKO_BY_HALVES(DoubleMask, |, DoubleMask)
#undef DEKKO_BY_HALVES

DEKKO_INLINE DoubleMask operator!(const DoubleMask& mask) { return {~mask.front, ~mask.back}; }

DEKKO_INLINE Doubles select(DoubleMask mask, Doubles if_set, Doubles otherwise) {
  return {mask.front < 0 ? if_set.front : otherwise.front,
          mask.back < 0 ? if_set.back : otherwise.back};
}

template <class V>
DEKKO_INLINE V blend(Mask mask, V if_set, V otherwise) {
  return mask < 0 ? if_set : otherwise;
}
DEKKO_INLINE Ints only(Mask mask, Ints value) { return mask & value; }
DEKKO_INLINE Mask but(Mask mask, Mask except) { return mask & ~except; }
DEKKO_INLINE void count_if(Ints& n, Mask mask) { n -= mask; }
DEKKO_INLINE void set_unless(Ints& word, Ints bits, Mask mask) { word |= but(bits, mask); }

DEKKO_INLINE Words append_sign(Words word, Floats x) {
#if DEKKO_CPU_LANES == 16 && defined(__AVX512VBMI2__)
  // NOLINTNEXTLINE(portability-simd-intrinsics)
  return bit_cast<Words>(_mm512_shldi_epi32(bit_cast<__m512i>(word), bit_cast<__m512i>(x), 1));
#else
  return word << 1 | bit_cast<Words>(x) >> 31;
#endif
}

DEKKO_INLINE Ints count_bits(Ints word) {
  auto x = bit_cast<Words>(word);
  x -= x >> 1 & 0x55555555;
  x = (x & 0x33333333) + (x >> 2 & 0x33333333);
  return bit_cast<Ints>(((x + (x >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24);
}

DEKKO_INLINE Floats with_sign_of(Floats size, Floats sign) {
  return bit_cast<Floats>(bit_cast<Words>(size) | (bit_cast<Words>(sign) & 0x80000000U));
}

DEKKO_INLINE Doubles min(Doubles a, Doubles b) {
  return {min(a.front, b.front), min(a.back, b.back)};
}
DEKKO_INLINE Doubles max(Doubles a, Doubles b) {
  return {max(a.front, b.front), max(a.back, b.back)};
}

DEKKO_INLINE double block_min(const Doubles& x) {
  HalfDoubles least = min(x.front, x.back);
  for (int by = 2; by < wave_width; by *= 2)
    least = min(least, bit_cast<HalfDoubles>(exchange(bit_cast<Ints>(least), by)));
  return least[0];
}

/// Applies f to the bits of each half.
template <class F>
DEKKO_INLINE Doubles map_bits(Doubles x, const F& f) {
  return {bit_cast<HalfDoubles>(f(bit_cast<HalfBits>(x.front))),
          bit_cast<HalfDoubles>(f(bit_cast<HalfBits>(x.back)))};
}

DEKKO_INLINE Doubles abs(Doubles x) {
  return map_bits(x, [](HalfBits bits) { return bits & 0x7FFFFFFFFFFFFFFF; });
}
DEKKO_INLINE DoubleMask sign_bit(Doubles x) {
  return {bit_cast<HalfMask>(x.front) < 0, bit_cast<HalfMask>(x.back) < 0};
}
DEKKO_INLINE Doubles mantissa_of(Doubles x) {
  return map_bits(x, [](HalfBits bits) { return (bits & 0xFFFFFFFFFFFFF) | 0x3FF0000000000000; });
}
// A small whole number stands in the low bits of its sum with 2^52.
DEKKO_INLINE Doubles exponent_of(Doubles x) {
  return map_bits(x, [](HalfBits bits) { return bits >> 52 | 0x4330000000000000; }) -
         (0x1p52 + 1023);
}
DEKKO_INLINE Doubles power_of_two(Doubles n) {
  return map_bits(n + (0x1p52 + 1023), [](HalfBits bits) { return bits << 52; });
}

DEKKO_INLINE Floats approx_quotient(Floats a, Floats b) { return a / b; }
DEKKO_INLINE Floats approx_sqrt(Floats x) { return sqrt(x); }
DEKKO_INLINE Floats approx_inverse_sqrt(Floats x) {
  const Floats guess = guess_inverse_sqrt(x);
  return approx_fma(approx_fma(x * guess, guess, splat(-1.F)), guess * -0.5F, guess);  // Newton.
}
DEKKO_INLINE Floats approx_max(Floats a, Floats b) { return max(a, b); }

DEKKO_INLINE Mask as_mask(DoubleMask mask) {
  return low_word({bit_cast<HalfDoubles>(mask.front), bit_cast<HalfDoubles>(mask.back)});
}
DEKKO_INLINE Doubles select(Mask mask, Doubles if_set, Doubles otherwise) {
  const Doubles wide = from_words(mask, mask);
  return select(DoubleMask{bit_cast<HalfMask>(wide.front), bit_cast<HalfMask>(wide.back)}, if_set,
                otherwise);
}

DEKKO_INLINE Doubles quotient_where(DoubleMask defined, Doubles a, Doubles b) {
  return select(defined, a / b, Doubles(0));
}

DEKKO_INLINE Floats quotient_where(Mask defined, Floats a, Floats b) {
  return blend(defined, a / b, Floats{});
}
DEKKO_INLINE Doubles root_of_positive(Doubles x) { return sqrt(max(x, Doubles(0))); }

template <class F>
DEKKO_INLINE Doubles gather_doubles(Ints index, const F& f) {
  const Spilled<int> at(index);
  return block_of([&](int lane) { return f(at[lane]); });
}

}  // namespace dekko::kernel
