/// Wave code: takes the few pairs that the prefilter left through the exact tests, ACTS's windows,
/// the weights and the selection. Every order that matters is found by comparing all with all.
///
/// In the order of cot theta, a triplet lies outside its window if and only if a kinked pair lies
/// within its span, and that pair has
/// - the same bottom, if the top is above the bottom;
/// - otherwise an earlier bottom, with a top below it. That may be the triplet's own top only if
///   the pair is kinked at min-pt.
/// The prefilter has dropped the pairs that are kinked at min-pt. A triplet that is nearly so
/// itself might span one. Then the bottoms in its span are *doubted*, and the middle is filtered
/// again.
#pragma once

#include "seeding/kernels/candidates.hpp"
#include "seeding/kernels/prefilter.hpp"

namespace dekko::seeding {

DEKKO_INLINE Interval no_doubt() { return {core::float_infinity, -core::float_infinity}; }
DEKKO_INLINE bool is_doubt(Interval doubted) {
  return kernel::uniform(doubted.low <= doubted.high);
}

template <Variant V>
class PrefilteredTriplets {
 public:
  template <class T>
  using Column = Padded<T, max_prefiltered_pairs>;

  /// Doublets of one side, by what orders them.
  struct Keys {
    Column<float> cot_theta;
    Column<int> point;
  };
  /// The point of a kink's bottom is doubled. If the top lies above the bottom, the bottom's cot
  /// theta is infinite, and otherwise 1 is added to that point. So each kind meets only its own
  /// rule.
  struct Kinks {
    Keys bottom, top;
  };
  /// The triplets in the order of bottom, curvature and top.
  struct Sorted {
    Column<float> curvature, separation;
    Column<int> arrival;
    Column<int> siblings;  ///< Where those of the same bottom begin, and above that, end.
  };
  struct Scratch {
    Keys bottom, top;
    Column<float> curvature, impact, separation, weight;
    Column<int> grade;
    Column<int> chosen;  ///< During the sort, the siblings in the order of arrival.
    union {
      Kinks kinks;
      Sorted sorted;
    };
  };

  DEKKO_INLINE PrefilteredTriplets(const GridView& grid, const Cuts& cuts, const Middle& middle,
                                   int point, Scratch& scratch, PrefilteredPairs& pairs)
      : grid_(grid), cuts_(cuts), m_(middle), point_(point), s_(scratch), pairs_(pairs) {}

  /// False if it cannot decide. Then it may have widened `doubted`, with which the filter has run.
  template <class Filter>
  DEKKO_INLINE bool find(const Filter& filter, Interval& doubted) {
    if constexpr (V == Variant::strips) {
      test_on_strips(filter.pairs());
    } else if (!test(filter, doubted)) {
      return false;
    }
    if (n_passed_ == 0) return true;
    apply_windows();
    if (!sort()) return true;
    return assign_weights() && choose();
  }

  DEKKO_INLINE int triplets() const { return n_; }
  /// The seeds in any order or, with confirmation, all its candidates in order.
  DEKKO_INLINE int chosen() const { return n_chosen_; }
  DEKKO_INLINE Candidate operator()(int choice) const {
    const int i = s_.chosen[choice];
    const int arrival = s_.sorted.arrival[i];
    return {s_.weight[i], s_.bottom.point[arrival], s_.top.point[arrival], s_.grade[i]};
  }

 private:
  static constexpr int sibling_bits = 16, begin_bits = (1 << sibling_bits) - 1;
  static constexpr int no_point = -1;

  struct Key {
    Floats cot_theta;
    Ints point;

    DEKKO_INLINE Mask operator<(const Key& other) const {
      return (cot_theta < other.cot_theta) |
             ((cot_theta == other.cot_theta) & (point < other.point));
    }
  };
  DEKKO_INLINE static Key load_keys(const Keys& keys, int first, Mask live) {
    return {kernel::load(keys.cot_theta + first, live), kernel::load(keys.point + first, live)};
  }

