/// Accepts points, and indexes them for the doublet search.
///
/// The options' phi and z bins are cuts, and far too coarse to search by. The index has its own
/// cells: a *column* of phi bins, a *row* in r, a slice in z. A point is entered in its
/// own column and in both next to it, so all partners of a middle in one row are one run of
/// entries.
#pragma once

#include <vector>

#include "dekko/seeding/columns.hpp"
#include "kernel/scan.hpp"
#include "kernel/workspace.hpp"
#include "seeding/kernels/extra_cuts.hpp"
#include "seeding/kernels/status.hpp"
#include "seeding/kernels/strip_formulas.hpp"
#include "seeding/kernels/tuning.hpp"

namespace dekko::seeding {

/// Equal cells over the extent of an event's points.
struct Axis {
  float low;
  float cells_per_mm;
  float mm_per_cell;
  int cells;

  /// Never falls as x rises, which is all that a search relies on. Takes a float or lanes.
  template <class F>
  DEKKO_INLINE auto cell(F x) const {
    return kernel::to_int(kernel::at_most(kernel::at_least((x - low) * cells_per_mm, F{}),
                                          F{} + static_cast<float>(cells - 1)));
  }
};

inline constexpr int max_rows = 32;

struct EventIndex {
  Interval r;  ///< Of the accepted points.
  float max_variance_r, max_variance_z;
  Axis rows, slices;
  int columns;
  int bins_per_column;  ///< The last column takes the remainder too.
  int first_cell;
  int first_middle_cell;  ///< From the start of the cells of middles, or of idle ones.
  bool shares_entries;    ///< Whether points are entered in the neighbouring columns.
  bool needs_phi_cut;     ///< Whether a column holds more than the neighbourhood of one bin.

  DEKKO_INLINE int column(float phi_bin) const {
    const int bin = static_cast<int>(phi_bin);
    return bins_per_column == 1 ? bin : core::min(bin / bins_per_column, columns - 1);
  }
  DEKKO_INLINE int first_cell_of(int column) const {
    return first_cell + column * rows.cells * slices.cells;
  }
  DEKKO_INLINE int cell_in_column(const Position<float>& p) const {
    return rows.cell(p.r) * slices.cells + slices.cell(p.z);
  }
};

struct EventCounts {
  std::int64_t doublets = 0;
  std::int64_t triplets = 0;
  int accepted = 0;
};

/// Of the points that one wave has located in one event. The extremes are of the accepted ones.
struct alignas(16) Survey {
  float r_low, r_high, z_low, z_high;
  float max_variance_r, max_variance_z;
  int accepted, first_bad_row;
};

/// The grid of one batch on the device. A *point* is a row of the batch.
struct GridView {
  int points, events;
  Span<const std::int64_t> offsets;
  Span<const ZBin> z_bins;
  Span<kernel::Quad<float>> positions;
  Span<kernel::Quad<float>> details;
  Span<int> event_of_point;
  Span<EventCounts> counts;
  Span<EventIndex> indices;

  /// Cell c holds entries edges[c] to edges[c + 1], in no particular order. The cells from
  /// `first_middle_cell` on list the middles once more, so that neighbours are searched in turn.
  /// Those from `first_idle_cell` on only count the middles that have no room for a partner on one
  /// side, as in the innermost and outermost layers.
  Span<int> edges;
  int first_middle_cell, first_idle_cell, cells;
  Span<int> entry_point;
  Span<kernel::Quad<float>> entry_position;

  /// Null unless the options need them. GridExtras fills them in.
  Span<float> time = nullptr, time_variance = nullptr;
  Span<float> entry_time = nullptr, entry_time_variance = nullptr;
  Span<kernel::Quad<float>> strip_pairs = nullptr;  ///< Three for each point.

