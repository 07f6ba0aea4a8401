#include "kernel/hardware.hpp"

#include <fstream>
#include <stdexcept>

#include "core/text.hpp"
#include "kernel/gpu_runtime.hpp"
#include "kernel/gpus.hpp"
#include "kernel/lanes.hpp"

#if defined(__linux__)
#include <sys/mman.h>
#endif

#if defined(KOKKOS_ENABLE_CUDA)
#define DEKKO_GPU_PROPERTIES(exec) (exec).cuda_device_prop()
#elif defined(KOKKOS_ENABLE_HIP)
#define DEKKO_GPU_PROPERTIES(exec) (exec).hip_device_prop()
#endif

namespace dekko::kernel {

std::string device_name([[maybe_unused]] const ExecutionSpace& exec) {
#if defined(DEKKO_GPU_PROPERTIES)
  return DEKKO_GPU_PROPERTIES(exec).name;
#else
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
#endif
}

int multiprocessors(const ExecutionSpace& exec) {
#if defined(DEKKO_GPU_PROPERTIES)
  return DEKKO_GPU_PROPERTIES(exec).multiProcessorCount;
#else
  return exec.concurrency();
#endif
}

void check_wave_width([[maybe_unused]] const ExecutionSpace& exec) {
#if defined(DEKKO_GPU_PROPERTIES)
  const int width = DEKKO_GPU_PROPERTIES(exec).warpSize;
  if (width == wave_width) return;
  throw std::runtime_error(concat("the waves of ", device_name(exec), " have ", width,
                                  " lanes, but Kokkos was built for ", +wave_width,
                                  "; build Kokkos and dekko for this GPU's architecture"));
#endif
}

int visible_gpus() {
  int count = 0;
#if defined(DEKKO_GPU)
  if (!succeeds(DEKKO_GPU(GetDeviceCount)(&count))) return 0;
#endif
  return count;
}

int current_gpu() {
  int gpu = 0;
#if defined(DEKKO_GPU)
  if (!succeeds(DEKKO_GPU(GetDevice)(&gpu))) return 0;
#endif
  return gpu;
}

void make_current([[maybe_unused]] int gpu) {
#if defined(DEKKO_GPU)
  succeeds(DEKKO_GPU(SetDevice)(gpu));
#endif
}

void prefer_huge_pages([[maybe_unused]] void* array, [[maybe_unused]] std::size_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(array) % huge_page;
  if (on_gpu || bytes < lead + huge_page) return;
  madvise(static_cast<char*>(array) + lead, (bytes - lead) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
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

}  // namespace dekko::kernel
