/// Poisson numbers for a tile's sites, in lanes.
///
/// A run of sites draws four words each, which settle most of them. Any other site joins the queue
/// for its next step, with all that the step needs, and so each step runs on full waves.
#pragma once

#include <climits>
#include <type_traits>

#include "sensor/kernels/exact.hpp"
#include "sensor/kernels/narrow_mean.hpp"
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
  single,
  /// As the first, for a photo signal in float32 and one dark signal for all sites, which is not 0.
  plain_photo_and_dark,
  /// The same without a dark signal.
  plain_photo
};

template <class Arithmetic, class Streams, Components Kind>
class PoissonSampler {
 public:
  using Product = typename Arithmetic::Product;

  static constexpr bool is_single = Kind == Components::single;
  static constexpr bool is_plain = !is_single && Kind != Components::photo_and_dark;
  static constexpr int steps = is_plain ? tuning::plain_steps : 1;
  /// Whether the last lanes of a step of small means go on from the queue. A cursor that counts
  /// words also keeps their count.
  static constexpr bool hands_over = is_plain && Streams::counts_words;
  using Queues = SiteQueues<Streams::cursor_bits, Product::words, steps, hands_over>;

  /// `cursors` serves `single`, and `dark` the others.
  DEKKO_INLINE PoissonSampler(const Plan& plan, const Streams& streams, const TileMeans& means,
                              const TileMeans& dark, Span<int> counts, Span<int> cursors,
                              Span<int> queues)
      : narrow_scale_(plan.narrow_scale),
        streams_(streams),
        means_(means),
        dark_(dark),
        has_dark_(Kind == Components::plain_photo_and_dark ||
                  (Kind == Components::photo_and_dark && kernel::uniform(!dark.is_zero()))),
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
  /// What an attempt starts from.
  using Mean = std::conditional_t<is_plain, NarrowMean, Doubles>;
  static_assert(!is_plain || tuning::has_plain_chain);

  static constexpr int started = steps * tuning::queued_stretch;
  /// Whether the means that are not large get a loop of their own, which keeps long code within a
  /// GPU's instruction cache.
  static constexpr bool sorts_out_last = is_plain || Arithmetic::squeezes_first;

  /// For positive limits whose low words are 0.
  DEKKO_INLINE static Mask is_large(Doubles mean) {
    const auto high_word = [](double x) {
      return static_cast<std::uint32_t>(core::bit_cast<std::uint64_t>(x) >> 32);
    };
    return kernel::as_words(kernel::high_word(mean)) - high_word(detail::rejection_from) <
           high_word(Arithmetic::mean_limit) - high_word(detail::rejection_from);
  }
  DEKKO_INLINE static Mask is_large(const NarrowMean& mean) { return mean.is_large(); }

