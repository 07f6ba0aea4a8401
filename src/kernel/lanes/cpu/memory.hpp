/// Loads and stores of a CPU's lanes. See kernel/lanes.hpp, and include that.
#pragma once

#include "kernel/lanes/cpu/wide.hpp"

namespace dekko::kernel {

/// The address for an operation on the lanes that are set in `bits`.
template <class T>
DEKKO_INLINE T* checked_lanes(Span<T> span, [[maybe_unused]] unsigned bits) {
  if constexpr (checks_bounds) {
    if (bits != 0) checked(span + lowest_bit(bits), 32 - __builtin_clz(bits) - lowest_bit(bits));
  }
  return address_of(span);
}

template <class Vector, class T>
DEKKO_INLINE Vector load_vector(Span<T> from) {
  constexpr std::size_t bytes = sizeof(Vector);
  Vector value;
  memcpy(&value, checked(from, bytes / sizeof(T)), bytes);
  return value;
}

// NOLINTBEGIN(portability-simd-intrinsics)
#if defined(__AVX2__)

template <class T>
DEKKO_INLINE Lanes<T> load(Span<T> from, Mask mask) {
  const T* const address = checked_lanes(from, ballot(mask));
  if constexpr (std::is_same_v<const T, const float>) {
    return _mm256_maskload_ps(address, bit_cast<__m256i>(mask));
  } else {
    return bit_cast<Ints>(_mm256_maskload_epi32(address, bit_cast<__m256i>(mask)));
  }
}

/// Each lane's from[at(lane)]. Eight loads and a transposition are far cheaper than four gathers.
template <class T, class At>
DEKKO_INLINE Quad<Floats> transposed(Span<T> from, const At& at) {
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

/// Of values that fit a T.
template <class T>
DEKKO_INLINE void store_narrowed(T* to, Ints value) {
  const auto all = bit_cast<__m256i>(value);
  __m128i packed = _mm_packus_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
  if constexpr (sizeof(T) == 1) packed = _mm_packus_epi16(packed, packed);
  memcpy(to, &packed, sizeof(T) * wave_width);
}

#else

template <class T>
DEKKO_INLINE Lanes<T> load(Span<T> from, Mask mask) {
  return from_lanes<T>([=](int lane) { return mask[lane] != 0 ? from[lane] : T{}; });
}

template <class T, class At>
DEKKO_INLINE Quad<Floats> transposed(Span<T> from, const At& at) {
  return {from_lanes<float>([&](int lane) { return from[at(lane)].a; }),
          from_lanes<float>([&](int lane) { return from[at(lane)].b; }),
          from_lanes<float>([&](int lane) { return from[at(lane)].c; }),
          from_lanes<float>([&](int lane) { return from[at(lane)].d; })};
}

template <class T>
DEKKO_INLINE void store_narrowed(T* to, Ints value) {
  for (int lane = 0; lane < wave_width; ++lane) to[lane] = static_cast<T>(value[lane]);
}

#endif

DEKKO_INLINE Ints load_bytes(Span<const std::uint8_t> from, int n) {
#if defined(__AVX2__)
  if (n >= wave_width)
    return bit_cast<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(checked(from, wave_width))));
#endif
  return from_lanes<int>([=](int lane) { return lane < n ? int{from[lane]} : 0; });
}

template <class T>
DEKKO_INLINE Ints load_widened(Span<T> from, Mask wanted, const void* end) {
  const std::ptrdiff_t available = static_cast<const T*>(end) - checked_lanes(from, ballot(wanted));
  if (__builtin_expect(available >= wave_width, 1)) {
    if constexpr (sizeof(T) == sizeof(int)) return load_vector<Ints>(from);
#if defined(__AVX2__)
    if constexpr (sizeof(T) == 1)
      return bit_cast<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(checked(from, wave_width))));
    return bit_cast<Ints>(_mm256_cvtepu16_epi32(load_vector<__m128i>(from)));
#endif
  }
  Ints some{};
  for (int lane = 0; lane < min<std::ptrdiff_t>(available, wave_width); ++lane) {
    some[lane] = static_cast<int>(from[lane]);
  }
  return some;
}
// NOLINTEND(portability-simd-intrinsics)

template <class T>
DEKKO_INLINE auto gather(Span<T> from, Ints index) {
  const Spilled<int> at(index);
  if constexpr (std::is_same_v<const T, const Quad<float>>) {
    return transposed(from, [&](int lane) { return at[lane]; });
  } else {
    return from_lanes<T>([&](int lane) { return from[at[lane]]; });
  }
}

template <class T>
DEKKO_INLINE std::remove_const_t<T> gather(Span<T> from, int index) {
  return from[index];
}

template <class T>
DEKKO_INLINE Ints gather_widened(Span<T> from, Ints index) {
  const Spilled<int> at(index);
  return from_lanes<int>([&](int lane) { return static_cast<int>(from[at[lane]]); });
}

