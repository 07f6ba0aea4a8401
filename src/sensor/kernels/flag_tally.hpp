#pragma once

#include "sensor/kernels/plan.hpp"

namespace dekko::sensor {

/// Counts a tile's sites with each of the first `flag_bits` flags.
class FlagTally {
 public:
  /// Of the higher bits, `flags` may have only the eighth.
  DEKKO_INLINE void add(kernel::Mask live, kernel::Ints flags) {
    // The product moves bit i to bit 8 i.
    static_assert(std::max(tuning::longest_tile, tuning::readout_stretch) / kernel::wave_width <
                  256);
    tallies_ += kernel::only(live, (flags * 0x00204081) & 0x01010101);
  }

  /// Calls f(bit, sites) for each flag, as scalar code, unless no site has any.
  template <class F>
  DEKKO_INLINE void for_each_count(const F& f) const {
    if (!kernel::any(tallies_ != 0)) return;
    DEKKO_ROLLED
    for (int bit = 0; bit < flag_bits; ++bit) {
      const int sites = kernel::reduce_sum((tallies_ >> (8 * bit)) & 0xFF);
      kernel::once([&f, bit, sites] { f(bit, sites); });
    }
  }

  DEKKO_INLINE void finish(const Plan& plan, std::int64_t frame) const {
    for_each_count([&plan, frame](int bit, int sites) { plan.tally(frame, bit, sites); });
  }

 private:
  kernel::Ints tallies_{};  ///< A byte for each flag.
};

}  // namespace dekko::sensor
