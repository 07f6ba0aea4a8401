#include "dekko/seeding/seed_finder.hpp"

#include <optional>

#include "kernel/kokkos_compat.hpp"
#include "kernel/launch.hpp"
#include "kernel/table_access.hpp"
#include "seeding/kernels/confirmation.hpp"
#include "seeding/kernels/grid_extras.hpp"
#include "seeding/kernels/quality.hpp"
#include "seeding/kernels/rows.hpp"
#include "seeding/point_checks.hpp"

namespace dekko::seeding {
namespace {

/// First sizes of the pools, for each point. A batch that needs more is searched again.
constexpr int expected_seeds = 6;
constexpr int expected_candidates = 8;
/// Three claims on each slot must still be countable in an int.
constexpr std::int64_t max_pool_size = INT_MAX / 3;

SeedOptions validated(const SeedOptions& options) {
  validate(options);
  return options;
}

/// Why the kernels have refused a point.
std::string fault_of(const ExecutionSpace& exec, const SeedOptions& options,
                     const TableView<SpacePoints>& points, int row) {
  const auto at_row = [&](const auto& column, float otherwise = 0) {
    return column.size() == 0
               ? otherwise
               : static_cast<float>(kernel::read_back(exec, kernel::span_of(column) + row));
  };
  std::string fault;
  points.each_column(
      [&](const ColumnInfo& info, const auto& column) {
        const bool is_used = !info.unit.empty() && !is_time_column(info.name) &&
                             (options.strips || !is_strip_column(info.name));
        if (!fault.empty() || !is_used || core::is_finite(at_row(column, 0))) return;
        fault = core::concat(info.name, " is ", at_row(column, 0));
      },
      points);
  if (!fault.empty()) return fault;
  if (at_row(points.variance_r) < 0 || at_row(points.variance_z) < 0)
    return "a variance is negative";
  const float t = at_row(points.t),
              variance = at_row(points.variance_t, options.variance_t.value_or(0));
  const TimeFault of_time = time_fault(t, variance, options.allow_missing_times);
  if (!has_time_cuts(options) || of_time == TimeFault::none) {
    return "its two strips are parallel, or one has no length";
  }
  return of_time == TimeFault::bad_variance
             ? core::concat("variance_t = ", variance, " ", cause_of(of_time))
             : core::concat("t = ", t, " ", cause_of(of_time));
}

}  // namespace

struct SeedFinder::Stages {
  Stages(const SeedOptions& options, std::int64_t memory_limit)
      : options(options),
        cuts(make_cuts(options)),
        workspace(memory_limit),
        grid(workspace, options, cuts),
        extras(workspace, options, cuts.grid),
        search(workspace, cuts),
        confirmation(workspace, cuts.selection),
        rows(workspace, options),
        quality(workspace, options) {}

  /// Takes up to `wish` slots, but leaves most of what memory is left to the other buffers.
  static void reserve_pool(const ExecutionSpace& exec, kernel::Buffer<Candidate>& pool,
                           std::int64_t wish) {
    pool.reserve(exec, std::min({wish, pool.largest() / 4, max_pool_size}));
  }

  void reserve(const ExecutionSpace& exec, int events, int points) {
    status.reserve(exec, 1);
    scanner.reserve(exec);
    grid.reserve(exec, events, points);
    extras.reserve(exec, points);
    search.reserve(exec, points);
    first_seed.reserve(exec, points);
    seed_count.reserve(exec, points + 1);
    if (cuts.selection.confirmation) unconfirmed.reserve(exec, points);
    if (points <= pooled_points) return;
    reserve_pool(exec, seeds,
                 std::int64_t{points} * std::min(cuts.selection.seeds_per_middle, expected_seeds));
    if (cuts.selection.confirmation) {
      reserve_pool(exec, candidates, std::int64_t{points} * expected_candidates);
    }
    pooled_points = points;
  }

  Pools pools() const {
    const auto capacity = [](const auto& pool) {
      return static_cast<int>(std::min(pool.capacity(), max_pool_size));
    };
    return {seeds.whole(),      capacity(seeds),      first_seed.span(), seed_count.span(),
            candidates.whole(), capacity(candidates), unconfirmed.span()};
  }

  GridView locate(const ExecutionSpace& exec, const TableView<SpacePoints>& points) {
    const int n = kernel::checked_rows(points, max_batch_size);
    if (n > 0) check_columns(options, points);
    reserve(exec, static_cast<int>(points.events()), n);
    return grid.locate(exec, points, seed_count.span(), status.span());
  }

  void refuse_faults(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                     const GridView& view, const Status& found) const {
    if (found.first_bad_offset != INT_MAX) {
      kernel::refuse_offsets(points.group, found.first_bad_offset, view.points);
    }
    const int row = found.first_bad_row;
    if (row == INT_MAX) return;
    const int event = kernel::read_back(exec, view.event_of_point + row);
    throw EventError("spacepoints: ", event,
                     core::concat(", row ", row - kernel::read_back(exec, view.offsets + event),
                                  ": ", fault_of(exec, options, points, row)));
  }

  /// True if the search's results fitted. Otherwise makes room for another attempt: in larger pools
  /// or, if the candidates for confirmation cannot all be held, in more and narrower sectors.
  bool make_room(const ExecutionSpace& exec, const Status& found, int& sectors) {
    const Pools now = pools();
    if (found.candidate_slots > now.candidate_capacity) {
      if (found.candidate_slots <= std::min(candidates.largest() / 2, max_pool_size)) {
        candidates.reserve(exec, found.candidate_slots);
      } else if (sectors < cuts.grid.phi_bins) {
        sectors = std::min(2 * sectors, cuts.grid.phi_bins);
      } else {
        grow(exec, candidates, found.candidate_slots);
      }
      return false;
    }
    if (found.seed_slots <= now.seed_capacity) return true;
    grow(exec, seeds, found.seed_slots);
    if (sectors > 1) reserve_pool(exec, seeds, 2 * found.seed_slots);
    return false;
  }

