/// Stage 6, for the few buckets that need it: segments exchange their x hits where both together
/// gain by it, and a rival line that has a segment's own hits is fitted as its mirror.
#pragma once

#include "muon/kernels/hit_choice.hpp"
#include "muon/kernels/selection.hpp"

namespace dekko::muon {

class Review {
 public:
  DEKKO_INLINE Review(const Batch& batch, int index, const Subwarp& subwarp)
      : subwarp_(subwarp),
        view_(batch.view(index)),
        scratch_(batch.scratch_of(index)),
        segments_(batch.segments_of(index)),
        count_(batch.first_segment[index]),
        members_(batch.members + batch.first_member[index]) {}

  /// Returns the number of hits on all segments.
  DEKKO_INLINE int run() const {
    // The last pass only marks, so that the marks describe the final segments.
    DEKKO_ROLLED
    for (int passes = count_ > 1 ? count_ : 0; passes > 0; --passes) {
      const auto exchanges = [&](int one, int other) {
        if (passes > 1) exchange(one, other);
        return passes > 1;
      };
      if (!compare_pairs(exchanges)) break;
    }
    return subwarp_.lead([&] {
      DEKKO_ROLLED
      for (int i = 0; i < count_; ++i) {
        if ((segments_[i].ambiguous & Ambiguity::other_line) != 0) fit_mirror(segments_[i]);
      }
      return end_of(count_ - 1);
    });
  }

  /// Whether `run` has to fit anything. If not, this has done its work.
  DEKKO_INLINE bool needs_fits() const {
    int ambiguous = 0;
    DEKKO_ROLLED
    for (int i = 0; i < count_; ++i) ambiguous |= segments_[i].ambiguous;
    return (ambiguous & Ambiguity::other_line) != 0 ||
           compare_pairs([](int /*one*/, int /*other*/) { return true; });
  }

 private:
  DEKKO_INLINE int end_of(int i) const { return segments_[i].first_member + segments_[i].members; }

  /// Marks the pairs that might exchange. For one that would gain, exchanges(one, other) may see to
  /// that instead. True if it has.
  template <class Exchanges>
  DEKKO_INLINE bool compare_pairs(const Exchanges& exchanges) const {
    subwarp_.lead([&] {
      DEKKO_ROLLED
      for (int i = 0; i < count_; ++i) segments_[i].ambiguous &= ~Ambiguity::x_pairing;
      return 0;
    });
    bool exchanged = false;
    DEKKO_ROLLED
    for (int one = 0; one < count_; ++one) {
      DEKKO_ROLLED
      for (int other = one + 1; other < count_; ++other) {
        FittedSegment &first = segments_[one], &second = segments_[other];
        if (!first.shares_x || !second.shares_x) continue;
        const double gain = gain_of_exchange(first, second);
        if (gain < -view_.cuts.close_score) continue;
        if (gain > view_.cuts.close_score && exchanges(one, other)) {
          exchanged = true;
          continue;
        }
        subwarp_.lead([&] {
          first.ambiguous |= Ambiguity::x_pairing;
          return second.ambiguous |= Ambiguity::x_pairing;
        });
      }
    }
    return exchanged;
  }

  /// A term is the score of one segment with the x0 and a of one. Scores are whole numbers, so the
  /// order of their sum does not matter.
  DEKKO_INLINE double gain_of_exchange(const FittedSegment& first,
                                       const FittedSegment& second) const {
    constexpr int terms = 4;
    static_assert(sizeof(XPoint) == terms * sizeof(double));
    const Span<double> gains = kernel::span_cast<double>(scratch_.x_points);
    const SlotRange range{view_.bucket.x_begin, view_.bucket.used_end};
    const int threads = core::min(subwarp_.size(), +terms);
    const kernel::ThreadGroup by_term(subwarp_.rank() % threads, threads),
        by_slot(subwarp_.rank() / threads, subwarp_.size() / threads);
    subwarp_.sync();
    by_term.for_each(0, terms, [&](int term) {
      const Line &own = (term < 2 ? first : second).line,
                 &donor = (term % 2 == 0 ? first : second).line;
      const Track track({own.y0, own.b, donor.x0, donor.a, own.t0});
      by_slot.for_each(range.begin, range.end, [&](int i) {
        int side = 0;
        gains[terms * i + term] =
            view_.slots[i].kind.is(Kind::measures_x) ? view_.gain_of(i, track, side) : 0;
      });
    });
    subwarp_.sync();
    Sum gain;
    subwarp_.for_each(0, terms, [&](int term) {
      const double score =
          x_score(term < 2 ? first : second, range, [&](int i) { return gains[terms * i + term]; });
      gain.value += term == 1 || term == 2 ? score : -score;
    });
    return subwarp_.merged(gain).value;
  }

