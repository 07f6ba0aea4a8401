/// Wave code: tries every pair of bottom and top of a middle that is too crowded for the prefilter
/// of strips. Each lane keeps a top, and the bottoms pass by.
#pragma once

#include "seeding/kernels/weights.hpp"

namespace dekko::seeding {

class StripTripletFinder {
 public:
  DEKKO_INLINE StripTripletFinder(const GridView& grid, const Cuts& cuts, const StripMiddle& middle,
                                  Time<float> time, const DoubletLists& doublets)
      : grid_(grid), cuts_(cuts), m_(middle), time_(time), doublets_(doublets) {}

  DEKKO_INLINE Outcome find(Arena arena, MiddleResult& result) {
    using namespace kernel;
    const int list_at = ceil_div(doublets_.words_used + fields * stride, 4) * 4;
    if (list_at >= arena.size) return Outcome::crowded;
    bottoms_ = arena.at<float>(doublets_.words_used);
    TripletList<Variant::strips> list(grid_, cuts_, m_.nominal, doublets_, {}, arena, list_at);
    if (!list.usable()) return Outcome::crowded;

    DEKKO_ROLLED
    for (int first = 0; first < doublets_.n_bottoms; first += stride) {
      const int end = min(first + stride, doublets_.n_bottoms);
      store_bottoms(first, end);
      if (!pair_bottoms(first, end, list) || !list.weigh_up_to(end)) return Outcome::crowded;
    }
    result = list.result();
    return Outcome::found;
  }

 private:
  struct Partner {
    StripDoublet<Floats> doublet;
    Time<Floats> lag;
  };
  static constexpr int fields = sizeof(Partner) / sizeof(Floats);
  using Fields = Kokkos::Array<Floats, fields>;
  static constexpr int stride = tuning::strip_bottoms_at_once;

  DEKKO_INLINE Partner partner(Span<const int> points, Mask live, float side) const {
    const Ints point = kernel::load(points, live);
    return {make_strip_doublet(m_.nominal, grid_.gather_positions(point),
                               grid_.gather_details(point), grid_.strips(point), side),
            grid_.gather_lags(cuts_.extra, m_.nominal, time_, point, side)};
  }

  DEKKO_INLINE void store_bottoms(int begin, int end) const {
    using namespace kernel;
    for_each_step(end - begin, [&](int first, Mask live) {
      const auto values =
          bit_cast<Fields>(partner(doublets_.bottoms + begin + first, live, bottom_side));
      DEKKO_UNROLLED
      for (int i = 0; i < fields; ++i) store_front(bottoms_ + i * stride + first, values[i], live);
    });
    sync_wave();
  }

  DEKKO_INLINE Partner bottom(int place) const {
    Fields values;
    DEKKO_UNROLLED
    for (int i = 0; i < fields; ++i) values[i] = kernel::splat(bottoms_[i * stride + place]);
    return core::bit_cast<Partner>(values);
  }

  DEKKO_INLINE bool pair_bottoms(int begin, int end, TripletList<Variant::strips>& list) const {
    using namespace kernel;
    DEKKO_ROLLED
    for (int first = 0; first < doublets_.n_tops; first += wave_width) {
      const Mask live = lanes_before(first, doublets_.n_tops);
      const Partner t = partner(doublets_.tops + first, live, top_side);
      DEKKO_ROLLED
      for (int i = begin; i < end; ++i) {
        const Partner b = bottom(i - begin);
        PlacedTriplet<Floats> placed(cuts_, m_, b.doublet, t.doublet);
        if (!any(live & placed.verdict.passes)) continue;
        apply_extra_cuts(cuts_, placed.bottom, placed.top, b.lag, time_, t.lag, placed.verdict);
        if (!list.add(live & placed.verdict.passes, splat(i), first + lane_index(),
                      placed.circle().curvature(), placed.impact())) {
          return false;
        }
      }
    }
    return true;
  }

  const GridView& grid_;
  const Cuts& cuts_;
  const StripMiddle& m_;
  Time<float> time_;
  const DoubletLists& doublets_;
  Span<float> bottoms_ = nullptr;  ///< Field by field.
};

}  // namespace dekko::seeding
