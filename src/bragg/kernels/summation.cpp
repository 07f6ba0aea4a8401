// Pass A: one wave sums a slice. All sums of pixels are exact integers.
#include "bragg/kernels/passes.hpp"
#include "bragg/kernels/slice_queue.hpp"

namespace dekko::bragg {

using namespace kernel;

/// Pixels, the sum of their values, and the highest of them.
struct PartSum {
  int n = 0;
  std::int64_t sum = 0;
  std::int64_t highest = 0;
};

/// Sums a region. It takes a pixel's *level*: its key less the lowest readable one, as an unsigned
/// number. So a pixel outside the region can count as 0, and an unreadable one is too high.
template <class T>
class LevelSum {
 public:
  DEKKO_INLINE void add(Words level, Mask counts) {
    const Words counted = as_words(only(counts, as_ints(level)));
    wrapped_ += counted;
    if constexpr (sizeof(T) == 4) high_ += counted >> 16;
    highest_ = max(highest_, counted);
  }

  /// A strip has fewer than 2^16 pixels. The sum of their high halves says how often the plain sum
  /// has wrapped.
  DEKKO_INLINE void end_strip() {
    const std::int64_t high = sizeof(T) == 4 ? wrapping_sum(high_) * std::int64_t{65536} : 0;
    sum_ += high + (wrapping_sum(wrapped_) - static_cast<std::uint32_t>(high));
    wrapped_ = high_ = Words{};
  }

  /// `lowest` is the value of level 0.
  DEKKO_INLINE PartSum total(int n, std::int64_t lowest) const {
    return {n, sum_ + n * lowest,
            lowest + (reduce_max(centred(highest_)) + (std::int64_t{1} << 31))};
  }

 private:
  Words wrapped_{}, high_{}, highest_{};
  std::int64_t sum_ = 0;
};

struct RingSum : PartSum {
  std::int64_t squares = 0;

  DEKKO_INLINE double mean() const { return static_cast<double>(sum) / n; }
  DEKKO_INLINE double scatter() const {
    return max(static_cast<double>(squares) - static_cast<double>(sum) * mean(), 0.) / (n - 1);
  }
};

DEKKO_INLINE double clip_limit(const Rules& rules, double mean, double variance) {
  return mean + rules.clip_sigma * core::sqrt(variance) + 2 * rules.gain;
}

/// All that a wave finds in a slice's pixels. The rest is scalar code.
struct alignas(16) SliceSums {
  PartSum signal, gap, band;
  RingSum ring;  ///< What the clip has left.
  int place = 0;
  int flags = 0;
  bool is_crowded = false;

  DEKKO_INLINE Summed summed(const Rules& rules, const Stencil& stencil) const {
    Summed out{};
    out.background = out.intensity = out.variance = not_obtained();
    out.is_crowded = is_crowded;
    out.flags = flags;
    out.n_signal = signal.n;
    out.n_background = ring.n;
    if (ring.n < 10) {
      out.flags |= flag::no_background;
      return out;
    }
    out.background = ring.mean();
    out.intensity = static_cast<double>(signal.sum) - signal.n * out.background;
    out.variance = ring.scatter();
    const auto area = [](const Ellipse& e) { return core::pi * e.height2 * e.scale; };
    out.is_lopsided = ring.n < 0.75 * (area(stencil.ring_outside) - area(stencil.ring_inside));
    out.contrast = stored(contrast(rules, out, band));
    // One hot pixel is no spot.
    if (gap.n > 0)
      out.beside =
          stored(static_cast<double>(gap.sum - gap.highest) - (gap.n - 1) * out.background);
    return out;
  }

  DEKKO_INLINE static double contrast(const Rules& rules, const Summed& summed, PartSum band) {
    const double variance =
        max(rules.poisson(summed.background, summed.n_background), summed.variance);
    if (band.n > 0 &&
        static_cast<double>(band.highest) > clip_limit(rules, summed.background, variance)) {
      band.sum -= band.highest;
      --band.n;
    }
    if (band.n < 4) return 0;
    double excess = static_cast<double>(band.sum) - band.n * summed.background;
    // A spot that is drawn out into an arc puts its own tails there.
    if (summed.intensity > 3 * core::sqrt(variance * summed.n_signal))
      excess -= clamp(excess, -0.15 * summed.intensity, 0.15 * summed.intensity);
    return excess / core::sqrt(band.n * max(1 - 1. * band.n / summed.n_background, 0.5));
  }
};

template <class T>
class SliceSummer {
 public:
  DEKKO_INLINE SliceSummer(const SliceBatch& batch, int place, Span<int> memory)
      : place_(place),
        pixels_(batch.pixels),
        rules_(batch.rules),
        site_(batch.sites[place]),
        stencil_(batch.stencils[place]),
        frame_(pixels_.frame_as<T>(site_.frame)),
        regions_(batch, place, stencil_.ring_box, memory) {}

