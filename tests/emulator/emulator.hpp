/// An AMD GPU on one CPU thread. Teams run in turn, and each lane of a team is a fiber, which runs
/// alone until its next shuffle, ballot or barrier.
///
/// It shows faults in masks, widths and scratch sizes, reads of unwritten memory, a missing sync
/// and divergence. It cannot show races between teams, the memory model or a compiler's faults.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <typeinfo>
#include <vector>

#include "kernel/occupancy.hpp"

namespace emulator {

inline constexpr int wave_width = DEKKO_EMULATED_LANES;

struct Properties {
  const char* name = "an emulated GPU";
  int warpSize = wave_width;    // NOLINT(readability-identifier-naming)
  int multiProcessorCount = 1;  // NOLINT(readability-identifier-naming)
};

struct Kernel {
  std::string label;
  dekko::kernel::Bounds bounds;
  std::optional<dekko::kernel::Occupancy> wanted = {};  ///< Of wave code.
  int threads = 0;
  int on_chip_bytes = 0;  ///< That its teams have used.
};

struct Device {
  Properties properties = {};
  bool backwards = false;             ///< Takes items, teams, waves and lanes from the last.
  std::vector<Kernel> launches = {};  ///< Of teams.
};
inline Device device;

inline int in_order(int i, int n) { return device.backwards ? n - 1 - i : i; }

/// Memory as a GPU hands it out: aligned, and not cleared.
std::shared_ptr<void> garbage(std::size_t bytes);

/// Calls body(team) in each lane of each team. Throws std::logic_error if lanes that must meet at
/// an operation do not.
void launch(Kernel kernel, int teams, int waves, int lanes, const std::function<void(int)>& body);

/// The lane, and its wave in the team.
struct ThreadIndex {
  unsigned x, y;
};
inline ThreadIndex thread_index;

// Lanes meet if they call from the same address, so kernels must be optimised no more than -Og.
std::uint64_t shuffle(std::uint64_t value, int source_lane, bool of_whole_wave);
std::uint64_t ballot(bool vote);
void wave_barrier();
void team_barrier();

/// The team's memory for one type, which starts as garbage.
void* on_chip(const std::type_info& type, std::size_t bytes);

}  // namespace emulator
