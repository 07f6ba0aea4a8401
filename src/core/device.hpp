/// Marks functions that run on the host and in kernels. Needs no Kokkos, so that plain host code
/// can share them.
#pragma once

#if defined(__CUDACC__) || defined(__HIPCC__)
#define DEKKO_INLINE __host__ __device__ inline __attribute__((always_inline))
#else
#define DEKKO_INLINE inline __attribute__((always_inline))
#endif

#if defined(__HIPCC__)
#include <hip/hip_runtime.h>
#endif
