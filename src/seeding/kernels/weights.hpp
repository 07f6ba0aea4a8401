/// Wave code: gathers the triplets of one middle, weighs them and keeps the best.
#pragma once

#include "seeding/kernels/candidates.hpp"
#include "seeding/kernels/doublets.hpp"
#include "seeding/kernels/weigher.hpp"

namespace dekko::seeding {

/// What a middle's search leaves in the arena.
struct MiddleResult {
  /// A heap of the heaviest triplets or, with confirmation, all its candidates in order.
  Span<Candidate> kept = nullptr;
  int kept_count = 0;
  std::int64_t triplets = 0;
};

/// Doublets in the conformal plane.
struct Conformal {
  Span<float> u = nullptr, v = nullptr;
};

/// Triplets are rare among the pairs tested, so they wait in a list until it pays to weigh them.
template <Variant V>
class TripletList {
 public:
  /// Takes the arena from word `first`, a multiple of 4. Strips need no `tops`.
  DEKKO_INLINE TripletList(const GridView& grid, const Cuts& cuts, const Middle& middle,
                           const DoubletLists& doublets, Conformal tops, Arena arena, int first)
      : grid_(grid), cuts_(cuts), m_(middle), doublets_(doublets), tops_(tops) {
    const SelectionCuts& selection = cuts.selection;
    const int padded_bottoms = core::ceil_div(doublets.n_bottoms + lane_padding, 4) * 4;
    if (2 * padded_bottoms >= arena.size - first) return;
    bottoms_ = {arena.at<float>(first), arena.at<float>(first + padded_bottoms)};
    first += 2 * padded_bottoms;
    kept_ = arena.at<Candidate>(first);
    kept_room_ = (arena.size - first) / 8;
    if (!selection.confirmation) kept_room_ = core::min(kept_room_, selection.list_capacity);
    first += 4 * kept_room_;
    members_ = arena.at<float>(first);
    max_members_ = core::min(cuts.weight.compatible_limit, doublets.n_tops);
    if (max_members_ > (arena.size - first) / kernel::for_each_workers) return;
    first += max_members_ * kernel::for_each_workers;
    arrays_ = arena.words + first;
    room_ = core::min((arena.size - first) / array_count, +max_room) - lane_padding;
  }

  DEKKO_INLINE void keep_bottoms(int first, Mask live, const Doublet<Floats>& doublets) const {
    kernel::store_front(bottoms_.u + first, doublets.u, live);
    kernel::store_front(bottoms_.v + first, doublets.v, live);
  }

  /// Adds the pairs of bottom and top, by position, in the set lanes. False if they do not fit.
  DEKKO_INLINE bool add(Mask lanes, Ints bottom, Ints top) {
    const kernel::Compaction added(lanes);
    const int first = size_;
    if (first + added.count() > room_) return false;
    const Span<int> bottoms = array<int>(bottom_array), tops = array<int>(top_array);
    added.store(bottoms + first, bottom);
    added.store(tops + first, top);
    size_ = first + added.count();
    return true;
  }

  /// For strips, whose circles do not follow from the doublets.
  DEKKO_INLINE bool add(Mask lanes, Ints bottom, Ints top, Floats curvature, Floats impact) {
    const int first = size_;
    if (!add(lanes, bottom, top)) return false;
    const kernel::Compaction added(lanes);
    added.store(array<float>(curvature_array) + first, curvature);
    added.store(array<float>(impact_array) + first, impact);
    kernel::store_front(array<int>(arrival_array) + first, first + kernel::lane_index(),
                        kernel::lanes_before(first, size_));
    return true;
  }

  DEKKO_INLINE bool usable() const { return room_ > 0; }
  /// The first few soon give a weight that later ones must beat.
  DEKKO_INLINE bool worth_weighing() const {
    return size_ >= core::min(room_ / 4, kept_count_ == 0 ? 32 : 256);
  }