  static void grow(const ExecutionSpace& exec, kernel::Buffer<Candidate>& pool,
                   std::int64_t slots) {
    if (slots > max_pool_size) {
      throw MemoryLimitError(core::concat("has more than ", max_pool_size, " seeds in one batch"));
    }
    pool.reserve(exec, slots);
  }

  bool groups_early() const { return tuning::groups_early && !cuts.selection.confirmation; }

  /// Leaves the seeds in their pool and returns the status, or nothing if the pools were too small.
  std::optional<Status> select(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                               const GridView& view, int& sectors) {
    Status found;
    const auto edge = [&](std::int64_t i) {
      return static_cast<int>(i * cuts.grid.phi_bins / sectors);
    };
    for (int sector = 0; sector < sectors; ++sector) {
      const int settled_middles = found.unconfirmed_middles;
      {
        const kernel::ScopedRegion region("dekko::seed::search");
        search.start(exec, view, pools(), {edge(sector), edge(sector + 1)}, status.span());
        // Here a GPU does not wait for this launch.
        if (cuts.selection.confirmation) confirmation.clear(exec, view.points);
        found = search.finish(exec, view, pools(), status.span(), [&] {
          if (groups_early()) rows.group(exec, view.points, pools(), scanner);
        });
      }
      refuse_faults(exec, points, view, found);
      if (!make_room(exec, found, sectors)) return std::nullopt;
      if (cuts.selection.confirmation) {
        const kernel::ScopedRegion region("dekko::seed::confirm");
        found = confirmation.run(exec, view, pools(), settled_middles, found, status.span());
      }
    }
    return found;
  }

  void run(const ExecutionSpace& exec, const TableView<SpacePoints>& points, Table<Seeds>& out,
           Table<Funnel>* funnel) {
    GridView view{};
    std::optional<Status> found;
    for (int sectors = 1; !found; found = select(exec, points, view, sectors)) {
      const kernel::ScopedRegion region("dekko::seed::grid");
      view = locate(exec, points);
      grid.index(exec, view, status.span(), scanner);
      extras.add(exec, points, view, status.span());
    }
    const kernel::ScopedRegion region("dekko::seed::rows");
    const std::int64_t n = cuts.selection.confirmation ? found->confirmed_seeds : found->seed_slots;
    if (!groups_early() || !rows.has_room_for(n)) {
      rows.reserve(exec, view.points, n);
      rows.group(exec, view.points, pools(), scanner);
    }
    rows.write(exec, points, view, pools(), static_cast<int>(n), found->most_seeds, out, funnel);
  }

  SeedOptions options;
  Cuts cuts;
  kernel::Workspace workspace;
  kernel::Scanner scanner{workspace};
  Grid grid;
  GridExtras extras;
  Search search;
  Confirmation confirmation;
  RowWriter rows;
  QualityMeter quality;

  kernel::Buffer<Status> status{workspace, "dekko::seed::status"};
  kernel::Buffer<Candidate> seeds{workspace, "dekko::seed::seed_pool"};
  kernel::Buffer<Candidate> candidates{workspace, "dekko::seed::candidate_pool"};
  kernel::Buffer<int> first_seed{workspace, "dekko::seed::first_seed"};
  kernel::Buffer<int> seed_count{workspace, "dekko::seed::seed_count"};
  kernel::Buffer<UnconfirmedMiddle> unconfirmed{workspace, "dekko::seed::unconfirmed"};
  int pooled_points = 0;  ///< The largest batch that the pools were sized for.
};

SeedFinder::SeedFinder(const SeedOptions& options, std::int64_t memory_limit)
    : stages_(std::make_unique<Stages>(validated(options), memory_limit)) {}
SeedFinder::SeedFinder(SeedFinder&& other) noexcept = default;
SeedFinder& SeedFinder::operator=(SeedFinder&& other) noexcept = default;
SeedFinder::~SeedFinder() = default;

void SeedFinder::reserve(const ExecutionSpace& exec, std::int64_t events, std::int64_t points) {
  if (std::min(events, points) < 0 || std::max(events, points) > max_batch_size) {
    core::refuse("a batch has from 0 to ", max_batch_size, " events and points, got ", events,
                 " and ", points);
  }
  Stages& s = *stages_;
  s.reserve(exec, static_cast<int>(events), static_cast<int>(points));
  s.rows.reserve(exec, static_cast<int>(points), s.seeds.capacity());
  if (s.cuts.selection.confirmation) {
    s.confirmation.reserve(exec, static_cast<int>(points), s.seeds.capacity());
  }
}

void SeedFinder::run(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                     Table<Seeds>& seeds) {
  stages_->run(exec, points, seeds, nullptr);
}

void SeedFinder::run(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                     Table<Seeds>& seeds, Table<Funnel>& funnel) {
  stages_->run(exec, points, seeds, &funnel);
}

void SeedFinder::measure_quality(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                                 const TableView<Particles>& particles,
                                 const TableView<Seeds>& seeds, Table<Quality>& quality) {
  const kernel::ScopedRegion region("dekko::seed::quality");
  const GridView view = stages_->locate(exec, points);
  stages_->refuse_faults(exec, points, view, kernel::read_back(exec, stages_->status.span()));
  stages_->quality.measure(exec, view, points, particles, seeds, quality);
}

}  // namespace dekko::seeding
