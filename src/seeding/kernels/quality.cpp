#include "seeding/kernels/quality.hpp"

#include "kernel/launch.hpp"
#include "kernel/table_access.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;

/// Each event has two slots for each of its points, so a probe always finds an empty one.
struct ParticleTable {
  GridView grid;
  Span<const std::int64_t> particle_id;  ///< Of each point.
  Span<ParticleSlot> slots;

  /// The slot of `id`. If it has none, gives it one for `new_point`, or returns null if that is -1.
  DEKKO_INLINE ParticleSlot* find(int event, std::int64_t id, int new_point = -1) const {
    const Span<ParticleSlot> table = slots + 2 * grid.offsets[event];
    const auto size =
        static_cast<std::uint64_t>(2 * (grid.offsets[event + 1] - grid.offsets[event]));
    if (size == 0) return nullptr;
    // TrackML's ids differ mostly in their high bits.
    std::uint64_t hash = static_cast<std::uint64_t>(id) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    for (std::uint64_t i = (hash >> 32) * size >> 32;; i = i + 1 == size ? 0 : i + 1) {
      const int holder = new_point < 0
                             ? table[i].point
                             : Kokkos::atomic_compare_exchange(&table[i].point, -1, new_point);
      if (holder < 0) return new_point < 0 ? nullptr : &table[i];
      if (particle_id[holder] == id) return &table[i];
    }
  }
};

DEKKO_INLINE void count_one(std::int64_t& counter) {
  Kokkos::atomic_add(&counter, std::int64_t{1});
}

void clear(const ExecutionSpace& exec, const ParticleTable& table, Quality<Spans> out,
           Span<QualityFaults> faults) {
  const GridView& grid = table.grid;
  Kokkos::parallel_for(
      "dekko::seed::clear_quality", range_policy(exec, 2 * grid.points + grid.events + 1),
      KOKKOS_LAMBDA(int i) {
        if (i < 2 * table.grid.points) table.slots[i] = {-1, 0, 0, 0};
        if (i < table.grid.events) {
          out.n_particles[i] = out.n_found[i] = out.n_true[i] = out.n_duplicate[i] = 0;
        }
        if (i == 0) *faults = QualityFaults{};
      });
}

/// `first_fault` is on the device, so the reduction does not wait.
void check_offsets(const ExecutionSpace& exec, const View<const std::int64_t>& view, int events,
                   int rows, int* first_fault) {
  const Span<const std::int64_t> offsets = span_of(view);
  Kokkos::parallel_reduce(
      "dekko::seed::check_offsets", range_policy(exec, events),
      KOKKOS_LAMBDA(int event, int& first) {
        const int fault = offset_fault(offsets, events, rows, event);
        if (fault >= 0) first = min(first, fault);
      },
      Kokkos::Min<int, MemorySpace>(Kokkos::View<int, MemorySpace>(first_fault)));
}

void count_points(const ExecutionSpace& exec, const ParticleTable& table) {
  Kokkos::parallel_for(
      "dekko::seed::count_truth_points", range_policy(exec, table.grid.points),
      KOKKOS_LAMBDA(int point) {
        const std::int64_t id = table.particle_id[point];
        if (id == 0) return;
        ParticleSlot* const slot = table.find(table.grid.event_of_point[point], id, point);
        if (table.grid.accepted(point)) Kokkos::atomic_add(&slot->accepted_points, 1);
      });
}

