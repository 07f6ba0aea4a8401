/// The sizes that suit a CPU and a GPU. They set the speed, and never a result.
#pragma once

#include <cstdint>

#include "kernel/lanes.hpp"

namespace dekko::sensor::tuning {

using kernel::on_gpu;

/// Long enough that few waves of a queue are partly idle. Short enough for about 32 waves in a
/// multiprocessor's on-chip memory, or for one in a core's first cache.
inline constexpr int longest_tile = 960;
/// A GPU would wait for the last long tiles, so a launch ends with bands of rows that have shorter
/// ones. Each has about `band_tiles`, and a small batch has no others.
inline constexpr int bands = on_gpu ? 3 : 1;
constexpr int tile_length(int band) { return band == 0 ? +longest_tile : 768 >> band; }
inline int band_tiles(int concurrency) { return concurrency / 96; }
/// Sites that a queue gives out at once. So many start before the queues are served, for each of
/// the steps that go together.
inline constexpr int queued_stretch = on_gpu ? kernel::wave_width : longest_tile;

/// Whether a plain chain has a kernel of its own, and the steps that it takes together. With more
/// than one, the general kernel would overflow a GPU's instruction cache.
inline constexpr bool has_plain_chain = on_gpu;
inline constexpr int plain_steps = 64 / kernel::wave_width;
inline constexpr int plain_readout_steps = 3;
static_assert(longest_tile % (plain_steps * plain_readout_steps * kernel::wave_width) == 0);

/// A step of small means would wait for its last lanes, so this many go on from a queue.
inline constexpr int handed_over = kernel::wave_width / 2;

/// GPU threads on each multiprocessor. Float64 needs more registers, and the readout of the effects
/// is in float64.
inline constexpr int chain_threads = 1024;
inline constexpr int float64_chain_threads = 896;
inline constexpr int readout_threads = 768;

/// Whether two steps draw their words together. One step leaves half of a CPU idle.
inline constexpr bool draws_in_pairs = !on_gpu;

/// Whether queued sites that are neighbours are loaded as such. A GPU's gathers cost no more.
inline constexpr bool finds_queued_runs = !on_gpu;

/// Sites of a row that a wave of an effect takes, and one of their readout.
inline constexpr int effect_stretch = on_gpu ? 512 : 2048;
inline constexpr int readout_stretch = on_gpu ? 512 : 768;

/// Elements of the pattern's maps. A CPU reads them back from its cache; a GPU needs pieces that
/// outlast their launches.
inline std::int64_t map_elements(int concurrency) {
  return on_gpu ? std::int64_t{1} << 25 : concurrency << 18;
}

}  // namespace dekko::sensor::tuning
