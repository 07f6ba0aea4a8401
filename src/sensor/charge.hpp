/// The charge of a tile's sites, one component after another. All sites make their first attempt
/// side by side; those that the squeeze does not settle are packed into a queue, so that the costly
/// test runs on full waves.
#pragma once

#include <climits>

#include "sensor/exact.hpp"

namespace dekko::sensor {

/// A wave's arrays, each with an element for every site of the tile.
struct TileMemory {
  static constexpr int words = 6 * (longest_tile + core::lane_padding);
  static_assert(9 * (longest_tile_with_extra + core::lane_padding) <= words);

  DEKKO_INLINE TileMemory(int* memory, int tile_length)
      : memory_(memory), stride_(tile_length + core::lane_padding) {}

  DEKKO_INLINE int* states() const { return memory_; }
  /// Negative once the site is left undone.
  DEKKO_INLINE int* counts() const { return memory_ + stride_; }

  DEKKO_INLINE int* queued_slots() const { return memory_ + 2 * stride_; }
  DEKKO_INLINE int* queued_states() const { return memory_ + 3 * stride_; }
  DEKKO_INLINE int* queued_means(int half) const { return memory_ + (4 + half) * stride_; }

  /// With extra components only: the count of photo and dark, and the words of the others' sum.
  DEKKO_INLINE int* main_counts() const { return memory_ + 6 * stride_; }
  DEKKO_INLINE int* extra_sums(int half) const { return memory_ + (7 + half) * stride_; }

 private:
  int* memory_;
  int stride_;
};

template <class Arithmetic, class Streams>
class ChargeSampler {
 public:
  DEKKO_INLINE ChargeSampler(const Plan& plan, const Tile& tile, const TileMemory& memory)
      : plan_(plan),
        tile_(tile),
        memory_(memory),
        streams_(plan, tile, charge_stream),
        first_site_(plan.site_index(tile)) {}

  DEKKO_INLINE void sample() const {
    steps([&](int first) {
      core::store_whole(memory_.states() + first, core::as_ints(streams_.start(sites(first))));
      core::store_whole(memory_.counts() + first, Ints{});
    });
    DEKKO_ROLLED
    for (int c = 0; c < plan_.component_count; ++c) {
      if (c == first_extra_image) start_extra();
      if (!plan_.components[c].deterministic) add_draws(plan_.components[c]);
      if (c >= first_extra_image) add_to_extra(plan_.components[c]);
    }
  }

  struct Charge {
    Doubles electrons;
    Mask undone;
  };

  /// Of the sites from `first` on, after `sample`.
  DEKKO_INLINE Charge charge(int first) const {
    if (plan_.component_count <= first_extra_image) {
      const Ints count = core::load_whole(memory_.counts() + first);
      return {core::to_double(count), count < 0};
    }
    const Ints count = core::load_whole(memory_.main_counts() + first);
    return {core::to_double(count) + extra_sum(first), count < 0};
  }

  DEKKO_INLINE Words sites(int first) const {
    return core::as_words(core::lane_index()) + (first_site_ + first);
  }

  template <class F>
  DEKKO_INLINE void steps(const F& f) const {
    DEKKO_ROLLED
    for (int first = 0; first < tile_.length; first += core::wave_width) f(first);
  }

 private:
  /// Stays negative whatever counts are added to it.
  DEKKO_INLINE static Ints undone() { return core::splat(INT_MIN); }

  /// Adds a Poisson number to each count.
  DEKKO_INLINE void add_draws(const Component& component) const {
    const Plane& values = component.values;
    const std::int64_t place = values.place(tile_.frame, tile_.row, tile_.column);
    if (values.column_stride == 0 && component.factors == nullptr) {
      const double value = values.at(place);
      const double mean = value * component.scale;
      if (value == 0) return;
      if (mean > 0 && mean < detail::rejection_from) return add_small_draws(mean);
    }
    const double* const factors =
        component.factors != nullptr ? component.factors + plan_.piece.map_place(tile_) : nullptr;
    int queued = 0;
    steps([&](int first) {
      const int left = tile_.length - first;
      const Doubles value = values.lanes(place, first, left);
      Doubles mean = value * component.scale;
      if (factors != nullptr) mean = mean * core::load_doubles(factors + first, left);
      queued += first_attempt(first, value, mean, queued);
    });
    core::sync_wave();
    DEKKO_ROLLED
    while (queued > 0) queued = attempt_queued(queued);
  }

  /// For a mean that all sites share, such as a plain dark signal.
  DEKKO_INLINE void add_small_draws(double mean) const {
    const typename Arithmetic::Product start(mean);
    steps([&](int first) {
      Words state = core::as_words(core::load_whole(memory_.states() + first));
      const Ints count = multiply(start, state, first, core::lanes_before(first, tile_.length),
                                  core::load_whole(memory_.counts() + first));
      core::store_whole(memory_.states() + first, core::as_ints(state));
      core::store_whole(memory_.counts() + first, count);
    });
  }

