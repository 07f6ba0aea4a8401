/// Sums in float64 by a wave or a team, in an order that the list alone sets. So their bits are the
/// same on every backend.
#pragma once

#include "kernel/reduce.hpp"
#include "kernel/team.hpp"

namespace dekko::kernel {

/// Blocks of `ordered_block` items are dealt in turn to `ordered_stripes` partial results, which
/// then merge pairwise. Both numbers are part of the result's bits.
inline constexpr int ordered_block = 4;
inline constexpr int ordered_stripes = 32;

DEKKO_INLINE int stripes_for(int n) {
  return clamp(ceil_div(n, +ordered_block), 1, +ordered_stripes);
}

/// A CPU's partial results, which are not initialized.
template <class Sums, int N>
union Partials {
  Partials() {}  // NOLINT(modernize-use-equals-default)
  Sums of[N];    // NOLINT(modernize-avoid-c-arrays)

  /// Merges `stripes` rows of `width` results into the first row.
  void merge(int stripes, int width) {
    for (int by = 1; by < stripes; by *= 2) {
      for (int row = 0; row + by < stripes; row += 2 * by) {
        for (int i = row * width; i < (row + 1) * width; ++i) of[i].merge(of[i + by * width]);
      }
    }
  }
};

/// Merges a GPU's stripes, which are its first lanes.
template <class Sums>
DEKKO_INLINE Sums merge_stripes(Sums sums, int stripes) {
  DEKKO_ROLLED
  for (int by = 1; by < stripes; by *= 2) sums.merge(from_lane(sums, for_each_worker() ^ by));
  return from_lane(sums, 0);
}

template <int N>
using LaneTotals = Totals<N, Doubles>;

enum class SumLoop {
  compact,
  unrolled,  ///< A GPU overlaps the loads of a block.
};

/// What `ordered_sum` takes of a GPU's chip, for each wave.
inline constexpr int ordered_sum_words = 272;

/// A list of up to so many items leaves most stripes empty.
inline constexpr int short_list = 64;

/// A part of a GPU's `ordered_sum`: the 8 or 16 stripes that start with the items `begin` to `end`.
/// Here a lane makes the terms of one item. They cross in on-chip memory, so that a lane then sums
/// one stripe of one term.
template <int N, bool IsShort, class Add>
DEKKO_INLINE Totals<N> sum_of_stripes(int begin, int end, int n, const Add& add) {
  constexpr int items = 32, blocks = items / ordered_block, terms = items / blocks,
                pitch = items + 2;
  static_assert(ordered_sum_words == 2 * terms * pitch);
  constexpr int groups = (N + terms - 1) / terms;
  const Span<double> crossing = span_cast<double>(on_chip_words<ordered_sum_words>());
  const int lane = for_each_worker();
  const Span<const double> own =
      crossing + lane % items / blocks * pitch + lane % blocks * ordered_block;
  Totals<groups> crossed;
  DEKKO_ROLLED
  for (; begin < min(end, n); begin += items) {
    Totals<groups> stripes;
    int first = begin;
    DEKKO_ROLLED
    do {
      LaneTotals<N> made;
      add(made, min(first + lane_index(), splat(n - 1)),
          lanes_before(first, min(n, first + items)));
      DEKKO_UNROLLED
      for (int group = 0; group < groups; ++group) {
        sync_wave();
        for (int i = 0; i < terms && lane < items; ++i)
          crossing[i * pitch + lane] = in_block(made[min(group * terms + i, N - 1)], 0);
        sync_wave();
        stripes[group] = (IsShort ? own[0] : stripes[group] + own[0]) + own[1] + own[2] + own[3];
      }
    } while (!IsShort && (first += ordered_stripes * ordered_block) < n);
    DEKKO_UNROLLED
    for (int group = 0; group < groups; ++group) {
      for (int by = 1; by < blocks; by *= 2) stripes[group] += from_lane(stripes[group], lane ^ by);
    }
    crossed.merge(stripes);
  }
  // One load brings two totals, where a shuffle would bring half of one.
  sync_wave();
  for (int group = 0; group < groups && lane < items && lane % blocks == 0; ++group)
    crossing[group * terms + lane / blocks] = crossed[group];
  sync_wave();
  Totals<N> totals;
  DEKKO_UNROLLED
  for (int i = 0; i < N; ++i) totals[i] = crossing[i];
  return totals;
}

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)

