/// Launch shapes. Everything is queued on the caller's instance and nothing here waits.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "dekko/core/table.hpp"
#include "kernel/denormals.hpp"
#include "kernel/hardware.hpp"
#include "kernel/lanes.hpp"
#include "kernel/occupancy.hpp"

namespace dekko::core {

/// That of the architecture for which Kokkos was built. It sets speed only, so one that is not
/// named here still runs.
inline constexpr Multiprocessor multiprocessor =
#if defined(KOKKOS_ENABLE_HIP)
    amd_compute_unit;
#elif defined(KOKKOS_ARCH_HOPPER90) || defined(KOKKOS_ARCH_BLACKWELL100) || \
    defined(KOKKOS_ARCH_BLACKWELL103)
    nvidia_multiprocessor(90);
#elif defined(KOKKOS_ARCH_AMPERE80)
    nvidia_multiprocessor(80);
#elif defined(KOKKOS_ARCH_AMPERE87)
    nvidia_multiprocessor(87);
#elif defined(KOKKOS_ARCH_TURING75)
    nvidia_multiprocessor(75);
#elif defined(KOKKOS_ARCH_VOLTA) || defined(KOKKOS_ARCH_PASCAL61)
    nvidia_multiprocessor(70);
#elif defined(KOKKOS_ARCH_PASCAL) || defined(KOKKOS_ARCH_MAXWELL)
    nvidia_multiprocessor(60);
#else
    nvidia_multiprocessor(89);
#endif

/// Waves that share a GPU block. They never wait for each other.
inline constexpr int waves_per_team = on_gpu ? multiprocessor.team_threads() / wave_width : 1;

constexpr Bounds launch_bounds([[maybe_unused]] Occupancy wanted) {
#if defined(KOKKOS_ENABLE_CUDA)
  return cuda_bounds(multiprocessor, wanted);
#elif defined(KOKKOS_ENABLE_HIP)
  return hip_bounds(multiprocessor, wave_width, wanted);
#else
  return {0, 0};
#endif
}

/// Without the hint, Kokkos copies a functor over 512 bytes to constant memory and waits for it.
template <class Policy>
auto light_weight(const Policy& policy) {
  return Kokkos::Experimental::require(policy,
                                       Kokkos::Experimental::WorkItemProperty::HintLightWeight);
}

/// body(i) for each i < n, as scalar code of about equal cost.
template <class Body>
void launch_items(const char* label, const ExecutionSpace& exec, int n, const Body& body) {
  using Policy = Kokkos::RangePolicy<ExecutionSpace, Kokkos::IndexType<int>>;
  if (n <= 0) return;
  const KeepDenormals denormals(exec);
  Kokkos::parallel_for(label, light_weight(Policy(exec, 0, n)), body);
}

/// The type names what the kernel asks for, so that profilers and tests see it.
template <class Body, int Threads, int OnChipWords>
struct WaveKernel {
  static constexpr Occupancy wanted{Threads, OnChipWords};

  Body body;
  int waves;

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    // The broadcast tells a GPU compiler that branches on the wave's number do not diverge.
    const int wave = team.league_rank() * waves_per_team + broadcast(splat(team.team_rank()), 0);
    if (wave < waves) body(wave);
  }
};

/// body(wave) for each wave < waves, as wave code (lanes.hpp). A GPU compiler limits registers so
/// that as many of the `Wanted` threads run at once as have room on the chip.
template <Occupancy Wanted = Occupancy{}, class Body>
void launch_waves(const char* label, const ExecutionSpace& exec, int waves, const Body& body) {
  constexpr Bounds bounds = launch_bounds(Wanted);
  using Policy = Kokkos::TeamPolicy<ExecutionSpace, Kokkos::Schedule<Kokkos::Dynamic>,
                                    Kokkos::LaunchBounds<bounds.threads, bounds.minimum>>;
  using Kernel = WaveKernel<Body, Wanted.threads, Wanted.on_chip_words>;
  if (waves <= 0) return;
  check_wave_width(exec);
  const KeepDenormals denormals(exec);
  const Policy policy(exec, ceil_div(waves, waves_per_team), waves_per_team,
                      on_gpu ? wave_width : 1);
  Kokkos::parallel_for(label, light_weight(policy), Kernel{body, waves});
}

/// How many waves run at once: the size for a launch whose waves draw work from a queue.
inline int resident_waves(const ExecutionSpace& exec, Occupancy wanted) {
  if (!on_gpu) return exec.concurrency();
  return multiprocessors(exec) * teams_per_unit(multiprocessor, wave_width, wanted) *
         waves_per_team;
}

/// As many threads as any multiprocessor holds.
inline constexpr Occupancy full_occupancy{.threads = 2048};

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
/// A team's one `T` on the chip of a GPU, which is not initialized.
template <class T>
DEKKO_INLINE T& on_chip() {
  __shared__ T memory;
  return memory;
}
#endif

/// A wave's own piece of on-chip memory, for a GPU only. `Words` must be a multiple of 4.
template <int Words>
DEKKO_INLINE int* on_chip_words() {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  auto& memory = on_chip<Quad<int>[waves_per_team][Words / 4]>();
  return &memory[broadcast(static_cast<int>(threadIdx.y), 0)][0].a;
#else
  return nullptr;
#endif
}

/// A wave's scratch words, which are not initialized: on the chip of a GPU, or on a CPU's stack.
/// Those of one size are the same memory on a GPU.
template <int Words>
class LocalWords {
 public:
  DEKKO_INLINE int* data() { return on_gpu ? on_chip_words<Words>() : on_stack_; }

 private:
  alignas(32) int on_stack_[on_gpu ? 1 : Words + lane_padding];  // NOLINT(modernize-avoid-c-arrays)
};

/// Not a lambda: nvcc gives each file its own means of copying one, and the linker mixes them up.
template <class T>
struct Fill {
  T* values;
  T value;

  DEKKO_INLINE void operator()(int i) const { values[i] = value; }
};

template <class T>
void fill(const char* label, const ExecutionSpace& exec, T* values, int n, T value) {
  launch_items(label, exec, n, Fill<T>{values, value});
}

/// The event that holds `row`. It is in [0, events) even if the offsets are nonsense.
DEKKO_INLINE int event_of(const std::int64_t* offsets, int events, std::int64_t row) {
  int low = 0;
  for (int high = events; high - low > 1;) {
    const int middle = low + (high - low) / 2;
    if (offsets[middle] <= row) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

/// The index of an offset of this event that breaks the rise from 0 to `rows`, or -1.
DEKKO_INLINE int offset_fault(const std::int64_t* offsets, int events, std::int64_t rows,
                              int event) {
  const std::int64_t begin = offsets[event];
  const std::int64_t end = offsets[event + 1];
  if (begin < 0 || begin > rows || (event == 0 && begin != 0)) return event;
  return end < begin || end > rows || (event + 1 == events && end != rows) ? event + 1 : -1;
}

}  // namespace dekko::core
