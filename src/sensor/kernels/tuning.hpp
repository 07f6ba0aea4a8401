/// The sizes that suit a CPU and a GPU. They set the speed, and never a result.
#pragma once

#include <cstdint>

#include "kernel/lanes.hpp"

namespace dekko::sensor::tuning {

using kernel::on_gpu;

/// Long enough that few waves of a queue are partly idle. Short enough for about 32 waves in a
/// multiprocessor's on-chip memory, or for one in a core's first cache.
inline constexpr int longest_tile = 960;
/// A batch of few rows gets shorter tiles, until it has this many.
inline std::int64_t enough_tiles(int concurrency) { return on_gpu ? concurrency / 16 : 0; }
inline constexpr int shortest_tile = 128;
/// Sites that a queue gives out at once. So many start before the queues are served, for each of
/// the steps that go together.
inline constexpr int queued_stretch = on_gpu ? kernel::wave_width : longest_tile;

/// Whether a plain chain has a kernel of its own, and the steps that it takes together. With more
/// than one, the general kernel would overflow a GPU's instruction cache.
inline constexpr bool has_plain_chain = on_gpu;
inline constexpr int plain_steps = 64 / kernel::wave_width;
inline constexpr int plain_readout_steps = 3;
static_assert(longest_tile % (plain_steps * plain_readout_steps * kernel::wave_width) == 0);

/// GPU threads on each multiprocessor. The readout of the effects is in float64, and so needs more
/// registers.
inline constexpr int chain_threads = 1024;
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
