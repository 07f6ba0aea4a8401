#include "support/kokkos_watch.hpp"

#include <Kokkos_Core.hpp>

namespace dekko::test {
namespace {

KokkosActivity activity;

/// Kokkos marks a fence of all instances by setting every bit of the instance's number.
constexpr std::uint32_t all_instances = (1U << 17) - 1;

}  // namespace

KokkosActivity watch_kokkos(const std::function<void()>& work) {
  namespace tools = Kokkos::Tools::Experimental;
  activity = {};
  tools::set_allocate_data_callback(
      [](Kokkos::Tools::SpaceHandle, const char* label, const void*, std::uint64_t) {
        activity.allocations.emplace_back(label);
      });
  tools::set_begin_fence_callback([](const char* label, std::uint32_t device, std::uint64_t*) {
    if ((device & all_instances) == all_instances) activity.global_fences.emplace_back(label);
  });
  work();
  tools::set_allocate_data_callback(nullptr);
  tools::set_begin_fence_callback(nullptr);
  return activity;
}

}  // namespace dekko::test
