/// The queues in which a tile's sites wait for their next step.
#pragma once

#include <algorithm>
#include <type_traits>

#include "sensor/kernels/slots.hpp"

namespace dekko::sensor {

inline constexpr int slot_bits = 11;
static_assert(tuning::longest_tile <= 1 << slot_bits);

/// Sites that wait, in no order, with a cursor and some words each. A cursor that is short enough
/// shares a word with the slot. There must be fewer of them than `Stretches` hold.
template <int CursorBits, int Fields, int Stretches>
class SiteQueue {
  static constexpr bool packs = slot_bits + CursorBits <= 32;
  /// The slots and the cursors come before it, as fields with negative numbers.
  static constexpr int first_field = packs ? 1 : 2;

 public:
  static constexpr int room =
      std::min(Stretches * tuning::queued_stretch - 1, tuning::longest_tile) + kernel::lane_padding;
  static constexpr int words = (first_field + Fields) * room;

  DEKKO_INLINE explicit SiteQueue(Span<int> memory) : memory_(memory) {}

  DEKKO_INLINE int size() const { return size_; }

  /// fill(store) calls store(field, value) for each field.
  template <class Fill>
  DEKKO_INLINE void add(Mask lanes, Ints slots, Words cursors, const Fill& fill) {
    const kernel::Compaction added(lanes);
    const auto store = [&](int field, auto value) DEKKO_INLINE_LAMBDA {
      added.store(array(first_field + field) + size_, core::bit_cast<Ints>(value));
    };
    store(-first_field, packs ? slots + kernel::as_ints(cursors << slot_bits) : slots);
    if constexpr (!packs) store(-1, cursors);
    fill(store);
    size_ += added.count();
  }
  DEKKO_INLINE void add(Mask lanes, Ints slots, Words cursors = Words{}) {
    add(lanes, slots, cursors, [](const auto& /*store*/) {});
  }

  /// Takes up to a stretch of sites out, and returns their number. They can be read until the next
  /// `add`.
  DEKKO_INLINE int take() {
    const int n = core::min(size_, +tuning::queued_stretch);
    size_ -= n;
    return n;
  }
  DEKKO_INLINE QueuedSlots taken(int first, int n) const {
    const Mask live = kernel::lanes_before(first, n);
    const Ints word = kernel::as_ints(field(-first_field, first, live));
    return {packs && CursorBits > 0 ? word & ((1 << slot_bits) - 1) : word, live};
  }
  DEKKO_INLINE Words cursors(int first, Mask live) const {
    return field(-1, first, live) >> (packs ? slot_bits : 0);
  }
  DEKKO_INLINE Words field(int field, int first, Mask live) const {
    return kernel::as_words(kernel::load(array(first_field + field) + size_ + first, live));
  }

 private:
  DEKKO_INLINE Span<int> array(int index) const {
    return kernel::subspan(memory_, index * room, room);
  }

  Span<int> memory_;
  int size_ = 0;
};

/// Each is served once it holds a stretch, and none gains more than a stretch for each of `Steps`
/// in between. Only `attempts` may also gain those that were left in `retries`. With
/// `HasSmallProducts`, a small mean waits with its product, and so may be under way.
template <int CursorBits, int ProductWords, int Steps, bool HasSmallProducts>
struct SiteQueues {
  using Products = SiteQueue<CursorBits, ProductWords, 1 + Steps>;
  using Retries = SiteQueue<CursorBits, 2, 1 + Steps>;
  using Attempts = SiteQueue<CursorBits, 0, 2 + Steps>;
  using Small = std::conditional_t<HasSmallProducts, Products, SiteQueue<0, 0, 1 + Steps>>;
  static constexpr int words = Products::words + Retries::words + Attempts::words + Small::words;

  DEKKO_INLINE explicit SiteQueues(Span<int> memory)
      : products(memory),
        retries(memory + Products::words),
        attempts(memory + Products::words + Retries::words),
        small(memory + words - Small::words) {}

  DEKKO_INLINE int fullest() const {
    return core::max(core::max(products.size(), retries.size()),
                     core::max(attempts.size(), small.size()));
  }

  Products products;  ///< Dark signals that go on, with their products.
  Retries retries;    ///< After an attempt, with the two words before the cursor.
  Attempts attempts;  ///< Before an attempt.
  Small small;        ///< Sites whose mean is below `rejection_from`.
};

}  // namespace dekko::sensor
