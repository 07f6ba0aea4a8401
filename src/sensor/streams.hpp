/// The generators of samplers.hpp, in lanes. A stream's state is one word, so that a site can wait
/// in a queue. `site` is each lane's index on the sensor.
///
///     start(site)                           the first state
///     pair(state, site)                     the next two words; advances all lanes
///     draw_while(state, site, active, f)    feeds words to f(word, taking) until it has returned
///                                           false in each active lane; returns the words taken
#pragma once

#include "core/wide_lanes.hpp"
#include "dekko/sensor/samplers.hpp"
#include "sensor/plan.hpp"

namespace dekko::sensor {

using core::Doubles;
using core::Floats;
using core::Ints;
using core::Mask;
using core::Words;

struct WordPair {
  Words first, second;
};

class XorshiftLanes {
 public:
  DEKKO_INLINE XorshiftLanes(const Plan& plan, const Tile& tile, std::uint32_t purpose)
      : seed_(plan.frame_seeds.of(plan.frame_number(tile))), purpose_(purpose) {}

  DEKKO_INLINE Words start(Words site) const {
    return detail::xorshift_start(detail::hash(seed_, site, purpose_));
  }

  DEKKO_INLINE WordPair pair(Words& state, Words /*site*/) const {
    const Words first = detail::xorshift_step(state);
    state = detail::xorshift_step(first);
    return {first, state};
  }

  template <class F>
  DEKKO_INLINE Ints draw_while(Words& state, Words /*site*/, Mask active, const F& f) const {
    // Four words settle nearly all of a wave at a usual dark signal, so the branch is predictable.
    Ints taken{};
    Words ahead = state;
    DEKKO_ROLLED
    do {
      for (int i = 0; i < 4; ++i) {
        ahead = detail::xorshift_step(ahead);
        state = active ? ahead : state;
        taken += core::one_if(active);
        active = active & f(ahead, active);
      }
    } while (core::any(active));
    return taken;
  }

 private:
  std::uint32_t seed_;
  std::uint32_t purpose_;
};

/// The state is the number of words drawn.
class PhiloxLanes {
 public:
  DEKKO_INLINE PhiloxLanes(const Plan& plan, const Tile& tile, std::uint32_t purpose)
      : keys_(plan.philox_keys), purpose_(purpose), frame_(plan.frame_number(tile)) {}

  DEKKO_INLINE Words start(Words /*site*/) const { return Words{}; }

  DEKKO_INLINE WordPair pair(Words& state, Words site) const {
    const core::FourWords<Words> words = block(state >> 2, site);
    const Mask late = (state & 2) != 0;
    const Mask odd = (state & 1) != 0;
    WordPair drawn{late ? words.c : words.a, late ? words.d : words.b};
    // Only a Poisson number that follows a multiplication can start at an odd word.
    if (core::any(odd)) {
      const Words after = block((state >> 2) + 1, site).a;
      drawn = {odd ? drawn.second : drawn.first, odd ? (late ? after : words.c) : drawn.second};
    }
    state += 2;
    return drawn;
  }

  template <class F>
  DEKKO_INLINE Ints draw_while(Words& state, Words site, Mask active, const F& f) const {
    Ints taken{};
    Words number = state >> 2;
    Ints used = core::as_ints(state & 3);
    DEKKO_ROLLED
    do {
      const core::FourWords<Words> words = block(number, site);
      const auto offer = [&](int place, Words word) {
        const Mask taking = active & (used <= place);
        const Mask goes_on = f(word, taking);
        taken += core::one_if(taking);
        active = active & (goes_on | !taking);
      };
      offer(0, words.a);
      offer(1, words.b);
      offer(2, words.c);
      offer(3, words.d);
      number += 1;
      used = Ints{};
    } while (core::any(active));
    state += core::as_words(taken);
    return taken;
  }

 private:
  DEKKO_INLINE core::FourWords<Words> block(Words number, Words site) const {
    return core::philox_lanes({number, core::splat_word(purpose_), site, core::splat_word(frame_)},
                              keys_);
  }

  const core::PhiloxKeys& keys_;
  std::uint32_t purpose_;
  std::uint32_t frame_;
};

}  // namespace dekko::sensor
