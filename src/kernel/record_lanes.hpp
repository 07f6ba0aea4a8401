/// Lanes for passes over scattered records, of which a few need scalar code.
#pragma once

#include "kernel/wide_lanes.hpp"

namespace dekko::core {

/// The four words of from[index], for a type of four words. `whole` reads one that is an int.
template <class T>
DEKKO_INLINE Quad<Floats> gather_words(const T* from, Ints index) {
  static_assert(sizeof(T) == sizeof(Quad<float>));
  static_assert(alignof(T) == alignof(Quad<float>));
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
  const T record = from[index];
  return bit_cast<Quad<float>>(record);
#elif defined(__AVX2__)
  // Vector loads may alias any type.
  return gather(reinterpret_cast<const Quad<float>*>(from), index);
#else
  std::array<Quad<float>, wave_width> records;
  for (int lane = 0; lane < wave_width; ++lane) {
    records[lane] = bit_cast<Quad<float>>(from[index[lane]]);
  }
  return gather(records.data(), lane_index());
#endif
}
DEKKO_INLINE Ints whole(Floats word) { return bit_cast<Ints>(word); }

/// The lanes that one thread holds.
inline constexpr int own_lanes = wave_width / for_each_workers;

/// One of the thread's own lanes.
template <class T>
DEKKO_INLINE auto own_lane(const T& value, [[maybe_unused]] int lane) {
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
  return value;
#else
  if constexpr (std::is_same_v<T, Doubles>) {
    return lane_of(value, lane);
  } else {
    return value[lane];
  }
#endif
}

/// `value`, but with the scalar f(arguments...) in the set lanes.
template <class F, class... Arguments>
DEKKO_INLINE Floats replace_where(Mask mask, Floats value, const F& f, Arguments... arguments) {
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
  return mask ? f(arguments...) : value;
#else
  for_each_lane(mask, [&](int lane) { value[lane] = f(arguments[lane]...); });
  return value;
#endif
}

}  // namespace dekko::core
