/// The device, behind an interface that needs none of Kokkos's headers.
#pragma once

#include <functional>
#include <string>

#include "dekko/core/arrays.hpp"

namespace dekko::run {

struct BackendInfo {
  std::string name;
  std::string device;  ///< The GPU or the processor.
  bool is_gpu;
  int threads;
  int lanes;
  std::string kokkos_version;
};

/// Has `start` called on the main thread when the device is first needed, so that a run reads until
/// then.
void defer_start(std::function<void()> start);
void start_device();

BackendInfo backend_info();
bool has_gpu();

/// How many threads may read or decode beside the kernels.
int host_threads();
/// For a rank that shares its CPUs with others.
void limit_host_threads(int cpus);

void wait_for_device();

/// Copies those that are on the GPU, and waits for the device.
Arrays on_host(Arrays arrays);
inline Array on_host(const Array& array) {
  return array.on_gpu ? *on_host(Arrays{array}).begin() : array;
}

}  // namespace dekko::run
