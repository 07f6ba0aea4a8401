/// The generators of samplers.hpp, in lanes, for the sites of one tile. Their states are in the
/// tile's memory, so that a site can wait in a queue.
///
///     open<for_one_pair>(length)      stores the first states, over those of any other stream
///     next_pair(state, i, at)         words 2 i and 2 i + 1, for i = 0, 1, ... in turn; `state`
///                                     starts as the stored one
///     with_pair(at, active, f)        f(the next two words) returns the lanes that use them up
///     multiply(product, at, active, keep_states)
///                                     feeds words to a Product until it stops, or until so few
///                                     lanes go on that they are better put off until `resume`
#pragma once

#include "dekko/sensor/samplers.hpp"
#include "sensor/kernels/tile_memory.hpp"

namespace dekko::sensor {

struct WordPair {
  Words first, second;
};

struct Factors {
  Ints count;
  Mask put_off;
};

/// The first words of the PhiloxStreams of the items from `first_item` on, one in each lane.
DEKKO_INLINE core::FourWords<Words> first_words(const kernel::PhiloxKeys& keys,
                                                std::uint32_t first_item, std::uint32_t purpose,
                                                std::uint32_t frame) {
  core::FourWords<Words> words{kernel::splat_word(0), kernel::splat_word(purpose),
                               kernel::as_words(kernel::lane_index()) + first_item,
                               kernel::splat_word(frame)};
  kernel::philox_lanes(keys, words);
  return words;
}

class XorshiftLanes {
 public:
  using Memory = TileMemory<Generator::xorshift>;
  static constexpr bool puts_off = false;

  DEKKO_INLINE XorshiftLanes(const Plan& plan, const Tile& tile, Memory memory,
                             std::uint32_t purpose)
      : memory_(memory),
        seed_(plan.frame_seeds.of(plan.frame_number(tile))),
        first_site_(plan.site_index(tile)),
        purpose_(purpose) {}

  template <bool for_one_pair = false>
  DEKKO_INLINE void open(int length) const {
    for_each_two_runs(length, [&](SlotRun front, SlotRun back) DEKKO_INLINE_LAMBDA {
      const Ints of_front = first_state(front), of_back = first_state(back);
      front.store(memory_.states(), of_front);
      back.store(memory_.states(), of_back);
    });
  }

  DEKKO_INLINE static WordPair next_pair(Words& state, int /*i*/, const SlotRun& /*at*/) {
    const Words first = detail::xorshift_step(state);
    state = detail::xorshift_step(first);
    return {first, state};
  }

  template <class Slots, class F>
  DEKKO_INLINE void with_pair(const Slots& at, Mask /*active*/, const F& f) const {
    const Words state = kernel::as_words(at.load(memory_.states()));
    const Words first = detail::xorshift_step(state);
    const Words second = detail::xorshift_step(first);
    const Mask used = f(WordPair{first, second});
    at.store(memory_.states(), kernel::as_ints(blend(used, second, state)));
  }

  template <class Product>
  DEKKO_INLINE Factors multiply(Product& product, const SlotRun& at, Mask active,
                                bool keep_states) const {
    Words state = kernel::as_words(at.load(memory_.states()));
    Words ahead = state;
    Ints count{};
    // Four words settle nearly all of a wave at a usual dark signal, so the branch is predictable.
    DEKKO_ROLLED
    do {
      for (int i = 0; i < 4; ++i) {
        ahead = detail::xorshift_step(ahead);
        state = blend(active, ahead, state);
        kernel::count_if(count, active);
        active = product.multiply(ahead, active);
      }
    } while (kernel::any(active));
    if (keep_states) at.store(memory_.states(), kernel::as_ints(state));
    return {count, kernel::no_lanes()};
  }

 private:
  DEKKO_INLINE Ints first_state(const SlotRun& at) const {
    const Words site = kernel::as_words(at.slots()) + first_site_;
    return kernel::as_ints(detail::xorshift_start(seed_, site, purpose_));
  }

  Memory memory_;
  std::uint32_t seed_;
  std::uint32_t first_site_;
  std::uint32_t purpose_;
};

/// The state is the number of words drawn, and the unused words of the latest block: no block is
/// made twice. Blocks are made two at a time where possible, as one leaves half of a CPU idle.
class PhiloxLanes {
 public:
  using Memory = TileMemory<Generator::philox>;
  static constexpr bool puts_off = true;