void match_seeds(const ExecutionSpace& exec, const ParticleTable& table,
                 const TableView<Seeds>& view, Quality<Spans> out, Span<QualityFaults> faults) {
  const auto seeds = spans_of(view);
  const Span<const std::int64_t> offsets = span_of(view.offsets);
  Kokkos::parallel_for(
      "dekko::seed::match_seeds", range_policy(exec, static_cast<int>(view.middle.size())),
      KOKKOS_LAMBDA(int row) {
        const int event = event_of(offsets, table.grid.events, row);
        const std::int64_t first = table.grid.offsets[event];
        const int b = seeds.bottom[row], m = seeds.middle[row], t = seeds.top[row];
        if (min(b, min(m, t)) < 0 || max(b, max(m, t)) >= table.grid.offsets[event + 1] - first) {
          Kokkos::atomic_fetch_min(&faults->seed_row, row);
          return;
        }
        const Span<const std::int64_t> ids = table.particle_id + first;
        if (ids[m] == 0 || ids[b] != ids[m] || ids[t] != ids[m]) return;
        count_one(out.n_true[event]);
        if (Kokkos::atomic_exchange(&table.find(event, ids[m])->seeded, 1) != 0) {
          count_one(out.n_duplicate[event]);
        }
      });
}

void count_particles(const ExecutionSpace& exec, const ParticleTable& table,
                     const TableView<Particles>& view, double min_pt, double cot_theta_max,
                     Quality<Spans> out) {
  const auto particles = spans_of(view);
  const Span<const std::int64_t> offsets = span_of(view.offsets);
  Kokkos::parallel_for(
      "dekko::seed::count_particles", range_policy(exec, static_cast<int>(view.px.size())),
      KOKKOS_LAMBDA(int row) {
        const double px = particles.px[row], py = particles.py[row], pz = particles.pz[row];
        const double pt = core::sqrt(px * px + py * py);
        if (!(pt >= min_pt && core::abs(pz) <= cot_theta_max * pt)) return;
        const int event = event_of(offsets, table.grid.events, row);
        ParticleSlot* const slot = table.find(event, particles.particle_id[row]);
        if (slot == nullptr || slot->accepted_points < 3) return;
        if (Kokkos::atomic_exchange(&slot->counted, 1) != 0) return;
        count_one(out.n_particles[event]);
        if (slot->seeded != 0) count_one(out.n_found[event]);
      });
}

}  // namespace

QualityMeter::QualityMeter(Workspace& workspace, const SeedOptions& options)
    : min_pt_(options.truth_min_pt),
      cot_theta_max_(options.cot_theta_max),
      slots_(workspace, "dekko::seed::particle_slots"),
      faults_(workspace, "dekko::seed::quality_faults") {}

void QualityMeter::measure(const ExecutionSpace& exec, const GridView& grid,
                           const TableView<SpacePoints>& points,
                           const TableView<Particles>& particles, const TableView<Seeds>& seeds,
                           Table<Quality>& quality) {
  if (grid.points > 0 && points.particle_id.size() == 0) {
    refuse("spacepoints: measuring quality needs the column particle_id");
  }
  if (particles.events() != grid.events || seeds.events() != grid.events) {
    refuse("spacepoints has ", grid.events, " events, but particles has ", particles.events(),
           " and seeds has ", seeds.events());
  }
  const int particle_rows = checked_rows(particles, INT_MAX);
  const int seed_rows = checked_rows(seeds, INT_MAX);
  const ParticleTable table{grid, span_of(points.particle_id),
                            slots_.reserve(exec, std::int64_t{2} * grid.points)};
  const Span<QualityFaults> faults = faults_.reserve(exec, 1);
  quality.resize(exec, grid.events, grid.events);
  const auto out = spans_of(quality);

  clear(exec, table, out, faults);
  check_offsets(exec, particles.offsets, grid.events, particle_rows, &faults->particle_offset);
  check_offsets(exec, seeds.offsets, grid.events, seed_rows, &faults->seed_offset);
  count_points(exec, table);
  match_seeds(exec, table, seeds, out, faults);
  count_particles(exec, table, particles, min_pt_, cot_theta_max_, out);

  const QualityFaults found = read_back(exec, faults);
  if (found.particle_offset != INT_MAX) {
    refuse_offsets(particles.group, found.particle_offset, particle_rows);
  }
  if (found.seed_offset != INT_MAX) refuse_offsets(seeds.group, found.seed_offset, seed_rows);
  if (found.seed_row != INT_MAX) {
    refuse("seeds: row ", found.seed_row, " names a point that its event does not have");
  }
}

}  // namespace dekko::seeding
