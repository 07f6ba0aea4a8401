/// Poisson numbers for a tile's sites, in lanes.
///
/// A run of sites draws four words each, which settle most of them. Any other site joins the queue
/// for its next step, with all that the step needs, and so each step runs on full waves.
#pragma once

#include <climits>

#include "sensor/kernels/exact.hpp"
#include "sensor/kernels/site_queues.hpp"

namespace dekko::sensor {

/// A count's sign bit, which stays whatever is added.
DEKKO_INLINE Ints undone_if(Mask mask) { return only(mask, kernel::splat(INT_MIN)); }

DEKKO_INLINE Ints undone_where(Mask mask, Ints count) {
  return blend(mask, kernel::splat(INT_MIN), count);
}

enum class Components {
  /// The first of the streams, and a dark signal below `rejection_from` that ends them.
  photo_and_dark,
  /// Any one, between the cursors that the tile keeps.
  single
};

template <class Arithmetic, class Streams, Components Kind, int Steps>
class PoissonSampler {
 public:
  using Product = typename Arithmetic::Product;

  /// `dark` serves `photo_and_dark`, and `cursors` serves `single`.
  DEKKO_INLINE PoissonSampler(const Streams& streams, const TileMeans& means, const TileMeans& dark,
                              Span<int> counts, Span<int> cursors, Span<int> queues)
      : streams_(streams),
        means_(means),
        dark_(dark),
        has_dark_(!is_single && kernel::uniform(!dark.is_zero())),
        shared_dark_(dark.shared_mean(), kernel::all_lanes()),
        counts_(counts),
        cursors_(cursors),
        queues_(queues) {}

  /// Makes the numbers of the first n slots. Those of a `single` component add to their counts.
  DEKKO_INLINE void add_to(int n) {
    FirstDraws<Streams> draws(streams_);
    DEKKO_ROLLED
    for (int first = 0; first < n;) {
      DEKKO_ROLLED
      do {
        start(first, n, draws);
        first += started;
      } while (first < n && queues_.fullest() < tuning::queued_stretch);
      serve_queues(first < n ? +tuning::queued_stretch : 1);
    }
  }

 private:
  static constexpr bool is_single = Kind == Components::single;
  static constexpr int started = Steps * tuning::queued_stretch;
  /// Whether the means that are not large get a loop of their own, which keeps long code within a
  /// GPU's instruction cache.
  static constexpr bool sorts_out_last = Steps > 1 || Arithmetic::squeezes_first;

  /// For positive limits whose low words are 0.
  DEKKO_INLINE static Mask is_large(Doubles mean) {
    const auto high_word = [](double x) {
      return static_cast<std::uint32_t>(core::bit_cast<std::uint64_t>(x) >> 32);
    };
    return kernel::as_words(kernel::high_word(mean)) - high_word(detail::rejection_from) <
           high_word(Arithmetic::mean_limit) - high_word(detail::rejection_from);
  }

  /// Until none holds `least` sites.
  DEKKO_INLINE void serve_queues(int least) {
    kernel::sync_wave();
    DEKKO_ROLLED
    while (true) {
      // The others add to the products, so these come last unless they fill a stretch.
      const bool is_full = queues_.products.size() >= tuning::queued_stretch;
      const bool has_retries = queues_.retries.size() >= least;
      if (!is_full && (has_retries || queues_.attempts.size() >= least)) {
        attempt_queued(has_retries);
      } else if (!is_full && queues_.small.size() >= least) {
        const int n = queues_.small.take();
        draw_small(
            n,
            [&](int first)
                DEKKO_INLINE_LAMBDA { return queues_.small.taken(first, n).as_run_if_whole(); },
            [&](const QueuedSlots& at) DEKKO_INLINE_LAMBDA { return means_.mean(at); });
      } else if (!is_single && queues_.products.size() >= least) {
        finish_products();
      } else {
        return;
      }
      kernel::sync_wave();
    }
  }

