/// For isolation: counts a cluster's rim cells by sampling, as wave code.
#pragma once

#include "topo/kernels/final_group.hpp"

namespace dekko::topo {

class Rim {
 public:
  /// Places in the table of the cells that were met.
  static constexpr int most_bits = core::on_gpu ? 10 : 13;
  /// Links that are tested at once, so that a GPU overlaps their loads.
  static constexpr int overlapped = core::on_gpu ? 4 : 1;
  /// Links that lead out of the cluster wait in a list until it is nearly full.
  static constexpr int list_size = core::on_gpu ? (overlapped + 2) * core::wave_width : 512;
  /// For each sampling of a set, the rim cells with an owner and those without; then the same for
  /// all other samplings.
  static constexpr int slots = 2 * core::SmallSet::size + 4;
  static constexpr int scratch_words = (1 << most_bits) + slots + 3 * list_size;

  DEKKO_INLINE Rim(const FinalGroup& cluster, int* scratch)
      : c_(cluster),
        tags_(cluster.all.batch.tags),
        row_of_(cluster.row_of),
        own_{cluster.group.begin, cluster.group.begin + cluster.n},
        counts_(scratch),
        targets_(counts_ + slots),
        origins_(targets_ + list_size),
        slots_(origins_ + list_size),
        table_(slots_ + list_size) {
    constexpr int bits_per_member = core::on_gpu ? 3 : 4;
    while (bits_ < most_bits && (1 << (bits_ - bits_per_member)) < cluster.n) ++bits_;
  }

  DEKKO_INLINE void count() const {
    c_.for_each_set([&](int first, core::SmallSet set, int row) {
      core::for_each(+slots, [&](int i) { counts_[i] = 0; });
      core::for_each(1 << bits_, [&](int i) { table_[i] = -1; });
      follow_links(first);
      core::once([&] {
        SamplingPart* part = c_.all.parts + row;
        set.for_each([&](int kind) {
          part->rim = counts_[2 * kind] + counts_[2 * kind + 1];
          part->free_rim = counts_[2 * kind + 1];
          ++part;
        });
      });
    });
  }

 private:
  // These two take a scalar or lanes.
  template <class Cell>
  DEKKO_INLINE Cell tag_of(Cell cell) const {
    return core::gather(tags_, row_of_(cell));
  }
  template <class Cell>
  DEKKO_INLINE auto owns(Cell cell) const {
    return holds(own_, ~tag_of(cell));
  }

  /// True for just one of the cluster's cells `from` that link to a rim cell: the first to enter it
  /// in the table or, if others hold its places there, the first in its list of sources.
  DEKKO_INLINE bool counts(const int* from, int cell) const {
    constexpr int most_probes = 8;
    const unsigned home = cell * 0x9E3779B1U >> (32 - bits_);
    DEKKO_ROLLED
    for (unsigned place = home; place < home + most_probes; ++place) {
      const int old = core::Crew::take_if_free(table_ + (place & ((1U << bits_) - 1)), cell);
      if (((old ^ cell) & ~(old >> 31)) == 0) return old < 0;  // One branch: free, or this cell's.
    }
    // `from` is in the list, so the search ends.
    const Steps sources = c_.all.detector.into_cell.of(cell);
    const int* step = sources.steps;
    while (!owns(sources.target(*step))) ++step;
    return sources.target(*step) == *from;
  }

  DEKKO_INLINE void count_listed(int listed) const {
    core::sync_wave();
    core::for_each(listed, [&](int i) {
      const auto counted = static_cast<int>(counts(origins_ + i, targets_[i]));
      if (!core::on_gpu || counted != 0) core::Crew::add(counts_ + slots_[i], counted);
    });
  }

  DEKKO_INLINE core::Ints kind_of(core::Ints cell, int first_sampling) const {
    const core::Ints kind = AddressLanes(c_.all.detector.addresses, cell).sampling - first_sampling;
    const core::Ints other = core::splat(+core::SmallSet::size);
    return core::select(kind < 0, other, core::min(kind, other));
  }

  DEKKO_INLINE void follow_links(int first_sampling) const {
    using namespace core;
    const StepsView links = c_.all.detector.in_layer;
    int listed = 0;
    int ahead = own_.begin;
    for_each_step(c_.n, [&](int first, Mask live) {
      c_.all.groups.look_ahead(ahead, [&](int cell) {
        prefetch(c_.all.detector.positions + cell);
        if (c_.all.batch.in.gain != nullptr) prefetch(c_.all.batch.in.gain + row_of_(cell));
      });
      const Ints i = min(first + lane_index(), splat(c_.n - 1));
      const Ints from = MemberLanes(c_.members, i, live).cell;
      const Ints own_kind = kind_of(from, first_sampling);
      const Ints start = gather(links.starts, from);
      const Ints count =
          select(live & (tag_of(from) == ~(own_.begin + i)), gather(links.steps, start), splat(0));
      DEKKO_ROLLED
      for (int link = 1; any(count >= link); link += overlapped) {
        Kokkos::Array<Ints, overlapped> steps;
        Kokkos::Array<Ints, overlapped> tags;
        for (int k = 0; k < overlapped; ++k) {
          // A lane past its last link steps nowhere.
          steps[k] = select(count >= link + k,
                            gather(links.steps, start + min(splat(link + k), count)), splat(0));
          tags[k] = tag_of(from + (steps[k] >> 1));
        }
        for (int k = 0; k < overlapped; ++k) {
          const Compaction outside((count >= link + k) & !holds(own_, ~tags[k]));
          const Ints cell = from + (steps[k] >> 1);
          const Ints kind = any((steps[k] & 1) != 0) ? kind_of(cell, first_sampling) : own_kind;
          outside.store(targets_ + listed, cell);
          outside.store(slots_ + listed, 2 * kind + one_if(tags[k] >= 0));
          outside.store(origins_ + listed, from);
          listed += outside.count();
        }
        if (listed > list_size - overlapped * wave_width) {
          count_listed(listed);
          listed = 0;
        }
      }
    });
    count_listed(listed);
  }

  const FinalGroup& c_;
  const int* tags_;
  RowFinder row_of_;
  core::Segment own_;
  int* counts_;
  int* targets_;
  int* origins_;
  int* slots_;
  int* table_;
  int bits_ = 8;
};

}  // namespace dekko::topo
