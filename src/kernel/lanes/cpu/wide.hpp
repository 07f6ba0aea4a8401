/// Doubles and Words on a CPU. See kernel/lanes.hpp, and include that. Doubles are two vectors,
/// because g++ compares a vector that is wider than a register lane by lane.
#pragma once

#include <cstdint>

#include "kernel/lanes/cpu/wave.hpp"

namespace dekko::kernel {

using Words = std::uint32_t __attribute__((vector_size(4 * wave_width)));
using HalfDoubles = double __attribute__((vector_size(4 * wave_width)));
using HalfBits = std::uint64_t __attribute__((vector_size(4 * wave_width)));
using HalfMask = decltype(HalfDoubles{} < HalfDoubles{});
inline constexpr int half_width = wave_width / 2;

struct DoubleMask {
  HalfMask front, back;
};

struct Doubles {
  Doubles() = default;
  DEKKO_INLINE Doubles(HalfDoubles front, HalfDoubles back) : front(front), back(back) {}
  // NOLINTNEXTLINE(google-explicit-constructor): formulas mix lanes with constants.
  DEKKO_INLINE Doubles(double x) : front(x - HalfDoubles{}), back(front) {}

  HalfDoubles front, back;
};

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
DEKKO_INLINE void set_unless(Ints& word, int bits, Mask mask) { word |= but(splat(bits), mask); }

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

/// {f(0), f(1), ...}
template <class F>
DEKKO_INLINE Doubles block_of(const F& f) {
  Doubles x{};
  for (int lane = 0; lane < half_width; ++lane) {
    x.front[lane] = f(lane);
    x.back[lane] = f(half_width + lane);
  }
  return x;
}

DEKKO_INLINE double in_block(const Doubles& x, int lane) {
  return lane < half_width ? x.front[lane] : x.back[lane - half_width];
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

// NOLINTBEGIN(portability-simd-intrinsics)
#if defined(__AVX2__)

DEKKO_INLINE Doubles sqrt(Doubles x) { return {_mm256_sqrt_pd(x.front), _mm256_sqrt_pd(x.back)}; }
DEKKO_INLINE Doubles floor(Doubles x) {
  return {_mm256_floor_pd(x.front), _mm256_floor_pd(x.back)};
}
DEKKO_INLINE Floats floor(Floats x) { return _mm256_floor_ps(x); }

DEKKO_INLINE Doubles to_double(Floats x) {
  return {_mm256_cvtps_pd(_mm256_castps256_ps128(x)), _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1))};
}
DEKKO_INLINE Doubles to_double(Ints x) {
  const auto all = bit_cast<__m256i>(x);
  return {_mm256_cvtepi32_pd(_mm256_castsi256_si128(all)),
          _mm256_cvtepi32_pd(_mm256_extracti128_si256(all, 1))};
}
DEKKO_INLINE Floats to_float(Doubles x) {
  return _mm256_set_m128(_mm256_cvtpd_ps(x.back), _mm256_cvtpd_ps(x.front));
}
DEKKO_INLINE Ints to_int(Doubles x) {
  return bit_cast<Ints>(
      _mm256_set_m128i(_mm256_cvttpd_epi32(x.back), _mm256_cvttpd_epi32(x.front)));
}

template <int Shuffle>
DEKKO_INLINE Ints pick_words(Doubles x) {
  const __m256 picked =
      _mm256_shuffle_ps(_mm256_castpd_ps(x.front), _mm256_castpd_ps(x.back), Shuffle);
  return bit_cast<Ints>(_mm256_permute4x64_epi64(_mm256_castps_si256(picked), 0xD8));
}
DEKKO_INLINE Ints high_word(Doubles x) { return pick_words<0xDD>(x); }
DEKKO_INLINE Ints low_word(Doubles x) { return pick_words<0x88>(x); }
DEKKO_INLINE Doubles from_words(Ints high, Ints low) {
  const __m256i highs = _mm256_permute4x64_epi64(bit_cast<__m256i>(high), 0xD8);
  const __m256i lows = _mm256_permute4x64_epi64(bit_cast<__m256i>(low), 0xD8);
  return {_mm256_castsi256_pd(_mm256_unpacklo_epi32(lows, highs)),
          _mm256_castsi256_pd(_mm256_unpackhi_epi32(lows, highs))};
}

DEKKO_INLINE HalfBits squares_of_even(Ints x) {
  return bit_cast<HalfBits>(__builtin_ia32_pmuldq256(x, x));
}

/// Swaps the middle two of every four lanes.
DEKKO_INLINE Words crossed(Words x) {
  return bit_cast<Words>(_mm256_shuffle_epi32(bit_cast<__m256i>(x), 0xD8));
}

/// AVX2 multiplies only the even lanes. One shuffle joins them with the odd ones, but crossed.
struct MultiplyCrossing {
  DEKKO_INLINE WideProduct<Words> operator()(Words x, std::uint32_t by) const {
    const auto of_even = [by](auto lanes) {
      // _mm256_mul_epu32, under a name that clang-tidy 14 does not report without a place.
      return bit_cast<__m256>(
          __builtin_ia32_pmuludq256(bit_cast<Ints>(lanes), splat(static_cast<int>(by))));
    };
    const __m256 even = of_even(x);
    const __m256 odd = of_even(bit_cast<HalfBits>(x) >> 32);
    return {bit_cast<Words>(_mm256_shuffle_ps(even, odd, 0xDD)),
            bit_cast<Words>(_mm256_shuffle_ps(even, odd, 0x88))};
  }
};

