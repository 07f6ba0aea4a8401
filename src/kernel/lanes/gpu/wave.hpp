/// Lanes as the threads of a CUDA warp or an AMD wavefront. See kernel/lanes.hpp.
#pragma once

#include <type_traits>

// The compiler's host pass parses these functions too, but nothing calls them there.
#if defined(__CUDA_ARCH__)
#define DEKKO_BY_VENDOR(cuda, hip, host) cuda
#elif defined(__HIP_DEVICE_COMPILE__)
#define DEKKO_BY_VENDOR(cuda, hip, host) hip
#else
#define DEKKO_BY_VENDOR(cuda, hip, host) host
#endif

namespace dekko::kernel {

inline constexpr bool on_gpu = true;
// Kokkos's trait is private, but it alone says how wide Kokkos launches.
#if defined(KOKKOS_ENABLE_CUDA)
inline constexpr int wave_width = 32;
#elif KOKKOS_VERSION < 40000
inline constexpr int wave_width = Kokkos::Experimental::Impl::HIPTraits::WarpSize;
#else
inline constexpr int wave_width = Kokkos::Impl::HIPTraits::WarpSize;
#endif
static_assert(wave_width == 32 || wave_width == 64, "a wave must have 32 or 64 lanes");
inline constexpr int lane_padding = 0;
inline constexpr int for_each_workers = wave_width;
/// A GPU hides the wait for memory behind other threads.
inline constexpr bool prefetches = false;
inline constexpr int copy_padding = 0;

using Floats = float;
using Ints = int;
using Mask = bool;
using LaneBits = std::conditional_t<wave_width == 32, unsigned, unsigned long long>;

template <class T>
using Lanes = std::remove_const_t<T>;

DEKKO_INLINE int popcount(LaneBits bits) {
  return DEKKO_BY_VENDOR(__popc(bits), __popcll(bits), __builtin_popcountll(bits));
}
DEKKO_INLINE int lowest_bit(LaneBits bits) {
  return DEKKO_BY_VENDOR(__ffs(bits) - 1, __builtin_ctzll(bits), __builtin_ctzll(bits));
}

DEKKO_INLINE int lane_index() { return DEKKO_BY_VENDOR(threadIdx.x, threadIdx.x, 0); }

DEKKO_INLINE LaneBits ballot(bool mask) {
  return DEKKO_BY_VENDOR(__ballot_sync(~0U, mask), __ballot(mask), mask);
}

DEKKO_INLINE bool any(bool mask) {
  return DEKKO_BY_VENDOR(__any_sync(~0U, mask), ballot(mask), mask) != 0;
}

DEKKO_INLINE void sync_wave() {
#if defined(__CUDA_ARCH__)
  __syncwarp();
#elif defined(__HIP_DEVICE_COMPILE__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#endif
}

template <class T>
DEKKO_INLINE T broadcast(T value, [[maybe_unused]] int lane) {
  return DEKKO_BY_VENDOR(__shfl_sync(~0U, value, lane), __shfl(value, lane, wave_width), value);
}

template <class T>
DEKKO_INLINE T exchange(T value, int distance) {
  return DEKKO_BY_VENDOR(__shfl_xor_sync(~0U, value, distance), __shfl_xor(value, distance),
                         broadcast(value, distance));
}

DEKKO_INLINE int shift_up(int value, int by, int fill) {
  const int lower = DEKKO_BY_VENDOR(__shfl_up_sync(~0U, value, by), __shfl_up(value, by), value);
  return lane_index() >= by ? lower : fill;
}

DEKKO_INLINE int reduce_max(int value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0U, value);
#else
  for (int by = 1; by < wave_width; by *= 2)
    value = max(value, broadcast(value, lane_index() ^ by));
  return value;
#endif
}
DEKKO_INLINE int reduce_min(int value) { return ~reduce_max(~value); }
DEKKO_INLINE float reduce_max(float value) { return from_ordered(reduce_max(to_ordered(value))); }
DEKKO_INLINE float reduce_min(float value) { return from_ordered(reduce_min(to_ordered(value))); }

template <class T>
DEKKO_INLINE T splat(T value) {
  return value;
}
DEKKO_INLINE int to_int(float x) { return static_cast<int>(x); }
DEKKO_INLINE int one_if(bool mask) { return mask ? 1 : 0; }
DEKKO_INLINE float to_float(int x) { return static_cast<float>(x); }
DEKKO_INLINE float at_most(float x, float limit) { return fminf(x, limit); }
DEKKO_INLINE float at_least(float x, float limit) { return fmaxf(x, limit); }

template <class F, class... V>
DEKKO_INLINE int map_lanes(const F& f, V... lanes) {
  return f(lanes...);
}

template <class F, class... V>
DEKKO_INLINE void for_first_lanes(int n, const F& f, V... lanes) {
  if (lane_index() < n) f(lanes...);
}

DEKKO_INLINE int lane_in_block() { return 0; }
DEKKO_INLINE double block_min(double x) { return x; }
DEKKO_INLINE unsigned block_bits(bool mask) { return mask ? 1 : 0; }
DEKKO_INLINE int lowest_in_block(unsigned /*bits*/) { return 0; }
template <class T>
DEKKO_INLINE T in_block(T value, int /*lane*/) {
  return value;
}

template <class F, class... Arguments>
DEKKO_INLINE float replace_where(bool mask, float value, const F& f, Arguments... arguments) {
  return mask ? f(arguments...) : value;
}

template <class F>
DEKKO_INLINE void for_each(int n, const F& f) {
  // All lanes take the same number of steps; see `uniform`.
  DEKKO_ROLLED
  for (int first = 0; first < n; first += wave_width) {
    if (first + lane_index() < n) f(first + lane_index());
    sync_wave();
  }
  if (n <= 0) sync_wave();
}

template <class F>
DEKKO_INLINE void for_each_independent(int begin, int end, const F& f) {
  for_each(end - begin, [&](int i) { f(begin + i); });
}

DEKKO_INLINE int for_each_worker() { return lane_index(); }

DEKKO_INLINE int increment(int* counter) {
  return DEKKO_BY_VENDOR(atomicAdd(counter, 1), atomicAdd(counter, 1), (*counter)++);
}

template <class F>
DEKKO_INLINE auto once(const F& f) {
  if constexpr (std::is_void_v<decltype(f())>) {
    if (lane_index() == 0) f();
    sync_wave();
  } else {
    decltype(f()) result{};
    if (lane_index() == 0) result = f();
    sync_wave();
    return broadcast(result, 0);
  }
}

}  // namespace dekko::kernel
