/// The sizes that suit a CPU and a GPU. They set the speed, and never a result.
#pragma once

#include "kernel/launch.hpp"

namespace dekko::bragg::tuning {

using kernel::on_gpu;

/// GPU threads on each multiprocessor, in decoding and in passes A and B.
inline constexpr int resident_threads = 768;

/// A wave's words on a GPU's chip: room for a detector's blocks of 8 KiB, for rings of radius 30,
/// for fit regions of radius 9, and for those of radius 6 among neighbours.
inline constexpr int decode_words = 2048;
inline constexpr int sum_words = 1024;
inline constexpr int fit_words = 1536;
inline constexpr int joint_words = 2816;

/// Rows of pixels that a wave loads at once.
inline constexpr int rows_at_once = on_gpu ? 4 : 1;
/// Whether lanes beyond a box repeat its pixels, which spares a GPU masks and code.
inline constexpr bool repeats_pixels = on_gpu;
/// Whether each lane lists a row of a footprint.
inline constexpr bool lists_rows_side_by_side = on_gpu;
/// Whether a footprint's densities have a loop of their own. A CPU overlaps the steps of a short
/// one.
inline constexpr bool lists_densities_first = !on_gpu;
/// Slices whose scalar code a wave runs at once, and the words that their records may take.
inline constexpr int waiting_records = on_gpu ? 8 : 1;
inline constexpr int waiting_words = 320;

/// Compressed blocks, and slices, that a wave takes from a queue at once.
inline constexpr int pieces_per_chunk = on_gpu ? 1 : 32;
DEKKO_INLINE int chunk_of(int slices, int waves) {
  return on_gpu ? core::clamp(slices / waves / 32, 1, 4) : 8;
}

/// Which slice's pixels a wave asks for. A GPU's wave does not know its next one, but has time
/// while it draws the regions of its own.
inline constexpr int slices_ahead = on_gpu ? 0 : 2;
/// Whose records it asks for. On a GPU, some other wave will soon take that slice.
inline constexpr int records_ahead = on_gpu ? 8192 : 6;

/// Predictions, or slices, that a wave takes in the stages with little to do for each.
inline constexpr int items_per_wave = on_gpu ? 64 : 1024;
/// Reflections that a wave takes in the fit of the rocking curve.
inline constexpr int reflections_per_wave = on_gpu ? 16 : 256;

}  // namespace dekko::bragg::tuning