  /// One lane puts each result into `sums` as soon as it is known, which frees the registers.
  DEKKO_INLINE void run(SliceSums& sums) {
    // Two Gaussians that are further apart, in sigmas, overlap by less than 3 in 10^5.
    constexpr double crowding = 6.5;
    regions_.draw<true>();
    const bool is_crowded =
        regions_.mark_neighbours() < crowding * crowding && rules_.overlap == Overlap::fit;
    const int flags = settle_bits();
    once([&] { sums = {{}, {}, {}, {}, place_, flags, is_crowded}; });
    sum_regions(sums);
  }

 private:
  /// Takes the bad pixels out of all regions and the foreign ones out of the ring and the gap. The
  /// plane of bad pixels becomes the band: the part of the ring at the spot's own radius. That of
  /// the foreign ones becomes the part of the signal region that is summed.
  DEKKO_INLINE int settle_bits() const {
    const double half = stencil_.band_half, slope = stencil_.band_slope;
    const int excluded = rules_.excludes() ? ~0 : 0;
    Ints masked{}, foreign{};
    regions_.for_each_strip(stencil_.ring_box, [&](const Regions::Strip& strip) {
      for_each_step(Regions::ring_rows(stencil_.ring_box), [&](int first, Mask /*live*/) {
        const Ints signal = load_whole(strip.signal + first), bad = load_whole(strip.bad + first);
        const Ints taken = load_whole(strip.foreign + first);
        const Ints ring = load_whole(strip.outer + first) & ~(bad | taken);
        const Doubles centre =
            site_.x + slope * (to_double(stencil_.ring_box.top + first + lane_index()) - site_.y);
        const Interval band{to_int(core::floor(centre - half)) + 1,
                            to_int(core::floor(centre + half)) + 1};
        masked |= signal & bad;
        foreign |= signal & taken;
        store_whole(strip.signal + first, signal & ~bad);
        store_whole(strip.foreign + first, signal & ~(bad | (taken & excluded)));
        store_whole(strip.outer + first, ring);
        store_whole(strip.gap + first, load_whole(strip.gap + first) & ~(bad | taken));
        store_whole(strip.bad + first, ring & bits_of(band, strip.left));
      });
    });
    sync_wave();
    return (any(masked != 0) ? flag::incomplete : 0) | (any(foreign != 0) ? flag::overlap : 0);
  }

  DEKKO_INLINE Box gap_box() const {
    const int more = static_cast<int>(rules_.ring_gap) + 1;
    const Box& box = stencil_.signal_box;
    return Box{box.left - more, box.top - more, box.right + more, box.bottom + more} &
           stencil_.ring_box;
  }

  /// f(key, row, bit) over the part of `box` in a strip. `bit` has each lane's bit of a
  /// plane's word, or none beyond the box.
  template <int Rows = tuning::rows_at_once, class F>
  DEKKO_INLINE void visit(const Box& box, int left, const F& f) const {
    const int end = min(box.right, left + 32), columns = pixels_.extent.right;
    const int top = box.top - stencil_.ring_box.top, bottom = top + box.height();
    const int flip = pixels_.flip;
    const void* const stack_end = pixels_.end;
    DEKKO_ROLLED
    for (int column = max(box.left, left); column < end; column += wave_width) {
      const Mask inside = lanes_before(column, end);
      const Ints bit =
          only(inside, as_ints(splat_word(1) << as_words((column - left + lane_index()) & 31)));
      const int back =
          tuning::repeats_pixels && column + for_each_worker() >= end ? for_each_worker() : 0;
      const Span<const T> first = frame_ + (box.top * columns + column - back);
      const int last = (box.height() - 1) * columns;  // Rows beyond the box repeat this one.
      DEKKO_ROLLED
      for (int row = top, line = 0; row < bottom; row += Rows, line += Rows * columns) {
        Kokkos::Array<Ints, Rows> keys;
        for (int k = 0; k < Rows; ++k) {
          const auto at = static_cast<unsigned>(k == 0 ? line : min(line + k * columns, last));
          keys[k] =
              load_widened(first + at, tuning::repeats_pixels ? all_lanes() : inside, stack_end) ^
              flip;
        }
        for (int k = 0; k < Rows; ++k) f(keys[k], row + k, bit);
      }
    }
  }