  /// Weighs the triplets added so far, which are all those of the bottoms before `end_bottom`.
  /// By now the `places` of those bottoms hold the first top of their windows.
  DEKKO_INLINE bool weigh_up_to(int end_bottom) {
    kernel::sync_wave();
    if constexpr (V != Variant::strips) fit_circles();
    triplets_ += size_;
    if (!cuts_.selection.confirmation && kept_count_ == cuts_.selection.list_capacity &&
        max_members_ <= tuning::most_bounded_siblings) {
      drop_losers(end_bottom);
    }
    bool fits = true;
    if (size_ > 0) {
      // The places of these bottoms have served, and become the edges of their triplets.
      const Span<int> edges = doublets_.places + first_bottom_ - 1 - lane_padding;
      if (!sort(edges, end_bottom - first_bottom_)) return false;
      assign_weights(edges);
      fits = keep_best();
    }
    size_ = 0;
    first_bottom_ = end_bottom;
    return fits;
  }

  DEKKO_INLINE MiddleResult result() const { return {kept_, kept_count_, triplets_}; }

 private:
  /// The first three are in the order of arrival. After the sort, the others are in sorted order.
  enum Array {
    bottom_array,
    top_array,
    impact_array,
    curvature_array,
    arrival_array,
    separation_array,
    weight_array,
    grade_array,
    array_count
  };
  static constexpr int max_room = INT_MAX / array_count;

  template <class T>
  DEKKO_INLINE Span<T> array(Array which) const {
    const int stride = room_ + lane_padding;
    return kernel::span_cast<T>(kernel::subspan(arrays_, which * stride, stride));
  }

  /// Drops the triplets that lie before their window, and gives the rest curvature and impact.
  DEKKO_INLINE void fit_circles() {
    using namespace kernel;
    const int n = size_;
    size_ = 0;
    for_each_step(n, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      const Ints bottom = max(load(array<int>(bottom_array) + first, live), splat(first_bottom_));
      const Ints top = load(array<int>(top_array) + first, live);
      const Circle<Floats> circle(gather(bottoms_.u, bottom), gather(bottoms_.v, bottom),
                                  gather(tops_.u, top), gather(tops_.v, top));
      const Compaction kept(live & (top >= gather(doublets_.places, bottom)));
      sync_wave();
      kept.store(array<int>(bottom_array) + size_, bottom);
      kept.store(array<int>(top_array) + size_, top);
      kept.store(array<float>(impact_array) + size_, circle.impact(m_.at.r));
      kept.store(array<float>(curvature_array) + size_, circle.curvature());
      store_front(array<int>(arrival_array) + first, first + lane_index(), live);
      size_ += kept.count();
    });
    sync_wave();
  }

