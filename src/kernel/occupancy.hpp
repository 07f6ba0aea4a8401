/// How many teams of a kernel a GPU's multiprocessor holds, and the launch bounds that follow.
#pragma once

#include <algorithm>

namespace dekko::kernel {

/// An NVIDIA streaming multiprocessor, or an AMD compute unit.
struct Multiprocessor {
  int on_chip_kib;
  int threads;
  int reserved_bytes;  ///< Of on-chip memory, for each team.

  /// Smaller teams leave less of a small memory unused.
  constexpr int team_threads() const { return threads <= 1024 ? 64 : 128; }
};

/// By compute capability, such as 89 for 8.9.
constexpr Multiprocessor nvidia_multiprocessor(int capability) {
  if (capability == 90 || capability == 100) return {228, 2048, 1024};
  if (capability == 80) return {164, 2048, 1024};
  if (capability == 87) return {164, 1536, 1024};
  if (capability > 80) return {100, 1536, 1024};
  if (capability == 75) return {64, 1024, 0};
  return {capability >= 61 ? 96 : 64, 2048, 0};
}

inline constexpr Multiprocessor amd_compute_unit{64, 2048, 0};

/// What a kernel asks of each multiprocessor.
struct Occupancy {
  int threads = 0;        ///< To run at once, if they fit. 0 leaves that to the compiler.
  int on_chip_words = 0;  ///< Of each wave.
};

/// The teams that a kernel gets on one multiprocessor; at least one.
constexpr int teams_per_unit(Multiprocessor unit, int wave_width, Occupancy wanted) {
  const int bytes = unit.team_threads() / wave_width * wanted.on_chip_words * 4;
  const int teams = std::min(wanted.threads, unit.threads) / unit.team_threads();
  return std::max(
      std::min(teams, unit.on_chip_kib * 1024 / std::max(bytes + unit.reserved_bytes, 1)), 1);
}

/// The two values of Kokkos::LaunchBounds.
struct Bounds {
  int threads;
  int minimum;
};

/// Kokkos refuses to launch unless `minimum` teams fit on the card at hand. One or two large blocks
/// limit registers just as many small ones do, and so few teams fit on any card.
constexpr Bounds cuda_bounds(Multiprocessor unit, Occupancy wanted) {
  constexpr int largest_block = 1024;
  if (wanted.threads == 0) return {unit.team_threads(), 0};
  const int threads = teams_per_unit(unit, 32, wanted) * unit.team_threads();
  const int blocks = threads > largest_block ? 2 : 1;
  return {threads / blocks, blocks};
}

/// To HIP, `minimum` is the number of waves on each of a compute unit's four SIMDs.
constexpr Bounds hip_bounds(Multiprocessor unit, int wave_width, Occupancy wanted) {
  const int waves = teams_per_unit(unit, wave_width, wanted) * unit.team_threads() / wave_width;
  return {unit.team_threads(), wanted.threads == 0 ? 0 : waves / 4};
}

}  // namespace dekko::kernel
