#include "kernel/scan.hpp"

#include "kernel/launch.hpp"

namespace dekko::kernel {
namespace {

/// Each tile adds up the sums of the tiles before it by itself, which saves a third launch and is
/// cheap while tiles are few.
constexpr int max_tiles = on_gpu ? 2048 : 256;
constexpr int min_tile_size = on_gpu ? 256 : 8192;
constexpr int steps_at_once = 8;

DEKKO_INLINE int sum_in_wave(Span<const int> values, int n) {
  Ints sum = splat(0);
  for_each_fetched_step<steps_at_once>(
      n, [&](int first, Mask live) { return load(values, first, live); },
      [&](int /*first*/, Mask /*live*/, Ints value) { sum += value; });
  return reduce_sum(sum);
}

struct SumTiles {
  Span<const int> values;
  Span<int> tile_sums;
  int size;

  DEKKO_INLINE void operator()(int tile) const {
    const int begin = tile * size;
    const int sum = sum_in_wave(values + begin, size);
    once([&] { tile_sums[tile] = sum; });
  }
};

struct ScanTiles {
  Span<const int> values, tile_sums;
  Span<int> sums;
  int n, size;

  DEKKO_INLINE void operator()(int tile) const {
    const int begin = tile * size;
    exclusive_scan_in_wave<steps_at_once>(values + begin, sums + begin, min(size, n - begin),
                                          sum_in_wave(tile_sums, tile));
  }
};

}  // namespace

void Scanner::reserve(const ExecutionSpace& exec) { tile_sums_.reserve(exec, max_tiles); }

void Scanner::exclusive(const ExecutionSpace& exec, Span<const int> values, Span<int> sums, int n) {
  reserve(exec);
  const Span<int> tile_sums = tile_sums_.span();
  // Whole steps, so that no tile's padding reaches into the next.
  const int size = ceil_div(max(n / max_tiles + 1, +min_tile_size), +wave_width) * wave_width;
  const int tiles = ceil_div(n, size);
  launch_waves("dekko::scan::sum_tiles", exec, tiles - 1, SumTiles{values, tile_sums, size});
  launch_waves("dekko::scan::scan_tiles", exec, tiles, ScanTiles{values, tile_sums, sums, n, size});
}

}  // namespace dekko::kernel
