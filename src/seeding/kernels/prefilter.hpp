/// Wave code: filters the pairs of bottom and top of one middle, without sorting either side.
///
/// Only a pair that is neither kinked at min-pt nor below min-pt can be a triplet or be kinked at
/// its measured momentum. There are usually far fewer of those than doublets. The prefilter keeps
/// them all, and hardly any other.
#pragma once

#include "kernel/staged_loop.hpp"
#include "seeding/kernels/partners.hpp"

namespace dekko::seeding {

using tuning::max_prefiltered_bottoms, tuning::max_prefiltered_pairs, tuning::max_prefiltered_tops;

template <class T, int Size>
using Padded = kernel::FixedArray<T, Size + lane_padding>;

/// Entries of the index.
struct PrefilteredPairs {
  Padded<int, max_prefiltered_pairs> bottom, top;
};

template <int Size>
struct PrefilteredDoublets {
  Padded<float, Size> cot_theta, u, v;
  Padded<int, Size> entry;
};

/// Clears the lowest bit of each word, and returns its number. For the sign, that is right only
/// modulo 32.
DEKKO_INLINE Ints take_lowest(Ints& bits) {
  using namespace kernel;
  const Ints lowest = bits & as_ints(-as_words(bits));
  bits -= lowest;
  // As a float, a power of two shows the number of its bit.
  return (as_ints(to_float(lowest)) >> 23) - 127;
}

template <Variant V>
class Prefilter {
 public:
  /// The few tops that one word has a bit for.
  static constexpr int tops_in_a_group = 2 * kernel::block_width;

  /// For each group of tops, the bottoms that have some of them in reach.
  struct Reaching {
    PrefilteredDoublets<tuning::max_reaching_bottoms> bottoms;
    Padded<int, tuning::max_reaching_bottoms> top_bits;
    Padded<int, tuning::few_tops / tops_in_a_group> group_ends;
  };
  struct Scratch {
    /// The tops, and then the bottoms: behind them if they are few, and otherwise in their place.
    PrefilteredDoublets<tuning::few_tops + max_prefiltered_bottoms> found;
    union {
      /// By bucket of cot theta, and then some that meet nothing.
      PrefilteredDoublets<max_prefiltered_tops + 1> tops;
      Reaching reaching;
    };
    Padded<int, Runs::words> runs;
  };

  DEKKO_INLINE Prefilter(const PartnerSearch<V>& partners, const TripletCuts& cuts,
                         const EventIndex& index, const Middle& middle, Scratch& scratch,
                         PrefilteredPairs& pairs)
      : partners_(partners), cuts_(cuts), index_(index), m_(middle), s_(scratch), pairs_(pairs) {}

  /// The bottoms whose cot theta is `doubted` keep all pairs within their reach.
  DEKKO_INLINE Outcome run(const Runs& runs, int tops_needed, Interval doubted) {
    using namespace kernel;
    if (runs.top_entries == 0 || runs.bottom_entries() == 0) return Outcome::none;
    if (uniform(looks_crowded(runs.bottom_entries(), runs.top_entries))) return Outcome::crowded;

    DEKKO_ROLLED
    for (int pass = 0; pass < 2; ++pass) {
      const bool tops = pass == 0;
      if (!(tuning::bounds_interaction_point && partners_.can_bound(tops) &&
            collect<Offsets::bounded>(runs, tops)))
        collect<Offsets::rough>(runs, tops);
      if (n_found_ < (tops ? tops_needed : 1)) return Outcome::none;
      if (n_found_ > (tops ? +max_prefiltered_tops : +max_prefiltered_bottoms))
        return Outcome::crowded;
      if (!tops) break;
      n_tops_ = n_found_;
      if (!has_few_tops()) bucket_tops();
    }
    if (!uniform(bound_kink_error())) return Outcome::crowded;
    if (has_few_tops()) {
      if (find_reaching()) return list_stiff(doubted) ? Outcome::found : Outcome::crowded;
      bucket_tops();
    }
    const Paired paired = meet_in_buckets(doubted);
    return paired.count >= 0 && list_pairs(paired) ? Outcome::found : Outcome::crowded;
  }

