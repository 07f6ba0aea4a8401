/// Lanes for images: loads of narrow integers, and sums that are the same on every backend.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernel/wide_lanes.hpp"

namespace dekko::core {

/// Float sums are taken in this many interleaved parts, which then merge pairwise. The number is
/// part of the result's bits.
inline constexpr int sum_stripes = 32;

/// Adding this rounds a number below 2^51 to a whole one, which then stands in the low bits.
inline constexpr double rounding_shift = 0x1.8p52;

DEKKO_INLINE std::uint64_t rounded_bits(double x) {
  return bit_cast<std::uint64_t>(x + rounding_shift) - bit_cast<std::uint64_t>(+rounding_shift);
}

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)

template <class T>
DEKKO_INLINE Ints load_widened(const T* from, Mask wanted, const void* /*end*/) {
  return static_cast<int>(load(from, wanted));
}

template <class T>
DEKKO_INLINE Ints gather_widened(const T* from, Ints index) {
  return static_cast<int>(from[index]);
}

DEKKO_INLINE void prefetch(const void* /*address*/) {}

template <class T>
DEKKO_INLINE T exchange(T value, int distance) {
  return DEKKO_BY_VENDOR(__shfl_xor_sync(~0U, value, distance), __shfl_xor(value, distance),
                         broadcast(value, distance));
}

DEKKO_INLINE std::uint32_t wrapping_sum(Words value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_add_sync(~0U, value);
#else
  for (int by = 1; by < wave_width; by *= 2) value += exchange(value, by);
  return value;
#endif
}

class WholeSum {
 public:
  DEKKO_INLINE void add(Doubles x) { bits_ += rounded_bits(x); }
  DEKKO_INLINE std::int64_t total() const {
    unsigned long long sum = bits_;
    for (int by = 1; by < wave_width; by *= 2) sum += exchange(sum, by);
    return static_cast<std::int64_t>(sum);
  }

 private:
  std::uint64_t bits_ = 0;
};

template <bool AmongWaves>
DEKKO_INLINE void add_rounded(std::int64_t* table, Ints index, Doubles x, Mask wanted) {
  [[maybe_unused]] auto* const cell = reinterpret_cast<unsigned long long*>(table + index);
  [[maybe_unused]] const unsigned long long bits = rounded_bits(x);
  if (wanted) DEKKO_BY_VENDOR(atomicAdd(cell, bits), atomicAdd(cell, bits), *cell += bits);
}

#else

/// from[lane], an unsigned T, in the wanted lanes and anything in the others. Reads nothing from
/// `end` on.
template <class T>
DEKKO_INLINE Ints load_widened(const T* from, Mask /*wanted*/, const void* end) {
  const std::ptrdiff_t available = static_cast<const T*>(end) - from;
  if (__builtin_expect(available >= wave_width, 1)) {
    if constexpr (sizeof(T) == sizeof(int)) return load_vector<Ints>(from);
#if defined(__AVX2__)
    // NOLINTBEGIN(portability-simd-intrinsics)
    if constexpr (sizeof(T) == 1) return bit_cast<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
    return bit_cast<Ints>(_mm256_cvtepu16_epi32(load_vector<__m128i>(from)));
    // NOLINTEND(portability-simd-intrinsics)
#endif
  }
  Ints some{};
  for (int lane = 0; lane < min<std::ptrdiff_t>(available, wave_width); ++lane) {
    some[lane] = static_cast<int>(from[lane]);
  }
  return some;
}

template <class T>
DEKKO_INLINE Ints gather_widened(const T* from, Ints index) {
  const Spilled<int> at(index);
  return from_lanes<int>([&](int lane) { return static_cast<int>(from[at[lane]]); });
}

DEKKO_INLINE void prefetch(const void* address) { __builtin_prefetch(address); }

/// The value of the lane whose number differs in the bit `distance`.
template <class V>
DEKKO_INLINE V exchange(V value, int distance) {
  return permute(value, lane_index() ^ distance);
}

/// Uniform, modulo 2^32.
DEKKO_INLINE std::uint32_t wrapping_sum(Words value) {
  for (int by = 1; by < wave_width; by *= 2) value += exchange(value, by);
  return value[0];
}

/// Sums numbers that it first rounds to whole ones, so that their order does not matter.
class WholeSum {
 public:
  DEKKO_INLINE void add(Doubles x) {
    const Doubles shifted = x + rounding_shift;
    bits_ += bit_cast<HalfBits>(shifted.front) + bit_cast<HalfBits>(shifted.back) -
             2 * bit_cast<std::uint64_t>(+rounding_shift);
  }
  DEKKO_INLINE std::int64_t total() const {
    std::uint64_t sum = 0;
    for (int lane = 0; lane < half_width; ++lane) sum += bits_[lane];
    return static_cast<std::int64_t>(sum);
  }

 private:
  HalfBits bits_{};
};

/// table[index] += x, rounded likewise. Lanes may name the same element, and with `AmongWaves`
/// other waves may too.
template <bool AmongWaves>
DEKKO_INLINE void add_rounded(std::int64_t* table, Ints index, Doubles x, Mask wanted) {
  const Spilled<int> at(index);
  const auto values = bit_cast<std::array<double, wave_width>>(x);
  for_each_lane(wanted, [&](int lane) {
    auto* const cell = reinterpret_cast<std::uint64_t*>(table + at[lane]);
    if constexpr (AmongWaves) {
      Kokkos::atomic_add(cell, rounded_bits(values[lane]));
    } else {
      *cell += rounded_bits(values[lane]);
    }
  });
}

#endif

/// N sums over n elements. `terms(first, live)` gives an array with the terms of element
/// first + lane, which must be 0 where the lane is not live.
template <int N, class Terms>
DEKKO_INLINE Kokkos::Array<float, N> striped_sums(int n, const Terms& terms) {
  constexpr int step = wave_width < sum_stripes ? wave_width : sum_stripes;
  constexpr int parts = sum_stripes / step;
  Kokkos::Array<Kokkos::Array<Floats, N>, parts> partial{};
  DEKKO_ROLLED
  for (int first = 0; first < n; first += step) {
    const Kokkos::Array<Floats, N> term = terms(first, lanes_before(first, min(n, first + step)));
    for (int i = 0; i < N; ++i) partial[static_cast<unsigned>(first) / step % parts][i] += term[i];
  }
  Kokkos::Array<float, N> sums;
  for (int i = 0; i < N; ++i) {
    for (int by = parts / 2; by > 0; by /= 2) {
      for (int part = 0; part < by; ++part) partial[part][i] += partial[part + by][i];
    }
    Floats sum = partial[0][i];
    for (int by = step / 2; by > 0; by /= 2) sum += exchange(sum, by);
    sums[i] = broadcast(sum, 0);
  }
  return sums;
}

}  // namespace dekko::core
