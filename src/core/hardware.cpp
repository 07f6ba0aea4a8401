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

}  // namespace dekko::core
