#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "dekko/core/table.hpp"

namespace dekko::kernel {

/// The model of the GPU or processor on which `exec` runs.
std::string device_name(const ExecutionSpace& exec);

/// A GPU's multiprocessors or compute units, or a CPU's threads.
int multiprocessors(const ExecutionSpace& exec);

/// Throws if the GPU's waves are not as wide as those for which Kokkos was built.
void check_wave_width(const ExecutionSpace& exec);

/// For an array of the default memory space, before its first use. On a CPU, a large one then takes
/// few page faults, and reads at random hit the TLB. Only a hint, whose failure changes nothing.
void prefer_huge_pages(void* array, std::size_t bytes);

/// Where `exec` works, in the numbers of the DLPack standard.
struct DlpackPlace {
  int device_type;
  int device_id;
  std::intptr_t stream;
};
DlpackPlace dlpack_place(const ExecutionSpace& exec);

}  // namespace dekko::kernel