/// Calls add(sums, i, live), where the lanes `i` cover 0 to n, and returns the totals, uniform.
/// Each call adds to a sum at most once. An idle lane repeats the last item, and must add zeros. n
/// > 0.
template <int N, SumLoop Code = SumLoop::compact, class Add>
DEKKO_INLINE Totals<N> ordered_sum(int n, const Add& add) {
  if (n <= short_list) return sum_of_stripes<N, true>(0, n, n, add);
  LaneTotals<N> sums;
  const Mask has_stripe = lane_index() < +ordered_stripes;
  DEKKO_ROLLED
  for (int first = 0; first < n; first += ordered_stripes * ordered_block) {
    const auto step = [&](int k) {
      const Ints i = first + k + lane_index() * +ordered_block;
      add(sums, min(i, splat(n - 1)), has_stripe & (i < n));
    };
    if constexpr (Code == SumLoop::unrolled) {
      for (int k = 0; k < ordered_block; ++k) step(k);
    } else {
      DEKKO_ROLLED
      for (int k = 0; k < ordered_block; ++k) step(k);
    }
  }
  return merge_stripes(sums, stripes_for(n));
}

#else

/// N sums for each of `half_width` stripes. A step brings two items of each, so that short lists
/// fill the lanes.
template <int N>
struct StripeTotals {
  DEKKO_INLINE void add(int i, const Doubles& term) { of[i] = of[i] + term.front + term.back; }

  /// The stripes of `Count` sums from `First` on, merged pairwise as far as to fill one vector.
  template <int First, int Count>
  DEKKO_INLINE HalfDoubles merged() const {
    if constexpr (First >= N) {
      return HalfDoubles{};
    } else if constexpr (Count == 1) {
      return of[First];
    } else {
      const Doubles both{merged<First, Count / 2>(), merged<First + Count / 2, Count / 2>()};
      const Doubles dealt = block_of([&](int lane) DEKKO_INLINE_LAMBDA {
        return in_block(both, lane % half_width * 2 + lane / half_width);
      });
      return dealt.front + dealt.back;
    }
  }

  template <int First = 0>
  DEKKO_INLINE void merge_into(Totals<N>& totals) const {
    const HalfDoubles sums = merged<First, half_width>();
    for (int i = First; i < min(First + half_width, N); ++i) totals[i] = sums[i - First];
    if constexpr (First + half_width < N) merge_into<First + half_width>(totals);
  }

  HalfDoubles of[N] = {};  // NOLINT(modernize-avoid-c-arrays)
};

template <int N, SumLoop = SumLoop::compact, class Add>
DEKKO_INLINE Totals<N> ordered_sum(int n, const Add& add) {
  const Ints in_part = lane_index() % half_width * +ordered_block + lane_index() / half_width;
  Partials<Totals<N>, ordered_stripes / half_width> partials;
  const int parts = ceil_div(stripes_for(n), +half_width);
  for (int part = 0; part < parts; ++part) {
    StripeTotals<N> sums;
    for (int first = part * half_width * ordered_block; first < n;
         first += ordered_stripes * ordered_block) {
      DEKKO_ROLLED
      for (int k = 0; k < ordered_block; k += 2) {
        const Ints i = first + k + in_part;
        add(sums, min(i, splat(n - 1)), i < n);
      }
    }
    sums.merge_into(partials.of[part]);
  }
  partials.merge(parts, 1);
  return partials.of[0];
}

#endif