  /// Calls f(at) for n rows, where at(column) is that row's value in all lanes. There may be a few
  /// more calls, for rows in which `padded` has a bottom that follows all others or the lowest
  /// weight.
  template <class Padding, class F>
  DEKKO_INLINE static void for_each_row(int n, Padding& padded, const F& f) {
    using namespace kernel;
    if constexpr (tuning::compares_in_fours) {
      const Mask rest = lanes_before(0, -n & 3);
      if constexpr (std::is_same_v<Padding, Keys>) {
        store_front(padded.cot_theta + n, splat(float_infinity), rest);
        store_front(padded.point + n, splat(+no_point), rest);
      } else {
        store_front(padded + n, splat(-float_infinity), rest);
      }
      sync_wave();
      DEKKO_ROLLED
      for (int four = 0; 4 * four < n; ++four) {
        DEKKO_UNROLLED
        for (int k = 0; k < 4; ++k) {
          f([&](const auto& column) DEKKO_INLINE_LAMBDA {
            using T = std::remove_cvref_t<decltype(column[0])>;
            const Quad<T>& rows = span_cast<const Quad<T>>(column + 0)[four];
            return splat(k == 0 ? rows.a : k == 1 ? rows.b : k == 2 ? rows.c : rows.d);
          });
        }
      }
    } else {
      for (int i = 0; i < n; ++i)
        f([&](const auto& column) DEKKO_INLINE_LAMBDA { return splat(column[i]); });
    }
  }
  template <class At>
  DEKKO_INLINE static Key key_at(const At& at, const Keys& keys) {
    return {at(keys.cot_theta), at(keys.point)};
  }

  DEKKO_INLINE static void store_keys(const kernel::Compaction& lanes, Keys& keys, int at,
                                      Key key) {
    lanes.store(keys.cot_theta + at, key.cot_theta);
    lanes.store(keys.point + at, key.point);
  }

  /// Whether a pair within this span may be kinked at min-pt, if its variance is at least `error`.
  /// A flatter bottom allows a smaller kink, but if the span does not cross 0 and scattering is
  /// slight, the kink itself shrinks faster.
  DEKKO_INLINE Mask may_span_a_kink(Floats bottom, Floats top, Floats error) const {
    using namespace kernel;
    const float scattering = cuts_.triplet.scattering_min_pt;
    const Floats flattest = max(max(min(bottom, top), -max(bottom, top)), splat(0.F));
    const Floats slope =
        select(flattest > (scattering < 0.25F ? 0.F : +float_infinity), bottom, flattest);
    const Floats limit = error + scattering * inverse_sin2(slope);
    return (bottom - top) * (bottom - top) > limit - 1e-5F * abs(limit);
  }

  /// Widens `doubted` by the spans that may hold a kink which was dropped as below min-pt. Empties
  /// it, and returns false, if one may hold a kink beyond the filter's reach.
  template <class Filter>
  DEKKO_INLINE bool doubt(const Filter& filter, Mask passes, Floats bottom, Floats top,
                          Interval& doubted) const {
    using namespace kernel;
    const float length = filter.max_inverse_length();
    const Floats least_error =
        2.F * (min(bottom * top, splat(0.F)) * m_.detail.variance_r) * length * length;
    const Mask doubtful = passes & may_span_a_kink(bottom, top, least_error);
    if (!any(doubtful)) return true;
    if (any(passes & may_span_a_kink(bottom, top, splat(filter.max_kink_error())))) {
      doubted = no_doubt();
      return false;
    }
    // The filter's slopes are rough.
    const Floats low = min(bottom, top), margin = rough_error * (abs(bottom) + abs(top)) + 1e-30F;
    doubted = {
        min(doubted.low, reduce_min(select(doubtful, low - margin, splat(float_infinity)))),
        max(doubted.high, reduce_max(select(doubtful, bottom + margin, splat(-float_infinity))))};
    return true;
  }

  DEKKO_INLINE void apply_extras(const Doublet<Floats>& b, const Doublet<Floats>& t, Ints bottom,
                                 Ints top, TripletVerdict<Floats>& verdict) const {
    const Time<float> time = grid_.time_of<V>(point_);
    apply_extra_cuts(cuts_, b, t, grid_.gather_lags(cuts_.extra, m_, time, bottom, bottom_side),
                     time, grid_.gather_lags(cuts_.extra, m_, time, top, top_side), verdict);
  }

  DEKKO_INLINE void keep(Mask lanes, Key bottom, Key top, Floats curvature, Floats impact,
                         const Position<Floats>& top_at) {
    const kernel::Compaction passed(lanes);
    store_keys(passed, s_.bottom, n_passed_, bottom);
    store_keys(passed, s_.top, n_passed_, top);
    passed.store(s_.curvature + n_passed_, curvature);
    passed.store(s_.impact + n_passed_, impact);
    passed.store(s_.separation + n_passed_, top_separation(cuts_.weight, m_, top_at));
    n_passed_ += passed.count();
  }

