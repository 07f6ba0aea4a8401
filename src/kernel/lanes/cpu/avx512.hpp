/// The operations of portable.hpp, with AVX-512.
#pragma once

// g++ 12 warns of the undefined vectors in its own header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "kernel/lanes/cpu/vectors.hpp"

// NOLINTBEGIN(portability-simd-intrinsics)
namespace dekko::kernel {

// ---- Across the lanes ----

DEKKO_INLINE unsigned ballot(Mask mask) { return _mm512_movepi32_mask(bit_cast<__m512i>(mask)); }
DEKKO_INLINE bool any_in_block(const DoubleMask& mask) {
  return _mm512_movepi64_mask(bit_cast<__m512i>(mask.front | mask.back)) != 0;
}

template <class V>
DEKKO_INLINE V permute(V value, Ints source) {
#if defined(__clang__)
  return bit_cast<V>(_mm512_permutexvar_ps(bit_cast<__m512i>(source), bit_cast<__m512>(value)));
#else
  return __builtin_shuffle(value, source);  // A constant source may get a faster instruction.
#endif
}

template <class V>
DEKKO_INLINE V packed(unsigned bits, V value) {
  // Zeroing the other lanes would wait for the register's old value on AMD's Zen 4 and 5.
  const auto lanes = bit_cast<__m512>(value);
  return bit_cast<V>(_mm512_mask_compress_ps(lanes, static_cast<__mmask16>(bits), lanes));
}

// ---- Conversions ----

DEKKO_INLINE Doubles to_double(Floats x) {
  return {_mm512_cvtps_pd(_mm512_castps512_ps256(x)),
          _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1))};
}
DEKKO_INLINE Doubles to_double(Ints x) {
  const auto all = bit_cast<__m512i>(x);
  return {_mm512_cvtepi32_pd(_mm512_castsi512_si256(all)),
          _mm512_cvtepi32_pd(_mm512_extracti32x8_epi32(all, 1))};
}
DEKKO_INLINE Floats to_float(Doubles x) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(x.front)),
                            _mm512_cvtpd_ps(x.back), 1);
}
DEKKO_INLINE Ints to_int(Doubles x) {
  return bit_cast<Ints>(_mm512_inserti32x8(_mm512_castsi256_si512(_mm512_cvttpd_epi32(x.front)),
                                           _mm512_cvttpd_epi32(x.back), 1));
}

/// Of the 32 words of two vectors.
template <class V>
DEKKO_INLINE __m512 pick_words(V first, V second, Ints source) {
  return _mm512_permutex2var_ps(bit_cast<__m512>(first), bit_cast<__m512i>(source),
                                bit_cast<__m512>(second));
}
DEKKO_INLINE Ints high_word(Doubles x) {
  return bit_cast<Ints>(pick_words(x.front, x.back, 2 * lane_index() + 1));
}
DEKKO_INLINE Ints low_word(Doubles x) {
  return bit_cast<Ints>(pick_words(x.front, x.back, 2 * lane_index()));
}
DEKKO_INLINE Doubles from_words(Ints high, Ints low) {
  const Ints in_turn = (lane_index() >> 1) + (lane_index() & 1) * wave_width;
  return {_mm512_castps_pd(pick_words(low, high, in_turn)),
          _mm512_castps_pd(pick_words(low, high, in_turn + half_width))};
}

// ---- Arithmetic ----

DEKKO_INLINE Floats sqrt(Floats x) { return _mm512_sqrt_ps(x); }
DEKKO_INLINE Doubles sqrt(Doubles x) { return {_mm512_sqrt_pd(x.front), _mm512_sqrt_pd(x.back)}; }
DEKKO_INLINE Floats floor(Floats x) { return _mm512_floor_ps(x); }
DEKKO_INLINE Doubles floor(Doubles x) {
  return {_mm512_floor_pd(x.front), _mm512_floor_pd(x.back)};
}

DEKKO_INLINE HalfBits squares_of_even(Ints x) {
  return bit_cast<HalfBits>(
      _mm512_maskz_mul_epi32(0xFF, bit_cast<__m512i>(x), bit_cast<__m512i>(x)));
}

DEKKO_INLINE Floats approx_fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