  DEKKO_INLINE int doublets() const { return n_tops_ + n_found_; }
  DEKKO_INLINE int pairs() const { return n_pairs_; }
  DEKKO_INLINE float max_inverse_length() const { return max_inverse_length_; }
  DEKKO_INLINE float max_kink_error() const { return max_kink_error_; }

 private:
  /// About a hundred times the rounding of the exact cuts and of the bounds.
  static constexpr float slack = 1e-5F;
  /// Pairs within the scattering cut, for each that there is room for. Most are below min-pt.
  static constexpr float crowding = 5;
  /// Each has a bit in an int, and the last block must stop short of the sign.
  static constexpr int max_tops_in_reach = 32 - kernel::block_width;
  static constexpr int max_buckets = 2 * max_prefiltered_pairs - 1;

  /// Bottoms that have pairs. Each has a first top, and a bit for each from there on that pairs.
  struct Paired {
    DEKKO_INLINE void add(Mask lanes, Ints entry, Ints first_top, Ints top_bits) {
      const kernel::Compaction kept(lanes & (top_bits != 0));
      kept.store(entries + count, entry);
      kept.store(first_tops + count, core::bit_cast<Floats>(first_top));
      kept.store(bits + count, core::bit_cast<Floats>(top_bits));
      count += kept.count();
    }

    Span<int> entries;
    Span<float> first_tops, bits;
    int count = 0;  ///< -1 if the middle is crowded.
  };

  /// A step of bottoms, and what they ask of a top.
  struct Bottoms {
    Floats cot_theta, reach2;
    StiffnessBound bound;
    Floats margin;
    Ints entry;
    Mask live;
  };

  DEKKO_INLINE bool has_few_tops() const {
    return tuning::few_tops > 0 && n_tops_ <= tuning::few_tops;
  }

  /// In `found`.
  DEKKO_INLINE int first_bottom() const {
    return has_few_tops() ? core::ceil_div(n_tops_, +wave_width) * wave_width : 0;
  }

  /// Of the buckets. They have served when the pairs are listed.
  DEKKO_INLINE Span<int> edges() const { return kernel::span_over<int>(pairs_); }

  /// Guesses the pairs within the scattering cut, as if the slopes were spread evenly.
  DEKKO_INLINE bool looks_crowded(int bottoms, int tops) const {
    const Limits<float> slopes = partners_.slopes();
    const float pairs = 2 * static_cast<float>(bottoms) * static_cast<float>(tops);
    const float limit = crowding * max_prefiltered_pairs * (slopes.high - slopes.low);
    return pairs * pairs * cuts_.scattering_min_pt * inverse_sin2((slopes.low + slopes.high) / 2) >
           limit * limit;
  }

  /// False, and without effect, if a bound was not sure.
  template <Offsets How>
  DEKKO_INLINE bool collect(const Runs& runs, bool tops) {
    using namespace kernel;
    // Copies, which a compiler knows that no store changes.
    auto& found = s_.found;
    Ints steepest = steepest_, nearest = nearest_;
    const int begin = first_bottom();
    int n = 0;
    const bool is_sure = partners_.template for_each_doublet<How>(
        runs, tops, [&](Ints entry, Ints /*point*/, Mask keep, const Offset<Floats>& offset) {
          const Compaction kept(keep);
          const int at = begin + n;
          n += kept.count();
          if (n > max_prefiltered_bottoms) return;
          kept.store(found.cot_theta + at, offset.cot_theta);
          kept.store(found.u + at, offset.u());
          kept.store(found.v + at, offset.v());
          kept.store(found.entry + at, entry);
          steepest = max(steepest, only(keep, as_ints(abs(offset.cot_theta))));
          nearest = max(nearest, only(keep, as_ints(offset.inverse_length)));
        });
    if (!is_sure) return false;
    n_found_ = n;
    steepest_ = steepest;
    nearest_ = nearest;
    return true;
  }

