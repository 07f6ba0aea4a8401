/// Counter-based random numbers: a stream depends on its key alone, never on who ran before.
#pragma once

#include <cstdint>

#include "dekko/core/math.hpp"

namespace dekko::core {

/// `Word` is a 32-bit word, or lanes of them.
template <class Word>
struct FourWords {
  Word a, b, c, d;
};
using PhiloxBlock = FourWords<std::uint32_t>;

template <class Word>
struct WideProduct {
  Word high, low;
};

struct MultiplyWide {
  DEKKO_INLINE WideProduct<std::uint32_t> operator()(std::uint32_t x, std::uint32_t by) const {
    const std::uint64_t product = std::uint64_t{x} * by;
    return {static_cast<std::uint32_t>(product >> 32), static_cast<std::uint32_t>(product)};
  }
};

inline constexpr int philox_rounds = 10;

struct RoundKey {
  std::uint32_t low, high;
};

DEKKO_INLINE RoundKey philox_round_key(std::uint64_t key, int round) {
  return {static_cast<std::uint32_t>(key) + round * 0x9E3779B9U,
          static_cast<std::uint32_t>(key >> 32) + round * 0xBB67AE85U};
}

template <class Word, class Multiply>
DEKKO_INLINE void philox_round(FourWords<Word>& x, const RoundKey& key, Multiply multiply) {
  WideProduct<Word> first = multiply(x.a, 0xD2511F53);
  WideProduct<Word> second = multiply(x.c, 0xCD9E8D57);
  x = {second.high ^ (x.b ^ key.low), second.low, first.high ^ (x.d ^ key.high), first.low};
}

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
DEKKO_INLINE PhiloxBlock philox(PhiloxBlock x, std::uint64_t key) {
  for (int round = 0; round < philox_rounds; ++round) {
    philox_round(x, philox_round_key(key, round), MultiplyWide{});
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