template <class T>
DEKKO_INLINE Quad<Floats> gather_words(Span<T> from, Ints index) {
  static_assert(sizeof(T) == sizeof(Quad<float>));
  static_assert(alignof(T) == alignof(Quad<float>));
#if defined(__AVX2__)
  // Vector loads may alias any type.
  return gather(span_cast<const Quad<float>>(from), index);
#else
  std::array<Quad<float>, wave_width> records;
  for (int lane = 0; lane < wave_width; ++lane) {
    records[lane] = bit_cast<Quad<float>>(from[index[lane]]);
  }
  return gather(make_span(records.data(), wave_width), lane_index());
#endif
}

DEKKO_INLINE Quad<Floats> load_front(Span<const Quad<float>> from, Mask leading) {
  checked_lanes(from, ballot(leading));
  return transposed(with_padding(from), [](int lane) { return lane; });
}

template <class T>
DEKKO_INLINE void store_front(Span<T> to, Lanes<T> value, Mask leading) {
  checked_lanes(to, ballot(leading));
  memcpy(checked(with_padding(to), wave_width), &value, sizeof(value));
}

DEKKO_INLINE void store_front(Span<Quad<float>> to, const Quad<Floats>& value, Mask leading) {
  checked_lanes(to, ballot(leading));
#if defined(__AVX2__)
  // NOLINTBEGIN(portability-simd-intrinsics)
  const auto two = [&](int lane, __m256 quads) {
    _mm_store_ps(&with_padding(to)[lane].a, _mm256_castps256_ps128(quads));
    _mm_store_ps(&with_padding(to)[lane + 4].a, _mm256_extractf128_ps(quads, 1));
  };
  const __m256 ab01 = _mm256_unpacklo_ps(value.a, value.b),
               ab23 = _mm256_unpackhi_ps(value.a, value.b);
  const __m256 cd01 = _mm256_unpacklo_ps(value.c, value.d),
               cd23 = _mm256_unpackhi_ps(value.c, value.d);
  two(0, _mm256_shuffle_ps(ab01, cd01, 0x44));
  two(1, _mm256_shuffle_ps(ab01, cd01, 0xEE));
  two(2, _mm256_shuffle_ps(ab23, cd23, 0x44));
  two(3, _mm256_shuffle_ps(ab23, cd23, 0xEE));
  // NOLINTEND(portability-simd-intrinsics)
#else
  for (int lane = 0; lane < wave_width; ++lane) {
    with_padding(to)[lane] = {value.a[lane], value.b[lane], value.c[lane], value.d[lane]};
  }
#endif
}

template <class T>
DEKKO_INLINE void scatter(Span<T> to, Ints index, Lanes<T> value, Mask mask) {
  const Spilled<int> at(index);
  const Spilled<T> values(value);
  const unsigned bits = ballot(mask);
  if (bits == (1U << wave_width) - 1) {
    for (int lane = 0; lane < wave_width; ++lane) to[at[lane]] = values[lane];
    return;
  }
  T discarded;  // Unset lanes write here, which spares a branch for each.
  for (int lane = 0; lane < wave_width; ++lane) {
    *((bits >> lane & 1) != 0 ? &to[at[lane]] : &discarded) = values[lane];
  }
}

class Compaction {
 public:
  explicit Compaction(Mask mask)
      : bits_(ballot(mask)), source_(splat(sources[bits_]) >> (4 * lane_index())) {}

  int count() const { return popcount(bits_); }

