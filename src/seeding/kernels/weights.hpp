/// Wave code: gathers the triplets of one middle, weighs them and keeps the best.
#pragma once

#include "seeding/kernels/candidates.hpp"
#include "seeding/kernels/doublets.hpp"
#include "seeding/kernels/weigher.hpp"
#include "seeding/kernels/weight_bound.hpp"

namespace dekko::seeding {

/// What a middle's search leaves in the arena.
struct MiddleResult {
  /// The seeds, a heap of more than those or, with confirmation, all its candidates in order.
  Span<Candidate> kept = nullptr;
  int kept_count = 0;
  std::int64_t triplets = 0;
};

/// Triplets are rare among the pairs tested, so they wait in a list until it pays to weigh them.
template <Variant V>
class TripletList {
 public:
  /// Takes the arena from word `first`, a multiple of 4. `tops` start with u and v, and strips
  /// need none.
  DEKKO_INLINE TripletList(const GridView& grid, const Cuts& cuts, const Middle& middle,
                           const DoubletLists& doublets, Span<const kernel::Quad<float>> tops,
                           Arena arena, int first)
      : grid_(grid),
        cuts_(cuts),
        m_(middle),
        doublets_(doublets),
        tops_(tops),
        on_chip_(arena.on_chip + tuning::heap_words),
        weight_bar_(cuts.weight, no_bar()) {
    const SelectionCuts& selection = cuts.selection;
    const int padded_bottoms = doublets.n_bottoms + lane_padding;
    if (padded_bottoms >= (arena.size - first) / 4) return;
    bottoms_ = arena.at<kernel::Quad<float>>(first);
    first += 4 * padded_bottoms;
    kept_ = arena.at<Candidate>(first);
    kept_room_ = (arena.size - first) / 8;
    if (!logs()) kept_room_ = core::min(kept_room_, selection.list_capacity);
    first += 4 * kept_room_;
    if (!logs() && 4 * kept_room_ <= tuning::heap_words)
      kept_ = kernel::span_cast<Candidate>(arena.on_chip);
    members_ = arena.at<float>(first);
    max_members_ = core::min(cuts.weight.compatible_limit, doublets.n_tops);
    if (max_members_ > (arena.size - first) / kernel::for_each_workers) return;
    first += max_members_ * kernel::for_each_workers;
    arrays_ = arena.words + first;
    room_ = core::min((arena.size - first) / array_count, +max_room) - lane_padding;
    use_arena();
  }

  /// `cells` are the CurvatureCells whose triplets matter.
  DEKKO_INLINE void keep_bottoms(int first, Mask live, const Doublet<Floats>& doublets,
                                 Words cells) const {
    kernel::store_front(
        bottoms_ + first,
        kernel::Quad<Floats>{doublets.u, doublets.v, core::bit_cast<Floats>(cells), Floats{}},
        live);
  }

  /// Adds the pairs of bottom and top, by position, in the set lanes. False if they do not fit.
  DEKKO_INLINE bool add(Mask lanes, Ints bottom, Ints top) {
    const kernel::Compaction added(lanes);
    const int first = size_;
    if (first + added.count() > room_) return false;
    added.store(array<int>(bottom_array), first, bottom);
    added.store(array<int>(top_array), first, top);
    kernel::sync_wave();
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
    return size_ >= core::min(room_ / 4, kept_count_ == 0 ? 16 : +tuning::triplets_to_weigh);
  }
  DEKKO_INLINE const WeightBar& weight_bar() const { return weight_bar_; }

  /// Weighs the triplets added so far, which are all those of the bottoms before `end_bottom`.
  DEKKO_INLINE bool weigh_up_to(int end_bottom) {
    kernel::sync_wave();
    triplets_ += size_;
    // The places of these bottoms have served, and become the edges of their triplets.
    Span<int> edges = doublets_.places + first_bottom_ - 1 - lane_padding;
    if constexpr (V != Variant::strips) {
      const int n_edges = end_bottom - first_bottom_ + 1;
      use_arena();
      if (tuning::weighing_words > 0 &&
          size_ * (array_count - impact_array) + n_edges <= tuning::weighing_words) {
        edges = on_chip_;
        later_arrays_ = on_chip_ + n_edges;
        later_stride_ = size_;
      }
      fit_circles();
    }
    bool fits = true;
    if (size_ > 0) {
      if (!sort(edges, end_bottom - first_bottom_)) return false;
      assign_weights(edges);
      fits = keep_best();
      weight_bar_ = WeightBar(cuts_.weight, bar());
    }
    size_ = 0;
    first_bottom_ = end_bottom;
    return fits;
  }

  /// Call it once, at the end: it turns the positions of the kept doublets into points.
  DEKKO_INLINE MiddleResult result() {
    if (ranks_in_lanes()) choose_from_log();
    kernel::for_each(kept_count_, [&](int i) {
      kept_[i].bottom = doublets_.bottoms[kept_[i].bottom];
      kept_[i].top = doublets_.tops[kept_[i].top];
    });
    return {kept_, kept_count_, triplets_};
  }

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

