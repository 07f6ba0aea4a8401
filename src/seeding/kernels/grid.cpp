#include "seeding/kernels/grid.hpp"

#include "kernel/launch.hpp"
#include "kernel/table_access.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;

/// An event's share of the cells follows from its rows alone, so no scan has to place it.
DEKKO_INLINE int cells_before(std::int64_t rows, int events) {
  return static_cast<int>(3 * rows) + events;
}
DEKKO_INLINE int middle_cells_before(std::int64_t rows, int events) {
  return static_cast<int>(rows / 4) + events;
}

/// Calls body(event, begin, end) for the parts of events in a run of n points. Stays inside
/// that run whatever the offsets hold.
template <class Body>
DEKKO_INLINE void for_each_event_part(const GridView& grid, int begin, int n, const Body& body) {
  const int last = begin + n;
  while (begin < last) {
    const int event = event_of(grid.offsets, grid.events, begin);
    const auto end =
        static_cast<int>(clamp<std::int64_t>(grid.offsets[event + 1], begin + 1, last));
    body(event, begin, end);
    begin = end;
  }
}

struct Locate {
  GridView grid;
  GridCuts cuts;
  SpacePoints<ConstSpans> in;
  Span<const int> volumes;
  int volume_count;
  Span<Status> status;

  DEKKO_INLINE bool in_volumes(int point) const {
    bool listed = volume_count == 0;
    for (int i = 0; i < volume_count; ++i) listed |= volumes[i] == in.volume_id[point];
    return listed;
  }

  DEKKO_INLINE void locate(int event, int point, float phi) const {
    const Position<float> p = beam_frame(cuts, in.x[point], in.y[point], in.z[point]);
    Quad<float> detail{in.variance_r != nullptr ? in.variance_r[point] : cuts.variance_r,
                       in.variance_z != nullptr ? in.variance_z[point] : cuts.variance_z, -1, 0};
    if (!(is_finite(in.x[point]) && is_finite(in.y[point]) && is_finite(p.z) &&
          is_finite(detail.a) && is_finite(detail.b) && detail.a >= 0 && detail.b >= 0)) {
      Kokkos::atomic_fetch_min(&status->first_bad_row, point);
    } else if (cuts.r.contains(p.r) && cuts.z.contains(p.z) && cuts.phi.contains(phi) &&
               !(cuts.itk_fast && fails_itk_fast_cut(p)) && in_volumes(point) &&
               !(cuts.strips_only && is_pixel(strips_of(cuts, in, point)))) {
      detail.c = static_cast<float>(phi_bin_of(cuts, phi));
      detail.d = static_cast<float>(z_bin_of(grid.z_bins, cuts.z_bins, p.z));
    }
    grid.positions[point] = {p.x, p.y, p.z, p.r};
    grid.details[point] = detail;
    grid.event_of_point[point] = event;
  }

  DEKKO_INLINE void survey(EventCounts& counts, int begin, int end) const {
    Floats r_low = splat(float_infinity), r_high = -r_low, z_low = r_low, z_high = r_high;
    Floats variance_r = splat(0.F), variance_z = variance_r;
    int accepted = 0;
    for (int first = begin; first < end; first += wave_width) {
      const Ints point = min(first + lane_index(), splat(end - 1));
      const Detail<Floats> detail = grid.gather_details(point);
      const Mask live = lanes_before(first, end) & (detail.phi_bin >= 0.F);
      const Position<Floats> p = grid.gather_positions(point);
      r_low = select(live, min(r_low, p.r), r_low);
      r_high = select(live, max(r_high, p.r), r_high);
      z_low = select(live, min(z_low, p.z), z_low);
      z_high = select(live, max(z_high, p.z), z_high);
      variance_r = select(live, max(variance_r, detail.variance_r), variance_r);
      variance_z = select(live, max(variance_z, detail.variance_z), variance_z);
      accepted += count(live);
    }
    if (accepted == 0) return;
    const Quad<int> extremes{to_ordered(reduce_min(r_low)), to_ordered(reduce_max(r_high)),
                             to_ordered(reduce_min(z_low)), to_ordered(reduce_max(z_high))};
    const int variance_r_high = to_ordered(reduce_max(variance_r));
    const int variance_z_high = to_ordered(reduce_max(variance_z));
    once([&] {
      Kokkos::atomic_add(&counts.accepted, accepted);
      Kokkos::atomic_fetch_min(&counts.r_low, extremes.a);
      Kokkos::atomic_fetch_max(&counts.r_high, extremes.b);
      Kokkos::atomic_fetch_min(&counts.z_low, extremes.c);
      Kokkos::atomic_fetch_max(&counts.z_high, extremes.d);
      Kokkos::atomic_fetch_max(&counts.variance_r_high, variance_r_high);
      Kokkos::atomic_fetch_max(&counts.variance_z_high, variance_z_high);
    });
  }

