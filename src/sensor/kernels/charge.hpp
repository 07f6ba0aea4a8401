/// The charge of a tile's sites, one component after another.
#pragma once

#include "sensor/kernels/poisson.hpp"

namespace dekko::sensor {

/// Whether the charge is a photo signal in float32 and one small dark signal for all sites.
inline bool has_plain_charge(const Plan& plan) {
  const Component& dark = plan.components[dark_image];
  const double dark_mean = dark.values.constant * dark.scale;
  return plan.component_count == first_extra_image &&
         TileMeans::kind_of(plan.components[photo_image]) == TileMeans::of_floats &&
         NarrowScale::can_hold(plan.components[photo_image].scale) && !dark.values.has_values() &&
         TileMeans::kind_of(dark) == TileMeans::alike && dark_mean >= 0 &&
         dark_mean < detail::rejection_from;
}

/// `Main` tells how it takes the photo and the dark signal. A plain kind takes only a plain charge.
template <class Arithmetic, class Streams, Components Main>
class ChargeSampler {
  using MainSampler = PoissonSampler<Arithmetic, Streams, Main>;

 public:
  static constexpr bool is_plain = MainSampler::is_plain;
  static constexpr int words = (tuning::longest_tile + MainSampler::Queues::words + 3) / 4 * 4;

  DEKKO_INLINE ChargeSampler(const Plan& plan, const Tile& tile, Span<int> memory)
      : plan_(plan), memory_(memory), has_extra_(components() > first_extra_image) {
    means_of(photo_image, tile).prefetch(tile.length);
    keeps_cursors_ = !is_plain && !is_small(means_of(dark_image, tile), tile.length);
    DEKKO_ROLLED
    for (int c = first_extra_image; c < components(); ++c)
      keeps_cursors_ |= !plan.components[c].deterministic;
  }

  /// The more arrays a site needs, the fewer sites the memory holds.
  DEKKO_INLINE int longest_part() const {
    constexpr int runs = tuning::longest_tile / kernel::wave_width;
    return kernel::wave_width * (has_extra_ ? runs / arrays : keeps_cursors_ ? runs / 2 : runs);
  }

  /// Takes a part of the tile.
  DEKKO_INLINE void sample(const Tile& part) const {
    const Streams streams(plan_, part, charge_stream);
    const Span<int> queues = memory_ + tuning::longest_tile;
    if (keeps_cursors_) {
      for_each_run(part.length, [&](const SlotRun& at) DEKKO_INLINE_LAMBDA {
        at.store(array(counts), Ints{});
        at.store(array(cursors), kernel::as_ints(streams.start(at.slots())));
      });
    } else {
      const TileMeans photo = means_of(photo_image, part), dark = means_of(dark_image, part);
      MainSampler(plan_, streams, photo, dark, array(counts), nullptr, queues).add_to(part.length);
    }
    DEKKO_ROLLED
    for (int c = keeps_cursors_ ? 0 : +first_extra_image; c < components(); ++c) {
      const TileMeans means = means_of(c, part);
      const bool deterministic = plan_.components[c].deterministic;
      if (c == first_extra_image) start_extra(part.length);
      if (!deterministic && !means.is_zero()) {
        PoissonSampler<Arithmetic, Streams, Components::single>(
            plan_, streams, means, means, array(counts), array(cursors), queues)
            .add_to(part.length);
      }
      if (c >= first_extra_image) add_to_extra(means, deterministic, part.length);
    }
  }

  struct Charge {
    Doubles electrons;
    Mask undone;
  };

  /// After `sample`, if there is no extra component. Negative if the site is left undone.
  DEKKO_INLINE Ints count(const SlotRun& at) const { return at.load(array(counts)); }

  /// After `sample`.
  DEKKO_INLINE Charge charge(const SlotRun& at) const {
    if (!has_extra_) return {kernel::to_double(count(at)), count(at) < 0};
    const Ints main = at.load(array(main_counts));
    return {kernel::to_double(main) + extra_sum(at), main < 0};
  }

 private:
  /// Each has an element for every slot. A count is negative once its site is left undone. The last
  /// three serve extra components: the count of photo and dark, and the words of the others' sum.
  enum Array { counts, cursors, main_counts, high_sums, low_sums, arrays };

  DEKKO_INLINE Span<int> array(Array which) const {
    return kernel::subspan(memory_, which * longest_part(), longest_part());
  }

  DEKKO_INLINE int components() const {
    return is_plain ? +first_extra_image : plan_.component_count;
  }

  DEKKO_INLINE TileMeans means_of(int component, const Tile& tile) const {
    const Component& own = plan_.components[component];
    const int plain_kind = component == photo_image ? +TileMeans::of_floats : +TileMeans::constant;
    return {own, is_plain ? plain_kind : TileMeans::kind_of(own), plan_.piece, tile};
  }

  /// Whether all n means are sound, and below `rejection_from`.
  DEKKO_INLINE static bool is_small(const TileMeans& means, int n) {
    Mask odd = kernel::no_lanes();
    for_each_run(means.all_alike() ? 1 : n, [&](const SlotRun& at) DEKKO_INLINE_LAMBDA {
      const Doubles scaled = means.scaled(at), mean = means.mean(at, scaled);
      odd |= !kernel::as_mask((scaled >= 0) & (mean >= 0) & (mean < detail::rejection_from));
    });
    return !kernel::any(odd);
  }

  DEKKO_INLINE Doubles extra_sum(const SlotRun& at) const {
    return kernel::from_words(at.load(array(high_sums)), at.load(array(low_sums)));
  }

  DEKKO_INLINE void store_extra(const SlotRun& at, Ints main_count, Doubles sum) const {
    at.store(array(main_counts), main_count);
    at.store(array(high_sums), kernel::high_word(sum));
    at.store(array(low_sums), kernel::low_word(sum));
    at.store(array(counts), Ints{});
  }

  DEKKO_INLINE void start_extra(int n) const {
    for_each_run(n, [&](const SlotRun& at) { store_extra(at, at.load(array(counts)), 0); });
  }

  /// Extra components are summed apart and in order, as a fractional one makes the sum round.
  DEKKO_INLINE void add_to_extra(const TileMeans& means, bool deterministic, int n) const {
    for_each_run(n, [&](const SlotRun& at) {
      const Doubles term =
          deterministic ? means.value(at) : kernel::to_double(at.load(array(counts)));
      const Mask fit = kernel::as_mask((term > lowest_mean) & (term < core::double_infinity));
      store_extra(at, at.load(array(main_counts)) | undone_if(!fit),
                  extra_sum(at) + core::max(term, Doubles(0)));
    });
  }

  const Plan& plan_;
  Span<int> memory_;
  bool has_extra_;
  /// Whether each component takes a pass of its own.
  bool keeps_cursors_;
};

}  // namespace dekko::sensor
