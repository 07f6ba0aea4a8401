/// Lanes as the compiler's vector types. See lanes.hpp, and include that.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace dekko::core {

inline constexpr bool on_gpu = false;
/// Eight also with AVX-512: the lists that the kernels walk are too short to fill sixteen.
#if defined(__AVX2__)
inline constexpr int wave_width = 8;
#else
inline constexpr int wave_width = 4;
#endif
inline constexpr int lane_padding = wave_width;
inline constexpr int for_each_workers = 1;
inline constexpr int span_width = wave_width;

using Floats = float __attribute__((vector_size(4 * wave_width)));
using Ints = int __attribute__((vector_size(4 * wave_width)));
using Mask = Ints;

template <class T>
using Lanes = std::conditional_t<std::is_same_v<T, float>, Floats, Ints>;

template <class T, class F, int... Lane>
DEKKO_INLINE Lanes<T> from_lanes(const F& f, std::integer_sequence<int, Lane...> /*lanes*/) {
  return Lanes<T>{f(Lane)...};
}
/// {f(0), f(1), ...}
template <class T, class F>
DEKKO_INLINE Lanes<T> from_lanes(const F& f) {
  return from_lanes<T>(f, std::make_integer_sequence<int, wave_width>{});
}

DEKKO_INLINE int popcount(unsigned bits) { return __builtin_popcount(bits); }
DEKKO_INLINE int lowest_bit(unsigned bits) { return __builtin_ctz(bits); }

DEKKO_INLINE Ints lane_index() {
  return from_lanes<int>([](int lane) { return lane; });
}
template <class T>
DEKKO_INLINE Lanes<T> splat(T value) {
  return from_lanes<T>([value](int) { return value; });
}
DEKKO_INLINE Ints to_int(Floats x) { return __builtin_convertvector(x, Ints); }
DEKKO_INLINE int to_int(float x) { return static_cast<int>(x); }
DEKKO_INLINE Ints one_if(Mask mask) { return -mask; }
DEKKO_INLINE Floats to_float(Ints x) { return __builtin_convertvector(x, Floats); }
DEKKO_INLINE Floats abs(Floats x) { return bit_cast<Floats>(bit_cast<Ints>(x) & 0x7FFFFFFF); }

template <class F>
DEKKO_INLINE F at_most(F x, F limit) {
  return min(x, limit);
}
template <class F>
DEKKO_INLINE F at_least(F x, F limit) {
  return max(x, limit);
}

/// Lanes in memory, where scalar code reads an index more cheaply than from a register.
template <class T>
struct Spilled {
  explicit Spilled(Lanes<T> lanes) {
    memcpy(values.data(), &lanes, sizeof(lanes));
    asm("" : "+m"(values));
  }
  T operator[](int lane) const { return values[lane]; }
  alignas(sizeof(Ints)) std::array<T, wave_width> values;
};

// NOLINTBEGIN(portability-simd-intrinsics)
#if defined(__AVX2__)

DEKKO_INLINE Floats sqrt(Floats x) { return _mm256_sqrt_ps(x); }
DEKKO_INLINE unsigned ballot(Mask mask) { return _mm256_movemask_ps(bit_cast<__m256>(mask)); }
DEKKO_INLINE Floats load(const float* from, Mask mask) {
  return _mm256_maskload_ps(from, bit_cast<__m256i>(mask));
}
DEKKO_INLINE Ints load(const int* from, Mask mask) {
  return bit_cast<Ints>(_mm256_maskload_epi32(from, bit_cast<__m256i>(mask)));
}
template <class V>
DEKKO_INLINE V permute(V value, Ints source) {
  return bit_cast<V>(_mm256_permutevar8x32_ps(bit_cast<__m256>(value), bit_cast<__m256i>(source)));
}

/// Each lane's from[at(lane)]. Eight loads and a transposition are far cheaper than four gathers.
template <class At>
DEKKO_INLINE Quad<Floats> transposed(const Quad<float>* from, const At& at) {
  const auto two = [&](int lane) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_load_ps(&from[at(lane)].a)),
                                _mm_load_ps(&from[at(lane + 4)].a), 1);
  };
  const __m256 q0 = two(0), q1 = two(1), q2 = two(2), q3 = two(3);
  const __m256 ab01 = _mm256_unpacklo_ps(q0, q1), cd01 = _mm256_unpackhi_ps(q0, q1);
  const __m256 ab23 = _mm256_unpacklo_ps(q2, q3), cd23 = _mm256_unpackhi_ps(q2, q3);
  return {_mm256_shuffle_ps(ab01, ab23, 0x44), _mm256_shuffle_ps(ab01, ab23, 0xEE),
          _mm256_shuffle_ps(cd01, cd23, 0x44), _mm256_shuffle_ps(cd01, cd23, 0xEE)};
}

#else

