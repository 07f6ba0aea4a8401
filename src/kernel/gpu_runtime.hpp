/// Calls of CUDA's or HIP's runtime, for what Kokkos lacks. A CPU build has no DEKKO_GPU.
#pragma once

#include <Kokkos_Core.hpp>
#include <stdexcept>
#include <string>

#if defined(KOKKOS_ENABLE_CUDA)
#define DEKKO_GPU(name) cuda##name
#elif defined(KOKKOS_ENABLE_HIP)
#define DEKKO_GPU(name) hip##name
#endif

#if defined(DEKKO_GPU)

namespace dekko::kernel {

inline bool succeeds(DEKKO_GPU(Error_t) status) {
  if (status == DEKKO_GPU(Success)) return true;
  static_cast<void>(DEKKO_GPU(GetLastError)());  // Or Kokkos would take it for its own.
  return false;
}

inline void require_success(DEKKO_GPU(Error_t) status) {
  if (succeeds(status)) return;
  throw std::runtime_error(std::string("the GPU has failed: ") + DEKKO_GPU(GetErrorString)(status));
}

/// Host memory that any GPU can write.
inline void* allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
#if defined(KOKKOS_ENABLE_CUDA)
  require_success(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable));
#else
  require_success(hipHostMalloc(&memory, bytes, hipHostMallocPortable));
#endif
  return memory;
}

inline void free_pinned(void* memory) {
#if defined(KOKKOS_ENABLE_CUDA)
  succeeds(cudaFreeHost(memory));
#else
  succeeds(hipHostFree(memory));
#endif
}

}  // namespace dekko::kernel

#endif