  // ---- Transformed rejection ----

  /// An attempt, between its stages.
  template <class Slots>
  struct Pending {
    Slots at;
    Mask large;
    Doubles mean;
    typename Arithmetic::Attempt attempt;
    Verdict verdict;
    WordPair spare;  ///< The words that follow the attempt's.
    /// Cursors before the attempt's words, after them, and after the spare ones.
    Words before, halfway, after;

    DEKKO_INLINE void start(const Draw& draw) {
      attempt.start(mean, {draw.words.a, draw.words.b});
      spare = {draw.words.c, draw.words.d};
      if (Arithmetic::squeezes_first) before = draw.cursors;
      if (is_single) halfway = Streams::after(draw, 2);
      after = Streams::after(draw, 4);
    }
  };

  /// opening(first, pending) finds the means for a step of up to a stretch of sites, and
  /// draw(pending) starts their attempts.
  template <class Slots, int Together, class Opening, class Drawing, class Settle>
  DEKKO_INLINE static void for_each_attempt(int n, const Opening& opening, const Drawing& draw,
                                            const Settle& settle) {
    kernel::for_each_staged<Pending<Slots>, Together, Together * tuning::queued_stretch>(
        n, opening, draw,
        [](Pending<Slots>& pending) DEKKO_INLINE_LAMBDA { pending.attempt.shape_hat(); },
        [](Pending<Slots>& pending) DEKKO_INLINE_LAMBDA { pending.attempt.propose(); },
        [](Pending<Slots>& pending) DEKKO_INLINE_LAMBDA { pending.attempt.find_deviance(); },
        [](Pending<Slots>& pending) DEKKO_INLINE_LAMBDA { pending.attempt.find_odds(); },
        [](Pending<Slots>& pending) DEKKO_INLINE_LAMBDA {
          if constexpr (Arithmetic::squeezes_first && std::is_same_v<Slots, SlotRun>) {
            pending.verdict = pending.attempt.squeeze();
          } else {
            pending.verdict = pending.attempt.judge();
          }
        },
        settle);
  }

  /// The sites that start together, from `begin`.
  DEKKO_INLINE void start(int begin, int n, FirstDraws<Streams>& draws) {
    Mask odd = kernel::no_lanes();
    for_each_attempt<SlotRun, Steps>(
        core::min(n - begin, +started),
        [&](int first, Pending<SlotRun>& pending) DEKKO_INLINE_LAMBDA {
          const SlotRun at = pending.at = {begin + first, n};
          const Doubles scaled = means_.scaled(at), mean = pending.mean = means_.mean(at, scaled);
          const Mask large = pending.large = at.live() & is_large(mean);
          if constexpr (sorts_out_last) {
            odd |= but(at.live(), large);
          } else {
            if (!kernel::any(but(at.live(), large))) return true;
            sort_out(at, scaled, mean);
          }
          return kernel::any(large);
        },
        [&](Pending<SlotRun>& pending) DEKKO_INLINE_LAMBDA {
          const SlotRun& at = pending.at;
          pending.start(is_single ? drawn(at.slots(), cursors_of(at)) : draws.of(at));
        },
        [&](Pending<SlotRun>& pending) DEKKO_INLINE_LAMBDA {
          if constexpr (Arithmetic::squeezes_first) {
            queue_attempt(but(pending.large, pending.verdict.accepted), pending.at.slots(),
                          pending.before);
            pending.large &= pending.verdict.accepted;
          }
          settle_first_pair(pending);
        });
    const int end = sorts_out_last && kernel::any(odd) ? core::min(n, begin + started) : begin;
    DEKKO_ROLLED
    for (int first = begin; first < end; first += kernel::wave_width) {
      const SlotRun at{first, n};
      const Doubles scaled = means_.scaled(at);
      sort_out(at, scaled, means_.mean(at, scaled));
    }
  }

