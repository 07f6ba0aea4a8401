/// A wave's scratch memory. On a GPU its size is part of the kernel's type, as Kokkos's level 0 is
/// not, so that addresses are constants and the launch bounds allow for it.
#pragma once

#include <cstdint>

#include "kernel/launch.hpp"
#include "kernel/workspace.hpp"

namespace dekko::kernel {

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
/// A team's one `T` on the chip of a GPU, which is not initialized.
template <class T>
DEKKO_INLINE T& on_chip() {
  __shared__ T memory;
  return memory;
}
#endif

/// A wave's own piece of on-chip memory, for a GPU only. `Words` must be a multiple of 4. For the
/// `wave`th of some `waves` that work together, it is all their pieces.
template <int Words>
DEKKO_INLINE Span<int> on_chip_words([[maybe_unused]] int wave = 0,
                                     [[maybe_unused]] int waves = 1) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  auto& memory = on_chip<Quad<int>[waves_per_team][Words / 4]>();
  return make_span(&memory[broadcast(static_cast<int>(threadIdx.y), 0) - wave][0].a, waves * Words);
#else
  static int never_used[Words + 1];  // NOLINT(modernize-avoid-c-arrays): null would draw warnings.
  return make_span(+never_used, Words);
#endif
}

/// On the chip of a GPU, or else the first words of `memory`.
template <int Words>
DEKKO_INLINE Span<int> on_chip_or(Span<int> memory) {
#if defined(__CUDA_ARCH__) && !defined(DEKKO_CHECK_BOUNDS)
  // An address that comes from a shuffle stays in a register. nvcc would work out another anew.
  const auto address = static_cast<int>(__cvta_generic_to_shared(on_chip_words<Words>()));
  memory = static_cast<int*>(__cvta_shared_to_generic(uniform(address)));
  return memory;
#else
  return on_gpu ? on_chip_words<Words>() : subspan(memory, 0, Words);
#endif
}

/// A wave's scratch words, which are not initialized: on the chip of a GPU, or on a CPU's stack.
/// Those of one size are the same memory on a GPU.
template <int Words, int Alignment = 32>
class LocalWords {
 public:
  /// The arguments are those of `on_chip_words`.
  DEKKO_INLINE Span<int> span(int wave = 0, int waves = 1) {
    return on_gpu ? on_chip_words<Words>(wave, waves) : make_span(+on_stack_, Words, lane_padding);
  }

 private:
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  alignas(Alignment) int on_stack_[on_gpu ? 1 : Words + lane_padding];
};

/// Calls f(scratch) with a wave's own `T`, which lies where LocalWords do.
template <class T, class F>
DEKKO_INLINE void with_local(const F& f) {
  if constexpr (on_gpu) {
    f(*span_cast<T>(on_chip_words<sizeof(T) / sizeof(int)>()));
  } else {
    T scratch;
    f(scratch);
  }
}

/// A list to which the calls of one for_each add, in any order. `memory` has `words(n)` for n
/// items.
class WaveList {
 public:
  static constexpr int words(int items) { return items + 4; }

  DEKKO_INLINE explicit WaveList(Span<int> memory) : size_(memory), items_(memory + 4) {
    once([&] { *size_ = 0; });
  }

  /// Scalar code.
  DEKKO_INLINE void add(int item) const { items_[increment(&*size_)] = item; }

  DEKKO_INLINE int size() const { return *size_; }
  DEKKO_INLINE int operator[](int i) const { return items_[i]; }

  /// To a list that the whole launch shares, with one atomic operation on its length.
  DEKKO_INLINE void append_to(Span<int> list, int* length) const {
    const int n = size();
    if (n == 0) return;
    const int first = once([&] { return Kokkos::atomic_fetch_add(length, n); });
    for_each(n, [&](int i) { list[first + i] = items_[i]; });
  }

 private:
  Span<int> size_, items_;
};

/// A wave's memory for one item: on a GPU's chip if the item fits there, else in a Buffer.
template <int OnChipWords>
struct WaveScratch {
  static constexpr int on_chip = OnChipWords;

  Span<int> memory;
  std::int64_t stride;
  int waves;

  /// For items of up to `words`. Fewer waves run if their memory would be out of proportion.
  static WaveScratch reserve(const ExecutionSpace& exec, Buffer<int>& buffer, std::int64_t words,
                             int waves) {
    if (on_gpu && words <= OnChipWords) return {nullptr, 0, waves};
    // A CPU's prefetcher runs to the end of a page, and would take lines from the next thread.
    constexpr std::int64_t cache_line = 32, gap = on_gpu ? 0 : 1024, ample = 1 << 24;
    const std::int64_t stride =
        ceil_div(max<std::int64_t>(words, 1), cache_line) * cache_line + gap;
    const std::int64_t affordable = min(ample, buffer.largest()) / stride;
    waves = static_cast<int>(clamp<std::int64_t>(affordable, 1, waves));
    return {buffer.reserve(exec, stride * waves), stride, waves};
  }

  DEKKO_INLINE Span<int> of(int wave, int words) const {
    return subspan(on_gpu && words <= OnChipWords ? on_chip_words<OnChipWords>()
                                                  : subspan(memory, wave * stride, stride),
                   0, words);
  }
};

}  // namespace dekko::kernel
