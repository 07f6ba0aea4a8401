/// Squads: a few neighbouring lanes of a GPU's wave that share a task, and wait only for each
/// other. On a CPU a squad is one thread.
#pragma once

#include "kernel/crew.hpp"

namespace dekko::core {

class Squad : public Crew {
 public:
  /// In wave code or a team. `width` is a power of two up to `for_each_workers`.
  DEKKO_INLINE explicit Squad(int width)
      : Crew(for_each_worker() & (width - 1), width), width_(width) {}

  /// Orders the squad's writes before its later reads.
  DEKKO_INLINE void sync() const {
#if defined(__CUDA_ARCH__)
    __syncwarp(lanes());
#else
    sync_wave();
#endif
  }

  /// Runs f on the leader, after the squad's earlier work, and tells all its result.
  template <class F>
  DEKKO_INLINE auto lead(const F& f) const {
    sync();
    decltype(f()) result{};
    if (leads()) result = f();
    sync();
    return from(result, first_lane());
  }

  /// Each thread's `own.merge(other)` over all, where the order does not matter.
  template <class T>
  DEKKO_INLINE T merged(T own) const {
    sync();
    DEKKO_ROLLED
    for (int by = 1; on_gpu && by < width_; by *= 2) own.merge(from(own, for_each_worker() ^ by));
    return own;
  }

 private:
  DEKKO_INLINE int first_lane() const { return for_each_worker() & -width_; }
  DEKKO_INLINE unsigned lanes() const { return ~0U >> (32 - width_) << first_lane(); }

  template <class T>
  DEKKO_INLINE T from(T value, [[maybe_unused]] int lane) const {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    int words[sizeof(T) / sizeof(int)];  // NOLINT(modernize-avoid-c-arrays)
    memcpy(words, &value, sizeof(T));
    for (int& word : words) {
      word = DEKKO_BY_VENDOR(__shfl_sync(lanes(), word, lane), __shfl(word, lane), word);
    }
    memcpy(static_cast<void*>(&value), words, sizeof(T));
#endif
    return value;
  }

  int width_;
};

}  // namespace dekko::core
