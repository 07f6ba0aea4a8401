/// The sizes that suit a CPU and a GPU. They set the speed, and never a result.
#pragma once

#include "kernel/lanes.hpp"

namespace dekko::seeding::tuning {

using kernel::on_gpu;

inline constexpr int points_per_wave = on_gpu ? 2 * kernel::wave_width : 1024;
inline constexpr int seeds_per_wave = on_gpu ? kernel::wave_width : 512;

/// GPU threads on each multiprocessor. More would leave each too few registers.
constexpr int prefilter_threads(bool strips) { return strips ? 512 : 768; }
constexpr int sorted_search_threads(bool plain) { return plain ? 640 : 512; }

/// A middle with more than these is crowded, and goes to the sorted search.
inline constexpr int max_prefiltered_bottoms = on_gpu ? 320 : 1024;
inline constexpr int max_prefiltered_tops = on_gpu ? 159 : 512;
inline constexpr int max_prefiltered_pairs = on_gpu ? 128 : 512;

/// Buckets of cot theta, for the prefilter's tops and for the sorted search's doublets.
DEKKO_INLINE int prefilter_buckets(int tops) {
  return on_gpu ? 2 * tops | (kernel::wave_width - 1) : tops;
}
inline constexpr int buckets_per_doublet = on_gpu ? 1 : 2;

/// Middles that a wave takes from the queue at once; at most 32.
inline int prefilter_chunk(int points, int waves) {
  return on_gpu ? core::clamp(points / core::max(32 * waves, 1), 1, 4) : 32;
}
DEKKO_INLINE int sorted_search_chunk(int middles, int waves) {
  return on_gpu ? 1 : core::clamp(middles / waves / 16, 1, 32);
}

/// Doublets of like slope, or triplets of one bottom, that are few enough to compare all with all.
inline constexpr int max_ranked_bucket = 64;
/// Whether the plain search leaves a middle with more to the general one. A GPU's small first arena
/// bounds the cost by itself.
inline constexpr bool defers_large_buckets = !on_gpu;

/// Up to this compat-seed-limit, it pays to bound a weight before it is found.
inline constexpr int most_bounded_siblings = 16;

/// Bottoms that meet all tops, in the search of strips, before their triplets are weighed.
inline constexpr int strip_bottoms_at_once = 64;

/// A wave's memory in the first launch of the sorted search.
inline constexpr int first_arena_words = on_gpu ? 12288 : 65536;

/// In confirmation. Following the claims is a long chain of loads, so a GPU's threads share it.
inline constexpr int threads_per_middle = on_gpu ? 8 : 1;

/// The middles of one warp take turns, as each goes its own way. So few are spread over all warps.
inline int selection_spacing(int middles, int concurrency) {
  return on_gpu ? core::clamp(concurrency / 2 / middles, 1, kernel::wave_width) : 1;
}

}  // namespace dekko::seeding::tuning