  DEKKO_INLINE void operator()(int first, int n) const {
    for_each_event_part(grid, first, n, [&](int event, int begin, int end) {
      // A loop of its own, which a CPU compiler vectorises. The entries are not yet in use.
      const auto phi = span_cast<float>(grid.entry_position);
      for_each_independent(begin, end, [&](int point) {
        phi[point] = azimuth(beam_frame(cuts, in.x[point], in.y[point], 0));
      });
      for_each(end - begin, [&](int i) { locate(event, begin + i, phi[begin + i]); });
      survey(grid.counts[event], begin, end);
    });
  }
};

DEKKO_INLINE Axis make_axis(float low, float high, int cells) {
  const float extent = high - low;
  if (!(extent > 1e-3F && is_finite(extent))) return {low, 0, 2e-3F, 1};
  return {low, static_cast<float>(cells) / extent, extent / static_cast<float>(cells), cells};
}

/// About one entry to a cell. Few enough rows that their runs are long, and that one GPU wave
/// looks all of them up at once.
DEKKO_INLINE EventIndex plan_event(const GridView& grid, const GridCuts& cuts, int event) {
  const EventCounts& counts = grid.counts[event];
  const int n = counts.accepted;
  const int bins = cuts.phi_bins;
  EventIndex index{};
  index.bins_per_column = max(max(cuts.phi_neighbors, 1), ceil_div(bins, max(n / 64, 1)));
  index.columns = bins / index.bins_per_column;
  if (index.columns <= 3) {
    index.bins_per_column = bins;
    index.columns = 1;
  }
  index.shares_entries = cuts.phi_neighbors > 0 && index.columns > 1;
  index.needs_phi_cut = index.bins_per_column > 1 && 2 * cuts.phi_neighbors + 1 < bins;

  const int entries = (index.shares_entries ? 3 * n : n) / index.columns;
  const int rows =
      clamp(static_cast<int>(core::sqrt(static_cast<float>(entries)) / 2), 1, +max_rows);
  index.r = {from_ordered(counts.r_low), from_ordered(counts.r_high)};
  index.max_variance_r = from_ordered(counts.variance_r_high);
  index.max_variance_z = from_ordered(counts.variance_z_high);
  index.rows = make_axis(index.r.low, index.r.high, rows);
  index.slices = make_axis(from_ordered(counts.z_low), from_ordered(counts.z_high),
                           clamp(entries / rows, 1, 1 << 16));
  index.first_cell = cells_before(grid.offsets[event], event);
  index.first_middle_cell = middle_cells_before(grid.offsets[event], event);
  return index;
}

/// Counts the entries of each cell or, after the scan, writes them. Counting gives each entry its
/// place in its cell, so that no write has to wait for an atomic operation.
template <bool Write>
struct Enter {
  GridView grid;
  GridCuts cuts;
  DoubletCuts doublet;
  Span<const Status> status;
  Span<EntryPlaces> places;
  Atomics atomics;

  DEKKO_INLINE int take_slot(int cell, int& place) const {
    if (!Write) place = atomics.fetch_add(&grid.edges[cell], 1);
    return Write ? grid.edges[cell] + place : 0;
  }

  DEKKO_INLINE void operator()(int point) const {
    if (status->first_bad_offset != INT_MAX || !grid.accepted(point)) return;
    const EventIndex index = grid.indices[grid.event_of_point[point]];
    const Position<float> p = grid.position(point);
    const Detail<float> detail = grid.detail(point);
    const int column = index.column(detail.phi_bin);
    const int row = index.rows.cell(p.r);
    const int within_column = row * index.slices.cells + index.slices.cell(p.z);
    EntryPlaces own = Write ? places[point] : EntryPlaces{};
    const auto enter = [&](int in_column, int& place) {
      const int slot = take_slot(index.first_cell_of(in_column) + within_column, place);
      if (Write) {
        grid.entry_point[slot] = point;
        grid.entry_position[slot] = {p.x, p.y, p.z, p.r};
      }
    };
    enter(column, own.in_column);
    if (index.shares_entries) {
      enter((column == 0 ? index.columns : column) - 1, own.before);
      enter(column + 1 == index.columns ? 0 : column + 1, own.after);
    }

    const ZBin& z_bin = grid.z_bins[static_cast<int>(detail.z_bin)];
    if (z_bin.loop_position >= 0 && middle_radii(cuts, z_bin, index.r).contains(p.r)) {
      const bool idle = p.r - index.r.low < doublet.bottom_delta_r.low ||
                        index.r.high - p.r < doublet.top_delta_r.low;
      const int slot = take_slot((idle ? grid.first_idle_cell : grid.first_middle_cell) +
                                     index.first_middle_cell + column * index.rows.cells + row,
                                 own.as_middle);
      if (Write && !idle) grid.entry_point[slot] = point;
    }
    if (!Write) places[point] = own;
  }
};

