/// Lanes for a streaming pass over rows, of which a few need scalar code.
#pragma once

#include <cstdint>

#include "kernel/lanes.hpp"

namespace dekko::core {

/// from[lane] in the first `n` lanes and 0 in the others, which read nothing.
DEKKO_INLINE Ints load_bytes(const std::uint8_t* from, int n) {
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
  return load(from, lane_index() < n);
#else
#if defined(__AVX2__)
  // NOLINTNEXTLINE(portability-simd-intrinsics)
  if (n >= wave_width) return bit_cast<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
#endif
  return from_lanes<int>([=](int lane) { return lane < n ? int{from[lane]} : 0; });
#endif
}

}  // namespace dekko::core
