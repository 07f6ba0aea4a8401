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

template <class T>
class SliceSummer {
 public:
  DEKKO_INLINE SliceSummer(const SliceBatch& batch, int place, Span<int> memory)
      : pixels_(batch.pixels),
        rules_(batch.rules),
        stencil_(batch.stencils[place]),
        frame_(pixels_.frame_as<T>(batch.sites[place].frame)),
        regions_(batch, place, stencil_.ring_box, memory) {}

  DEKKO_INLINE Summed run(bool last) {
    regions_.draw<true>();
    regions_.mark_neighbours();
    Summed out{not_obtained(), not_obtained(), not_obtained(), 0, 0, 0, settle_bits()};
    const PixelSum signal = sum_signal(out.flags);
    out.n_signal = signal.n;
    const double gain = rules_.gain, strong2 = rules_.strong * rules_.strong;
    // With no negative background, I/sigma is below the root of the photons in the region.
    const bool faint = pixels_.lowest_key + pixels_.bias >= 0 && signal.sum < 0.99 * strong2 * gain;
    if (!last && (out.flags != 0 || faint)) return out;

    const PixelSum ring = clipped_ring();
    out.n_background = ring.n;
    if (ring.n < 10) {
      out.flags |= flag::no_background;
      return out;
    }
    const double per_ring = 1. / ring.n;
    out.background = static_cast<double>(ring.sum) / ring.n;
    out.intensity = static_cast<double>(signal.sum) - signal.n * out.background;
    out.blank_variance =
        gain * signal.n * max(out.background, gain * per_ring) * (1 + signal.n * per_ring);
    const double variance = out.blank_variance + gain * out.intensity;
    const double squared = out.intensity * out.intensity;
    if (out.flags == 0 && out.intensity > 0 && squared >= strong2 * variance) {
      out.weight = min(squared / variance, 2500.);
    }
    return out;
  }

 private:
  /// Takes the bad pixels out of both regions and the foreign ones out of the ring.
  DEKKO_INLINE int settle_bits() const {
    Ints masked{}, foreign{};
    regions_.for_each_strip(stencil_.ring_box, [&](const Regions::Strip& strip) {
      for_each_step(stencil_.ring_box.height(), [&](int first, Mask /*live*/) {
        const Ints signal = load_whole(strip.signal + first), bad = load_whole(strip.bad + first);
        const Ints taken = load_whole(strip.foreign + first);
        masked |= signal & bad;
        foreign |= signal & taken;
        store_whole(strip.signal + first, signal & ~bad);
        store_whole(strip.outer + first, load_whole(strip.outer + first) & ~(bad | taken));
      });
    });
    sync_wave();
    return (any(masked != 0) ? flag::incomplete : 0) | (any(foreign != 0) ? flag::overlap : 0);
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
    const int excluded = rules_.overlap == Overlap::exclude ? ~0 : 0;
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

  /// Each round reads the ring again under a lower ceiling. Most slices need one.
  DEKKO_INLINE PixelSum clipped_ring() const {
    const Box box = stencil_.ring_box & pixels_.extent;
    if (box.empty()) return {};
    const int lowest = pixels_.lowest_key;
    int ceiling = pixels_.highest_key;
    DEKKO_ROLLED
    for (int round = 0;; ++round) {
      PixelSum total;
      Ints largest = splat(lowest);
      regions_.for_each_strip(box, [&](const Regions::Strip& strip) {
        KeySum<T> sum;
        visit(box, strip.left, strip.outer, [&](Ints key, Mask wanted, int /*row*/, Ints /*bit*/) {
          const Mask counts = wanted & !((key > ceiling) | (key < lowest));
          largest = max(largest, select(counts, key, largest));
          sum.add(key, counts);
        });
        sum.add_to(total, pixels_.bias);
      });
      if (total.n == 0 || round == 10) return total;
      const double mean = max(static_cast<double>(total.sum) / total.n, 0.), gain = rules_.gain;
      const double limit = mean + rules_.clip_sigma * core::sqrt(gain * mean) + 2 * gain;
      const double limit_key = core::floor(limit) - static_cast<double>(pixels_.bias);
      if (reduce_max(largest) <= limit_key) return total;
      ceiling = static_cast<int>(limit_key);
    }
  }

  const Pixels& pixels_;
  const Rules& rules_;
  const Stencil& stencil_;
  Span<const T> frame_;
  Regions regions_;
};

template <class T>
struct SumKernel {
  SliceBatch batch;
  SumScratch scratch;
  bool last;

  DEKKO_INLINE void operator()(int wave) const {
    for_each_queued(
        &batch.status->taken_sums, batch.slices, tuning::slices_per_chunk, [&](int place) {
          fetch_ahead(batch, place + 1, &Stencil::ring_box);
          const Span<int> memory = scratch.of(wave, Regions::words(batch.stencils[place].ring_box));
          const Summed summed = SliceSummer<T>(batch, place, memory).run(last);
          once([&] {
            batch.summed[place] = summed;
            batch.reference_shells[place] = summed.weight > 0 ? batch.sites[place].shell : -1;
          });
        });
  }
};

void sum_slices(const ExecutionSpace& exec, const SliceBatch& batch, Buffer<int>& scratch,
                int words, bool last) {
  const auto memory = SumScratch::reserve(exec, scratch, words, resident_waves(exec, summing));
  const auto launch = [&](const auto& kernel) {
    launch_waves<summing>("dekko::integrate::sum", exec, memory.waves, kernel);
  };
  if (batch.pixels.bytes == 4) return launch(SumKernel<std::uint32_t>{batch, memory, last});
  if (batch.pixels.bytes == 2) return launch(SumKernel<std::uint16_t>{batch, memory, last});
  launch(SumKernel<std::uint8_t>{batch, memory, last});
}

}  // namespace dekko::bragg