/// A round makes a and b from c's product, and c and d from a's. So c and d can stay crossed.
DEKKO_INLINE void crossed_round(FourWords<Words>& x, const RoundKey& key, int round) {
  x.b ^= key.low;
  x.d ^= key.high;
  // Keeps g++ from putting the keys after the products. Before, it hoists uniform work.
  if (round >= 2) {
    asm("" : "+x"(x.b));
    asm("" : "+x"(x.d));
  }
  philox_round(x, {0, 0}, MultiplyCrossing{});
}

template <class... Blocks>
DEKKO_INLINE void philox_lanes(const PhiloxKeys& keys, Blocks&... x) {
  ((x.c = crossed(x.c), x.d = crossed(x.d)), ...);
#pragma GCC unroll 10
  for (int round = 0; round < philox_rounds; ++round) (crossed_round(x, keys[round], round), ...);
  ((x.c = crossed(x.c), x.d = crossed(x.d)), ...);
}

#else

DEKKO_INLINE Doubles sqrt(Doubles x) {
  return block_of([x](int lane) { return sqrt(in_block(x, lane)); });
}
DEKKO_INLINE Doubles floor(Doubles x) {
  return block_of([x](int lane) { return floor(in_block(x, lane)); });
}
DEKKO_INLINE Floats floor(Floats x) {
  return from_lanes<float>([x](int lane) { return floor(x[lane]); });
}

DEKKO_INLINE Doubles to_double(Floats x) {
  return block_of([x](int lane) { return x[lane]; });
}
DEKKO_INLINE Doubles to_double(Ints x) {
  return block_of([x](int lane) { return x[lane]; });
}
DEKKO_INLINE Floats to_float(Doubles x) {
  return from_lanes<float>([x](int lane) { return static_cast<float>(in_block(x, lane)); });
}
DEKKO_INLINE Ints to_int(Doubles x) {
  // Idle lanes may hold anything, and converting it must not be undefined.
  return from_lanes<int>(
      [x](int lane) { return static_cast<int>(clamp(in_block(x, lane), -0x1p31, 0x1p31 - 1)); });
}

DEKKO_INLINE Ints high_word(Doubles x) {
  return from_lanes<int>(
      [x](int lane) { return static_cast<int>(bit_cast<std::int64_t>(in_block(x, lane)) >> 32); });
}
DEKKO_INLINE Ints low_word(Doubles x) {
  return from_lanes<int>(
      [x](int lane) { return static_cast<int>(bit_cast<std::int64_t>(in_block(x, lane))); });
}
DEKKO_INLINE Doubles from_words(Ints high, Ints low) {
  return block_of([=](int lane) {
    return bit_cast<double>(std::int64_t{high[lane]} << 32 | static_cast<std::uint32_t>(low[lane]));
  });
}

DEKKO_INLINE HalfBits squares_of_even(Ints x) {
  const auto square = [x](int lane) {
    return static_cast<std::uint64_t>(std::int64_t{x[lane]} * x[lane]);
  };
  return HalfBits{square(0), square(2)};
}

template <class... Blocks>
DEKKO_INLINE void philox_lanes(const PhiloxKeys& keys, Blocks&... x) {
  const auto multiply = [](Words word, std::uint32_t by) {
    WideProduct<Words> product{{}, word * by};
    for (int lane = 0; lane < wave_width; ++lane) {
      product.high[lane] = MultiplyWide{}(word[lane], by).high;
    }
    return product;
  };
  for (int round = 0; round < philox_rounds; ++round) (philox_round(x, keys[round], multiply), ...);
}

#endif

DEKKO_INLINE Floats approx_fma(Floats a, Floats b, Floats c) {
#if defined(__AVX2__) && defined(__FMA__)
  return _mm256_fmadd_ps(a, b, c);
#else
  return a * b + c;
#endif
}

/// Converts the word as a signed one, which is one instruction, and adds 1 if that is negative.
DEKKO_INLINE Floats approx_uniform(Words word) {
#if defined(__AVX2__)
  const Floats rest = _mm256_permutevar_ps(Floats{0x1p-33F, 1, 0, 0, 0x1p-33F, 1, 0, 0},
                                           bit_cast<__m256i>(word >> 31));
#else
  const Floats rest = bit_cast<Ints>(word) < 0 ? splat(1.F) : splat(0x1p-33F);
#endif
  return approx_fma(to_float(bit_cast<Ints>(word)), splat(0x1p-32F), rest);
}
// NOLINTEND(portability-simd-intrinsics)

DEKKO_INLINE Floats approx_quotient(Floats a, Floats b) { return a / b; }
DEKKO_INLINE Floats approx_sqrt(Floats x) { return sqrt(x); }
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

DEKKO_INLINE bool any_in_block(const DoubleMask& mask) {
  return ballot(bit_cast<Mask>(mask.front | mask.back)) != 0;
}

template <class F>
DEKKO_INLINE Doubles gather_doubles(Ints index, const F& f) {
  const Spilled<int> at(index);
  return block_of([&](int lane) { return f(at[lane]); });
}

}  // namespace dekko::kernel
