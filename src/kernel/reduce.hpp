/// Reductions by one wave whose bits are the same on every backend. `striped_sums` adds float32 in
/// an order that the list alone sets. IntegerSum and `add_rounded` add integers, whose order does
/// not matter.
#pragma once

#include <climits>
#include <cstdint>

#include "kernel/scratch.hpp"

namespace dekko::kernel {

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
  /// The number that has `rank` below it, or -1.
  DEKKO_INLINE int nth(int rank) const {
    if (rank >= count()) return -1;
    std::uint64_t left = bits;
    DEKKO_ROLLED
    for (; rank > 0; --rank) left &= left - 1;
    return SmallSet{~left & (left - 1)}.count();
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

/// Merges what each worker of a wave has gathered for itself, where the order does not matter.
template <class Sums>
DEKKO_INLINE Sums merge_workers(Sums own) {
  DEKKO_ROLLED
  for (int by = 1; by < for_each_workers; by *= 2)
    own.merge(from_lane(own, for_each_worker() ^ by));
  return from_lane(own, 0);
}

/// The bits that are set in any lane, uniform.
DEKKO_INLINE std::uint32_t union_of(Ints bits) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_or_sync(~0U, bits);
#else
  for (int by = 1; by < wave_width; by *= 2) bits |= exchange(bits, by);
  return broadcast(bits, 0);
#endif
}

/// Those of the lanes `among` that have the highest key, which is not negative.
DEKKO_INLINE Mask highest(Ints key, Mask among) {
  return among & (key == reduce_max(only(among, key)));
}
DEKKO_INLINE Mask highest(const Doubles& key, Mask among) {
  among = highest(high_word(key), among);
  const Ints low = blend(among, centred(as_words(low_word(key))), splat(INT_MIN));
  return among & (low == reduce_max(low));
}

/// The value of the first set lane, uniform.
DEKKO_INLINE double of_first(const Doubles& x, Mask lanes) {
  const int lane = lowest_bit(ballot(lanes));
  return from_lane(in_block(x, lane % block_width), lane);
}

/// `striped_sums` takes this many interleaved parts, which then merge pairwise. The number is
/// part of the result's bits.
inline constexpr int sum_stripes = 32;

/// Adding this rounds a number below 2^51 to a whole one, which then stands in the low bits.
inline constexpr double rounding_shift = 0x1.8p52;

DEKKO_INLINE std::uint64_t rounded_bits(double x) {
  return bit_cast<std::uint64_t>(x + rounding_shift) - bit_cast<std::uint64_t>(+rounding_shift);
}

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)

DEKKO_INLINE std::uint32_t wrapping_sum(Words value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_add_sync(~0U, value);
#else
  for (int by = 1; by < wave_width; by *= 2) value += exchange(value, by);
  return value;
#endif
}

class IntegerSum {
 public:
  DEKKO_INLINE void add(Doubles x) { bits_ += rounded_bits(x); }
  DEKKO_INLINE void add_square(Ints x) { bits_ += static_cast<std::uint64_t>(std::int64_t{x} * x); }
  DEKKO_INLINE std::int64_t total() const {
    unsigned long long sum = bits_;
    for (int by = 1; by < wave_width; by *= 2) sum += exchange(sum, by);
    return static_cast<std::int64_t>(sum);
  }

 private:
  std::uint64_t bits_ = 0;
};

template <bool AmongWaves>
DEKKO_INLINE void add_rounded(Span<std::int64_t> table, Ints index, Doubles x, Mask wanted) {
  [[maybe_unused]] const auto cell = span_cast<unsigned long long>(table + index);
  [[maybe_unused]] const unsigned long long bits = rounded_bits(x);
  if (wanted) DEKKO_BY_VENDOR(atomicAdd(&*cell, bits), atomicAdd(&*cell, bits), *cell += bits);
}

#else

/// Uniform, modulo 2^32.
DEKKO_INLINE std::uint32_t wrapping_sum(Words value) {
  for (int by = 1; by < wave_width; by *= 2) value += exchange(value, by);
  return value[0];
}

