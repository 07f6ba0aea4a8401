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

template <class T>
DEKKO_INLINE Lanes<T> load(Span<T> from, Mask mask) {
  return load_masked(checked_lanes(from, ballot(mask)), mask);
}

DEKKO_INLINE Ints load_bytes(Span<const std::uint8_t> from, int n) {
  if (n >= wave_width) return load_unsigned(checked(from, wave_width));
  return from_lanes<int>([=](int lane) { return lane < n ? int{from[lane]} : 0; });
}

template <class T>
DEKKO_INLINE Ints load_widened(Span<T> from, Mask wanted, const void* end) {
  const std::ptrdiff_t available = static_cast<const T*>(end) - checked_lanes(from, ballot(wanted));
  if (__builtin_expect(available >= wave_width, 1)) {
    if constexpr (sizeof(T) == sizeof(int)) {
      return load_vector<Ints>(from);
    } else {
      return load_unsigned(checked(from, wave_width));
    }
  }
  Ints some{};
  for (int lane = 0; lane < min<std::ptrdiff_t>(available, wave_width); ++lane) {
    some[lane] = static_cast<int>(from[lane]);
  }
  return some;
}

template <class T>
DEKKO_INLINE Quad<Floats> gather_words(Span<T> from, Ints index) {
  static_assert(sizeof(T) == sizeof(Quad<float>));
  static_assert(alignof(T) == alignof(Quad<float>));
  // An instruction scales an index by at most 8, so the lanes are doubled at once.
  const Spilled<int> halves(bit_cast<Ints>(bit_cast<Words>(index) * 2));
  return transposed([&](int lane) {
    const auto first_half =
        span_cast<const std::uint64_t>(from) + static_cast<unsigned>(halves[lane]);
    return reinterpret_cast<const T*>(checked(first_half, 2));
  });
}

template <class T>
DEKKO_INLINE auto gather(Span<T> from, Ints index) {
  if constexpr (std::is_same_v<const T, const Quad<float>>) {
    return gather_words(from, index);
  } else if constexpr (has_gathers && !checks_bounds && sizeof(T) == sizeof(int)) {
    return gather_lanes(address_of(from), index);
  } else {
    const Spilled<int> at(index);
    return from_lanes<T>([&](int lane) { return from[at[lane]]; });
  }
}

template <class T>
DEKKO_INLINE std::remove_const_t<T> gather(Span<T> from, int index) {
  return from[index];
}

template <class T>
DEKKO_INLINE Lanes<T> gather_near(Span<T> from, Ints index) {
  const Lanes<T> front = permute(load_vector<Lanes<T>>(from), index);
  const Lanes<T> back = permute(load_vector<Lanes<T>>(from + wave_width), index);
  return (index & wave_width) == 0 ? front : back;
}

template <class T>
DEKKO_INLINE Ints gather_widened(Span<T> from, Ints index) {
  const Spilled<int> at(index);
  return from_lanes<int>([&](int lane) { return static_cast<int>(from[at[lane]]); });
}

DEKKO_INLINE Quad<Floats> load_front(Span<const Quad<float>> from, Mask leading) {
  checked_lanes(from, ballot(leading));
  return load_quads(checked(with_padding(from), wave_width));
}

template <class T>
DEKKO_INLINE void store_front(Span<T> to, Lanes<T> value, Mask leading) {
  checked_lanes(to, ballot(leading));
  memcpy(checked(with_padding(to), wave_width), &value, sizeof(value));
}

DEKKO_INLINE void store_front(Span<Quad<float>> to, const Quad<Floats>& value, Mask leading) {
  checked_lanes(to, ballot(leading));
  store_quads(checked(with_padding(to), wave_width), value);
}

template <class T>
DEKKO_INLINE void scatter(Span<T> to, Ints index, Lanes<T> value, Mask mask) {
  if constexpr (has_gathers && !checks_bounds)
    return scatter_lanes(address_of(to), index, value, mask);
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
  DEKKO_INLINE explicit Compaction(Mask mask) : bits_(ballot(mask)) {}

  DEKKO_INLINE int count() const { return popcount(bits_); }

  template <class T>
  DEKKO_INLINE void store(Span<T> to, Lanes<T> value) const {
    store_front(to, packed(bits_, value), lane_index() < count());
  }
  template <class T>
  DEKKO_INLINE void store(Span<T> to, int first, Lanes<T> value) const {
    store(to + first, value);
  }

 private:
  unsigned bits_;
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

template <class T>
DEKKO_INLINE int touch(Span<T> /*element*/, bool /*wanted*/ = true) {
  return 0;
}
DEKKO_INLINE void await(int /*touched*/) {}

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
  using Piece = std::uint32_t __attribute__((vector_size(std::min(4 * wave_width, copy_padding))));
  checked(bytes - distance, distance);
  std::uint8_t* to = checked(bytes, n + copy_padding);
  std::uint8_t* const end = to + n;
  // These are the usual ones in bit planes. A wide load would wait for the stores before it.
  if (distance <= 2) {
    const Piece run = Piece{} + (to[-distance] | to[-1] << 8) * 0x00010001U;
    do {
      memcpy(to, &run, sizeof(run));
      asm("" : "+r"(to));
    } while ((to += sizeof(run)) < end);
    return;
  }
  // Each copy doubles the length of the period that is in place.
  const std::uint8_t* from = to - distance;
  for (; to - from < std::ptrdiff_t{sizeof(Piece)} && to < end; to += to - from) {
    const auto part = load_vector<Piece>(make_span(from, sizeof(Piece)));
    memcpy(to, &part, sizeof(part));
  }
  for (; to < end; to += sizeof(Piece), from += sizeof(Piece)) memcpy(to, from, sizeof(Piece));
}

DEKKO_INLINE void store_by_lane(Span<std::uint32_t> rows, int stride,
                                const Kokkos::Array<Words, 8>& words) {
  store_transposed(checked(rows, (wave_width - 1) * stride + 8), stride, words);
}

}  // namespace dekko::kernel