  DEKKO_INLINE PhiloxLanes(const Plan& plan, const Tile& tile, Memory memory, std::uint32_t purpose)
      : memory_(memory),
        keys_(plan.philox_keys),
        first_site_(plan.site_index(tile)),
        purpose_(purpose),
        frame_(plan.frame_number(tile)) {}

  template <bool for_one_pair = false>
  DEKKO_INLINE void open(int length) const {
    const auto store = [&](const SlotRun& at, const Block& words) DEKKO_INLINE_LAMBDA {
      at.store(memory_.block(0), kernel::as_ints(words.a));
      at.store(memory_.block(1), kernel::as_ints(words.b));
      if constexpr (!for_one_pair) {
        at.store(memory_.block(2), kernel::as_ints(words.c));
        at.store(memory_.block(3), kernel::as_ints(words.d));
        at.store(memory_.states(), Ints{});
      }
    };
    for_each_two_runs(length, [&](SlotRun front, SlotRun back) DEKKO_INLINE_LAMBDA {
      Block of_front = counter(Ints{}, front), of_back = counter(Ints{}, back);
      kernel::philox_lanes(keys_, of_front, of_back);
      store(front, of_front);
      store(back, of_back);
    });
  }

  DEKKO_INLINE WordPair next_pair(Words& /*state*/, int i, const SlotRun& at) const {
    if (i == 0) return {kept(at, 0), kept(at, 1)};
    if (i % 2 != 0) return {kept(at, 2), kept(at, 3)};
    Block words = counter(kernel::splat(i / 2), at);
    kernel::philox_lanes(keys_, words);
    at.store(memory_.block(2), kernel::as_ints(words.c));
    at.store(memory_.block(3), kernel::as_ints(words.d));
    return {words.a, words.b};
  }

  template <class Slots, class F>
  DEKKO_INLINE void with_pair(const Slots& at, Mask active, const F& f) const {
    const Ints drawn = at.load(memory_.states());
    // As in the first and second attempts of the first component.
    constexpr int usual = Slots::from_queue ? 2 : 0;
    const auto use = [&](Words first, Words second) DEKKO_INLINE_LAMBDA {
      const Mask used = f(WordPair{first, second});
      at.store(memory_.states(), drawn + only(used, kernel::splat(2)));
      return used;
    };
    if (!kernel::any(but(active, drawn == usual))) {
      use(kept(at, usual), kept(at, usual + 1));
      return;
    }
    const Ints place = place_in_block(drawn);
    const Mask runs_out = active & (place > 2);
    const bool renews = kernel::any(runs_out);
    Block next = counter(next_block(drawn), at);
    if (renews) kernel::philox_lanes(keys_, next);
    const auto word = [&](Ints i) DEKKO_INLINE_LAMBDA {
      const Ints old = kernel::gather(memory_.blocks(), (i & 3) * Memory::stride + at.slots());
      return blend(i > 3, blend(i > 4, next.b, next.a), kernel::as_words(old));
    };
    const Mask used = use(word(place), word(place + 1));
    if (renews) keep(at, runs_out & used, next);
  }

  template <class Product>
  DEKKO_INLINE Factors multiply(Product& product, const SlotRun& at, Mask active,
                                bool keep_states) const {
    const Ints before = at.load(memory_.states());
    const Ints place = blend(active, place_in_block(before), kernel::splat(-1));
    Ints count{};
    Mask going = kernel::no_lanes();
    const auto join_at = [&](int word) DEKKO_INLINE_LAMBDA {
      const Mask taking = going | (place == word);
      kernel::count_if(count, taking);
      going = taking & product.multiply(kept(at, word), taking);
    };
    if (kernel::any(active & (place < 2))) {
      join_at(0);
      join_at(1);
    }
    join_at(2);
    join_at(3);
    going = going | (place > 3);

    if (kernel::count(going) <= kernel::wave_width / 2) {
      // These lanes have used up their block, which leaves room for the product.
      product.park([&](int word, Ints bits)
                       DEKKO_INLINE_LAMBDA { at.store(memory_.block(word), bits, going); });
      at.store(memory_.states(), before + count);
      return {count, going};
    }
    Tail tail{next_block(before + count), count, going};
    DEKKO_ROLLED
    do {
      Block first = counter(tail.block, at), second = counter(tail.block + 1, at);
      kernel::philox_lanes(keys_, first, second);
      tail.feed(product, first);
      tail.feed(product, second);
    } while (kernel::any(tail.going));
    if (keep_states) {
      at.store(memory_.states(), before + tail.count);
      keep(at, going, tail.latest);
    }
    return {tail.count, kernel::no_lanes()};
  }