  /// Spares the sort those triplets that are too light for the full heap whatever their siblings
  /// give them, and that give nothing to one that may be heavy enough. Curvatures are cut into
  /// cells as wide as the window, and a word for each bottom has a bit for each cell, modulo 32.
  DEKKO_INLINE void drop_losers(int end_bottom) {
    using namespace kernel;
    const WeightCuts& cuts = cuts_.weight;
    const int n = size_;
    // The bottoms' u and v have served.
    const Span<int> filled = span_cast<int>(bottoms_.u), shared = span_cast<int>(bottoms_.v);
    for_each_independent(first_bottom_, end_bottom, [&](int i) { filled[i] = shared[i] = 0; });
    const Span<int> bottoms = array<int>(bottom_array), cells = array<int>(grade_array);
    const Span<float> curvatures = array<float>(curvature_array);
    // Within 10^4 cells, the rounding of a window's ends is less than this slack.
    const float per_cell = min(0.99F / cuts.curvature_window, 1e30F);
    for_each_step(n, [&](int first, Mask live) {
      const Floats place =
          clamp(load(curvatures + first, live) * per_cell, splat(-1e4F), splat(1e4F));
      store_front(cells + first, as_ints(splat_word(1) << as_words(to_int(floor(place)) & 31)),
                  live);
    });
    sync_wave();
    for_each(n, [&](int i) {
      const int bottom = bottoms[i], cell = cells[i];
      set_bits(&shared[bottom], set_bits(&filled[bottom], cell) & cell);
    });
    const auto beside = [](auto bits) { return bits << 1 | bits >> 31 | bits >> 1 | bits << 31; };
    for_each_independent(first_bottom_, end_bottom, [&](int i) {
      shared[i] |= static_cast<int>(beside(static_cast<unsigned>(filled[i])));
      filled[i] = 0;
    });

    // Rounding is monotonic, so putting the most siblings through the weight's own sum bounds it.
    const float lightest = kept_[0].weight;
    const Span<int> hopeful = array<int>(weight_array);
    int n_hopeful = 0;
    for_each_step(n, [&](int first, Mask live) {
      const Ints bottom = max(load(bottoms + first, live), splat(first_bottom_));
      const Mask has_siblings = (gather(shared, bottom) & load(cells + first, live)) != 0;
      const Floats alone = -load(array<float>(impact_array) + first, live) * cuts.impact_factor;
      Floats most = alone;
      DEKKO_ROLLED
      for (int i = 0; i < max_members_; ++i) most += max(cuts.compatible_weight, 0.F);
      most += max(cuts.increment, 0.F);
      const Compaction kept(live & !(blend(has_siblings, most, alone) <= lightest));
      kept.store(hopeful + n_hopeful, first + lane_index());
      n_hopeful += kept.count();
    });
    sync_wave();
    for_each(n_hopeful, [&](int i) {
      const auto cell = static_cast<unsigned>(cells[hopeful[i]]);
      set_bits(&filled[bottoms[hopeful[i]]], static_cast<int>(cell | beside(cell)));
    });
    const Span<int> arrivals = array<int>(arrival_array);
    int left = 0;
    for_each_step(n, [&](int first, Mask live) {
      const Ints bottom = max(load(bottoms + first, live), splat(first_bottom_));
      const Floats curvature = load(curvatures + first, live);
      const Compaction kept((gather(filled, bottom) & load(cells + first, live)) != 0);
      sync_wave();
      kept.store(curvatures + left, curvature);
      kept.store(arrivals + left, first + lane_index());
      left += kept.count();
    });
    sync_wave();
    size_ = left;
  }

  /// Returns the old word. It is safe among the calls of one for_each.
  DEKKO_INLINE static int set_bits(int* word, int bits) {
    if constexpr (kernel::for_each_workers > 1) {
      return bits != 0 ? Kokkos::atomic_fetch_or(word, bits) : 0;
    } else {
      const int old = *word;
      *word = old | bits;
      return old;
    }
  }

  struct ByBottomThenCurvature {
    Span<const int> bottoms;
    Span<const int> tops;
    int first_bottom;

    template <class F, class I>
    DEKKO_INLINE I bucket(F /*key*/, I arrival) const {
      return kernel::gather(bottoms, arrival) - first_bottom;
    }
    template <class I>
    DEKKO_INLINE I tie(I arrival) const {
      return kernel::gather(tops, arrival);
    }
  };

  DEKKO_INLINE bool sort(Span<int> edges, int bottoms) const {
    using namespace kernel;
    const auto curvatures = array<float>(curvature_array);
    const auto arrivals = array<int>(arrival_array);
    return bucket_sort<large_buckets<V>>(
        {curvatures, arrivals}, {array<float>(separation_array), array<int>(weight_array)}, size_,
        edges, bottoms,
        ByBottomThenCurvature{array<int>(bottom_array), array<int>(top_array), first_bottom_},
        [&](Ints rank, Floats curvature, Ints arrival, Mask live) {
          scatter(curvatures, rank, curvature, live);
          scatter(arrivals, rank, arrival, live);
        });
  }

