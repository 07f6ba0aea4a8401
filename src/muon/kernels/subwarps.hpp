/// How buckets are dealt to subwarps, and how a subwarp agrees on a winner.
#pragma once

#include "kernel/team.hpp"
#include "muon/kernels/batch.hpp"

namespace dekko::muon {

using kernel::Subwarp;

struct EveryBucket {
  DEKKO_INLINE static int small_bucket(int i) { return i; }
};

/// Calls body(bucket, subwarp) for each large bucket, and for the small ones among
/// body.small_bucket(0), (1) and so on. Large ones come first and get a whole wave each. Small ones
/// share a wave, as much of a fit is serial. If the body gives a Sequel, the whole wave then calls
/// body.conclude(bucket, result).
template <class Body>
struct SubwarpKernel {
  Body body;
  int large_buckets, small_buckets;
  int width;

  int waves() const {
    return large_buckets + core::ceil_div(small_buckets, kernel::for_each_workers / width);
  }

  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    const Batch& batch = body.batch;
    const int width = tuning::actual_width(this->width);
    const bool large = wave < large_buckets;
    const int shift = kernel::lowest_bit(width);
    const int nth = (wave - large_buckets) * (kernel::for_each_workers >> shift) +
                    (kernel::for_each_worker() >> shift);
    const int index = large ? batch.large[wave] : body.small_bucket(nth);
    const bool has_work = index < batch.buckets && batch.bucket[index].is_large() == large;
    if (kernel::prefetches && !large) {
      if (const int next = body.small_bucket(nth + 1); next < batch.buckets) batch.prefetch(next);
    }
    const Subwarp subwarp(large ? +kernel::for_each_workers : width);
    if constexpr (std::is_void_v<decltype(body(index, subwarp))>) {
      if (has_work) body(index, subwarp);
    } else {
      const Sequel sequel = has_work ? body(index, subwarp) : finished;
      kernel::sync_wave();
      body.conclude(index, sequel);
    }
  }
};

/// Touches n elements, as far as the threads get with `Loads` times 32 bytes each.
template <int Loads, class T>
DEKKO_INLINE int touch_some(const Subwarp& subwarp, Span<T> values, int n) {
  const Span<const int> words = kernel::span_cast<const int>(values);
  int touched = 0;
  for (int load = 0; load < Loads; ++load) {
    const int word = 8 * (subwarp.rank() + load * subwarp.size());
    touched |= kernel::touch(words + word, word < n * int{sizeof(T) / 4});
  }
  return touched;
}

/// The highest score, and of equal ones the first in `order`.
template <class Payload>
struct Best {
  double score = -core::double_infinity;
  std::int64_t order = -1;
  Payload payload{};

  DEKKO_INLINE bool found() const { return order >= 0; }
  DEKKO_INLINE void merge(const Best& other) {
    if (other.score > score || (other.score == score && other.order < order)) *this = other;
  }
};

struct Any {
  int set = 0;

  DEKKO_INLINE void merge(const Any& other) { set |= other.set; }
};

struct Sum {
  double value = 0;

  DEKKO_INLINE void merge(const Sum& other) { value += other.value; }
};

}  // namespace dekko::muon