  template <class T>
  void store(Span<T> to, Lanes<T> value) const {
    store_front(to, permute(value, source_), lane_index() < count());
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

DEKKO_INLINE Floats load_block(Span<const float> from) { return load_vector<Floats>(from); }

DEKKO_INLINE Ints load_whole(Span<const int> from) { return load_vector<Ints>(from); }
DEKKO_INLINE void store_whole(Span<int> to, Ints value) {
  memcpy(checked(to, wave_width), &value, sizeof(value));
}
DEKKO_INLINE void store_where(Span<int> to, int first, Ints value, Mask mask) {
  store_whole(to + first, blend(mask, value, load_whole(to + first)));
}

DEKKO_INLINE Doubles load_doubles(Span<const float> from, int n) {
  return to_double(n >= wave_width ? load_vector<Floats>(from) : load(from, lane_index() < n));
}
DEKKO_INLINE Doubles load_doubles(Span<const double> from, int n) {
  if (n < wave_width) return block_of([=](int lane) { return lane < n ? from[lane] : 0; });
  return {load_vector<HalfDoubles>(from), load_vector<HalfDoubles>(from + half_width)};
}

template <class T>
DEKKO_INLINE void store_first(Span<T> to, Ints value, int n) {
  if (n < wave_width) {
    const Spilled<int> values(value);
    for (int lane = 0; lane < n; ++lane) to[lane] = static_cast<T>(values[lane]);
  } else if constexpr (sizeof(T) == sizeof(int)) {
    memcpy(checked(to, wave_width), &value, sizeof(value));
  } else {
    store_narrowed(checked(to, wave_width), value);
  }
}
DEKKO_INLINE void store_first(Span<double> to, Doubles value, int n) {
  if (n < wave_width) {
    for (int lane = 0; lane < n; ++lane) to[lane] = in_block(value, lane);
  } else {
    memcpy(checked(to, half_width), &value.front, sizeof(value.front));
    memcpy(checked(to + half_width, half_width), &value.back, sizeof(value.back));
  }
}

template <class T>
DEKKO_INLINE Doubles load_doubles(Span<T> from, int first, int end) {
  return load_doubles(from + first, end - first);
}
template <class T>
DEKKO_INLINE void store_first(Span<T> to, Ints value, int first, int end) {
  store_first(to + first, value, end - first);
}

template <class T>
DEKKO_INLINE void prefetch(Span<T> element) {
  __builtin_prefetch(address_of(element));
  asm volatile("");  // g++ deletes a loop that only prefetches.
}

DEKKO_INLINE void prefetch_rows(Span<const std::byte> first, int pitch, int rows, int bytes) {
  for (int row = 0; row < rows; ++row, first += pitch) {
    prefetch(first);
    prefetch(first + bytes / 2);
    prefetch(first + bytes - 1);
  }
}

/// A CPU's own prefetcher follows a row.
DEKKO_INLINE void prefetch_bytes(Span<const std::byte> /*from*/, int /*bytes*/) {}

DEKKO_INLINE void copy_bytes(Span<std::uint8_t> to, Span<const std::uint8_t> from, int n,
                             const std::uint8_t* end) {
  if (end - address_of(from) < n + copy_padding) {
    memcpy(checked(to, n), checked(from, n), n);
    return;
  }
  int done = 0;
  do {
    memcpy(checked(to + done, copy_padding), checked(from + done, copy_padding), copy_padding);
    asm("" : "+r"(done));  // Keeps the loop from becoming a call.
  } while ((done += copy_padding) < n);
}

DEKKO_INLINE void repeat_bytes(Span<std::uint8_t> bytes, int distance, int n) {
  checked(bytes - distance, distance);
  std::uint8_t* to = checked(bytes, n + copy_padding);
  std::uint8_t* const end = to + n;
  if (distance == 1) {
    const Words run = Words{} + to[-1] * 0x01010101U;
    do {
      memcpy(to, &run, sizeof(run));
      asm("" : "+r"(to));
    } while ((to += sizeof(run)) < end);
    return;
  }
  // Each copy doubles the length of the period that is in place.
  const std::uint8_t* from = to - distance;
  for (; to - from < std::ptrdiff_t{sizeof(Words)} && to < end; to += to - from) {
    const auto part = load_vector<Words>(make_span(from, sizeof(Words)));
    memcpy(to, &part, sizeof(part));
  }
  for (; to < end; to += sizeof(Words), from += sizeof(Words)) memcpy(to, from, sizeof(Words));
}

DEKKO_INLINE void store_by_lane(Span<std::uint32_t> rows, int stride,
                                const Kokkos::Array<Words, 8>& words) {
  std::uint32_t* const to = checked(rows, (wave_width - 1) * stride + 8);
#if defined(__AVX2__)
  // NOLINTBEGIN(portability-simd-intrinsics)
  const auto row = [&](int i) { return bit_cast<__m256>(words[i]); };
  const auto four = [&](int first, int lane) DEKKO_INLINE_LAMBDA {
    const auto pair = [&](int i) {
      return lane < 2 ? _mm256_unpacklo_ps(row(i), row(i + 1))
                      : _mm256_unpackhi_ps(row(i), row(i + 1));
    };
    return lane % 2 == 0 ? _mm256_shuffle_ps(pair(first), pair(first + 2), 0x44)
                         : _mm256_shuffle_ps(pair(first), pair(first + 2), 0xEE);
  };
  DEKKO_UNROLLED
  for (int lane = 0; lane < 4; ++lane) {
    const __m256 front = four(0, lane), back = four(4, lane);
    auto* const line = reinterpret_cast<float*>(to + lane * stride);
    _mm256_storeu_ps(line, _mm256_permute2f128_ps(front, back, 0x20));
    _mm256_storeu_ps(line + 4 * stride, _mm256_permute2f128_ps(front, back, 0x31));
  }
  // NOLINTEND(portability-simd-intrinsics)
#else
  for (int lane = 0; lane < wave_width; ++lane) {
    for (int i = 0; i < 8; ++i) to[lane * stride + i] = words[i][lane];
  }
#endif
}

}  // namespace dekko::kernel