  /// The lanes whose mean is not large. The huge and the bad are left undone. `scaled` is the mean
  /// without the fixed pattern.
  DEKKO_INLINE void sort_out(const SlotRun& at, Doubles scaled, Doubles mean) {
    Mask lanes = but(at.live(), is_large(mean));
    const Mask small =
        lanes & kernel::as_mask((scaled > 0) & (mean > 0) & (mean < detail::rejection_from));
    if constexpr (!tuning::draws_in_pairs) {
      // A step of a dim image fills its wave without the queue.
      if (!kernel::any(but(at.live(), small)))
        return draw_small(
            at.length - at.first, [&](int /*first*/) { return at; },
            [&](const SlotRun&) { return mean; });
    }
    queues_.small.add(small, at.slots(), [](const auto& /*store*/) {});
    lanes = but(lanes, small);
    if (!kernel::any(lanes)) return;
    const Mask empty = lanes & kernel::as_mask((scaled > lowest_mean) & (mean <= 0));
    record(at, lanes, undone_if(!empty));
    if (has_dark_) queue_product(empty, at.slots(), cursors_of(at), dark_product(at));
  }

  /// Both queues share one copy of the attempt's code, for the sake of a GPU's instruction cache.
  DEKKO_INLINE void attempt_queued(bool retries) {
    const int n = retries ? queues_.retries.take() : queues_.attempts.take();
    for_each_attempt<QueuedSlots, 1>(
        n,
        [&](int first, Pending<QueuedSlots>& pending) DEKKO_INLINE_LAMBDA {
          const QueuedSlots at = pending.at =
              retries ? queues_.retries.taken(first, n) : queues_.attempts.taken(first, n);
          pending.large = at.live();
          pending.mean = means_.mean(at);
          if (retries) {
            const auto field = [&](int i) DEKKO_INLINE_LAMBDA {
              return queues_.retries.field(i, first, at.live());
            };
            pending.halfway = field(0);
            pending.attempt.start(pending.mean, {field(1), field(2)});
          } else {
            pending.start(drawn(at.slot, queues_.attempts.field(0, first, at.live())));
          }
          return true;
        },
        [](Pending<QueuedSlots>& /*pending*/) {},
        [&](Pending<QueuedSlots>& pending) DEKKO_INLINE_LAMBDA {
          retries ? settle_second_pair(pending) : settle_first_pair(pending);
        });
  }

  /// The second pair of words goes to the dark signal, or to another attempt.
  template <class Slots>
  DEKKO_INLINE void settle_first_pair(const Pending<Slots>& pending) {
    const Verdict& verdict = pending.verdict;
    const Ints slots = pending.at.slots();
    const Mask decided = pending.large & verdict.certain;
    const Mask accepted = decided & verdict.accepted;
    Ints count = undone_where(!verdict.certain, verdict.count);
    if (is_single) keep_cursors(pending.at, pending.halfway, accepted);
    if (has_dark_) {
      Factors dark{dark_product(pending.at), count};
      dark.take(pending.spare.first);
      dark.take(pending.spare.second);
      count = dark.result();
      queue_product(accepted & dark.product.is_above(), slots, pending.after, dark.product);
    }
    // A later attempt replaces the count of a rejected one.
    record(pending.at, is_single ? but(pending.large, but(decided, accepted)) : pending.large,
           count);
    queues_.retries.add(but(decided, accepted), slots, [&](const auto& store) DEKKO_INLINE_LAMBDA {
      store(0, pending.after);
      store(1, pending.spare.first);
      store(2, pending.spare.second);
    });
  }

  DEKKO_INLINE void settle_second_pair(const Pending<QueuedSlots>& pending) {
    const QueuedSlots& at = pending.at;
    const Words cursors = pending.halfway;
    const Verdict& verdict = pending.verdict;
    const Mask decided = at.live() & verdict.certain;
    const Mask accepted = decided & verdict.accepted;
    record(at, but(at.live(), but(decided, accepted)),
           undone_where(!verdict.certain, verdict.count));
    if (is_single) keep_cursors(at, cursors, accepted);
    if (has_dark_) queue_product(accepted, at.slot, cursors, dark_product(at));
    queue_attempt(but(decided, accepted), at.slot, cursors);
  }

