#include "seeding/kernels/grid_extras.hpp"

#include "kernel/launch.hpp"
#include "kernel/table_access.hpp"
#include "seeding/point_checks.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;

void take_times(const ExecutionSpace& exec, const GridView& grid, Span<const float> t,
                Span<const float> variance_t, float usual_variance, bool allows_missing,
                Span<Status> status) {
  Kokkos::parallel_for(
      "dekko::seed::take_times", range_policy(exec, grid.points), KOKKOS_LAMBDA(int point) {
        const float variance = variance_t != nullptr ? variance_t[point] : usual_variance;
        if (time_fault(t[point], variance, allows_missing) != TimeFault::none) {
          Kokkos::atomic_fetch_min(&status->first_bad_row, point);
        }
        const Time<float> time = as_length(t[point], variance);
        grid.time[point] = time.value;
        grid.time_variance[point] = time.variance;
      });
}

void enter_times(const ExecutionSpace& exec, const GridView& grid) {
  Kokkos::parallel_for(
      "dekko::seed::enter_times", range_policy(exec, 3 * grid.points), KOKKOS_LAMBDA(int entry) {
        if (entry >= grid.edges[grid.first_middle_cell]) return;
        grid.entry_time[entry] = grid.time[grid.entry_point[entry]];
        grid.entry_time_variance[entry] = grid.time_variance[grid.entry_point[entry]];
      });
}

void take_strips(const ExecutionSpace& exec, const GridView& grid, const GridCuts& cuts,
                 const SpacePoints<ConstSpans>& in, Span<Status> status) {
  Kokkos::parallel_for(
      "dekko::seed::take_strips", range_policy(exec, grid.points), KOKKOS_LAMBDA(int point) {
        const StripPair<float> s = strips_of(cuts, in, point);
        if (!(all_finite(s.center) && all_finite(s.outer) && all_finite(s.inner) &&
              all_finite(s.separation)) ||
            (are_parallel(s) && !is_pixel(s))) {
          Kokkos::atomic_fetch_min(&status->first_bad_row, point);
        }
        const Span<Quad<float>> own = grid.strip_pairs + 3 * point;
        own[0] = {s.center.x, s.center.y, s.center.z, s.outer.x};
        own[1] = {s.outer.y, s.outer.z, s.inner.x, s.inner.y};
        own[2] = {s.inner.z, s.separation.x, s.separation.y, s.separation.z};
      });
}

}  // namespace

GridExtras::GridExtras(Workspace& workspace, const SeedOptions& options, const GridCuts& cuts)
    : cuts_(cuts),
      timed_(has_time_cuts(options)),
      allows_missing_times_(options.allow_missing_times),
      variance_t_(options.variance_t.value_or(0)),
      time_(workspace, "dekko::seed::time"),
      time_variance_(workspace, "dekko::seed::time_variance"),
      entry_time_(workspace, "dekko::seed::entry_time"),
      entry_time_variance_(workspace, "dekko::seed::entry_time_variance"),
      strip_pairs_(workspace, "dekko::seed::strip_pairs") {}

void GridExtras::reserve(const ExecutionSpace& exec, int points) {
  const std::int64_t n = points;
  if (cuts_.strips_only) strip_pairs_.reserve(exec, 3 * n);
  if (!timed_) return;
  time_.reserve(exec, n);
  time_variance_.reserve(exec, n);
  entry_time_.reserve(exec, 3 * n);
  entry_time_variance_.reserve(exec, 3 * n);
}

void GridExtras::add(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                     GridView& grid, Span<Status> status) {
  reserve(exec, grid.points);
  const SpacePoints<ConstSpans> in = spans_of(points);
  if (cuts_.strips_only) {
    grid.strip_pairs = strip_pairs_.span();
    take_strips(exec, grid, cuts_, in, status);
  }
  if (!timed_) return;
  grid.time = time_.span();
  grid.time_variance = time_variance_.span();
  grid.entry_time = entry_time_.span();
  grid.entry_time_variance = entry_time_variance_.span();
  take_times(exec, grid, in.t, in.variance_t, variance_t_, allows_missing_times_, status);
  enter_times(exec, grid);
}

}  // namespace dekko::seeding
