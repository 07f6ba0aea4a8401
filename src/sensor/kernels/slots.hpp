/// The two ways in which lanes reach the sites of a tile, and their means. A site's *slot* is its
/// place in the tile.
#pragma once

#include "kernel/staged_loop.hpp"
#include "sensor/kernels/plan.hpp"

namespace dekko::sensor {

using kernel::blend;
using kernel::but;
using kernel::Doubles;
using kernel::Floats;
using kernel::for_each_staged;
using kernel::Ints;
using kernel::Mask;
using kernel::only;
using kernel::Words;

/// Consecutive slots. The last run may reach beyond the tile's end.
struct SlotRun {
  DEKKO_INLINE Ints slots() const { return kernel::lane_index() + first; }
  DEKKO_INLINE Ints load(Span<const int> from) const { return kernel::load_whole(from + first); }
  DEKKO_INLINE void store(Span<int> to, Ints value) const {
    kernel::store_whole(to + first, value);
  }
  DEKKO_INLINE void store(Span<int> to, Ints value, Mask lanes) const {
    kernel::store_where(to, first, value, lanes);
  }
  /// From and to an image, which ends with the tile.
  template <class T>
  DEKKO_INLINE Doubles load_doubles(Span<const T> from) const {
    return kernel::load_doubles(from, first, length);
  }
  DEKKO_INLINE Floats load_floats(Span<const float> from) const {
    return kernel::load(from, first, live());
  }
  template <class T>
  DEKKO_INLINE void put_out(Span<T> to, Ints value) const {
    kernel::store_first(to, value, first, length);
  }
  DEKKO_INLINE Mask live() const { return slots() < length; }

  int first;
  int length;  ///< Of the tile.
};

template <class F>
DEKKO_INLINE void for_each_run(int length, const F& f) {
  DEKKO_ROLLED
  for (int first = 0; first < length; first += kernel::wave_width) f(SlotRun{first, length});
}

/// Slots from a queue. An idle lane has slot 0.
struct QueuedSlots {
  /// For slots that rise: notes whether they are a whole run, as they mostly are in a dim image.
  DEKKO_INLINE QueuedSlots as_run_if_whole() const {
    if constexpr (!tuning::finds_queued_runs) return *this;
    const int first = kernel::broadcast(slot, 0);
    return {slot, filled, kernel::last_lane(slot) - first == kernel::wave_width - 1 ? first : -1};
  }

  DEKKO_INLINE Ints slots() const { return slot; }
  DEKKO_INLINE Ints load(Span<const int> from) const {
    return is_run() ? run().load(from) : kernel::gather(from, slot);
  }
  DEKKO_INLINE void store(Span<int> to, Ints value) const {
    is_run() ? run().store(to, value) : kernel::scatter(to, slot, value, filled);
  }
  DEKKO_INLINE void store(Span<int> to, Ints value, Mask lanes) const {
    is_run() ? run().store(to, value, lanes) : kernel::scatter(to, slot, value, lanes);
  }
  DEKKO_INLINE Floats load_floats(Span<const float> from) const {
    return kernel::gather(from, slot);
  }
  DEKKO_INLINE Doubles load_doubles(Span<const float> from) const {
    return is_run() ? run().load_doubles(from) : kernel::to_double(kernel::gather(from, slot));
  }
  DEKKO_INLINE Doubles load_doubles(Span<const double> from) const {
    if (is_run()) return run().load_doubles(from);
    return kernel::gather_doubles(slot, [from](int i) { return from[i]; });
  }

  DEKKO_INLINE Mask live() const { return filled; }

  DEKKO_INLINE bool is_run() const { return tuning::finds_queued_runs && run_start >= 0; }
  DEKKO_INLINE SlotRun run() const { return {run_start, run_start + kernel::wave_width}; }

  Ints slot;
  Mask filled;
  int run_start = -1;
};

/// The means of one component in a tile.
class TileMeans {
 public:
  /// The bits of a kind. A GPU tests a bit faster than a pointer.
  static constexpr int alike = 0, of_floats = 1, of_doubles = 2, with_factors = 4;
  /// Of a component that is known to have no image.
  static constexpr int constant = 8;

  DEKKO_INLINE static int kind_of(const Component& component) {
    const Plane& values = component.values;
    return (values.column_stride == 0  ? +alike
            : values.floats != nullptr ? +of_floats
                                       : +of_doubles) |
           (component.factors != nullptr ? +with_factors : 0);
  }

  /// `kind` is kind_of(component). A constant spares the branches.
  DEKKO_INLINE TileMeans(const Component& component, int kind, const Piece& piece, const Tile& tile)
      : kind_(kind), scale_(component.scale) {
    const Plane& values = component.values;
    const std::int64_t place = values.place(tile.frame, tile.row, tile.column);
    if ((kind & of_floats) != 0) {
      values_ = kernel::precomputed(kernel::span_cast<const std::byte>(values.floats + place));
    } else if ((kind & of_doubles) != 0) {
      values_ = kernel::span_cast<const std::byte>(values.doubles + place);
    } else {
      shared_ = kind == constant ? values.constant : values.at(place);
    }
    if ((kind & with_factors) != 0) factors_ = component.factors + piece.map_place(tile);
  }

  DEKKO_INLINE bool all_alike() const { return (kind_ & ~constant) == alike; }
  DEKKO_INLINE bool is_zero() const { return all_alike() && shared_ == 0; }
  DEKKO_INLINE double shared_mean() const { return shared_ * scale_; }

  DEKKO_INLINE void prefetch(int length) const {
    if ((kind_ & of_floats) != 0) kernel::prefetch_bytes(values_, length * int{sizeof(float)});
    if ((kind_ & of_doubles) != 0) kernel::prefetch_bytes(values_, length * int{sizeof(double)});
  }

  template <class Slots>
  DEKKO_INLINE Doubles value(const Slots& at) const {
    if ((kind_ & of_floats) != 0) return at.load_doubles(kernel::span_cast<const float>(values_));
    if ((kind_ & of_doubles) != 0) return at.load_doubles(kernel::span_cast<const double>(values_));
    return shared_;
  }
  /// For the kind `of_floats`.
  template <class Slots>
  DEKKO_INLINE Floats narrow_value(const Slots& at) const {
    return at.load_floats(kernel::span_cast<const float>(values_));
  }
  template <class Slots>
  DEKKO_INLINE Doubles scaled(const Slots& at) const {
    return value(at) * scale_;
  }
  template <class Slots>
  DEKKO_INLINE Doubles mean(const Slots& at, Doubles scaled) const {
    if ((kind_ & with_factors) == 0) return scaled;
    return scaled * at.load_doubles(factors_);
  }
  template <class Slots>
  DEKKO_INLINE Doubles mean(const Slots& at) const {
    return mean(at, scaled(at));
  }

 private:
  int kind_;
  Span<const std::byte> values_ = nullptr;
  Span<const double> factors_ = nullptr;
  double shared_ = 0;
  double scale_;
};

}  // namespace dekko::sensor