  DEKKO_INLINE void queue_attempt(Mask lanes, Ints slots, Words cursors) {
    queues_.attempts.add(lanes, slots,
                         [&](const auto& store) DEKKO_INLINE_LAMBDA { store(0, cursors); });
  }

  // ---- Products of uniforms ----

  /// A product only falls, so its count is that of the factors after which it is above its limit.
  struct Factors {
    DEKKO_INLINE void take(Words word) {
      product.multiply(word);
      kernel::count_if(count, product.is_above());
      unclear |= but(product.is_not_below(), product.is_above());
    }
    DEKKO_INLINE void take_where(Mask lanes, Words word) {
      Product next = product;
      next.multiply(word);
      product.become(next, lanes);
      kernel::count_if(count, lanes & next.is_above());
      unclear |= lanes & but(next.is_not_below(), next.is_above());
    }

    DEKKO_INLINE Ints result() const { return undone_where(unclear, count); }

    Product product;
    Ints count{};
    Mask unclear{};
  };

  /// Sites on their way to the draw in which their products end.
  template <class Slots>
  struct Descent {
    DEKKO_INLINE Mask passes_draw() {
      next = product;
      next.multiply(draw.words.a);
      next.multiply(draw.words.b);
      next.multiply(draw.words.c);
      next.multiply(draw.words.d);
      return next.is_above();
    }
    /// A lane that has got there stays, and makes the same draw again.
    DEKKO_INLINE void go_on() {
      const Mask going = next.is_above();
      product.become(next, going);
      draw.cursors = blend(going, Streams::after(draw, 4), draw.cursors);
      kernel::count_if(draws, going);
    }

    Slots at;
    Draw draw;
    Product product;  ///< Before the draw.
    Product next = {};
    Ints draws{};  ///< Before this one.
  };

  struct Ending {
    Ints count;
    Ints used;  ///< Words of the last draw.
  };

  template <class Slots>
  DEKKO_INLINE static Ending ending_of(const Descent<Slots>& descent) {
    Factors factors{descent.product};
    factors.take(descent.draw.words.a);
    factors.take(descent.draw.words.b);
    factors.take(descent.draw.words.c);
    factors.take(descent.draw.words.d);
    // Part of another draw may have come before these.
    const Mask is_long = descent.draws > Product::most_factors / 4 - 2;
    return {undone_where(is_long | factors.unclear, 4 * descent.draws + factors.count),
            factors.count + 1};
  }

  /// Takes open(first), for the steps of n queued sites, to its last draw and then to `close`.
  template <class Open, class Close>
  DEKKO_INLINE void descend(int n, const Open& open, const Close& close) const {
    const auto side_by_side = [&](auto... descents) DEKKO_INLINE_LAMBDA {
      DEKKO_ROLLED
      while (true) {
        fill(descents.draw...);
        if (!kernel::any((descents.passes_draw() | ...))) break;
        (descents.go_on(), ...);
      }
      (close(descents, ending_of(descents)), ...);
    };
    if constexpr (tuning::draws_in_pairs) {
      for (int first = 0; first < n; first += 2 * kernel::wave_width)
        side_by_side(open(first), open(first + kernel::wave_width));
    } else {
      static_assert(tuning::draws_in_pairs || tuning::queued_stretch == kernel::wave_width);
      side_by_side(open(0));
    }
  }

