/// The sizes that suit a CPU and a GPU. They set the speed, and never a result.
#pragma once

#include "kernel/launch.hpp"

namespace dekko::bragg::tuning {

using kernel::on_gpu;

/// GPU threads on each multiprocessor, in decoding and in passes A and B.
inline constexpr int resident_threads = 768;

/// A wave's words on a GPU's chip: room for a detector's blocks of 8 KiB, for rings of radius 32,
/// and for fit regions of radius 9.
inline constexpr int decode_words = 2048;
inline constexpr int sum_words = 768;
inline constexpr int fit_words = 1536;

/// Compressed blocks, and slices, that a wave takes from a queue at once.
inline constexpr int pieces_per_chunk = on_gpu ? 1 : 32;
inline constexpr int slices_per_chunk = on_gpu ? 1 : 32;

/// Reflections that a wave takes in the fit of the rocking curve.
inline constexpr int reflections_per_wave = on_gpu ? 16 : 256;

/// Waves that keep the device busy in learning.
inline int learning_waves(const ExecutionSpace& exec) {
  return on_gpu ? kernel::resident_waves(exec, kernel::full_occupancy) : 4 * exec.concurrency();
}

}  // namespace dekko::bragg::tuning
