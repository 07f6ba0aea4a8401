/// For isolation: counts a cluster's perimeter cells by sampling, as the wave code of a Team or of
/// OneWave.
#pragma once

#include "topo/kernels/final_group.hpp"

namespace dekko::topo {

template <class Waves>
class Perimeter {
 public:
  static constexpr int most_bits = tuning::perimeter_bits;
  static constexpr int overlapped = 4;  ///< The links of a StepQuad.
  static constexpr int list_size = tuning::perimeter_list;
  /// For each sampling of a set, the perimeter cells with an owner and those without; then the same
  /// for all other samplings.
  static constexpr int slots = 2 * kernel::SmallSet::size + 4;
  static constexpr int scratch_words = (1 << most_bits) + slots + 3 * list_size;

  struct Scratch {
    kernel::LocalWords<slots> counts;
    kernel::LocalWords<3 * list_size> lists;
    kernel::LocalWords<1 << most_bits> table;
  };

  DEKKO_INLINE Perimeter(const FinalGroup& cluster, const Waves& team, Scratch& scratch)
      : c_(cluster),
        team_(team),
        tags_(cluster.all.batch.tags),
        own_{cluster.group.begin, cluster.group.begin + cluster.n},
        counts_(scratch.counts.span(team.wave(), team.waves())),
        targets_(kernel::subspan(scratch.lists.span(), 0, list_size)),
        origins_(kernel::subspan(scratch.lists.span(), list_size, list_size)),
        slots_(kernel::subspan(scratch.lists.span(), 2 * list_size, list_size)),
        table_(scratch.table.span(team.wave(), team.waves())) {
    constexpr int bits_per_member = tuning::perimeter_bits_per_member;
    while (1 << bits_ < team.waves() << most_bits && (1 << (bits_ - bits_per_member)) < cluster.n)
      ++bits_;
  }

  DEKKO_INLINE void count() const {
    c_.for_each_set([&](int first, kernel::SmallSet set, int row) {
      team_.for_each(0, slots / 4,
                     [&](int i) { kernel::span_cast<kernel::Quad<int>>(counts_)[i] = {}; });
      team_.for_each(0, 1 << (bits_ - 2), [&](int i) {
        kernel::span_cast<kernel::Quad<int>>(table_)[i] = {-1, -1, -1, -1};
      });
      team_.barrier();
      follow_links(first);
      team_.barrier();
      team_.for_each(0, set.count(), [&](int rank) {
        const int kind = set.nth(rank);
        SamplingPart& part = c_.all.parts[row + rank];
        part.perimeter = counts_[2 * kind] + counts_[2 * kind + 1];
        part.free_perimeter = counts_[2 * kind + 1];
      });
      team_.barrier();
    });
  }

 private:
  // These two take a scalar or lanes.
  template <class Cell>
  DEKKO_INLINE Cell tag_of(Cell cell) const {
    return kernel::gather(tags_, c_.row_of(cell));
  }
  template <class Cell>
  DEKKO_INLINE auto owns(Cell cell) const {
    return holds(own_, ~tag_of(cell));
  }

  /// True for just one of the cluster's cells `from` that link to a perimeter cell: the first to
  /// enter it in the table or, if others hold its places there, the lowest.
  DEKKO_INLINE bool counts(Span<const int> from, int cell) const {
    constexpr int most_probes = 8;
    const unsigned home = cell * 0x9E3779B1U >> (32 - bits_);
    DEKKO_ROLLED
    for (int probe = 0; probe < most_probes; ++probe) {
      const int old =
          kernel::ThreadGroup::take_if_free(&table_[(home + probe) & ((1U << bits_) - 1)], cell);
      if (((old ^ cell) & ~(old >> 31)) == 0) return old < 0;  // One branch: free, or this cell's.
    }
    const StepsView sources = c_.all.detector.into_cell;
    bool is_lowest = true;
    DEKKO_ROLLED
    for (Span<const StepQuad> links = sources.steps + sources.starts[cell];; links += 1) {
      for (const int word : {links->a, links->b, links->c, links->d}) {
        const int source = StepsView::target(cell, word);
        is_lowest &= !((source < *from) & owns(source));
      }
      if (!is_lowest || (links->d & step::goes_on) == 0) return is_lowest;
    }
  }

  DEKKO_INLINE void count_listed(int listed) const {
    kernel::sync_wave();
    kernel::for_each(listed, [&](int i) {
      const auto counted = static_cast<int>(counts(origins_ + i, targets_[i]));
      kernel::ThreadGroup::count(&counts_[slots_[i]], counted);
    });
  }

  DEKKO_INLINE kernel::Ints kind_of(kernel::Ints cell, int first_sampling) const {
    const kernel::Ints kind =
        AddressLanes(c_.all.detector.addresses, cell).sampling - first_sampling;
    const kernel::Ints other = kernel::splat(+kernel::SmallSet::size);
    return core::select(kind < 0, other, core::min(kind, other));
  }

  DEKKO_INLINE void follow_links(int first_sampling) const {
    using namespace kernel;
    const StepsView links = c_.all.detector.in_layer;
    int listed = 0;
    DEKKO_ROLLED
    for (int first = team_.wave() * wave_width; first < c_.n; first += team_.waves() * wave_width) {
      const Mask live = lanes_before(first, c_.n);
      const Ints i = min(first + lane_index(), splat(c_.n - 1));
      const Ints from = MemberLanes(c_.members, i, live).cell;
      const Ints own_kind = kind_of(from, first_sampling);
      const Mask is_owned = live & (tag_of(from) == ~(own_.begin + i));
      Ints place = only(is_owned, gather(links.starts, from));
      const Mask follows = (shift_up(from, 1, -2) == from - 1) & (shift_up(place, 1, 0) == place);
      const Ints repeated = only(follows, splat(+step::repeats));
      DEKKO_ROLLED
      while (any(place != 0)) {
        const Quad<Floats> quad = gather_words(links.steps, place);
        const Kokkos::Array<Ints, overlapped> words{as_ints(quad.a), as_ints(quad.b),
                                                    as_ints(quad.c), as_ints(quad.d)};
        Kokkos::Array<Ints, overlapped> cells, tags;
        for (int k = 0; k < overlapped; ++k) {
          cells[k] = StepsView::target(from, only((words[k] & repeated) == 0, words[k]));
          tags[k] = tag_of(cells[k]);
        }
        const bool leave =
            any(((words[0] | words[1] | words[2] | words[3]) & +step::leaves_sampling) != 0);
        for (int k = 0; k < overlapped; ++k) {
          const Compaction outside(but(is_owned, holds(own_, ~tags[k])));
          const Ints kind = leave ? kind_of(cells[k], first_sampling) : own_kind;
          outside.store(targets_ + listed, cells[k]);
          outside.store(slots_ + listed, 2 * kind + one_if(tags[k] >= 0));
          outside.store(origins_ + listed, from);
          listed += outside.count();
        }
        place = only((words[3] & +step::goes_on) != 0, place + 1);
        if (listed > list_size - overlapped * wave_width) {
          count_listed(listed);
          listed = 0;
        }
      }
    }
    count_listed(listed);
  }

  const FinalGroup& c_;
  const Waves& team_;
  Span<const int> tags_;
  kernel::Segment own_;
  Span<int> counts_;
  Span<int> targets_;
  Span<int> origins_;
  Span<int> slots_;
  Span<int> table_;
  int bits_ = 8;
};

}  // namespace dekko::topo
