/// For isolation: counts a cluster's perimeter cells by sampling, as the wave code of a Team or of
/// OneWave.
///
/// The cells that the cluster links to are gathered in a sparse bitmap: a hash table of words, each
/// with a bit for those of 16 consecutive cells that lie in one sampling. A run of members with the
/// same steps sets its bits together, and the tags of a word's cells are read together.
#pragma once

#include "topo/kernels/final_group.hpp"

namespace dekko::topo {

template <class Waves>
class Perimeter {
 public:
  static constexpr int most_bits = tuning::perimeter_bits;
  static constexpr int list_size = tuning::perimeter_list;
  /// For each sampling of a set, the perimeter cells and those without an owner; then whether the
  /// table was too small.
  static constexpr int overflow_slot = 2 * kernel::SmallSet::size, slots = overflow_slot + 4;
  static constexpr int scratch_words = (2 << most_bits) + slots + 2 * list_size;

  struct Scratch {
    kernel::LocalWords<slots> counts;
    kernel::LocalWords<2 * list_size> lists;
    kernel::LocalWords<2 << most_bits> table;
    static_assert(list_size != 1 << most_bits, "on a GPU, the two would be the same memory");
  };

  DEKKO_INLINE Perimeter(const FinalGroup& cluster, const Waves& team, Scratch& scratch)
      : c_(cluster),
        team_(team),
        tags_(cluster.all.batch.tags),
        own_{cluster.group.begin, cluster.group.begin + cluster.n},
        counts_(scratch.counts.span(team.wave(), team.waves())),
        listed_keys_(kernel::subspan(scratch.lists.span(), 0, list_size)),
        listed_words_(kernel::subspan(scratch.lists.span(), list_size, list_size)),
        keys_(scratch.table.span(team.wave(), team.waves())) {
    constexpr int bits_per_member = tuning::perimeter_bits_per_member;
    while (1 << bits_ < team.waves() << most_bits && (1 << (bits_ - bits_per_member)) < cluster.n)
      ++bits_;
    words_ = keys_ + (1 << bits_);
  }

  DEKKO_INLINE void count() const {
    c_.for_each_set([&](int first, kernel::SmallSet set, int row) {
      fill(counts_, slots, 0);
      fill(keys_, 1 << bits_, -1);
      fill(words_, 1 << bits_, 0);
      team_.barrier();
      mark_linked(first);
      team_.barrier();
      if (kernel::uniform(counts_[overflow_slot] == 0)) {
        count_marked();
      } else {
        count_by_lowest_source(first);
      }
      team_.barrier();
      team_.for_each(0, set.count(), [&](int rank) {
        const int kind = set.nth(rank);
        SamplingPart& part = c_.all.parts[row + rank];
        part.perimeter = counts_[2 * kind];
        part.free_perimeter = counts_[2 * kind + 1];
      });
      team_.barrier();
    });
  }

 private:
  using ThreadGroup = kernel::ThreadGroup;

  /// A word's key is its number times `kinds`, plus its sampling within the set.
  static constexpr int word_cells = 16, kinds = kernel::SmallSet::size;
  static_assert((Geometry::max_cells / word_cells + 2) * kinds <= INT_MAX);
  /// What so many members link to in one run lies in two words.
  static constexpr int longest_run = word_cells + 2 - LinkRuns::longest;

  /// Words start so many cells early, so that a dense event's tags for one fill a cache line.
  DEKKO_INLINE int phase() const { return c_.row_of.first & (word_cells - 1); }
  DEKKO_INLINE int first_cell(unsigned key) const {
    return static_cast<int>(key / kinds * word_cells) - phase();
  }
  DEKKO_INLINE void prefetch_tags(int key) const {
    const kernel::Span<const int> rows = c_.row_of.row_of_cell;
    kernel::prefetch((rows != nullptr ? rows : tags_ + c_.row_of.first) + first_cell(key));
  }

