// Pass A: one wave sums a slice. All sums of pixels are exact integers.
#include "bragg/kernels/passes.hpp"
#include "bragg/kernels/regions.hpp"

namespace dekko::bragg {

using namespace kernel;

/// Pixels, and the sum of their values.
struct PixelSum {
  int n = 0;
  std::int64_t sum = 0;
};

/// Sums the keys of one strip, which has fewer than 2^16 pixels. The sum of their high halves says
/// how often the plain sum has wrapped.
template <class T>
class KeySum {
 public:
  DEKKO_INLINE void add(Ints key, Mask counts) {
    const Ints counted = select(counts, key, splat(0));
    n_ += one_if(counts);
    wrapped_ += as_words(counted);
    if constexpr (sizeof(T) == 4) high_ += counted >> 16;
  }

  DEKKO_INLINE void add_to(PixelSum& total, std::int64_t bias) const {
    const auto n = static_cast<int>(wrapping_sum(as_words(n_)));
    std::int64_t high = 0;
    if constexpr (sizeof(T) == 4) {
      high = static_cast<int>(wrapping_sum(as_words(high_))) * std::int64_t{65536};
    }
    total.n += n;
    total.sum += high + (wrapping_sum(wrapped_) - static_cast<std::uint32_t>(high)) + n * bias;
  }

 private:
  Ints n_{}, high_{};
  Words wrapped_{};
};

/// The pixels of the ring that the clip has left.
struct RingSum : PixelSum {
  double scatter = 0;
};

/// The readable pixels of a region, and the highest of them.
struct PartSum : PixelSum {
  std::int64_t highest = 0;
};

template <class T>
class SliceSummer {
 public:
  DEKKO_INLINE SliceSummer(const SliceBatch& batch, int place, Span<int> memory)
      : pixels_(batch.pixels),
        rules_(batch.rules),
        site_(batch.sites[place]),
        stencil_(batch.stencils[place]),
        frame_(pixels_.frame_as<T>(site_.frame)),
        regions_(batch, place, stencil_.ring_box, memory) {}

  DEKKO_INLINE Summed run() {
    // Two Gaussians that are further apart, in sigmas, overlap by less than 3 in 10^5.
    constexpr double crowding = 6.5;
    regions_.draw<true>();
    Summed out{};
    out.background = out.intensity = out.variance = not_obtained();
    out.is_crowded =
        regions_.mark_neighbours() < crowding * crowding && rules_.overlap == Overlap::fit;
    out.flags = settle_bits();
    const PixelSum signal = sum_signal(out.flags);
    out.n_signal = signal.n;
    const RingSum ring = clipped_ring();
    out.n_background = ring.n;
    if (ring.n < 10) {
      out.flags |= flag::no_background;
      return out;
    }
    out.background = static_cast<double>(ring.sum) / ring.n;
    out.intensity = static_cast<double>(signal.sum) - signal.n * out.background;
    out.variance = ring.scatter;
    const auto area = [](const Ellipse& e) { return core::pi * e.height2 * e.scale; };
    out.is_lopsided = ring.n < 0.75 * (area(stencil_.ring_outside) - area(stencil_.ring_inside));
    out.contrast = stored(contrast(out));
    const PartSum gap = sum_part(gap_box(), &Regions::Strip::gap);
    // One hot pixel is no spot.
    if (gap.n > 0)
      out.beside =
          stored(static_cast<double>(gap.sum - gap.highest) - (gap.n - 1) * out.background);
    return out;
  }