  DEKKO_INLINE Words level_of(Ints key) const {
    return as_words(key) - static_cast<std::uint32_t>(pixels_.lowest_key);
  }
  DEKKO_INLINE std::int64_t lowest_value() const { return pixels_.lowest_key + pixels_.bias; }
  DEKKO_INLINE bool is_readable(std::int64_t value) const {
    return value <= pixels_.highest_key + pixels_.bias;
  }

  /// Takes the pixels that are unreadable or above `ceiling` out of all regions. Few slices have
  /// any, so the sums do not test each pixel, and are taken again if they meet one. Returns the
  /// flags that the signal region's give.
  DEKKO_INLINE int strike_out(const Box& box, int ceiling) const {
    int unreadable = 0, overloaded = 0;
    regions_.for_each_strip(box, [&](const Regions::Strip& strip) {
      visit<1>(box, strip.left, [&](Ints key, int row, Ints bit) {
        const Mask is_struck = (bit != 0) & ((key > ceiling) | (key < pixels_.lowest_key));
        if (!any(is_struck)) return;
        const auto bits = [&](Mask lanes) {
          return static_cast<int>(wrapping_sum(as_words(only(lanes, bit))));
        };
        const int struck = bits(is_struck);
        unreadable |= strip.signal[row] & struck;
        overloaded |= strip.foreign[row] & bits(key > ceiling);
        sync_wave();
        once([&] {
          for (const Span<int> plane : {strip.outer, strip.bad, strip.foreign, strip.gap})
            plane[row] &= ~struck;
        });
      });
    });
    return (unreadable != 0 ? flag::incomplete : 0) | (overloaded != 0 ? flag::overload : 0);
  }

  struct Counts {
    int signal = 0, gap = 0, ring = 0, band = 0;
  };

  DEKKO_INLINE Counts count_pixels() const {
    Counts counts;
    regions_.for_each_strip(stencil_.ring_box, [&](const Regions::Strip& strip) {
      for_each_step(stencil_.ring_box.height(), [&](int first, Mask live) {
        const auto add = [&](Span<const int> plane, int& n, Span<const int> other_plane,
                             int& other_n) {
          const auto in = [&](Span<const int> words) {
            return count_bits(only(live, load_whole(words + first)));
          };
          const std::uint32_t both = wrapping_sum(as_words(in(plane) | in(other_plane) << 16));
          n += static_cast<int>(both & 0xFFFF);
          other_n += static_cast<int>(both >> 16);
        };
        add(strip.foreign, counts.signal, strip.gap, counts.gap);
        add(strip.outer, counts.ring, strip.bad, counts.band);
      });
    });
    return counts;
  }

  /// False if it has met an unreadable pixel.
  DEKKO_INLINE bool sum_inside(const Counts& n, SliceSums& sums) const {
    const Box box = gap_box() & pixels_.extent;
    LevelSum<T> signal_sum, gap_sum;
    Words highest{};
    if (!box.empty()) {
      regions_.for_each_strip(box, [&](const Regions::Strip& strip) {
        visit(box, strip.left, [&](Ints key, int row, Ints bit) {
          signal_sum.add(level_of(key), (strip.foreign[row] & bit) != 0);
          gap_sum.add(level_of(key), (strip.gap[row] & bit) != 0);
          highest = max(highest, as_words(only(bit != 0, as_ints(level_of(key)))));
        });
        signal_sum.end_strip();
        gap_sum.end_strip();
      });
    }
    const PartSum signal = signal_sum.total(n.signal, lowest_value()),
                  gap = gap_sum.total(n.gap, lowest_value());
    once([&] {
      sums.signal = signal;
      sums.gap = gap;
    });
    return is_readable(lowest_value() + reduce_max(centred(highest)) + (std::int64_t{1} << 31));
  }