  DEKKO_INLINE void bucket_tops() {
    using namespace kernel;
    const int n = n_tops_;
    const int buckets = min(tuning::prefilter_buckets(n), +max_buckets);
    Floats lowest = splat(s_.found.cot_theta[0]), highest = lowest;
    for_each_step(n, [&](int first, Mask live) {
      const Floats cot_theta = blend(live, load(s_.found.cot_theta + first, live), lowest);
      lowest = at_most(cot_theta, lowest);
      highest = at_least(cot_theta, highest);
    });
    const float low = reduce_min(lowest);
    const Floats per_bucket = approx_quotient(splat(static_cast<float>(buckets)),
                                              splat(max(reduce_max(highest) - low, 1e-20F)));
    axis_ = {low, in_block(per_bucket, 0), 0, buckets};
    for (int first = 0; first <= buckets; first += wave_width) store_whole(edges() + first, Ints{});
    sync_wave();
    const Span<int> cursors = edges() + 1;
    for_each(n, [&](int i) { increment(&cursors[axis_.cell(s_.found.cot_theta[i])]); });
    exclusive_scan_in_parts(cursors, buckets);
    const Mask beyond = lanes_before(0, block_width);
    store_front(s_.tops.cot_theta + n, splat(float_infinity), beyond);
    store_front(s_.tops.u + n, splat(0.F), beyond);
    store_front(s_.tops.v + n, splat(0.F), beyond);
    for_each(n, [&](int i) {
      const float cot_theta = s_.found.cot_theta[i];
      const int slot = increment(&cursors[axis_.cell(cot_theta)]);
      s_.tops.cot_theta[slot] = cot_theta;
      s_.tops.u[slot] = s_.found.u[i];
      s_.tops.v[slot] = s_.found.v[i];
      s_.tops.entry[slot] = s_.found.entry[i];
    });
  }

  /// Puts the extremes through the formula for the variance of a kink. False if they are too large
  /// to trust.
  DEKKO_INLINE bool bound_kink_error() {
    using namespace kernel;
    const float length = max_inverse_length_ = bit_cast<float>(reduce_max(nearest_)) * (1 + slack);
    const float cot_theta = bit_cast<float>(reduce_max(steepest_)) * (1 + slack);
    const float error = cot_theta_error<float>(
        m_, {index_.max_variance_r, index_.max_variance_z, 0, 0}, length * length, cot_theta);
    max_kink_error_ = kink_error(m_, error + error, cot_theta * cot_theta, length, length);
    return (max_kink_error_ < 1e30F) & (length + cot_theta < 1e18F);
  }

  /// No larger squared kink of rough slopes passes at min-pt.
  DEKKO_INLINE Floats reach2_of(Floats cot_theta) const {
    using namespace kernel;
    // The kink may be off by rough_error (kink + 2 cot theta), and (a + b)^2 < a^2 (1 + t) + 2 b^2
    // / t.
    constexpr float t = 1e-3F, wider = 1 + 2 * t, spread = 8 * rough_error * rough_error / t;
    return approx_fma(approx_fma(cot_theta, cot_theta, splat(1.F)),
                      splat(cuts_.scattering_min_pt * wider + spread),
                      splat(max_kink_error_ * wider));
  }

  /// Idle lanes hold anything.
  template <int Size>
  DEKKO_INLINE Bottoms bottoms_at(const PrefilteredDoublets<Size>& list, int first, int end,
                                  Interval doubted) const {
    using namespace kernel;
    const Mask live = lanes_before(first, end);
    const Floats cot_theta = load(list.cot_theta + first, all_lanes());
    const Mask is_doubted = (cot_theta >= doubted.low) & (cot_theta <= doubted.high);
    const Floats reach2 = reach2_of(cot_theta);
    const StiffnessBound bound = StiffnessBound::of(
        cuts_, load(list.u + first, all_lanes()), load(list.v + first, all_lanes()),
        blend(is_doubted, splat(float_infinity), splat(max_inverse_length_)));
    return {cot_theta,
            reach2,
            bound,
            bound.margin_for(max_inverse_length_),
            load(list.entry + first, all_lanes()),
            live};
  }