  DEKKO_INLINE Ints multiply(typename Arithmetic::Product product, Words& state, int first,
                             Mask small, Ints count) const {
    const Ints factors = streams_.draw_while(state, sites(first), small, [&](Words word, Mask on) {
      return product.multiply(word, on);
    });
    const Mask uncertain = small & product.uncertain(factors);
    return uncertain ? undone() : count + (factors - core::one_if(small));
  }

  /// Returns how many sites it adds to the queue.
  DEKKO_INLINE int first_attempt(int first, Doubles value, Doubles mean, int queued) const {
    const Mask fit = core::as_mask((value >= 0) & (mean < Arithmetic::mean_limit));
    const Mask live = fit & core::lanes_before(first, tile_.length);
    const Mask large = live & core::as_mask(mean >= detail::rejection_from);
    const Mask small = live & core::as_mask(mean > 0) & !large;
    Words state = core::as_words(core::load_whole(memory_.states() + first));
    Ints count = fit ? core::load_whole(memory_.counts() + first) : undone();
    int added = 0;
    if (core::any(large)) {
      const QueuedMean waiting = Arithmetic::queued(mean);
      Words after = state;
      const Verdict verdict = Arithmetic::squeeze(waiting, streams_.pair(after, sites(first)));
      const Mask settled = large & verdict.accepted;
      added = enqueue(large & !settled, queued, core::lane_index() + first, state, waiting);
      count += settled ? verdict.count : Ints{};
      state = settled ? after : state;
    }
    if (core::any(small)) {
      count = multiply(typename Arithmetic::Product(mean), state, first, small, count);
    }
    core::store_whole(memory_.states() + first, core::as_ints(state));
    core::store_whole(memory_.counts() + first, count);
    return added;
  }

  DEKKO_INLINE int enqueue(Mask waiting, int at, Ints slot, Words state, QueuedMean mean) const {
    const core::Compaction packed(waiting);
    packed.store(memory_.queued_slots() + at, slot);
    packed.store(memory_.queued_states() + at, core::as_ints(state));
    packed.store(memory_.queued_means(0) + at, mean.first);
    packed.store(memory_.queued_means(1) + at, mean.second);
    return packed.count();
  }

  /// One whole attempt for each queued site. Returns how many remain, at the front of the queue.
  DEKKO_INLINE int attempt_queued(int queued) const {
    int remaining = 0;
    core::for_each_step(queued, [&](int first, Mask live) {
      const Ints slot = core::load(memory_.queued_slots() + first, live);
      Words state = core::as_words(core::load(memory_.queued_states() + first, live));
      const QueuedMean mean{core::load(memory_.queued_means(0) + first, live),
                            core::load(memory_.queued_means(1) + first, live)};
      const Ints count = core::gather(memory_.counts(), slot);
      core::sync_wave();
      const WordPair words = streams_.pair(state, core::as_words(slot) + first_site_);
      const Verdict verdict = Arithmetic::attempt(mean, words, live);
      const Ints sum = count + (verdict.accepted ? verdict.count : Ints{});
      // Writing every live lane spares a CPU the masks; a site that stays queued is unchanged.
      core::scatter(memory_.counts(), slot, verdict.uncertain ? undone() : sum, live);
      core::scatter(memory_.states(), slot, core::as_ints(state), live);
      remaining +=
          enqueue(live & !(verdict.accepted | verdict.uncertain), remaining, slot, state, mean);
      core::sync_wave();
    });
    return remaining;
  }

  DEKKO_INLINE Doubles extra_sum(int first) const {
    return core::from_words(core::load_whole(memory_.extra_sums(0) + first),
                            core::load_whole(memory_.extra_sums(1) + first));
  }

  DEKKO_INLINE void store_extra(int first, Ints main_count, Doubles sum) const {
    core::store_whole(memory_.main_counts() + first, main_count);
    core::store_whole(memory_.extra_sums(0) + first, core::high_word(sum));
    core::store_whole(memory_.extra_sums(1) + first, core::low_word(sum));
    core::store_whole(memory_.counts() + first, Ints{});
  }

  DEKKO_INLINE void start_extra() const {
    steps([&](int first) { store_extra(first, core::load_whole(memory_.counts() + first), 0); });
  }

  /// Extra components are summed apart and in order, as a fractional one makes the sum round.
  DEKKO_INLINE void add_to_extra(const Component& component) const {
    const std::int64_t place = component.values.place(tile_.frame, tile_.row, tile_.column);
    steps([&](int first) {
      const Doubles term = component.deterministic
                               ? component.values.lanes(place, first, tile_.length - first)
                               : core::to_double(core::load_whole(memory_.counts() + first));
      const Mask fit = core::as_mask((term >= 0) & (term < core::double_infinity));
      store_extra(first, fit ? core::load_whole(memory_.main_counts() + first) : undone(),
                  extra_sum(first) + term);
    });
  }

  const Plan& plan_;
  const Tile& tile_;
  TileMemory memory_;
  Streams streams_;
  std::uint32_t first_site_;
};

}  // namespace dekko::sensor