/// The same by a GPU's team of two or four waves or, if the list is short, of one. It takes
/// `merged_words` more of the chip.
template <int N, SumLoop = SumLoop::compact, class Add>
DEKKO_INLINE Totals<N> ordered_sum(const Team& team, int n, const Add& add) {
  if constexpr (on_gpu) {
    const int share = ordered_stripes * ordered_block / (team.waves() > 2 ? 4 : 2);
    const int begin = team.wave() * share;
    return merge_waves(team, sum_of_stripes<N, false>(begin, begin + share, n, add));
  } else {
    return ordered_sum<N>(n, add);
  }
}
template <int N, SumLoop Code = SumLoop::compact, class Add>
DEKKO_INLINE Totals<N> ordered_sum(const OneWave& /*team*/, int n, const Add& add) {
  return ordered_sum<N, Code>(n, add);
}

/// What the steps of an ordered sum leave for those of a second one over the same list. A CPU keeps
/// as many as it has room for, and a GPU none.
template <class T>
class KeptSteps {
 public:
  DEKKO_INLINE void keep(const T& step) {
    if (kept_ < room) steps_[kept_++] = step;
  }
  /// The next that was kept, or else make().
  template <class Make>
  DEKKO_INLINE T next_or(const Make& make) {
    return room > 0 && taken_ < kept_ ? steps_[taken_++] : make();
  }

 private:
  static constexpr int room = on_gpu ? 0 : 256 / wave_width;

  T steps_[room + 1];  // NOLINT(modernize-avoid-c-arrays)
  int kept_ = 0, taken_ = 0;
};

/// An ordered sum in scalar code for each of `kinds`: add(sums, item) for the items
/// fetch(i) of that kind_of(item), each in the place that it has among all n, and then take(kind,
/// sums) in one thread. An item's kind is in the set or out of its range. `Sums{}` must be the
/// identity of `sums.merge(other)`.
template <class Sums, class Waves, class Fetch, class KindOf, class Add, class Take>
DEKKO_INLINE void ordered_sums_by_kind(const Waves& team, int n, SmallSet kinds, const Fetch& fetch,
                                       const KindOf& kind_of, const Add& add, const Take& take) {
  if constexpr (on_gpu) {
    // A short list leaves lanes free for several kinds at once.
    int stripe_bits = 0;
    while (1 << stripe_bits < stripes_for(n)) ++stripe_bits;
    const int stripe = for_each_worker() & ((1 << stripe_bits) - 1);
    const int at_once = for_each_workers >> stripe_bits;
    DEKKO_ROLLED
    for (int done = team.wave() * at_once; done < kinds.count(); done += team.waves() * at_once) {
      const int kind = kinds.nth(done + (for_each_worker() >> stripe_bits));
      Sums sums{};
      DEKKO_ROLLED
      for (int first = kind >= 0 ? stripe * ordered_block : n; first < n;
           first += ordered_stripes * ordered_block) {
        Kokkos::Array<decltype(fetch(0)), ordered_block> items;
        for (int k = 0; k < ordered_block; ++k) items[k] = fetch(min(first + k, n - 1));
        for (int k = 0; k < ordered_block; ++k) {
          if (first + k < n && kind_of(items[k]) == kind) add(sums, items[k]);
        }
      }
      DEKKO_ROLLED
      for (int by = 1; by < 1 << stripe_bits; by *= 2)
        sums.merge(from_lane(sums, for_each_worker() ^ by));
      if (kind >= 0 && stripe == 0) take(kind, sums);
    }
    sync_wave();
  } else {
    const int stripes = stripes_for(n);
    const int width = kinds.count();
    Partials<Sums, ordered_stripes * SmallSet::size> partials;
    for (int i = 0; i < stripes * width; ++i) partials.of[i] = {};
    std::array<Sums*, SmallSet::size> first_of;
    int rank = 0;
    kinds.for_each([&](int kind) { first_of[kind] = partials.of + rank++; });
    for (unsigned i = 0; i < static_cast<unsigned>(n); ++i) {
      const auto item = fetch(i);
      const unsigned kind = kind_of(item);
      if (kind >= SmallSet::size) continue;
      Sums& to = first_of[kind][i / ordered_block % ordered_stripes * width];
      Sums sums = to;
      add(sums, item);
      to = sums;
    }
    partials.merge(stripes, width);
    kinds.for_each([&](int kind) { take(kind, partials.of[kinds.count_below(kind)]); });
  }
}

}  // namespace dekko::kernel
