/// Launching: a policy for plain Kokkos kernels, and wave code. Everything
/// is queued on the caller's instance and nothing here waits.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "dekko/core/table.hpp"
#include "kernel/denormals.hpp"
#include "kernel/hardware.hpp"
#include "kernel/lanes.hpp"
#include "kernel/occupancy.hpp"
#include "kernel/work_sharing.hpp"

namespace dekko::kernel {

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

/// The policy of a plain kernel over the items below n. Call it inside the statement that launches,
/// with an execution space: the KeepDenormals to which that converts lives as long as the
/// statement.
inline auto range_policy(const KeepDenormals& exec, int n) {
  using Policy = Kokkos::RangePolicy<ExecutionSpace, Kokkos::IndexType<int>>;
  return light_weight(Policy(exec.instance(), 0, max(n, 0)));
}

template <class Index>
struct RowAndColumn {
  Index row, column;
};

/// Item i of a table of work, in the order of the backend's default layout: neighbouring items
/// share a row on a CPU, and a column on a GPU.
template <class Index>
DEKKO_INLINE RowAndColumn<Index> unravel(Index i, int rows, int columns) {
  if (on_gpu) return {i % rows, i / rows};
  return {i / columns, i % columns};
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

/// Calls f(item) for the items that this wave takes from a queue, `chunk` at a time. `*taken`
/// starts at 0. If `parts` is given, a CPU's thread takes one such part of what is left, where that
/// is more. That keeps the threads far apart.
template <class F>
DEKKO_INLINE void for_each_queued(int* taken, int items, int chunk, const F& f, int parts = 0) {
  while (true) {
    int n = chunk;
    if (!on_gpu && parts > 0) n = max(n, (items - *static_cast<volatile int*>(taken)) / parts);
    const int first = once([&] { return Kokkos::atomic_fetch_add(taken, n); });
    if (first >= items) return;
    DEKKO_ROLLED
    for (int item = first; item < min(first + n, items); ++item) f(item);
  }
}

/// body(wave) for each wave < waves, as wave code (lanes.hpp). A GPU compiler limits registers so
/// that as many of the `Wanted` threads run at once as have room on the chip.
template <Occupancy Wanted = Occupancy{}, class Body>
void launch_waves(const char* label, const ExecutionSpace& exec, int waves, const Body& body) {
  if (waves <= 0) return;
  if constexpr (on_gpu) {
    constexpr Bounds bounds = launch_bounds(Wanted);
    using Policy =
        Kokkos::TeamPolicy<ExecutionSpace, Kokkos::LaunchBounds<bounds.threads, bounds.minimum>>;
    using Kernel = WaveKernel<Body, Wanted.threads, Wanted.on_chip_words>;
    check_wave_width(exec);
    const Policy policy(exec, ceil_div(waves, waves_per_team), waves_per_team, wave_width);
    Kokkos::parallel_for(label, light_weight(policy), Kernel{body, waves});
  } else {
    share_among_threads(label, exec, waves, [&body](int begin, int end) {
      for (int wave = begin; wave < end; ++wave) body(wave);
    });
  }
}

template <class Body, int Run>
struct RunKernel {
  Body body;
  int items;

  DEKKO_INLINE void operator()(int wave) const { body(wave * Run, min(items - wave * Run, +Run)); }
};

/// body(first, n), as wave code, for runs of up to `Run` that cover the items.
template <int Run, Occupancy Wanted = Occupancy{}, class Body>
void launch_runs(const char* label, const ExecutionSpace& exec, int items, const Body& body) {
  launch_waves<Wanted>(label, exec, ceil_div(items, +Run), RunKernel<Body, Run>{body, items});
}

/// How many waves run at once: the size for a launch whose waves take work from a queue.
inline int resident_waves(const ExecutionSpace& exec, Occupancy wanted) {
  if (!on_gpu) return exec.concurrency();
  return multiprocessors(exec) * teams_per_unit(multiprocessor, wave_width, wanted) *
         waves_per_team;
}

/// As many threads as any multiprocessor holds.
inline constexpr Occupancy full_occupancy{.threads = 2048};

/// Atomic operations that are plain ones on an instance of one thread, as a batch job often has.
/// A CPU cannot overlap the cache misses of atomic ones.
class Atomics {
 public:
  explicit Atomics(const ExecutionSpace& exec) : is_alone_(exec.concurrency() == 1) {}

  template <class T>
  DEKKO_INLINE T fetch_add(T* to, T value) const {
    return !on_gpu && is_alone_ ? (*to += value) - value : Kokkos::atomic_fetch_add(to, value);
  }
  DEKKO_INLINE int exchange(int* to, int value) const {
    if (on_gpu || !is_alone_) return Kokkos::atomic_exchange(to, value);
    const int old = *to;
    *to = value;
    return old;
  }

 private:
  bool is_alone_;
};

/// Not a lambda: nvcc gives each file its own means of copying one, and the linker mixes them up.
template <class T>
struct Fill {
  Span<T> values;
  T value;

  DEKKO_INLINE void operator()(int i) const { values[i] = value; }
};

template <class T>
void fill(const char* label, const ExecutionSpace& exec, Span<T> values, int n, T value) {
  Kokkos::parallel_for(label, range_policy(exec, n), Fill<T>{values, value});
}

}  // namespace dekko::kernel
