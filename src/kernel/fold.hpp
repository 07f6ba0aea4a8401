/// Sums over a list by one wave, in an order that the list alone sets, so that floating-point
/// results are the same on every backend.
#pragma once

#include <cstdint>

#include "kernel/record_lanes.hpp"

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

DEKKO_INLINE int stripes_for(int n) { return clamp(ceil_div(n, +fold_block), 1, +fold_stripes); }

/// A CPU's partial results, which are not initialized.
template <class Sums, int N>
union Partials {
  Partials() {}  // NOLINT(modernize-use-equals-default)
  Sums of[N];    // NOLINT(modernize-avoid-c-arrays)

  /// Merges `stripes` rows of `width` results into the first row.
  void merge(int stripes, int width) {
    for (int by = 1; by < stripes; by *= 2) {
      for (int row = 0; row + by < stripes; row += 2 * by) {
        for (int i = row * width; i < (row + 1) * width; ++i) of[i].merge(of[i + by * width]);
      }
    }
  }
};

/// Merges a GPU's stripes, which are its first lanes.
template <class Sums>
DEKKO_INLINE Sums merge_stripes(Sums sums, int stripes) {
  DEKKO_ROLLED
  for (int by = 1; by < stripes; by *= 2) sums.merge(from_lane(sums, for_each_worker() ^ by));
  return from_lane(sums, 0);
}

/// N plain sums.
template <int N, class Real = double>
struct Totals {
  Real of[N] = {};  // NOLINT(modernize-avoid-c-arrays)

  DEKKO_INLINE Real& operator[](int i) { return of[i]; }
  DEKKO_INLINE const Real& operator[](int i) const { return of[i]; }
  DEKKO_INLINE void add(int i, const Real& term) { of[i] = of[i] + term; }
  DEKKO_INLINE void merge(const Totals& other) {
    for (int i = 0; i < N; ++i) add(i, other.of[i]);
  }
};

template <int N>
using LaneTotals = Totals<N, Doubles>;

template <int First, int Count>
DEKKO_INLINE double sum_in_pairs(const Doubles& x) {
  if constexpr (Count == 1) {
    return own_lane(x, First);
  } else {
    return sum_in_pairs<First, Count / 2>(x) + sum_in_pairs<First + Count / 2, Count / 2>(x);
  }
}

enum class FoldCode {
  compact,
  unrolled,  ///< A GPU overlaps the loads of a block.
};

/// Calls add(sums, i, live), where the lanes `i` cover 0 to n, and returns the totals, uniform. An
/// idle lane repeats the last item, and must add zeros. n > 0.
template <int N, FoldCode Code = FoldCode::compact, class Add>
DEKKO_INLINE Totals<N> fold(int n, const Add& add) {
  const auto sum_stripes = [&](int first_stripe) {
    LaneTotals<N> sums;
    const Mask has_stripe = lane_index() < +fold_stripes;
    DEKKO_ROLLED
    for (int first = first_stripe * fold_block; first < n; first += fold_stripes * fold_block) {
      const auto step = [&](int k) {
        const Ints i = first + k + lane_index() * +fold_block;
        add(sums, min(i, splat(n - 1)), has_stripe & (i < n));
      };
      if constexpr (on_gpu && Code == FoldCode::unrolled) {
        for (int k = 0; k < fold_block; ++k) step(k);
      } else {
        DEKKO_ROLLED
        for (int k = 0; k < fold_block; ++k) step(k);
      }
    }
    return sums;
  };
  if constexpr (on_gpu) {
    return merge_stripes(sum_stripes(0), stripes_for(n));
  } else {
    Partials<Totals<N>, fold_stripes / own_lanes> partials;
    const int parts = ceil_div(stripes_for(n), +own_lanes);
    for (int part = 0; part < parts; ++part) {
      const LaneTotals<N> sums = sum_stripes(part * own_lanes);
      for (int i = 0; i < N; ++i) partials.of[part][i] = sum_in_pairs<0, own_lanes>(sums[i]);
    }
    partials.merge(parts, 1);
    return partials.of[0];
  }
}

/// A set of the numbers below 64.
struct SmallSet {
  static constexpr int size = 64;
  std::uint64_t bits = 0;

  /// Ignores a number that is out of range.
  DEKKO_INLINE void add(int number) {
    bits |= std::uint64_t{static_cast<unsigned>(number) < size} << (number & (size - 1));
  }
  DEKKO_INLINE void merge(const SmallSet& other) { bits |= other.bits; }
  DEKKO_INLINE bool has(int number) const { return (bits >> number & 1) != 0; }
  DEKKO_INLINE int count() const {
    return popcount(static_cast<unsigned>(bits)) + popcount(static_cast<unsigned>(bits >> 32));
  }
  DEKKO_INLINE int count_below(int number) const {
    return SmallSet{bits & ((std::uint64_t{1} << number) - 1)}.count();
  }
  /// f(number), in rising order.
  template <class F>
  DEKKO_INLINE void for_each(const F& f) const {
    DEKKO_ROLLED
    for (std::uint64_t left = bits; left != 0; left &= left - 1) {
      const auto low = static_cast<unsigned>(left);
      f(low != 0 ? lowest_bit(low) : 32 + lowest_bit(static_cast<unsigned>(left >> 32)));
    }
  }
};

/// A scalar fold for each of `kinds` in rising order: add(sums, item) for the items fetch(i) of
/// that kind_of(item), each in the place that it has among all n, and then take(kind, sums). An
/// item's kind is in the set or out of its range. `Sums{}` must be the identity of
/// `sums.merge(other)`.
template <class Sums, class Fetch, class KindOf, class Add, class Take>
DEKKO_INLINE void fold_by_kind(int n, SmallSet kinds, const Fetch& fetch, const KindOf& kind_of,
                               const Add& add, const Take& take) {
  if constexpr (on_gpu) {
    kinds.for_each([&](int kind) {
      Sums sums{};
      DEKKO_ROLLED
      for (int first = for_each_worker() < fold_stripes ? for_each_worker() * fold_block : n;
           first < n; first += fold_stripes * fold_block) {
        Kokkos::Array<decltype(fetch(0)), fold_block> items;
        for (int k = 0; k < fold_block; ++k) items[k] = fetch(min(first + k, n - 1));
        for (int k = 0; k < fold_block; ++k) {
          if (first + k < n && kind_of(items[k]) == kind) add(sums, items[k]);
        }
      }
      take(kind, merge_stripes(sums, stripes_for(n)));
    });
  } else {
    const int stripes = stripes_for(n);
    const int width = kinds.count();
    Partials<Sums, fold_stripes * SmallSet::size> partials;
    for (int i = 0; i < stripes * width; ++i) partials.of[i] = {};
    for (unsigned i = 0; i < static_cast<unsigned>(n); ++i) {
      const auto item = fetch(i);
      const unsigned kind = kind_of(item);
      if (kind >= SmallSet::size) continue;
      add(partials.of[i / fold_block % fold_stripes * width + kinds.count_below(kind)], item);
    }
    partials.merge(stripes, width);
    kinds.for_each([&](int kind) { take(kind, partials.of[kinds.count_below(kind)]); });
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

/// The same for lanes: of_lane(lane) gives what one of the thread's own has gathered.
template <class OfLane>
DEKKO_INLINE auto merge_lanes(const OfLane& of_lane) {
  auto own = of_lane(0);
  for (int lane = 1; lane < own_lanes; ++lane) own.merge(of_lane(lane));
  return merge_workers(own);
}

}  // namespace dekko::core