  template <class Slots>
  DEKKO_INLINE Mean mean_of(const Slots& at) const {
    if constexpr (is_plain) {
      return {means_.narrow_value(at), narrow_scale_};
    } else {
      return means_.mean(at);
    }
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
        draw_queued_small();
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
    Mean mean;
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
    Mask all_large = kernel::all_lanes();
    for_each_attempt<SlotRun, steps>(
        core::min(n - begin, +started),
        [&](int first, Pending<SlotRun>& pending) DEKKO_INLINE_LAMBDA {
          const SlotRun at = pending.at = {begin + first, n};
          if constexpr (sorts_out_last) {
            pending.mean = mean_of(at);
            pending.large = at.live() & is_large(pending.mean);
            all_large &= pending.large;
          } else {
            const Doubles scaled = means_.scaled(at), mean = pending.mean = means_.mean(at, scaled);
            pending.large = at.live() & is_large(mean);
            if (!kernel::any(but(at.live(), pending.large))) return true;
            sort_out(at, scaled, mean);
          }
          return kernel::any(pending.large);
        },
        [&](Pending<SlotRun>& pending) DEKKO_INLINE_LAMBDA {
          const SlotRun& at = pending.at;
          pending.start(is_single ? drawn(at.slots(), cursors_of(at)) : draws.of(at));
        },
        [&](Pending<SlotRun>& pending) DEKKO_INLINE_LAMBDA {
          if constexpr (Arithmetic::squeezes_first) {
            queues_.attempts.add(but(pending.large, pending.verdict.accepted), pending.at.slots(),
                                 pending.before);
            pending.large &= pending.verdict.accepted;
          }
          settle_first_pair(pending);
        });
    const int end =
        sorts_out_last && kernel::any(!all_large) ? core::min(n, begin + started) : begin;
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
      if (!kernel::any(but(at.live(), small))) {
        return draw_small(at.length - at.first, [&](int /*first*/) DEKKO_INLINE_LAMBDA {
          return first_descent(at, mean);
        });
      }
    }
    if constexpr (hands_over) {
      queue_with_product(queues_.small, small, at.slots(), cursors_of(at), Product(mean, small));
    } else {
      queues_.small.add(small, at.slots());
    }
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
          pending.mean = mean_of(at);
          if (retries) {
            const auto field = [&](int i) DEKKO_INLINE_LAMBDA {
              return queues_.retries.field(i, first, at.live());
            };
            pending.halfway = queues_.retries.cursors(first, at.live());
            pending.attempt.start(pending.mean, {field(0), field(1)});
          } else {
            pending.start(drawn(at.slot, queues_.attempts.cursors(first, at.live())));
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
    Factors dark{{}, verdict.count, verdict.certain};
    if (is_single) keep_cursors(pending.at, pending.halfway, accepted);
    if (has_dark_) {
      dark.product = dark_product(pending.at);
      dark.take(pending.spare.first);
      dark.take(pending.spare.second);
      queue_product(accepted & dark.product.is_above(), slots, pending.after, dark.product);
    }
    // A later attempt replaces the count of a rejected one.
    record(pending.at, is_single ? but(pending.large, but(decided, accepted)) : pending.large,
           dark.result());
    queues_.retries.add(but(decided, accepted), slots, pending.after,
                        [&](const auto& store) DEKKO_INLINE_LAMBDA {
                          store(0, pending.spare.first);
                          store(1, pending.spare.second);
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
    queues_.attempts.add(but(decided, accepted), at.slot, cursors);
  }

  // ---- Products of uniforms ----

  /// A product only falls, so its count is that of the factors after which it is above its limit.
  struct Factors {
    DEKKO_INLINE void take(Words word) {
      product.multiply(word);
      product.count_if_above(count);
      certain &= product.is_certain();
    }
    DEKKO_INLINE void take_where(Mask lanes, Words word) {
      Product next = product;
      next.multiply(word);
      product.become(next, lanes);
      kernel::count_if(count, lanes & next.is_above());
      certain = but(certain, but(lanes, next.is_certain()));
    }

    DEKKO_INLINE Ints result() const { return blend(certain, count, kernel::splat(INT_MIN)); }

    Product product;
    Ints count{};
    Mask certain = kernel::all_lanes();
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
    return {undone_where(is_long | !factors.certain, 4 * descent.draws + factors.count),
            factors.count + 1};
  }

  /// Takes open(first), for the steps of n sites, from draw to draw while goes_on(lanes that have
  /// not got to their last), and then to `close`.
  template <class Open, class GoesOn, class Close>
  DEKKO_INLINE void descend(int n, const Open& open, const GoesOn& goes_on,
                            const Close& close) const {
    const auto side_by_side = [&](auto... descents) DEKKO_INLINE_LAMBDA {
      DEKKO_ROLLED
      while (true) {
        fill(descents.draw...);
        if (!goes_on((descents.passes_draw() | ...))) break;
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

  template <class Slots>
  DEKKO_INLINE Descent<Slots> first_descent(const Slots& at, Doubles mean) const {
    return {at, {at.slots(), cursors_of(at)}, Product(mean, at.live())};
  }

  template <class Queue>
  DEKKO_INLINE static Descent<QueuedSlots> resumed_descent(const Queue& queue, int first, int n) {
    const QueuedSlots at = queue.taken(first, n);
    const auto field = [&](int i) DEKKO_INLINE_LAMBDA { return queue.field(i, first, at.live()); };
    return {at, {at.slot, queue.cursors(first, at.live())}, Product::resumed(field)};
  }

  template <class Open>
  DEKKO_INLINE void draw_small(int n, const Open& open) {
    // A step that is not full is among the tile's last, so its sites would find no company.
    const int handed_over = n >= kernel::wave_width ? +tuning::handed_over : 0;
    descend(
        n, open,
        [&](Mask going) DEKKO_INLINE_LAMBDA {
          return hands_over ? kernel::count(going) > handed_over : kernel::any(going);
        },
        [&](const auto& descent, Ending ending) DEKKO_INLINE_LAMBDA {
          const auto& at = descent.at;
          const Draw& draw = descent.draw;
          const Words next = Streams::after(draw, 4);
          Mask ended = at.live();
          if constexpr (hands_over) {
            const Mask going = descent.next.is_above();
            kernel::sync_wave();  // The sites may have come from the same places of the queue.
            queue_with_product(queues_.small, going, at.slots(), next, descent.next);
            ended = but(ended, going);
          }
          if (is_single) keep_cursors(at, Streams::after(draw, ending.used), ended);
          if (has_dark_) {
            Factors dark{dark_product(at), ending.count};
            dark.take_where(ending.used < 2, draw.words.b);
            dark.take_where(ending.used < 3, draw.words.c);
            dark.take_where(ending.used < 4, draw.words.d);
            ending.count = dark.result();
            queue_product(ended & ((ending.used == 4) | dark.product.is_above()), at.slots(), next,
                          dark.product);
          }
          record(at, ended, ending.count);
        });
  }

  DEKKO_INLINE void draw_queued_small() {
    const int n = queues_.small.take();
    draw_small(n, [&](int first) DEKKO_INLINE_LAMBDA {
      if constexpr (hands_over) {
        Descent<QueuedSlots> descent = resumed_descent(queues_.small, first, n);
        descent.draws = kernel::as_ints(descent.draw.cursors / 4);
        return descent;
      } else {
        const QueuedSlots at = queues_.small.taken(first, n).as_run_if_whole();
        return first_descent(at, means_.mean(at));
      }
    });
  }

  DEKKO_INLINE void finish_products() {
    const int n = queues_.products.take();
    descend(
        n,
        [&](int first) DEKKO_INLINE_LAMBDA { return resumed_descent(queues_.products, first, n); },
        [](Mask going) DEKKO_INLINE_LAMBDA { return kernel::any(going); },
        [&](const Descent<QueuedSlots>& descent, Ending ending)
            DEKKO_INLINE_LAMBDA { add_counts(descent.at, ending.count); });
  }

  template <class Queue>
  DEKKO_INLINE static void queue_with_product(Queue& queue, Mask lanes, Ints slots, Words cursors,
                                              const Product& product) {
    queue.add(lanes, slots, cursors,
              [&](const auto& store) DEKKO_INLINE_LAMBDA { product.park(store); });
  }

  DEKKO_INLINE void queue_product(Mask lanes, Ints slots, Words cursors, const Product& product) {
    queue_with_product(queues_.products, lanes, slots, cursors, product);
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
    kernel::sync_wave();  // An idle lane may have read the cursor of slot 0.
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

  const NarrowScale& narrow_scale_;
  const Streams& streams_;
  const TileMeans& means_;
  const TileMeans& dark_;
  bool has_dark_;
  Product shared_dark_;
  Span<int> counts_;
  Span<int> cursors_;
  Queues queues_;
};

}  // namespace dekko::sensor