/// Sums numbers that it first rounds to whole ones, so that their order does not matter.
class IntegerSum {
 public:
  DEKKO_INLINE void add(Doubles x) {
    const Doubles shifted = x + rounding_shift;
    bits_ += bit_cast<HalfBits>(shifted.front) + bit_cast<HalfBits>(shifted.back) -
             2 * bit_cast<std::uint64_t>(+rounding_shift);
  }
  DEKKO_INLINE void add_square(Ints x) {
    bits_ += squares_of_even(x) + squares_of_even(bit_cast<Ints>(bit_cast<HalfBits>(x) >> 32));
  }
  DEKKO_INLINE std::int64_t total() const {
    std::uint64_t sum = 0;
    for (int lane = 0; lane < half_width; ++lane) sum += bits_[lane];
    return static_cast<std::int64_t>(sum);
  }

 private:
  HalfBits bits_{};
};

/// table[index] += x, rounded likewise. Lanes may name the same element, and with `AmongWaves`
/// other waves may too.
template <bool AmongWaves>
DEKKO_INLINE void add_rounded(Span<std::int64_t> table, Ints index, Doubles x, Mask wanted) {
  const Spilled<int> at(index);
  const auto values = bit_cast<std::array<double, wave_width>>(x);
  for_each_lane(wanted, [&](int lane) {
    auto* const cell = reinterpret_cast<std::uint64_t*>(&table[at[lane]]);
    if constexpr (AmongWaves) {
      Kokkos::atomic_add(cell, rounded_bits(values[lane]));
    } else {
      *cell += rounded_bits(values[lane]);
    }
  });
}

#endif

/// Adds the lanes `By` apart, then those half as far apart, and so on. Each step leaves half of the
/// lanes free, so two values then share them: value i ends in the lane `lane_of_sum<By>(i)`, of
/// element i / (2 By).
template <int By, int N>
DEKKO_INLINE auto fold_lanes(const Kokkos::Array<Floats, N>& values) {
  if constexpr (By == 0) {
    return values;
  } else {
    constexpr int pairs = (N + 1) / 2;
    const Mask upper = (lane_index() & By) != 0;
    Kokkos::Array<Floats, pairs> folded;
    for (int i = 0; i < pairs; ++i) {
      const Floats one = values[2 * i], other = values[min(2 * i + 1, N - 1)];
      folded[i] = blend(upper, other, one) + exchange(blend(upper, one, other), By);
    }
    return fold_lanes<By / 2, pairs>(folded);
  }
}

template <int By>
DEKKO_INLINE int lane_of_sum(int i) {
  int lane = 0;
  for (int by = By; by > 0; by /= 2, i /= 2) lane += i % 2 * by;
  return lane;
}

/// N sums over n elements. `terms(first, live)` gives an array with the terms of element
/// first + lane, which must be 0 where the lane is not live.
template <int N, class Terms>
DEKKO_INLINE Kokkos::Array<float, N> striped_sums(int n, const Terms& terms) {
  constexpr int step = wave_width < sum_stripes ? wave_width : sum_stripes;
  constexpr int parts = sum_stripes / step;
  Kokkos::Array<Kokkos::Array<Floats, N>, parts> partial{};
  DEKKO_ROLLED
  for (int first = 0; first < n; first += step) {
    const Kokkos::Array<Floats, N> term = terms(first, lanes_before(first, min(n, first + step)));
    for (int i = 0; i < N; ++i) partial[static_cast<unsigned>(first) / step % parts][i] += term[i];
  }
  for (int i = 0; i < N; ++i) {
    for (int by = parts / 2; by > 0; by /= 2) {
      for (int part = 0; part < by; ++part) partial[part][i] += partial[part + by][i];
    }
  }
  const auto folded = fold_lanes<step / 2, N>(partial[0]);
  Kokkos::Array<float, N> sums;
  DEKKO_UNROLLED
  for (int i = 0; i < N; ++i) sums[i] = broadcast(folded[i / step], lane_of_sum<step / 2>(i));
  return sums;
}

}  // namespace dekko::kernel