  /// Lanes that are not live get the first pair's.
  DEKKO_INLINE static Ints entries(const Column<int>& side, int first, Mask live) {
    return kernel::select(live, kernel::load(side + first, live), kernel::splat(side[0]));
  }

  DEKKO_INLINE void test_on_strips(int pairs) {
    using namespace kernel;
    const StripMiddle m(m_, grid_.strips(point_));
    DEKKO_ROLLED
    for (int first = 0; first < pairs; first += wave_width) {
      const Mask live = lanes_before(first, pairs);
      const Ints bottom_entry = entries(pairs_.bottom, first, live);
      const Ints top_entry = entries(pairs_.top, first, live);
      const Ints bottom = gather(grid_.entry_point, bottom_entry);
      const Ints top = gather(grid_.entry_point, top_entry);
      const Position<Floats> top_at = grid_.gather_entries(top_entry);
      const StripDoublet<Floats> b =
          make_strip_doublet(m_, grid_.gather_entries(bottom_entry), grid_.gather_details(bottom),
                             grid_.strips(bottom), bottom_side);
      const StripDoublet<Floats> t =
          make_strip_doublet(m_, top_at, grid_.gather_details(top), grid_.strips(top), top_side);
      PlacedTriplet<Floats> placed(cuts_, m, b, t);
      if (!any(live & placed.verdict.passes)) continue;
      apply_extras(placed.bottom, placed.top, bottom, top, placed.verdict);
      keep(live & placed.verdict.passes, {b.nominal.cot_theta, bottom}, {t.nominal.cot_theta, top},
           placed.circle().curvature(), placed.impact(), top_at);
    }
    sync_wave();
  }

  template <class Filter>
  DEKKO_INLINE bool test(const Filter& filter, Interval& doubted) {
    using namespace kernel;
    const int pairs = filter.pairs();
    const bool looks_again = is_doubt(doubted);
    const bool window = !cuts_.triplet.exhaustive;
    DEKKO_ROLLED
    for (int first = 0; first < pairs; first += wave_width) {
      const Mask live = lanes_before(first, pairs);
      const Ints bottom_entry = entries(pairs_.bottom, first, live);
      const Ints top_entry = entries(pairs_.top, first, live);
      const Ints bottom = gather(grid_.entry_point, bottom_entry);
      const Ints top = gather(grid_.entry_point, top_entry);
      const Position<Floats> top_at = grid_.gather_entries(top_entry);
      if (prefetches && cuts_.selection.confirmation)
        for_first_lanes(
            wave_width, [&](int point) { prefetch(grid_.positions + point); }, bottom);
      const Position<Floats> bottom_at = grid_.gather_entries(bottom_entry);
      const Doublet<Floats> b =
          make_doublet(m_, bottom_at, grid_.gather_details(bottom), bottom_side);
      const Doublet<Floats> t = make_doublet(m_, top_at, grid_.gather_details(top), top_side);
      TripletVerdict<Floats> verdict = TripletTest<Floats>(cuts_.triplet, m_, b)(t);
      if constexpr (V == Variant::general) apply_extras(b, t, bottom, top, verdict);
      const Circle<Floats> circle(b.u, b.v, t.u, t.v);
      if (window) {
        if (!doubt(filter, verdict.passes, b.cot_theta, t.cot_theta, doubted)) return false;
        const Mask at_min_pt = verdict.kinked_at_min_pt & (splat(+looks_again) != 0);
        const Compaction kinked(live & (verdict.kinked_at_measured_pt | at_min_pt));
        const Mask upwards = t.cot_theta > b.cot_theta;
        store_keys(
            kinked, s_.kinks.bottom, n_kinks_,
            {blend(upwards, splat(float_infinity), b.cot_theta), 2 * bottom + one_if(!upwards)});
        // Such a kink shuts out its own top for later bottoms too.
        const Ints past = top + one_if(but(at_min_pt, upwards));
        store_keys(kinked, s_.kinks.top, n_kinks_, {t.cot_theta, past});
        n_kinks_ += kinked.count();
      }
      if (needs_siblings_)
        needs_siblings_ =
            !any(live & verdict.passes & may_stand_alone(cuts_.selection, m_, bottom_at.r));
      keep(live & verdict.passes, {b.cot_theta, bottom}, {t.cot_theta, top}, circle.curvature(),
           circle.impact(m_.at.r), top_at);
    }
    sync_wave();
    return looks_again || !is_doubt(doubted);
  }