  /// Tries the kink of each bottom with each of few tops. Most bottoms have none in reach, and so
  /// never need a StiffnessBound. False if too many have.
  DEKKO_INLINE bool find_reaching() const {
    using namespace kernel;
    // The sign of a NaN would tell nothing.
    if (!(cuts_.scattering_min_pt < 1e30F)) return false;
    const auto& found = s_.found;
    Reaching& reaching = s_.reaching;
    const int end = first_bottom() + n_found_;
    int n = 0;
    for (int group = 0; group * tops_in_a_group < n_tops_; ++group) {
      const Span<const float> top_cot_theta = found.cot_theta + group * tops_in_a_group;
      const int tops = min(n_tops_ - group * tops_in_a_group, +tops_in_a_group);
      for (int first = first_bottom(); first < end; first += wave_width) {
        const Floats cot_theta = load_block(found.cot_theta + first), reach2 = reach2_of(cot_theta);
        // Whole fours, of which the last may hold anything behind the tops.
        Words in_reach{};
        for (int four = (tops - 1) / 4; four >= 0; --four) {
          DEKKO_UNROLLED
          for (int k = 3; k >= 0; --k) {
            const Floats kink = cot_theta - top_cot_theta[4 * four + k];
            in_reach = append_sign(in_reach, approx_fma(kink, kink, -reach2));
          }
        }
        const Ints bits = as_ints(in_reach & (~0U >> (32 - tops)));
        const Compaction kept(lanes_before(first, end) & (bits != 0));
        const int at = n;
        n += kept.count();
        if (n > tuning::max_reaching_bottoms) return false;
        kept.store(reaching.bottoms.cot_theta + at, cot_theta);
        kept.store(reaching.bottoms.u + at, load_block(found.u + first));
        kept.store(reaching.bottoms.v + at, load_block(found.v + first));
        kept.store(reaching.bottoms.entry + at, load_whole(found.entry + first));
        kept.store(reaching.top_bits + at, bits);
      }
      reaching.group_ends[group] = n;
    }
    return true;
  }

  /// Lists the pairs in reach that may be above min-pt. False if they do not fit.
  DEKKO_INLINE bool list_stiff(Interval doubted) {
    using namespace kernel;
    const auto& found = s_.found;
    const Reaching& reaching = s_.reaching;
    for (int top = 0, begin = 0; top < n_tops_; top += tops_in_a_group) {
      const int end = reaching.group_ends[top / tops_in_a_group];
      for (int first = begin; first < end; first += wave_width) {
        const Bottoms b = bottoms_at(reaching.bottoms, first, end, doubted);
        Ints bits = load(reaching.top_bits + first, b.live);
        do {
          const Mask in_reach = bits != 0;
          const Ints nth = take_lowest(bits);
          const Mask soft = b.bound.rules_out(gather_near(found.u + top, nth),
                                              gather_near(found.v + top, nth), b.margin);
          const Compaction listed(but(in_reach, soft));
          if (n_pairs_ + listed.count() > max_prefiltered_pairs) return false;
          listed.store(pairs_.bottom + n_pairs_, b.entry);
          listed.store(pairs_.top + n_pairs_, gather_near(found.entry + top, nth));
          n_pairs_ += listed.count();
        } while (any(bits != 0));
      }
      begin = end;
    }
    return true;
  }

