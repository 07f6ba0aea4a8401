/// The sizes that suit a CPU and a GPU. They set the speed, and never a result.
#pragma once

#include <cstdint>

#include "dekko/sensor/options.hpp"
#include "kernel/lanes.hpp"

namespace dekko::sensor::tuning {

using kernel::on_gpu;

/// Long enough that the sites which need another attempt fill a wave. Short enough for about 32
/// waves in a multiprocessor's on-chip memory, or for one in a core's first cache.
DEKKO_INLINE constexpr int longest_tile(Generator generator) {
  return !on_gpu ? 768 : generator == Generator::philox ? 256 : 512;
}

/// GPU threads on each multiprocessor. The readout of the effects is in float64, and so needs more
/// registers.
inline constexpr int chain_threads = 1024;
inline constexpr int readout_threads = 768;

/// Whether products resume two steps at a time. One step leaves half of a CPU idle.
inline constexpr bool resumes_in_pairs = !on_gpu;

/// Sites of a row that a wave of an effect takes.
inline constexpr int effect_stretch = on_gpu ? 512 : 2048;

/// Elements of the pattern's maps. A CPU reads them back from its cache; a GPU needs pieces that
/// outlast their launches.
inline std::int64_t map_elements(int concurrency) {
  return on_gpu ? std::int64_t{1} << 25 : concurrency << 18;
}

}  // namespace dekko::sensor::tuning