  template <class SlotsAt, class MeanOf>
  DEKKO_INLINE void draw_small(int n, const SlotsAt& slots_at, const MeanOf& mean_of) {
    using Slots = decltype(slots_at(0));
    descend(
        n,
        [&](int first) DEKKO_INLINE_LAMBDA {
          const Slots at = slots_at(first);
          return Descent<Slots>{at, {at.slots(), cursors_of(at)}, Product(mean_of(at), at.live())};
        },
        [&](const Descent<Slots>& descent, Ending ending) DEKKO_INLINE_LAMBDA {
          const Slots& at = descent.at;
          const Draw& draw = descent.draw;
          if (is_single) keep_cursors(at, Streams::after(draw, ending.used), at.live());
          if (has_dark_) {
            Factors dark{dark_product(at), ending.count};
            dark.take_where(ending.used < 2, draw.words.b);
            dark.take_where(ending.used < 3, draw.words.c);
            dark.take_where(ending.used < 4, draw.words.d);
            ending.count = dark.result();
            queue_product(at.live() & ((ending.used == 4) | dark.product.is_above()), at.slots(),
                          Streams::after(draw, 4), dark.product);
          }
          record(at, at.live(), ending.count);
        });
  }

  DEKKO_INLINE void finish_products() {
    const int n = queues_.products.take();
    descend(
        n,
        [&](int first) DEKKO_INLINE_LAMBDA {
          const QueuedSlots at = queues_.products.taken(first, n);
          const auto field = [&](int i) DEKKO_INLINE_LAMBDA {
            return queues_.products.field(i, first, at.live());
          };
          return Descent<QueuedSlots>{
              at, {at.slot, field(0)}, Product::resumed([&](int i) DEKKO_INLINE_LAMBDA {
                return field(1 + i);
              })};
        },
        [&](const Descent<QueuedSlots>& descent, Ending ending)
            DEKKO_INLINE_LAMBDA { add_counts(descent.at, ending.count); });
  }

  DEKKO_INLINE void queue_product(Mask lanes, Ints slots, Words cursors, const Product& product) {
    queues_.products.add(lanes, slots, [&](const auto& store) DEKKO_INLINE_LAMBDA {
      store(0, cursors);
      product.park([&](int i, Ints word) DEKKO_INLINE_LAMBDA { store(1 + i, word); });
    });
  }

  template <class Slots>
  DEKKO_INLINE Product dark_product(const Slots& at) const {
    if (dark_.all_alike()) return shared_dark_;
    return {dark_.mean(at), kernel::all_lanes()};
  }

  // ---- Streams and counts ----

  template <class... Draws>
  DEKKO_INLINE void fill(Draws&... draws) const {
    if constexpr (is_single) {
      (streams_.fill_anywhere(draws), ...);
    } else {
      streams_.fill(draws...);
    }
  }

  DEKKO_INLINE Draw drawn(Ints slots, Words cursors) const {
    Draw draw{slots, cursors};
    fill(draw);
    return draw;
  }

  /// As this component found them.
  template <class Slots>
  DEKKO_INLINE Words cursors_of(const Slots& at) const {
    return is_single ? kernel::as_words(at.load(cursors_)) : streams_.start(at.slots());
  }

  template <class Slots>
  DEKKO_INLINE void keep_cursors(const Slots& at, Words cursors, Mask lanes) const {
    at.store(cursors_, kernel::as_ints(cursors), lanes);
  }

  /// The counts of a photo signal are the first of their sites.
  template <class Slots>
  DEKKO_INLINE void record(const Slots& at, Mask lanes, Ints count) const {
    if (is_single) return add_counts(at, only(lanes, count));
    at.store(counts_, count, lanes);
    kernel::sync_wave();
  }

  template <class Slots>
  DEKKO_INLINE void add_counts(const Slots& at, Ints added) const {
    at.store(counts_, (at.load(counts_) + (added & INT_MAX)) | (added & INT_MIN));
    kernel::sync_wave();
  }

  const Streams& streams_;
  const TileMeans& means_;
  const TileMeans& dark_;
  bool has_dark_;
  Product shared_dark_;
  Span<int> counts_;
  Span<int> cursors_;
  SiteQueues<Product, Steps> queues_;
};

}  // namespace dekko::sensor