 private:
  /// Takes the bad pixels out of all regions and the foreign ones out of the ring and the gap. The
  /// plane of bad pixels becomes the band: the part of the ring at the spot's own radius.
  DEKKO_INLINE int settle_bits() const {
    const double per_ux = 1 / (core::abs(site_.ux) > 1e-4 ? site_.ux : 1e-4);
    const double half = band_reach(stencil_) * core::abs(per_ux), slope = -site_.uy * per_ux;
    Ints masked{}, foreign{};
    regions_.for_each_strip(stencil_.ring_box, [&](const Regions::Strip& strip) {
      for_each_step(stencil_.ring_box.height(), [&](int first, Mask /*live*/) {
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

  DEKKO_INLINE double contrast(const Summed& summed) const {
    PartSum band = sum_part(stencil_.ring_box, &Regions::Strip::bad);
    const double variance =
        max(rules_.poisson(summed.background, summed.n_background), summed.variance);
    if (band.n > 0 && static_cast<double>(band.highest) > clip_limit(summed.background, variance)) {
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

  DEKKO_INLINE double clip_limit(double mean, double variance) const {
    return mean + rules_.clip_sigma * core::sqrt(variance) + 2 * rules_.gain;
  }

  /// f(key, wanted, row, bit) over the part of `box` in a strip, for the pixels that are set in
  /// `plane`. `bit` has each lane's bit of a plane's word.
  template <class F>
  DEKKO_INLINE void visit(const Box& box, int left, Span<const int> plane, const F& f) const {
    const int end = min(box.right, left + 32), columns = pixels_.extent.right;
    const int top = box.top - stencil_.ring_box.top, bottom = top + box.height();
    const int flip = pixels_.flip;
    const void* const stack_end = pixels_.end;
    DEKKO_ROLLED
    for (int column = max(box.left, left); column < end; column += wave_width) {
      const Words shifted = splat_word(1) << as_words((column - left + lane_index()) & 31);
      const Ints bit = select(lanes_before(column, end), as_ints(shifted), splat(0));
      Span<const T> line = frame_ + box.top * columns + column;
      for (int row = top; row < bottom; ++row, line += columns) {
        const Mask wanted = (plane[row] & bit) != 0;
        f(load_widened(line, wanted, stack_end) ^ flip, wanted, row, bit);
      }
    }
  }

  DEKKO_INLINE PixelSum sum_signal(int& flags) const {
    PixelSum total;
    const Box box = stencil_.signal_box & pixels_.extent;
    if (box.empty()) return total;
    const int excluded = rules_.excludes() ? ~0 : 0;
    const int lowest = pixels_.lowest_key, highest = pixels_.highest_key;
    Mask unreadable{}, overloaded{};
    regions_.for_each_strip(box, [&](const Regions::Strip& strip) {
      KeySum<T> sum;
      visit(box, strip.left, strip.signal, [&](Ints key, Mask wanted, int row, Ints bit) {
        const Mask counts = wanted & (((strip.foreign[row] & excluded) & bit) == 0);
        const Mask high = key > highest, outside = high | (key < lowest);
        unreadable |= wanted & outside;
        overloaded |= counts & high;
        sum.add(key, counts & !outside);
      });
      sum.add_to(total, pixels_.bias);
    });
    flags |= (any(unreadable) ? flag::incomplete : 0) | (any(overloaded) ? flag::overload : 0);
    return total;
  }

  DEKKO_INLINE PartSum sum_part(const Box& part, Span<int> Regions::Strip::*plane) const {
    PartSum total;
    const Box box = part & pixels_.extent;
    if (box.empty()) return total;
    const int lowest = pixels_.lowest_key, highest = pixels_.highest_key;
    Ints largest = splat(lowest);
    regions_.for_each_strip(box, [&](const Regions::Strip& strip) {
      KeySum<T> sum;
      visit(box, strip.left, strip.*plane, [&](Ints key, Mask wanted, int /*row*/, Ints /*bit*/) {
        const Mask counts = but(wanted, (key > highest) | (key < lowest));
        largest = max(largest, blend(counts, key, largest));
        sum.add(key, counts);
      });
      sum.add_to(total, pixels_.bias);
    });
    total.highest = reduce_max(largest) + pixels_.bias;
    return total;
  }

  /// Each round reads the ring again under a lower ceiling. Most slices need one.
  DEKKO_INLINE RingSum clipped_ring() const {
    const Box box = stencil_.ring_box & pixels_.extent;
    if (box.empty()) return {};
    // Squares are exact up to this value. A background beyond it is taken to be Poisson's.
    constexpr int squarable = 1 << 21;
    const int lowest = pixels_.lowest_key, zero = pixels_.flip;
    const auto top = static_cast<int>(squarable - pixels_.bias);
    const auto bottom = static_cast<int>(max<std::int64_t>(-squarable - pixels_.bias, INT_MIN));
    int ceiling = pixels_.highest_key;
    DEKKO_ROLLED
    for (int round = 0;; ++round) {
      RingSum total;
      IntegerSum squares;
      Ints largest = splat(lowest), smallest = splat(ceiling);
      regions_.for_each_strip(box, [&](const Regions::Strip& strip) {
        KeySum<T> sum;
        visit(box, strip.left, strip.outer, [&](Ints key, Mask wanted, int /*row*/, Ints /*bit*/) {
          const Mask counts = but(wanted, (key > ceiling) | (key < lowest));
          largest = max(largest, blend(counts, key, largest));
          smallest = min(smallest, blend(counts, key, smallest));
          sum.add(key, counts);
          const Doubles value =
              to_double(only(counts, clamp(key, splat(bottom), splat(top)) - zero));
          squares.add(value * value);
        });
        sum.add_to(total, pixels_.bias);
      });
      if (total.n < 2) return total;
      const auto sum = static_cast<double>(total.sum);
      const double mean = sum / total.n;
      total.scatter = max(static_cast<double>(squares.total()) - sum * mean, 0.) / (total.n - 1);
      // Noise scatters to both sides, and a stray spot only upwards.
      const double depth = (mean - static_cast<double>(reduce_min(smallest) + pixels_.bias)) / 1.5;
      const double level = max(mean, 0.);
      const double limit =
          clip_limit(level, max(rules_.gain * level, min(total.scatter, depth * depth)));
      const double limit_key = core::floor(limit) - static_cast<double>(pixels_.bias);
      if (round == 10 || reduce_max(largest) <= limit_key) return total;
      ceiling = static_cast<int>(limit_key);
    }
  }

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

  DEKKO_INLINE void operator()(int wave) const {
    const int n = batch.chosen();
    for_each_queued(&batch.status->queues.taken_sums, n, tuning::slices_per_chunk, [&](int i) {
      const int place = batch.chosen(i);
      if (const int next = i + tuning::slices_ahead; next < n)
        fetch_ahead(batch, batch.chosen(next), &Stencil::ring_box);
      const Span<int> memory = scratch.of(wave, Regions::words(batch.stencils[place].ring_box));
      const Summed summed = SliceSummer<T>(batch, place, memory).run();
      once([&] { batch.summed[place] = summed; });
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