void reset(const ExecutionSpace& exec, const GridView& grid, Span<int> seed_count,
           Span<Status> status) {
  Kokkos::parallel_for(
      "dekko::seed::reset", range_policy(exec, grid.cells + 1), KOKKOS_LAMBDA(int i) {
        grid.edges[i] = 0;
        if (i <= grid.points) seed_count[i] = 0;
        if (i < grid.events) grid.counts[i] = EventCounts{};
        if (i == 0) *status = Status{};
      });
}

void plan_events(const ExecutionSpace& exec, const GridView& grid, const GridCuts& cuts,
                 Span<Status> status) {
  Kokkos::parallel_for(
      "dekko::seed::plan", range_policy(exec, grid.events), KOKKOS_LAMBDA(int event) {
        const int fault = offset_fault(grid.offsets, grid.events, grid.points, event);
        if (fault >= 0) {
          Kokkos::atomic_fetch_min(&status->first_bad_offset, fault);
        } else {
          grid.indices[event] = plan_event(grid, cuts, event);
        }
      });
}

}  // namespace

Grid::Grid(Workspace& workspace, const SeedOptions& options, const Cuts& cuts)
    : cuts_(cuts),
      host_z_bins_(make_z_bins(options)),
      host_volumes_(options.volumes),
      z_bins_(workspace, "dekko::seed::z_bins"),
      volumes_(workspace, "dekko::seed::volumes"),
      event_of_point_(workspace, "dekko::seed::event_of_point"),
      edges_(workspace, "dekko::seed::edges"),
      entry_point_(workspace, "dekko::seed::entry_point"),
      positions_(workspace, "dekko::seed::positions"),
      details_(workspace, "dekko::seed::details"),
      entry_position_(workspace, "dekko::seed::entry_position"),
      places_(workspace, "dekko::seed::entry_places"),
      counts_(workspace, "dekko::seed::counts"),
      indices_(workspace, "dekko::seed::indices") {}

void Grid::reserve(const ExecutionSpace& exec, int events, int points) {
  if (!uploaded_) {
    upload(exec, z_bins_, host_z_bins_);
    upload(exec, volumes_, host_volumes_);
    uploaded_ = true;
  }
  const std::int64_t n = points;
  positions_.reserve(exec, n);
  details_.reserve(exec, n);
  event_of_point_.reserve(exec, n);
  places_.reserve(exec, n);
  counts_.reserve(exec, events);
  indices_.reserve(exec, events);
  edges_.reserve(exec, cells_before(n, events) + 2 * middle_cells_before(n, events) + 1);
  entry_point_.reserve(exec, 4 * n);
  entry_position_.reserve(exec, 3 * n);
}

GridView Grid::locate(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                      Span<int> seed_count, Span<Status> status) {
  const auto n = static_cast<int>(points.x.size());
  const auto events = static_cast<int>(points.events());
  reserve(exec, events, n);
  const GridView grid{.points = n,
                      .events = events,
                      .offsets = span_of(points.offsets),
                      .z_bins = z_bins_.span(),
                      .positions = positions_.span(),
                      .details = details_.span(),
                      .event_of_point = event_of_point_.span(),
                      .counts = counts_.span(),
                      .indices = indices_.span(),
                      .edges = edges_.span(),
                      .first_middle_cell = cells_before(n, events),
                      .first_idle_cell = cells_before(n, events) + middle_cells_before(n, events),
                      .cells = cells_before(n, events) + 2 * middle_cells_before(n, events),
                      .entry_point = entry_point_.span(),
                      .entry_position = entry_position_.span()};
  reset(exec, grid, seed_count, status);
  launch_runs<tuning::points_per_wave>("dekko::seed::locate", exec, n,
                                       Locate{grid, cuts_.grid, spans_of(points), volumes_.span(),
                                              static_cast<int>(host_volumes_.size()), status});
  plan_events(exec, grid, cuts_.grid, status);
  return grid;
}

void Grid::index(const ExecutionSpace& exec, const GridView& grid, Span<const Status> status,
                 Scanner& scanner) const {
  Kokkos::parallel_for(
      "dekko::seed::count_entries", range_policy(exec, grid.points),
      Enter<false>{grid, cuts_.grid, cuts_.doublet, status, places_.span(), Atomics(exec)});
  scanner.exclusive(exec, grid.edges, grid.cells + 1);
  Kokkos::parallel_for(
      "dekko::seed::write_entries", range_policy(exec, grid.points),
      Enter<true>{grid, cuts_.grid, cuts_.doublet, status, places_.span(), Atomics(exec)});
}

}  // namespace dekko::seeding
