/// The loop over a tile that draws each run's read noise.
#pragma once

#include "sensor/kernels/streams.hpp"

namespace dekko::sensor {

/// Adds the read noises after the first, of which there is seldom one.
template <class Streams, class Noise>
DEKKO_INLINE void add_later_noises(const Plan& plan, int sources, const Streams& streams,
                                   Ints slots, Noise& noise) {
  if (sources < 2) return;
  Draw draw{slots, streams.start(slots)};
  DEKKO_ROLLED
  for (int i = 1; i < sources; ++i) {
    if (i % 2 == 0) draw.cursors = Streams::after(draw, 4);
    if (i % 2 == 0 || i == 1) streams.fill(draw);
    const WordPair words =
        i % 2 == 0 ? WordPair{draw.words.a, draw.words.b} : WordPair{draw.words.c, draw.words.d};
    noise.add(plan, i, Noise::radius_of(words.first), Noise::cosine_of(words.second));
  }
}

/// put_out(at, convert(at, noise)) for the runs of a tile. `Noise` is the ReadNoise of guarded.hpp
/// or exact.hpp, and `sources` is the plan's number of read noises.
template <class Noise, class Streams, bool SurelyNoisy = false, int Steps = 1, class Convert,
          class PutOut>
DEKKO_INLINE void for_each_noisy_run(const Plan& plan, const Tile& tile, int sources,
                                     const Convert& convert, const PutOut& put_out) {
  struct Pending {
    int first;
    WordPair words;
    decltype(Noise::radius_of(Words{})) radius, cosine;
    decltype(convert(SlotRun{}, Noise{})) converted;
  };
  const Streams streams(plan, tile, read_stream);
  FirstDraws<Streams> draws(streams);
  const bool is_noisy = SurelyNoisy || sources > 0;
  for_each_staged<Pending, Steps>(
      tile.length,
      [&](int first, Pending& pending) DEKKO_INLINE_LAMBDA {
        pending.first = first;
        const Draw draw = is_noisy ? draws.of({first, tile.length}) : Draw{};
        pending.words = {draw.words.a, draw.words.b};
        return true;
      },
      [&](Pending& pending)
          DEKKO_INLINE_LAMBDA { pending.radius = Noise::radius_of(pending.words.first); },
      [&](Pending& pending)
          DEKKO_INLINE_LAMBDA { pending.cosine = Noise::cosine_of(pending.words.second); },
      [&](Pending& pending) DEKKO_INLINE_LAMBDA {
        const SlotRun at{pending.first, tile.length};
        Noise noise;
        noise.clear();
        if (is_noisy) noise.add(plan, 0, pending.radius, pending.cosine);
        add_later_noises(plan, sources, streams, at.slots(), noise);
        pending.converted = convert(at, noise);
      },
      [&](Pending& pending) DEKKO_INLINE_LAMBDA {
        put_out(SlotRun{pending.first, tile.length}, pending.converted);
      });
}

/// The same for one run.
template <class Noise, class Streams>
DEKKO_INLINE Noise read_noise_of(const Plan& plan, const Tile& tile, const SlotRun& at) {
  Noise noise;
  noise.clear();
  if (plan.read_noise_count == 0) return noise;
  const Streams streams(plan, tile, read_stream);
  Draw draw{at.slots(), streams.start(at.slots())};
  streams.fill(draw);
  noise.add(plan, 0, Noise::radius_of(draw.words.a), Noise::cosine_of(draw.words.b));
  add_later_noises(plan, plan.read_noise_count, streams, draw.slots, noise);
  return noise;
}

}  // namespace dekko::sensor
