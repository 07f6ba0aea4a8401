/// The queues in which a tile's sites wait for their next step.
#pragma once

#include <algorithm>

#include "sensor/kernels/slots.hpp"

namespace dekko::sensor {

/// Sites that wait, in no order, with some words each.
template <int Fields, int Stretches>
class SiteQueue {
 public:
  static constexpr int room =
      std::min(Stretches * tuning::queued_stretch, tuning::longest_tile) + kernel::lane_padding;
  static constexpr int words = (1 + Fields) * room;

  DEKKO_INLINE explicit SiteQueue(Span<int> memory) : memory_(memory) {}

  DEKKO_INLINE int size() const { return size_; }

  /// fill(store) calls store(field, value) for each field.
  template <class Fill>
  DEKKO_INLINE void add(Mask lanes, Ints slots, const Fill& fill) {
    const kernel::Compaction added(lanes);
    added.store(array(0) + size_, slots);
    fill([&](int field, auto value) DEKKO_INLINE_LAMBDA {
      added.store(array(1 + field) + size_, core::bit_cast<Ints>(value));
    });
    size_ += added.count();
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
    return {kernel::load(array(0) + size_ + first, live), live};
  }
  DEKKO_INLINE Words field(int field, int first, Mask live) const {
    return kernel::as_words(kernel::load(array(1 + field) + size_ + first, live));
  }

 private:
  DEKKO_INLINE Span<int> array(int index) const {
    return kernel::subspan(memory_, index * room, room);
  }

  Span<int> memory_;
  int size_ = 0;
};

/// Each is served once it holds a stretch, and none gains more than a stretch for each of `Steps`
/// in between. Only `attempts` may also gain those that were left in `retries`.
template <class Product, int Steps>
struct SiteQueues {
  using Products = SiteQueue<1 + Product::words, 1 + Steps>;
  using Retries = SiteQueue<3, 1 + Steps>;
  using Attempts = SiteQueue<1, 2 + Steps>;
  using Small = SiteQueue<0, 1 + Steps>;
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

  Products products;  ///< Dark signals that go on: the cursor, and the product.
  Retries retries;    ///< After an attempt: the cursor, and the two words before it.
  Attempts attempts;  ///< Before an attempt: the cursor.
  Small small;        ///< Sites whose mean is below `rejection_from`.
};

}  // namespace dekko::sensor
