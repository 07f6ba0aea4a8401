/// Lanes that one thread has to itself: a *block* of Doubles is a vector on a CPU and one number on
/// a GPU. Unlike wave code (lanes.hpp), block code may run in threads that have diverged.
///
///     block_of(f)                      {f(0), f(1), ...}
///     in_block(x, lane)                that lane's value
///     any_in_block(mask)               also takes a bool
///     block_min(x), block_max(x)
#pragma once

#include "kernel/wide_lanes.hpp"

/// Inlines all that a kernel calls, as GPU compilers do. g++ would leave large lambdas as calls,
/// and their sums in memory. Under the sanitizers it would only double the time to compile.
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP) || defined(__SANITIZE_ADDRESS__)
#define DEKKO_FLAT_KERNEL KOKKOS_FUNCTION
#else
#define DEKKO_FLAT_KERNEL __attribute__((flatten))
#endif

namespace dekko::core {

inline constexpr int block_width = on_gpu ? 1 : wave_width;

DEKKO_INLINE bool any_in_block(bool mask) { return mask; }

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)

template <class F>
DEKKO_INLINE double block_of(const F& f) {
  return f(0);
}
DEKKO_INLINE double in_block(double x, int /*lane*/) { return x; }

#else

template <class F>
DEKKO_INLINE Doubles block_of(const F& f) {
  return doubles_from(f);
}
DEKKO_INLINE double in_block(const Doubles& x, int lane) { return lane_of(x, lane); }
DEKKO_INLINE bool any_in_block(const DoubleMask& mask) {
  return any(bit_cast<Mask>(mask.front | mask.back));
}

#endif

DEKKO_INLINE double block_min(const Doubles& x) {
  double least = in_block(x, 0);
  for (int lane = 1; lane < block_width; ++lane) least = min(least, in_block(x, lane));
  return least;
}
DEKKO_INLINE double block_max(const Doubles& x) { return -block_min(0. - x); }

}  // namespace dekko::core
