/// The seed that xorshift gives each frame.
#pragma once

#include <cstdint>

#include "dekko/core/device.hpp"
#include "dekko/sensor/options.hpp"

namespace dekko::sensor {

class FrameSeeds {
 public:
  FrameSeeds() = default;
  explicit FrameSeeds(const SensorOptions& options)
      : burst_(options.frame_seeding == FrameSeeding::burst),
        start_(static_cast<std::uint32_t>(options.seed.value_or(0))) {
    if (burst_) start_ = add_byte(add_decimal(0x811C9DC5, start_), ':');
  }

  DEKKO_INLINE std::uint32_t of(std::uint32_t frame) const {
    return burst_ ? add_decimal(start_, frame) : start_ + frame * 0x9E3779B9U;
  }

 private:
  /// A step of FNV-1a.
  DEKKO_INLINE static std::uint32_t add_byte(std::uint32_t hash, std::uint32_t byte) {
    return (hash ^ byte) * 0x01000193U;
  }

  DEKKO_INLINE static std::uint32_t add_decimal(std::uint32_t hash, std::uint32_t number) {
    std::uint32_t place = 1;
    while (place <= number / 10) place *= 10;
    DEKKO_ROLLED
    for (; place > 0; place /= 10) hash = add_byte(hash, '0' + number / place % 10);
    return hash;
  }

  bool burst_ = false;
  std::uint32_t start_ = 0;  ///< The seed, or for a burst the hash of "seed:".
};

}  // namespace dekko::sensor
