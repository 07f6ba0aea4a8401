/// The generators of samplers.hpp, in lanes, for the sites of one tile. They give four words at a
/// time. A *cursor* is one word that tells where a site's stream stands, so that the site can wait
/// in a queue.
///
///     start(slots)          the cursors of their first words
///     fill(draws...)        makes their words, for cursors after a multiple of four
///     fill_anywhere(draw)   the same for any cursors
///     after(draw, n)        the cursors once 1 to 4 of its words are used; n may be lanes
#pragma once

#include "dekko/sensor/samplers.hpp"
#include "sensor/kernels/slots.hpp"

namespace dekko::sensor {

struct WordPair {
  Words first, second;
};

/// The four words from each site's cursor on.
struct Draw {
  Ints slots;
  Words cursors;
  core::FourWords<Words> words{};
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

/// The cursor is the latest word.
class XorshiftLanes {
 public:
  static constexpr int cursor_bits = 32;
  static constexpr bool counts_words = false;

  DEKKO_INLINE XorshiftLanes(const Plan& plan, const Tile& tile, std::uint32_t purpose)
      : seed_(plan.frame_seeds.of(plan.frame_number(tile))),
        first_site_(plan.site_index(tile)),
        purpose_(purpose) {}

  DEKKO_INLINE Words start(Ints slots) const {
    return detail::xorshift_start(seed_, kernel::as_words(slots) + first_site_, purpose_);
  }

  template <class... Draws>
  DEKKO_INLINE static void fill(Draws&... draws) {
    (fill_anywhere(draws), ...);
  }

  DEKKO_INLINE static void fill_anywhere(Draw& draw) {
    draw.words.a = detail::xorshift_step(draw.cursors);
    draw.words.b = detail::xorshift_step(draw.words.a);
    draw.words.c = detail::xorshift_step(draw.words.b);
    draw.words.d = detail::xorshift_step(draw.words.c);
  }

  template <class Count>
  DEKKO_INLINE static Words after(const Draw& draw, Count n) {
    const core::FourWords<Words>& words = draw.words;
    return n > 2 ? (n > 3 ? words.d : words.c) : (n > 1 ? words.b : words.a);
  }

 private:
  std::uint32_t seed_;
  std::uint32_t first_site_;
  std::uint32_t purpose_;
};

/// The cursor is the number of words used.
class PhiloxLanes {
 public:
  /// A site would need a million rejections in a row to use more words.
  static constexpr int cursor_bits = 21;
  static constexpr bool counts_words = true;

  DEKKO_INLINE PhiloxLanes(const Plan& plan, const Tile& tile, std::uint32_t purpose)
      : keys_(plan.philox_keys),
        first_site_(plan.site_index(tile)),
        purpose_(purpose),
        frame_(plan.frame_number(tile)) {}

  DEKKO_INLINE static Words start(Ints /*slots*/) { return Words{}; }

  template <class... Draws>
  DEKKO_INLINE void fill(Draws&... draws) const {
    ((draws.words = counter(draws)), ...);
    kernel::philox_lanes(keys_, draws.words...);
  }

  DEKKO_INLINE void fill_anywhere(Draw& draw) const {
    const Ints place = kernel::as_ints(draw.cursors) & 3;
    if (!kernel::any(place != 0)) return fill(draw);
    Draw next{draw.slots, draw.cursors + 4};
    fill(draw, next);
    const core::FourWords<Words> x = draw.words, y = next.words;
    const Mask two = place > 1, one = (place & 1) != 0;
    const Words a = blend(two, x.c, x.a), b = blend(two, x.d, x.b), c = blend(two, y.a, x.c),
                d = blend(two, y.b, x.d), e = blend(two, y.c, y.a);
    draw.words = {blend(one, b, a), blend(one, c, b), blend(one, d, c), blend(one, e, d)};
  }

  template <class Count>
  DEKKO_INLINE static Words after(const Draw& draw, Count n) {
    return kernel::as_words(kernel::as_ints(draw.cursors) + n);
  }

 private:
  DEKKO_INLINE core::FourWords<Words> counter(const Draw& draw) const {
    return {draw.cursors >> 2, kernel::splat_word(purpose_),
            kernel::as_words(draw.slots) + first_site_, kernel::splat_word(frame_)};
  }

  const kernel::PhiloxKeys& keys_;
  std::uint32_t first_site_;
  std::uint32_t purpose_;
  std::uint32_t frame_;
};

/// The first draws of runs that come in turn.
template <class Streams>
class FirstDraws {
 public:
  DEKKO_INLINE explicit FirstDraws(const Streams& streams) : streams_(streams) {}

  DEKKO_INLINE Draw of(const SlotRun& at) {
    Draw draw = opened(at.slots());
    if constexpr (!tuning::draws_in_pairs) {
      streams_.fill(draw);
    } else if (at.first == first_ahead_) {
      draw.words = words_ahead_;
    } else {
      Draw next = opened(at.slots() + +kernel::wave_width);
      streams_.fill(draw, next);
      first_ahead_ = at.first + kernel::wave_width;
      words_ahead_ = next.words;
    }
    return draw;
  }

 private:
  DEKKO_INLINE Draw opened(Ints slots) const { return {slots, streams_.start(slots)}; }

  const Streams& streams_;
  int first_ahead_ = -1;
  core::FourWords<Words> words_ahead_{};
};

}  // namespace dekko::sensor
