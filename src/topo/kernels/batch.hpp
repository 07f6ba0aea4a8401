/// A batch of events as the kernels see it, and what they report to the host.
#pragma once

#include <climits>
#include <cstdint>

#include "dekko/topo/columns.hpp"
#include "kernel/launch.hpp"
#include "kernel/table_access.hpp"
#include "topo/kernels/detector.hpp"

namespace dekko::topo {

/// Each row of the batch has one tag, which the stages use in turn.
///
/// - Growing: a Stage in the low 3 bits, and above them a node of the event's search.
/// - From `weigh_groups` on: ~member for the member that owns the cell, the only negative tags.
namespace tag {
enum Stage {
  unusable,
  terminal,   ///< Passes T but not G, and is not reached yet.
  growable,   ///< Passes G, and is not reached yet.
  candidate,  ///< A G cell reached in this level, with the best node that links to it.
  merging,    ///< A core cell that passes G, with its own node.
  lone_seed,  ///< A seed that fails G, with its own node.
  edge,       ///< A reached T cell, with the best node that links to it.
};

DEKKO_INLINE int of(Stage stage, int node) { return node << 3 | stage; }
/// For a scalar or for lanes.
template <class Tag>
DEKKO_INLINE Tag stage(Tag tag) {
  return tag & 7;
}
template <class Tag>
DEKKO_INLINE Tag node(Tag tag) {
  return tag >> 3;
}
/// Whether it is growable or a candidate.
template <class Tag>
DEKKO_INLINE auto grows(Tag tag) {
  static_assert((growable | 1) == candidate);
  return (stage(tag) | 1) == int{candidate};
}
/// Of a G or T cell: whether no node has reached it.
DEKKO_INLINE bool is_open(int tag) { return tag < candidate; }
}  // namespace tag

enum class Fault {
  cell_offsets,
  event_length,
  cell_range,
  unknown_id,
  repeated_cell,
  gain_range,
  energy,
  time,
  cluster_offsets,
  member_offsets,
  member_cluster,
  member_order,
  member_absent,
  member_weight,
  member_shared,
  empty_cluster,
  lead_cell,
};

/// Counts groups in its high half and their members in the low one, so that one atomic addition
/// gives a new group both its number and its place.
using GroupCounts = kernel::CountPair;

/// All that the host needs to learn from the kernels, without padding, so that one copy fetches it.
struct Status {
  static constexpr unsigned long long no_fault = ~0ULL;

  unsigned long long bad_offsets = no_fault;  ///< Later kernels do nothing if this is set.
  unsigned long long bad_row = no_fault;
  GroupCounts grown = 0;
  GroupCounts split = 0;
  int longest_grown = 0;
  int longest_split = 0;
  int seeds = 0;
  int shared_cells = 0;
  int secondary_maxima = 0;
  int large_peaked = 0;  ///< Parents with a maximum.
  int small_peaked = 0;
  int taken_large = 0;  ///< Of those, for regrowing.
  int taken_small = 0;
  int walks_taken = 0;  ///< After each team's first.
  int walk_overflowed = 0;
  int clusters = 0;
  int members = 0;
  int sampling_rows = 0;
  int most_clusters = 0;  ///< Of one event.
};

/// Keeps the fault of the lowest row, so that the message does not depend on timing.
DEKKO_INLINE void report(unsigned long long* first, int row, Fault fault) {
  const auto code = static_cast<unsigned long long>(row) << 8 | static_cast<unsigned>(fault);
  if (code < *static_cast<volatile unsigned long long*>(first))
    Kokkos::atomic_fetch_min(first, code);
}
inline int faulty_row(unsigned long long code) { return static_cast<int>(code >> 8); }
inline Fault fault_of(unsigned long long code) { return static_cast<Fault>(code & 0xFF); }

/// Finds the rows of one event's cells.
struct RowFinder {
  Span<const int> row_of_cell;  ///< Null if the event lists every cell in order.
  int first;
  int absent;  ///< One row beyond the batch. It has a tag, which stays 0, and nothing else.

  /// For a scalar or for lanes.
  template <class Cell>
  DEKKO_INLINE Cell operator()(Cell cell) const {
    if (row_of_cell == nullptr) return first + cell;
    return core::min(kernel::gather(row_of_cell, cell), Cell{} + absent);
  }
};

/// An event's output rows.
struct alignas(tuning::tally_alignment) EventTally {
  int clusters = 0;
  int members = 0;
  int samplings = 0;
};

struct BatchView {
  Cells<kernel::ConstSpans> in;
  Span<const std::int64_t> offsets;
  int events;
  int rows;
  int cells;
  Span<const int> row_of_slot;  ///< By event, then cell; INT_MAX if absent. Null for dense events.
  Span<const int> cell_of_row;  ///< Null for dense events.
  Span<int> tags;
  Span<EventTally> tallies;
  Span<Status> status;

  DEKKO_INLINE bool is_sound() const { return status->bad_offsets == Status::no_fault; }
  DEKKO_INLINE int first_row(int event) const { return static_cast<int>(offsets[event]); }
  DEKKO_INLINE RowFinder rows_of(int event) const {
    return {row_of_slot != nullptr ? kernel::subspan(row_of_slot, event * cells, cells) : nullptr,
            first_row(event), rows};
  }
  /// Without times, no time is measured, whatever the status column says.
  template <class Row>
  DEKKO_INLINE Row status_of(Row row) const {
    const Row given =
        in.status != nullptr ? kernel::gather(in.status, row) : Row{} + +status::timed;
    return in.time != nullptr ? given : given & ~status::timed;
  }
  template <class Row>
  DEKKO_INLINE Row gain_of(Row row) const {
    return in.gain != nullptr ? kernel::gather(in.gain, row) : Row{};
  }
};

DEKKO_INLINE bool is_bad(int bits, bool predicted_as_good) {
  return (bits & status::bad) != 0 && !(predicted_as_good && (bits & status::predicted) != 0);
}

}  // namespace dekko::topo