  DEKKO_INLINE bool is_full() const {
    return !cuts_.selection.confirmation && kept_count_ >= cuts_.selection.list_capacity;
  }

  DEKKO_INLINE static float no_bar() { return core::bit_cast<float>(0x7FC00000); }
  /// The weight that a triplet must beat, or NaN if there is none yet.
  DEKKO_INLINE float bar() const {
    if (!is_full()) return no_bar();
    return ranks_in_lanes() ? kernel::broadcast(best_, cuts_.selection.list_capacity - 1)
                            : kept_[0].weight;
  }

  /// One thread of a GPU is slow to work a heap, so there the lanes hold the best weights if they
  /// are enough.
  DEKKO_INLINE bool ranks_in_lanes() const {
    return tuning::ranks_in_lanes && !cuts_.selection.confirmation &&
           cuts_.selection.list_capacity <= wave_width;
  }
  /// Whether all candidates that clear the bar are kept in order, and not in a heap.
  DEKKO_INLINE bool logs() const { return cuts_.selection.confirmation || ranks_in_lanes(); }

  template <class T>
  DEKKO_INLINE Span<T> array(Array which) const {
    const int stride = room_ + lane_padding;
    return kernel::span_cast<T>(which < impact_array
                                    ? kernel::subspan(arrays_, which * stride, stride)
                                    : kernel::subspan(later_arrays_,
                                                      (which - impact_array) * later_stride_,
                                                      later_stride_));
  }

  DEKKO_INLINE void use_arena() {
    later_stride_ = room_ + lane_padding;
    later_arrays_ = arrays_ + impact_array * later_stride_;
  }

  /// Drops the triplets that do not matter. The others' weights may then come out wrong only where
  /// they stay below the bar.
  DEKKO_INLINE void fit_circles() {
    using namespace kernel;
    const CurvatureCells cells(cuts_.weight);
    int n = 0;
    for_each_step(size_, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      const Quad<Floats> bottom = gather_words(
          bottoms_, max(load(array<int>(bottom_array) + first, live), splat(first_bottom_)));
      const Quad<Floats> top = gather(tops_, load(array<int>(top_array) + first, live));
      const Circle<Floats> circle(bottom.a, bottom.b, top.a, top.b);
      store_front(array<float>(impact_array) + first, circle.impact(m_.at.r), live);
      const Floats curvature = circle.curvature();
      const Compaction kept((as_ints(cells.of(live, curvature)) & as_ints(bottom.c)) != 0);
      kept.store(array<float>(curvature_array) + n, curvature);
      kept.store(array<int>(arrival_array) + n, first + lane_index());
      n += kept.count();
    });
    size_ = n;
    sync_wave();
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

