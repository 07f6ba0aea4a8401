/// What a CPU's wave does with lanes of 32 bits. See kernel/lanes.hpp, and include that.
#pragma once

#include "kernel/lanes/cpu/vectors.hpp"

#if DEKKO_CPU_LANES == 16
#include "kernel/lanes/cpu/avx512.hpp"
#elif DEKKO_CPU_LANES == 8
#include "kernel/lanes/cpu/avx2.hpp"
#else
#include "kernel/lanes/cpu/portable.hpp"
#endif

namespace dekko::kernel {

DEKKO_INLINE int to_int(float x) { return static_cast<int>(x); }
DEKKO_INLINE Ints one_if(Mask mask) { return -mask; }
DEKKO_INLINE Floats abs(Floats x) { return bit_cast<Floats>(bit_cast<Ints>(x) & 0x7FFFFFFF); }

template <class F>
DEKKO_INLINE F at_most(F x, F limit) {
  return min(x, limit);
}
template <class F>
DEKKO_INLINE F at_least(F x, F limit) {
  return max(x, limit);
}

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
#pragma GCC unroll 16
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
#pragma GCC unroll 16
    for (int lane = 0; lane < wave_width; ++lane) f(values[lane]...);
  };
  visit(Spilled<std::remove_cvref_t<decltype(lanes[0])>>(lanes)...);
}

DEKKO_INLINE Ints lane_in_block() { return lane_index(); }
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
