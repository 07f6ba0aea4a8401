/// Loads and stores of a GPU's lanes. See kernel/lanes.hpp, and include that.
#pragma once

#include "kernel/lanes/gpu/wide.hpp"

namespace dekko::kernel {

template <class T>
DEKKO_INLINE Lanes<T> load(Span<T> from, bool mask) {
  return mask ? from[lane_index()] : T{};
}

DEKKO_INLINE Quad<float> load_front(Span<const Quad<float>> from, bool leading) {
  return load(from, leading);
}

template <class T>
DEKKO_INLINE void store_front(Span<T> to, T value, bool leading) {
  if (leading) to[lane_index()] = value;
}

template <class T>
DEKKO_INLINE Lanes<T> gather(Span<T> from, int index) {
  return from[index];
}

template <class T>
DEKKO_INLINE void scatter(Span<T> to, int index, T value, bool mask) {
  if (mask) to[index] = value;
}

class Compaction {
 public:
  DEKKO_INLINE explicit Compaction(bool mask)
      : set_(mask),
        bits_(ballot(mask)),
        place_(popcount(bits_ & ((LaneBits{1} << lane_index()) - 1))) {}

  DEKKO_INLINE int count() const { return popcount(bits_); }

  template <class T>
  DEKKO_INLINE void store(Span<T> to, T value) const {
    if (set_) to[place_] = value;
  }
  template <class T>
  DEKKO_INLINE void store(Span<T> to, int first, T value) const {
    if (set_) to[first + place_] = value;
  }

 private:
  bool set_;
  LaneBits bits_;
  int place_;
};

DEKKO_INLINE int load_whole(Span<const int> from) { return from[lane_index()]; }
DEKKO_INLINE void store_whole(Span<int> to, int value) { to[lane_index()] = value; }

template <class T>
DEKKO_INLINE double load_doubles(Span<T> from, int n) {
  return load(from, lane_index() < n);
}

template <class T, class Value>
DEKKO_INLINE void store_first(Span<T> to, Value value, int n) {
  store_front(to, static_cast<T>(value), lane_index() < n);
}

template <class T>
DEKKO_INLINE double load_doubles(Span<T> from, int first, int end) {
  return lane_index() + first < end ? (from + lane_index())[first] : T{};
}
template <class T>
DEKKO_INLINE void store_first(Span<T> to, int value, int first, int end) {
  if (lane_index() + first < end) (to + lane_index())[first] = static_cast<T>(value);
}

DEKKO_INLINE void prefetch_bytes([[maybe_unused]] Span<const std::byte> from,
                                 [[maybe_unused]] int bytes) {
#if defined(__CUDA_ARCH__)
  const int place = 128 * lane_index();
  if (place < bytes) asm volatile("prefetch.global.L2 [%0];" ::"l"(address_of(from) + place));
#endif
}

DEKKO_INLINE void prefetch_rows([[maybe_unused]] Span<const std::byte> first,
                                [[maybe_unused]] int pitch, [[maybe_unused]] int rows,
                                [[maybe_unused]] int bytes) {
#if defined(__CUDA_ARCH__)
  if (lane_index() >= rows) return;
  const std::byte* const row = address_of(first) + lane_index() * pitch;
  for (const int place : {0, bytes / 2, bytes - 1})
    asm volatile("prefetch.global.L2 [%0];" ::"l"(row + place));
#endif
}

DEKKO_INLINE void store_where(Span<int> to, int first, int value, bool mask) {
  scatter(to, lane_index() + first, value, mask);
}

DEKKO_INLINE float load_block(Span<const float> from) { return *from; }

DEKKO_INLINE int load_bytes(Span<const std::uint8_t> from, int n) {
  return load(from, lane_index() < n);
}

template <class T>
DEKKO_INLINE int load_widened(Span<T> from, bool wanted, const void* /*end*/) {
  return static_cast<int>(load(from, wanted));
}

template <class T>
DEKKO_INLINE Lanes<T> gather_near(Span<T> from, int index) {
  return from[index & 1];
}

template <class T>
DEKKO_INLINE int gather_widened(Span<T> from, int index) {
  return static_cast<int>(from[index]);
}

template <class T>
DEKKO_INLINE Quad<float> gather_words(Span<T> from, int index) {
  static_assert(alignof(T) == alignof(Quad<float>));
  const T record = from[index];
  return bit_cast<Quad<float>>(record);
}

template <class T>
DEKKO_INLINE void prefetch(Span<T> /*element*/) {}

/// A real load, as CUDA's prefetches stop at the second cache.
template <class T>
DEKKO_INLINE int touch([[maybe_unused]] Span<T> element, [[maybe_unused]] bool wanted = true) {
  int word = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  static_assert(alignof(T) >= sizeof(word));
  asm volatile("{ .reg .pred p; setp.ne.s32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
               : "+r"(word)
               : "l"(address_of(element)), "r"(one_if(wanted)));
#elif defined(DEKKO_CHECK_BOUNDS)
  if (wanted) checked(element, 1);
#endif
  return word;
}

/// The compiler would drop loads that nothing depends on.
DEKKO_INLINE void await([[maybe_unused]] int touched) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  constexpr int unlikely = 0x12488421;
  if (touched == unlikely) __nanosleep(0);
#endif
}

DEKKO_INLINE void copy_bytes(Span<std::uint8_t> to, Span<const std::uint8_t> from, int n,
                             const std::uint8_t* /*end*/) {
  if (n > wave_width) return for_each(n, [&](unsigned i) { to[i] = from[i]; });
  if (const auto i = static_cast<unsigned>(lane_index()); lane_index() < n) to[i] = from[i];
  sync_wave();
}

DEKKO_INLINE void repeat_bytes(Span<std::uint8_t> to, int distance, int n) {
  const Span<const std::uint8_t> from = to - distance;
  const bool is_power_of_two = (distance & (distance - 1)) == 0;
  if ((distance >= n) | (is_power_of_two & (n <= 4 * wave_width))) {
    const int place_bits = distance >= n ? ~0 : distance - 1, lane = lane_index();
    if (n > wave_width) return for_each(n, [&](int i) { to[i] = from[i & place_bits]; });
    if (lane < n) to[lane] = from[lane & place_bits];
    return sync_wave();
  }
  // Long runs are most of a frame. Once bytes have covered a period of whole Quads, Quads repeat.
  const int period = distance << (4 - min(lowest_bit(static_cast<unsigned>(distance)), 4));
  const int lead = static_cast<int>(-reinterpret_cast<std::uintptr_t>(address_of(to)) % 16);
  const int head = lead + period, quads = n - head < 2 * wave_width ? 0 : (n - head) / 16;
  for_each(n - 16 * quads, [&](int step) {
    const auto i = static_cast<unsigned>(step < head ? step : step + 16 * quads);
    to[i] = from[is_power_of_two ? i & (distance - 1) : i % distance];
  });
  if (quads == 0) return;
  const Span<Quad<int>> run = span_cast<Quad<int>>(to + lead);
  const unsigned length = period / 16;
  for_each(quads, [&](unsigned i) {
    run[length + i] = run[is_power_of_two ? i & (length - 1) : i % length];
  });
}

DEKKO_INLINE void store_by_lane(Span<std::uint32_t> to, int stride,
                                const Kokkos::Array<Words, 8>& words) {
  const auto quads = span_cast<Quad<Words>>(to + lane_index() * stride);
  quads[0] = {words[0], words[1], words[2], words[3]};
  quads[1] = {words[4], words[5], words[6], words[7]};
}

}  // namespace dekko::kernel
