/// Fills in what Kokkos 3.4 lacks. Besides this, only lanes/gpu/wave.hpp tests KOKKOS_VERSION.
#pragma once

#include <Kokkos_Core.hpp>
#include <string>

namespace dekko::kernel {

inline constexpr int kokkos_version = KOKKOS_VERSION;

#if KOKKOS_VERSION < 30700
inline constexpr const char* thread_count_flag = "--kokkos-threads";
/// Whether a tool's callback sees every fence.
inline constexpr bool kokkos_reports_fences = false;
#else
inline constexpr const char* thread_count_flag = "--kokkos-num-threads";
inline constexpr bool kokkos_reports_fences = true;
#endif

/// Names a stage for Kokkos Tools and for the driver's timings.
class ScopedRegion {
 public:
  explicit ScopedRegion(const std::string& name) { Kokkos::Profiling::pushRegion(name); }
  ~ScopedRegion() { Kokkos::Profiling::popRegion(); }
  ScopedRegion(const ScopedRegion&) = delete;
  ScopedRegion& operator=(const ScopedRegion&) = delete;
};

}  // namespace dekko::kernel
