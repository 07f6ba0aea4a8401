/// Marks functions that run on the host and in kernels. Needs no Kokkos, so that plain host code
/// can share them.
#pragma once

#if defined(__CUDACC__) || defined(__HIPCC__)
#define DEKKO_INLINE __host__ __device__ inline __attribute__((always_inline))
#else
#define DEKKO_INLINE inline __attribute__((always_inline))
#endif

/// Keeps the next loop rolled on a GPU. The warps of a long kernel are each at another place in it,
/// and stall unless all of it fits the instruction cache.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define DEKKO_ROLLED _Pragma("unroll 1")
#else
#define DEKKO_ROLLED
#endif

#if defined(__HIPCC__)
#include <hip/hip_runtime.h>
#endif
