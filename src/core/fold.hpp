/// Sums over a list by one wave, in an order that the list alone sets, so that floating-point
/// results are the same on every backend.
#pragma once

#include "core/lanes.hpp"

namespace dekko::core {

/// Blocks of `fold_block` items are dealt in turn to `fold_stripes` partial results, which then
/// merge pairwise. Both numbers are part of the result's bits.
inline constexpr int fold_block = 4;
inline constexpr int fold_stripes = 32;

template <class Sums>
DEKKO_INLINE Sums from_lane(const Sums& sums, [[maybe_unused]] int lane) {
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
  int words[sizeof(Sums) / sizeof(int)];  // NOLINT(modernize-avoid-c-arrays)
  memcpy(words, &sums, sizeof(Sums));
  for (int& word : words) word = broadcast(word, lane);
  Sums other;
  memcpy(static_cast<void*>(&other), words, sizeof(Sums));
  return other;
#else
  return sums;
#endif
}

/// Calls add(sums, i) for each i < n and returns the merged result, uniform. `Sums{}` must be the
/// identity of `sums.merge(other)`.
template <class Sums, class Add>
DEKKO_INLINE Sums fold(int n, const Add& add) {
  const auto sum_stripe = [&](int stripe) {
    Sums sums{};
    DEKKO_ROLLED
    for (int first = stripe * fold_block; first < n; first += fold_stripes * fold_block) {
      const int end = min(first + fold_block, n);
      DEKKO_ROLLED
      for (int i = first; i < end; ++i) add(sums, i);
    }
    return sums;
  };
  const int stripes = clamp(ceil_div(n, +fold_block), 1, +fold_stripes);
  if constexpr (on_gpu) {
    const int lane = for_each_worker();
    Sums sums = sum_stripe(lane < stripes ? lane : ceil_div(n, +fold_block));
    DEKKO_ROLLED
    for (int by = 1; by < stripes; by *= 2) sums.merge(from_lane(sums, lane ^ by));
    return from_lane(sums, 0);
  } else {
    union Partials {
      Partials() {}               // NOLINT(modernize-use-equals-default): left uninitialized.
      Sums stripe[fold_stripes];  // NOLINT(modernize-avoid-c-arrays)
    } partials;
    for (int i = 0; i < stripes; ++i) partials.stripe[i] = sum_stripe(i);
    for (int by = 1; by < stripes; by *= 2) {
      for (int i = 0; i + by < stripes; i += 2 * by) {
        partials.stripe[i].merge(partials.stripe[i + by]);
      }
    }
    return partials.stripe[0];
  }
}

/// Merges what each worker of a wave has gathered for itself, where the order does not matter.
template <class Sums>
DEKKO_INLINE Sums merge_workers(Sums own) {
  DEKKO_ROLLED
  for (int by = 1; by < for_each_workers; by *= 2)
    own.merge(from_lane(own, for_each_worker() ^ by));
  return own;
}

/// N plain sums, for `fold`.
template <int N>
struct Totals {
  double of[N] = {};  // NOLINT(modernize-avoid-c-arrays)

  DEKKO_INLINE double& operator[](int i) { return of[i]; }
  DEKKO_INLINE double operator[](int i) const { return of[i]; }
  DEKKO_INLINE void merge(const Totals& other) {
    for (int i = 0; i < N; ++i) of[i] += other.of[i];
  }
};

}  // namespace dekko::core
