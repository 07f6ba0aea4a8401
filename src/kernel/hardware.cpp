#include "kernel/hardware.hpp"

#include <cstring>
#include <fstream>
#include <memory>
#include <stdexcept>

#include "core/text.hpp"
#include "kernel/gpus.hpp"
#include "kernel/launch.hpp"

#if defined(__linux__)
#include <sys/mman.h>
#endif

#if defined(KOKKOS_ENABLE_CUDA)
#define DEKKO_GPU_PROPERTIES(exec) (exec).cuda_device_prop()
#define DEKKO_BY_API(cuda, hip) (cuda)
#elif defined(KOKKOS_ENABLE_HIP)
#define DEKKO_GPU_PROPERTIES(exec) (exec).hip_device_prop()
#define DEKKO_BY_API(cuda, hip) (hip)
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
#if defined(KOKKOS_ENABLE_CUDA)
  if (cudaGetDeviceCount(&count) != cudaSuccess) return 0;
#elif defined(KOKKOS_ENABLE_HIP)
  if (hipGetDeviceCount(&count) != hipSuccess) return 0;
#endif
  return count;
}

int current_gpu() {
  int gpu = 0;
#if defined(KOKKOS_ENABLE_CUDA)
  if (cudaGetDevice(&gpu) != cudaSuccess) return 0;
#elif defined(KOKKOS_ENABLE_HIP)
  if (hipGetDevice(&gpu) != hipSuccess) return 0;
#endif
  return gpu;
}

void make_current([[maybe_unused]] int gpu) {
#if defined(KOKKOS_ENABLE_CUDA)
  cudaSetDevice(gpu);
#elif defined(KOKKOS_ENABLE_HIP)
  static_cast<void>(hipSetDevice(gpu));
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

#if defined(DEKKO_GPU_PROPERTIES)

namespace {

/// This thread's own host memory that any GPU can write.
Span<std::byte> pinned_page() {
  const auto release = [](void* memory) {
    static_cast<void>(DEKKO_BY_API(cudaFreeHost(memory), hipHostFree(memory)));
  };
  thread_local std::unique_ptr<void, decltype(release)> page(nullptr, release);
  if (!page) {
    void* memory = nullptr;
    if (DEKKO_BY_API(cudaHostAlloc(&memory, most_bytes_read_back, cudaHostAllocPortable),
                     hipHostMalloc(&memory, most_bytes_read_back, hipHostMallocPortable)) != 0) {
      throw std::runtime_error("the GPU has failed to allocate a page of pinned memory");
    }
    page.reset(memory);
  }
  return make_span(static_cast<std::byte*>(page.get()), most_bytes_read_back);
}

}  // namespace

// A kernel follows the one before sooner than a copy does.
void read_bytes_back(const ExecutionSpace& exec, void* to, const void* on_device, int bytes) {
  const Span<std::byte> page = pinned_page();
  const Span<const std::byte> from = make_span(static_cast<const std::byte*>(on_device), bytes);
  Kokkos::parallel_for(
      "dekko::read_back", range_policy(exec, bytes), KOKKOS_LAMBDA(int i) { page[i] = from[i]; });
  exec.fence();
  std::memcpy(to, checked(page, bytes), bytes);
}

#else

void read_bytes_back(const ExecutionSpace& exec, void* to, const void* on_device, int bytes) {
  exec.fence();
  std::memcpy(to, on_device, bytes);
}

#endif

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
