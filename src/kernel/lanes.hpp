/// Lanes: one body of code for a CPU's vector unit and a GPU's warp.
///
/// A *wave* is `wave_width` lanes that step together. On a CPU it is one thread, and Floats, Ints
/// and Mask are vectors. On a GPU it is a warp, and they are scalars, one in each thread. Plain
/// scalars in wave code are *uniform*: they hold the same value in all lanes, and only they may
/// decide branches and loops. Lanes have the usual arithmetic; masks have &, | and !.
///
/// Each backend's header provides, with the same meaning:
///
///     lane_index()                     0, 1, 2, ...
///     splat(x), to_int, to_float       conversions; to_int truncates
///     one_if(mask)                     1 or 0
///     sqrt, abs
///     at_most(x, limit), at_least      min and max with a limit that is not NaN, which is faster
///     ballot(mask)                     a uniform word with a bit for each set lane
///     load(p, mask)                    p[lane], or 0 in an unset lane, which reads nothing
///     load_front(p, mask)              Quads p[lane], for a mask of leading lanes (*)
///     store_front(p, value, mask)      p[lane] = value, for a mask of leading lanes (*)
///     Compaction(mask).store(p, value) the set lanes' values, packed at p (*)
///     gather(p, index)                 p[index]; every lane's index must be valid
///     scatter(p, index, value, mask)   p[index] = value in set lanes
///     broadcast(value, lane)           that lane's value, uniform
///     shift_up(value, by, fill)        the value of the lane `by` lower, or `fill`
///     reduce_min, reduce_max           uniform
///     for_each(n, f)                   scalar code: f(i) for i < n, shared out in any order
///     for_each_independent(a, b, f)    the same for a <= i < b, where a compiler may vectorise f
///     for_each_worker()                which of `for_each_workers` runs this f(i)
///     increment(p)                     (*p)++, safe among the calls of one for_each
///     once(f)                          scalar code, run once; a result is uniform
///     sync_wave()                      orders the lanes' writes before later reads
///
/// (*) May also read or overwrite the `lane_padding` elements that follow.
/// for_each and once end with sync_wave.
///
/// Where each lane has a short list of its own, a CPU does better to take the lanes in turn and the
/// list in *spans* of `span_width` elements, which are Floats. On a GPU a span is one element.
///
///     map_lanes(f, lanes...)           Ints: scalar code f(values...) for each lane
///     load_span(p), span_bits(mask)    within that f: p[0], p[1], ...; a bit for each set element
#pragma once

#include <Kokkos_Core.hpp>

#include "dekko/core/math.hpp"

namespace dekko::core {

/// Four values that one instruction loads.
template <class T>
struct alignas(4 * sizeof(T)) Quad {
  T a, b, c, d;
};

}  // namespace dekko::core

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
#include "kernel/lanes_gpu.hpp"
#else
#include "kernel/lanes_cpu.hpp"
#endif

namespace dekko::core {

DEKKO_INLINE bool any(Mask mask) { return ballot(mask) != 0; }
DEKKO_INLINE int count(Mask mask) { return popcount(ballot(mask)); }

/// `if_set` or `otherwise`, lane by lane. Also takes a bool and scalars.
template <class Condition, class T>
DEKKO_INLINE T select(Condition condition, T if_set, T otherwise) {
  return condition ? if_set : otherwise;
}

/// The lanes whose element `first + lane` lies before `end`.
DEKKO_INLINE Mask lanes_before(int first, int end) { return lane_index() < end - first; }

/// Covers elements 0 to n with calls of f(first, live): lane i has element first + i, if it is
/// live.
template <class F>
DEKKO_INLINE void for_each_step(int n, const F& f) {
  DEKKO_ROLLED
  for (int first = 0; first < n; first += wave_width) f(first, lanes_before(first, n));
}

/// Inclusive.
DEKKO_INLINE Ints prefix_sum(Ints value) {
  for (int by = 1; by < wave_width; by *= 2) value += shift_up(value, by, 0);
  return value;
}

/// Inclusive, of values >= 0.
DEKKO_INLINE Ints prefix_max(Ints value) {
  for (int by = 1; by < wave_width; by *= 2) value = max(value, shift_up(value, by, 0));
  return value;
}

DEKKO_INLINE int last_lane(Ints value) { return broadcast(value, wave_width - 1); }
DEKKO_INLINE int reduce_sum(Ints value) { return last_lane(prefix_sum(value)); }

/// Calls f(lane), uniformly, for each set lane in rising order.
template <class F>
DEKKO_INLINE void for_each_lane(Mask mask, const F& f) {
  DEKKO_ROLLED
  for (auto bits = ballot(mask); bits != 0; bits &= bits - 1) f(lowest_bit(bits));
}

/// Replaces each of n values by `carry` plus the sum of those before it. Needs `lane_padding`.
DEKKO_INLINE void exclusive_scan_in_wave(int* values, int n, int carry) {
  for_each_step(n, [&](int first, Mask live) {
    const Ints value = load(values + first, live);
    const Ints sum = prefix_sum(value);
    store_front(values + first, sum - value + carry, live);
    carry += last_lane(sum);
  });
  sync_wave();
}

}  // namespace dekko::core
