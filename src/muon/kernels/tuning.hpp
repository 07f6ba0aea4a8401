/// The sizes that suit a CPU and a GPU. They set the speed, and never a result.
#pragma once

#include "kernel/lanes.hpp"

namespace dekko::muon::tuning {

using kernel::on_gpu;

/// Buckets whose sizes one wave adds up.
inline constexpr int buckets_per_wave = on_gpu ? kernel::wave_width : 256;

/// The most waves that share the search for a large bucket's tangents.
inline constexpr int waves_per_large_bucket = on_gpu ? 128 : 8;

/// Threads that share the fit of a small bucket. On an H100, 2 and 8 are slower.
inline constexpr int subwarp_width = on_gpu ? 4 : 1;

/// GPU threads of the fit on each multiprocessor.
inline constexpr int fit_threads = 384;

}  // namespace dekko::muon::tuning