  /// The result takes the place of the bottoms.
  DEKKO_INLINE Paired meet_in_buckets(Interval doubted) const {
    using namespace kernel;
    const auto in_block_at = [&](int top, float cot_theta, float reach, float margin,
                                 auto... bottom) DEKKO_INLINE_LAMBDA {
      const Floats kink = cot_theta - load_block(s_.tops.cot_theta + top);
      const Mask soft = StiffnessBound{splat(bottom)...}.rules_out(
          load_block(s_.tops.u + top), load_block(s_.tops.v + top), splat(margin));
      return static_cast<int>(block_bits(but(abs(kink) <= reach, soft)));
    };
    const auto in_later_blocks = [&](int bits, int begin, int end,
                                     auto... bottom) DEKKO_INLINE_LAMBDA {
      int later = 0, top = begin + (end - begin - 1) / block_width * block_width;
      DEKKO_ROLLED
      do {
        later = (later << block_width) + in_block_at(top, bottom...);
      } while ((top -= block_width) > begin);
      return bit_cast<float>((later << block_width) + bits);
    };

    struct Work : Bottoms {
      Floats reach;
      Ints begin, end, bits;
    };
    Mask crowded{};
    const auto find_reach = [&](int first, Work& w) DEKKO_INLINE_LAMBDA {
      static_cast<Bottoms&>(w) =
          bottoms_at(s_.found, first_bottom() + first, first_bottom() + n_found_, doubted);
      w.reach = approx_sqrt(w.reach2);
      w.begin = axis_.cell(w.cot_theta - w.reach);
      w.end = axis_.cell(w.cot_theta + w.reach);
      return true;
    };
    const auto find_tops = [&](Work& w) DEKKO_INLINE_LAMBDA {
      w.begin = gather(edges(), w.begin);
      w.end = gather(edges() + 1, w.end);
      const Mask too_many = (w.end - w.begin > max_tops_in_reach) | !(w.reach2 < 1e30F);
      crowded |= w.live & too_many;
      w.end = blend(but(w.live, too_many), w.end, w.begin);
    };
    // Most lanes need one block, and a CPU overlaps those while none of them branches.
    const auto test_first_block = [&](Work& w) DEKKO_INLINE_LAMBDA {
      w.bits = map_lanes(in_block_at, w.begin, w.cot_theta, w.reach, w.margin, w.bound.u, w.bound.v,
                         w.bound.slope, w.bound.spread);
    };
    Paired paired{s_.found.entry + 0, s_.found.u + 0, s_.found.v + 0};
    const auto keep_paired = [&](const Work& w) DEKKO_INLINE_LAMBDA {
      const Floats bits =
          replace_where(w.end - w.begin > block_width, bit_cast<Floats>(w.bits), in_later_blocks,
                        w.bits, w.begin, w.end, w.cot_theta, w.reach, w.margin, w.bound.u,
                        w.bound.v, w.bound.slope, w.bound.spread);
      sync_wave();
      paired.add(w.live, w.entry, w.begin, as_ints(bits));
    };
    for_each_staged<Work>(n_found_, find_reach, find_tops, test_first_block, keep_paired);
    sync_wave();
    if (any(crowded)) paired.count = -1;
    return paired;
  }

  DEKKO_INLINE bool list_pairs(const Paired& bottoms) {
    using namespace kernel;
    DEKKO_ROLLED
    for (int first = 0; first < bottoms.count; first += wave_width) {
      const Mask live = lanes_before(first, bottoms.count);
      const Ints entry = load(bottoms.entries + first, live);
      const Ints begin = as_ints(load(bottoms.first_tops + first, live));
      Ints bits = as_ints(load(bottoms.bits + first, live));
      DEKKO_ROLLED
      do {
        const Mask paired = bits != 0;
        const Compaction listed(paired);
        const Ints nth = take_lowest(bits);
        if (n_pairs_ + listed.count() > max_prefiltered_pairs) return false;
        listed.store(pairs_.bottom + n_pairs_, entry);
        listed.store(pairs_.top + n_pairs_,
                     gather(s_.tops.entry + 0, select(paired, begin + nth, splat(0))));
        n_pairs_ += listed.count();
      } while (any(bits != 0));
    }
    sync_wave();
    return true;
  }

  const PartnerSearch<V>& partners_;
  const TripletCuts& cuts_;
  const EventIndex& index_;
  const Middle& m_;
  Scratch& s_;
  PrefilteredPairs& pairs_;

  /// Each lane's largest |cot theta| and inverse length on both sides, as bits, which sort alike.
  Ints steepest_{}, nearest_{};
  Axis axis_{};
  float max_inverse_length_ = 0;
  float max_kink_error_ = 0;
  int n_found_ = 0;
  int n_tops_ = 0;
  int n_pairs_ = 0;
};

}  // namespace dekko::seeding
