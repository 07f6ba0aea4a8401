/// The charge of a tile's sites, one component after another. All sites make their first attempt
/// side by side; those that it does not settle are packed into a queue, so that further attempts
/// run on full waves.
#pragma once

#include <climits>

#include "sensor/kernels/exact.hpp"

namespace dekko::sensor {

template <class Arithmetic, class Streams>
class ChargeSampler {
 public:
  using Memory = typename Streams::Memory;

  DEKKO_INLINE ChargeSampler(const Plan& plan, const Tile& tile, Memory memory)
      : plan_(plan),
        tile_(tile),
        memory_(memory),
        streams_(plan, tile, memory, charge_stream),
        has_extra_(plan.component_count > first_extra_image) {}

  DEKKO_INLINE void sample() const {
    // The copy of the index is for nvcc, which cannot refer to a constant in a kernel.
    TileMeans(plan_.components[int{photo_image}], plan_.piece, tile_).prefetch(tile_.length);
    streams_.open(tile_.length);
    for_each_two_runs(tile_.length, [&](SlotRun front, SlotRun back) {
      front.store(memory_.counts(), Ints{});
      back.store(memory_.counts(), Ints{});
    });
    DEKKO_ROLLED
    for (int c = 0; c < plan_.component_count; ++c) {
      const TileMeans means(plan_.components[c], plan_.piece, tile_);
      const bool deterministic = plan_.components[c].deterministic;
      if (c == first_extra_image) start_extra();
      if (!deterministic) add_draws(means, c + 1 == plan_.component_count);
      if (c >= first_extra_image) add_to_extra(means, deterministic);
    }
  }

  struct Charge {
    Doubles electrons;
    Mask undone;
  };

  /// After `sample`.
  template <bool may_have_extra = true>
  DEKKO_INLINE Charge charge(const SlotRun& at) const {
    if (!may_have_extra || !has_extra_) {
      const Ints count = at.load(memory_.counts());
      return {kernel::to_double(count), count < 0};
    }
    const Ints count = at.load(memory_.main_counts());
    return {kernel::to_double(count) + extra_sum(at), count < 0};
  }

 private:
  using Product = typename Arithmetic::Product;

  /// The sign bit, which stays whatever counts are added.
  DEKKO_INLINE static Ints undone_if(Mask mask) { return only(mask, kernel::splat(INT_MIN)); }

  /// For positive limits whose low words are 0.
  DEKKO_INLINE static Mask within(Doubles mean, double from, double below) {
    const auto high_word = [](double x) {
      return static_cast<std::uint32_t>(core::bit_cast<std::uint64_t>(x) >> 32);
    };
    return kernel::as_words(kernel::high_word(mean)) - high_word(from) <
           high_word(below) - high_word(from);
  }
  DEKKO_INLINE static Mask is_large(Doubles mean) {
    return within(mean, detail::rejection_from, Arithmetic::mean_limit);
  }
  DEKKO_INLINE static Mask is_plainly_small(Doubles mean) {
    return within(mean, 0x1p-1000, detail::rejection_from);
  }

  /// What the sites of one component are waiting for. A product's slot is queued as ~slot.
  struct Waiting {
    int queued = 0;
    int products = 0;
  };

  /// Adds a Poisson number to each count. After the last component no state is needed.
  DEKKO_INLINE void add_draws(const TileMeans& means, bool is_last) const {
    if (means.all_alike() && means.shared_value() == 0) return;
    const double shared = means.shared_mean();
    Waiting waiting;
    if (means.shares_value() && shared > 0 && shared < detail::rejection_from) {
      // Xorshift pays for its state at each word.
      !Streams::puts_off&& is_last ? add_small_draws(means, false, waiting)
                                   : add_small_draws(means, true, waiting);
    } else {
      attempt(means, tile_.length, waiting, [&](int first) {
        return SlotRun{first, tile_.length};
      });
    }
    kernel::sync_wave();
    if constexpr (Streams::puts_off) {
      if (waiting.products > 0) finish_products(!is_last, waiting);
    }
    DEKKO_ROLLED
    while (waiting.queued > 0) {
      const int queued = waiting.queued;
      waiting.queued = 0;
      attempt(means, queued, waiting, [&](int first) {
        const Mask live = kernel::lanes_before(first, queued);
        return QueuedSlots{kernel::load(memory_.queue() + first, live), live};
      });
      kernel::sync_wave();
    }
  }