  DEKKO_INLINE void assign_weights(Span<const int> edges) const {
    using namespace kernel;
    for_each_step(size_, [&](int first, Mask live) {
      const Ints top = gather(array<int>(top_array), load(array<int>(arrival_array) + first, live));
      const Position<Floats> at = grid_.gather_positions(gather(doublets_.tops, top));
      store_front(array<float>(separation_array) + first, top_separation(cuts_.weight, m_, at),
                  live);
    });
    sync_wave();
    Weigher weigher(cuts_.weight, array<float>(curvature_array), array<float>(separation_array));
    for_each(size_, [&](int i) {
      const int arrival = array<int>(arrival_array)[i];
      const int bottom = array<int>(bottom_array)[arrival];
      const int begin = edges[bottom - first_bottom_];
      const int end = edges[bottom - first_bottom_ + 1];
      const float impact = array<float>(impact_array)[arrival];
      const int own_members = for_each_worker() * max_members_;
      Weight weight =
          V != Variant::plain && end - begin > tuning::max_ranked_bucket
              ? weigher(begin, end, i, impact, members_ + own_members)
              : weigh(cuts_.weight, array<float>(curvature_array), array<float>(separation_array),
                      begin, end, i, impact, members_ + own_members);
      if (cuts_.selection.confirmation) {
        array<int>(grade_array)[i] = grade(cuts_, m_, grid_.position(doublets_.bottoms[bottom]),
                                           end - begin, impact, weight);
      }
      // Factors so large that they overflow give NaN, which no sort can order.
      array<float>(weight_array)[i] = max(weight.value, -float_infinity);
    });
  }

  DEKKO_INLINE Candidate candidate_at(int i, int tag) const {
    const int arrival = array<int>(arrival_array)[i];
    return {array<float>(weight_array)[i], doublets_.bottoms[array<int>(bottom_array)[arrival]],
            doublets_.tops[array<int>(top_array)[arrival]], tag};
  }

  DEKKO_INLINE bool keep_best() {
    using namespace kernel;
    const bool confirmation = cuts_.selection.confirmation;
    const int capacity = confirmation ? INT_MAX : cuts_.selection.list_capacity;
    DEKKO_ROLLED
    for (int first = 0; first < size_; first += wave_width) {
      Mask wanted = lanes_before(first, size_);
      if (confirmation) {
        wanted &= load(array<int>(grade_array) + first, wanted) >= 0;
      } else if (kept_count_ == capacity) {
        wanted &= load(array<float>(weight_array) + first, wanted) > kept_[0].weight;
      }
      const auto lanes = ballot(wanted);
      if (lanes == 0) continue;
      const int before = kept_count_;
      kept_count_ = min(before + popcount(lanes), capacity);
      if (kept_count_ > kept_room_) return false;
      sync_wave();
      once([&] {
        CandidateHeap heap(kept_, capacity, before);
        Span<Candidate> next = kept_ + before;
        DEKKO_ROLLED
        for (auto rest = lanes; rest != 0; rest &= rest - 1) {
          const int i = first + lowest_bit(rest);
          if (confirmation) {
            *next = candidate_at(i, array<int>(grade_array)[i]);
            ++next;
          } else {
            heap.push(candidate_at(i, 0));
          }
        }
      });
    }
    return true;
  }

  const GridView& grid_;
  const Cuts& cuts_;
  const Middle& m_;
  const DoubletLists& doublets_;
  Conformal tops_, bottoms_;

  Span<Candidate> kept_ = nullptr;
  int kept_room_ = 0;
  int kept_count_ = 0;
  Span<float> members_ = nullptr;
  int max_members_ = 0;
  Span<int> arrays_ = nullptr;
  int room_ = 0;
  int size_ = 0;
  int first_bottom_ = 0;
  std::int64_t triplets_ = 0;
};

}  // namespace dekko::seeding
