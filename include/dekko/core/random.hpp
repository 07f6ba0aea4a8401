/// Counter-based random numbers: a stream depends on its key alone, never on who ran before.
#pragma once

#include <cstdint>

#include "dekko/core/math.hpp"

namespace dekko::core {

struct PhiloxBlock {
  std::uint32_t a, b, c, d;
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
DEKKO_INLINE PhiloxBlock philox(PhiloxBlock x, std::uint64_t key) {
  auto key0 = static_cast<std::uint32_t>(key);
  auto key1 = static_cast<std::uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * x.a;
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * x.c;
    x = {static_cast<std::uint32_t>(second >> 32) ^ x.b ^ key0, static_cast<std::uint32_t>(second),
         static_cast<std::uint32_t>(first >> 32) ^ x.d ^ key1, static_cast<std::uint32_t>(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return x;
}

/// The stream of one item of a simulation, such as an event.
class RandomStream {
 public:
  DEKKO_INLINE RandomStream(std::uint64_t seed, std::uint64_t item) : seed_(seed), item_(item) {}

  DEKKO_INLINE std::uint32_t word() {
    if (drawn_ % 4 == 0) {
      const std::uint64_t block = drawn_ / 4;
      words_ = philox({static_cast<std::uint32_t>(block), static_cast<std::uint32_t>(block >> 32),
                       static_cast<std::uint32_t>(item_), static_cast<std::uint32_t>(item_ >> 32)},
                      seed_);
    } else {
      words_ = {words_.b, words_.c, words_.d, 0};
    }
    ++drawn_;
    return words_.a;
  }

  /// Strictly inside (0, 1).
  DEKKO_INLINE double uniform() { return (word() + 0.5) * 0x1p-32; }
  DEKKO_INLINE double uniform(double low, double high) { return low + (high - low) * uniform(); }
  /// From 0 to n - 1.
  DEKKO_INLINE int below(int n) { return static_cast<int>(uniform() * n); }
  DEKKO_INLINE double exponential() { return -log(uniform()); }
  DEKKO_INLINE double normal() {
    const double radius = sqrt(2 * exponential());
    return radius * sincos(2 * pi * uniform()).cos;
  }

 private:
  std::uint64_t seed_;
  std::uint64_t item_;
  std::uint64_t drawn_ = 0;
  PhiloxBlock words_{};
};

}  // namespace dekko::core
