/// The sizes that suit a CPU and a GPU. They set the speed, and never a result.
#pragma once

#include "kernel/lanes.hpp"

namespace dekko::muon::tuning {

using kernel::on_gpu;

/// Points that a wave measures, and blocks of tangents that it refines.
inline constexpr int points_per_wave = on_gpu ? kernel::wave_width : 1024;
inline constexpr int refined_per_wave = on_gpu ? kernel::wave_width : 128;

/// Buckets whose sizes one wave adds up.
inline constexpr int buckets_per_wave = on_gpu ? kernel::wave_width : 256;

/// The most waves that share the search for a large bucket's tangents.
inline constexpr int waves_per_large_bucket = on_gpu ? 128 : 8;

/// Threads that share a small bucket.
inline constexpr int subwarp_width = on_gpu ? 4 : 1;

/// A width that is chosen at run time. On a CPU the compiler knows it.
DEKKO_INLINE int actual_width(int width) { return on_gpu ? width : 1; }

/// Threads for a bucket where most of the work is for each hit.
inline constexpr int hit_width = on_gpu ? 8 : 1;
/// The same for closing a round, and for its fit. One thread does a fit, but with a bucket in each
/// the cache would hold too little of any.
inline constexpr int close_width = on_gpu ? 16 : 1;
inline constexpr int fit_width = on_gpu ? 2 : 1;

/// Whether the steps of a round are launched apart, and for how few buckets they no longer are.
inline constexpr bool launches_steps_apart = on_gpu;
inline int most_buckets_in_one_launch(int concurrency) { return concurrency / 32; }

/// Buckets that one team sorts before a round.
inline constexpr int ordered_buckets = 256;

/// A GPU's thread touches two slots this far apart before it refines a block of tangents.
inline constexpr int touched_slots = 12;

/// GPU threads on each multiprocessor.
inline constexpr int refine_threads = 896;
inline constexpr int open_threads = 768;
inline constexpr int close_threads = 640;
inline constexpr int fit_threads = 384;

}  // namespace dekko::muon::tuning