  /// Gives the lowest weight to the sorted triplets that too few others are near to lift over the
  /// bar. Lists the rest, and returns their number.
  DEKKO_INLINE int list_hopeful(Span<int> hopeful) const {
    using namespace kernel;
    const Span<const float> curvatures = array<float>(curvature_array);
    const WeightBar& bar = weight_bar_;
    int n = 0;
    for_each_step(size_, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      const Ints i = first + lane_index();
      const Floats own = load(curvatures + first, live);
      Ints near{};
      for (const int by : {-2, -1, 1, 2}) {
        const Mask exists = live & (i + by >= 0) & (i + by < size_);
        const Floats other = load(curvatures + first + by, exists);
        count_if(near, exists & (other >= own - cuts_.weight.curvature_window) &
                           (other <= own + cuts_.weight.curvature_window));
      }
      const Floats alone = bar.alone(
          gather(array<float>(impact_array), load(array<int>(arrival_array) + first, live)));
      const Compaction kept(live &
                            (bar.cleared_by(alone) | ((near > 0) & bar.cleared_with_one(alone)) |
                             ((near > 1) & bar.cleared_with_many(alone))));
      kept.store(hopeful + n, i);
      n += kept.count();
      store_front(array<float>(weight_array) + first, splat(-float_infinity), live);
    });
    sync_wave();
    return n;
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
    // Confirmation has no bar, and so needs no list where it keeps its grades.
    const Span<int> hopeful = array<int>(grade_array);
    const bool all = !is_full();
    for_each(all ? size_ : list_hopeful(hopeful), [&](int k) {
      const int i = all ? k : hopeful[k];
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

  DEKKO_INLINE bool keep_best() {
    using namespace kernel;
    const bool confirmation = cuts_.selection.confirmation;
    DEKKO_ROLLED
    for (int first = 0; first < size_; first += wave_width) {
      Mask wanted = lanes_before(first, size_);
      const Floats weight = load(array<float>(weight_array) + first, wanted);
      const Ints tag = confirmation ? load(array<int>(grade_array) + first, wanted) : Ints{};
      wanted &= (tag >= 0) & !(weight <= bar());
      if (!any(wanted)) continue;
      const int before = kept_count_;
      kept_count_ += count(wanted);
      if (!logs()) kept_count_ = min(kept_count_, cuts_.selection.list_capacity);
      if (kept_count_ > kept_room_) return false;
      const Ints arrival = load(array<int>(arrival_array) + first, wanted);
      const CandidateLanes lanes{weight, gather(array<int>(bottom_array), arrival),
                                 gather(array<int>(top_array), arrival), tag};
      sync_wave();
      logs() ? log(wanted, lanes, before) : push(wanted, lanes, before);
    }
    return true;
  }

  struct CandidateLanes {
    Floats weight;
    Ints bottom, top, tag;
  };

  DEKKO_INLINE void store_candidates(Mask wanted, const CandidateLanes& lanes, int before) const {
    using namespace kernel;
    const Ints place = before + set_before(wanted);
    for_first_lanes(
        wave_width,
        [&](int is_wanted, int at, float weight, int bottom, int top, int tag) {
          if (is_wanted != 0) kept_[at] = {weight, bottom, top, tag};
        },
        one_if(wanted), place, lanes.weight, lanes.bottom, lanes.top, lanes.tag);
    sync_wave();
  }

  DEKKO_INLINE void log(Mask wanted, const CandidateLanes& lanes, int before) {
    using namespace kernel;
    store_candidates(wanted, lanes, before);
    if (!ranks_in_lanes()) return;
    // The heaviest go first, as the others may then not matter.
    const Ints order = ordered_bits(lanes.weight);
    DEKKO_ROLLED
    for (int n = 0; n < cuts_.selection.list_capacity && any(wanted); ++n) {
      const int top = reduce_max(blend(wanted, order, splat(INT_MIN)));
      const int lane = lowest_bit(ballot(wanted & (order == top)));
      wanted &= lane_index() != lane;
      const Floats weight = splat(from_ordered(top));
      const auto heavier =
          bit_cast<Floats>(shift_up(as_ints(best_), 1, bit_cast<int>(+float_infinity)));
      best_ = at_least(at_most(weight, heavier), best_);
    }
  }

  /// One thread takes the lanes' candidates in turn.
  DEKKO_INLINE void push(Mask wanted, const CandidateLanes& lanes, int size) const {
    using namespace kernel;
    const int capacity = cuts_.selection.list_capacity;
    for_each_lane(wanted, [&](int lane) {
      const Candidate candidate{broadcast(lanes.weight, lane), broadcast(lanes.bottom, lane),
                                broadcast(lanes.top, lane), 0};
      once([&] { CandidateHeap(kept_, capacity, size).push(candidate); });
      size = min(size + 1, capacity);
    });
  }

  /// Leaves the seeds or, if weights tie at the cut, the heap that the log would have made.
  DEKKO_INLINE void choose_from_log() {
    using namespace kernel;
    const SelectionCuts& selection = cuts_.selection;
    const int logged = kept_count_;
    if (logged <= selection.seeds_per_middle) return;
    const float least = broadcast(best_, selection.seeds_per_middle - 1);
    const auto words = span_cast<const Quad<float>>(kept_);
    int n = 0;
    for_each_step(logged, [&](int first, Mask live) {
      n += count(live & (load_front(words + first, live).a >= least));
    });
    if (n > selection.seeds_per_middle) {
      kept_count_ = min(logged, selection.list_capacity);
      once([&] {
        CandidateHeap heap(kept_, selection.list_capacity);
        DEKKO_ROLLED
        for (int i = 0; i < logged; ++i) heap.push(Candidate(kept_[i]));
      });
      return;
    }
    kept_count_ = 0;
    for_each_step(logged, [&](int first, Mask live) {
      const Quad<Floats> own = load_front(words + first, live);
      const Mask chosen = live & (own.a >= least);
      sync_wave();
      store_candidates(chosen, {own.a, as_ints(own.b), as_ints(own.c), Ints{}}, kept_count_);
      kept_count_ += count(chosen);
    });
  }

  const GridView& grid_;
  const Cuts& cuts_;
  const Middle& m_;
  const DoubletLists& doublets_;
  Span<const kernel::Quad<float>> tops_;
  Span<int> on_chip_;
  WeightBar weight_bar_;
  Span<kernel::Quad<float>> bottoms_ = nullptr;

  Span<Candidate> kept_ = nullptr;
  int kept_room_ = 0;
  Floats best_ = kernel::splat(-core::float_infinity);  ///< The heaviest of the log, falling.
  int kept_count_ = 0;
  Span<float> members_ = nullptr;
  int max_members_ = 0;
  Span<int> arrays_ = nullptr;
  /// Those from `impact_array` on, which lie on the chip of a GPU if they fit.
  Span<int> later_arrays_ = nullptr;
  int later_stride_ = 0;
  int room_ = 0;
  int size_ = 0;
  int first_bottom_ = 0;
  std::int64_t triplets_ = 0;
};

}  // namespace dekko::seeding
