#include "core/hardware.hpp"

#include <fstream>

namespace dekko::core {

std::string device_name([[maybe_unused]] const ExecutionSpace& exec) {
#if defined(KOKKOS_ENABLE_CUDA)
  return exec.cuda_device_prop().name;
#elif defined(KOKKOS_ENABLE_HIP)
  return exec.hip_device_prop().name;
#else
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
#endif
}

std::shared_ptr<void> page_lock([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#if defined(KOKKOS_ENABLE_CUDA)
  if (cudaHostRegister(memory, bytes, cudaHostRegisterDefault) == cudaSuccess) {
    return {memory, [](void* locked) { cudaHostUnregister(locked); }};
  }
  cudaGetLastError();  // Or Kokkos would take it for its own.
#elif defined(KOKKOS_ENABLE_HIP)
  if (hipHostRegister(memory, bytes, hipHostRegisterDefault) == hipSuccess) {
    return {memory, [](void* locked) { static_cast<void>(hipHostUnregister(locked)); }};
  }
  static_cast<void>(hipGetLastError());
#endif
  return {};
}

DlpackPlace dlpack_place([[maybe_unused]] const ExecutionSpace& exec) {
#if defined(KOKKOS_ENABLE_CUDA)
  // CUDA's default stream is 1 in DLPack.
  const auto stream = reinterpret_cast<std::intptr_t>(exec.cuda_stream());
  return {2, exec.cuda_device(), stream != 0 ? stream : 1};
#elif defined(KOKKOS_ENABLE_HIP)
  return {10, exec.hip_device(), reinterpret_cast<std::intptr_t>(exec.hip_stream())};
#else
  return {1, 0, 0};
#endif
}

}  // namespace dekko::core
