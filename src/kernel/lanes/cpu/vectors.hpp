/// A CPU's lanes, as the compiler's vector types. See kernel/lanes.hpp, and include that.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define DEKKO_CPU_LANES 16
#elif defined(__AVX2__)
#define DEKKO_CPU_LANES 8
#else
#define DEKKO_CPU_LANES 4
#endif

namespace dekko::kernel {

inline constexpr bool on_gpu = false;
inline constexpr int wave_width = DEKKO_CPU_LANES;
inline constexpr int half_width = wave_width / 2;
inline constexpr int lane_padding = wave_width;
inline constexpr int for_each_workers = 1;
inline constexpr bool prefetches = true;
inline constexpr int copy_padding = 32;

using Floats = float __attribute__((vector_size(4 * wave_width)));
using Ints = int __attribute__((vector_size(4 * wave_width)));
using Words = std::uint32_t __attribute__((vector_size(4 * wave_width)));
using Mask = Ints;
using HalfDoubles = double __attribute__((vector_size(4 * wave_width)));
using HalfBits = std::uint64_t __attribute__((vector_size(4 * wave_width)));
using HalfMask = decltype(HalfDoubles{} < HalfDoubles{});

struct DoubleMask {
  HalfMask front, back;
};

/// Two vectors, because g++ compares one that is wider than a register lane by lane.
struct Doubles {
  Doubles() = default;
  DEKKO_INLINE Doubles(HalfDoubles front, HalfDoubles back) : front(front), back(back) {}
  // NOLINTNEXTLINE(google-explicit-constructor): formulas mix lanes with constants.
  DEKKO_INLINE Doubles(double x) : front(x - HalfDoubles{}), back(front) {}

  HalfDoubles front, back;
};

template <class T>
using Lanes = std::conditional_t<std::is_same_v<const T, const float>, Floats, Ints>;

template <class T, class F, int... Lane>
DEKKO_INLINE Lanes<T> from_lanes(const F& f, std::integer_sequence<int, Lane...> /*lanes*/) {
  return Lanes<T>{f(Lane)...};
}
/// {f(0), f(1), ...}
template <class T, class F>
DEKKO_INLINE Lanes<T> from_lanes(const F& f) {
  return from_lanes<T>(f, std::make_integer_sequence<int, wave_width>{});
}

template <class F, int... Lane>
DEKKO_INLINE Doubles block_of(const F& f, std::integer_sequence<int, Lane...> /*lanes*/) {
  return {HalfDoubles{static_cast<double>(f(Lane))...},
          HalfDoubles{static_cast<double>(f(half_width + Lane))...}};
}
/// Likewise.
template <class F>
DEKKO_INLINE Doubles block_of(const F& f) {
  return block_of(f, std::make_integer_sequence<int, half_width>{});
}

DEKKO_INLINE double in_block(const Doubles& x, int lane) {
  return (lane < half_width ? x.front : x.back)[lane & (half_width - 1)];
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
DEKKO_INLINE Floats to_float(Ints x) { return __builtin_convertvector(x, Floats); }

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

/// Where the set lanes of a mask come from once they are packed, in the low bits of each lane.
/// For up to eight lanes.
template <int Width>
DEKKO_INLINE Ints packing_sources(unsigned bits) {
  static constexpr auto sources = [] {
    std::array<int, 1 << Width> table{};
    for (int set = 0; set < 1 << Width; ++set) {
      for (int lane = Width - 1; lane >= 0; --lane) {
        if ((set >> lane & 1) != 0) table[set] = table[set] << 4 | lane;
      }
    }
    return table;
  }();
  return splat(sources[bits]) >> (4 * lane_index());
}

}  // namespace dekko::kernel