DEKKO_INLINE Floats guess_inverse_sqrt(Floats x) { return _mm512_rsqrt14_ps(x); }

DEKKO_INLINE Floats approx_uniform(Words word) {
  return approx_fma(__builtin_convertvector(word, Floats), splat(0x1p-32F), splat(0x1p-33F));
}

/// Only the even lanes can be multiplied, so the odd ones go through the rounds in their place.
class PhiloxHalves {
 public:
  DEKKO_INLINE explicit PhiloxHalves(FourWords<Words>& words)
      : words_(words), odd_{down(words.a), down(words.b), down(words.c), down(words.d)} {}

  DEKKO_INLINE void round(const RoundKey& key) {
    const auto multiply = [](Words x, std::uint32_t by) DEKKO_INLINE_LAMBDA {
      const auto product = bit_cast<Words>(
          _mm512_maskz_mul_epu32(0xFF, bit_cast<__m512i>(x), bit_cast<__m512i>(Words{} + by)));
      return WideProduct<Words>{down(product), product};
    };
    philox_round(words_, key, multiply);
    philox_round(odd_, key, multiply);
  }

  DEKKO_INLINE void join() {
    words_ = {joined(words_.a, odd_.a), joined(words_.b, odd_.b), joined(words_.c, odd_.c),
              joined(words_.d, odd_.d)};
  }

 private:
  DEKKO_INLINE static Words down(Words x) { return permute(x, lane_index() | 1); }
  DEKKO_INLINE static Words joined(Words even, Words odd) {
    return bit_cast<Words>(
        _mm512_mask_moveldup_ps(bit_cast<__m512>(even), 0xAAAA, bit_cast<__m512>(odd)));
  }

  FourWords<Words>& words_;
  FourWords<Words> odd_;
};

template <class... Blocks>
DEKKO_INLINE void philox_lanes(const PhiloxKeys& keys, Blocks&... x) {
  const auto run = [&](auto... halves) DEKKO_INLINE_LAMBDA {
    DEKKO_UNROLLED
    for (int round = 0; round < philox_rounds; ++round) (halves.round(keys[round]), ...);
    (halves.join(), ...);
  };
  run(PhiloxHalves(x)...);
}

// ---- Memory ----

DEKKO_INLINE Floats load_masked(const float* from, Mask mask) {
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>(ballot(mask)), from);
}
DEKKO_INLINE Ints load_masked(const int* from, Mask mask) {
  return bit_cast<Ints>(_mm512_maskz_loadu_epi32(static_cast<__mmask16>(ballot(mask)), from));
}

inline constexpr bool has_gathers = true;

template <class T>
DEKKO_INLINE Lanes<T> gather_lanes(const T* from, Ints index) {
  // If g++ knew the mask, it would not clear the register, and the gather would wait for that.
  __mmask16 all = 0xFFFF;
  asm("" : "+k"(all));
  return bit_cast<Lanes<T>>(
      _mm512_mask_i32gather_ps(Floats{}, all, bit_cast<__m512i>(index), from, sizeof(T)));
}
template <class T>
DEKKO_INLINE void scatter_lanes(T* to, Ints index, Lanes<T> value, Mask mask) {
  _mm512_mask_i32scatter_ps(to, static_cast<__mmask16>(ballot(mask)), bit_cast<__m512i>(index),
                            bit_cast<__m512>(value), sizeof(T));
}

DEKKO_INLINE Ints load_unsigned(const std::uint8_t* from) {
  return bit_cast<Ints>(_mm512_cvtepu8_epi32(_mm_loadu_epi8(from)));
}
DEKKO_INLINE Ints load_unsigned(const std::uint16_t* from) {
  return bit_cast<Ints>(_mm512_cvtepu16_epi32(_mm256_loadu_epi16(from)));
}

template <class T>
DEKKO_INLINE void store_narrowed(T* to, Ints value) {
  if constexpr (sizeof(T) == 1) {
    _mm_storeu_epi8(to, _mm512_cvtepi32_epi8(bit_cast<__m512i>(value)));
  } else {
    _mm256_storeu_epi16(to, _mm512_cvtepi32_epi16(bit_cast<__m512i>(value)));
  }
}

