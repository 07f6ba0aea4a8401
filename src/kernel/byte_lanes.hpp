/// Copies by a whole wave, for decompression.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernel/wide_lanes.hpp"

/// Unrolls the next loop, of up to 32 rounds, so that the arrays it indexes stay in registers.
#if defined(__CUDA_ARCH__) || defined(__clang__)
#define DEKKO_UNROLLED _Pragma("unroll")
#elif defined(__CUDACC__)
#define DEKKO_UNROLLED
#else
#define DEKKO_UNROLLED _Pragma("GCC unroll 32")
#endif

namespace dekko::core {

/// How many bytes past its end a copy may overwrite.
inline constexpr int copy_padding = on_gpu ? 0 : 32;

using EightWords = Kokkos::Array<Words, 8>;

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)

DEKKO_INLINE void copy_bytes(std::uint8_t* to, const std::uint8_t* from, int n,
                             const std::uint8_t* /*end*/) {
  for_each(n, [&](int i) { to[i] = from[i]; });
}

DEKKO_INLINE void repeat_bytes(std::uint8_t* to, int distance, int n) {
  const std::uint8_t* const from = to - distance;
  if (distance == 1) {
    // Runs of zeros are most of a frame, so their middle is written in words.
    const int word = static_cast<int>(*from * 0x01010101U);
    const int lead = min(n, static_cast<int>(-reinterpret_cast<std::uintptr_t>(to) % 16));
    const int quads = (n - lead) / 16;
    const int lane = lane_index();
    if (lane < n - 16 * quads) to[lane < lead ? lane : lane + 16 * quads] = word;
    for_each(quads, [&](int i) {
      reinterpret_cast<Quad<int>*>(to + lead)[i] = {word, word, word, word};
    });
  } else if (distance >= n) {
    for_each(n, [&](int i) { to[i] = from[i]; });
  } else {
    for_each(n, [&](int i) { to[i] = from[static_cast<unsigned>(i) % distance]; });
  }
}

DEKKO_INLINE void store_by_lane(std::uint32_t* to, int stride, const EightWords& words) {
  auto* const quads = reinterpret_cast<Quad<Words>*>(to + lane_index() * stride);
  quads[0] = {words[0], words[1], words[2], words[3]};
  quads[1] = {words[4], words[5], words[6], words[7]};
}

#else

/// n bytes, between arrays that do not overlap. Reads nothing from `end` on.
DEKKO_INLINE void copy_bytes(std::uint8_t* to, const std::uint8_t* from, int n,
                             const std::uint8_t* end) {
  if (end - from < n + copy_padding) {
    memcpy(to, from, n);
    return;
  }
  int done = 0;
  do {
    memcpy(to + done, from + done, copy_padding);
    asm("" : "+r"(done));  // Keeps the loop from becoming a call.
  } while ((done += copy_padding) < n);
}

/// to[i] = to[i - distance] for i = 0 to n - 1, in that order.
DEKKO_INLINE void repeat_bytes(std::uint8_t* to, int distance, int n) {
  std::uint8_t* const end = to + n;
  if (distance == 1) {
    const Words run = splat_word(to[-1] * 0x01010101U);
    do {
      memcpy(to, &run, sizeof(run));
      asm("" : "+r"(to));
    } while ((to += sizeof(run)) < end);
    return;
  }
  // Each copy doubles the length of the period that is in place.
  const std::uint8_t* from = to - distance;
  for (; to - from < std::ptrdiff_t{sizeof(Words)} && to < end; to += to - from) {
    const auto part = load_vector<Words>(from);
    memcpy(to, &part, sizeof(part));
  }
  for (; to < end; to += sizeof(Words), from += sizeof(Words)) memcpy(to, from, sizeof(Words));
}

/// to[lane * stride + i] = words[i]. `to` is aligned to 16 bytes, and `stride` a multiple of 8.
DEKKO_INLINE void store_by_lane(std::uint32_t* to, int stride, const EightWords& words) {
#if defined(__AVX2__)
  // NOLINTBEGIN(portability-simd-intrinsics)
  const auto row = [&](int i) { return bit_cast<__m256>(words[i]); };
  const auto four = [&](int first, int lane) {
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

#endif

}  // namespace dekko::core