  /// Finishes the products that were put off at each of `at`, side by side, and calls
  /// done(at, product, further factors) for each.
  template <class Product, class Done, class... Slots>
  DEKKO_INLINE void resume(bool keep_states, const Done& done, const Slots&... at) const {
    const auto finish = [&](auto... each) DEKKO_INLINE_LAMBDA {
      kernel::sync_wave();
      DEKKO_ROLLED
      do {
        ((each.words = counter(each.tail.block, each.at)), ...);
        kernel::philox_lanes(keys_, each.words...);
        (each.tail.feed(each.product, each.words), ...);
      } while (kernel::any((each.tail.going | ...)));
      if (keep_states) {
        (each.at.store(memory_.states(), each.drawn + each.tail.count), ...);
        (keep(each.at, each.at.live, each.tail.latest), ...);
      }
      (done(each.at, each.product, each.tail.count), ...);
    };
    finish(Resumed<Product>(memory_, at)...);
  }

 private:
  using Block = core::FourWords<Words>;

  /// A product's factors from the start of a block on.
  struct Tail {
    template <class Product>
    DEKKO_INLINE void feed(Product& product, const Block& words) {
      latest.b = blend(going, words.b, latest.b);
      latest.c = blend(going, words.c, latest.c);
      latest.d = blend(going, words.d, latest.d);
      const auto take = [&](Words word) DEKKO_INLINE_LAMBDA {
        kernel::count_if(count, going);
        going = product.multiply(word, going);
      };
      take(words.a);
      take(words.b);
      take(words.c);
      take(words.d);
      block += 1;
    }

    Ints block;
    Ints count;
    Mask going;
    Block latest{};
  };

  template <class Product>
  struct Resumed {
    DEKKO_INLINE Resumed(Memory memory, const QueuedSlots& slots)
        : at{slots.slot, slots.live},
          drawn(at.load(memory.states())),
          tail{drawn >> 2, Ints{}, at.live} {
      product.resume(at.live,
                     [&](int word) DEKKO_INLINE_LAMBDA { return slots.load(memory.block(word)); });
    }

    QueuedSlots at;
    Ints drawn;
    Tail tail;
    Product product;
    Block words;
  };

  /// Of the next word: 4 if the latest block is used up.
  DEKKO_INLINE static Ints place_in_block(Ints drawn) {
    return core::min(drawn, ((drawn - 1) & 3) + 1);
  }
  DEKKO_INLINE static Ints next_block(Ints drawn) { return (drawn + 3) >> 2; }

  template <class Slots>
  DEKKO_INLINE Block counter(Ints number, const Slots& at) const {
    return {kernel::as_words(number), kernel::splat_word(purpose_),
            kernel::as_words(at.slots()) + first_site_, kernel::splat_word(frame_)};
  }

  template <class Slots>
  DEKKO_INLINE Words kept(const Slots& at, int word) const {
    return kernel::as_words(at.load(memory_.block(word)));
  }

  /// Of a block whose first word is used.
  template <class Slots>
  DEKKO_INLINE void keep(const Slots& at, Mask lanes, const Block& words) const {
    at.store(memory_.block(1), kernel::as_ints(words.b), lanes);
    at.store(memory_.block(2), kernel::as_ints(words.c), lanes);
    at.store(memory_.block(3), kernel::as_ints(words.d), lanes);
  }

  Memory memory_;
  kernel::PhiloxKeys keys_;
  std::uint32_t first_site_;
  std::uint32_t purpose_;
  std::uint32_t frame_;
};

}  // namespace dekko::sensor