  DEKKO_INLINE void fill(Span<int> to, int n, int value) const {
    team_.for_each(0, n / 4, [&](int i) {
      kernel::span_cast<kernel::Quad<int>>(to)[i] = {value, value, value, value};
    });
  }

  DEKKO_INLINE void list(kernel::Mask lanes, kernel::Ints key, kernel::Ints word, int& n) const {
    const kernel::Compaction listed(lanes);
    listed.store(listed_keys_ + n, key);
    listed.store(listed_words_ + n, word);
    n += listed.count();
  }

  DEKKO_INLINE void mark_listed(int n) const {
    constexpr int most_probes = 32;
    const Span<const int> listed_keys = listed_keys_, listed_words = listed_words_;
    const Span<int> keys = keys_, words = words_;
    const int shift = 32 - bits_;
    kernel::sync_wave();
    for (int i = 0; kernel::prefetches && i < n; ++i) prefetch_tags(listed_keys[i]);
    kernel::for_each(n, [&](int i) {
      const int key = listed_keys[i];
      const auto takes = [&](std::size_t place) {
        const int old = ThreadGroup::take_if_free(&keys[place], key);
        return ((old ^ key) & ~(old >> 31)) == 0;  // One branch: free, or this word's.
      };
      unsigned place = key * 0x9E3779B1U >> shift;
      if (__builtin_expect(!takes(place), 0)) {
        int probes = 1;
        DEKKO_ROLLED
        do {
          if (++probes > most_probes) return ThreadGroup::set_bits(&counts_[overflow_slot], 1);
          place = (place + 1) & ~0U >> shift;
        } while (!takes(place));
      }
      ThreadGroup::set_bits(&words[place], listed_words[i]);
    });
  }

  DEKKO_INLINE void mark_linked(int first_sampling) const {
    using namespace kernel;
    const StepsView links = c_.all.detector.in_layer;
    const bool may_share = uniform(c_.may_share());
    const int stride = team_.waves() * wave_width;
    int listed = 0;
    DEKKO_ROLLED
    for (int first = team_.wave() * wave_width; first < c_.n; first += stride) {
      Mask is_owned = lanes_before(first, c_.n);
      const Ints i = min(first + lane_index(), splat(c_.n - 1));
      const Ints from = MemberLanes(c_.members, i, is_owned).cell;
      if (may_share) is_owned &= gather(tags_, c_.row_of(from)) == ~(own_.begin + i);
      const Ints start = only(is_owned, gather(links.starts, from));
      const Mask follows = (shift_up(from, 1, 0) == from - 1) & (shift_up(start, 1, 0) == start) &
                           (lane_index() % +longest_run != 0);
      // The first lane of a run works for all, with a bit for each.
      const Words later =
          splat_word(static_cast<unsigned>(ballot(follows) >> for_each_worker() >> 1)) >>
          as_words(Ints{} + lane_in_block());
      const Words run_bits = later ^ (later + 1);
      Ints place = only(!follows, start);
      DEKKO_ROLLED
      for (bool more = true; more;) {
        const Quad<Floats> quad = gather_words(links.steps, place);
        const Ints tail = as_ints(quad.d), kind = (tail >> 1) - first_sampling;
        const Mask is_in_set = as_words(kind) < unsigned{kinds};
        DEKKO_UNROLLED
        for (const Ints run : {as_ints(quad.a), as_ints(quad.b), as_ints(quad.c)}) {
          const Ints cell = StepsView::first_of(from + phase(), run),
                     length = StepsView::length_of(run);
          // Each further member adds one cell to the run that the first links to.
          const Words linked = (((run_bits + 1) >> 1 << as_words(length)) - 1)
                               << as_words(cell & (word_cells - 1));
          const Mask is_run = is_in_set & (length != 0);
          const Ints key = as_ints(as_words(cell) / word_cells * kinds) + kind;
          const Ints next = as_ints(linked >> word_cells);
          list(is_run, key, as_ints(linked & ((1U << word_cells) - 1)), listed);
          list(is_run & (next != 0), key + kinds, next, listed);
        }
        place = only((tail & 1) != 0, place + 1);
        more = any(place != 0);
        if (listed > list_size - 2 * LinkRuns::runs * wave_width ||
            (!more && first + stride >= c_.n)) {
          mark_listed(listed);
          listed = 0;
        }
      }
    }
  }

