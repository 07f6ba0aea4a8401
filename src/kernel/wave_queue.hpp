/// Uneven items shared out among waves that each keep a piece of scratch memory.
#pragma once

#include <cstdint>

#include "kernel/launch.hpp"
#include "kernel/workspace.hpp"

namespace dekko::core {

/// Calls f(item) for the items that this wave draws, `run` at a time. `*drawn` starts at 0.
template <class F>
DEKKO_INLINE void for_each_drawn(int* drawn, int items, int run, const F& f) {
  while (true) {
    const int first = once([&] { return Kokkos::atomic_fetch_add(drawn, run); });
    if (first >= items) return;
    DEKKO_ROLLED
    for (int item = first; item < min(first + run, items); ++item) f(item);
  }
}

/// A wave's memory for one item: on a GPU's chip if the item fits there, else in a Buffer.
template <int OnChipWords>
struct WaveScratch {
  static constexpr int on_chip = OnChipWords;

  int* memory;
  std::int64_t stride;
  int waves;

  /// For items of up to `words`. Fewer waves run if their memory would be out of proportion.
  static WaveScratch reserve(const ExecutionSpace& exec, Buffer<int>& buffer, std::int64_t words,
                             int waves) {
    if (on_gpu && words <= OnChipWords) return {nullptr, 0, waves};
    constexpr std::int64_t cache_line = 32, ample = 1 << 24;
    const std::int64_t stride = ceil_div(max<std::int64_t>(words, 1), cache_line) * cache_line;
    const std::int64_t affordable = min(ample, buffer.largest()) / stride;
    waves = static_cast<int>(clamp<std::int64_t>(affordable, 1, waves));
    return {buffer.reserve(exec, stride * waves), stride, waves};
  }

  DEKKO_INLINE int* of(int wave, int words) const {
    return on_gpu && words <= OnChipWords ? on_chip_words<OnChipWords>() : memory + wave * stride;
  }
};

}  // namespace dekko::core
