/// The operations of a CPU's lanes that depend on its instructions, in plain C++ for any CPU.
/// avx2.hpp and avx512.hpp have the same. See kernel/lanes.hpp, and include that.
#pragma once

#include "kernel/lanes/cpu/vectors.hpp"

namespace dekko::kernel {

// ---- Across the lanes ----

DEKKO_INLINE unsigned ballot(Mask mask) {
  const Ints bits = mask & (splat(1) << lane_index());
  return bits[0] | bits[1] | bits[2] | bits[3];
}
DEKKO_INLINE bool any_in_block(const DoubleMask& mask) {
  return ballot(bit_cast<Mask>(mask.front | mask.back)) != 0;
}

/// Only the low bits of `source` count.
template <class V>
DEKKO_INLINE V permute(V value, Ints source) {
  source &= wave_width - 1;
  return V{value[source[0]], value[source[1]], value[source[2]], value[source[3]]};
}

/// The lanes that are set in `bits`, moved to the front.
template <class V>
DEKKO_INLINE V packed(unsigned bits, V value) {
  return permute(value, packing_sources<wave_width>(bits));
}

// ---- Conversions ----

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

// ---- Arithmetic ----

DEKKO_INLINE Floats sqrt(Floats x) {
  return from_lanes<float>([x](int lane) { return sqrt(x[lane]); });
}
DEKKO_INLINE Doubles sqrt(Doubles x) {
  return block_of([x](int lane) { return sqrt(in_block(x, lane)); });
}
DEKKO_INLINE Floats floor(Floats x) {
  return from_lanes<float>([x](int lane) { return floor(x[lane]); });
}
DEKKO_INLINE Doubles floor(Doubles x) {
  return block_of([x](int lane) { return floor(in_block(x, lane)); });
}

DEKKO_INLINE HalfBits squares_of_even(Ints x) {
  const auto square = [x](int lane) {
    return static_cast<std::uint64_t>(std::int64_t{x[lane]} * x[lane]);
  };
  return HalfBits{square(0), square(2)};
}

DEKKO_INLINE Floats approx_fma(Floats a, Floats b, Floats c) { return a * b + c; }

/// Within 1.5 * 2^-12, relative.
DEKKO_INLINE Floats guess_inverse_sqrt(Floats x) { return 1.F / sqrt(x); }

/// Converts the word as a signed one, which is one instruction, and adds 1 if that is negative.
DEKKO_INLINE Floats approx_uniform(Words word) {
  const auto x = bit_cast<Ints>(word);
  return to_float(x) * 0x1p-32F + (x < 0 ? splat(1.F) : splat(0x1p-33F));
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

// ---- Memory, whose bounds the caller has checked ----

/// Whether there are gather_lanes and scatter_lanes, for elements of four bytes.
inline constexpr bool has_gathers = false;

template <class T>
DEKKO_INLINE Lanes<T> load_masked(const T* from, Mask mask) {
  return from_lanes<T>([=](int lane) { return mask[lane] != 0 ? from[lane] : T{}; });
}

/// Of 8 or 16 bits.
template <class T>
DEKKO_INLINE Ints load_unsigned(const T* from) {
  return from_lanes<int>([=](int lane) { return int{from[lane]}; });
}

/// Of values that fit a T.
template <class T>
DEKKO_INLINE void store_narrowed(T* to, Ints value) {
  for (int lane = 0; lane < wave_width; ++lane) to[lane] = static_cast<T>(value[lane]);
}

/// The four words of any type at each lane's address_of(lane).
template <class AddressOf>
DEKKO_INLINE Quad<Floats> transposed(const AddressOf& address_of) {
  std::array<Quad<float>, wave_width> records;
  for (int lane = 0; lane < wave_width; ++lane)
    records[lane] = bit_cast<Quad<float>>(*address_of(lane));
  return {from_lanes<float>([&](int lane) { return records[lane].a; }),
          from_lanes<float>([&](int lane) { return records[lane].b; }),
          from_lanes<float>([&](int lane) { return records[lane].c; }),
          from_lanes<float>([&](int lane) { return records[lane].d; })};
}

DEKKO_INLINE Quad<Floats> load_quads(const Quad<float>* from) {
  return transposed([from](int lane) { return from + lane; });
}

DEKKO_INLINE void store_quads(Quad<float>* to, const Quad<Floats>& value) {
  for (int lane = 0; lane < wave_width; ++lane)
    to[lane] = {value.a[lane], value.b[lane], value.c[lane], value.d[lane]};
}

DEKKO_INLINE void store_transposed(std::uint32_t* to, int stride,
                                   const Kokkos::Array<Words, 8>& words) {
  for (int lane = 0; lane < wave_width; ++lane) {
    for (int i = 0; i < 8; ++i) to[lane * stride + i] = words[i][lane];
  }
}

}  // namespace dekko::kernel
