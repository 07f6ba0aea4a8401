#include "seeding/kernels/sifted_search.hpp"

#include "kernel/launch.hpp"
#include "seeding/kernels/harvest.hpp"
#include "seeding/kernels/sifted_triplets.hpp"

namespace dekko::seeding {
namespace {

using namespace core;

struct SieveKernel {
  GridView grid;
  Cuts cuts;
  Harvest harvest;
  PhiSector sector;
  int* crowded;
  int ticket;  ///< Middles that a wave draws at once; at most 32.

  struct alignas(Quad<int>) Scratch {
    union {
      Sieve::Scratch sieve;
      SiftedTriplets::Scratch triplets;
    };
    SiftedPairs pairs;
  };

  /// False if the middle is crowded.
  DEKKO_INLINE bool search(int point, Scratch& scratch, Tally& tally) const {
    const Middle middle(grid.position(point), grid.detail(point));
    const int event = grid.event_of_point[point];
    if (!sector.contains(middle.detail.phi_bin)) return true;
    const EventIndex& index = grid.indices[event];
    const PartnerSearch partners(grid, cuts, index, middle);
    Sieve sieve(partners, cuts.triplet, index, middle, scratch.sieve, scratch.pairs);
    const Outcome outcome = sieve.sift(cuts.selection.tops_needed(middle.at.z, middle.at.r));
    if (outcome != Outcome::found) return outcome == Outcome::none;

    SiftedTriplets triplets(grid, cuts, middle, scratch.triplets, scratch.pairs);
    if (!triplets.find(sieve.pairs(), sieve.max_inverse_length())) return false;
    tally.add(event, sieve.doublets(), triplets.triplets());
    harvest.store(cuts.selection, point, triplets.chosen(), triplets);
    return true;
  }

  /// Neighbours stay together in the list, as they share their partners.
  DEKKO_INLINE void list_crowded(const int* middles, unsigned bits) const {
    once([&] {
      int slot = Kokkos::atomic_fetch_add(&harvest.status->crowded, popcount(bits));
      DEKKO_ROLLED
      for (; bits != 0; bits &= bits - 1) crowded[slot++] = middles[lowest_bit(bits)];
    });
  }

  DEKKO_INLINE void drain_queue(Scratch& scratch) const {
    const int* const middles = grid.middles();
    const int n = grid.middle_count();
    Tally tally(grid.counts);
    for (;;) {
      const int first =
          once([&] { return Kokkos::atomic_fetch_add(&harvest.status->next_middle, ticket); });
      if (first >= n) break;
      unsigned left = 0;
      DEKKO_ROLLED
      for (int i = first; i < min(first + ticket, n); ++i) {
        if (!search(middles[i], scratch, tally)) left |= 1U << (i - first);
        sync_wave();
      }
      if (left != 0) list_crowded(middles + first, left);
    }
    tally.hand_in();
  }

  DEKKO_INLINE void operator()(int /*wave*/) const {
    if constexpr (on_gpu) {
      drain_queue(*reinterpret_cast<Scratch*>(on_chip_words<sizeof(Scratch) / sizeof(int)>()));
    } else {
      Scratch scratch;
      drain_queue(scratch);
    }
  }
};

constexpr Occupancy sieve_occupancy{768, sizeof(SieveKernel::Scratch) / sizeof(int)};

}  // namespace

void search_by_sieve(const ExecutionSpace& exec, const GridView& grid, const Cuts& cuts,
                     const Pools& pools, PhiSector sector, int* crowded, Status* status) {
  const int waves = std::min(grid.points, resident_waves(exec, sieve_occupancy));
  const int ticket = on_gpu ? std::clamp(grid.points / std::max(32 * waves, 1), 1, 4) : 32;
  launch_waves<sieve_occupancy>("dekko::seed::sift", exec, waves,
                                SieveKernel{grid, cuts, {pools, status}, sector, crowded, ticket});
}

}  // namespace dekko::seeding