  /// Of the x hits that a segment has or could take.
  template <class GainOf>
  DEKKO_INLINE double x_score(const FittedSegment& segment, SlotRange range,
                              const GainOf& gain_of) const {
    const auto nothing = [](int /*slot*/, bool /*line*/) {};
    Selection<double, decltype(nothing)> selection(view_.slots, nothing);
    Span<const Member> own = members_ + segment.first_member;
    const Span<const Member> last = own + segment.members - 1;
    for_each_passing(
        range, [&](int i) { return gain_of(i) > 0; },
        [&](int i) {
          if (!view_.slots[i].kind.is(Kind::free)) {
            DEKKO_ROLLED
            while (own < last && own->slot() < i) ++own;
            if (own->slot() != i) return;
          }
          selection.consider(i, gain_of(i), true);
        });
    selection.finish();
    return selection.score();
  }

  DEKKO_INLINE void exchange(int one, int other) const {
    double x0 = segments_[other].line.x0, a = segments_[other].line.a;
    DEKKO_ROLLED
    for (int turn = 0; turn < 2; ++turn) {
      const int index = turn == 0 ? one : other;
      const Line old = segments_[index].line;
      refit(index, {old.y0, old.b, x0, a, old.t0});
      x0 = old.x0;
      a = old.a;
    }
  }

  /// A segment stays as it is if the fit fails.
  DEKKO_INLINE void refit(int index, const Line& line) const {
    FittedSegment& segment = segments_[index];
    const Span<Member> chosen = scratch_.lists + 2 * view_.bucket.size;
    const int before = segment.members, end = end_of(count_ - 1);
    subwarp_.lead([&] { return set_free(segment, true); });
    const bool fitted =
        HitChoice(subwarp_, view_, scratch_).select_and_fit(line, false, chosen, segment);
    subwarp_.lead([&] {
      if (fitted) {
        const int growth = segment.members - before, rest = segment.first_member + before;
        DEKKO_ROLLED
        for (int i = 0; i < end - rest; ++i) {
          const int from = growth > 0 ? end - 1 - i : rest + i;
          members_[from + growth] = members_[from];
        }
        DEKKO_ROLLED
        for (int later = index + 1; later < count_; ++later)
          segments_[later].first_member += growth;
        HitChoice::copy(chosen, segment.members, members_ + segment.first_member);
      }
      return set_free(segment, false);
    });
  }

  DEKKO_INLINE int set_free(const FittedSegment& segment, bool free) const {
    DEKKO_ROLLED
    for (int i = 0; i < segment.members; ++i) {
      Kind& kind = view_.slots[members_[segment.first_member + i].slot()].kind;
      if (kind.is(Kind::precision))
        kind.bits = (kind.bits & ~Kind::free) | (free ? +Kind::free : 0);
    }
    return 0;
  }

  /// The rival is a mirror if the segment's own hits, on the sides that it gives them, fit about as
  /// well.
  DEKKO_INLINE void fit_mirror(FittedSegment& segment) const {
    const Line rival{segment.rival.y0, segment.rival.b, segment.line.x0, segment.line.a,
                     segment.rival.t0};
    bool flipped = false;
    DEKKO_ROLLED
    for (int i = 0; i < segment.members; ++i) {
      const Member member = members_[segment.first_member + i];
      const Span<const PlaneHit> hit = view_.plane + member.slot();
      const bool negative =
          member.slot() < view_.bucket.straws_end && hit->y - rival.y0 - rival.b * hit->z < 0;
      scratch_.lists[i] = Member::of(member.row(), member.slot(), negative);
      flipped |= scratch_.lists[i].bits != member.bits;
    }
    if (!flipped) return;
    const double chi2 = SegmentFit(view_, scratch_.lists, segment.members).chi2_of_all(rival);
    if (!(chi2 < segment.chi2 + view_.cuts.pull_squared)) return;
    segment.ambiguous ^= Ambiguity::other_line | Ambiguity::mirror;
    segment.mirror_chi2 = chi2;
  }

  const Subwarp& subwarp_;
  BucketView view_;
  Scratch scratch_;
  Span<FittedSegment> segments_;
  int count_;
  Span<Member> members_;
};

struct ReviewBuckets {
  Batch batch;

  DEKKO_INLINE int small_bucket(int i) const { return batch.queued(review_next, i); }

  DEKKO_INLINE void operator()(int index, const Subwarp& subwarp) const {
    if (batch.first_segment[index] == 0) return;
    const int members = Review(batch, index, subwarp).run();
    if (subwarp.leads()) batch.first_hit[index] = members;
  }
};

}  // namespace dekko::muon
