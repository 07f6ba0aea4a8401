/// The kernels of the sorted search, which takes the middles that are too crowded for the
/// prefilter.
#pragma once

#include "kernel/team.hpp"
#include "seeding/kernels/collector.hpp"
#include "seeding/kernels/strip_triplets.hpp"
#include "seeding/kernels/triplets.hpp"

namespace dekko::seeding {

struct SortedSearch {
  GridView grid;
  Cuts cuts;
  Collector collector;
  Span<kernel::Quad<int>> arenas;
  int arena_words;
  int waves;
  Span<int> middles;  ///< As many as the status counts as crowded.
  Span<int> deferred;
};

/// The two halves of a middle's search. Each returns Outcome::crowded if the arena is too small, or
/// if the middle needs the general search.
template <Variant V>
struct SortedSteps : SortedSearch {
  template <int OnChipWords>
  DEKKO_INLINE Arena arena_of(int wave) const {
    const Span<int> memory = kernel::span_cast<int>(
        kernel::subspan(arenas, std::int64_t{wave} * (arena_words / 4), arena_words / 4));
    return {memory + Runs::words, arena_words - Runs::words,
            kernel::on_chip_or<std::max(Runs::words, OnChipWords)>(memory), OnChipWords};
  }

  /// place(finder, doublets) is as in DoubletFinder::find.
  template <class Place>
  DEKKO_INLINE Outcome find_doublets(int point, const Arena& arena, DoubletLists& doublets,
                                     const Place& place) const {
    const Middle middle(grid.position(point), grid.detail(point));
    const PartnerSearch<V> partners(grid, cuts, grid.indices[grid.event_of_point[point]], middle,
                                    grid.time_of<V>(point));
    DoubletFinder<V> finder(partners, arena);
    return finder.find(partners.find_runs(arena.on_chip),
                       cuts.selection.tops_needed(middle.at.z, middle.at.r), doublets,
                       [&](DoubletLists& lists) { return place(finder, lists); });
  }

  DEKKO_INLINE Outcome find_seeds(int point, const Arena& arena, const DoubletLists& doublets,
                                  FunnelCounter& funnel) const {
    const SelectionCuts& selection = cuts.selection;
    const Middle middle(grid.position(point), grid.detail(point));
    const Time<float> time = grid.time_of<V>(point);
    MiddleResult result;
    Outcome outcome = Outcome::none;
    if constexpr (V == Variant::strips) {
      const StripMiddle with_strips(middle, grid.strips(point));
      outcome = StripTripletFinder(grid, cuts, with_strips, time, doublets).find(arena, result);
    } else {
      outcome = TripletFinder<V>(grid, cuts, middle, time, doublets, arena).find(result);
    }
    if (outcome != Outcome::found) return outcome;
    funnel.add(grid.event_of_point[point], doublets.n_bottoms + doublets.n_tops, result.triplets);
    int n = result.kept_count;
    if (!selection.confirmation && n > selection.seeds_per_middle) {
      kernel::once([&] { CandidateHeap(result.kept, n, n).sort(); });
      n = selection.seeds_per_middle;
    }
    collector.store(selection, point, n, [&](int i) { return result.kept[i]; });
    return outcome;
  }

  DEKKO_INLINE void conclude(int point, Outcome outcome) const {
    kernel::sync_wave();
    if (outcome != Outcome::crowded) return;
    kernel::once(
        [&] { deferred[Kokkos::atomic_fetch_add(&collector.status->deferred, 1)] = point; });
  }
};

template <Variant V>
struct SortedKernel : SortedSteps<V> {
  DEKKO_INLINE void operator()(int wave) const {
    Status& status = *this->collector.status;
    const int n = status.crowded;
    if (wave >= n) return;
    const Arena arena = this->template arena_of<tuning::triplet_words>(wave);
    FunnelCounter funnel(this->grid.counts);
    kernel::for_each_queued(
        &status.next_crowded, n, tuning::sorted_search_chunk(n, this->waves), [&](int i) {
          const int point = this->middles[i];
          DoubletLists doublets;
          Outcome outcome = this->find_doublets(
              point, arena, doublets, [](const DoubletFinder<V>& finder, DoubletLists& lists) {
                return finder.place_in_arena(lists);
              });
          if (outcome == Outcome::found) outcome = this->find_seeds(point, arena, doublets, funnel);
          this->conclude(point, outcome);
        });
    funnel.flush();
  }
};

/// Together the two halves overflow a GPU's instruction cache. So there they have a launch each,
/// for as many middles as the pool holds.
template <Variant V>
struct HalfKernel : SortedSteps<V> {
  Span<int> pool;
  int pool_words;
  Span<int> put_back;          ///< The middles for which the pool had no room.
  Span<SortedMiddle> by_size;  ///< The others, in a list for each size class.