/// Transposes each of the four squares of four words.
DEKKO_INLINE Quad<Floats> transposed_squares(Floats q0, Floats q1, Floats q2, Floats q3) {
  const __m512 ab01 = _mm512_unpacklo_ps(q0, q1), cd01 = _mm512_unpackhi_ps(q0, q1);
  const __m512 ab23 = _mm512_unpacklo_ps(q2, q3), cd23 = _mm512_unpackhi_ps(q2, q3);
  return {_mm512_shuffle_ps(ab01, ab23, 0x44), _mm512_shuffle_ps(ab01, ab23, 0xEE),
          _mm512_shuffle_ps(cd01, cd23, 0x44), _mm512_shuffle_ps(cd01, cd23, 0xEE)};
}

template <class AddressOf>
DEKKO_INLINE Quad<Floats> transposed(const AddressOf& address_of) {
  const auto one = [&](int lane) DEKKO_INLINE_LAMBDA {
    return _mm_load_ps(reinterpret_cast<const float*>(address_of(lane)));
  };
  const auto four = [&](int lane) DEKKO_INLINE_LAMBDA {
    __m512 quads = _mm512_insertf32x4(_mm512_castps128_ps512(one(lane)), one(lane + 4), 1);
    quads = _mm512_insertf32x4(quads, one(lane + 8), 2);
    return _mm512_insertf32x4(quads, one(lane + 12), 3);
  };
  return transposed_squares(four(0), four(1), four(2), four(3));
}

/// Deals the even and the odd words of a and b, and then those of c and d, to two vectors each.
DEKKO_INLINE Quad<Floats> dealt(const Quad<Floats>& x) {
  const Ints even = 2 * lane_index();
  return {pick_words(x.a, x.b, even), pick_words(x.c, x.d, even), pick_words(x.a, x.b, even + 1),
          pick_words(x.c, x.d, even + 1)};
}
/// The inverse.
DEKKO_INLINE Quad<Floats> interleaved(const Quad<Floats>& x) {
  const Ints front = (lane_index() >> 1) + (lane_index() & 1) * wave_width,
             back = front + half_width;
  return {pick_words(x.a, x.c, front), pick_words(x.a, x.c, back), pick_words(x.b, x.d, front),
          pick_words(x.b, x.d, back)};
}

DEKKO_INLINE Quad<Floats> load_quads(const Quad<float>* from) {
  return dealt(dealt({_mm512_loadu_ps(from), _mm512_loadu_ps(from + 4), _mm512_loadu_ps(from + 8),
                      _mm512_loadu_ps(from + 12)}));
}

DEKKO_INLINE void store_quads(Quad<float>* to, const Quad<Floats>& value) {
  const Quad<Floats> words = interleaved(interleaved(value));
  _mm512_storeu_ps(to, words.a);
  _mm512_storeu_ps(to + 4, words.b);
  _mm512_storeu_ps(to + 8, words.c);
  _mm512_storeu_ps(to + 12, words.d);
}

DEKKO_INLINE void store_transposed(std::uint32_t* to, int stride,
                                   const Kokkos::Array<Words, 8>& words) {
  const auto row = [&](int i) { return bit_cast<Floats>(words[i]); };
  const Quad<Floats> front = transposed_squares(row(0), row(1), row(2), row(3));
  const Quad<Floats> back = transposed_squares(row(4), row(5), row(6), row(7));
  // Square s of these two holds the halves of the lane 4 s + `lane`.
  const auto store = [&](int lane, Floats first, Floats second) DEKKO_INLINE_LAMBDA {
    const Ints i = lane_index(), source = (i & 3) + (i >> 3) * 4 + (i & 4) * 4;
    for (int s = 0; s < 4; s += 2) {
      const __m512 two = pick_words(first, second, source + 4 * s);
      auto* const line = reinterpret_cast<float*>(to + (4 * s + lane) * stride);
      _mm256_storeu_ps(line, _mm512_castps512_ps256(two));
      _mm256_storeu_ps(line + 4 * stride, _mm512_extractf32x8_ps(two, 1));
    }
  };
  store(0, front.a, back.a);
  store(1, front.b, back.b);
  store(2, front.c, back.c);
  store(3, front.d, back.d);
}

}  // namespace dekko::kernel
// NOLINTEND(portability-simd-intrinsics)