  /// A product, between its stages.
  struct PendingProduct {
    int first;
    Mask small;
    Product product;
  };

  /// For a small mean that all sites share but for the fixed pattern, such as a dark signal.
  DEKKO_INLINE void add_small_draws(const TileMeans& means, bool keep_states,
                                    Waiting& waiting) const {
    if (means.all_alike()) {
      Product start(means.shared_mean(), kernel::all_lanes());
      for_each_run(tile_.length, [&](const SlotRun& at) DEKKO_INLINE_LAMBDA {
        multiply(start, at, kernel::all_lanes(), keep_states, waiting);
      });
      return;
    }
    for_each_staged<PendingProduct>(
        tile_.length,
        [&](int first, PendingProduct& pending) DEKKO_INLINE_LAMBDA {
          const SlotRun at{first, tile_.length};
          Doubles mean = means.patterned(at, means.shared_mean());
          Mask small = is_plainly_small(mean);
          if (kernel::any(but(kernel::all_lanes(), small))) {
            const Mask large = is_large(mean);
            enqueue(at.slots(), large, waiting);
            small = sort_out(at, but(kernel::all_lanes(), large), mean, mean);
          }
          pending.first = first;
          pending.small = small;
          pending.product = Product(mean, small);
          return true;
        },
        [&](PendingProduct& pending) DEKKO_INLINE_LAMBDA {
          multiply(pending.product, {pending.first, tile_.length}, pending.small, keep_states,
                   waiting);
        });
  }

  /// Of the lanes whose mean is not large, leaves the huge and bad undone. Returns the positive.
  /// `scaled` is the mean without the fixed pattern.
  DEKKO_INLINE Mask sort_out(const SlotRun& at, Mask lanes, Doubles scaled, Doubles mean) const {
    const Mask fit = kernel::as_mask((scaled > lowest_mean) & (mean < detail::rejection_from));
    add_counts(at, Ints{}, but(lanes, fit));
    return fit & kernel::as_mask(mean > 0);
  }

  DEKKO_INLINE void multiply(Product product, const SlotRun& at, Mask small, bool keep_states,
                             Waiting& waiting) const {
    const Factors factors = streams_.multiply(product, at, small, keep_states);
    const Mask done = but(small, factors.put_off);
    add_counts(at, factors.count - kernel::one_if(done), but(done, product.certain(factors.count)));
    if constexpr (Streams::puts_off)
      waiting.products += enqueue(~at.slots(), factors.put_off, waiting);
  }

  /// Takes the products out of the queue.
  DEKKO_INLINE void finish_products(bool keep_states, Waiting& waiting) const {
    const int queued = waiting.queued;
    const bool mixed = waiting.products < queued;
    waiting.queued = 0;
    const auto products_at = [&](int first) DEKKO_INLINE_LAMBDA {
      const Mask live = kernel::lanes_before(first, queued);
      const Ints entry = kernel::load(memory_.queue() + first, live);
      const Mask is_product = entry < 0;
      if (mixed) {
        kernel::sync_wave();
        enqueue(entry, but(live, is_product), waiting);
      }
      return QueuedSlots{only(is_product, ~entry), is_product};
    };
    const auto done = [&](const auto& at, const auto& product, Ints factors) DEKKO_INLINE_LAMBDA {
      // Up to a block of factors came before.
      const Mask undone = but(at.live, product.certain(factors + 4));
      add_counts(at, factors - kernel::one_if(at.live), undone);
    };
    DEKKO_ROLLED
    for (int first = 0; first < queued; first += kernel::wave_width) {
      QueuedSlots front = products_at(first);
      if constexpr (!tuning::resumes_in_pairs) {
        streams_.template resume<Product>(keep_states, done, front);
      } else {
        first += kernel::wave_width;
        streams_.template resume<Product>(keep_states, done, front, products_at(first));
      }
    }
    kernel::sync_wave();
  }

  /// An attempt of transformed rejection, between its stages.
  template <class Slots>
  struct PendingAttempt {
    Slots at;
    Mask large;
    typename Arithmetic::Attempt attempt;
  };

