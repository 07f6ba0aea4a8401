/// The sizes that suit a CPU and a GPU. They set the speed, and never a result.
#pragma once

#include "kernel/launch.hpp"

namespace dekko::seeding::tuning {

using kernel::on_gpu;

inline constexpr int points_per_wave = on_gpu ? 2 * kernel::wave_width : 1024;
inline constexpr int seeds_per_wave = on_gpu ? kernel::wave_width : 512;

/// Whether the seeds are grouped while the status of the search is on its way.
inline constexpr bool groups_early = on_gpu;

/// Seeds of a middle that are few enough to compare all with all.
inline constexpr int ranked_seeds = 16;
/// And so few that a GPU holds them all at once.
inline constexpr int seeds_in_registers = 6;
inline constexpr bool sorts_in_registers = on_gpu;

/// GPU threads on each multiprocessor. More would leave each too few registers.
constexpr int prefilter_threads(bool strips) { return strips ? 512 : 768; }
inline constexpr int sorted_search_threads = 512;
inline constexpr int doublet_threads = 1024;

/// A middle with more than these is crowded, and goes to the sorted search.
inline constexpr int max_prefiltered_bottoms = on_gpu ? 320 : 1024;
inline constexpr int max_prefiltered_tops = on_gpu ? 159 : 511;
inline constexpr int max_prefiltered_pairs = on_gpu ? 128 : 512;

/// Whether the prefilter first tries the InteractionPointBound. A GPU's prefilter already fills its
/// instruction cache.
inline constexpr bool bounds_interaction_point = !on_gpu;

/// Whether a middle's few triplets are loaded four at a time, to be compared with all others.
inline constexpr bool compares_in_fours = on_gpu;

/// Up to so many triplets of a middle, the lanes weigh them without a branch. It must stay below
/// two blocks.
inline constexpr int triplets_weighed_in_lanes = on_gpu ? 0 : 2 * kernel::wave_width - 1;

/// Up to so many tops, it is faster to try each with every bottom than to put them into buckets,
/// unless too many bottoms have a top in reach. The code for that would overflow a GPU's
/// instruction cache.
inline constexpr int few_tops = on_gpu ? 0 : 8 * kernel::wave_width;
inline constexpr int max_reaching_bottoms = on_gpu ? 0 : 1024;

/// Buckets of cot theta, for the prefilter's tops. A GPU scans so many in one step.
DEKKO_INLINE int prefilter_buckets(int tops) { return on_gpu ? 159 : tops; }

/// The order of the middles. A CPU keeps a column's partners in its cache. A GPU goes outwards, so
/// that its launch ends with the sparse outer rows.
DEKKO_INLINE int middle_cell(int column, int columns, int row, int rows) {
  return on_gpu ? row * columns + column : column * rows + row;
}

/// Whether the entries' positions are copied in a launch of their own. Scattered reads cost less
/// than scattered writes, unless they are too few to pay for the launch.
inline bool copies_positions_apart(int points, int concurrency) {
  return !on_gpu || points > concurrency;
}

/// How far a CPU fetches ahead while it builds the index and writes the rows.
inline constexpr int seeds_ahead = 12;
inline constexpr int points_ahead = 16;
inline constexpr int entries_ahead = 64;

/// Whether the threads of a wave that count in one cell make one atomic operation.
inline constexpr bool merges_counts = on_gpu;

/// Rows of the index, for the root of a column's entries. A CPU takes a step for each row's run.
DEKKO_INLINE float rows_per_root(bool strips) { return on_gpu || strips ? 0.5F : 0.25F; }

/// The most entries of a column that a CPU fetches while it searches the one before.
inline constexpr int prefetched_column = 8192;

/// Whether the lanes look up the runs of several middles at once, and how far ahead a middle is
/// then fetched.
inline constexpr bool finds_runs_ahead = !on_gpu;
inline constexpr int middles_ahead = finds_runs_ahead ? kernel::wave_width : 1;

/// Middles that a wave takes from the queue at once, while so many are left; at most 32.
DEKKO_INLINE int prefilter_chunk(int left, int waves) {
  if (!on_gpu) return 32;
  return left > 32 * waves ? 8 : left > 8 * waves ? 3 : left > 5 * waves ? 2 : 1;
}
DEKKO_INLINE int sorted_search_chunk(int middles, int waves) {
  return on_gpu ? 1 : core::clamp(middles / waves / 16, 1, 32);
}

/// Doublets of like slope, or triplets of one bottom, that are few enough to compare all with all.
inline constexpr int max_ranked_bucket = 64;
/// Whether the plain search leaves a middle with more to the general one. A GPU's small first arena
/// bounds the cost by itself.
inline constexpr bool defers_large_buckets = !on_gpu;

/// Steps of a sort whose loads a GPU makes together.
inline constexpr int sorted_steps = 4;

/// Tops on each side of a bottom that the sorted search looks at before it asks whether to go on.
inline constexpr int tops_at_once = 2;
/// See `with_radius`.
inline constexpr bool keeps_radius = on_gpu;
/// Triplets that it gathers before it weighs them.
inline constexpr int triplets_to_weigh = 48;
/// Its words on a GPU's chip, for each wave. More would crowd out the cache.
inline constexpr int doublet_words =
    on_gpu ? (kernel::multiprocessor.on_chip_kib * 256 / 24 - 100) / 4 * 4 : 0;
/// In the search for triplets they hold the heap, then the triplets that are being weighed, and
/// then five words for each of some tops.
inline constexpr int heap_words = on_gpu ? 256 : 0;
inline constexpr int weighing_words = on_gpu ? 704 : 0;
inline constexpr int tops_on_chip = !on_gpu                                    ? 0
                                    : kernel::multiprocessor.on_chip_kib > 200 ? 256
                                                                               : 160;
inline constexpr int triplet_words = heap_words + weighing_words + 5 * tops_on_chip;

/// Whether lanes hold the weights of a middle's best triplets, in place of a heap.
inline constexpr bool ranks_in_lanes = on_gpu;

/// Bottoms that meet all tops, in the search of strips, before their triplets are weighed.
inline constexpr int strip_bottoms_at_once = 64;

/// Whether the sorted search finds doublets and triplets in separate launches, and the room for the
/// doublets between them.
inline constexpr bool launches_halves = on_gpu;
inline constexpr int pooled_words_per_point = 384;
/// The middles with most doublets are searched first, so that a launch does not end with a few of
/// them. These are the edges of their classes, in units of the mean.
inline constexpr int size_classes = 5;
DEKKO_INLINE int size_class(float size) {
  return static_cast<int>(size < 1.4F) + static_cast<int>(size < 1.1F) +
         static_cast<int>(size < 0.85F) + static_cast<int>(size < 0.6F);
}

/// A wave's memory in the first launch of the sorted search.
inline constexpr int first_arena_words = on_gpu ? 18432 : 98304;

/// In confirmation. Following the claims is a long chain of loads, so a GPU's threads share it.
inline constexpr int least_threads_per_middle = on_gpu ? 8 : 1;
inline int confirmed_per_wave(int width) { return on_gpu ? kernel::wave_width / width : 256; }
/// Of a candidate's three lists of claims, those that a thread follows side by side.
inline constexpr int claim_lists_at_once = on_gpu ? 3 : 1;
/// Whether an instance may have a single thread.
inline constexpr bool may_be_alone = !on_gpu;
/// Rounds between two looks at the status. An event takes about four.
inline constexpr int rounds_at_once = on_gpu ? 4 : 1;

}  // namespace dekko::seeding::tuning