  DEKKO_INLINE SortedMiddle& of_size(int size_class, int i) const {
    return by_size[std::int64_t{size_class} * this->grid.points + i];
  }

  /// The words before `places` must be free.
  DEKKO_INLINE static int words_of(const SortedMiddle& m) { return m.n_tops + 2 * m.n_bottoms + 1; }
  DEKKO_INLINE DoubletLists lists_of(const SortedMiddle& m) const {
    const Span<int> tops = kernel::subspan(pool, m.first_word, words_of(m));
    return {m.n_bottoms,         m.n_tops, tops + m.n_tops, tops, tops + m.n_tops + m.n_bottoms + 1,
            m.max_abs_cot_theta, 0};
  }
};

template <Variant V>
struct DoubletKernel : HalfKernel<V> {
  /// False if the pool has no room, and then it has none for later middles either. Sets `taken` to
  /// the words that have been asked for.
  DEKKO_INLINE bool place_in_pool(int point, DoubletLists& lists, int& taken) const {
    using namespace kernel;
    Status& status = *this->collector.status;
    SortedMiddle m{point, 0, lists.n_bottoms, lists.n_tops, lists.max_abs_cot_theta};
    const int words = this->words_of(m);
    const CountPair before = once([&] { return add_pair(&status.pooled, 1ULL << 32 | words); });
    const auto i = static_cast<int>(before >> 32);
    m.first_word = static_cast<int>(before);
    taken = m.first_word + words;
    const bool fits = uniform(taken <= this->pool_words);
    once([&] {
      if (!fits) {
        this->put_back[Kokkos::atomic_fetch_add(&status.put_back, 1)] = point;
        return;
      }
      const int size_class = tuning::size_class(
          static_cast<float>(words) * static_cast<float>(i + 1) / static_cast<float>(taken));
      this->of_size(size_class, Kokkos::atomic_fetch_add(&status.of_size[size_class], 1)) = m;
    });
    if (fits) lists = this->lists_of(m);
    return fits;
  }

  DEKKO_INLINE void operator()(int wave) const {
    Status& status = *this->collector.status;
    const int n = status.crowded;
    if (wave >= n) return;
    const Arena arena = this->template arena_of<tuning::doublet_words>(wave);
    DEKKO_ROLLED
    // The rest of the pool is for the middles that other waves have begun.
    for (int taken = 0; kernel::uniform(taken <= this->pool_words / 8 * 7);) {
      const int i = kernel::once([&] { return Kokkos::atomic_fetch_add(&status.next_crowded, 1); });
      if (i >= n) return;
      const int point = this->middles[i];
      DoubletLists doublets;
      this->conclude(point, this->find_doublets(point, arena, doublets,
                                                [&](const DoubletFinder<V>&, DoubletLists& lists) {
                                                  return place_in_pool(point, lists, taken);
                                                }));
    }
  }
};

template <Variant V>
struct TripletKernel : HalfKernel<V> {
  DEKKO_INLINE void operator()(int wave) const {
    using namespace kernel;
    Status& status = *this->collector.status;
    const Ints sizes = load(make_span(status.of_size.data(), tuning::size_classes),
                            lanes_before(0, tuning::size_classes));
    const Ints ends = prefix_sum(sizes);
    const int n = last_lane(ends);
    if (wave >= n) return;
    const Arena arena = this->template arena_of<tuning::triplet_words>(wave);
    FunnelCounter funnel(this->grid.counts);
    for_each_queued(&status.next_sorted, n, 1, [&](int i) {
      const int size_class = count(ends <= i);
      const SortedMiddle m = this->of_size(size_class, i - reduce_max(only(ends <= i, ends)));
      this->conclude(m.point, this->find_seeds(m.point, arena, this->lists_of(m), funnel));
    });
    funnel.flush();
  }
};

/// Returns the middles that had no room to the queue.
template <Variant V>
struct EmptyPool : HalfKernel<V> {
  DEKKO_INLINE void operator()(int /*only*/) const {
    Status& status = *this->collector.status;
    const int next = core::min(status.next_crowded, status.crowded) - status.put_back;
    kernel::for_each(status.put_back, [&](int i) { this->middles[next + i] = this->put_back[i]; });
    kernel::once([&] {
      status.next_crowded = next;
      status.empty_doublet_pool();
    });
  }
};

}  // namespace dekko::seeding
