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

DEKKO_INLINE int locating_waves(int points) {
  return max(ceil_div(points, +tuning::points_per_wave), 1);
}

/// From one part to the next, the number of the event or of the wave rises, and so does their sum.
DEKKO_INLINE int survey_place(int event, int point) {
  return event + point / tuning::points_per_wave;
}

/// The phi bins of points that are not accepted.
constexpr float outside_bin = -1, faulty_bin = -2;

/// A Survey in each lane.
struct SurveyLanes {
  DEKKO_INLINE void merge(Mask lanes, const Quad<Floats>& box, Floats variance_r,
                          Floats variance_z) {
    r_low = select(lanes, min(r_low, box.a), r_low);
    r_high = select(lanes, max(r_high, box.b), r_high);
    z_low = select(lanes, min(z_low, box.c), z_low);
    z_high = select(lanes, max(z_high, box.d), z_high);
    max_variance_r = select(lanes, max(max_variance_r, variance_r), max_variance_r);
    max_variance_z = select(lanes, max(max_variance_z, variance_z), max_variance_z);
  }

  DEKKO_INLINE Survey merged() const {
    return {reduce_min(r_low),    reduce_max(r_high),         reduce_min(z_low),
            reduce_max(z_high),   reduce_max(max_variance_r), reduce_max(max_variance_z),
            reduce_sum(accepted), reduce_min(first_bad_row)};
  }

  Floats r_low = splat(float_infinity), r_high = -r_low, z_low = r_low, z_high = r_high;
  Floats max_variance_r{}, max_variance_z{};
  Ints accepted{}, first_bad_row = splat(INT_MAX);
};

/// It also clears what later kernels count in, which spares a launch.
struct Locate {
  GridView grid;
  GridCuts cuts;
  SpacePoints<ConstSpans> in;
  Span<const int> volumes;
  int volume_count;
  Span<Survey> surveys;
  Span<int> seed_count;
  Span<Status> status;

  DEKKO_INLINE bool in_volumes(int point) const {
    bool listed = volume_count == 0;
    for (int i = 0; i < volume_count; ++i) listed |= volumes[i] == in.volume_id[point];
    return listed;
  }

