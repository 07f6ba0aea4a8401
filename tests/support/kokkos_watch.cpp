#include "support/kokkos_watch.hpp"

#include <Kokkos_Core.hpp>

namespace dekko::test {
namespace {

KokkosActivity activity;

/// The low bits of a device's number name the instance, and are 0 in a fence of all instances.
constexpr std::uint32_t instance_bits = (1U << 17) - 1;

}  // namespace

KokkosActivity watch_kokkos(const std::function<void()>& work) {
  namespace tools = Kokkos::Tools::Experimental;
  activity = {};
  tools::set_allocate_data_callback(
      [](Kokkos::Tools::SpaceHandle, const char* label, const void*, std::uint64_t bytes) {
        // Kokkos reports 0 bytes of team scratch for each CUDA launch that needs none.
        if (bytes > 0) activity.allocations.emplace_back(label);
      });
  tools::set_begin_fence_callback([](const char* label, std::uint32_t device, std::uint64_t*) {
    if ((device & instance_bits) == 0) activity.global_fences.emplace_back(label);
  });
  work();
  tools::set_allocate_data_callback(nullptr);
  tools::set_begin_fence_callback(nullptr);
  return activity;
}

}  // namespace dekko::test
