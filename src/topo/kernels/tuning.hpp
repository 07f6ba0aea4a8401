/// The sizes that suit a CPU and a GPU. They set the speed, and never a result.
#pragma once

#include "kernel/lanes.hpp"

namespace dekko::topo::tuning {

using kernel::on_gpu;

/// Atomic operations on one cache line wait for each other, so each event's counters lie apart.
inline constexpr int tally_alignment = on_gpu ? 32 : 64;
inline constexpr int queue_alignment = on_gpu ? 128 : 64;

/// Rows that a wave classifies: the most, and the fewest, which a batch gets that would not fill a
/// GPU.
inline constexpr int long_tile = on_gpu ? 512 : 4096;
inline constexpr int short_tile = on_gpu ? 64 : long_tile;

/// Steps of a tile whose loads are made together, so that a GPU overlaps them.
inline constexpr int classified_steps = on_gpu ? 4 : 1;

/// GPU threads on each multiprocessor.
inline constexpr int classify_threads = 1024;
inline constexpr int weigh_threads = 1024;
inline constexpr int gather_threads = 768;
inline constexpr int one_pass_threads = 1024;

/// GPU threads for the search of one event, and at most for one walk of the veto and for regrowing
/// one parent.
inline constexpr int search_threads = 1024;
inline constexpr int search_waves = on_gpu ? search_threads / kernel::wave_width : 1;
inline constexpr int most_walk_threads = 128;
inline constexpr int most_regrow_threads = 1024;
/// Cells that a walk may visit in its team's own memory.
inline constexpr int walked_on_chip = 256;
/// The largest parent that a team regrows in its own memory.
inline constexpr int regrown_on_chip = 3584;
/// The largest that one wave regrows by itself, in its part of that memory.
inline constexpr int regrown_by_a_wave =
    on_gpu ? regrown_on_chip / (most_regrow_threads / 32) : 400;
/// Whether the code for those is compiled apart, so that the compiler knows their memory.
inline constexpr bool regrows_on_chip_apart = on_gpu;
/// GPU threads for the links of one cell.
inline constexpr int link_threads = 4;
/// Lanes for the links of one member in regrowing, and the steps that they take at once.
inline constexpr int bid_width = on_gpu ? 4 : kernel::wave_width;
inline constexpr int bid_steps = on_gpu ? 5 : 1;
/// Whether the bids of many members wait in a list. A CPU would mispredict how many each has.
inline constexpr bool lists_bids = !on_gpu;

/// Lanes for the links of one node, in growing.
inline constexpr int expansion_width = on_gpu ? 16 : kernel::wave_width;
/// The first levels of the search are the widest, and each has launches of its own that span a GPU.
/// A CPU takes an event through all levels while its tags are in the cache.
inline constexpr int wide_levels = on_gpu ? 3 : 0;

/// Whether one thread gives an event's cells their places, in the order of the rows.
inline constexpr bool places_by_row = !on_gpu;

/// Links that wait until a wave acts on them all.
inline constexpr int waiting_links = on_gpu ? kernel::wave_width : 128;

/// Members that a wave tests for maxima, and clusters that it writes or members of split clusters
/// that it weighs or finds an owner for.
inline constexpr int members_per_wave = on_gpu ? 64 : 4096;
inline constexpr int items_per_wave = on_gpu ? kernel::wave_width : 256;

/// How far a CPU's pass over the rows or the members fetches ahead.
inline constexpr int rows_ahead = 1024;
inline constexpr int members_ahead = 64;

/// Teams that keep a device of this concurrency busy.
inline int walk_teams(int concurrency, int threads) {
  return core::ceil_div(concurrency, on_gpu ? core::max(threads, 64) : 1);
}
/// Most walks visit a few cells, so a batch that fills the device gives each only a wave.
inline int walk_threads(int members, int concurrency) {
  return members > concurrency ? kernel::wave_width : most_walk_threads;
}
inline int regrow_teams(int concurrency, int threads) {
  return on_gpu ? core::ceil_div(concurrency, 2 * threads) : concurrency;
}
/// Many threads shorten the largest parent's rounds, which a few events wait for. In a batch that
/// fills the device, or if no parent is large, they would idle.
inline int regrow_threads(int members, int longest, int concurrency) {
  if (longest < most_regrow_threads / 4) return most_regrow_threads / 8;
  return members > concurrency ? most_regrow_threads / 2 : most_regrow_threads;
}

/// The schedule of `launch_steps`.
inline constexpr bool launches_steps_apart = on_gpu;
/// Whether a batch has so few groups that it waits for its largest. Those then get a team each.
inline constexpr bool has_group_teams = on_gpu;
inline int few_groups(int concurrency) { return has_group_teams ? concurrency / 64 : 0; }
inline bool has_few_groups(int groups, int concurrency) {
  return groups <= few_groups(concurrency);
}

/// Groups that a wave takes in turn. With one each, a GPU's block waits for its longest.
inline int groups_per_wave(int groups, int concurrency) {
  return on_gpu ? core::clamp(groups / (concurrency / 32 + 1), 1, 3) : 1;
}

/// The table of a cluster's perimeter has up to 2^bits places, and 2^bits_per_member for a member.
inline constexpr int perimeter_bits = on_gpu ? 9 : 12;
inline constexpr int perimeter_bits_per_member = 3;
/// Its words wait in a list until that is nearly full.
inline constexpr int perimeter_list = on_gpu ? 7 * kernel::wave_width : 512;

}  // namespace dekko::topo::tuning
