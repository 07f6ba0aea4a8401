/// Lanes of 32 bits as the compiler's vector types. See kernel/lanes.hpp, and include that.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace dekko::kernel {

inline constexpr bool on_gpu = false;
/// Eight also with AVX-512: the lists that the kernels walk are too short to fill sixteen.
#if defined(__AVX2__)
inline constexpr int wave_width = 8;
#else
inline constexpr int wave_width = 4;
#endif
inline constexpr int lane_padding = wave_width;
inline constexpr int for_each_workers = 1;
inline constexpr bool prefetches = true;
inline constexpr int copy_padding = 32;

using Floats = float __attribute__((vector_size(4 * wave_width)));
using Ints = int __attribute__((vector_size(4 * wave_width)));
using Mask = Ints;

template <class T>
using Lanes = std::conditional_t<std::is_same_v<const T, const float>, Floats, Ints>;

template <class T, class F, int... Lane>
DEKKO_INLINE Lanes<T> from_lanes(const F& f, std::integer_sequence<int, Lane...> /*lanes*/) {
  return Lanes<T>{f(Lane)...};
}
/// {f(0), f(1), ...}
template <class T, class F>
DEKKO_INLINE Lanes<T> from_lanes(const F& f) {
  return from_lanes<T>(f, std::make_integer_sequence<int, wave_width>{});
}

DEKKO_INLINE int popcount(unsigned bits) { return __builtin_popcount(bits); }
DEKKO_INLINE int lowest_bit(unsigned bits) { return __builtin_ctz(bits); }

DEKKO_INLINE Ints lane_index() {
  return from_lanes<int>([](int lane) { return lane; });
}
template <class T>
DEKKO_INLINE Lanes<T> splat(T value) {
  return from_lanes<T>([value](int) { return value; });
}
DEKKO_INLINE Ints to_int(Floats x) { return __builtin_convertvector(x, Ints); }
DEKKO_INLINE int to_int(float x) { return static_cast<int>(x); }
DEKKO_INLINE Ints one_if(Mask mask) { return -mask; }
DEKKO_INLINE Floats to_float(Ints x) { return __builtin_convertvector(x, Floats); }
DEKKO_INLINE Floats abs(Floats x) { return bit_cast<Floats>(bit_cast<Ints>(x) & 0x7FFFFFFF); }

template <class F>
DEKKO_INLINE F at_most(F x, F limit) {
  return min(x, limit);
}
template <class F>
DEKKO_INLINE F at_least(F x, F limit) {
  return max(x, limit);
}

/// Lanes in memory, where scalar code reads an index more cheaply than from a register.
template <class T>
struct Spilled {
  explicit Spilled(Lanes<T> lanes) {
    memcpy(values.data(), &lanes, sizeof(lanes));
    asm("" : "+m"(values));
  }
  T operator[](int lane) const { return values[lane]; }
  alignas(sizeof(Ints)) std::array<T, wave_width> values;
};

// NOLINTBEGIN(portability-simd-intrinsics)
#if defined(__AVX2__)

DEKKO_INLINE Floats sqrt(Floats x) { return _mm256_sqrt_ps(x); }
DEKKO_INLINE unsigned ballot(Mask mask) { return _mm256_movemask_ps(bit_cast<__m256>(mask)); }
template <class V>
DEKKO_INLINE V permute(V value, Ints source) {
  return bit_cast<V>(_mm256_permutevar8x32_ps(bit_cast<__m256>(value), bit_cast<__m256i>(source)));
}

#else

DEKKO_INLINE Floats sqrt(Floats x) {
  return from_lanes<float>([x](int lane) { return sqrt(x[lane]); });
}
DEKKO_INLINE unsigned ballot(Mask mask) {
  const Ints bits = mask & (splat(1) << lane_index());
  return bits[0] | bits[1] | bits[2] | bits[3];
}
template <class V>
DEKKO_INLINE V permute(V value, Ints source) {
  source &= wave_width - 1;
  return V{value[source[0]], value[source[1]], value[source[2]], value[source[3]]};
}
#endif
// NOLINTEND(portability-simd-intrinsics)

DEKKO_INLINE bool any(Mask mask) { return ballot(mask) != 0; }

template <class V>
DEKKO_INLINE auto broadcast(V value, int lane) {
  return value[lane];
}

template <class V>
DEKKO_INLINE V exchange(V value, int distance) {
  return permute(value, lane_index() ^ distance);
}

DEKKO_INLINE Ints shift_up(Ints value, int by, int fill) {
  return lane_index() >= by ? permute(value, lane_index() - by) : splat(fill);
}

template <class V>
DEKKO_INLINE auto reduce_min(V value) {
  for (int by = 1; by < wave_width; by *= 2) value = min(value, permute(value, lane_index() ^ by));
  return value[0];
}

template <class V>
DEKKO_INLINE auto reduce_max(V value) {
  for (int by = 1; by < wave_width; by *= 2) value = max(value, permute(value, lane_index() ^ by));
  return value[0];
}

template <class F, class... V>
DEKKO_INLINE Ints map_lanes(const F& f, V... lanes) {
  const auto map = [&](const auto&... values) __attribute__((always_inline)) {
    std::array<int, wave_width> results;
#pragma GCC unroll 8
    for (int lane = 0; lane < wave_width; ++lane) results[lane] = f(values[lane]...);
    return bit_cast<Ints>(results);
  };
  return map(Spilled<std::remove_cvref_t<decltype(lanes[0])>>(lanes)...);
}

template <class F, class... V>
DEKKO_INLINE void for_first_lanes(int n, const F& f, V... lanes) {
  const auto visit = [&](const auto&... values) __attribute__((always_inline)) {
    if (n < wave_width) {
      for (int lane = 0; lane < n; ++lane) f(values[lane]...);
      return;
    }
#pragma GCC unroll 8
    for (int lane = 0; lane < wave_width; ++lane) f(values[lane]...);
  };
  visit(Spilled<std::remove_cvref_t<decltype(lanes[0])>>(lanes)...);
}

DEKKO_INLINE unsigned block_bits(Mask mask) { return ballot(mask); }
DEKKO_INLINE int lowest_in_block(unsigned bits) { return lowest_bit(bits); }
template <class V>
DEKKO_INLINE auto in_block(const V& value, int lane) {
  return value[lane];
}

template <class F, class... Arguments>
DEKKO_INLINE Floats replace_where(Mask mask, Floats value, const F& f, Arguments... arguments) {
  for (unsigned bits = ballot(mask); bits != 0; bits &= bits - 1) {
    const int lane = lowest_bit(bits);
    value[lane] = f(arguments[lane]...);
  }
  return value;
}

DEKKO_INLINE void sync_wave() {}

template <class F>
DEKKO_INLINE void for_each(int n, const F& f) {
  for (int i = 0; i < n; ++i) f(i);
}

template <class F>
DEKKO_INLINE void for_each_independent(int begin, int end, const F& f) {
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
  for (int i = begin; i < end; ++i) f(i);
}

DEKKO_INLINE int for_each_worker() { return 0; }
DEKKO_INLINE int increment(int* counter) { return (*counter)++; }

template <class F>
DEKKO_INLINE auto once(const F& f) {
  return f();
}

}  // namespace dekko::kernel