  /// Gives a triplet outside its window a bottom that follows all others.
  DEKKO_INLINE void apply_windows() {
    using namespace kernel;
    for_each_step(n_passed_, [&](int first, Mask live) {
      const Key bottom = load_keys(s_.bottom, first, live);
      const Key top = load_keys(s_.top, first, live);
      const Key doubled{bottom.cot_theta, 2 * bottom.point};
      Ints shutting{};
      for_each_row(n_kinks_, s_.kinks.bottom, [&](const auto& at) DEKKO_INLINE_LAMBDA {
        const Key kink_bottom = key_at(at, s_.kinks.bottom);
        const Mask below = top < key_at(at, s_.kinks.top);
        count_if(shutting, (below & (kink_bottom < doubled)) |
                               but(kink_bottom.point == doubled.point, below));
      });
      const Mask outside = shutting > 0;
      store_front(s_.bottom.cot_theta + first,
                  blend(outside, splat(float_infinity), bottom.cot_theta), live);
      store_front(s_.bottom.point + first, blend(outside, splat(+no_point), bottom.point), live);
      n_ += count(live & !outside);
    });
    sync_wave();
  }

  /// Leaves off, and returns false, if confirmation would find that each bottom has too few.
  DEKKO_INLINE bool sort() {
    using namespace kernel;
    Mask has_siblings{};
    for_each_step(n_passed_, [&](int first, Mask live) {
      const Key bottom = load_keys(s_.bottom, first, live);
      const Key top = load_keys(s_.top, first, live);
      const Floats curvature = load(s_.curvature + first, live);
      Ints begin = splat(0), siblings = begin, elder = begin;
      for_each_row(n_passed_, s_.bottom, [&](const auto& at) DEKKO_INLINE_LAMBDA {
        const Key other = key_at(at, s_.bottom);
        const Mask sibling = other.point == bottom.point;
        const Floats other_curvature = at(s_.curvature);
        count_if(begin, other < bottom);
        count_if(siblings, sibling);
        count_if(elder, sibling & ((other_curvature < curvature) |
                                   ((other_curvature == curvature) & (key_at(at, s_.top) < top))));
      });
      const Mask inside = live & (bottom.cot_theta < float_infinity);
      has_siblings |= inside & (siblings > 1);
      scatter(s_.sorted.arrival + 0, begin + elder, first + lane_index(), inside);
      store_front(s_.chosen + first, begin | (begin + siblings) << sibling_bits, live);
    });
    sync_wave();
    if (needs_siblings_ && !any(has_siblings)) return false;
    for_each(n_, [&](int i) {
      const int arrival = s_.sorted.arrival[i];
      s_.sorted.curvature[i] = s_.curvature[arrival];
      s_.sorted.separation[i] = s_.separation[arrival];
      s_.sorted.siblings[i] = s_.chosen[arrival];
    });
    return true;
  }

  DEKKO_INLINE bool assign_weights() {
    using namespace kernel;
    const auto assign = [&](int i, const auto& weight_in) DEKKO_INLINE_LAMBDA {
      const int arrival = s_.sorted.arrival[i];
      const int begin = s_.sorted.siblings[i] & begin_bits;
      const int end = s_.sorted.siblings[i] >> sibling_bits;
      Weight weight = weight_in(begin, end, s_.impact[arrival]);
      s_.grade[i] = !cuts_.selection.confirmation
                        ? 0
                        : grade(cuts_, m_, grid_.position(s_.bottom.point[arrival]), end - begin,
                                s_.impact[arrival], weight);
      s_.weight[i] = max(weight.value, -float_infinity);
    };
    if (tuning::triplets_weighed_in_lanes > 0 && n_ <= tuning::triplets_weighed_in_lanes) {
      for_each(weigh_in_lanes(), [&](int k) {
        const int i = s_.chosen[k];
        assign(i, [&](auto... /*known*/) {
          return incremented(cuts_.weight, {s_.weight[i], s_.grade[i]});
        });
      });
      return true;
    }
    // The pairs have served.
    const auto members = span_over<float>(pairs_);
    const int max_members = min(cuts_.weight.compatible_limit, n_);
    if (max_members * for_each_workers > 2 * max_prefiltered_pairs) return false;
    for_each(n_, [&](int i) {
      assign(i, [&](int begin, int end, float impact) {
        const int own_members = for_each_worker() * max_members;
        return weigh(cuts_.weight, s_.sorted.curvature + 0, s_.sorted.separation + 0, begin, end, i,
                     impact, members + own_members);
      });
    });
    return true;
  }

