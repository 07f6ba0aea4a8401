/// The operations of portable.hpp, with AVX2.
#pragma once

#include <immintrin.h>

#include "kernel/lanes/cpu/vectors.hpp"

// NOLINTBEGIN(portability-simd-intrinsics)
namespace dekko::kernel {

// ---- Across the lanes ----

DEKKO_INLINE unsigned ballot(Mask mask) { return _mm256_movemask_ps(bit_cast<__m256>(mask)); }
DEKKO_INLINE bool any_in_block(const DoubleMask& mask) {
  return ballot(bit_cast<Mask>(mask.front | mask.back)) != 0;
}

template <class V>
DEKKO_INLINE V permute(V value, Ints source) {
  return bit_cast<V>(_mm256_permutevar8x32_ps(bit_cast<__m256>(value), bit_cast<__m256i>(source)));
}

template <class V>
DEKKO_INLINE V packed(unsigned bits, V value) {
  return permute(value, packing_sources<wave_width>(bits));
}

// ---- Conversions ----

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

// ---- Arithmetic ----

DEKKO_INLINE Floats sqrt(Floats x) { return _mm256_sqrt_ps(x); }
DEKKO_INLINE Doubles sqrt(Doubles x) { return {_mm256_sqrt_pd(x.front), _mm256_sqrt_pd(x.back)}; }
DEKKO_INLINE Doubles floor(Doubles x) {
  return {_mm256_floor_pd(x.front), _mm256_floor_pd(x.back)};
}
DEKKO_INLINE Floats floor(Floats x) { return _mm256_floor_ps(x); }

DEKKO_INLINE Floats approx_fma(Floats a, Floats b, Floats c) {
#if defined(__FMA__)
  return _mm256_fmadd_ps(a, b, c);
#else
  return a * b + c;
#endif
}

DEKKO_INLINE Floats guess_inverse_sqrt(Floats x) { return _mm256_rsqrt_ps(x); }

DEKKO_INLINE Floats approx_uniform(Words word) {
  const Floats rest = _mm256_permutevar_ps(Floats{0x1p-33F, 1, 0, 0, 0x1p-33F, 1, 0, 0},
                                           bit_cast<__m256i>(word >> 31));
  return approx_fma(to_float(bit_cast<Ints>(word)), splat(0x1p-32F), rest);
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

// ---- Memory ----

/// Those of AVX2 are no faster than single loads.
inline constexpr bool has_gathers = false;

DEKKO_INLINE Floats load_masked(const float* from, Mask mask) {
  return _mm256_maskload_ps(from, bit_cast<__m256i>(mask));
}
DEKKO_INLINE Ints load_masked(const int* from, Mask mask) {
  return bit_cast<Ints>(_mm256_maskload_epi32(from, bit_cast<__m256i>(mask)));
}

DEKKO_INLINE Ints load_unsigned(const std::uint8_t* from) {
  return bit_cast<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}
DEKKO_INLINE Ints load_unsigned(const std::uint16_t* from) {
  return bit_cast<Ints>(
      _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}

template <class T>
DEKKO_INLINE void store_narrowed(T* to, Ints value) {
  const auto all = bit_cast<__m256i>(value);
  __m128i packed = _mm_packus_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
  if constexpr (sizeof(T) == 1) packed = _mm_packus_epi16(packed, packed);
  memcpy(to, &packed, sizeof(T) * wave_width);
}

/// Eight loads and a transposition are far cheaper than four gathers.
template <class AddressOf>
DEKKO_INLINE Quad<Floats> transposed(const AddressOf& address_of) {
  const auto one = [&](int lane) {
    return _mm_load_ps(reinterpret_cast<const float*>(address_of(lane)));
  };
  const auto two = [&](int lane) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(one(lane)), one(lane + 4), 1);
  };
  const __m256 q0 = two(0), q1 = two(1), q2 = two(2), q3 = two(3);
  const __m256 ab01 = _mm256_unpacklo_ps(q0, q1), cd01 = _mm256_unpackhi_ps(q0, q1);
  const __m256 ab23 = _mm256_unpacklo_ps(q2, q3), cd23 = _mm256_unpackhi_ps(q2, q3);
  return {_mm256_shuffle_ps(ab01, ab23, 0x44), _mm256_shuffle_ps(ab01, ab23, 0xEE),
          _mm256_shuffle_ps(cd01, cd23, 0x44), _mm256_shuffle_ps(cd01, cd23, 0xEE)};
}

DEKKO_INLINE Quad<Floats> load_quads(const Quad<float>* from) {
  return transposed([from](int lane) { return from + lane; });
}

DEKKO_INLINE void store_quads(Quad<float>* to, const Quad<Floats>& value) {
  const auto two = [&](int lane, __m256 quads) {
    _mm_store_ps(&to[lane].a, _mm256_castps256_ps128(quads));
    _mm_store_ps(&to[lane + 4].a, _mm256_extractf128_ps(quads, 1));
  };
  const __m256 ab01 = _mm256_unpacklo_ps(value.a, value.b),
               ab23 = _mm256_unpackhi_ps(value.a, value.b);
  const __m256 cd01 = _mm256_unpacklo_ps(value.c, value.d),
               cd23 = _mm256_unpackhi_ps(value.c, value.d);
  two(0, _mm256_shuffle_ps(ab01, cd01, 0x44));
  two(1, _mm256_shuffle_ps(ab01, cd01, 0xEE));
  two(2, _mm256_shuffle_ps(ab23, cd23, 0x44));
  two(3, _mm256_shuffle_ps(ab23, cd23, 0xEE));
}

DEKKO_INLINE void store_transposed(std::uint32_t* to, int stride,
                                   const Kokkos::Array<Words, 8>& words) {
  const auto row = [&](int i) { return bit_cast<__m256>(words[i]); };
  const auto four = [&](int first, int lane) DEKKO_INLINE_LAMBDA {
    const auto pair = [&](int i) {
      return lane < 2 ? _mm256_unpacklo_ps(row(i), row(i + 1))
                      : _mm256_unpackhi_ps(row(i), row(i + 1));
    };
    return lane % 2 == 0 ? _mm256_shuffle_ps(pair(first), pair(first + 2), 0x44)
                         : _mm256_shuffle_ps(pair(first), pair(first + 2), 0xEE);
  };
  DEKKO_UNROLLED
  for (int lane = 0; lane < 4; ++lane) {
    const __m256 front = four(0, lane), back = four(4, lane);
    auto* const line = reinterpret_cast<float*>(to + lane * stride);
    _mm256_storeu_ps(line, _mm256_permute2f128_ps(front, back, 0x20));
    _mm256_storeu_ps(line + 4 * stride, _mm256_permute2f128_ps(front, back, 0x31));
  }
}

}  // namespace dekko::kernel
// NOLINTEND(portability-simd-intrinsics)