  /// Scalar code: the tags of the cells that are set in a word, and any for the others.
  DEKKO_INLINE auto tags_of(unsigned key, int word) const {
    using namespace kernel;
    Kokkos::Array<Ints, word_cells / block_width> tags;
    const auto each_block = [&](const auto& f) DEKKO_INLINE_LAMBDA {
      DEKKO_UNROLLED
      for (int k = 0; k < word_cells; k += block_width)
        tags[k / block_width] = f(first_cell(key) + k, (word & 1 << (k + lane_in_block())) != 0);
    };
    if (c_.row_of.row_of_cell == nullptr) {
      each_block([&](int first, Mask is_set) {
        return load(tags_, c_.row_of.first + first - for_each_worker(), is_set);
      });
    } else {
      each_block([&](int first, Mask is_set) {
        return gather(tags_, c_.row_of(only(is_set, first + lane_in_block())));
      });
    }
    return tags;
  }

  DEKKO_INLINE void count_listed(int n) const {
    using namespace kernel;
    sync_wave();
    for_each(n, [&](int i) {
      const unsigned key = listed_keys_[i];
      const int word = listed_words_[i];
      const auto tags = tags_of(key, word);
      unsigned owned = 0, free = 0;
      DEKKO_UNROLLED
      for (int k = 0; k < word_cells; k += block_width) {
        owned |= block_bits(holds(own_, ~tags[k / block_width])) << k;
        free |= block_bits(tags[k / block_width] >= 0) << k;
      }
      ThreadGroup::add(&counts_[key % kinds * 2], popcount(word & ~owned));
      ThreadGroup::add(&counts_[key % kinds * 2 + 1], popcount(word & free));
    });
  }

  DEKKO_INLINE void count_marked() const {
    using namespace kernel;
    const int stride = team_.waves() * wave_width;
    DEKKO_ROLLED
    for (int first = team_.wave() * wave_width; first < 1 << bits_;) {
      int listed = 0;
      DEKKO_ROLLED
      for (; first < 1 << bits_ && listed <= list_size - wave_width; first += stride) {
        const Ints word = load_whole(words_ + first);
        list(word != 0, load_whole(keys_ + first), word, listed);
      }
      count_listed(listed);
    }
  }

  /// Needs no table: of the cluster's cells that link to a perimeter cell, the lowest counts it.
  DEKKO_INLINE void count_by_lowest_source(int first_sampling) const {
    const DetectorView& detector = c_.all.detector;
    const auto tag_of = [&](int cell) { return tags_[c_.row_of(cell)]; };
    team_.for_each(0, c_.n, [&](int i) {
      const int from = c_.members[i].cell;
      if (tag_of(from) != ~(own_.begin + i)) return;
      detector.in_layer.for_each_target(from, [&](int cell, int sampling) {
        const int tag = tag_of(cell);
        const unsigned kind = sampling - first_sampling;
        if (kind >= kinds || holds(own_, ~tag)) return;
        bool is_lowest = true;
        detector.into_cell.for_each_target(cell, [&](int source, int /*sampling*/) {
          is_lowest = is_lowest && !(source < from && holds(own_, ~tag_of(source)));
        });
        if (is_lowest) ThreadGroup::add(&counts_[2 * kind], 1);
        if (is_lowest && tag >= 0) ThreadGroup::add(&counts_[2 * kind + 1], 1);
      });
    });
  }

  const FinalGroup& c_;
  const Waves& team_;
  Span<const int> tags_;
  kernel::Segment own_;
  Span<int> counts_;
  Span<int> listed_keys_, listed_words_;
  Span<int> keys_, words_;  ///< The table, where a free place has the key -1.
  int bits_ = 6;
};

}  // namespace dekko::topo