  /// These take one point or lanes of points.
  DEKKO_INLINE Position<float> position(int point) const {
    return core::bit_cast<Position<float>>(kernel::Quad<float>(positions[point]));
  }
  DEKKO_INLINE Detail<float> detail(int point) const {
    return core::bit_cast<Detail<float>>(kernel::Quad<float>(details[point]));
  }
  DEKKO_INLINE Position<kernel::Floats> gather_positions(kernel::Ints point) const {
    const kernel::Quad<kernel::Floats> q = kernel::gather(positions, point);
    return {q.a, q.b, q.c, q.d};
  }
  DEKKO_INLINE Position<kernel::Floats> gather_entries(kernel::Ints entry) const {
    const kernel::Quad<kernel::Floats> q = kernel::gather(entry_position, entry);
    return {q.a, q.b, q.c, q.d};
  }
  DEKKO_INLINE Detail<kernel::Floats> gather_details(kernel::Ints point) const {
    const kernel::Quad<kernel::Floats> q = kernel::gather(details, point);
    return {q.a, q.b, q.c, q.d};
  }
  /// Zeros if there are no times.
  template <Variant V>
  DEKKO_INLINE Time<float> time_of(int point) const {
    if (V == Variant::plain || time == nullptr) return {};
    return {time[point], time_variance[point]};
  }
  /// Zeros if no cut on triplets needs them.
  DEKKO_INLINE Time<kernel::Floats> gather_lags(const ExtraCuts& cuts, const Middle& m,
                                                Time<float> middle, kernel::Ints point,
                                                float side) const {
    if (!cuts.triplet_time) return {kernel::splat(0.F), kernel::splat(0.F)};
    const Time<kernel::Floats> own{kernel::gather(time, point),
                                   kernel::gather(time_variance, point)};
    return lag_of(m, middle, gather_positions(point), own, side);
  }
  /// Takes one point or lanes of points.
  template <class I>
  DEKKO_INLINE auto strips(I point) const {
    const auto p = kernel::gather(strip_pairs, 3 * point);
    const auto q = kernel::gather(strip_pairs + 1, 3 * point);
    const auto r = kernel::gather(strip_pairs + 2, 3 * point);
    return StripPair<decltype(p.a)>{
        {p.a, p.b, p.c}, {p.d, q.a, q.b}, {q.c, q.d, r.a}, {r.b, r.c, r.d}};
  }
  DEKKO_INLINE Span<const int> middles() const { return entry_point + edges[first_middle_cell]; }
  DEKKO_INLINE int middle_count() const {
    return edges[first_idle_cell] - edges[first_middle_cell];
  }
  DEKKO_INLINE bool accepted(int point) const { return detail(point).phi_bin >= 0; }

  /// For a CPU, whose middles come by column: asks for as large a part of the next column as the
  /// middles from `first` to `end` are of theirs.
  DEKKO_INLINE void prefetch_next_column(int first, int end) const {
    const int point = middles()[first];
    const EventIndex& index = indices[event_of_point[point]];
    const int column = index.column(detail(point).phi_bin);
    if (column + 1 == index.columns) return;
    const int first_cell = index.first_cell_of(column + 1),
              end_cell = index.first_cell_of(column + 2);
    const int first_entry = edges[first_cell], entries = edges[end_cell] - first_entry;
    if (entries > tuning::prefetched_column) return;
    const Span<const int> by_row =
        edges + first_middle_cell + index.first_middle_cell + column * index.rows.cells;
    const int before = by_row[0] - edges[first_middle_cell],
              own = by_row[index.rows.cells] - by_row[0];
    // The chunk before may have ended in this column.
    const int done = first - before < end - first ? 0 : first - before;
    const auto prefetch_part = [&](auto all, std::int64_t n) {
      const auto from = static_cast<int>(n * done / own),
                 to = static_cast<int>(n * core::min(end - before, own) / own);
      kernel::prefetch_lines(all + from, to - from);
    };
    prefetch_part(edges + first_cell, end_cell - first_cell);
    prefetch_part(entry_position + first_entry, entries);
    prefetch_part(entry_point + first_entry, entries);
  }

  DEKKO_INLINE int middles_of(int event) const {
    const int begin = indices[event].first_middle_cell;
    const int end =
        event + 1 < events ? indices[event + 1].first_middle_cell : cells - first_idle_cell;
    return edges[first_middle_cell + end] - edges[first_middle_cell + begin] +
           edges[first_idle_cell + end] - edges[first_idle_cell + begin];
  }
};

/// The places of a point's entries within their cells.
struct alignas(16) EntryPlaces {
  int in_column, before, after, as_middle;
};

class Grid {
 public:
  Grid(kernel::Workspace& workspace, const SeedOptions& options, const Cuts& cuts);

  void reserve(const ExecutionSpace& exec, int events, int points);

  /// Fills in the points and counts, clears Pools::seed_count, and resets `status` to report bad
  /// input.
  GridView locate(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                  Span<int> seed_count, Span<Status> status);

  /// Fills in the rest. With bad offsets the index stays empty.
  void index(const ExecutionSpace& exec, const GridView& grid, Span<const Status> status,
             kernel::Scanner& scanner) const;

 private:
  Cuts cuts_;
  std::vector<ZBin> host_z_bins_;
  std::vector<int> host_volumes_;
  bool uploaded_ = false;

  kernel::Buffer<ZBin> z_bins_;
  kernel::Buffer<int> volumes_, event_of_point_, edges_, entry_point_;
  kernel::Buffer<kernel::Quad<float>> positions_, details_, entry_position_;
  kernel::Buffer<EntryPlaces> places_;
  kernel::Buffer<Survey> surveys_;
  kernel::Buffer<EventCounts> counts_;
  kernel::Buffer<EventIndex> indices_;
};

}  // namespace dekko::seeding