  /// Confirmation refuses any triplet of this middle that has fewer compatible ones.
  DEKKO_INLINE int fewest_compatible() const {
    const SelectionCuts& cuts = cuts_.selection;
    if (!cuts.confirmation) return 0;
    const float outermost = needs_siblings_ ? cuts.region(m_.at.z).r_max : +core::float_infinity;
    const auto fewest_tops = [outermost](const ConfirmationRegion& region) {
      return core::min(region.tops_at_small_r, region.tops_needed(outermost));
    };
    return core::min(fewest_tops(cuts.central), fewest_tops(cuts.forward)) - 1;
  }

  /// The scan of `weigh`, for so few triplets that a set of them is a word. A lane's next
  /// compatible triplet is the first of a set, which then loses all that are not distinct from that
  /// one.
  ///
  /// Lists in `chosen` those that have enough, and returns their number. Each has its count in
  /// `grade`, and a weight that is not yet `incremented`.
  DEKKO_INLINE int weigh_in_lanes() {
    using namespace kernel;
    const WeightCuts cuts = cuts_.weight;
    const int n = n_, fewest = fewest_compatible();
    // The pairs have served.
    const Span<int> distinct_sets = pairs_.bottom + 0, compatible_sets = pairs_.top + 0;
    for_each_step(n, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      const Floats curvature = load(s_.sorted.curvature + first, live);
      const Floats lowest = curvature - cuts.curvature_window;
      const Floats highest = curvature + cuts.curvature_window;
      const Floats own = load(s_.sorted.separation + first, live);
      Ints distinct{}, alike{};
      for (int other = 0; other < n; ++other) {
        const Ints bit = splat(1 << other);
        const float other_curvature = s_.sorted.curvature[other];
        distinct |= only(are_distinct(cuts, own, splat(s_.sorted.separation[other])), bit);
        alike |= only((other_curvature >= lowest) & (other_curvature <= highest), bit);
      }
      const Words range = as_words(load(s_.sorted.siblings + first, live)), one = splat_word(1);
      const Words siblings = (one << (range >> sibling_bits)) - (one << (range & begin_bits));
      store_front(distinct_sets + first, distinct, live);
      store_front(compatible_sets + first, distinct & alike & as_ints(siblings), live);
    });
    int hopeful = 0;
    for_each_step(n, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      const Floats impact = gather(s_.impact + 0, load(s_.sorted.arrival + first, live));
      Floats weight = -impact * cuts.impact_factor;
      Ints left = load(compatible_sets + first, live), compatible{};
      for (int k = 0; k < min(cuts.compatible_limit, n); ++k) {
        count_if(compatible, left != 0);
        weight = blend(left != 0, weight + cuts.compatible_weight, weight);
        const Ints next = take_lowest(left);
        left &= gather_near(distinct_sets, next);
      }
      const Mask has_enough = live & (compatible >= fewest);
      store_front(s_.weight + first, weight, live);
      store_front(s_.grade + first, blend(has_enough, compatible, splat(+too_few_compatible)),
                  live);
      const Compaction listed(has_enough);
      listed.store(s_.chosen + hopeful, first + lane_index());
      hopeful += listed.count();
    });
    return hopeful;
  }

  /// False if weights tie at the cut, which only a heap can settle.
  DEKKO_INLINE bool choose() {
    using namespace kernel;
    const SelectionCuts& selection = cuts_.selection;
    const int wanted = selection.confirmation ? n_ : selection.seeds_per_middle;
    for_each_step(n_, [&](int first, Mask live) {
      const Floats weight = load(s_.weight + first, live);
      Ints heavier = splat(0);
      if (n_ > wanted) {
        for_each_row(n_, s_.weight,
                     [&](const auto& at) { count_if(heavier, at(s_.weight) > weight); });
      }
      const Compaction chosen(live & (heavier < wanted) & (load(s_.grade + first, live) >= 0));
      chosen.store(s_.chosen + n_chosen_, first + lane_index());
      n_chosen_ += chosen.count();
    });
    sync_wave();
    return n_chosen_ <= wanted;
  }

  const GridView& grid_;
  const Cuts& cuts_;
  const Middle& m_;
  int point_;
  Scratch& s_;
  PrefilteredPairs& pairs_;
  /// Whether confirmation takes none of the bottoms so far with a single triplet.
  bool needs_siblings_ = V != Variant::strips && cuts_.selection.confirmation;
  int n_passed_ = 0;
  int n_kinks_ = 0;
  int n_ = 0;  ///< Of those that passed, the triplets within their windows.
  int n_chosen_ = 0;
};

}  // namespace dekko::seeding