  DEKKO_INLINE void locate(int event, int point, float phi) const {
    const Position<float> p = beam_frame(cuts, in.x[point], in.y[point], in.z[point]);
    Quad<float> detail{in.variance_r != nullptr ? in.variance_r[point] : cuts.variance_r,
                       in.variance_z != nullptr ? in.variance_z[point] : cuts.variance_z,
                       +outside_bin, 0};
    if (!(is_finite(in.x[point]) && is_finite(in.y[point]) && is_finite(p.z) &&
          is_finite(detail.a) && is_finite(detail.b) && detail.a >= 0 && detail.b >= 0)) {
      detail.c = faulty_bin;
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

  DEKKO_INLINE Survey survey(int begin, int end) const {
    SurveyLanes lanes;
    for_each_step(end - begin, [&](int step, Mask live) {
      const int first = begin + step;
      const Quad<Floats> p = load_front(grid.positions + first, live);
      const Quad<Floats> detail = load_front(grid.details + first, live);
      const Mask accepted = live & (detail.c >= 0.F);
      lanes.merge(accepted, {p.d, p.d, p.c, p.c}, detail.a, detail.b);
      count_if(lanes.accepted, accepted);
      lanes.first_bad_row = min(lanes.first_bad_row, blend(live & (detail.c == +faulty_bin),
                                                           first + lane_index(), splat(INT_MAX)));
    });
    return lanes.merged();
  }

  DEKKO_INLINE void clear_share(int wave, Span<int> values, int n) const {
    const int share = ceil_div(n, locating_waves(grid.points)), begin = min(wave * share, n);
    for_each_independent(begin, min(begin + share, n), [&](int i) { values[i] = 0; });
  }

  DEKKO_INLINE void operator()(int wave) const {
    if (wave == 0) once([&] { *status = Status{}; });
    clear_share(wave, grid.edges, grid.cells + 1);
    clear_share(wave, seed_count, grid.points + 1);
    const int first = wave * tuning::points_per_wave;
    const int n = min(grid.points - first, +tuning::points_per_wave);
    for_each_event_part(grid, first, n, [&](int event, int begin, int end) {
      // A loop of its own, which a CPU compiler vectorises. The entries are not yet in use.
      const auto phi = span_cast<float>(grid.entry_position);
      for_each_independent(begin, end, [&](int point) {
        phi[point] = azimuth(beam_frame(cuts, in.x[point], in.y[point], 0));
      });
      for_each(end - begin, [&](int i) { locate(event, begin + i, phi[begin + i]); });
      const Survey found = survey(begin, end);
      once([&] { surveys[survey_place(event, begin)] = found; });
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
DEKKO_INLINE EventIndex plan_event(const GridView& grid, const GridCuts& cuts, int event,
                                   const Survey& survey) {
  const int n = survey.accepted;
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
  const int rows = clamp(static_cast<int>(core::sqrt(static_cast<float>(entries)) *
                                          tuning::rows_per_root(cuts.strips_only)),
                         1, +max_rows);
  index.r = {survey.r_low, survey.r_high};
  index.max_variance_r = survey.max_variance_r;
  index.max_variance_z = survey.max_variance_z;
  index.rows = make_axis(index.r.low, index.r.high, rows);
  index.slices = make_axis(survey.z_low, survey.z_high, clamp(entries / rows, 1, 1 << 16));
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
  bool with_positions = false;

  DEKKO_INLINE int take_slot(int cell, int& place) const {
    if (!Write) place = atomics.fetch_add(&grid.edges[cell], 1);
    return Write ? grid.edges[cell] + place : 0;
  }

  /// Only the event's sum matters, so neighbours share a cell, and on a GPU one atomic operation.
  DEKKO_INLINE void count_idle(int point, const EventIndex& index) const {
    int* const count = &grid.edges[grid.first_idle_cell + index.first_middle_cell +
                                   point / wave_width % (index.columns * index.rows.cells)];
    tuning::merges_counts ? ThreadGroup::next(count) : atomics.fetch_add(count, 1);
  }

  DEKKO_INLINE void prefetch_cells(int point) const {
    if (point >= grid.points || !grid.accepted(point)) return;
    const EventIndex& index = grid.indices[grid.event_of_point[point]];
    const int column = index.column(grid.detail(point).phi_bin);
    const Span<int> edges = grid.edges + index.cell_in_column(grid.position(point));
    for (int step = -1; step <= 1; ++step) prefetch(edges + index.first_cell_of(column + step));
  }

  DEKKO_INLINE void operator()(int point) const {
    if (status->first_bad_offset != INT_MAX || !grid.accepted(point)) return;
    if (prefetches && !Write) prefetch_cells(point + tuning::points_ahead);
    const EventIndex index = grid.indices[grid.event_of_point[point]];
    const Position<float> p = grid.position(point);
    const Detail<float> detail = grid.detail(point);
    const int column = index.column(detail.phi_bin);
    const int row = index.rows.cell(p.r);
    const int within_column = index.cell_in_column(p);
    EntryPlaces own = Write ? places[point] : EntryPlaces{};
    const auto enter = [&](int in_column, int& place) {
      const int slot = take_slot(index.first_cell_of(in_column) + within_column, place);
      if (Write) grid.entry_point[slot] = point;
      if (Write && with_positions) grid.entry_position[slot] = {p.x, p.y, p.z, p.r};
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
      if (!idle) {
        const int slot =
            take_slot(grid.first_middle_cell + index.first_middle_cell +
                          tuning::middle_cell(column, index.columns, row, index.rows.cells),
                      own.as_middle);
        if (Write) grid.entry_point[slot] = point;
      } else if (!Write) {
        count_idle(point, index);
      }
    }
    if (!Write) places[point] = own;
  }
};

/// Wave code.
DEKKO_INLINE Survey survey_event(const GridView& grid, Span<const Survey> surveys, int event) {
  const auto begin = static_cast<int>(grid.offsets[event]),
             end = static_cast<int>(grid.offsets[event + 1]);
  const int place = survey_place(event, begin);
  const int parts = begin < end ? survey_place(event, end - 1) + 1 - place : 0;
  const auto quads = span_cast<const Quad<float>>(surveys + place);
  const auto fetch = [&](int first, Mask /*live*/) {
    const Ints part = min(first + lane_index(), splat(parts - 1));
    return Kokkos::Array<Quad<Floats>, 2>{gather(quads, 2 * part), gather(quads, 2 * part + 1)};
  };
  SurveyLanes lanes;
  for_each_fetched_step<8>(parts, fetch, [&](int /*first*/, Mask live, const auto& part) {
    lanes.merge(live, part[0], part[1].a, part[1].b);
    lanes.accepted += only(live, as_ints(part[1].c));
    lanes.first_bad_row = min(lanes.first_bad_row, as_ints(part[1].d));
  });
  return lanes.merged();
}

struct PlanEvents {
  GridView grid;
  GridCuts cuts;
  Span<const Survey> surveys;
  Span<Status> status;

  DEKKO_INLINE void operator()(int event) const {
    const int fault = offset_fault(grid.offsets, grid.events, grid.points, event);
    if (fault >= 0)
      return once([&] { Kokkos::atomic_fetch_min(&status->first_bad_offset, fault); });
    const Survey survey = survey_event(grid, surveys, event);
    once([&] {
      if (survey.first_bad_row != INT_MAX)
        Kokkos::atomic_fetch_min(&status->first_bad_row, survey.first_bad_row);
      grid.counts[event] = {.accepted = survey.accepted};
      grid.indices[event] = plan_event(grid, cuts, event, survey);
    });
  }
};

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
      surveys_(workspace, "dekko::seed::surveys"),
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
  const std::int64_t had = surveys_.capacity();
  surveys_.reserve(exec, locating_waves(points) + events);
  // With bad offsets, an event may read parts that no wave has written.
  if (surveys_.capacity() > had) {
    fill("dekko::seed::clear_surveys", exec, surveys_.whole(),
         static_cast<int>(surveys_.capacity()), Survey{});
  }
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
  launch_waves("dekko::seed::locate", exec, locating_waves(n),
               Locate{grid, cuts_.grid, spans_of(points), volumes_.span(),
                      static_cast<int>(host_volumes_.size()), surveys_.span(), seed_count, status});
  // Few waves, with the registers to load many parts at once.
  launch_waves<Occupancy{256}>("dekko::seed::plan", exec, events,
                               PlanEvents{grid, cuts_.grid, surveys_.span(), status});
  return grid;
}

void Grid::index(const ExecutionSpace& exec, const GridView& grid, Span<const Status> status,
                 Scanner& scanner) const {
  Kokkos::parallel_for(
      "dekko::seed::count_entries", range_policy(exec, grid.points),
      Enter<false>{grid, cuts_.grid, cuts_.doublet, status, places_.span(), Atomics(exec)});
  scanner.exclusive(exec, grid.edges, grid.cells + 1);
  const bool copies_apart = tuning::copies_positions_apart(grid.points, exec.concurrency());
  Kokkos::parallel_for("dekko::seed::write_entries", range_policy(exec, grid.points),
                       Enter<true>{grid, cuts_.grid, cuts_.doublet, status, places_.span(),
                                   Atomics(exec), !copies_apart});
  if (!copies_apart) return;
  Kokkos::parallel_for(
      "dekko::seed::copy_positions", range_policy(exec, 3 * grid.points), KOKKOS_LAMBDA(int entry) {
        const int entries = grid.edges[grid.first_middle_cell],
                  later = entry + tuning::entries_ahead;
        if (prefetches && later < entries) prefetch(grid.positions + grid.entry_point[later]);
        if (entry < entries) grid.entry_position[entry] = grid.positions[grid.entry_point[entry]];
      });
}

}  // namespace dekko::seeding