  /// Returns the lowest value.
  DEKKO_INLINE std::int64_t sum_ring(const Counts& n, RingSum& all, PartSum& in_band) const {
    // Squares are exact up to this value. A background beyond it is taken to be Poisson's.
    constexpr int squarable = 1 << 21;
    const auto top = static_cast<int>(squarable - pixels_.bias);
    const auto bottom = static_cast<int>(max<std::int64_t>(-squarable - pixels_.bias, INT_MIN));
    const int zero = pixels_.flip;
    const Box box = stencil_.ring_box & pixels_.extent;
    LevelSum<T> ring, band;
    IntegerSum squares;
    Ints smallest = splat(INT_MAX);
    regions_.for_each_strip(box, [&](const Regions::Strip& strip) {
      visit(box, strip.left, [&](Ints key, int row, Ints bit) {
        const Mask counts = (strip.outer[row] & bit) != 0;
        ring.add(level_of(key), counts);
        band.add(level_of(key), (strip.bad[row] & bit) != 0);
        smallest = min(smallest, blend(counts, key, splat(INT_MAX)));
        const Ints bounded = sizeof(T) < 4 ? key : clamp(key, splat(bottom), splat(top));
        squares.add_square(only(counts, bounded - zero));
      });
      ring.end_strip();
      band.end_strip();
    });
    all = {ring.total(n.ring, lowest_value()), squares.total()};
    in_band = band.total(n.band, lowest_value());
    return reduce_min(smallest) + pixels_.bias;
  }

  /// Whether Poisson's scatter alone covers the highest pixel, by a test without a division.
  DEKKO_INLINE bool is_plainly_unclipped(const RingSum& ring) const {
    const auto sum = static_cast<double>(ring.sum);
    const double excess =
        core::abs((static_cast<double>(ring.highest) - 2 * rules_.gain) * ring.n - sum) +
        1e-12 * sum;
    return excess * excess <
           0.999 * rules_.clip_sigma * rules_.clip_sigma * rules_.gain * sum * ring.n;
  }

  /// The highest value that the clip leaves, of a ring with two pixels or more.
  DEKKO_INLINE double clip_of(const RingSum& ring, std::int64_t lowest) const {
    // Noise scatters to both sides, and a stray spot only upwards.
    const double depth = (ring.mean() - static_cast<double>(lowest)) / 1.5;
    const double level = max(ring.mean(), 0.);
    return core::floor(
        clip_limit(rules_, level, max(rules_.gain * level, min(ring.scatter(), depth * depth))));
  }

  /// Each round of the clip reads the ring again under a lower ceiling. Most slices need one.
  DEKKO_INLINE void sum_regions(SliceSums& sums) const {
    const Box box = stencil_.ring_box & pixels_.extent;
    if (box.empty()) return;
    bool is_checked = false;
    DEKKO_ROLLED
    for (int round = 0;; is_checked = true) {
      const Counts n = count_pixels();
      const bool readable_inside = round > 0 || sum_inside(n, sums);
      RingSum ring;
      PartSum band;
      const std::int64_t lowest = sum_ring(n, ring, band);
      once([&] {
        sums.ring = ring;
        if (round == 0) sums.band = band;
      });
      const bool is_clean = is_checked || (readable_inside && is_readable(ring.highest));
      int ceiling = pixels_.highest_key;
      if (is_clean) {
        if (uniform(ring.n < 2 || round++ == 10 || is_plainly_unclipped(ring))) return;
        const double limit = clip_of(ring, lowest);
        if (uniform(static_cast<double>(ring.highest) <= limit)) return;
        ceiling = static_cast<int>(limit - static_cast<double>(pixels_.bias));
      }
      const int flags = strike_out(box, ceiling);
      if (!is_clean) once([&] { sums.flags |= flags; });
    }
  }

  int place_;
  const Pixels& pixels_;
  const Rules& rules_;
  const Site& site_;
  const Stencil& stencil_;
  Span<const T> frame_;
  Regions regions_;
};

template <class T>
struct SumKernel {
  SliceBatch batch;
  SumScratch scratch;

  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    for_each_slice<SliceSums>(
        batch, &batch.status->queues.taken_sums, &Stencil::ring_box, scratch.waves,
        [&](int place, SliceSums& sums) {
          const Span<int> memory = scratch.of(wave, Regions::words(batch.stencils[place].ring_box));
          SliceSummer<T>(batch, place, memory).run(sums);
          return true;
        },
        [&](const SliceSums& sums) {
          batch.summed[sums.place] = sums.summed(batch.rules, batch.stencils[sums.place]);
        });
  }
};

void sum_slices(const ExecutionSpace& exec, const SliceBatch& batch, Buffer<int>& scratch,
                int words) {
  const auto memory = SumScratch::reserve(exec, scratch, words, resident_waves(exec, summing));
  const auto launch = [&](const auto& kernel) {
    launch_waves<summing>("dekko::integrate::sum", exec, memory.waves, kernel);
  };
  if (batch.pixels.bytes == 4) return launch(SumKernel<std::uint32_t>{batch, memory});
  if (batch.pixels.bytes == 2) return launch(SumKernel<std::uint16_t>{batch, memory});
  launch(SumKernel<std::uint8_t>{batch, memory});
}

}  // namespace dekko::bragg