DEKKO_INLINE Floats sqrt(Floats x) {
  return from_lanes<float>([x](int lane) { return sqrt(x[lane]); });
}
DEKKO_INLINE unsigned ballot(Mask mask) {
  const Ints bits = mask & (splat(1) << lane_index());
  return bits[0] | bits[1] | bits[2] | bits[3];
}
template <class T>
DEKKO_INLINE Lanes<T> load(const T* from, Mask mask) {
  return from_lanes<T>([=](int lane) { return mask[lane] != 0 ? from[lane] : T{}; });
}
template <class V>
DEKKO_INLINE V permute(V value, Ints source) {
  source &= wave_width - 1;
  return V{value[source[0]], value[source[1]], value[source[2]], value[source[3]]};
}
template <class At>
DEKKO_INLINE Quad<Floats> transposed(const Quad<float>* from, const At& at) {
  return {from_lanes<float>([&](int lane) { return from[at(lane)].a; }),
          from_lanes<float>([&](int lane) { return from[at(lane)].b; }),
          from_lanes<float>([&](int lane) { return from[at(lane)].c; }),
          from_lanes<float>([&](int lane) { return from[at(lane)].d; })};
}

#endif
// NOLINTEND(portability-simd-intrinsics)

DEKKO_INLINE Quad<Floats> gather(const Quad<float>* from, Ints index) {
  const Spilled<int> at(index);
  return transposed(from, [&](int lane) { return at[lane]; });
}

DEKKO_INLINE Quad<Floats> load_front(const Quad<float>* from, Mask /*leading*/) {
  return transposed(from, [](int lane) { return lane; });
}

template <class T>
DEKKO_INLINE Lanes<T> gather(const T* from, Ints index) {
  const Spilled<int> at(index);
  return from_lanes<T>([&](int lane) { return from[at[lane]]; });
}

template <class T>
DEKKO_INLINE T gather(const T* from, int index) {
  return from[index];
}

template <class T>
DEKKO_INLINE void store_front(T* to, Lanes<T> value, Mask /*leading*/) {
  memcpy(to, &value, sizeof(value));
}

DEKKO_INLINE void store_front(Quad<float>* to, const Quad<Floats>& value, Mask /*leading*/) {
  for (int lane = 0; lane < wave_width; ++lane) {
    to[lane] = {value.a[lane], value.b[lane], value.c[lane], value.d[lane]};
  }
}

template <class T>
DEKKO_INLINE void scatter(T* to, Ints index, Lanes<T> value, Mask mask) {
  const Spilled<int> at(index);
  const Spilled<T> values(value);
  const unsigned bits = ballot(mask);
  if (bits == (1U << wave_width) - 1) {
    for (int lane = 0; lane < wave_width; ++lane) to[at[lane]] = values[lane];
    return;
  }
  T discarded;  // Unset lanes write here, which spares a branch for each.
  for (int lane = 0; lane < wave_width; ++lane) {
    *((bits >> lane & 1) != 0 ? to + at[lane] : &discarded) = values[lane];
  }
}

class Compaction {
 public:
  explicit Compaction(Mask mask)
      : bits_(ballot(mask)), source_(splat(sources[bits_]) >> (4 * lane_index())) {}

  int count() const { return popcount(bits_); }

  template <class T>
  void store(T* to, Lanes<T> value) const {
    store_front(to, permute(value, source_), Mask{});
  }

 private:
  /// For each mask, the numbers of its set lanes, four bits each.
  static constexpr auto sources = [] {
    std::array<int, 1 << wave_width> table{};
    for (int bits = 0; bits < 1 << wave_width; ++bits) {
      for (int lane = wave_width - 1; lane >= 0; --lane) {
        if ((bits >> lane & 1) != 0) table[bits] = table[bits] << 4 | lane;
      }
    }
    return table;
  }();

  unsigned bits_;
  Ints source_;
};

template <class V>
DEKKO_INLINE auto broadcast(V value, int lane) {
  return value[lane];
}

DEKKO_INLINE Ints shift_up(Ints value, int by, int fill) {
  return lane_index() >= by ? permute(value, lane_index() - by) : splat(fill);
}

template <class V>
DEKKO_INLINE auto reduce_min(V value) {
  for (int by = 1; by < wave_width; by *= 2) value = min(value, permute(value, lane_index() ^ by));
  return value[0];
}

template <class V>
DEKKO_INLINE auto reduce_max(V value) {
  for (int by = 1; by < wave_width; by *= 2) value = max(value, permute(value, lane_index() ^ by));
  return value[0];
}

template <class F, class... V>
DEKKO_INLINE Ints map_lanes(const F& f, V... lanes) {
  const auto map = [&](const auto&... values) __attribute__((always_inline)) {
    std::array<int, wave_width> results;
#pragma GCC unroll 8
    for (int lane = 0; lane < wave_width; ++lane) results[lane] = f(values[lane]...);
    return bit_cast<Ints>(results);
  };
  return map(Spilled<std::remove_cvref_t<decltype(lanes[0])>>(lanes)...);
}

DEKKO_INLINE Floats load_span(const float* from) {
  Floats span;
  memcpy(&span, from, sizeof(span));
  return span;
}
DEKKO_INLINE unsigned span_bits(Mask mask) { return ballot(mask); }

DEKKO_INLINE void sync_wave() {}

template <class F>
DEKKO_INLINE void for_each(int n, const F& f) {
  for (int i = 0; i < n; ++i) f(i);
}

template <class F>
DEKKO_INLINE void for_each_independent(int begin, int end, const F& f) {
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
  for (int i = begin; i < end; ++i) f(i);
}

DEKKO_INLINE int for_each_worker() { return 0; }
DEKKO_INLINE int increment(int* counter) { return (*counter)++; }

template <class F>
DEKKO_INLINE auto once(const F& f) {
  return f();
}

}  // namespace dekko::core