  /// One attempt for each of n sites. Those that need another go to the front of the queue.
  template <class SlotsAt>
  DEKKO_INLINE void attempt(const TileMeans& means, int n, Waiting& waiting,
                            const SlotsAt& slots_at) const {
    using Slots = decltype(slots_at(0));
    using Pending = PendingAttempt<Slots>;
    for_each_staged<Pending>(
        n,
        [&](int first, Pending& pending) DEKKO_INLINE_LAMBDA {
          Slots at = slots_at(first);
          Doubles scaled = means.scaled(at);
          Doubles mean = means.mean(at, scaled);
          Mask large;
          if constexpr (Slots::from_queue) {
            large = at.live;
          } else {
            large = is_large(mean);
            Mask small = but(kernel::all_lanes(), large);
            if (kernel::any(small)) {
              if (kernel::any(but(small, is_plainly_small(mean)))) {
                small = sort_out(at, small, scaled, mean);
              }
              if (kernel::any(small)) multiply(Product(mean, small), at, small, true, waiting);
              if (!kernel::any(large)) return false;
            }
          }
          pending.at = at;
          pending.large = large;
          return start(pending, mean, waiting);
        },
        [&](Pending& pending) DEKKO_INLINE_LAMBDA { pending.attempt.propose(); },
        [&](Pending& pending)
            DEKKO_INLINE_LAMBDA { settle(pending, pending.attempt.judge(), waiting); });
  }

  /// False if no more is to be done.
  template <class Slots>
  DEKKO_INLINE bool start(PendingAttempt<Slots>& pending, Doubles mean, Waiting& waiting) const {
    constexpr bool only_squeezes = Arithmetic::squeezes_first && !Slots::from_queue;
    streams_.with_pair(pending.at, pending.large, [&](WordPair words) DEKKO_INLINE_LAMBDA {
      pending.attempt.start(mean, words);
      if constexpr (only_squeezes) {
        // The others take the same words again from the queue.
        const Verdict verdict = pending.attempt.squeeze();
        settle(pending, verdict, waiting);
        return static_cast<Mask>(pending.large & verdict.accepted);
      } else {
        return pending.large;
      }
    });
    return !only_squeezes;
  }

  template <class Slots>
  DEKKO_INLINE void settle(const PendingAttempt<Slots>& pending, const Verdict& verdict,
                           Waiting& waiting) const {
    const Mask decided = pending.large & verdict.certain;
    add_counts(pending.at, only(decided & verdict.accepted, verdict.count),
               but(pending.large, verdict.certain));
    // Other lanes must have read the slots that these replace.
    if constexpr (Slots::from_queue) kernel::sync_wave();
    enqueue(pending.at.slots(), but(decided, verdict.accepted), waiting);
  }

  template <class Slots>
  DEKKO_INLINE void add_counts(const Slots& at, Ints added, Mask undone) const {
    at.store(memory_.counts(), (at.load(memory_.counts()) + added) | undone_if(undone));
  }

  DEKKO_INLINE int enqueue(Ints entries, Mask lanes, Waiting& waiting) const {
    const kernel::Compaction packed(lanes);
    packed.store(memory_.queue() + waiting.queued, entries);
    waiting.queued += packed.count();
    return packed.count();
  }

  DEKKO_INLINE Doubles extra_sum(const SlotRun& at) const {
    return kernel::from_words(at.load(memory_.extra_sums(0)), at.load(memory_.extra_sums(1)));
  }

  DEKKO_INLINE void store_extra(const SlotRun& at, Ints main_count, Doubles sum) const {
    at.store(memory_.main_counts(), main_count);
    at.store(memory_.extra_sums(0), kernel::high_word(sum));
    at.store(memory_.extra_sums(1), kernel::low_word(sum));
    at.store(memory_.counts(), Ints{});
  }

  DEKKO_INLINE void start_extra() const {
    for_each_run(tile_.length,
                 [&](const SlotRun& at) { store_extra(at, at.load(memory_.counts()), 0); });
  }

  /// Extra components are summed apart and in order, as a fractional one makes the sum round.
  DEKKO_INLINE void add_to_extra(const TileMeans& means, bool deterministic) const {
    for_each_run(tile_.length, [&](const SlotRun& at) {
      const Doubles term =
          deterministic ? means.value(at) : kernel::to_double(at.load(memory_.counts()));
      const Mask fit = kernel::as_mask((term > lowest_mean) & (term < core::double_infinity));
      store_extra(at, at.load(memory_.main_counts()) | undone_if(!fit),
                  extra_sum(at) + core::max(term, Doubles(0)));
    });
  }

  const Plan& plan_;
  Tile tile_;
  Memory memory_;
  Streams streams_;
  bool has_extra_;
};

}  // namespace dekko::sensor
